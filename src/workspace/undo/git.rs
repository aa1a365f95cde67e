//! Takes a git directory back: its refs one by one, wherever git keeps them, and the rest as files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use launchers::confined::{Edit, Root};

use crate::digest::Digest;
use crate::workspace::WorkspaceError;
use crate::workspace::error::{Result, about, if_present};
use crate::workspace::git::command::{Output, users};
use crate::workspace::git::locks::{lock_of, take_lock};
use crate::workspace::git::packed::{self, Packed};
use crate::workspace::git::{GitDir, branch_in, is_id, private, remove_emptied};
use crate::workspace::history::History;
use crate::workspace::history::moves::Moves;
use crate::workspace::history::store::Store;
use crate::workspace::restore::{self, Owner};
use crate::workspace::tree::{Change, Entry, Tree};

/// Each change leads from the present to the point.
pub struct GitChanges {
    pub git_dir: GitDir,
    pub files: Vec<Change>,
    pub refs: Vec<RefChange>,
}

/// With what the ref's own file would hold.
pub struct RefChange {
    pub name: PathBuf,
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
}

impl GitChanges {
    pub fn reverse(&mut self) {
        self.files = std::mem::take(&mut self.files).into_iter().map(Change::reversed).collect();
        self.refs.iter_mut().for_each(|it| std::mem::swap(&mut it.before, &mut it.after));
    }
}

impl History {
    /// `None` if nothing is to change.
    pub(super) fn compare_git(
        &mut self,
        git_dir: &GitDir,
        [then, now]: [&Tree; 2],
        since: Timestamp,
    ) -> Result<Option<GitChanges>> {
        let moves = Moves::of(&self.home, self.project());
        let store = &mut self.store;
        let branch = contents(then, "HEAD".as_ref(), store)?.and_then(|head| branch_in(&head));
        let (is_checked_out, is_shared) = (git_dir.foreign_branches(), git_dir.foreign_files());
        let is_own = git_dir.own_branches();
        let (packed_now, packed_then) = (packed_in(now, store)?, packed_in(then, store)?);
        // Where other worktrees keep their refs too, what the user did there since must stay.
        let is_ours = |path: &Path, store: &mut Store| {
            let name = path.strip_prefix("logs").unwrap_or(path);
            let mut is_ours = !is_shared(path) || is_own(path) || Some(name) == branch.as_deref();
            // A log goes with its ref, or else by itself.
            for file in [name, path].into_iter().filter(|_| is_shared(path)) {
                let digest = value(now, &packed_now, file, store)?.map(|it| Digest::of(&it));
                is_ours |= moves.is_last(git_dir.path(), file, digest, since);
            }
            io::Result::Ok(is_ours && !is_checked_out(path))
        };

        let (mut names, mut files) = (packed_now.differences(&packed_then), Vec::new());
        for change in now.changes(then, store)? {
            if change.path.starts_with("refs") {
                names.insert(change.path);
            } else if change.path != Path::new(packed::FILE) && is_ours(&change.path, store)? {
                files.push(change);
            }
        }
        let mut refs = Vec::new();
        for name in names {
            let before = value(now, &packed_now, &name, store)?;
            let after = value(then, &packed_then, &name, store)?;
            if before != after && is_ours(&name, store)? {
                refs.push(RefChange { name, before, after });
            }
        }
        let is_changed = !files.is_empty() || !refs.is_empty();
        Ok(is_changed.then(|| GitChanges { git_dir: git_dir.clone(), files, refs }))
    }

    /// Fails if git no longer has a commit that a ref is to go back to.
    pub(super) fn check_objects(changes: &GitChanges) -> Result<()> {
        let GitChanges { git_dir, refs, .. } = changes;
        let values =
            refs.iter().filter_map(|it| Some((it.after.as_ref()?.trim_ascii_end(), &it.name)));
        let (ids, names): (Vec<_>, Vec<_>) = values.filter(|(id, _)| is_id(id)).unzip();
        if ids.is_empty() || git_dir.open()?.is_none() {
            return Ok(());
        }
        let missing = || {
            let input = [&ids.join(&b'\n')[..], b"\n"].concat();
            let answers =
                users(git_dir.path()).args(["cat-file", "--batch-check"]).fed(&mut &input[..])?;
            let answers = answers.split(|&byte| byte == b'\n').zip(&names);
            Ok(answers
                .filter(|(it, _)| it.ends_with(b"missing"))
                .map(|(_, &name)| name.clone())
                .collect())
        };
        // Git cannot be asked about a directory that is in ruins, which the undo may be about to mend.
        match missing().unwrap_or_else(|_: WorkspaceError| Vec::new()) {
            lost if lost.is_empty() => Ok(()),
            lost => Err(WorkspaceError::Collected(lost)),
        }
    }

