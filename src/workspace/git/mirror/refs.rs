//! Reads and removes a ref, whether it has a file of its own or is packed.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use launchers::confined::Edit;

use super::{Mirror, Outcome, Pair, Step, read};
use crate::digest::Digest;
use crate::workspace::error::if_present;
use crate::workspace::git::packed::{self, Packed};

impl Mirror {
    /// What both sides had packed at the start.
    pub(super) fn first_packed(&mut self) -> io::Result<Arc<Packed>> {
        if let Some(packed) = &self.first_packed {
            return Ok(packed.clone());
        }
        let bytes = if_present(fs_err::read(&self.base_packed))?.unwrap_or_default();
        Ok(self.first_packed.insert(Packed::new(bytes).into()).clone())
    }

    /// Git packs a ref before it removes its file, so the files must be looked at first.
    pub(super) fn packed(&mut self, pair: &Pair, side: usize) -> io::Result<Arc<Packed>> {
        let place = pair.place(side, packed::FILE.as_ref());
        let item = if pair.real.is_common() { self.side(side).item(&place)? } else { None };
        let status = item.map(|item| item.status);
        if self.packed[side].0 != status {
            let bytes = read(self.side(side), &place)?.map(|(bytes, _)| bytes);
            self.packed[side] = (status, Packed::new(bytes.unwrap_or_default()).into());
        }
        Ok(self.packed[side].1.clone())
    }

    /// A shared file's contents and time, or those that a packed ref's file would have.
    pub(super) fn read_shared(
        &mut self,
        pair: &Pair,
        side: usize,
        path: &Path,
    ) -> io::Result<Option<(Vec<u8>, SystemTime)>> {
        match read(self.side(side), &pair.place(side, path))? {
            None => Ok(self.packed(pair, side)?.get(path).map(|id| (id.into(), SystemTime::now()))),
            own => Ok(own),
        }
    }

    pub(super) fn digest(
        &mut self,
        pair: &Pair,
        side: usize,
        path: &Path,
    ) -> io::Result<Option<Digest>> {
        Ok(self.read_shared(pair, side, path)?.map(|(bytes, _)| Digest::of(&bytes)))
    }

    /// Takes the refs that these steps remove out of one side's packed ones, all in one go.
    pub(super) fn unpack(
        &mut self,
        pair: &Pair,
        to: usize,
        steps: &[Step],
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        let mut names = BTreeSet::new();
        for step in steps.iter().filter(|step| step.from != to && step.digest.is_none()) {
            if self.packed(pair, to)?.get(&step.path).is_some()
                && self.digest(pair, step.from, &step.path)?.is_none()
                && self.digest(pair, to, &step.path)? == step.replaces
            {
                names.insert(&*step.path);
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        let (file, owner) = (pair.place(to, packed::FILE.as_ref()), self.real.status()?.owner);
        let rewrite = |mirror: &mut Self| {
            let rest = mirror.packed(pair, to)?.without(&names);
            let edit = Edit::File { mode: 0o644, modified: SystemTime::now() };
            mirror.side(to).edit(&file, &edit, Some(owner), &rest[..])
        };
        self.under_lock(pair, to, &file, outcome, rewrite).map(drop)
    }

    pub(super) fn agree(
        &mut self,
        pair: &mut Pair,
        path: &Path,
        digests: Option<[Digest; 2]>,
    ) -> io::Result<()> {
        let was_packed = digests.is_none() && self.first_packed()?.get(path).is_some();
        pair.unpacked.extend(was_packed.then(|| path.into()));
        pair.agree(path, digests);
        Ok(())
    }
}
