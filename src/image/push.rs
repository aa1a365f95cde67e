//! Sends an image to a registry, and remembers where it went.

use super::error::{ImageError, Result};
use super::fetch::{Downloader, Registry};
use super::store::disk;
use super::{Image, Reference, Store};

const PUSHED: &str = "pushed";

impl Store {
    /// Gives the reference that names exactly this image there.
    pub fn push(&self, image: &Image, to: &Reference, note: &dyn Fn(&str)) -> Result<Reference> {
        let (Some(tag), None) = (&to.tag, to.digest) else {
            return Err(ImageError::PushToDigest(to.to_string()));
        };
        let contents = self.contents(image)?;
        let downloader = Downloader::new(self, note);
        let registry = Registry::for_pushing(&downloader, to)?;
        contents.blobs().try_for_each(|blob| registry.put_blob(blob))?;
        registry.put_manifest(tag, &contents.bytes)?;

        let pushed =
            Reference { tag: None, digest: Some(contents.descriptor.digest), ..to.clone() };
        self.write(&self.derived_path(image, PUSHED)?, pushed.to_string().as_bytes())?;
        Ok(pushed)
    }

    /// Where the image was last pushed to.
    pub fn pushed(&self, image: &Image) -> Result<Option<Reference>> {
        let text = disk::if_present(fs_err::read_to_string(self.derived_path(image, PUSHED)?))?;
        Ok(text.and_then(|text| text.try_into().ok()))
    }
}
