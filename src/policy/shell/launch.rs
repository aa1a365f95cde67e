//! Follows a program into the code that it runs: a wrapped command, a script, or its input.

use super::Result;
use super::expand::Argument;
use super::options::Options;
use super::run::joined;
use super::spread::{FOUND, Sought};
use super::walk::{Flow, Input, Walker};
use super::wrappers::Wrapper;
use crate::policy::Capability;
use crate::policy::access::{Condition, Conditions, HOLE};

const XARGS_VALUED: &str =
    "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars";

impl Walker<'_, '_> {
    pub fn wrapped(
        &mut self,
        program: &str,
        wrapper: Wrapper,
        arguments: &[Argument],
        input: &Input,
    ) -> Result<Flow> {
        let own_access = self.found.len() - 1;
        let is_setting = |it: &Argument| {
            it.text == "-"
                || it
                    .text
                    .find('=')
                    .is_some_and(|at| at > 0 && !it.text[..at].contains([HOLE, ' ']))
        };
        let (mut rest, mut operands) = (arguments, wrapper.operands);
        let (mut scripts, mut folder) = (Vec::new(), None);
        // Options, settings and the wrapper's own operands come in any order.
        loop {
            let options = Options::leading(rest, wrapper.valued);
            if options.has(wrapper.inert) {
                return Ok(Flow::default());
            }
            scripts.extend(options.values(wrapper.script).cloned());
            folder = options.values(wrapper.folder).last().cloned().or(folder);
            rest = options.rest;
            match rest.first() {
                Some(next) if is_setting(next) && !wrapper.joins => {}
                Some(_) if operands > 0 => operands -= 1,
                _ => break,
            }
            rest = &rest[1..];
        }
        let own = &arguments[..arguments.len() - rest.len()];
        if own.iter().any(|argument| argument.is_loose && argument.text.contains(HOLE)) {
            self.may_run_anything(&joined(program, arguments));
        }
        if matches!(program, "command" | "builtin" | "time") {
            return self.run(rest, "", input);
        }
        self.apart(|walker| {
            folder.iter().for_each(|folder| walker.enter(&folder.text));
            if wrapper.joins && !rest.is_empty() || !scripts.is_empty() {
                scripts.extend_from_slice(rest);
                walker.code(&scripts, input).map(Flow::from)
            } else if rest.is_empty() && wrapper.has_shell {
                walker.standard_input(own_access, input).map(Flow::from)
            } else {
                walker.run(rest, "", input)
            }
        })
    }

    /// Walks words that are joined and run as a script.
    pub fn code(&mut self, words: &[Argument], input: &Input) -> Result<Conditions> {
        for word in words {
            self.mark(word.sources.clone(), Condition::OutputRun)?;
        }
        self.built_script(&joined("", words), input)
    }

    fn built_script(&mut self, script: &str, input: &Input) -> Result<Conditions> {
        // Whatever fills a hole is read as code too.
        if script.contains(HOLE) {
            self.may_run_anything(script);
        }
        self.script(script, input)
    }

    pub fn shell(&mut self, arguments: &[Argument], input: &Input) -> Result<Conditions> {
        let options = Options::leading(arguments, "-o -O --rcfile --init-file");
        let first = options.rest.iter().find(|operand| operand.text != "-");
        match first {
            Some(script) if options.has("-c --command") => {
                self.code(std::slice::from_ref(script), input)
            }
            _ if options.has("--version --help") => Ok(Conditions::NONE),
            // It could be `-c` and a script.
            Some(word) if word.text == "\0" && (word.is_loose || options.rest.len() > 1) => {
                self.may_run_anything(&joined("sh", arguments));
                self.script_file(first, input)
            }
            _ => self.script_file(first.filter(|_| !options.has("-s")), input),
        }
    }

    /// A script in a file is not read: rules judge the call, and the sandbox contains the rest.
    pub fn script_file(&mut self, file: Option<&Argument>, input: &Input) -> Result<Conditions> {
        match file.filter(|file| !is_standard_input(file)) {
            None => return self.standard_input(self.found.len() - 1, input),
            Some(file) if file.text.contains("/fd/") => {
                self.unknown_program("a script from another command", file)?;
            }
            Some(file) => self.file(Capability::FsRead, &file.text, Conditions::NONE)?,
        }
        Ok(Conditions::NONE)
    }

    /// The shell whose access is at `shell` runs its input.
    fn standard_input(&mut self, shell: usize, input: &Input) -> Result<Conditions> {
        match input {
            Input::Text(script) => drop(self.built_script(script, &Input::Nothing)?),
            Input::Nothing if !self.has_new_input => {
                self.mark(shell..shell + 1, Condition::RunsInput)?
            }
            Input::Nothing | Input::Unknown => {
                self.mark(shell..shell + 1, Condition::RunsInput)?;
                self.unknown_program("a script on standard input", &Argument::default())?;
            }
        }
        Ok(Condition::OutputRun.into())
    }

