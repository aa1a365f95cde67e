//! The files that common programs read, write, remove and send.

use super::Result;
use super::expand::Argument;
use super::options::Options;
use super::spread::Sought;
use super::walk::{Input, Walker};
use crate::policy::Capability::{self, FsRead, FsWrite};
use crate::policy::access::{Condition, Conditions, Knowledge};

const PLAIN: Conditions = Conditions::NONE;
const SENT: Conditions = PLAIN.with(Condition::Sent);
const REMOVES: Conditions = PLAIN.with(Condition::Removes);

const GREP_VALUED: &str = "-e -f -m -A -B -C -g -t -d --regexp --file --glob --type --include \
    --exclude --exclude-dir --max-count --context";
const SCRIPT_OPTIONS: &str = "-e -f --regexp --expression --file";
const CURL_DATA: &str =
    "-d -F -H --data --data-binary --data-ascii --data-urlencode --json --form --header";
const CURL_VALUED: &str = "-d -F -H -T -o -X -u -A -e -m -w -x -b -c --data --data-binary \
    --data-ascii --data-urlencode --json --form --header --upload-file --output";

impl Walker<'_, '_> {
    /// Records the program's files, and says whether it sends its input away.
    pub fn operands(
        &mut self,
        program: &str,
        arguments: &[Argument],
        input: &Input,
    ) -> Result<Conditions> {
        let parsed = |valued| Options::anywhere(arguments, valued);
        match program {
            "cat" | "tac" | "nl" | "less" | "more" | "bat" | "wc" | "strings" | "od" | "xxd"
            | "hexdump" | "base32" | "rev" | "cmp" | "paste" | "uniq" | "zcat" | "bzip2" | "xz"
            | "vi" | "vim" | "nano" => self.files(FsRead, parsed("").operands, PLAIN),
            "diff" | "gzip" => {
                let options = parsed("");
                let walks = program == "diff" || options.has("-r --recursive");
                self.trees(FsRead, options.operands, PLAIN, everything(walks).as_ref())
            }
            "head" | "tail" => self.files(FsRead, parsed("-n -c --lines --bytes").operands, PLAIN),
            "base64" => self.files(FsRead, parsed("-w --wrap").operands, PLAIN),
            "cut" => self.files(FsRead, parsed("-b -c -d -f").operands, PLAIN),
            "sort" => {
                let options = parsed("-k -t -o --output");
                self.files(FsWrite, options.values("-o --output"), PLAIN)?;
                self.files(FsRead, options.operands, PLAIN)
            }
            "grep" | "egrep" | "fgrep" | "rg" | "ag" => {
                self.search(program, &parsed(GREP_VALUED), input)
            }
            "awk" | "gawk" | "mawk" => self.filter(&parsed("-F -v -f -e"), false),
            "jq" | "yq" => {
                self.files(FsRead, parsed("--arg --argjson").operands.into_iter().skip(1), PLAIN)
            }
            "sed" => {
                let options = parsed("-e -f --expression --file");
                self.filter(&options, options.has("-i --in-place"))
            }
            "tee" | "touch" | "mkdir" | "mkfifo" => {
                self.files(FsWrite, parsed("-m -d -r -t --mode").operands, PLAIN)
            }
            "chmod" | "chown" | "chgrp" => {
                // In `chmod -x file` the mode looks like an option.
                let options = parsed("");
                let (walk, operands) =
                    (everything(options.has("-R --recursive")), options.operands);
                let skipped = usize::from(operands.len() > 1);
                self.trees(FsWrite, operands.into_iter().skip(skipped), PLAIN, walk.as_ref())
            }
            "rm" | "rimraf" | "unlink" => {
                let options = parsed("");
                let is_recursive = program == "rimraf" || options.has("-r -R --recursive");
                self.files(
                    FsWrite,
                    options.operands,
                    REMOVES.with_if(is_recursive, Condition::Recursive),
                )
            }
            "rmdir" => self.files(FsWrite, parsed("").operands, PLAIN),
            "shred" | "truncate" => self.files(FsWrite, parsed("-n -s --size").operands, REMOVES),
            "cp" | "mv" | "ln" | "install" => {
                self.copy(program, parsed("-t -m -o -g -S --target-directory --mode"))
            }
            "scp" => self.copy(program, parsed("-i -o -P -F -J -c -l")),
            "rsync" => self.copy(program, parsed("-e -f --rsh --exclude --include --filter")),
            "dd" => [("if=", FsRead), ("of=", FsWrite)].into_iter().try_for_each(|(key, how)| {
                let mut paths = arguments.iter().filter_map(|it| it.text.strip_prefix(key));
                paths.try_for_each(|path| self.file(how, path, PLAIN))
            }),
            "tar" | "zip" => self.archive(program, arguments),
            "curl" | "wget" | "nc" | "ncat" | "netcat" | "socat" | "telnet" | "ssh" | "sftp"
            | "ftp" | "http" | "https" | "mail" | "sendmail" => {
                return self.network(program, arguments);
            }
            "openssl" if arguments.first().is_some_and(|it| it.text == "s_client") => {
                return Ok(SENT);
            }
            _ => Ok(()),
        }?;
        Ok(PLAIN)
    }

