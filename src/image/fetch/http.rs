//! Requests, through the user's proxy and with the user's roots.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::blocking::{self, Client, RequestBuilder};
use reqwest::header::{self, HeaderName};
use reqwest::{Method, StatusCode};
use url::Url;

use super::FetchError;
use crate::egress;
use crate::harness::manifest::Address;
use crate::image::Note;
use crate::image::error::{ImageError, Result};
use crate::image::unpack::read_limited;
use crate::text::printable;

pub const TIMEOUT_VARIABLE: &str = "DEFENSECLAW_DOWNLOAD_TIMEOUT";
pub const ANY_BYTES: &str = "application/octet-stream";
const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
const MAX_REDIRECTS: usize = 10;
const PAUSES_BEFORE_RETRIES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_millis(2000)];
/// An upload gets the time that it would take at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
const MAX_COMPLAINT_BYTES: u64 = 4096;

#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: Url,
    /// Sent to the origin of `url` alone, wherever that redirects to.
    pub authorization: Option<String>,
    pub accept: Option<String>,
    pub payload: Option<Payload>,
}

#[derive(Clone)]
pub enum Payload {
    /// It holds a secret, so it too goes to one origin alone.
    Form(String),
    /// With their media type.
    Bytes(&'static str, Vec<u8>),
    /// With its size.
    File(PathBuf, u64),
}

impl Call {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, authorization: None, accept: None, payload: None }
    }

    pub fn with(self, method: Method, payload: Payload) -> Self {
        Self { method, payload: Some(payload), ..self }
    }
}

impl Payload {
    fn attach(&self, request: RequestBuilder, patience: u64) -> io::Result<RequestBuilder> {
        let (media_type, body, size): (_, blocking::Body, _) = match self {
            Self::Form(text) => ("application/x-www-form-urlencoded", text.clone().into(), 0),
            Self::Bytes(media_type, bytes) => (*media_type, bytes.clone().into(), 0),
            Self::File(path, size) => {
                (ANY_BYTES, blocking::Body::sized(fs_err::File::open(path)?, *size), *size)
            }
        };
        let time = Duration::from_secs(patience + size / SLOWEST_BYTES_PER_SECOND);
        Ok(request.header(header::CONTENT_TYPE, media_type).body(body).timeout(time))
    }
}

/// A successful answer. Reading it fails with a [`FetchError`] inside.
pub struct Body {
    pub response: blocking::Response,
    address: String,
    timeout_seconds: u64,
}

/// Clients are made on first use, as loading the roots takes longer than most builds.
pub struct Http<'a> {
    note: Note<'a>,
    direct: OnceCell<Client>,
    proxied: OnceCell<Client>,
}

impl<'a> Http<'a> {
    pub fn new(note: Note<'a>) -> Self {
        Self { note, direct: OnceCell::new(), proxied: OnceCell::new() }
    }

    /// A small document that no pin protects, so it must come over TLS or from this machine.
    pub fn document(&self, call: &Call, limit: u64) -> Result<Vec<u8>> {
        if call.url.scheme() != "https" && !is_loopback(&call.url) {
            return Err(FetchError::Insecure { address: shown(&call.url) }.into());
        }
        self.read(call, limit)
    }

    pub fn read(&self, call: &Call, limit: u64) -> Result<Vec<u8>> {
        self.retrying(|| 0, || read_limited(&shown(&call.url), self.send(call, 0)?, limit))
    }

    /// Repeats `attempt` after a transient failure. One that raises `progress` does not count.
    pub fn retrying<T>(
        &self,
        progress: impl Fn() -> u64,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let mut furthest = progress();
        let mut pauses = PAUSES_BEFORE_RETRIES.iter();
        loop {
            let error = match attempt() {
                Err(ImageError::Fetch(error)) if error.is_transient() => error,
                result => return result,
            };
            if progress() > furthest {
                furthest = progress();
                pauses = PAUSES_BEFORE_RETRIES.iter();
            }
            let Some(pause) = pauses.next() else { return Err(error.into()) };
            (self.note)(&format!("{error}; trying again"));
            std::thread::sleep(*pause);
        }
    }

