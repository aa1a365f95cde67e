//! Git's file of packed refs.
//!
//! Git moves refs into it whenever it likes, and the one file holds everybody's. So it is never
//! copied or restored whole: a ref's value is that of its own file, or else that of its line here.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::dir::{MAX_DEPTH, MAX_FILES};
use super::is_id;

pub const FILE: &str = "packed-refs";

/// It is parsed only when a ref is asked for, which most runs never come to.
#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    refs: OnceLock<HashMap<PathBuf, Vec<u8>>>,
}

impl Packed {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, refs: OnceLock::new() }
    }

    /// What the ref's own file would hold.
    pub fn get(&self, name: &Path) -> Option<&[u8]> {
        name.starts_with("refs").then(|| self.refs().get(name).map(Vec::as_slice))?
    }

    /// The refs that the two do not agree on.
    pub fn differences(&self, other: &Self) -> BTreeSet<PathBuf> {
        if self.bytes == other.bytes {
            return BTreeSet::new();
        }
        let (ours, theirs) = (self.refs(), other.refs());
        let names = ours.keys().chain(theirs.keys());
        names.filter(|name| ours.get(*name) != theirs.get(*name)).cloned().collect()
    }

    /// The file, less these refs.
    pub fn without(&self, names: &BTreeSet<&Path>) -> Vec<u8> {
        let mut is_kept = true;
        let lines = self.lines().filter(|line| {
            // Such a line says what the tag before it leads to.
            if !line.starts_with(b"^") {
                is_kept = parse(line).is_none_or(|(name, _)| !names.contains(name));
            }
            is_kept
        });
        lines.flatten().copied().collect()
    }

    fn refs(&self) -> &HashMap<PathBuf, Vec<u8>> {
        let own = |(name, id): (&Path, &[u8])| (name.into(), [id, b"\n"].concat());
        self.refs.get_or_init(|| self.lines().filter_map(parse).take(MAX_FILES).map(own).collect())
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split_inclusive(|&byte| byte == b'\n')
    }
}

/// A line's name and id. An agent may have written it, and the name becomes a file's.
fn parse(line: &[u8]) -> Option<(&Path, &[u8])> {
    let (id, name) = line.trim_ascii_end().split_at(memchr::memchr(b' ', line.trim_ascii_end())?);
    let parts = name.strip_prefix(b" refs/")?.split(|&byte| byte == b'/');
    let is_plain = |part: &[u8]| {
        (1..=255).contains(&part.len())
            && !(part.starts_with(b".") || part.ends_with(b".lock") || part.contains(&0))
    };
    let is_good = is_id(id) && parts.clone().count() < MAX_DEPTH && { parts }.all(is_plain);
    is_good.then(|| (Path::new(OsStr::from_bytes(&name[1..])), id))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> String {
        let [one, two] = ["1", "2"].map(|digit| digit.repeat(40));
        format!(
            "# pack-refs\n{one} refs/heads/a\n{one} refs/tags/b\n^{two}\n{two} refs/tags/c\n^{one}\n"
        )
    }

    #[test]
    fn a_ref_goes_with_its_peeled_value_and_no_others() {
        let packed = Packed::new(sample().into());
        let rest = Packed::new(packed.without(&["refs/tags/b".as_ref()].into()));
        assert_eq!(rest.differences(&packed), ["refs/tags/b".into()].into());
        assert_eq!(rest.lines().filter(|line| line.starts_with(b"^1")).count(), 1);
        assert_eq!(rest.lines().count(), 4);
    }

    #[test]
    fn no_fuzzed_name_leads_out_of_refs() {
        let climbing = format!("{} refs/../config\n", "1".repeat(40));
        crate::fuzzing::fuzz(&[sample(), climbing], |bytes| {
            for name in Packed::new(bytes.into()).differences(&Packed::default()) {
                assert!(name.starts_with("refs") && name.iter().all(|part| part != ".."));
            }
        });
    }
}