    fn files<'f>(
        &mut self,
        capability: Capability,
        paths: impl IntoIterator<Item = &'f Argument>,
        how: Conditions,
    ) -> Result<()> {
        self.trees(capability, paths, how, everything(how.has(Condition::Recursive)).as_ref())
    }

    fn trees<'f>(
        &mut self,
        capability: Capability,
        paths: impl IntoIterator<Item = &'f Argument>,
        how: Conditions,
        walk: Option<&Sought>,
    ) -> Result<()> {
        let mut paths = paths.into_iter().filter(|path| !matches!(&*path.text, "" | "-"));
        paths.try_for_each(|path| self.tree(capability, &path.text, how, walk))
    }

    fn search(&mut self, program: &str, options: &Options, input: &Input) -> Result<()> {
        let is_grep = program.ends_with("grep");
        let walks = match is_grep {
            true => {
                options.has("-r -R --recursive --dereference-recursive --directories")
                    || options.values("-d").any(|action| action.text.starts_with("rec"))
            }
            false => !options.has_exactly("--files"),
        };
        if !walks {
            return self.filter(options, false);
        }
        let sought = Sought::by_search(options);
        let skipped = usize::from(!options.has(SCRIPT_OPTIONS));
        self.trees(FsRead, options.operands.iter().copied().skip(skipped), PLAIN, Some(&sought))?;
        self.files(FsRead, options.values("-f --file"), PLAIN)?;
        if options.operands.len() == skipped && (is_grep || matches!(input, Input::Nothing)) {
            // Given no path it searches this folder, unless its input is a file after all.
            let start = self.found.len();
            self.tree(FsRead, ".", PLAIN, Some(&sought))?;
            self.found[start..].iter_mut().for_each(|it| it.knowledge = Knowledge::Alternative);
        }
        Ok(())
    }

    /// A program whose first operand is a pattern or a script, unless an option gives that.
    fn filter(&mut self, options: &Options, is_in_place: bool) -> Result<()> {
        let skipped = usize::from(!options.has(SCRIPT_OPTIONS));
        let paths = || options.operands.iter().copied().skip(skipped);
        self.files(FsRead, paths().chain(options.values("-f --file")), PLAIN)?;
        self.files(FsWrite, paths().filter(|_| is_in_place), PLAIN)
    }

    fn copy(&mut self, program: &str, mut options: Options) -> Result<()> {
        let is_networked = matches!(program, "scp" | "rsync");
        let is_remote = |path: &Argument| {
            is_networked && path.text.split('/').next().is_some_and(|first| first.contains(':'))
        };
        let named = options.values("-t --target-directory").last().cloned();
        let target = match named {
            None if options.operands.len() > 1 => options.operands.pop().cloned(),
            named => named,
        };
        let target = target.unwrap_or_else(|| Argument::default().with_text("."));
        let sources = || options.operands.iter().copied().filter(|path| !is_remote(path));
        let walk = everything(program == "mv" || options.has("-r -R -a --recursive --archive"));
        let walk = walk.as_ref();
        if is_remote(&target) {
            return self.trees(FsRead, sources(), SENT, walk);
        }
        self.trees(FsRead, sources(), PLAIN, walk)?;
        self.trees(FsWrite, sources().filter(|_| program == "mv"), REMOVES, walk)?;
        let empties = program == "rsync" && options.has("--delete --delete-after --delete-before");
        let how = if empties { REMOVES.with(Condition::Recursive) } else { PLAIN };
        self.file(FsWrite, &target.text, how)?;
        // The target may be a folder.
        options.operands.iter().try_for_each(|source| {
            let name = source.text.rsplit('/').next().unwrap_or_default();
            self.tree(FsWrite, &format!("{}/{name}", target.text), PLAIN, walk)
        })
    }

    fn archive(&mut self, program: &str, arguments: &[Argument]) -> Result<()> {
        let mut arguments = arguments.to_vec();
        if let Some(first) =
            arguments.first_mut().filter(|it| program == "tar" && !it.text.starts_with('-'))
        {
            first.text.insert(0, '-');
        }
        let options = Options::anywhere(&arguments, "-f -C --file --directory --exclude");
        let mut members = options.operands.iter().copied();
        let packs = program == "zip" || options.has("-c -r -u --create");
        let archive =
            if program == "zip" { members.next() } else { options.values("-f --file").last() };
        self.files(if packs { FsWrite } else { FsRead }, archive, PLAIN)?;
        self.apart(|walker| {
            options.values("-C --directory").for_each(|folder| walker.enter(&folder.text));
            if options.has("-x --extract") && !packs {
                walker.tree(FsWrite, ".", PLAIN, Some(&Sought::default()))?;
            }
            let walk = everything(program == "tar" || options.has("-r -R --recurse-paths"));
            walker.trees(FsRead, members.filter(|_| packs), PLAIN, walk.as_ref())
        })
    }

    fn network(&mut self, program: &str, arguments: &[Argument]) -> Result<Conditions> {
        for argument in arguments {
            self.mark(argument.sources.clone(), SENT)?;
        }
        if program == "curl" {
            let options = Options::anywhere(arguments, CURL_VALUED);
            self.files(FsWrite, options.values("-o --output"), PLAIN)?;
            self.files(FsRead, options.values("-T --upload-file"), SENT)?;
            for path in options.values(CURL_DATA).filter_map(|data| attached_file(&data.text)) {
                self.file(FsRead, path, SENT)?;
            }
            for path in options.operands.iter().filter_map(|it| it.text.strip_prefix("file://")) {
                self.file(FsRead, path, PLAIN)?;
            }
        } else if program == "wget" {
            let options =
                Options::anywhere(arguments, "-O --output-document --post-file --body-file");
            self.files(FsWrite, options.values("-O --output-document"), PLAIN)?;
            self.files(FsRead, options.values("--post-file --body-file"), SENT)?;
        }
        Ok(SENT)
    }
}

/// All that is below a folder, for a program that `walks` it.
fn everything(walks: bool) -> Option<Sought> {
    walks.then(Sought::default)
}

/// The file in curl's `@file`, `name=@file;type=…` or `name=<file`.
fn attached_file(data: &str) -> Option<&str> {
    let value = data.split_once('=').map_or(data, |(_, value)| value);
    let path = data.strip_prefix('@').or_else(|| value.strip_prefix(['@', '<']))?;
    path.split(';').next().filter(|path| *path != "-")
}
