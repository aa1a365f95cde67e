//! Edits other programs' files: all together or not at all, and so that each edit can be undone.
//!
//! Edits are staged in memory, so an [`Editor`] that is never committed is a dry run. A journal in
//! the state folder says whose entries each file holds, and what they displaced.

pub mod disk;
mod document;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use miette::Diagnostic;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::document::Displaced;
pub use self::document::Document;
pub use self::syntax::{Dialect, Malformed, member};
use crate::home::Home;

const JOURNAL_VERSION: u32 = 1;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum EditError {
    #[error("{} was left alone: {cause}", path.display())]
    #[diagnostic(help("correct the file or move it away, and run the command again"))]
    Unusable { path: PathBuf, cause: String },
    #[error("cannot write {}, so nothing was changed", path.display())]
    Write { path: PathBuf, source: io::Error },
}

/// A JSON file that may not exist yet.
#[derive(Clone, Debug)]
pub struct JsonFile {
    pub path: PathBuf,
    pub dialect: Dialect,
    /// The text of a new one, before our entries.
    pub seed: &'static str,
    /// It has our name, so one that holds only our entries is ours whoever wrote it.
    pub has_our_name: bool,
}

pub struct Editor {
    journal: Journal,
    journal_path: PathBuf,
    staged: Vec<Staged>,
    /// Folders that we made, to remove if they end up empty.
    spare_folders: Vec<PathBuf>,
    _lock: Option<fs_err::File>,
}

#[derive(Default, Serialize, Deserialize)]
struct Journal {
    version: u32,
    files: BTreeMap<PathBuf, Record>,
    folders: BTreeSet<PathBuf>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    owners: BTreeSet<String>,
    origin: Origin,
    displaced: Displaced,
}

/// What was there before our first entry.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    #[default]
    Json,
    NoFile,
    /// A text with no value in it.
    Blank(String),
}

struct Staged {
    path: PathBuf,
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    is_program: bool,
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
        let journal = match read(&journal_path)? {
            Some(bytes) => {
                serde_json::from_slice(&bytes).map_err(|it| unusable(&journal_path, it))?
            }
            None => Journal { version: JOURNAL_VERSION, ..Journal::default() },
        };
        if journal.version != JOURNAL_VERSION {
            return Err(unusable(&journal_path, "it was written by a newer DefenseClaw"));
        }
        let (staged, spare_folders) = Default::default();
        Ok(Self { journal, journal_path, staged, spare_folders, _lock: None })
    }

    /// Whether any file still holds entries of ours.
    pub fn has_edits(&self) -> bool {
        !self.journal.files.is_empty()
    }

    /// The file's contents, with what has been staged.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, EditError> {
        match self.staged.iter().find(|staged| staged.path == path) {
            Some(staged) => Ok(staged.after.clone()),
            None => read(path),
        }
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
        self.stage(&file.path, Some(with_mark_of(text.as_deref(), document.text)), false)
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
            self.stage(&file.path, after, false)?;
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
        self.stage(path, contents, false)
    }

    pub fn write_program(&mut self, path: &Path, contents: Vec<u8>) -> Result<(), EditError> {
        self.stage(path, Some(contents), true)
    }

    /// The files that a commit would change.
    pub fn changes(&self) -> Vec<PathBuf> {
        self.staged.iter().filter(|it| it.is_change()).map(|it| it.path.clone()).collect()
    }

    /// Writes everything, and gives the files that changed. After a failure none has.
    pub fn commit(mut self) -> Result<Vec<PathBuf>, EditError> {
        let changes = self.changes();
        let created: BTreeSet<_> = (self.staged.iter().filter(|it| it.after.is_some()))
            .flat_map(|staged| disk::missing_folders(&staged.path))
            .collect();
        self.journal.folders.extend(created.iter().cloned());
        self.stage_journal()?;

        let staged: Vec<_> = self.staged.iter().filter(|it| it.is_change()).collect();
        for (done, file) in staged.iter().enumerate() {
            if let Err(source) = file.write() {
                for file in staged[..done].iter().rev() {
                    // The first failure is the one to report.
                    let _ = disk::replace(&file.path, file.before.as_deref(), file.is_program);
                }
                remove_if_empty(created.iter());
                return Err(EditError::Write { path: file.path.clone(), source });
            }
        }
        remove_if_empty(self.spare_folders.iter());
        Ok(changes)
    }

    fn stage_journal(&mut self) -> Result<(), EditError> {
        let Journal { files, folders, .. } = &mut self.journal;
        let is_spare = |folder: &PathBuf| !files.keys().any(|file| file.starts_with(folder));
        self.spare_folders = folders.extract_if(.., is_spare).collect();
        let path = self.journal_path.clone();
        let text = serde_json::to_vec_pretty(&self.journal).map_err(|it| unusable(&path, it))?;
        self.stage(&path, Some(text).filter(|_| !self.journal.files.is_empty()), false)?;
        // Whenever we are killed, the journal must still know of all that has been displaced.
        let length = |text: &Option<Vec<u8>>| text.as_ref().map(Vec::len);
        if self.staged.last().is_some_and(|it| length(&it.after) >= length(&it.before)) {
            self.staged.rotate_right(1);
        }
        Ok(())
    }

    fn stage(
        &mut self,
        path: &Path,
        after: Option<Vec<u8>>,
        is_program: bool,
    ) -> Result<(), EditError> {
        match self.staged.iter_mut().find(|staged| staged.path == path) {
            Some(staged) => staged.after = after,
            None => {
                let before = read(path)?;
                self.staged.push(Staged { path: path.into(), before, after, is_program });
            }
        }
        Ok(())
    }

    fn text(&self, path: &Path) -> Result<Option<String>, EditError> {
        let text = self.read(path)?.map(String::from_utf8).transpose();
        text.map_err(|_| unusable(path, "it is not UTF-8 text"))
    }
}