    pub(super) fn restore_git(&mut self, changes: &GitChanges, now: SystemTime) -> Result<()> {
        let GitChanges { git_dir, files, refs } = changes;
        let Some(root) = &mut git_dir.open()? else { return Ok(()) };
        // For the redo.
        let moves = Moves::of(&self.home, self.project());
        for Change { path, after, .. } in files.iter().filter(|it| it.path != Path::new("index")) {
            let left =
                after.as_ref().and_then(Entry::blob).map(|it| self.store.bytes(it)).transpose()?;
            moves.note(git_dir.path(), path, left.as_deref().map(Digest::of))?;
        }
        for RefChange { name, after, .. } in refs {
            moves.note(git_dir.path(), name, after.as_deref().map(Digest::of))?;
        }

        let owner = Some(root.status()?.owner);
        let gone = refs.iter().filter(|it| it.after.is_none()).map(|it| &*it.name).collect();
        remove_refs(root, git_dir, &gone)?;
        for (name, id) in refs.iter().filter_map(|it| Some((&it.name, it.after.as_ref()?))) {
            // Git leaves the folders of packed refs behind.
            remove_emptied(root, "".as_ref(), &name.join("any"));
            private::write(root, name, id, owner).map_err(about(name))?;
        }
        // The folder of a log that is ours alone may have gone with the user's last branch in it.
        for log in files.iter().filter(|it| it.after.as_ref().is_some_and(|it| !it.is_folder())) {
            let _ = root.create_folders(log.path.parent().unwrap_or(&log.path), owner);
        }
        Ok(restore::apply(root, files, &mut self.store, Owner::AsRecorded, now)?)
    }
}

fn remove_refs(root: &mut Root, git_dir: &GitDir, names: &BTreeSet<&Path>) -> Result<()> {
    let file = Path::new(packed::FILE);
    let read = |root: &mut Root| {
        let mut bytes = Vec::new();
        if_present(root.file(file).and_then(|mut it| io::copy(&mut it, &mut bytes)))?;
        io::Result::Ok(Packed::new(bytes))
    };
    let packed = read(root)?;
    if names.iter().any(|name| packed.get(name).is_some()) {
        let busy = || WorkspaceError::GitBusy(git_dir.path().join(lock_of(file)));
        let lock = take_lock(root, file)?.ok_or_else(busy)?;
        let owner = Some(root.status()?.owner);
        let written =
            read(root).and_then(|it| private::write(root, file, &it.without(names), owner));
        root.edit(&lock, &Edit::Remove, None, io::empty())?;
        written?;
    }
    for name in names {
        root.edit(name, &Edit::Remove, None, io::empty()).map_err(about(name))?;
        remove_emptied(root, "".as_ref(), name);
    }
    Ok(())
}

fn packed_in(tree: &Tree, store: &mut Store) -> io::Result<Packed> {
    Ok(Packed::new(contents(tree, packed::FILE.as_ref(), store)?.unwrap_or_default()))
}

/// A file's contents, or those that a packed ref's file would have.
fn value(
    tree: &Tree,
    packed: &Packed,
    name: &Path,
    store: &mut Store,
) -> io::Result<Option<Vec<u8>>> {
    Ok(contents(tree, name, store)?.or_else(|| packed.get(name).map(Into::into)))
}

fn contents(tree: &Tree, file: &Path, store: &mut Store) -> io::Result<Option<Vec<u8>>> {
    tree.get(file).and_then(Entry::blob).map(|blob| store.bytes(blob)).transpose()
}
