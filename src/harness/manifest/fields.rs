//! Values that are checked while they are parsed, so that a bad one is reported with its line.

use std::fmt;
use std::path::Path;

use launchers::layout::{BIN_DIR, GUEST_NAME, HOOK_NAME, INSTALL_DIR, LAUNCH_FILE};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

/// The version of a file's format, of which there is one so far.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Format;

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        let unknown = || format!("this version of defenseclaw reads format 1, not {number}");
        (number == 1).then_some(Self).ok_or_else(unknown)
    }
}

impl From<Format> for u32 {
    fn from(_: Format) -> Self {
        1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    X86_64,
    Aarch64,
    Any,
}

impl Architecture {
    /// This machine's entry in a section that is keyed by architecture.
    pub fn choose<T>(section: &std::collections::BTreeMap<Self, T>) -> Option<&T> {
        let ours = match std::env::consts::ARCH {
            "x86_64" => Self::X86_64,
            "aarch64" => Self::Aarch64,
            _ => Self::Any,
        };
        section.get(&ours).or_else(|| section.get(&Self::Any))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct GlibcVersion(u32, u32);

impl TryFrom<String> for GlibcVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut numbers = text.trim().split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!("`{text}` is not a glibc version such as 2.34")),
        }
    }
}

impl fmt::Display for GlibcVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// An absolute path at which a harness may put a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ImagePath(String);

impl TryFrom<String> for ImagePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_plain = |part: &str| {
            !matches!(part, "" | "." | "..") && !part.starts_with(".wh.") && !part.contains('\0')
        };
        let rest =
            [INSTALL_DIR, "/etc"].iter().find_map(|top| text.strip_prefix(top)?.strip_prefix('/'));
        if !rest.is_some_and(|rest| rest.split('/').all(is_plain)) {
            return Err(format!("`{text}` is not a plain path beneath {INSTALL_DIR} or /etc"));
        }
        let bin = Path::new(BIN_DIR);
        let ours = [
            bin.join(GUEST_NAME),
            bin.join(HOOK_NAME),
            LAUNCH_FILE.into(),
            launchers::layout::ACCOUNT_SHELL.into(),
        ];
        if ours.iter().any(|path| Path::new(&text).starts_with(path)) {
            return Err(format!("`{text}` is taken by a file of the guest"));
        }
        Ok(Self(text))
    }
}

impl From<ImagePath> for String {
    fn from(path: ImagePath) -> Self {
        path.0
    }
}

impl AsRef<Path> for ImagePath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// An `https` or `http` address.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(pub Url);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
        // The text is not repeated, as it may hold a password.
        url.map(Self)
            .ok_or_else(|| "expected an address that starts with https:// or http://".into())
    }
}

/// Without the password and the query, which may be secret.
impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let server_and_path = &self.0[Position::BeforeHost..Position::AfterPath];
        write!(formatter, "{}://{server_and_path}", self.0.scheme())
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.into()
    }
}

/// `NAME@VERSION`, where the name may have a scope.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct NpmPackage {
    pub name: String,
    pub version: String,
}

impl NpmPackage {
    /// The scope, with its `@`, and the rest of the name.
    pub fn split_name(&self) -> (Option<&str>, &str) {
        self.name.split_once('/').map_or((None, &self.name), |(scope, rest)| (Some(scope), rest))
    }
}

impl TryFrom<String> for NpmPackage {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric())
                && word.chars().all(|next| next.is_ascii_alphanumeric() || "-_.+".contains(next))
        };
        let is_valid = |package: &Self| {
            let (scope, name) = package.split_name();
            scope.is_none_or(|scope| scope.strip_prefix('@').is_some_and(is_word))
                && is_word(name)
                && is_word(&package.version)
        };
        text.rsplit_once('@')
            .map(|(name, version)| Self { name: name.into(), version: version.into() })
            .filter(is_valid)
            .ok_or_else(|| {
                format!("`{text}` is not a package and version such as @scope/name@1.2.3")
            })
    }
}

impl fmt::Display for NpmPackage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.version)
    }
}
