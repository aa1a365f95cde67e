//! The gateway's side of a sandbox's credentials: swaps them in one request and its reply.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Request, Response};

use super::echo::{Echoes, Scrubbed, replaced};
use super::login::{Logins, TokenRequest};
use super::{Credential, Secret};
use crate::egress::problem::{Body, whole};
use crate::egress::{Access, Destination};

/// For the messages of a login, which are the only ones that are read whole.
const MAX_LOGIN_BYTES: usize = 256 << 10;

/// These carry no credential, and a server may store, publish or rewrite what they say. A name also
/// covers those that start with it.
const DESCRIPTIVE_HEADERS: [&str; 9] = [
    "accept",
    "access-control-",
    "cache-control",
    "content-",
    "origin",
    "range",
    "referer",
    "user-agent",
    "x-request-id",
];

#[derive(Debug, thiserror::Error)]
pub enum SwapError {
    #[error("the reply is compressed in a way that was not asked for, and might repeat the secret")]
    Encoding,
    #[error("a message of the login was cut, too large, or not the JSON of AWS SSO OIDC")]
    Login,
    #[error("the login could not be stored: {0}")]
    Store(#[from] io::Error),
}

pub struct Vault {
    credentials: Vec<Credential>,
    logins: Option<Logins>,
}

/// A secret for one destination.
pub(super) struct Pair {
    pub stand_in: String,
    pub secret: Secret,
    /// False on a connection that could be overheard, where only echoes are swapped.
    pub may_leave: bool,
}

/// What is needed to take the reply to one request.
#[derive(Default)]
pub struct Exchange<'a> {
    echoes: Echoes,
    login: Option<(&'a Logins, TokenRequest)>,
}

impl Vault {
    pub fn open(
        folder: &Path,
        access: &Access,
        secrets: BTreeMap<String, Secret>,
    ) -> io::Result<Self> {
        let with_secret = |credential: &Credential| {
            Some(Credential {
                secret: secrets.get(&credential.label)?.clone(),
                ..credential.clone()
            })
        };
        let logins = access.login.as_ref().map(|login| Logins::open(folder, login)).transpose()?;
        Ok(Self {
            credentials: access.credentials.iter().filter_map(with_secret).collect(),
            logins,
        })
    }

    /// Whether the proxy has to see inside connections to `destination`.
    pub fn concerns(&self, destination: &Destination) -> bool {
        let mut recipients = self.credentials.iter().flat_map(|credential| &credential.hosts);
        recipients.any(|it| it.covers(destination)) || self.keeps_login_for(destination)
    }

    pub fn keeps_login_for(&self, destination: &Destination) -> bool {
        self.logins.as_ref().is_some_and(|logins| logins.concern(destination))
    }

    pub fn issues_logins(&self, destination: &Destination) -> bool {
        self.logins.as_ref().is_some_and(|logins| logins.come_from(destination))
    }

    pub async fn send(
        &self,
        mut request: Request<Body>,
        destination: &Destination,
        is_encrypted: bool,
    ) -> Result<(Request<Body>, Exchange<'_>), SwapError> {
        let mut exchange = Exchange::default();
        if !self.concerns(destination) {
            return Ok((request, exchange));
        }
        let headers = request.headers_mut();
        for pair in self.pairs(destination, is_encrypted) {
            exchange.echoes.add(pair.secret.expose(), &pair.stand_in);
            if pair.may_leave {
                swap_in(headers, &pair, &mut exchange.echoes);
            }
        }
        // Compression would hide an echo.
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);

        if let Some(logins) = self.logins.as_ref().filter(|it| it.come_from(destination)) {
            let (mut head, body) = request.into_parts();
            let body = read_whole(body).await?;
            let (asked, body) = logins.send(destination, head.uri.path(), body, is_encrypted);
            exchange.login = Some((logins, asked));
            let body = with_length(&mut head.headers, body);
            request = Request::from_parts(head, body);
        }
        Ok((request, exchange))
    }

