//! Lists a tree, one level at a time.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use launchers::confined::{Item, Kind, Status};

use super::WorkspaceError;
use super::error::{Result, about};
use super::files::Files;
use super::history::capture::has_settled;
use super::tree::{Entry, Kept, Reason, Tree};

pub const MAX_ENTRIES: usize = 5_000_000;
/// Leaves room for the project's own path and one more name, within the system's limit.
const MAX_FOLDER_PATH_BYTES: usize = 3000;

/// Says why a folder is not to be entered.
pub type Decide<'a> = dyn FnMut(&mut dyn Files, &Path) -> Option<Reason> + 'a;

/// All that is beneath `start`, by paths from the top. It never enters a `.git`.
pub fn walk(files: &mut dyn Files, start: &Path, decide: &mut Decide) -> Result<Tree> {
    let mut tree = Tree::default();
    let mut level = vec![start.to_owned()];
    let mut count = 0;
    while !level.is_empty() {
        let listings = files.list(&level)?;
        for (folder, listing) in std::mem::take(&mut level).into_iter().zip(listings) {
            let items = match listing {
                Ok(items) => items,
                Err(error) if error.kind() == ErrorKind::PermissionDenied && folder != start => {
                    tree.leave_out(&folder, Reason::Unreadable);
                    continue;
                }
                // It was there a moment ago.
                Err(error) if launchers::confined::is_absent(&error) => Vec::new(),
                Err(error) => return Err(about(&folder)(error).into()),
            };
            count += items.len();
            if count > MAX_ENTRIES {
                let what = "files outside its build folders";
                return Err(WorkspaceError::TooMany { what, limit: MAX_ENTRIES });
            }
            let settled =
                items.iter().filter(|it| it.kind == Kind::Folder && it.status.changed != 0);
            let settled = settled.filter(|it| has_settled(it.status.changed));
            tree.settled_folders.extend(settled.map(|it| (folder.join(&it.name), it.status)));
            let mut enter = |item| entry(item, &folder, files, decide, &mut level);
            let entries = items.into_iter().map(&mut enter).collect();
            tree.folders.insert(folder, entries);
        }
    }
    Ok(tree)
}

fn entry(
    mut item: Item,
    folder: &Path,
    files: &mut dyn Files,
    decide: &mut Decide,
    next_level: &mut Vec<PathBuf>,
) -> Entry {
    if item.kind != Kind::Folder {
        return Entry { item, kept: Kept::Listed };
    }
    // A folder's times and size say nothing that its entries do not.
    item.status = Status { size: 0, modified: 0, changed: 0, ..item.status };
    let path = folder.join(&item.name);
    let reason = if item.name.eq_ignore_ascii_case(".git") {
        Some(Reason::Repository)
    } else if path.as_os_str().len() > MAX_FOLDER_PATH_BYTES {
        Some(Reason::TooDeep)
    } else {
        decide(files, &path)
    };
    next_level.extend(reason.is_none().then_some(path));
    Entry { item, kept: reason.map_or(Kept::Listed, Kept::LeftOut) }
}
