//! Makes archives in memory, malformed ones included.

use std::io::{Cursor, Write};

use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

/// A tar archive. Names, of up to 100 bytes, are written unchecked.
#[derive(Clone, Debug, Default)]
pub struct Tar(Vec<u8>);

impl Tar {
    pub fn file(self, path: &str, mode: u32, contents: impl AsRef<[u8]>) -> Self {
        let contents = contents.as_ref();
        let mut tar = self.header(EntryType::Regular, path, mode, contents.len() as u64, "");
        tar.0.extend(contents);
        tar.0.resize(tar.0.len().next_multiple_of(512), 0);
        tar
    }

    pub fn folder(self, path: &str, mode: u32) -> Self {
        self.header(EntryType::Directory, path, mode, 0, "")
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.header(EntryType::Symlink, path, 0o777, 0, target)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.header(EntryType::Link, path, 0o644, 0, target)
    }

    /// A header alone, whatever size it claims.
    pub fn header(
        mut self,
        kind: EntryType,
        path: &str,
        mode: u32,
        size: u64,
        target: &str,
    ) -> Self {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    /// An image of these layers, as `docker save` writes one.
    pub fn image(layers: impl Iterator<Item = Self>) -> Self {
        let (mut image, mut names, mut digests) = (Self::default(), Vec::new(), Vec::new());
        for (index, layer) in layers.map(|layer| layer.plain()).enumerate() {
            digests.push(format!("sha256:{}", sha256(&layer)));
            names.push(format!("{index}.tar"));
            image = image.file(&names[index], 0o644, layer);
        }
        let architecture = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
        let rootfs = json!({ "type": "layers", "diff_ids": digests });
        let config = json!({ "architecture": architecture, "os": "linux", "rootfs": rootfs });
        let manifest = json!([{ "Config": "config.json", "Layers": names }]);
        let image = image.file("config.json", 0o644, config.to_string());
        image.file("manifest.json", 0o644, manifest.to_string())
    }

    pub fn plain(&self) -> Vec<u8> {
        [self.0.as_slice(), &[0; 1024]].concat()
    }

    pub fn gzip(&self) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&self.plain()).unwrap();
        encoder.finish().unwrap()
    }

    pub fn zstd(&self) -> Vec<u8> {
        zstd::encode_all(self.plain().as_slice(), 1).unwrap()
    }
}

pub fn zip(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, contents) in files {
        writer.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// In hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Bytes that do not compress, the same for the same length.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}
