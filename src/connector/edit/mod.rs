//! Edits other programs' files: all together or not at all, and so that each edit can be undone.
//!
//! Edits are staged in memory, so an [`Editor`] that is never committed is a dry run. A journal in
//! the state folder says whose entries each file holds, and what they displaced.

pub mod disk;
mod document;
mod file;
mod journal;
mod staging;
pub mod stored;
mod syntax;

use std::io;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use serde_json::Value;

pub use self::document::Document;
pub use self::file::JsonFile;
use self::file::{has_comments, with_mark_of};
use self::journal::{Journal, Origin};
use self::staging::{Staging, remove_if_empty};
pub use self::syntax::{Dialect, Malformed, member};
use crate::home::Home;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum EditError {
    #[error("{} was left alone: {cause}", path.display())]
    #[diagnostic(help("correct the file or move it away, and run the command again"))]
    Unusable { path: PathBuf, cause: String },
    #[error("cannot write {}, so nothing was changed", path.display())]
    Write { path: PathBuf, source: io::Error },
}

pub struct Editor {
    journal: Journal,
    journal_path: PathBuf,
    staging: Staging,
    _lock: Option<fs_err::File>,
}

impl Editor {
    /// Waits until no other editor of this user's is open.
    pub fn open(home: &Home) -> Result<Self, EditError> {
        Self::with_journal_in(&home.store())
    }

    pub fn with_journal_in(folder: &Path) -> Result<Self, EditError> {
        let path = folder.join("edits.lock");
        let lock = fs_err::File::create(&path).and_then(|file| file.file().lock().map(|()| file));
        let lock = lock.map_err(|source| EditError::Write { path, source })?;
        Ok(Self { _lock: Some(lock), ..Self::for_dry_run(folder)? })
    }

    /// One that is never to be committed. It takes no lock, and so writes nothing at all.
    pub fn for_dry_run(folder: &Path) -> Result<Self, EditError> {
        let journal_path = folder.join("edits.json");
        let journal = stored::read(&journal_path)?.unwrap_or_default();
        Ok(Self { journal, journal_path, staging: Staging::default(), _lock: None })
    }

    /// Whether any file still holds entries of ours.
    pub fn has_edits(&self) -> bool {
        !self.journal.files.is_empty()
    }

