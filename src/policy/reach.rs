//! The paths that a file operand may stand for, through a glob, a hole or a walk of its folder.
//!
//! It goes by the text alone, as the same line can change the disk before it opens the file.

use std::borrow::Cow;

use launchers::layout;

use super::overlap::{HOLE, NameGlob};

/// As a name in a path, any number of names that the command does not spell.
pub const UNSEEN: &str = "\x01";
/// A set of places in a path is the bits of a `u128`.
const MAX_STEPS: usize = 120;
const MAX_NAME_BYTES: usize = 255;

/// One component of a rule's pattern.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Literal(&'a str),
    Glob(&'a str),
    /// `**`.
    Any,
    /// What is below the name before it, if the command spells that name as a folder.
    Inside,
}

#[derive(Clone, Debug)]
enum Step {
    Name {
        text: String,
        plain: NameGlob,
        glob: Option<NameGlob>,
        skips_dots: bool,
    },
    /// A shell's `**`.
    Folders,
    Unseen,
}

/// How a shell or a program matches names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Matching {
    pub takes_dots: bool,
    pub ignores_case: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub home: String,
    pub project: String,
    /// `None` is past a limit, and could be any path.
    paths: Option<Vec<Vec<Step>>>,
    matching: Matching,
}

pub fn is_wild(path: &str) -> bool {
    path.contains(['*', '?', '[', HOLE])
}

impl Reach {
    pub fn anywhere() -> Self {
        Self::default()
    }

    pub fn new(paths: &[String], [home, project]: [&str; 2], matching: Matching) -> Self {
        let steps = |path: &str| steps(&cased(path, matching), matching);
        let mut all = Vec::new();
        for path in paths {
            let Some(path) = steps(path) else { return Self::anywhere() };
            // A glob can name the sandbox's home, which is judged as the user's.
            if let [first @ Step::Name { glob: Some(_), .. }, rest @ ..] = &path[..]
                && first.can_be(Part::Literal(layout::HOME.trim_start_matches('/')))
            {
                all.extend(steps(home).map(|home| [&home[..], rest].concat()));
            }
            all.push(path);
        }
        let paths = Some(all).filter(|all| all.iter().all(|path| path.len() <= MAX_STEPS));
        Self { home: home.into(), project: project.into(), paths, matching }
    }

    /// Whether not even its first folder is known.
    pub fn is_adrift(&self) -> bool {
        let is_adrift = |path: &Vec<Step>| matches!(path.first(), Some(Step::Unseen));
        self.paths.as_ref().is_none_or(|paths| paths.iter().any(is_adrift))
    }

    /// Whether one of its paths can match the pattern, which starts at the root.
    pub fn meets<'a>(&self, pattern: impl Iterator<Item = Part<'a>> + Clone) -> bool {
        let Some(paths) = &self.paths else { return true };
        paths.iter().any(|path| self.path_meets(path, pattern.clone()))
    }

    /// Follows every way of matching at once. Bit `n` says that `n` steps are used up.
    fn path_meets<'a>(&self, path: &[Step], pattern: impl Iterator<Item = Part<'a>>) -> bool {
        // Any folder could hold a name that a rule looks for at every depth. So unseen names count
        // only in the `near` ways, in which the rule's `**` has taken no folder below its start.
        let (mut near, mut far, mut spelled) = (skipping(path, 1), 0, 0);
        for part in pattern {
            match part {
                Part::Any => {
                    far = onwards(near | far, path.len());
                    near = skipping(path, near | onwards(near, self.steps_to_project(path)));
                }
                Part::Inside => far |= onwards(spelled, path.len()),
                Part::Literal(text) | Part::Glob(text) => {
                    let text = cased(text, self.matching);
                    let is_glob = matches!(part, Part::Glob(_));
                    let part = if is_glob { Part::Glob(&text) } else { Part::Literal(&text) };
                    let mut stayed = 0;
                    spelled = 0;
                    for (at, step) in path.iter().enumerate() {
                        let here = 1 << at;
                        match step {
                            Step::Unseen => stayed |= near & here,
                            _ if (near | far) & here == 0 => {}
                            Step::Folders if text.starts_with('.') && !self.matching.takes_dots => {
                            }
                            Step::Folders => stayed |= here,
                            Step::Name { .. } if step.can_be(part) => spelled |= here << 1,
                            Step::Name { .. } => {}
                        }
                    }
                    (near, far) = (skipping(path, stayed | spelled), 0);
                }
            }
            if near | far == 0 {
                return false;
            }
        }
        (near | far) >> path.len() != 0
    }

    /// How many steps lead towards the project. A rule's `**` starts at its top at the latest.
    fn steps_to_project(&self, path: &[Step]) -> usize {
        let is_same = |(step, name): &(&Step, &str)| match step {
            Step::Name { text, .. } => *text == cased(name, self.matching),
            _ => false,
        };
        path.iter().zip(names(&self.project)).take_while(is_same).count()
    }
}

impl Step {
    fn can_be(&self, part: Part) -> bool {
        let Self::Name { text, plain, glob, skips_dots } = self else { return false };
        let glob =
            |wanted: &str| glob.as_ref().filter(|_| !(*skips_dots && wanted.starts_with('.')));
        // A quoted glob, or one that matches nothing, is a name as it stands.
        match part {
            Part::Literal(name) => {
                name == text || glob(name).is_some_and(|it| it.overlaps(&NameGlob::literal(name)))
            }
            Part::Glob(wanted) => {
                let pattern = NameGlob::new(wanted, true);
                pattern.overlaps(plain) || glob(wanted).is_some_and(|it| it.overlaps(&pattern))
            }
            Part::Any | Part::Inside => true,
        }
    }
}

pub fn names(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|name| !name.is_empty())
}

fn cased(text: &str, matching: Matching) -> Cow<'_, str> {
    if matching.ignores_case { text.to_ascii_lowercase().into() } else { text.into() }
}

fn steps(path: &str, matching: Matching) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for name in names(path) {
        match name {
            UNSEEN => steps.push(Step::Unseen),
            "**" => steps.push(Step::Folders),
            _ if name.len() > MAX_NAME_BYTES => return None,
            _ => {
                // A hole may hold slashes.
                steps.extend(name.starts_with(HOLE).then_some(Step::Unseen));
                // Only a shell's globs pass over hidden names, and not those of `find`.
                let skips_dots = name.starts_with(['*', '?', '['])
                    && !matching.takes_dots
                    && !matches!(steps.last(), Some(Step::Unseen));
                let glob = is_wild(name).then(|| NameGlob::new(name, false));
                let plain = NameGlob::literal(name);
                steps.push(Step::Name { text: name.into(), plain, glob, skips_dots });
                steps.extend(name.ends_with(HOLE).then_some(Step::Unseen));
            }
        }
    }
    Some(steps)
}

/// `places`, and those after each step that can stand for no name at all.
fn skipping(path: &[Step], places: u128) -> u128 {
    let optional = path.iter().enumerate().filter(|(_, step)| !matches!(step, Step::Name { .. }));
    optional.fold(places, |places, (at, _)| places | (places & (1 << at)) << 1)
}

/// Every place from the first of `places` up to `last`.
fn onwards(places: u128, last: usize) -> u128 {
    u128::MAX.checked_shl(places.trailing_zeros()).unwrap_or(0) & ((2 << last) - 1)
}
