//! The tables of names that get special care, and the user's exceptions to them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use launchers::name_matches;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::WorkspaceError;
use super::error::Result;
use crate::harness::manifest::Format;
use crate::home::Home;
use crate::tables::{self, BuiltIn};

/// A folder with these in it is a repository to git, whatever its name.
pub const REPOSITORY_PARTS: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

/// What the user asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// The agent works on a private copy.
    pub copy: bool,
    pub unmask: Vec<String>,
    pub writable: Vec<String>,
    /// In bytes.
    pub undo_budget: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(rename = "format")]
    _format: Format,
    secrets: Patterns,
    suspects: Patterns,
    secret_folders: Patterns,
    templates: Patterns,
    protected: Patterns,
    build_folders: HashSet<String>,
}

pub struct Rules {
    table: Table,
    notable: Notable,
    unmask: Globs,
    writable: Globs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secrecy {
    Certain,
    /// It depends on what is in the file.
    Suspected,
}

impl Rules {
    pub fn load(home: &Home, choices: &Choices) -> Result<Self> {
        let table: Table = read_table(home, &tables::FILES)?;
        Ok(Self {
            notable: table.names().collect(),
            table,
            unmask: Globs::new(&choices.unmask)?,
            writable: Globs::new(&choices.writable)?,
        })
    }

    /// The names whose creation the guard must hear of.
    pub fn watched_names(&self) -> impl Iterator<Item = String> {
        self.table.names()
    }

    /// A quick test that every file of interest passes, unless it is in a secret folder.
    pub fn is_notable(&self, name: &OsStr) -> bool {
        let (name, Notable { by_start, by_end }) = (name.as_encoded_bytes(), &self.notable);
        let key = |byte: Option<&u8>| usize::from(byte.map_or(0, u8::to_ascii_lowercase));
        let mut likely = by_start[key(name.first())].iter().chain(&by_end[key(name.last())]);
        likely.any(|(start, end)| {
            let end = end.as_deref().map(|end| (end, name.len().saturating_sub(end.len())));
            match end {
                Some((end, at)) => {
                    name[at..].eq_ignore_ascii_case(end)
                        && name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
                }
                None => name.eq_ignore_ascii_case(start),
            }
        })
    }

    pub fn is_secret_folder(&self, folder: &Path) -> bool {
        self.table.secret_folders.match_above(folder)
    }

    pub fn secrecy(&self, file: &Path) -> Option<Secrecy> {
        if self.is_template(file) || self.is_unmasked(file) {
            None
        } else if self.table.secrets.match_end(file)
            || file.parent().is_some_and(|folder| self.is_secret_folder(folder))
        {
            Some(Secrecy::Certain)
        } else {
            self.table.suspects.match_end(file).then_some(Secrecy::Suspected)
        }
    }

    pub fn is_unmasked(&self, file: &Path) -> bool {
        self.unmask.matches(file)
    }

    pub fn is_template(&self, file: &Path) -> bool {
        self.table.templates.match_end(file)
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        self.table.protected.match_end(path) && !self.is_template(path) && !self.is_writable(path)
    }

    pub fn is_in_protected(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.is_protected(part))
    }

    /// Whether it is a folder such as `.kiro`, which a link must not stand in for.
    pub fn leads_to_protected(&self, path: &Path) -> bool {
        self.table.protected.0.iter().any(|names| names.len() > 1 && ends_with(path, &names[..1]))
            && !self.is_writable(path)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.writable.matches(path)
    }

    /// As a `.gitignore` would have them.
    pub fn writable_lines(&self) -> impl Iterator<Item = &str> {
        self.writable.lines.iter().map(String::as_str)
    }

    /// Each pattern as its names.
    pub fn protected_and_templates(&self) -> (&[Vec<String>], &[Vec<String>]) {
        (&self.table.protected.0, &self.table.templates.0)
    }

    pub fn has_build_name(&self, name: &OsStr) -> bool {
        name.to_str().is_some_and(|name| self.table.build_folders.contains(name))
    }
}

