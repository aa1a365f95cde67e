//! What a sandbox gets of the user's git configuration.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use launchers::name_matches;

use super::Checkout;
use super::command::{Output, users};
use crate::policy::redact;
use crate::workspace::error::Result;
use crate::workspace::files::read_small;

/// From any scope: who the user is, and what decides a commit's contents.
const PERSONAL: &[&str] = &[
    "user.name",
    "user.email",
    "core.autocrlf",
    "core.eol",
    "init.defaultbranch",
    "pull.rebase",
    "pull.ff",
    "push.default",
    "merge.conflictstyle",
    "filter.lfs.*",
];
/// From the repository's own file: credentials, and what has no meaning inside.
const DROPPED: &[&str] = &[
    "credential.*",
    "*.extraheader",
    "*.gpgsign",
    "core.worktree",
    "core.fsmonitor",
    "core.sshcommand",
];
/// Their values are commands, which may name a script in the project.
const COMMANDS: &[&str] = &[
    "core.fsmonitor",
    "core.sshcommand",
    "core.pager",
    "core.editor",
    "diff.external",
    "*.textconv",
    "*.command",
    "*.driver",
    "*.clean",
    "*.smudge",
    "*.process",
    "*.helper",
    "*.program",
];
/// Files have other owners and inodes inside, which would have git read them all again. And the
/// real objects are read-only, so there is nothing to collect.
const INSIDE: &[(&str, &str)] = &[
    ("core.checkstat", "minimal"),
    ("gc.auto", "0"),
    ("gc.packrefs", "false"),
    ("maintenance.auto", "false"),
];
/// A hidden file counts as whatever the index has, and a blank one that it lacks is refused. So what
/// is shown in a secret's place is never committed, whatever the patterns to ignore say.
const HIDING_FILTER: &[(&str, &str)] = &[
    (
        "filter.defenseclaw-hidden.clean",
        "git cat-file blob :0:%f 2>/dev/null || if test -s %f; then cat; else \
         echo %f is a hidden secret, and its blank cannot be committed. \
         Add it to .gitignore. >&2; false; fi",
    ),
    ("filter.defenseclaw-hidden.smudge", "cat"),
    ("filter.defenseclaw-hidden.required", "true"),
];

/// Every setting that git on the host would use, with the last one winning.
#[derive(Default)]
pub struct Config {
    worktree: PathBuf,
    settings: Vec<Setting>,
}

struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

/// A project's [`Config`], which git reads while we do something else.
pub struct ReadAhead(io::Result<JoinHandle<Result<Config>>>);

impl ReadAhead {
    pub fn begin(project: &Path) -> Self {
        let project = project.to_owned();
        Self(std::thread::Builder::new().spawn(move || Config::of_project(&project)))
    }

    pub fn finish(self) -> Result<Config> {
        self.0?.join().map_err(|_| io::Error::other("a thread failed"))?
    }
}

