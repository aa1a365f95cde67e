//! Kiro's two pattern languages: globs for files, and `*` alone for everything else.

use launchers::layout;
use memchr::memmem;

use super::access::{Access, HOLE, Knowledge, Position};
use super::places::{below, normalised};
use super::reach::{Part, Reach, names};
use super::{Capability, braces};

/// How an access stands to a pattern or a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// It depends on something that is known only at run time.
    Maybe,
    Yes,
}

/// Where Kiro leaves a pattern's meaning open, we take the one that restricts more.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Restricts,
    Exempts,
}

#[derive(Debug)]
pub enum Pattern {
    Text(Wildcard),
    /// As written, and as agents that join server and tool with `_` spell it.
    Mcp(Wildcard, Wildcard),
    Path(Glob),
}

impl Pattern {
    /// The patterns that `text` stands for in a rule on `capability`.
    pub fn compile(text: &str, capability: Capability, role: Role) -> Result<Vec<Self>, String> {
        Ok(match capability {
            Capability::FsRead | Capability::FsWrite => {
                let alternatives = braces::expand(text, braces::PLAIN)
                    .ok_or_else(|| format!("`{text}` has too many alternatives"))?;
                for alternative in &alternatives {
                    fast_glob::validate(alternative)
                        .map_err(|error| format!("`{text}`: {error}"))?;
                }
                let globs = alternatives.iter().flat_map(|text| Glob::compile(text, role));
                globs.map(Self::Path).collect()
            }
            Capability::WebFetch | Capability::SandboxNetwork => {
                let host = url::Host::parse(text).map_or(text.to_lowercase(), |it| it.to_string());
                vec![Self::Text(Wildcard::new(host.trim_end_matches('.')))]
            }
            Capability::Mcp => {
                let name = text.trim_start_matches('@');
                let name = [name, if name.contains(['/', '*']) { "" } else { "/*" }].concat();
                // Claude Code keeps the two apart, but makes `my_docs` of `my.docs`.
                let is_kept = |it: char| it.is_ascii_alphanumeric() || "-/*".contains(it);
                let plain = Some(name.replace(|it| !is_kept(it), "_")).filter(|it| *it != name);
                let pattern =
                    |it: &String| Self::Mcp(Wildcard::new(it), Wildcard::new(&flattened(it)));
                [&name].into_iter().chain(&plain).map(pattern).collect()
            }
            // `rm *` is a rule about `rm`, with arguments or without.
            Capability::Shell => [Some(text), text.strip_suffix(" *")]
                .into_iter()
                .flatten()
                .map(|text| Self::Text(Wildcard::new(text)))
                .collect(),
            _ => vec![Self::Text(Wildcard::new(text))],
        })
    }

    /// How any of the access's spellings fits.
    pub fn fit(&self, access: &Access) -> Fit {
        if self.names(access) {
            return Fit::Yes;
        }
        let might = match (self, access.knowledge) {
            (Self::Path(glob), _) if access.ignores_case && glob.matches_any_case(access) => {
                return Fit::Yes;
            }
            (Self::Path(glob), _) => access.reach.as_ref().is_some_and(|it| glob.might_match(it)),
            (Self::Text(text), _) if access.aliases.iter().any(|it| text.matches(it)) => {
                return Fit::Yes;
            }
            (Self::Text(text), _) if access.ignores_case && text.matches_any_case(access) => {
                return Fit::Yes;
            }
            (Self::Text(text), Knowledge::Partial) => {
                access.spellings().any(|it| text.might_match(it))
            }
            _ => false,
        };
        if might { Fit::Maybe } else { Fit::No }
    }

    /// Whether it matches the access's own name.
    pub fn names(&self, access: &Access) -> bool {
        match self {
            Self::Text(text) => text.matches(&access.name),
            Self::Mcp(exact, _) if access.name.contains('/') => exact.matches(&access.name),
            Self::Mcp(_, flat) => flat.matches(&access.name),
            Self::Path(glob) => glob.matches(access),
        }
    }
}

/// An MCP name as Kiro's newest engine reports it.
pub fn flattened(name: &str) -> String {
    name.to_lowercase().replace(|it: char| !it.is_alphanumeric() && it != '*', "_")
}

/// Text in which `*` stands for anything.
#[derive(Debug)]
pub struct Wildcard {
    head: Box<str>,
    /// What follows each `*`.
    tails: Box<[Box<str>]>,
}

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        let mut pieces = pattern.split('*').map(Box::from);
        Self { head: pieces.next().unwrap_or_default(), tails: pieces.collect() }
    }

    pub fn matches(&self, text: &str) -> bool {
        // Most patterns fail on their first byte, which spares the call that compares the rest.
        if self.head.bytes().next().is_some_and(|first| text.bytes().next() != Some(first)) {
            return false;
        }
        let Some(rest) = text.strip_prefix(&*self.head) else { return false };
        let Some((last, middle)) = self.tails.split_last() else { return rest.is_empty() };
        let Some(rest) = rest.strip_suffix(&**last) else { return false };
        let mut middle = middle.iter().map(|piece| piece.as_bytes());
        let after = |rest, piece| memmem::find(rest, piece).map(|at| &rest[at + piece.len()..]);
        middle.try_fold(rest.as_bytes(), after).is_some()
    }

    fn matches_any_case(&self, access: &Access) -> bool {
        let lowered = |piece: &str| piece.to_lowercase().into_boxed_str();
        let tails = self.tails.iter().map(|tail| lowered(tail)).collect();
        let pattern = Self { head: lowered(&self.head), tails };
        access.spellings().any(|spelling| pattern.matches(&spelling.to_lowercase()))
    }

    /// Whether a hole in `text` could complete the part before the first `*`.
    fn might_match(&self, text: &str) -> bool {
        let difference = self.head.chars().zip(text.chars()).find(|(wanted, got)| wanted != got);
        difference.is_some_and(|(_, got)| got == HOLE)
    }
}

