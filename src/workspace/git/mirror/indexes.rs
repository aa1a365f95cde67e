//! Carries the index, which alone is not the same on both sides.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use super::{INDEX, Mirror, Pair, Step, read};
use crate::workspace::error::if_present;
use crate::workspace::git::frozen::Frozen;
use crate::workspace::git::index::Index;
use crate::workspace::git::index_merge;
use crate::workspace::rules::Rules;

/// One side's file as the other is to have it.
pub struct Converted<'a> {
    pub copy: Cow<'a, [u8]>,
    pub left_behind: Vec<PathBuf>,
}

impl<'a> Converted<'a> {
    pub fn plain(copy: Cow<'a, [u8]>) -> Self {
        Self { copy, left_behind: Vec::new() }
    }
}

impl Mirror {
    /// An empty file stands for no index.
    pub(super) fn keep_base_index(&self, bytes: &[u8]) -> io::Result<()> {
        // Removed first, because ext4 flushes a file that is written over.
        if_present(std::fs::remove_file(&self.base_index))?;
        fs_err::write(&self.base_index, bytes)
    }

    /// `None` if the host must not have it.
    pub(super) fn convert_index<'a>(
        &mut self,
        pair: &Pair,
        step: &Step,
        bytes: &'a [u8],
        rules: &Rules,
    ) -> io::Result<Option<Converted<'a>>> {
        if !step.is_export() {
            let marked = pair.mark(bytes, rules);
            return Ok(Some(Converted::plain(marked.map_or(bytes.into(), Into::into))));
        }
        let users = read(&mut self.real, INDEX.as_ref())?.map(|it| it.0).unwrap_or_default();
        let joined: Cow<[u8]> =
            if step.merges { self.join_indexes(pair, &users, bytes)?.into() } else { bytes.into() };
        let Some(frozen) = &pair.frozen else { return Ok(Some(Converted::plain(joined))) };
        // One that we cannot take the marks off would hide changes from the user's git.
        let Some(agents) = Index::parse(&joined, pair.uses_sha256) else { return Ok(None) };
        let users = Index::parse(&users, pair.uses_sha256);
        let left = users.as_ref().map(|users| frozen.left_behind(users, &agents, rules));
        let unmarked = Frozen::unmark(&agents, users.as_ref());
        let copy = unmarked.map_or(joined, Into::into);
        Ok(Some(Converted { copy, left_behind: left.unwrap_or_default() }))
    }

    /// If git cannot join them, the user's stays.
    fn join_indexes(&self, pair: &Pair, users: &[u8], agents: &[u8]) -> io::Result<Vec<u8>> {
        let base = if_present(fs_err::read(&self.base_index))?.unwrap_or_default();
        let joined = index_merge::merge(&self.home, pair.uses_sha256, [&base, users, agents]);
        Ok(joined.unwrap_or_else(|_| users.into()))
    }
}
