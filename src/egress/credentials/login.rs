//! Keeps the tokens of an AWS SSO OIDC login, which is how Kiro signs in with a device code.
//!
//! The client runs the exchange as ever. The reply to its `CreateToken` reaches it with stand-ins for
//! the tokens, and its next `CreateToken` reaches the issuer with the real refresh token.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::vault::{Pair, SwapError};
use super::{Recipient, Secret, derive};
use crate::egress::{Allowed, Destination, lock, stored};

const FILE: &str = "login.json";
/// One for each registered client. Past this, the one that was used longest ago goes.
const MAX_LOGINS: usize = 16;
const STAND_IN_BYTES: usize = 64;
const ACCESS: &str = "accessToken";
const REFRESH: &str = "refreshToken";
const IDENTITY: &str = "idToken";

/// The `device_login` of a manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceLogin {
    /// The hosts that issue tokens. One `*` stands for a region. This admits none of them.
    pub issuers: Vec<String>,
    /// The hosts that get the access token. Without any, the harness's service hosts.
    pub hosts: Vec<Allowed>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Login {
    issuer: String,
    client: String,
    access: Option<Token>,
    refresh: Option<Token>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Token {
    /// It outlasts a refresh, so that every process in the sandbox has the current token.
    stand_in: String,
    secret: Secret,
}

pub(super) struct Logins {
    settings: DeviceLogin,
    file: PathBuf,
    known: Mutex<Vec<Login>>,
}

/// What a request to an issuer was about.
pub(super) struct TokenRequest {
    issuer: String,
    client: String,
    is_for_tokens: bool,
    is_refresh: bool,
}

impl Logins {
    pub fn open(folder: &Path, settings: &DeviceLogin) -> io::Result<Self> {
        let file = folder.join(FILE);
        Ok(Self { settings: settings.clone(), known: Mutex::new(stored::read(&file)?), file })
    }

    pub fn concern(&self, destination: &Destination) -> bool {
        self.come_from(destination) || self.recipients().any(|host| host.covers(destination))
    }

    pub fn come_from(&self, destination: &Destination) -> bool {
        let names = [destination.host.to_string(), destination.to_string()];
        let matches = |pattern: &String, name: &String| match pattern.split_once('*') {
            Some((head, tail)) => {
                let region = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
                region.is_some_and(|region| !region.contains('.'))
            }
            None => pattern == name,
        };
        self.settings.issuers.iter().any(|pattern| names.iter().any(|name| matches(pattern, name)))
    }

    pub fn pairs(&self, destination: &Destination, is_encrypted: bool) -> Vec<Pair> {
        let takes_access = self.recipients().any(|host| host.takes(destination, is_encrypted));
        let known = lock(&self.known);
        let pair = |token: &Option<Token>, may_leave| {
            let Token { stand_in, secret } = token.clone()?;
            Some(Pair { stand_in, secret, may_leave })
        };
        // A refresh token belongs in no header.
        let both = |login: &Login| [pair(&login.access, takes_access), pair(&login.refresh, false)];
        known.iter().flat_map(both).flatten().collect()
    }

    /// Gives the body to send on. A refresh token goes only to the host that issued it.
    pub fn send(
        &self,
        destination: &Destination,
        path: &str,
        mut body: Vec<u8>,
        is_encrypted: bool,
    ) -> (TokenRequest, Vec<u8>) {
        let mut fields: Map<String, Value> = serde_json::from_slice(&body).unwrap_or_default();
        let mut request = TokenRequest {
            issuer: destination.to_string(),
            client: fields.get("clientId").and_then(Value::as_str).unwrap_or_default().into(),
            is_for_tokens: path.ends_with("/token"),
            is_refresh: false,
        };
        let known = lock(&self.known);
        let token =
            known.iter().find(|login| request.is_about(login)).and_then(|it| it.refresh.as_ref());
        if let Some((token, field)) = token.zip(fields.get_mut(REFRESH))
            && *field == *token.stand_in
            && request.is_for_tokens
            && (is_encrypted || destination.is_loopback())
        {
            *field = token.secret.expose().into();
            request.is_refresh = true;
            body = Value::Object(fields).to_string().into_bytes();
        }
        (request, body)
    }

    /// Gives the body to pass back. Any reply is searched, for a path can be spelled in many ways.
    pub fn receive(
        &self,
        request: TokenRequest,
        is_success: bool,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, SwapError> {
        let mut fields: Map<String, Value> = serde_json::from_slice(&body).unwrap_or_default();
        if ![ACCESS, REFRESH, IDENTITY].iter().any(|name| fields.contains_key(*name)) {
            // Tokens in a form that we do not know must not reach the sandbox.
            return if request.is_for_tokens && is_success {
                Err(SwapError::Login)
            } else {
                Ok(body)
            };
        }
        let mut known = lock(&self.known);
        let earlier = known.iter().find(|it| request.is_refresh && request.is_about(it)).cloned();
        let (access, refresh) = earlier.map_or((None, None), |it| (it.access, it.refresh));
        let (access, refresh) =
            (keep(&mut fields, ACCESS, access), keep(&mut fields, REFRESH, refresh));
        keep(&mut fields, IDENTITY, None);

        known.retain(|login| !request.is_about(login));
        known.truncate(MAX_LOGINS - 1);
        known.insert(0, Login { issuer: request.issuer, client: request.client, access, refresh });
        // The issuer may have retired the old refresh token, so this is the only copy.
        let draft = stored::draft(&self.file, &*known)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.file).map_err(io::Error::from)?;
        Ok(Value::Object(fields).to_string().into_bytes())
    }

    fn recipients(&self) -> impl Iterator<Item = Recipient> {
        self.settings.hosts.iter().cloned().map(Recipient::from)
    }
}

impl TokenRequest {
    fn is_about(&self, login: &Login) -> bool {
        login.issuer == self.issuer && login.client == self.client
    }
}

/// Takes a token out of a reply, and leaves its stand-in. A reply without it leaves `earlier` valid.
fn keep(fields: &mut Map<String, Value>, name: &str, earlier: Option<Token>) -> Option<Token> {
    let Some(Value::String(field)) = fields.get_mut(name) else { return earlier };
    let stand_in = earlier.map_or_else(|| derive(field, STAND_IN_BYTES), |it| it.stand_in);
    Some(Token { secret: Secret(std::mem::replace(field, stand_in.clone())), stand_in })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::Manifest;
    use crate::home::Home;

    #[test]
    fn kiros_issuers_are_the_oidc_hosts_of_every_partition() {
        let folder = tempfile::tempdir().unwrap();
        let kiro = Manifest::load(&Home::open(folder.path()).unwrap(), "kiro").unwrap();
        let logins = Logins::open(folder.path(), &kiro.device_login.unwrap()).unwrap();
        let issues = |host: &str| logins.come_from(&Destination::parse(host, 443).unwrap());
        for (region, usual, dual_stack) in [
            ("eu-west-1", "amazonaws.com", "api.aws"),
            ("us-gov-west-1", "amazonaws.com", "api.aws"),
            ("cn-north-1", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu", "api.amazonwebservices.eu"),
            ("us-iso-east-1", "c2s.ic.gov", "api.aws.ic.gov"),
            ("us-isob-east-1", "sc2s.sgov.gov", "api.aws.scloud"),
            ("eu-isoe-west-1", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
            ("us-isof-south-1", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
        ] {
            for domain in [usual, dual_stack] {
                assert!(issues(&format!("oidc.{region}.{domain}")), "{domain}");
                assert!(issues(&format!("oidc-fips.{region}.{domain}")), "{domain}");
                assert!(!issues(&format!("oidc.eks.{region}.{domain}")), "{domain}");
                assert!(!issues(&format!("oidc.{region}.{domain}.example")), "{domain}");
            }
        }
    }
}