    fn pairs(&self, destination: &Destination, is_encrypted: bool) -> Vec<Pair> {
        let is_bound = |it: &&Credential| it.hosts.iter().any(|host| host.covers(destination));
        let pairs = self.credentials.iter().filter(is_bound).map(|credential| Pair {
            stand_in: credential.stand_in.clone(),
            secret: credential.secret.clone(),
            may_leave: credential.hosts.iter().any(|host| host.takes(destination, is_encrypted)),
        });
        pairs.chain(self.logins.iter().flat_map(|it| it.pairs(destination, is_encrypted))).collect()
    }
}

impl Exchange<'_> {
    pub fn echoes(&self) -> Echoes {
        self.echoes.clone()
    }

    /// Watches for an echo of a `Basic` login that was added after the swap.
    pub fn hide_login(&mut self, login: &HeaderValue) {
        let encoded = login.to_str().unwrap_or_default().rsplit(' ').next().unwrap_or_default();
        self.echoes.add(encoded.trim_end_matches('='), "hidden");
    }

    pub async fn receive(self, reply: Response<Body>) -> Result<Response<Body>, SwapError> {
        if self.echoes.is_empty() && self.login.is_none() {
            return Ok(reply);
        }
        let (mut head, body) = reply.into_parts();
        head.extensions.remove::<ReasonPhrase>();
        self.echoes.swap_headers(&mut head.headers);
        if body.is_end_stream() {
            return Ok(Response::from_parts(head, body));
        }
        if head.headers.get_all(header::CONTENT_ENCODING).iter().count() > 1 {
            return Err(SwapError::Encoding);
        }
        let encoding = head.headers.remove(header::CONTENT_ENCODING);
        let is_gzip = match encoding.map(|it| it.as_bytes().to_ascii_lowercase()).as_deref() {
            None | Some(b"identity") => false,
            Some(b"gzip" | b"x-gzip") => true,
            Some(_) => return Err(SwapError::Encoding),
        };
        if is_gzip || !self.echoes.keeps_lengths() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        let body = match self.login {
            None => Scrubbed::new(body, self.echoes, is_gzip).boxed_unsync(),
            Some((logins, asked)) => {
                let plain = Scrubbed::new(body, Echoes::default(), is_gzip).boxed_unsync();
                let text = read_whole(plain).await?;
                let text = logins.receive(asked, head.status.is_success(), text)?;
                with_length(&mut head.headers, self.echoes.swap(text))
            }
        };
        Ok(Response::from_parts(head, body))
    }
}

fn swap_in(headers: &mut HeaderMap, pair: &Pair, echoes: &mut Echoes) {
    let (stand_in, secret) = (pair.stand_in.as_bytes(), pair.secret.expose().as_bytes());
    for (name, value) in headers.iter_mut() {
        if DESCRIPTIVE_HEADERS.iter().any(|start| name.as_str().starts_with(start)) {
            continue;
        }
        // git, pip and `curl -u` put it inside an encoded `USER:PASSWORD`.
        let mut in_login = || {
            let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
            let login =
                scheme.eq_ignore_ascii_case("basic").then(|| BASE64_STANDARD.decode(encoded));
            let real = BASE64_STANDARD.encode(replaced(&login?.ok()?, stand_in, secret)?);
            echoes.add(&real, encoded);
            Some(format!("{scheme} {real}").into_bytes())
        };
        let swapped = replaced(value.as_bytes(), stand_in, secret).or_else(&mut in_login);
        if let Some(Ok(swapped)) = swapped.map(HeaderValue::try_from) {
            *value = swapped;
            // Keeps it out of HTTP/2's compression table, whose effect on sizes would give it away.
            value.set_sensitive(true);
        }
    }
}

async fn read_whole(body: Body) -> Result<Vec<u8>, SwapError> {
    let collecting: crate::egress::Pending<_> =
        Box::pin(Limited::new(body, MAX_LOGIN_BYTES).collect());
    Ok(collecting.await.map_err(|_| SwapError::Login)?.to_bytes().into())
}

fn with_length(headers: &mut HeaderMap, body: Vec<u8>) -> Body {
    headers.remove(header::TRANSFER_ENCODING);
    headers.insert(header::CONTENT_LENGTH, body.len().into());
    whole(body)
}
