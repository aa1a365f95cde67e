//! GET requests, through the user's proxy and with the user's roots.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use reqwest::header::{self, HeaderName};
use url::{Host, Url};

use super::FetchError;
use crate::harness::manifest::Address;
use crate::image::Note;
use crate::image::error::{ImageError, Result};
use crate::image::unpack::read_limited;

pub const TIMEOUT_VARIABLE: &str = "DEFENSECLAW_DOWNLOAD_TIMEOUT";
const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
const MAX_REDIRECTS: usize = 10;
const PAUSES_BEFORE_RETRIES: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_millis(2000)];

#[derive(Clone)]
pub struct Get {
    pub url: Url,
    /// Sent to the origin of `url` alone, wherever that redirects to.
    pub authorization: Option<String>,
    pub accept: Option<String>,
}

impl Get {
    pub fn new(url: Url) -> Self {
        Self { url, authorization: None, accept: None }
    }
}

/// A successful answer. Reading it fails with a [`FetchError`] inside.
pub struct Body {
    pub response: reqwest::blocking::Response,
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
    pub fn document(&self, get: &Get, limit: u64) -> Result<Vec<u8>> {
        if get.url.scheme() != "https" && !is_loopback(&get.url) {
            return Err(FetchError::Insecure { address: shown(&get.url) }.into());
        }
        self.read(get, limit)
    }

    pub fn read(&self, get: &Get, limit: u64) -> Result<Vec<u8>> {
        self.retrying(|| 0, || read_limited(&shown(&get.url), self.send(get, 0)?, limit))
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
    pub fn send(&self, get: &Get, offset: u64) -> std::result::Result<Body, FetchError> {
        let timeout_seconds = timeout_seconds()?;
        let address = shown(&get.url);
        let mut url = get.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let failed = |error| failure(&url, timeout_seconds, &error);
            let mut request = self.client(&url, timeout_seconds).map_err(failed)?.get(url.clone());
            let headers = [
                (
                    header::AUTHORIZATION,
                    get.authorization.clone().filter(|_| url.origin() == get.url.origin()),
                ),
                (header::ACCEPT, get.accept.clone()),
                (header::RANGE, (offset > 0).then(|| format!("bytes={offset}-"))),
            ];
            for (name, value) in headers {
                if let Some(value) = value {
                    request = request.header(name, value);
                }
            }
            let response = request.send().map_err(failed)?;
            let body = Body { response, address: address.clone(), timeout_seconds };
            let status = body.response.status();
            let next = body.header(header::LOCATION).and_then(|next| url.join(next).ok());
            url = match next {
                _ if status.is_success() => return Ok(body),
                Some(next) if status.is_redirection() => {
                    if next.scheme() != "https" && url.scheme() == "https" {
                        return Err(FetchError::Insecure { address: shown(&next) });
                    }
                    next
                }
                _ => {
                    // Only the server that we asked may ask for credentials.
                    let asks =
                        status == StatusCode::UNAUTHORIZED && url.origin() == get.url.origin();
                    let challenge = body.header(header::WWW_AUTHENTICATE).filter(|_| asks);
                    return Err(FetchError::Status {
                        address,
                        status,
                        challenge: challenge.map(String::from),
                    });
                }
            };
        }
        Err(FetchError::BadAnswer { address, problem: "redirects without end".into() })
    }

    pub fn client(&self, url: &Url, timeout_seconds: u64) -> reqwest::Result<&Client> {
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
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn shown(url: &Url) -> String {
    Address(url.clone()).to_string()
}

/// The value of an `Authorization` header, for `USER:PASSWORD`.
pub fn basic(login: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

pub fn failure(url: &Url, seconds: u64, error: &reqwest::Error) -> FetchError {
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

pub fn timeout_seconds() -> std::result::Result<u64, FetchError> {
    let Ok(text) = std::env::var(TIMEOUT_VARIABLE) else { return Ok(DEFAULT_TIMEOUT_SECONDS) };
    let seconds = text.parse::<std::num::NonZeroU16>().map_err(|_| FetchError::BadTimeout)?;
    Ok(seconds.get().into())
}
