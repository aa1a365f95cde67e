//! Reads git's index file, and writes it again with other entries marked "skip worktree".

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Checkout;
use super::objects::checksum;
use crate::workspace::error::if_present;

const SIGNATURE: &[u8] = b"DIRC";
/// Times, owner and size, which are before an entry's id.
const STATUS_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const STAGE: u16 = 0x3000;
/// Among those further flags.
const SKIPS_WORKTREE: u16 = 0x4000;
/// Version 4 shares the starts of paths, so a small file could stand for endless ones.
const MAX_EXPANSION: usize = 16;
/// They only speed up reading, with offsets that a rewrite makes wrong.
const OFFSET_TABLES: [&[u8]; 2] = [b"EOIE", b"IEOT"];

pub struct Index<'a> {
    shares_paths: bool,
    uses_sha256: bool,
    stored: Vec<Stored<'a>>,
    paths: Vec<u8>,
    extensions: Vec<&'a [u8]>,
}

struct Stored<'a> {
    status_and_id: &'a [u8],
    flags: u16,
    more_flags: u16,
    /// As the file has it, without padding.
    name: &'a [u8],
    path: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub path: &'a Path,
    pub id: &'a [u8],
    pub is_in_conflict: bool,
    pub is_skipped: bool,
}

impl<'a> Index<'a> {
    /// `None` if it is damaged, or of a kind that does not list every file itself: split or sparse.
    pub fn parse(bytes: &'a [u8], uses_sha256: bool) -> Option<Self> {
        let id_bytes = if uses_sha256 { 32 } else { 20 };
        let rest = &mut bytes.get(..bytes.len().checked_sub(id_bytes)?)?.strip_prefix(SIGNATURE)?;
        let version = take(rest).map(u32::from_be_bytes).filter(|it| (2..=4).contains(it))?;
        let (mut stored, mut paths, mut path) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..u32::from_be_bytes(take(rest)?) {
            let start = rest.len();
            let status_and_id = rest.split_off(..STATUS_BYTES + id_bytes)?;
            let flags = u16::from_be_bytes(take(rest)?);
            let more_flags =
                if flags & HAS_MORE_FLAGS == 0 { 0 } else { u16::from_be_bytes(take(rest)?) };
            let name = *rest;
            let dropped = if version == 4 { take_number(rest)? } else { path.len() };
            path.truncate(path.len().checked_sub(dropped)?);
            path.extend(rest.split_off(..memchr::memchr(0, rest)?)?);
            let name = &name[..name.len() - rest.len()];
            rest.split_off(..padding(start - rest.len(), version == 4))?;
            let range = paths.len()..paths.len() + path.len();
            (range.end / MAX_EXPANSION <= bytes.len()).then(|| paths.extend(&path))?;
            stored.push(Stored { status_and_id, flags, more_flags, name, path: range });
        }
        let mut extensions = Vec::new();
        while !rest.is_empty() {
            let length = u32::from_be_bytes(take(&mut rest.get(4..)?)?);
            let extension = rest.split_off(..8 + length as usize)?;
            // A reader may pass over only those that start with a capital.
            extension[0].is_ascii_uppercase().then_some(())?;
            extensions.extend((!OFFSET_TABLES.contains(&&extension[..4])).then_some(extension));
        }
        Some(Self { shares_paths: version == 4, uses_sha256, stored, paths, extensions })
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.stored.iter().map(|stored| Entry {
            path: Path::new(OsStr::from_bytes(&self.paths[stored.path.clone()])),
            id: &stored.status_and_id[STATUS_BYTES..],
            is_in_conflict: stored.flags & STAGE != 0,
            is_skipped: stored.more_flags & SKIPS_WORKTREE != 0,
        })
    }

