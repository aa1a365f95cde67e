//! The kernel that `images/kernel.yaml` pins: a Debian package, from a mirror of the user's.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::error::{ImageError, Result};
use super::fetch::Downloader;
use super::store::disk;
use super::{Note, Store};
use crate::digest::Digest;
use crate::harness::manifest::{Address, Format, Origin};
use crate::yaml;

const PINS: &str = include_str!("../../images/kernel.yaml");
pub const MIRROR_VARIABLE: &str = "DEFENSECLAW_DEBIAN_MIRROR";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pins {
    #[serde(rename = "format")]
    _format: Format,
    packages: BTreeMap<String, PinnedKernel>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedKernel {
    pub release: String,
    /// Beneath a mirror's address.
    path: String,
    pub sha256: Digest,
}

impl PinnedKernel {
    pub fn for_this_machine() -> Result<Self> {
        let mut pins: Pins = yaml::parse("images/kernel.yaml", PINS)?;
        pins.packages.remove(std::env::consts::ARCH).ok_or(ImageError::NoArchive("kernel".into()))
    }

    /// Puts the package's files in `folder`.
    pub fn unpack(
        &self,
        store: &Store,
        mirror: &Address,
        xz: &Path,
        folder: &Path,
        note: Note,
    ) -> Result<()> {
        let mut url = mirror.0.clone();
        url.set_path(&format!("{}/{}", mirror.0.path().trim_end_matches('/'), self.path));
        let _no_removals = store.lock_for_adding(note)?;
        let package =
            Downloader::new(store, note).pinned(&Origin::Url(Address(url)), self.sha256)?;

        let mut file = std::fs::File::open(&package)?;
        seek_to_member(&mut file, "data.tar.xz")?;
        let mut xz = Command::new(xz);
        let mut xz =
            xz.args(["-dc", "--single-stream"]).stdin(file).stdout(Stdio::piped()).spawn()?;
        let unpacked = xz.stdout.take().map(|tar| {
            let mut archive = tar::Archive::new(io::BufReader::with_capacity(1 << 18, tar));
            archive
                .unpack(folder)
                .and_then(|()| io::copy(&mut archive.into_inner(), &mut io::sink()))
        });
        let status = xz.wait()?;
        unpacked.transpose()?;
        if !status.success() {
            return Err(io::Error::other(format!("xz failed: {status}")).into());
        }
        Ok(disk::remove(&package)?)
    }
}

/// The one that the user has named, or else the one that apt takes Debian from.
pub fn debian_mirror() -> std::result::Result<Option<Address>, String> {
    if let Some(named) = std::env::var(MIRROR_VARIABLE).ok().filter(|it| !it.is_empty()) {
        return Address::try_from(named).map(Some);
    }
    let mut apt = Command::new("/usr/bin/apt-get");
    apt.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).stdin(Stdio::null());
    let printed = apt.output().map(|output| output.stdout).unwrap_or_default();
    Ok(String::from_utf8_lossy(&printed).lines().find_map(address_of))
}

/// Debian's cloud images name a file that lists mirrors.
fn address_of(source: &str) -> Option<Address> {
    let Some(list) = source.strip_prefix("mirror+file:") else {
        return Address::try_from(source.to_owned()).ok();
    };
    let list = std::fs::read_to_string(list.trim_end_matches('/')).ok()?;
    let mut addresses = list.lines().filter_map(|line| line.split_whitespace().next());
    addresses.find_map(|address| Address::try_from(address.to_owned()).ok())
}

/// A package is an `ar` archive: 8 bytes, then each member after a header of 60, padded to an even size.
fn seek_to_member(package: &mut std::fs::File, name: &str) -> io::Result<()> {
    package.seek_relative(8)?;
    loop {
        let mut header = [0; 60];
        package.read_exact(&mut header)?;
        if header.starts_with(name.as_bytes()) {
            return Ok(());
        }
        let size = String::from_utf8_lossy(&header[48..58]).trim().parse::<u32>();
        let size = i64::from(size.map_err(io::Error::other)?);
        package.seek_relative(size + size % 2)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_architectures_are_pinned() {
        let pins: Pins = yaml::parse("the pins", PINS).unwrap();
        assert!(pins.packages.keys().eq(["aarch64", "x86_64"]));
        assert!(pins.packages.values().all(|pin| pin.path.contains(&pin.release)));
    }

    #[test]
    fn a_list_of_mirrors_gives_its_first() {
        let list = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&list, "# ours\nhttps://mirror.test/debian\tpriority:1\n").unwrap();
        let found = address_of(&format!("mirror+file:{}/", list.path().display()));
        assert_eq!(found.unwrap().0.as_str(), "https://mirror.test/debian");
        assert!(address_of("cdrom://disc/").is_none());
    }
}
