//! A checkout's git directory in the copy: its making, and whether its refs have been written since.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchers::confined::{Edit, Item, Kind, Root};

use super::remote::Remote;
use crate::workspace::error::{Result, if_present};
use crate::workspace::files::{Files, beneath, list_all};
use crate::workspace::git::command::alternates;
use crate::workspace::git::config::Config;
use crate::workspace::git::private::EXCLUDE_FILE;
use crate::workspace::git::{Checkout, GitDir};

const MAX_REF_DEPTH: usize = 16;

/// Makes `target` a whole git directory of its own, whatever the checkout shares on the host.
pub fn send(
    remote: &mut Remote,
    checkout: &Checkout,
    target: &Path,
    modified: SystemTime,
) -> Result<()> {
    let Checkout { git_dir, common_dir, .. } = checkout;
    let mut put = |path: &Path, contents: Option<(&mut dyn Read, u32)>| match contents {
        Some((contents, mode)) => {
            remote.edit(&beneath(target, path), &Edit::File { mode, modified }, None, contents)
        }
        None => remote.edit(
            &beneath(target, path),
            &Edit::Folder { mode: 0o755 },
            None,
            &mut io::empty(),
        ),
    };
    for folder in ["", "info", "refs", "lfs", "objects"] {
        put(folder.as_ref(), None)?;
    }
    let config = Config::of(checkout)?;
    let own = [common_dir.join("config"), git_dir.join("config.worktree")]
        .map(|file| config.cleaned(&file));
    let settings = own.concat() + &config.for_sandbox() + "[core]\n\tbare = false\n";
    put("config".as_ref(), Some((&mut settings.as_bytes(), 0o644)))?;
    put(EXCLUDE_FILE.as_ref(), Some((&mut &config.ignored(common_dir)[..], 0o644)))?;

    let mut put_all = |root: &mut Root, start: &Path, items: Vec<(PathBuf, Item)>, place: &str| {
        for (rest, item) in items {
            let path = beneath(place.as_ref(), &rest);
            if item.kind == Kind::Folder {
                put(&path, None)?;
            } else if let Some(mut file) = if_present(root.file(&beneath(start, &rest)))? {
                put(&path, Some((&mut file, item.status.mode & 0o777)))?;
            }
        }
        io::Result::Ok(())
    };
    // Refs before objects, so that a commit made meanwhile cannot be named and missing.
    let common =
        GitDir { path: common_dir.into(), has_state: false, used_by: vec![git_dir.into()] };
    for shared in [common, GitDir { path: git_dir.into(), has_state: true, used_by: Vec::new() }] {
        let mut root = Root::open(shared.path())?;
        let tree = shared.list(&mut root, "".as_ref())?;
        let items =
            tree.entries().map(|(folder, it)| (folder.join(&it.item.name), it.item.clone()));
        put_all(&mut root, "".as_ref(), items.collect(), "")?;
    }
    let borrowed =
        alternates(&common_dir.join("objects")).into_iter().map(|folder| (folder, "objects"));
    for (source, place) in ["objects", "lfs/objects", "hooks"]
        .map(|it| (common_dir.join(it), it))
        .into_iter()
        .chain(borrowed)
    {
        let Ok(source) = source.canonicalize() else { continue };
        let (mut root, start) = (
            Root::open(source.parent().unwrap_or(&source))?,
            Path::new(source.file_name().unwrap_or_default()),
        );
        let mut items = list_all(&mut root, start)?;
        items.retain(|(rest, _)| !rest.starts_with("info") && !rest.ends_with("multi-pack-index"));
        put_all(&mut root, start, items, place)?;
    }
    Ok(remote.finish()?)
}

/// Any file at the top may bear on the refs, but for the index, which `git status` writes.
pub fn has_refs_as_sent(remote: &mut Remote, git_dir: &Path, sent_at: i64) -> io::Result<bool> {
    let mut folders = vec![git_dir.to_owned()];
    for depth in 0..MAX_REF_DEPTH {
        let listings = remote.list(&folders)?;
        for (folder, items) in std::mem::take(&mut folders).into_iter().zip(listings) {
            for item in items?.into_iter().filter(|it| depth > 0 || it.name != "index") {
                let holds_refs = depth > 0 || item.name == "refs" || item.name == "reftable";
                match item.kind {
                    Kind::Folder => folders.extend(holds_refs.then(|| folder.join(item.name))),
                    Kind::File if item.status.modified == sent_at => {}
                    _ => return Ok(false),
                }
            }
        }
        if folders.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
