//! Pulls from a registry that follows the OCI distribution specification.

mod upload;

use std::cell::RefCell;
use std::collections::BTreeMap;

use reqwest::{Method, StatusCode};
use url::{Url, form_urlencoded};

use super::docker_login::{self, Login};
use super::http::{Call, Payload, is_loopback, shown};
use super::{Downloader, FetchError};
use crate::digest::Digest;
use crate::image::Reference;
use crate::image::base::Blobs;
use crate::image::error::{ImageError, Result, verify};
use crate::image::oci::{self, Descriptor};

const DOCKER_HUB_API: &str = "registry-1.docker.io";

pub struct Registry<'a> {
    downloader: &'a Downloader<'a>,
    reference: &'a Reference,
    /// Ends in `/v2/REPOSITORY/`.
    api: Url,
    /// What a token is asked to allow.
    actions: &'static str,
    authorization: RefCell<Option<String>>,
}

impl<'a> Registry<'a> {
    pub fn new(downloader: &'a Downloader, reference: &'a Reference) -> Result<Self> {
        let Reference { registry, repository, .. } = reference;
        let host = if registry == Reference::DOCKER_HUB { DOCKER_HUB_API } else { registry };
        let api = |scheme| {
            let parsed = Url::parse(&format!("{scheme}://{host}/v2/{repository}/"));
            parsed.map_err(|error| ImageError::bad_base(reference, error))
        };
        let (plain, secure) = (api("http")?, api("https")?);
        // A registry on this machine may speak either. One that expects TLS answers 400 or hangs up.
        let speaks_plain = || {
            let mut ping = plain.clone();
            ping.set_path("/v2/");
            match downloader.http.send(&Call::get(ping), 0) {
                Err(error) => error.status().is_some_and(|it| it != StatusCode::BAD_REQUEST),
                Ok(_) => true,
            }
        };
        let api = if is_loopback(&plain) && speaks_plain() { plain } else { secure };
        Ok(Self { downloader, reference, api, actions: "pull", authorization: RefCell::new(None) })
    }

    /// The index or manifest that the reference names.
    pub fn top_document(&self) -> Result<Vec<u8>> {
        let Reference { tag, digest, .. } = self.reference;
        let name = digest.map(String::from).or_else(|| tag.clone()).unwrap_or_default();
        let document = self.read(&format!("manifests/{name}"))?;
        if let Some(expected) = digest {
            verify(&self.reference.to_string(), *expected, Digest::of(&document))?;
        }
        Ok(document)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.authorized(path, |call| self.downloader.http.document(call, oci::MAX_DOCUMENT_BYTES))
    }