    /// One attempt, which asks for the bytes from `offset` on.
    pub fn send(&self, call: &Call, offset: u64) -> Result<Body> {
        let timeout_seconds = timeout_seconds()?;
        let address = shown(&call.url);
        let mut url = call.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_first_origin = url.origin() == call.url.origin();
            let failed = |error| failure(&url, timeout_seconds, &error);
            let client = self.client(&url, timeout_seconds).map_err(failed)?;
            let mut request = client.request(call.method.clone(), url.clone());
            let headers = [
                (header::AUTHORIZATION, call.authorization.clone().filter(|_| is_first_origin)),
                (header::ACCEPT, call.accept.clone()),
                (header::RANGE, (offset > 0).then(|| format!("bytes={offset}-"))),
            ];
            for (name, value) in headers {
                if let Some(value) = value {
                    request = request.header(name, value);
                }
            }
            if let Some(payload) = &call.payload {
                request = payload.attach(request, timeout_seconds)?;
            }
            let response = request.send().map_err(failed)?;
            let body = Body { response, address: address.clone(), timeout_seconds };
            if body.response.status().is_success() {
                return Ok(body);
            }
            match body.redirect(call)? {
                Some(next) => url = next,
                None => return Err(body.into_error(is_first_origin).into()),
            }
        }
        Err(FetchError::BadAnswer { address, problem: "redirects without end".into() }.into())
    }

    fn client(&self, url: &Url, timeout_seconds: u64) -> reqwest::Result<&Client> {
        let is_direct = is_loopback(url) && url.scheme() == "http";
        let slot = if is_direct { &self.direct } else { &self.proxied };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        // This fails only if a provider is installed already.
        #[expect(deprecated, reason = "the alternative, aws-lc, needs a heavier C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Client::builder()
            .user_agent(concat!("defenseclaw/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            // The blocking client applies this to each read, not to the whole download.
            .timeout(Duration::from_secs(timeout_seconds));
        if is_direct {
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let client = builder.build()?;
        Ok(slot.get_or_init(|| client))
    }
}

impl Body {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// Where `Location` leads. A distant server may neither drop TLS nor send us to this machine.
    pub fn location(&self) -> std::result::Result<Option<Url>, FetchError> {
        let here = self.response.url();
        match self.header(header::LOCATION).and_then(|next| here.join(next).ok()) {
            Some(next) if next.scheme() != "https" && here.scheme() == "https" => {
                Err(FetchError::Insecure { address: shown(&next) })
            }
            Some(next) if is_loopback(&next) && !is_loopback(here) => {
                Err(self.bad(format!("points to {}, on this machine", shown(&next))))
            }
            next => Ok(next),
        }
    }

    pub fn bad(&self, problem: impl Into<String>) -> FetchError {
        FetchError::BadAnswer { address: self.address.clone(), problem: problem.into() }
    }

    /// Where `call` is to be repeated.
    fn redirect(&self, call: &Call) -> std::result::Result<Option<Url>, FetchError> {
        let is_due = match self.response.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
            status => status.is_redirection() && call.payload.is_none(),
        };
        let next = if is_due { self.location()? } else { None };
        let is_secret = matches!(call.payload, Some(Payload::Form(_)));
        Ok(next.filter(|next| !is_secret || next.origin() == call.url.origin()))
    }

    /// Only the server that we asked `may_challenge` us for credentials.
    fn into_error(self, may_challenge: bool) -> FetchError {
        let status = self.response.status();
        let offers = self.response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let challenge = (offers.filter_map(|offer| offer.to_str().ok()))
            .min_by_key(|offer| !offer.to_ascii_lowercase().starts_with("bearer"))
            .filter(|_| may_challenge && status == StatusCode::UNAUTHORIZED)
            .map(String::from);
        // Registries say why in a list of errors.
        let complaint = serde_json::from_reader(self.response.take(MAX_COMPLAINT_BYTES));
        let complaint: serde_json::Value = complaint.unwrap_or_default();
        let message = complaint["errors"][0]["message"].as_str();
        let reason = message.map(|it| format!(": {}", printable(it))).unwrap_or_default();
        FetchError::Status { address: self.address, status, challenge, reason }
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.response.read(buffer).map_err(|error| {
            let address = self.address.clone();
            let inner = error.get_ref().and_then(|inner| inner.downcast_ref::<reqwest::Error>());
            let error = match inner.is_some_and(reqwest::Error::is_timeout) {
                true => FetchError::Stalled { address, seconds: self.timeout_seconds },
                false => FetchError::Cut { address, source: root_cause(&error) },
            };
            io::Error::other(ImageError::from(error))
        })
    }
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| egress::is_loopback(&host))
}

pub fn shown(url: &Url) -> String {
    Address(url.clone()).to_string()
}

/// The value of an `Authorization` header, for `USER:PASSWORD`.
pub fn basic(login: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

fn failure(url: &Url, seconds: u64, error: &reqwest::Error) -> FetchError {
    match error.is_timeout() {
        true => FetchError::Stalled { address: shown(url), seconds },
        false => FetchError::Unreachable { address: shown(url), source: root_cause(error) },
    }
}

/// The errors around it only repeat the address, with its query.
fn root_cause(error: &dyn std::error::Error) -> Box<dyn std::error::Error + Send + Sync> {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string().into()
}

fn timeout_seconds() -> std::result::Result<u64, FetchError> {
    let Ok(text) = std::env::var(TIMEOUT_VARIABLE) else { return Ok(DEFAULT_TIMEOUT_SECONDS) };
    let seconds = text.parse::<std::num::NonZeroU16>().map_err(|_| FetchError::BadTimeout)?;
    Ok(seconds.get().into())
}