    /// The file with just these entries skipped. `None` if it is so already.
    pub fn skipping(&self, skips: impl Fn(Entry) -> bool) -> Option<Vec<u8>> {
        let marked = |(stored, entry): (&Stored, Entry)| match skips(entry) {
            true if !entry.is_in_conflict => stored.more_flags | SKIPS_WORKTREE,
            _ => stored.more_flags & !SKIPS_WORKTREE,
        };
        let more_flags: Vec<_> = self.stored.iter().zip(self.entries()).map(marked).collect();
        if self.stored.iter().map(|it| &it.more_flags).eq(&more_flags) {
            return None;
        }
        let version: u32 = match self.shares_paths {
            true => 4,
            false if more_flags.iter().any(|&flags| flags != 0) => 3,
            false => 2,
        };
        let count = self.stored.len() as u32;
        let mut bytes = [SIGNATURE, &version.to_be_bytes(), &count.to_be_bytes()].concat();
        for (stored, more_flags) in self.stored.iter().zip(more_flags) {
            let start = bytes.len();
            bytes.extend(stored.status_and_id);
            match more_flags {
                0 => bytes.extend((stored.flags & !HAS_MORE_FLAGS).to_be_bytes()),
                _ => bytes.extend(
                    [stored.flags | HAS_MORE_FLAGS, more_flags]
                        .map(u16::to_be_bytes)
                        .as_flattened(),
                ),
            }
            bytes.extend(stored.name);
            bytes.resize(bytes.len() + padding(bytes.len() - start, self.shares_paths), 0);
        }
        bytes.extend(self.extensions.concat());
        bytes.extend(checksum(&bytes, self.uses_sha256));
        Some(bytes)
    }
}

/// The files that the user has told git to leave alone.
pub fn skipped_in(checkout: &Checkout) -> io::Result<Vec<PathBuf>> {
    let path = Some(checkout.git_dir.join("index")).filter(|path| path.is_file());
    let Some(mut file) = path.map_or(Ok(None), |path| if_present(File::open(path)))? else {
        return Ok(Vec::new());
    };
    let mut bytes = Vec::new();
    (&mut file).take(8).read_to_end(&mut bytes)?;
    // The usual version has no place for the mark.
    if !bytes.ends_with(&2_u32.to_be_bytes()) {
        file.read_to_end(&mut bytes)?;
    }
    let index = Index::parse(&bytes, checkout.uses_sha256());
    let skipped = index.iter().flat_map(Index::entries).filter(|entry| entry.is_skipped);
    Ok(skipped.map(|entry| checkout.worktree.join(entry.path)).collect())
}

/// How many zeros end an entry of this length.
fn padding(length: usize, shares_paths: bool) -> usize {
    if shares_paths { 1 } else { 8 - length % 8 }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// Seven bits a byte, each further byte counting on from where the shorter forms end.
fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let [byte] = take(rest)?;
        number |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The index that git writes for some files, before and after it has marked two of them.
    fn written_by_git(format: &str, version: u32) -> [Vec<u8>; 2] {
        let folder = tempfile::tempdir().unwrap();
        let long = "long".repeat(50);
        [
            format!(
                "git init -q --object-format={format}; mkdir -p a/{long}; touch a/{long}/x a/y b new
                 git add a b; git write-tree; git add -N new; git update-index --index-version {version}"
            ),
            "git update-index --skip-worktree a/y b".into(),
        ]
        .map(|script| {
            let mut shell = Command::new("sh");
            shell.env_clear().args(["-ec", &script]).current_dir(&folder);
            assert!(shell.output().unwrap().status.success());
            std::fs::read(folder.path().join(".git/index")).unwrap()
        })
    }

    #[test]
    fn marks_are_set_and_cleared_as_git_does_it() {
        for (format, version) in [("sha1", 3), ("sha1", 4), ("sha256", 3)] {
            let [plain, marked] = written_by_git(format, version);
            let parse = |bytes| Index::parse(bytes, format == "sha256").unwrap();
            let ours = parse(&plain).skipping(|it| it.path == "a/y" || it.path == "b").unwrap();
            let seen = |index: Index| -> Vec<_> {
                index.entries().map(|it| (it.path.to_owned(), it.is_skipped)).collect()
            };
            assert_eq!(seen(parse(&ours)), seen(parse(&marked)));
            assert_eq!(parse(&ours).skipping(|_| false).as_ref(), Some(&plain));
            assert_eq!(parse(&plain).skipping(|_| false), None);
        }
    }

    #[test]
    fn a_fuzzed_index_is_refused_or_rewritten_whole() {
        let seeds = [3, 4].map(|version| written_by_git("sha1", version)).concat();
        crate::fuzzing::fuzz(&seeds, |bytes| {
            let Some(index) = Index::parse(bytes, false) else { return };
            let Some(again) = index.skipping(|_| true) else { return };
            let again = Index::parse(&again, false).unwrap();
            assert!(again.entries().map(|it| it.path).eq(index.entries().map(|it| it.path)));
        });
    }
}
