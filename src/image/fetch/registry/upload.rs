//! Pushes to a registry.

use std::io::Read;
use std::time::Duration;

use indicatif::HumanBytes;
use reqwest::blocking::{Body, Response};
use reqwest::{Method, StatusCode, header};
use url::Url;

use super::Registry;
use crate::image::Reference;
use crate::image::error::{ImageError, Result};
use crate::image::fetch::http::{Get, failure, is_loopback, shown, timeout_seconds};
use crate::image::fetch::{Downloader, FetchError};
use crate::image::oci::{self, Descriptor};

/// An upload gets the time that it would take at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
const MAX_COMPLAINT_BYTES: u64 = 4096;
const BYTES: &str = "application/octet-stream";

/// A media type, a body and its length.
type Payload = (&'static str, Body, u64);

impl<'a> Registry<'a> {
    pub fn for_pushing(downloader: &'a Downloader, reference: &'a Reference) -> Result<Self> {
        Ok(Self { actions: "pull,push", ..Self::new(downloader, reference)? })
    }

    /// Sends a blob of the store, unless the repository has it.
    pub fn put_blob(&self, &Descriptor { digest, size, .. }: &Descriptor) -> Result<()> {
        match self.persist(&format!("blobs/{digest}"), |to| self.send(Method::HEAD, to, None)) {
            Err(ImageError::Fetch(FetchError::Status {
                status: StatusCode::NOT_FOUND, ..
            })) => {}
            present => return present.map(drop),
        }
        (self.downloader.note)(&format!("pushing {} ({})", digest.short(), HumanBytes(size)));
        self.persist("blobs/uploads/", |to| {
            let started = self.send(Method::POST, to, Some((BYTES, Vec::new().into(), 0)))?;
            let mut url = upload_address(&to.url, &started)?;
            url.query_pairs_mut().append_pair("digest", &digest.to_string());
            let is_registry = url.origin() == to.url.origin();
            let authorization = to.authorization.clone().filter(|_| is_registry);
            let blob = fs_err::File::open(self.downloader.store.blob_path(digest))?;
            let payload = (BYTES, Body::sized(blob, size), size);
            self.send(Method::PUT, &Get { authorization, ..Get::new(url) }, Some(payload))
        })
        .map(drop)
    }

    pub fn put_manifest(&self, tag: &str, manifest: &[u8]) -> Result<()> {
        let payload = || Some((oci::MANIFEST, manifest.to_vec().into(), manifest.len() as u64));
        self.persist(&format!("manifests/{tag}"), |to| self.send(Method::PUT, to, payload()))
            .map(drop)
    }

    fn persist(&self, path: &str, request: impl Fn(&Get) -> Result<Response>) -> Result<Response> {
        self.downloader.http.retrying(|| 0, || self.authorized(path, &request))
    }

    fn send(&self, method: Method, to: &Get, payload: Option<Payload>) -> Result<Response> {
        let is_probe = method == Method::HEAD;
        let patience = timeout_seconds()?;
        let seconds =
            patience + payload.as_ref().map_or(0, |(.., size)| size / SLOWEST_BYTES_PER_SECOND);
        let failed = |error| failure(&to.url, seconds, &error);
        let client = self.downloader.http.client(&to.url, patience).map_err(failed)?;
        let mut request =
            client.request(method, to.url.clone()).timeout(Duration::from_secs(seconds));
        if let Some(authorization) = &to.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        if let Some((media_type, body, _)) = payload {
            request = request.header(header::CONTENT_TYPE, media_type).body(body);
        }
        let response = request.send().map_err(failed)?;
        let (address, status) = (shown(&to.url), response.status());
        let challenge = text_of(&response, header::WWW_AUTHENTICATE);
        let is_registry = to.url.origin() == self.api.origin();
        Err(match status {
            // A blob that the registry has may be at another address.
            _ if status.is_success() || (status.is_redirection() && is_probe) => {
                return Ok(response);
            }
            StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED | StatusCode::CONFLICT => {
                FetchError::BadAnswer { address, problem: complaint(response) }
            }
            _ => {
                FetchError::Status { address, status, challenge: challenge.filter(|_| is_registry) }
            }
        }
        .into())
    }
}

fn text_of(response: &Response, name: header::HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.into())
}

fn upload_address(asked: &Url, answer: &Response) -> Result<Url> {
    let url = text_of(answer, header::LOCATION).and_then(|location| asked.join(&location).ok());
    // A distant registry may neither drop TLS nor send the image to a service on this machine.
    let is_safe = |url: &Url| match is_loopback(url) {
        true => is_loopback(asked),
        false => url.scheme() == "https",
    };
    let problem = "names no usable address to upload to".into();
    Ok(url.filter(is_safe).ok_or(FetchError::BadAnswer { address: shown(asked), problem })?)
}

/// Registries say why in a list of errors.
fn complaint(response: Response) -> String {
    let status = response.status();
    let answer: serde_json::Value =
        serde_json::from_reader(response.take(MAX_COMPLAINT_BYTES)).unwrap_or_default();
    let message = answer["errors"][0]["message"].as_str().unwrap_or("it gave no reason");
    format!("answered {status}: {message}")
}
