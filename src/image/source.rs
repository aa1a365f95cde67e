//! Makes a layer from one of a manifest's sources, with files from the user, the cache or the net.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fs_err::File;
use zip::ZipArchive;

use super::error::{ImageError, Result};
use super::fetch::{Downloader, MAX_DOWNLOAD_BYTES};
use super::layer::LayerWriter;
use super::store::{Part, disk};
use super::unpack::{self, Budget, Kind, Verified};
use crate::digest::{Digest, Hasher};
use crate::harness::manifest::{
    Address, Architecture, Archive, ImagePath, Manifest, Origin, PinnedFile, Source, Unpack,
};

type Files = BTreeMap<ImagePath, PinnedFile>;

pub struct Supplier<'a> {
    downloader: &'a Downloader<'a>,
    /// The `--from` files that match a pin.
    given: BTreeMap<Digest, &'a Path>,
    /// The `--from` files that may hold pinned files.
    given_zips: Vec<&'a Path>,
}

impl<'a> Supplier<'a> {
    /// Refuses a file that is of no use, rather than download what the user meant it to be.
    pub fn new(
        downloader: &'a Downloader,
        manifest: &Manifest,
        from: &'a [PathBuf],
    ) -> Result<Self> {
        let sources = &manifest.sources;
        let takes_zips = sources.values().any(|source| matches!(source, Source::Files { .. }));
        let mut supplier = Self { downloader, given: BTreeMap::new(), given_zips: Vec::new() };
        for path in from {
            let actual = Hasher::over(unpack::open_regular(path)?)?.digest();
            if sources.values().any(|source| source.pins().contains(&actual)) {
                supplier.given.insert(actual, path);
            } else if takes_zips && ZipArchive::new(File::open(path)?).is_ok() {
                supplier.given_zips.push(path);
            } else {
                let expected = describe_pins(manifest);
                return Err(ImageError::Unpinned { file: path.clone(), actual, expected });
            }
        }
        Ok(supplier)
    }

    pub fn layer(&self, name: &str, source: &Source, work: &Path) -> Result<Part> {
        let layer = match source {
            Source::Archive { archives, unpack } => {
                let archive = Architecture::choose(archives);
                let archive = archive.ok_or_else(|| ImageError::NoArchive(name.into()))?;
                self.archive_layer(archive, unpack, work)?
            }
            Source::Files { zip, files } => self.files_layer(name, zip.as_ref(), files, work)?,
        };
        layer.finish(self.downloader.store)
    }

    fn archive_layer(
        &self,
        archive: &Archive,
        unpack: &Unpack,
        work: &Path,
    ) -> Result<LayerWriter> {
        let (name, path) = match self.given.get(&archive.sha256) {
            Some(path) => (path.display().to_string(), path.to_path_buf()),
            None => (
                archive.origin.to_string(),
                self.downloader.pinned(&archive.origin, archive.sha256)?,
            ),
        };
        let mut layer = LayerWriter::new(&name, work)?;
        // Checked again on the way, because the file may have changed since it was first read.
        let contents = Verified::new(File::open(path)?, &name, archive.sha256);
        copy_members(&name, contents, unpack, &mut layer)?;
        Ok(layer)
    }

    fn files_layer(
        &self,
        name: &str,
        zip: Option<&Address>,
        files: &Files,
        work: &Path,
    ) -> Result<LayerWriter> {
        for zip in &self.given_zips {
            self.cache_from_zip(&zip.display().to_string(), zip, files)?;
        }
        if let Some(zip) = zip {
            self.try_zip(zip, files, work)?;
        }
        let mut layer = LayerWriter::new(name, work)?;
        for (place, file) in files {
            let what = place.as_ref().display().to_string();
            let path = match (self.at_hand(file.sha256), &file.url) {
                (Some(path), _) => path,
                (None, Some(url)) => {
                    self.downloader.pinned(&Origin::Url(url.clone()), file.sha256)?
                }
                (None, None) => return Err(ImageError::Unsupplied(what)),
            };
            let contents = File::open(path)?;
            let size = contents.metadata()?.len();
            let contents = Verified::new(contents.take(size), &what, file.sha256);
            layer.add_file(place.as_ref(), file.executable, size, contents)?;
        }
        Ok(layer)
    }

