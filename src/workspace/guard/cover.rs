//! Turns findings into mounts.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::{Edit, Kind, Root};
use launchers::wire::Cover;

use super::git_work::PRIVATE_GIT;
use super::state::State;
use crate::digest::Digest;
use crate::workspace::files::Files;
use crate::workspace::git::{Tracked, private};
use crate::workspace::hiding::{Sight, attributes_line, exclude_line, sight};
use crate::workspace::survey::{Finding, is_dot_git};

pub struct Coverer<'a> {
    /// The guard's.
    pub folder: &'a Path,
    pub state: &'a mut State,
    pub project: &'a mut Root,
    pub tracked: &'a mut Tracked,
}

#[derive(Default)]
pub struct Covered {
    pub covers: Vec<Cover>,
    /// With their inodes.
    pub hidden: Vec<(PathBuf, u64)>,
}

impl Coverer<'_> {
    pub fn cover(&mut self, findings: &[Finding]) -> io::Result<Covered> {
        let mut covered = Covered::default();
        let mut untracked = Vec::new();
        for Finding { path, item, secrecy, is_protected } in findings {
            let sight = secrecy.map(|secrecy| sight(self.project, path, secrecy, self.tracked));
            let is_hidden = !matches!(sight, None | Some(Sight::Itself));
            let source = match sight {
                Some(Sight::Nothing) => {
                    untracked.push(path.clone());
                    Some(self.show(b"", false)?)
                }
                Some(Sight::Committed { contents, is_executable }) => {
                    Some(self.show(&contents, is_executable)?)
                }
                // A read-only mount does not stop a connection.
                _ if item.kind == Kind::Socket => Some(self.show(b"", false)?),
                // Its configuration may hold a token.
                _ if is_dot_git(path) && item.kind == Kind::Folder => {
                    Some(self.show_empty_folder()?)
                }
                _ if *is_protected => None,
                _ => continue,
            };
            covered.hidden.extend(is_hidden.then(|| (path.clone(), item.status.inode)));
            let target = self.state.project.join(path).into();
            covered.covers.push(Cover { source: source.map(Into::into), target, writable: false });
            self.state.covered.insert(path.into(), item.status);
        }
        self.freeze(&covered.covers);
        let hidden: Vec<_> = covered.hidden.iter().map(|(path, _)| path.clone()).collect();
        self.keep_from_commits(&hidden, &untracked);
        self.state.blanks.extend(untracked.into_iter().map(Into::into));
        Ok(covered)
    }

    /// Has the agent's git pass hidden files through our filter, and ignore the blank ones.
    pub fn keep_from_commits(&mut self, hidden: &[PathBuf], blanks: &[PathBuf]) {
        self.add_lines("attributes", hidden, attributes_line);
        self.add_lines("exclude", blanks, exclude_line);
    }

    /// A start has no pairs yet, and freezes all of its covers later.
    fn freeze(&mut self, covers: &[Cover]) {
        let State { project, pairs, .. } = &mut *self.state;
        let paths =
            covers.iter().filter_map(|it| Path::new(&it.target).strip_prefix(&*project).ok());
        for pair in pairs {
            let lines = pair.frozen.as_mut().map(|frozen| frozen.add(paths.clone()));
            if let Some(lines) = lines.filter(|lines| !lines.is_empty()) {
                let _ = append(&self.folder.join(PRIVATE_GIT), &pair.patterns_file(), &lines);
            }
        }
    }

    /// Adds to a file in `info` of each path's repository. If the agent has wrecked that, it is its
    /// own affair.
    fn add_lines(&mut self, name: &str, paths: &[PathBuf], line: fn(&Path) -> Vec<u8>) {
        let mut lines: BTreeMap<_, Vec<u8>> = BTreeMap::new();
        for path in paths {
            let holders = self.state.exclude_files.iter().filter(|(top, ..)| path.starts_with(top));
            if let Some((top, folder, file)) = holders.max_by_key(|(top, ..)| top.len()) {
                let line = line(path.strip_prefix(top).unwrap_or(path));
                lines.entry((folder, file)).or_default().extend(line);
            }
        }
        for ((folder, file), lines) in lines {
            let _ = append(folder.as_ref(), &Path::new(file).with_file_name(name), &lines);
        }
    }

    fn show(&mut self, contents: &[u8], is_executable: bool) -> io::Result<PathBuf> {
        let mode = if is_executable { 0o555 } else { 0o444 };
        let name = format!("shown-{}-{mode:o}", Digest::of(contents).short());
        if !self.folder.join(&name).exists() {
            let edit = Edit::File { mode, modified: SystemTime::now() };
            let owner = Some(self.project.status()?.owner);
            Root::open(self.folder)?.edit(name.as_ref(), &edit, owner, contents)?;
        }
        Ok(self.folder.join(name))
    }

    fn show_empty_folder(&mut self) -> io::Result<PathBuf> {
        let owner = Some(self.project.status()?.owner);
        Root::open(self.folder)?.create_folders("empty".as_ref(), owner)?;
        Ok(self.folder.join("empty"))
    }
}

fn append(folder: &Path, file: &Path, lines: &[u8]) -> io::Result<()> {
    let mut root = Root::open(folder)?;
    let owner = Some(root.status()?.owner);
    let contents = [&root.read_start(file)?.unwrap_or_default(), &b"\n"[..], lines].concat();
    private::write(&mut root, file, &contents, owner)
}
