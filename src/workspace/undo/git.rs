//! Takes a git directory back: its refs one by one, wherever git keeps them, and the rest as files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jiff::Timestamp;
use launchers::confined::{Edit, Root};

use crate::workspace::WorkspaceError;
use crate::workspace::error::{Result, about, if_present};
use crate::workspace::git::locks::{lock_of, take_lock};
use crate::workspace::git::objects::link_all;
use crate::workspace::git::packed::{self, Packed};
use crate::workspace::git::{GitDir, branch_in, private, remove_emptied};
use crate::workspace::history::moves::Moves;
use crate::workspace::history::store::Store;
use crate::workspace::history::{History, spare_objects};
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
        // Where other worktrees keep their refs too, what the user did there since must stay.
        let is_ours = |path: &Path| {
            let was_own = Some(path.strip_prefix("logs").unwrap_or(path)) == branch.as_deref();
            !is_checked_out(path)
                && (!is_shared(path)
                    || is_own(path)
                    || was_own
                    || moves.has(git_dir.path(), path, since))
        };

        let changes = now.changes(then, store)?;
        let (of_refs, mut files): (Vec<_>, Vec<_>) = changes
            .into_iter()
            .partition(|it| it.path.starts_with("refs") || it.path == Path::new(packed::FILE));
        files.retain(|change| is_ours(&change.path));
        let mut refs = Vec::new();
        if !of_refs.is_empty() {
            let mut packed = |tree| {
                contents(tree, packed::FILE.as_ref(), store)
                    .map(|it| Packed::new(it.unwrap_or_default()))
            };
            let sides = [(now, packed(now)?), (then, packed(then)?)];
            let mut names = sides[0].1.differences(&sides[1].1);
            names.extend(of_refs.into_iter().map(|it| it.path).filter(|it| it.starts_with("refs")));
            for name in names.into_iter().filter(|name| is_ours(name)) {
                let [before, after] = sides.each_ref().map(|(tree, packed)| {
                    contents(tree, &name, store)
                        .map(|own| own.or_else(|| packed.get(&name).map(Into::into)))
                });
                let (before, after) = (before?, after?);
                refs.extend((before != after).then_some(RefChange { name, before, after }));
            }
        }
        let is_changed = !files.is_empty() || !refs.is_empty();
        Ok(is_changed.then(|| GitChanges { git_dir: git_dir.clone(), files, refs }))
    }

    pub(super) fn restore_git(&mut self, changes: &GitChanges, now: SystemTime) -> Result<()> {
        let GitChanges { git_dir, files, refs } = changes;
        let Some(root) = &mut git_dir.open()? else { return Ok(()) };
        link_all(&spare_objects(&self.home, self.project(), git_dir), git_dir.path())?;
        // For the redo.
        let moves = Moves::of(&self.home, self.project());
        let names = files.iter().map(|it| &it.path).chain(refs.iter().map(|it| &it.name));
        { names }.try_for_each(|name| moves.note(git_dir.path(), name))?;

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

fn contents(tree: &Tree, file: &Path, store: &mut Store) -> io::Result<Option<Vec<u8>>> {
    tree.get(file).and_then(Entry::blob).map(|blob| store.bytes(blob)).transpose()
}
