//! Pushes to a registry.

use indicatif::HumanBytes;
use reqwest::{Method, StatusCode};

use super::Registry;
use crate::image::Reference;
use crate::image::error::Result;
use crate::image::fetch::Downloader;
use crate::image::fetch::http::{ANY_BYTES, Call, Payload};
use crate::image::oci::{self, Descriptor};

impl<'a> Registry<'a> {
    pub fn for_pushing(downloader: &'a Downloader, reference: &'a Reference) -> Result<Self> {
        Ok(Self { actions: "pull,push", ..Self::new(downloader, reference)? })
    }

    /// Sends a blob of the store, unless the repository has it.
    pub fn put_blob(&self, &Descriptor { digest, size, .. }: &Descriptor) -> Result<()> {
        let http = &self.downloader.http;
        let is_there = self.persist(&format!("blobs/{digest}"), |call| {
            match http.send(&Call { method: Method::HEAD, ..call }, 0) {
                // Storage that we are sent on to may allow only GET.
                Err(error)
                    if matches!(
                        error.status(),
                        Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN)
                    ) =>
                {
                    Ok(false)
                }
                answer => answer.map(|_| true),
            }
        })?;
        if is_there {
            return Ok(());
        }
        (self.downloader.note)(&format!("pushing {} ({})", digest.short(), HumanBytes(size)));
        self.persist("blobs/uploads/", |call| {
            let start = call.with(Method::POST, Payload::Bytes(ANY_BYTES, Vec::new()));
            let started = http.send(&start, 0)?;
            let mut url =
                started.location()?.ok_or_else(|| started.bad("names no address to upload to"))?;
            url.query_pairs_mut().append_pair("digest", &digest.to_string());
            let authorization = start.authorization.filter(|_| url.origin() == start.url.origin());
            let blob = Payload::File(self.downloader.store.blob_path(digest), size);
            let upload = Call { authorization, ..Call::get(url) }.with(Method::PUT, blob);
            http.send(&upload, 0).map(drop).map_err(|error| match upload.url.origin() {
                origin if origin == start.url.origin() => error,
                _ => error.without_challenge(),
            })
        })
    }

    pub fn put_manifest(&self, tag: &str, manifest: &[u8]) -> Result<()> {
        self.persist(&format!("manifests/{tag}"), |call| {
            let call = call.with(Method::PUT, Payload::Bytes(oci::MANIFEST, manifest.into()));
            self.downloader.http.send(&call, 0).map(drop)
        })
    }

    fn persist<T>(&self, path: &str, request: impl Fn(Call) -> Result<T>) -> Result<T> {
        let attempt = || self.authorized(path, |call| request(call.clone()));
        self.downloader.http.retrying(|| 0, attempt)
    }
}