#[derive(Clone, Copy, Debug)]
enum Anchor {
    Root,
    Home,
    Project,
}

#[derive(Debug)]
pub struct Glob {
    anchor: Anchor,
    /// The leading components that hold no wildcard.
    base: Box<str>,
    /// The rest. Without any, the glob covers `base` and all below it.
    tail: Option<Box<str>>,
    names_file: bool,
}

impl Glob {
    fn compile(text: &str, role: Role) -> Vec<Self> {
        let at_home = below(text, "~").or_else(|| below(text, layout::HOME));
        let new = |anchor, glob: &str| Self::new(anchor, glob, names_file(text));
        let is_bare = !text.trim_end_matches('/').contains('/') && text != ".";
        let (anchor, rest) = match at_home {
            Some(rest) => (Anchor::Home, rest.to_owned()),
            None if text.starts_with('/') || text.starts_with("**") => (Anchor::Root, text.into()),
            None if role == Role::Exempts && text.starts_with("../") => return Vec::new(),
            None if text.starts_with("../") => (Anchor::Root, format!("**{}", normalised(text))),
            None if role == Role::Restricts && is_bare => {
                let anywhere = new(Anchor::Root, &format!("**/{text}"));
                let folder = new(Anchor::Project, &format!("**/{text}/**"));
                return vec![anywhere, folder];
            }
            None => (Anchor::Project, text.into()),
        };
        vec![new(anchor, &rest)]
    }

    fn new(anchor: Anchor, text: &str, names_file: bool) -> Self {
        let text = normalised(text);
        let text = text.strip_suffix("/**").filter(|it| !it.contains(is_special)).unwrap_or(&text);
        let split = text.find(is_special).and_then(|special| text[..special].rfind('/'));
        let (base, tail) = text.split_at(split.unwrap_or(text.len()));
        Self {
            anchor,
            base: base.trim_start_matches('/').into(),
            // The leading slash stays, so that the matcher never reads a `!` as negation.
            tail: (!tail.is_empty()).then(|| tail.into()),
            names_file,
        }
    }

    fn position(&self, access: &Access) -> Position {
        match self.anchor {
            Anchor::Root => Position::Inside(1),
            Anchor::Home => access.to_home,
            Anchor::Project => access.to_project,
        }
    }

    fn matches(&self, access: &Access) -> bool {
        let Position::Inside(start) = self.position(access) else { return false };
        let Some(rest) = below(&access.name[start..], &self.base) else { return false };
        let Some(tail) = &self.tail else { return true };
        if rest.is_empty() {
            return false;
        }
        let rest = &access.name[access.name.len() - rest.len() - 1..];
        let folder = tail.strip_suffix("/**");
        fast_glob::glob_match(&**tail, rest)
            || folder.is_some_and(|folder| fast_glob::glob_match(folder, rest))
    }

    /// Only for ASCII, in which the access's positions stay where they are.
    fn matches_any_case(&self, access: &Access) -> bool {
        let lowered = |text: &str| text.to_ascii_lowercase().into_boxed_str();
        let (base, tail) = (lowered(&self.base), self.tail.as_deref().map(lowered));
        let access = Access { name: access.name.to_ascii_lowercase(), ..access.clone() };
        Self { base, tail, ..*self }.matches(&access)
    }

    /// Whether it matches one of the paths that an operand may stand for.
    fn might_match(&self, reach: &Reach) -> bool {
        let anchor = match self.anchor {
            Anchor::Root => "",
            Anchor::Home => &reach.home,
            Anchor::Project => &reach.project,
        };
        let below = match (&self.tail, self.names_file) {
            (None, false) => Some(Part::Any),
            (None, true) => Some(Part::Inside),
            // Or else any `*/a.rs` could be in a folder called `secret.txt`.
            (Some(tail), true) if tail.ends_with("/**") => return false,
            (Some(_), _) => None,
        };
        let fixed = names(anchor).chain(names(&self.base)).map(Part::Literal);
        let tail = names(self.tail.as_deref().unwrap_or_default());
        let tail = tail.map(|name| if name == "**" { Part::Any } else { Part::Glob(name) });
        reach.meets(fixed.chain(tail).chain(below))
    }
}

/// Whether a pattern ends in what is usually a file's name: one with an extension, or `.env`.
fn names_file(pattern: &str) -> bool {
    let name = pattern.rsplit('/').next().unwrap_or_default();
    let has_extension =
        |(stem, ending): (&str, &str)| !stem.is_empty() && !matches!(ending, "" | "d");
    name.starts_with(".env") || name.rsplit_once('.').is_some_and(has_extension)
}

fn is_special(character: char) -> bool {
    matches!(character, '*' | '?' | '[' | '\\')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_the_disk_ignores_case_so_does_a_rule() {
        let patterns = Pattern::compile("/Users/*/.ssh/**", Capability::FsRead, Role::Restricts);
        let access = Access::new(Capability::FsRead, "/users/ada/.SSH/id_rsa");
        for (ignores_case, fit) in [(false, Fit::No), (true, Fit::Yes)] {
            let access = Access { ignores_case, ..access.clone() };
            assert_eq!(patterns.as_ref().unwrap()[0].fit(&access), fit);
        }
    }
}
