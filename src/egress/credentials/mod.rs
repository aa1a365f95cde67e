//! Keeps secrets outside a sandbox. It holds stand-ins, which the proxy swaps for the real values in
//! requests to the hosts that they are bound to, and nowhere else.

mod authority;
mod echo;
mod login;
mod vault;
pub(super) mod websocket;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

pub use authority::Authority;
pub(super) use echo::Echoes;
pub use login::DeviceLogin;
use miette::Diagnostic;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub(super) use vault::{SwapError, Vault};

use super::{Allowed, Destination};

const PREFIX: &str = "dcstandin";
/// Long enough to occur in no header by chance.
const MIN_STAND_IN_BYTES: usize = 20;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum CredentialError {
    #[error("{0} has no value here, so there is nothing for a stand-in to stand for")]
    #[diagnostic(help("export {0} in the shell that starts the sandbox"))]
    Unset(String),
    #[error("the value of {0} has a line break or a control character, which no header can carry")]
    #[diagnostic(help("a stand-in works only for a secret that is sent in a request's headers"))]
    NotForHeaders(String),
    #[error("{0} is not a URL, so it is not known where the key should go")]
    #[diagnostic(help("write it as https://HOST/PATH, or unset it"))]
    NoAddress(String),
}

/// A real value. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret")
    }
}

/// A host that gets a secret: `HOST[:PORT]`, or a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Recipient {
    pub host: Allowed,
    /// It was named by an `http://` URL, so the secret may go there unencrypted.
    takes_plain: bool,
}

impl Recipient {
    fn covers(&self, destination: &Destination) -> bool {
        // A host port is one destination under both names of the loopback address.
        self.host.reach(destination).is_some()
            || destination.is_loopback() && self.host.loopback_port() == Some(destination.port)
    }

    fn takes(&self, destination: &Destination, is_encrypted: bool) -> bool {
        self.covers(destination) && (is_encrypted || self.takes_plain || destination.is_loopback())
    }
}

impl From<Allowed> for Recipient {
    fn from(host: Allowed) -> Self {
        Self { host, takes_plain: false }
    }
}

impl FromStr for Recipient {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") {
            return text.parse::<Allowed>().map(Self::from).map_err(|error| error.to_string());
        }
        let url = url::Url::parse(text).map_err(|error| error.to_string())?;
        let host = Allowed::of_url(&url).ok_or("the URL names no host and port")?;
        Ok(Self { host, takes_plain: matches!(url.scheme(), "http" | "ws") })
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}", if self.takes_plain { "http://" } else { "" }, self.host)
    }
}

impl TryFrom<String> for Recipient {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> Self {
        recipient.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Credential {
    pub label: String,
    pub stand_in: String,
    pub hosts: Vec<Recipient>,
    /// Only in the command that starts the sandbox, which stores it apart from the record.
    #[serde(skip)]
    secret: Secret,
}

/// The secrets of one start of a sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials(Vec<Credential>);

impl Credentials {
    /// Binds `secret` to `hosts`, which admits them, and gives the text to put in the sandbox.
    /// `label` names the secret to the user, and gives it the same stand-in at each start.
    pub fn stand_in(
        &mut self,
        label: &str,
        secret: &str,
        hosts: impl IntoIterator<Item = Recipient>,
    ) -> Result<String, CredentialError> {
        // A value from a file often keeps its line ending.
        let secret = secret.trim();
        if secret.is_empty() {
            return Err(CredentialError::Unset(label.into()));
        }
        if secret.contains(char::is_control) {
            return Err(CredentialError::NotForHeaders(label.into()));
        }
        // Of the same length, so that swapping an echo back leaves a reply's length as it is.
        let stand_in = derive(label, secret.len().max(MIN_STAND_IN_BYTES));
        self.0.retain(|earlier| earlier.label != label);
        self.0.push(Credential {
            label: label.into(),
            stand_in: stand_in.clone(),
            hosts: hosts.into_iter().collect(),
            secret: Secret(secret.into()),
        });
        Ok(stand_in)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Credential> {
        self.0.iter()
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Allowed> {
        self.0.iter().flat_map(|credential| &credential.hosts).map(|recipient| &recipient.host)
    }

    pub fn secrets(&self) -> BTreeMap<String, Secret> {
        self.0.iter().map(|it| (it.label.clone(), it.secret.clone())).collect()
    }
}

/// Letters and digits alone, so that no encoding changes it. It need not be hard to guess, since only
/// its own sandbox's connections are swapped.
fn derive(seed: &str, length: usize) -> String {
    let digits = hex::encode(Sha256::digest(seed));
    PREFIX.chars().chain(digits.chars().cycle()).take(length).collect()
}