impl Config {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        Self::read(&checkout.git_dir, &checkout.worktree)
    }

    /// That of the checkout that the project is or is in, or else the user's own.
    pub fn of_project(project: &Path) -> Result<Self> {
        match project.ancestors().find_map(Checkout::at) {
            Some(checkout) => Self::of(&checkout),
            None => Self::read("/dev/null".as_ref(), project),
        }
    }

    fn read(git_dir: &Path, worktree: &Path) -> Result<Self> {
        let listing = users(git_dir).args(["config", "--list", "--show-origin", "-z"]).bytes()?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        let setting = |pair: &[&[u8]]| {
            let file = OsStr::from_bytes(pair[0].strip_prefix(b"file:")?).into();
            let text = String::from_utf8_lossy(pair[1]);
            let (key, value) = text.split_once('\n').unwrap_or((&text, "true"));
            Some(Setting { file, key: key.into(), value: value.into() })
        };
        let mut settings: Vec<_> = fields.chunks_exact(2).filter_map(setting).collect();
        for (variable, key) in
            [("GIT_AUTHOR_NAME", "user.name"), ("GIT_AUTHOR_EMAIL", "user.email")]
        {
            let value = std::env::var(variable).ok();
            settings.extend(value.map(|value| Setting {
                file: PathBuf::new(),
                key: key.into(),
                value,
            }));
        }
        Ok(Self { worktree: worktree.into(), settings })
    }

    pub fn is_sparse(&self) -> bool {
        let chosen = self.settings.iter().rfind(|it| it.key == "core.sparsecheckout");
        let means_no = |it: &str| ["false", "no", "off", "0", ""].contains(&&*it.to_lowercase());
        chosen.is_some_and(|it| !means_no(&it.value))
    }

    /// For `/etc/gitconfig`.
    pub fn personal_file(&self) -> String {
        let personal = self.settings.iter().filter(|it| it.is_in(PERSONAL));
        render(personal.map(|it| (&*it.key, &*it.value)).chain(HIDING_FILTER.iter().copied()))
    }

    /// The settings of one of the repository's own files, without credentials.
    pub fn cleaned(&self, file: &Path) -> String {
        let own = self.settings.iter().filter(|it| it.file == file && !it.is_in(DROPPED));
        let own = own.map(|it| (without_login(&it.key), without_login(&it.value)));
        let is_harmless = |(key, value): &(String, String)| {
            let last = key.rsplit('.').next().unwrap_or(key);
            [format!("{last}={value}"), key.clone()].iter().all(|text| redact(text) == *text)
                || key.starts_with("branch.")
        };
        render(own.filter(is_harmless))
    }

    /// For the end of a repository's `config`.
    pub fn for_sandbox(&self) -> String {
        self.personal_file() + &render(INSIDE.iter().copied())
    }

    /// The patterns that the user ignores in every repository, and then those for this one.
    pub fn ignored(&self, common_dir: &Path) -> Vec<u8> {
        let chosen = self.settings.iter().rfind(|it| it.key == "core.excludesfile");
        let default = || {
            let base = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
            Some(base.or(std::env::home_dir().map(|home| home.join(".config")))?.join("git/ignore"))
        };
        let file = chosen.map(|it| expand(&it.value)).or_else(default);
        // A relative one is in the project, where git inside finds it by itself.
        let file = file.filter(|it| it.is_absolute() && it.is_file());
        let files = file.into_iter().chain([common_dir.join(super::private::EXCLUDE_FILE)]);
        files.filter_map(read_small).flat_map(|text| [text, vec![b'\n']]).flatten().collect()
    }

    /// The files and folders that git on the host runs or obeys because of these settings.
    pub fn obeyed(&self) -> Vec<PathBuf> {
        let (mut paths, worktree) = (Vec::new(), &self.worktree);
        for setting in &self.settings {
            if setting.key == "core.hookspath" {
                paths.push(worktree.join(expand(&setting.value)));
            } else if setting.is_in(&["include.path", "includeif.*.path"]) {
                paths.extend(
                    setting.file.parent().map(|folder| folder.join(expand(&setting.value))),
                );
            } else if setting.is_in(COMMANDS) {
                let words =
                    setting.value.split([' ', '"', '\'', '!']).filter(|word| !word.is_empty());
                paths.extend(
                    words.map(|word| worktree.join(expand(word))).filter(|it| it.is_file()),
                );
            }
        }
        paths
    }
}

impl Setting {
    fn is_in(&self, patterns: &[&str]) -> bool {
        patterns.iter().any(|pattern| name_matches(pattern, self.key.as_bytes()))
    }
}

fn expand(path: &str) -> PathBuf {
    let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
    in_home.map_or(path.into(), |(rest, home)| home.join(rest))
}

/// Takes `user:token@` out of a web address. A user name alone is often the token.
fn without_login(text: &str) -> String {
    let found = ["https://", "http://"].iter().find_map(|scheme| {
        let start = text.find(scheme)? + scheme.len();
        let authority = text[start..].split('/').next()?;
        Some(start..start + authority.rfind('@')? + 1)
    });
    found.map_or(text.into(), |login| format!("{}{}", &text[..login.start], &text[login.end..]))
}

fn render<Text: AsRef<str>>(settings: impl Iterator<Item = (Text, Text)>) -> String {
    let quote = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let line = |(key, value): (Text, Text)| {
        let (section, name) = key.as_ref().rsplit_once('.')?;
        let header = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} \"{}\"", quote(subsection)),
            None => section.into(),
        };
        Some(format!("[{header}]\n\t{name} = \"{}\"\n", quote(value.as_ref())))
    };
    settings.filter_map(line).collect()
}