    /// We do not read other languages, but do see where their code comes from.
    pub fn interpreter(
        &mut self,
        program: &str,
        arguments: &[Argument],
    ) -> Result<Option<Conditions>> {
        let (inline, valued) =
            match program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') {
                "python" | "pypy" => ("-c -m", "-c -m -W -X"),
                "perl" | "ruby" | "lua" => ("-e -E", "-e -E -I -M -r"),
                "node" | "nodejs" => ("-e -p --eval --print", "-e -p -r --eval --print --require"),
                "php" => ("-r -R -f", "-r -R -f -d"),
                "pwsh" | "powershell" if arguments.iter().any(is_powershell_code) => {
                    self.unknown_program(&joined(program, arguments), &Argument::default())?;
                    return Ok(Some(Conditions::NONE));
                }
                _ => return Ok(None),
            };
        let options = Options::leading(arguments, valued);
        let file = options.rest.first().filter(|file| !is_standard_input(file));
        let inline_code = options.values(inline).filter(|code| code.text.starts_with(HOLE));
        for code in inline_code.chain(file.filter(|_| !options.has(inline))) {
            self.mark(code.sources.clone(), Condition::OutputRun)?;
        }
        let runs_input = file.is_none() && !options.has(inline);
        Ok(Some(Conditions::NONE.with_if(runs_input, Condition::OutputRun)))
    }

    /// `trap` and `alias` hold scripts that run later.
    pub fn later(&mut self, program: &str, arguments: &[Argument]) -> Result<Conditions> {
        let operands = Options::leading(arguments, "").rest;
        for (index, operand) in operands.iter().enumerate() {
            let script = match program {
                "trap" => Some(&*operand.text).filter(|it| index == 0 && *it != "-"),
                _ => operand.text.split_once('=').map(|(_, script)| script),
            };
            if let Some(script) = script {
                self.code(&[operand.with_text(script)], &Input::Nothing)?;
            }
        }
        Ok(Conditions::NONE)
    }

    pub fn xargs(&mut self, arguments: &[Argument], input: &Input) -> Result<Conditions> {
        let options = Options::leading(arguments, XARGS_VALUED);
        let items = match input {
            Input::Text(text) if !text.contains(['\'', '"', '\\']) && !options.has("-a -d -0") => {
                text
            }
            _ => "\0",
        };
        let marker = options.values("-I -J --replace").last().map(|marker| marker.text.as_str());
        let words = match marker.or(options.has("-i --replace").then_some("{}")) {
            Some(marker) => {
                let is_one_line = !items.trim().contains('\n');
                self.substituted(
                    options.rest,
                    marker,
                    if is_one_line { items.trim() } else { "\0" },
                )?
            }
            None if options.rest.is_empty() => return Ok(Conditions::NONE),
            None => {
                let mut words = options.rest.to_vec();
                for item in items.split_ascii_whitespace() {
                    self.budget.spend(item.len())?;
                    words.push(Argument { text: item.into(), ..Argument::default() });
                }
                words
            }
        };
        self.run(&words, "", &Input::Nothing).map(|_| Conditions::NONE)
    }

    pub fn find(&mut self, arguments: &[Argument]) -> Result<Conditions> {
        let outer = self.finding.replace(Sought::by_find(arguments));
        let uses = self.find_actions(arguments);
        self.finding = outer;
        uses
    }

    fn find_actions(&mut self, arguments: &[Argument]) -> Result<Conditions> {
        let texts = arguments.iter().map(|argument| argument.text.as_str());
        let operands = texts.skip_while(|it| matches!(*it, "-H" | "-L" | "-P" | "--"));
        let mut roots: Vec<_> =
            operands.take_while(|it| !it.starts_with(['-', '(', '!'])).collect();
        if roots.is_empty() {
            roots.push(".");
        }
        for root in roots {
            let found = format!("{root}{FOUND}");
            let mut rest = arguments;
            while let Some(argument) = rest.split_off_first() {
                self.budget.spend(0)?;
                if argument.text == "-delete" {
                    let how = Conditions::from(Condition::Removes).with(Condition::Recursive);
                    self.file(Capability::FsWrite, &found, how)?;
                } else if matches!(&*argument.text, "-exec" | "-execdir" | "-ok" | "-okdir") {
                    let ends = |at: &usize| match &*rest[*at].text {
                        "+" => *at > 0 && rest[at - 1].text == "{}",
                        text => text == ";",
                    };
                    let command;
                    (command, rest) =
                        rest.split_at((0..rest.len()).find(ends).unwrap_or(rest.len()));
                    let words = self.substituted(command, "{}", &found)?;
                    self.run(&words, "", &Input::Nothing)?;
                }
            }
        }
        Ok(Conditions::NONE)
    }

    fn substituted(&mut self, words: &[Argument], marker: &str, by: &str) -> Result<Vec<Argument>> {
        let substitute = |word: &Argument| {
            let added = word.text.matches(marker).count().saturating_mul(by.len());
            self.budget.spend(added.saturating_add(word.text.len()))?;
            Ok(word.with_text(word.text.replace(marker, by)))
        };
        words.iter().map(substitute).collect()
    }
}

fn is_standard_input(file: &Argument) -> bool {
    matches!(&*file.text, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
}

/// `-Command` or `-EncodedCommand`, in any case and however shortened.
fn is_powershell_code(option: &Argument) -> bool {
    let starts = |name: &str| {
        name.get(..option.text.len()).is_some_and(|it| it.eq_ignore_ascii_case(&option.text))
    };
    option.text.len() > 1 && ["-command", "-encodedcommand", "-ec"].into_iter().any(starts)
}