    /// Runs `request`, and once more with new credentials if it is challenged: tokens expire.
    fn authorized<T>(&self, path: &str, request: impl Fn(&Call) -> Result<T>) -> Result<T> {
        let mut url = self.api.clone();
        url.set_path(&format!("{}{path}", self.api.path()));
        let attempt = || {
            let authorization = self.authorization.borrow().clone();
            let accept = Some(oci::MANIFEST_TYPES.join(", "));
            request(&Call { authorization, accept, ..Call::get(url.clone()) })
        };
        let result = match attempt() {
            Err(ImageError::Fetch(FetchError::Status { challenge: Some(challenge), .. })) => {
                self.answer(&challenge).and_then(|answer| {
                    self.authorization.replace(answer);
                    attempt()
                })
            }
            result => result,
        };
        result.map_err(|error| match error.status() {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                let Reference { registry, repository, .. } = self.reference.clone();
                FetchError::Denied { registry, repository }.into()
            }
            _ => error,
        })
    }

    /// The `Authorization` header that meets a challenge.
    fn answer(&self, challenge: &str) -> Result<Option<String>> {
        let login = docker_login::find(&self.reference.registry, self.downloader.note)?;
        let (scheme, parameters) = parse_challenge(challenge);
        Ok(match login {
            Some(Login::RegistryToken(token)) => Some(format!("Bearer {token}")),
            login if scheme.eq_ignore_ascii_case("bearer") => {
                Some(format!("Bearer {}", self.token(&parameters, login)?))
            }
            login => login.and_then(Login::into_basic),
        })
    }

    /// Asks the token service that a challenge names.
    fn token(&self, challenge: &BTreeMap<String, &str>, login: Option<Login>) -> Result<String> {
        let bad = |url, problem: &str| FetchError::BadAnswer {
            address: shown(url),
            problem: problem.into(),
        };
        let realm = challenge.get("realm").and_then(|realm| Url::parse(realm).ok());
        // A distant registry has no business sending us to a service on this machine.
        let realm = realm.filter(|realm| is_loopback(&self.api) || !is_loopback(realm));
        let mut url = realm.ok_or_else(|| bad(&self.api, "names no usable token service"))?;
        let service = challenge.get_key_value("service");
        // A registry may have names of its own for what we ask, as one with a path prefix does.
        let ours = format!("repository:{}:{}", self.reference.repository, self.actions);
        let theirs = challenge.get("scope").into_iter().flat_map(|it| it.split_whitespace());
        let scopes: Vec<_> = theirs.filter(|scope| *scope != ours).chain([&*ours]).collect();

        let call = if let Some(Login::IdentityToken(token)) = &login {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs(service).extend_pairs([
                ("scope", &*scopes.join(" ")),
                ("client_id", env!("CARGO_PKG_NAME")),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
            ]);
            Call::get(url).with(Method::POST, Payload::Form(form.finish()))
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", scope));
            url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
            Call { authorization: login.and_then(Login::into_basic), ..Call::get(url) }
        };
        let answer = self.downloader.http.document(&call, oci::MAX_DOCUMENT_BYTES)?;
        let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap_or_default();
        let mut tokens = ["token", "access_token"].into_iter().filter_map(|it| answer[it].as_str());
        let token = tokens.find(|token| !token.is_empty());
        Ok(token.ok_or_else(|| bad(&call.url, "sent no token"))?.into())
    }
}

impl Blobs for Registry<'_> {
    fn document(&self, descriptor: &Descriptor) -> Result<Vec<u8>> {
        let is_manifest = oci::MANIFEST_TYPES.contains(&descriptor.media_type.as_str());
        self.read(&format!(
            "{}/{}",
            if is_manifest { "manifests" } else { "blobs" },
            descriptor.digest
        ))
    }

    fn store_layer(&self, &Descriptor { digest, size, .. }: &Descriptor) -> Result<()> {
        let path = self.downloader.store.blob_path(digest);
        self.authorized(&format!("blobs/{digest}"), |call| {
            self.downloader.fetch(call, digest, size, &path)
        })
    }
}

/// Splits `Bearer realm="…",service=…` into its scheme and its parameters.
fn parse_challenge(challenge: &str) -> (&str, BTreeMap<String, &str>) {
    let (scheme, mut rest) = challenge.split_once(' ').unwrap_or((challenge, ""));
    let mut parameters = BTreeMap::new();
    while let Some((name, after)) = rest.split_once('=') {
        let (text, end) = after.strip_prefix('"').map_or((after, ','), |quoted| (quoted, '"'));
        let (value, after) = text.split_once(end).unwrap_or((text, ""));
        parameters.insert(name.trim_matches([',', ' ']).to_lowercase(), value);
        rest = after;
    }
    (scheme, parameters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_may_have_commas_in_quotes_and_values_without_them() {
        let (scheme, parameters) = parse_challenge(
            r#"Bearer scope="r:a:pull,push", Service=s,realm="https://t.test/?a=b""#,
        );
        assert_eq!(scheme, "Bearer");
        assert_eq!(parameters["scope"], "r:a:pull,push");
        assert_eq!(parameters["service"], "s");
        assert_eq!(parameters["realm"], "https://t.test/?a=b");
    }
}