impl Table {
    fn names(&self) -> impl Iterator<Item = String> {
        let last = [&self.secrets, &self.suspects].into_iter().flat_map(|patterns| &patterns.0);
        let names = last.filter_map(|names| names.last()).chain(self.protected.0.iter().flatten());
        names.cloned().chain(REPOSITORY_PARTS.into_iter().chain([".git"]).map(str::to_lowercase))
    }
}

/// What is before a pattern's star, and what is after it if it has one.
type Halves = (Vec<u8>, Option<Vec<u8>>);

/// The last names of all patterns, by their first byte or else their last. Each name in a project is
/// tried, and so meets only a few.
struct Notable {
    by_start: [Vec<Halves>; 256],
    by_end: [Vec<Halves>; 256],
}

impl FromIterator<String> for Notable {
    fn from_iter<T: IntoIterator<Item = String>>(patterns: T) -> Self {
        let [mut by_start, mut by_end] = [(); 2].map(|()| [const { Vec::new() }; 256]);
        for pattern in patterns {
            let (start, end) = pattern
                .split_once('*')
                .map_or((&*pattern, None), |(start, end)| (start, Some(end)));
            let lists = match (start.bytes().next(), end.and_then(|end| end.bytes().last())) {
                (Some(first), _) => &mut by_start[usize::from(first)..=usize::from(first)],
                (_, Some(last)) => &mut by_end[usize::from(last)..=usize::from(last)],
                _ => &mut by_start[..],
            };
            lists.iter_mut().for_each(|list| list.push((start.into(), end.map(Into::into))));
        }
        Self { by_start, by_end }
    }
}

/// The user's version of a table, or else ours.
pub fn read_table<T: DeserializeOwned>(home: &Home, table: &BuiltIn) -> Result<T> {
    Ok(table.users(home)?.map_or_else(|| table.read(), Ok)?)
}

/// Each is the last names of a path, in lower case.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Patterns(Vec<Vec<String>>);

impl From<Vec<String>> for Patterns {
    fn from(patterns: Vec<String>) -> Self {
        let names = |pattern: &String| {
            pattern.split('/').filter(|name| !name.is_empty()).map(str::to_lowercase).collect()
        };
        Self(patterns.iter().map(names).filter(|names: &Vec<_>| !names.is_empty()).collect())
    }
}

impl Patterns {
    fn match_end(&self, path: &Path) -> bool {
        self.0.iter().any(|names| ends_with(path, names))
    }

    /// Whether the path or a folder above it matches.
    pub fn match_above(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.match_end(part))
    }
}

fn ends_with(path: &Path, patterns: &[String]) -> bool {
    let mut names = path.iter().map(|name| name.as_encoded_bytes().to_ascii_lowercase());
    patterns
        .iter()
        .rev()
        .all(|pattern| names.next_back().is_some_and(|it| name_matches(pattern, &it)))
}

/// Patterns from the command line, read as lines of a `.gitignore` are.
struct Globs {
    lines: Vec<String>,
    matcher: Option<Gitignore>,
}

impl Globs {
    fn new(patterns: &[String]) -> Result<Self> {
        let invalid = |pattern: &str, error: ignore::Error| WorkspaceError::Pattern {
            pattern: pattern.into(),
            cause: error.to_string(),
        };
        let mut builder = GitignoreBuilder::new(".");
        let mut lines = Vec::new();
        for pattern in patterns {
            let line =
                pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"));
            let line = line.trim_end().trim_end_matches('/');
            builder.add_line(None, line).map_err(|e| invalid(pattern, e))?;
            lines.push(line.into());
        }
        let built = patterns.first().map(|first| builder.build().map_err(|e| invalid(first, e)));
        Ok(Self { lines, matcher: built.transpose()? })
    }

    fn matches(&self, path: &Path) -> bool {
        self.matcher
            .as_ref()
            .is_some_and(|it| it.matched_path_or_any_parents(path, false).is_ignore())
    }
}