    /// The file's contents, with what has been staged.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, EditError> {
        self.staging.read(path)
    }

    /// The file as a document to look at. `None` if it is missing or blank.
    pub fn view(&self, file: &JsonFile) -> Result<Option<Document>, EditError> {
        let text = self.text(&file.path)?.unwrap_or_default();
        let mut document = file.parse(&text)?;
        if let Some((document, record)) = document.as_mut().zip(self.journal.files.get(&file.path))
        {
            document.displaced = record.displaced.clone();
        }
        Ok(document)
    }

    /// The files in which the journal has entries of `owner`'s.
    pub fn files_of(&self, owner: &str) -> Vec<PathBuf> {
        let files = self.journal.files.iter().filter(|(_, it)| it.owners.contains(owner));
        files.map(|(path, _)| path.clone()).collect()
    }

    /// Adds or updates `owner`'s entries, and creates the file if it is missing.
    pub fn add(
        &mut self,
        file: &JsonFile,
        owner: &str,
        edit: impl FnOnce(&mut Document) -> Result<(), Malformed>,
    ) -> Result<(), EditError> {
        let text = self.text(&file.path)?;
        let mut record = self.journal.files.get(&file.path).cloned().unwrap_or_default();
        let mut document = match file.parse(text.as_deref().unwrap_or_default())? {
            Some(document) => document,
            None => {
                // The user may have removed or emptied a file that we made.
                if !matches!(record.origin, Origin::NoFile) {
                    record.origin = text.clone().map_or(Origin::NoFile, Origin::Blank);
                }
                file.parse(&file.seeded(text.as_deref()))?
                    .ok_or_else(|| file.unusable("no seed"))?
            }
        };
        let is_new = record.owners.is_empty();
        record.owners.insert(owner.into());
        record.lend(&mut document, edit).map_err(|cause| file.unusable(cause))?;
        if is_new && file.has_our_name && !record.displaced.contains_key("/hooks") {
            record.origin = record.origin.or_adopted();
        }
        self.journal.files.insert(file.path.clone(), record);
        self.staging.put(&file.path, Some(with_mark_of(text.as_deref(), document.text)), false)
    }

    /// Takes `owner`'s entries out. The last owner to leave gives the file back as it was.
    pub fn withdraw(
        &mut self,
        file: &JsonFile,
        owner: &str,
        edit: impl FnOnce(&mut Document) -> Result<(), Malformed>,
    ) -> Result<(), EditError> {
        let text = self.text(&file.path)?;
        let document = file.parse(text.as_deref().unwrap_or_default())?;
        let known = self.journal.files.get(&file.path).cloned();
        let was_known = known.is_some();
        let mut record = known.unwrap_or_default();
        record.owners.remove(owner);
        let is_last = record.owners.is_empty();
        if let Some(mut document) = document {
            let before = document.text.clone();
            document.is_shared = !is_last;
            let finish = |it: &mut Document| if is_last { it.restore_empty() } else { Ok(()) };
            let edited = record.lend(&mut document, |it| edit(it).and_then(|()| finish(it)));
            edited.map_err(|cause| file.unusable(cause))?;
            if !was_known && file.has_our_name && document.text != before {
                record.origin = Origin::NoFile;
            }
            let seed = serde_json::from_str::<Value>(file.seed).unwrap_or_default();
            let is_bare = *document.get("") == seed && !has_comments(&document.text);
            let edited = with_mark_of(text.as_deref(), document.text);
            let after = match &record.origin {
                Origin::NoFile if is_last && is_bare => None,
                Origin::Blank(blank)
                    if is_last && edited == file.seeded(Some(blank)).as_bytes() =>
                {
                    Some(blank.clone().into_bytes())
                }
                _ => Some(edited),
            };
            self.staging.put(&file.path, after, false)?;
        }
        if is_last {
            self.journal.files.remove(&file.path);
        } else {
            self.journal.files.insert(file.path.clone(), record);
        }
        Ok(())
    }

    /// Writes or removes a file that is wholly ours.
    pub fn write(&mut self, path: &Path, contents: Option<Vec<u8>>) -> Result<(), EditError> {
        self.staging.put(path, contents, false)
    }

    pub fn write_program(&mut self, path: &Path, contents: Vec<u8>) -> Result<(), EditError> {
        self.staging.put(path, Some(contents), true)
    }

    /// The files that a commit would change.
    pub fn changes(&self) -> Vec<PathBuf> {
        self.staging.changes()
    }

    /// Writes everything, and gives the files that changed. After a failure none has.
    pub fn commit(mut self) -> Result<Vec<PathBuf>, EditError> {
        let (changes, created) = (self.changes(), self.staging.missing_folders());
        self.journal.folders.extend(created.iter().cloned());
        let spare = self.journal.take_spare_folders();
        let text = stored::text(&self.journal_path, &self.journal)?;
        self.staging.put_journal(&self.journal_path, self.has_edits().then_some(text))?;
        self.staging.write().inspect_err(|_| remove_if_empty(&created))?;
        remove_if_empty(&spare);
        Ok(changes)
    }

    fn text(&self, path: &Path) -> Result<Option<String>, EditError> {
        let text = self.read(path)?.map(String::from_utf8).transpose();
        text.map_err(|_| unusable(path, "it is not UTF-8 text"))
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, EditError> {
    disk::read(path).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, cause: impl ToString) -> EditError {
    EditError::Unusable { path: path.into(), cause: cause.to_string() }
}