impl Record {
    fn lend(
        &mut self,
        document: &mut Document,
        edit: impl FnOnce(&mut Document) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        document.displaced = std::mem::take(&mut self.displaced);
        edit(document)?;
        self.displaced = std::mem::take(&mut document.displaced);
        Ok(())
    }
}

impl Origin {
    /// A file with our name and entries that the journal does not know is an earlier release's.
    fn or_adopted(self) -> Self {
        if matches!(self, Self::Json) { Self::NoFile } else { self }
    }
}

impl Staged {
    fn is_change(&self) -> bool {
        self.before != self.after || (self.is_program && !disk::is_program(&self.path))
    }

    fn write(&self) -> io::Result<()> {
        if disk::read(&self.path)? != self.before {
            return Err(io::Error::other("another program changed it meanwhile"));
        }
        disk::replace(&self.path, self.after.as_deref(), self.is_program)
    }
}

impl JsonFile {
    fn parse(&self, text: &str) -> Result<Option<Document>, EditError> {
        let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        Document::parse(text, self.dialect).map_err(|cause| self.unusable(cause))
    }

    fn seeded(&self, blank: Option<&str>) -> String {
        let blank = blank.unwrap_or_default();
        let ends_comment = if has_comments(blank) && !blank.ends_with('\n') { "\n" } else { "" };
        format!("{blank}{ends_comment}{}", self.seed)
    }

    fn unusable(&self, cause: impl ToString) -> EditError {
        unusable(&self.path, cause)
    }
}

/// True of any text with a comment, and of none of our seeds.
fn has_comments(text: &str) -> bool {
    text.contains('/')
}

fn with_mark_of(original: Option<&str>, text: String) -> Vec<u8> {
    let has_mark = original.is_some_and(|text| text.starts_with(BYTE_ORDER_MARK));
    if has_mark { BYTE_ORDER_MARK.to_owned() + &text } else { text }.into_bytes()
}

fn remove_if_empty<'a>(outermost_first: impl DoubleEndedIterator<Item = &'a PathBuf>) {
    for folder in outermost_first.rev() {
        let _ = std::fs::remove_dir(folder);
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, EditError> {
    disk::read(path).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, cause: impl ToString) -> EditError {
    EditError::Unusable { path: path.into(), cause: cause.to_string() }
}