    fn at_hand(&self, digest: Digest) -> Option<PathBuf> {
        self.given.get(&digest).map(PathBuf::from).or_else(|| self.downloader.cached(digest))
    }

    /// A failure is final only where a missing file has no address of its own.
    fn try_zip(&self, zip: &Address, files: &Files, work: &Path) -> Result<()> {
        let missing = files.values().filter(|file| self.at_hand(file.sha256).is_none());
        let missing: Vec<_> = missing.collect();
        if missing.is_empty() {
            return Ok(());
        }
        let path = work.join("files.zip");
        let fetched = self.downloader.unpinned(zip, &path);
        let result = fetched.and_then(|()| self.cache_from_zip(&zip.to_string(), &path, files));
        disk::remove(&path)?;
        match result {
            Err(error) if missing.iter().all(|file| file.url.is_some()) => {
                (self.downloader.note)(&format!("{error}; trying the second source"));
                Ok(())
            }
            result => result,
        }
    }

    /// Members are found by name, in whichever folder. Their paths are never used for writing.
    fn cache_from_zip(&self, name: &str, path: &Path, files: &Files) -> Result<()> {
        let damaged =
            |error| ImageError::Unpack { archive: name.into(), source: io::Error::from(error) };
        let mut zip = ZipArchive::new(File::open(path)?).map_err(damaged)?;
        for index in 0..zip.len() {
            let member = zip.by_index(index).map_err(damaged)?;
            let entry = PathBuf::from(member.name().map_err(damaged)?.as_ref());
            unpack::confined(name, &entry)?;
            let is_wanted =
                |(place, _): &(&ImagePath, _)| place.as_ref().file_name() == entry.file_name();
            if let Some((_, file)) = files.iter().find(is_wanted) {
                let what = format!("{} in {name}", entry.display());
                if member.size() > MAX_DOWNLOAD_BYTES {
                    return Err(ImageError::TooLarge { what, limit: MAX_DOWNLOAD_BYTES });
                }
                let size = member.size();
                let cached = self.downloader.cache(&what, member.take(size), file.sha256);
                cached.map_err(|error| error.while_unpacking(name))?;
            }
        }
        Ok(())
    }
}

/// Adds the members that `unpack` names, in the archive's own order.
fn copy_members(
    name: &str,
    archive: impl Read + Send + 'static,
    unpack: &Unpack,
    layer: &mut LayerWriter,
) -> Result<()> {
    let members =
        unpack.iter().map(|(member, place)| Ok((unpack::confined("the manifest", member)?, place)));
    let members: BTreeMap<PathBuf, &ImagePath> = members.collect::<Result<_>>()?;
    let mut unseen: BTreeSet<&Path> = members.keys().map(PathBuf::as_path).collect();
    let mut place_of = |path: &Path| {
        let (member, place) = path.ancestors().find_map(|above| members.get_key_value(above))?;
        unseen.remove(member.as_path());
        Some(place.as_ref().iter().chain(path.strip_prefix(member).ok()?).collect::<PathBuf>())
    };
    let missing =
        |member: &Path| ImageError::MissingMember { archive: name.into(), member: member.into() };

    let (_, tar) = unpack::decompress(archive)?;
    unpack::walk(name, tar, &mut Budget::for_source(), |path, kind| {
        let Some(place) = place_of(path) else { return Ok(()) };
        if unpack::whiteout(&place).is_some() {
            return Err(ImageError::Escape { archive: name.into(), entry: path.into() });
        }
        match kind {
            Kind::File { executable, size, contents } => {
                layer.add_file(&place, executable, size, contents)
            }
            Kind::Folder => layer.add_folder(&place),
            Kind::Symlink(target) => layer.add_symlink(&place, &target),
            Kind::HardLink(target) => {
                layer.add_hard_link(&place, &place_of(&target).ok_or_else(|| missing(&target))?)
            }
            Kind::Special => Ok(()),
        }
    })?;
    unseen.first().map_or(Ok(()), |member| Err(missing(member)))
}

fn describe_pins(manifest: &Manifest) -> String {
    let lines = manifest.sources.iter().flat_map(|(name, source)| {
        source.pins().into_iter().map(move |pin| format!("`{name}` expects {pin}"))
    });
    let lines: Vec<String> = lines.collect();
    if lines.is_empty() { format!("{} needs no files", manifest.name) } else { lines.join("\n") }
}
