//! Records one simple command, and decides what kind of program it is.

use super::expand::Argument;
use super::options::Options;
use super::walk::{Flow, Input, Walker};
use super::{Bounded, Result, wrappers};
use crate::policy::Capability;
use crate::policy::access::{Access, Condition, Conditions, HOLE, Knowledge};
use crate::policy::places::{absolute, normalised};

/// A program here is the one that its bare name means, so an `exclude` of that name covers it.
const SYSTEM_FOLDERS: [&str; 5] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin"];
const GIT_VALUED: &str = "-C -c --git-dir --work-tree --namespace --config-env";

impl Walker<'_, '_> {
    /// `environment` is the leading assignments, each followed by a space.
    pub fn run(&mut self, words: &[Argument], environment: &str, input: &Input) -> Result<Flow> {
        // An empty variable leaves no word behind.
        let words = &words[words.iter().take_while(|word| word.text.is_empty()).count()..];
        let Some((first, arguments)) = words.split_first() else { return Ok(Flow::default()) };
        words.iter().try_for_each(|word| self.budget.spend(word.text.len()))?;
        let (folder, program) = first.text.rsplit_once('/').unwrap_or(("/bin", &first.text));
        if first.is_loose || program.contains(HOLE) {
            self.unknown_program(&joined("", words), first)?;
            return Ok(Flow::default());
        }

        let mut access = Access::new(Capability::Shell, joined(program, arguments));
        if words.iter().any(|word| word.text.contains(HOLE)) {
            access.knowledge = Knowledge::Partial;
        }
        if first.text != program {
            let mut written = joined(&first.text.replace(HOLE, "…"), arguments);
            if !SYSTEM_FOLDERS.contains(&folder) {
                std::mem::swap(&mut written, &mut access.name);
            }
            access.aliases.push(written);
        }
        if !environment.is_empty() {
            access.aliases.push([&environment.replace(HOLE, "…"), &*access.name].concat());
        }
        let mut arguments = arguments;
        if program == "git" {
            // `git -C x push` is still `git push`.
            let options = Options::leading(arguments, GIT_VALUED);
            if options.values("-c").any(|setting| setting.text.starts_with("alias.")) {
                self.may_run_anything(&access.name);
            }
            let subcommand = options.rest;
            access
                .aliases
                .extend((subcommand.len() < arguments.len()).then(|| joined(program, subcommand)));
            arguments = subcommand;
        }
        access.arguments = arguments.iter().map(|argument| argument.text.clone()).collect();
        self.found.push(access);
        self.nested(|walker| walker.program(program, arguments, input))
    }

    pub fn unknown_program(&mut self, shown: &str, code: &Argument) -> Result<()> {
        self.found.push(Access::unknown(Capability::Shell, shown).when(Condition::UnknownProgram));
        self.mark(code.sources.clone(), Condition::OutputRun)
    }

    fn program(&mut self, program: &str, arguments: &[Argument], input: &Input) -> Result<Flow> {
        let subcommands = [0, 1].map(|at| arguments.get(at).map_or("", |it| it.text.as_str()));
        if let Some((wrapper, named)) = wrappers::find(program, subcommands) {
            return self.wrapped(program, wrapper, &arguments[named..], input);
        }
        let uses = match program {
            "sh" | "bash" | "rbash" | "dash" | "ash" | "zsh" | "ksh" | "mksh" | "fish" | "csh"
            | "tcsh" => self.apart(|walker| walker.shell(arguments, input))?,
            "source" | "." => {
                self.script_file(Options::leading(arguments, "").rest.first(), input)?
            }
            "eval" => self.code(Options::leading(arguments, "").rest, input)?,
            "xargs" => self.apart(|walker| walker.xargs(arguments, input))?,
            "find" => self.apart(|walker| walker.find(arguments))?,
            "cd" | "pushd" | "popd" => self.change_folder(program, arguments),
            "echo" | "printf" if subcommands[0] != "-v" => {
                return Ok(Flow { uses: Conditions::NONE, output: printed(program, arguments) });
            }
            "cat" if arguments.is_empty() => {
                return Ok(Flow { uses: Conditions::NONE, output: input.clone() });
            }
            "trap" | "alias" => self.apart(|walker| walker.later(program, arguments))?,
            "export" | "declare" | "typeset" | "local" | "readonly" | "read" | "printf"
            | "unset" | "let" | "mapfile" | "readarray" | "getopts" | "test" | "[" => {
                for argument in arguments {
                    self.check_subscripts(&argument.text);
                    let keeps_value =
                        matches!(program, "export" | "readonly") && !argument.text.contains('=');
                    if !keeps_value && !matches!(program, "test" | "[") {
                        self.assign(&argument.text);
                    }
                }
                Conditions::NONE
            }
            // These make one name run another program.
            "hash" | "enable" if Options::leading(arguments, "").has("-p -f") => {
                self.may_run_anything(&joined(program, arguments));
                Conditions::NONE
            }
            _ => match self.interpreter(program, arguments)? {
                Some(uses) => uses,
                None => self.operands(program, arguments, input)?,
            },
        };
        Ok(uses.into())
    }

    fn change_folder(&mut self, program: &str, arguments: &[Argument]) -> Conditions {
        match Options::leading(arguments, "").rest.first().map(|it| it.text.as_str()) {
            None if program == "cd" => self.enter("~"),
            None | Some("-") => self.enter("\0"),
            Some(folder) => self.enter(folder),
        }
        Conditions::NONE
    }

    pub fn enter(&mut self, folder: &str) {
        let is_too_long = folder.len() + self.folder.len() > 4096;
        self.folder = normalised(&absolute(if is_too_long { "\0" } else { folder }, &self.folder));
    }
}

/// A command line with its quoting removed.
pub fn joined(program: &str, arguments: &[Argument]) -> String {
    let program = Some(program).filter(|program| !program.is_empty());
    let words = program.into_iter().chain(arguments.iter().map(|it| it.text.as_str()));
    words.collect::<Vec<_>>().join(" ")
}

/// What `echo` or `printf` prints, where no escape or format makes that doubtful.
fn printed(program: &str, arguments: &[Argument]) -> Input {
    let words = match (program, arguments) {
        ("echo", [option, rest @ ..]) if matches!(&*option.text, "-n" | "-e") => rest,
        ("printf", [format, text]) if matches!(&*format.text, "%s" | "%s\\n") => {
            std::slice::from_ref(text)
        }
        ("printf", [format]) if !format.text.contains('%') => arguments,
        ("echo", _) => arguments,
        _ => return Input::Unknown,
    };
    let text = joined("", words);
    let text = text.strip_suffix("\\n").unwrap_or(&text);
    let is_doubtful = text.contains('\\') || text.starts_with('-');
    if is_doubtful { Input::Unknown } else { Input::Text(text.into()) }
}
