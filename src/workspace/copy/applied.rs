//! Remembers what each pull applied, so that work whose pull is undone counts as new again.

use std::ffi::OsString;
use std::io;

use serde::{Deserialize, Serialize};

use super::Copy;
use super::commits::Refs;
use crate::workspace::error::Result;
use crate::workspace::history::capture::{decode, encode};
use crate::workspace::history::store::{Blob, Extents};
use crate::workspace::history::{History, MAX_STARTS};
use crate::workspace::tree::{Change, Entry};

#[derive(Clone, Serialize, Deserialize)]
pub struct Applied {
    /// The undo point that was taken just before.
    point: u32,
    before: Blob,
    /// Of `before`, and the files in it.
    pub extents: Extents,
}

#[derive(Serialize, Deserialize)]
struct Before {
    /// The base's, at each path that changed.
    entries: Vec<(OsString, Option<Entry>)>,
    refs: Vec<(OsString, Refs)>,
}

impl Copy<'_> {
    pub(super) fn note_applied(&mut self, point: u32, changes: &[Change]) -> io::Result<()> {
        let entries =
            changes.iter().map(|it| (it.path.clone().into(), it.before.clone())).collect();
        let refs = self.stored_refs();
        let before = encode(&mut self.store, &Before { entries, refs }, None)?;
        let mut extents = Extents::default();
        let files = changes.iter().filter_map(|it| it.before.as_ref()?.blob());
        files.chain([before]).for_each(|blob| extents.add(blob));
        self.applied.push(Applied { point, before, extents });
        // No undo reaches further back.
        self.applied.drain(..self.applied.len().saturating_sub(MAX_STARTS));
        Ok(())
    }

    pub(super) fn follow_undos(&mut self) -> Result<()> {
        if self.applied.is_empty() {
            return Ok(());
        }
        let history = History::open(self.request.home, self.request.project)?;
        while let Some(undone) = self.applied.pop_if(|it| history.is_taken_back(it.point)) {
            let Before { entries, refs } = decode(&mut self.store, undone.before)?;
            entries.into_iter().for_each(|(path, entry)| self.base.set(path.as_ref(), entry));
            self.refs = refs.into_iter().map(|(path, refs)| (path.into(), refs)).collect();
            self.returned = self.base.clone();
        }
        Ok(())
    }
}
