//! Works out which paths a file operand may stand for, besides the one that it spells.

use std::rc::Rc;

use super::expand::Argument;
use super::options::Options;
use super::walk::Walker;
use crate::policy::access::{Access, HOLE};
use crate::policy::braces;
use crate::policy::reach::{Matching, Reach, UNSEEN, is_wild};

/// What follows a root of `find`, in the path of a file that it has found.
pub const FOUND: &str = "/*\0";
/// Of such paths in one command line. It bounds the work of matching them.
pub const MAX_REACH_BYTES: usize = 256 << 10;
const MAX_NAMES: usize = 32;

/// The files that a walk of a folder takes.
#[derive(Clone, Default)]
pub struct Sought {
    /// Globs for their names.
    names: Vec<String>,
    /// It takes no file with another name.
    is_narrowed: bool,
    ignores_case: bool,
}

impl Sought {
    fn new<'a>(globs: impl Iterator<Item = &'a str>, is_narrowed: bool) -> Self {
        let mut names: Vec<_> = globs.take(MAX_NAMES + 1).map(|it| it.replace('\\', "")).collect();
        if names.len() > MAX_NAMES || names.iter().any(|name| name.len() > 255) {
            names = vec!["*".into()];
        }
        Self { is_narrowed: is_narrowed && !names.is_empty(), names, ignores_case: false }
    }

    /// From `grep --include` and `rg --glob`.
    pub fn by_search(options: &Options) -> Self {
        let globs = options.values("--include -g --glob").filter(|it| !it.text.starts_with('!'));
        let expanded = |glob: &Argument| {
            // One group cannot multiply.
            let is_small = |text: &&String| text.len() <= 255 && text.matches('{').count() <= 1;
            let alternatives = Some(&glob.text).filter(is_small);
            let alternatives = alternatives.and_then(|it| braces::expand(it, braces::PLAIN));
            alternatives.unwrap_or_else(|| vec!["*".into()])
        };
        let globs: Vec<_> = globs.flat_map(expanded).take(MAX_NAMES + 1).collect();
        let names = globs.iter().filter_map(|glob| glob.rsplit('/').next());
        // With one of these, a file that no glob names can be read too.
        let is_widened =
            options.has_exactly("--exclude --exclude-from --iglob --glob-case-insensitive");
        Self::new(names, !is_widened)
    }

    /// From the `-name` tests of `find`.
    pub fn by_find(arguments: &[Argument]) -> Self {
        let word = |at: usize| arguments.get(at).map_or("", |it| it.text.as_str());
        let is_name = |at: usize| matches!(word(at), "-name" | "-iname");
        let is_negation = |at: usize| matches!(word(at), "!" | "-not");
        let all = 0..arguments.len();
        let is_action =
            |at: &usize| matches!(word(*at), "-delete" | "-exec" | "-execdir" | "-ok" | "-okdir");
        let is_widened = all.clone().any(|at| match word(at) {
            "-o" | "-or" => !(is_name(at.wrapping_sub(2)) && is_name(at + 1)),
            "!" | "-not" => is_name(at + 1) || is_negation(at + 1) || word(at + 1) == "(",
            other => other == ",",
        });
        let is_sought = |at: &usize| is_name(*at) && !is_negation(at.wrapping_sub(1));
        let is_tested_first = all.clone().take_while(|at| !is_action(at)).any(is_name);
        let names = all.clone().filter(is_sought).map(|at| word(at + 1));
        let ignores_case = all.clone().any(|at| word(at) == "-iname");
        Self { ignores_case, ..Self::new(names, is_tested_first && !is_widened) }
    }

    /// The paths that it takes below `folder`, each with `suffix` added to its name.
    fn below(&self, folder: &str, suffix: &str) -> Vec<String> {
        let named = self.names.iter().map(|name| format!("{folder}/{UNSEEN}/{name}{suffix}"));
        let any = if suffix.is_empty() || suffix.starts_with('/') { "" } else { "/*" };
        named
            .chain((!self.is_narrowed).then(|| format!("{folder}/{UNSEEN}{any}{suffix}")))
            .collect()
    }
}

/// The settings that a command line gives to its own globs.
pub fn matching(command: &str) -> Matching {
    let takes_dots = command.contains("dotglob") || command.contains("GLOBIGNORE");
    Matching { takes_dots, ignores_case: command.contains("nocaseglob") }
}

impl Walker<'_, '_> {
    /// `written` is the operand, and `walk` what the program takes below it.
    pub fn reach(
        &mut self,
        access: &Access,
        written: &str,
        walk: Option<&Sought>,
    ) -> Option<Rc<Reach>> {
        let mut name = access.name.clone();
        if walk.is_none() && !is_wild(&name) {
            return None;
        }
        let after_hole = match written.split_once(HOLE) {
            _ if self.folder.contains(HOLE) && !written.starts_with(['/', '~']) => written,
            halves => halves.unwrap_or_default().1,
        };
        if after_hole.split('/').any(|name| name == "..") {
            name = format!("/{HOLE}/{}", name.rsplit('/').next().unwrap_or_default());
        }
        let finding = self.finding.as_ref().zip(name.split_once(FOUND));
        let count = |sought: Option<&Sought>| sought.map_or(1, |it| it.names.len() + 2);
        let copies = count(finding.map(|(sought, _)| sought)) * count(walk);
        let Some(left) = self.reach_bytes.checked_sub(copies * name.len().max(16)) else {
            return Some(Rc::new(Reach::anywhere()));
        };
        self.reach_bytes = left;

        let mut paths = match finding {
            Some((sought, (root, suffix))) => sought.below(root, suffix),
            None => vec![name.clone()],
        };
        let inner = walk.iter().flat_map(|walk| paths.iter().flat_map(|it| walk.below(it, "")));
        let inner: Vec<_> = inner.collect();
        paths.extend(inner);
        // `find` tests its root too.
        paths.extend(finding.map(|(_, (root, suffix))| [root, suffix].concat()));
        let ignores_case = self.matching.ignores_case
            || access.ignores_case
            || finding.is_some_and(|(sought, _)| sought.ignores_case);
        let matching = Matching { ignores_case, ..self.matching };
        Some(Rc::new(Reach::new(&paths, self.namer.anchors(), matching)))
    }
}
