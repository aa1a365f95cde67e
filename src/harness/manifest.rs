//! Loads a harness's manifest: the built-in one, then its pinned release, then the user's file.

mod fields;
mod imports;
mod pin;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use launchers::launch::Launch;
use miette::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::fields::{Address, Architecture, Format, GlibcVersion, ImagePath, NpmPackage};
pub use self::imports::{Dialect, Imports, Mcp};
pub use self::pin::{Pin, PinnedArchive};
pub use self::source::{Archive, Archives, Origin, PinnedFile, Source, Unpack};
use crate::egress::Allowed;
use crate::egress::credentials::DeviceLogin;
use crate::home::Home;
use crate::text::closest;
use crate::yaml::{self, YamlError};

const BUILT_IN: [(&str, &str); 4] = [
    ("claudecode", include_str!("../../manifests/claudecode.yaml")),
    ("codex", include_str!("../../manifests/codex.yaml")),
    ("kiro", include_str!("../../manifests/kiro.yaml")),
    ("shell", include_str!("../../manifests/shell.yaml")),
];

const MAX_NAME_BYTES: usize = 64;

#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum ManifestError {
    #[error("there is no harness named `{name}`")]
    Unknown {
        name: String,
        #[help]
        choices: String,
    },
    #[error(transparent)]
    #[diagnostic(transparent)]
    Yaml(#[from] YamlError),
    #[error("{file} removes `{entry}`, which the built-in manifest does not have")]
    #[diagnostic(help("give that entry a value, or check its spelling and indentation"))]
    NothingToRemove { file: PathBuf, entry: String },
    #[error("{file} sets the version or the source `{source_name}`, so a pin would have no effect")]
    #[diagnostic(help("remove them from that file, or change the version there"))]
    PinOverridden { file: PathBuf, source_name: String },
}

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    pub name: String,
    pub title: String,
    pub version: Option<String>,
    /// Text files of the image, by their path in it.
    pub files: BTreeMap<String, String>,
    pub service_hosts: Vec<Allowed>,
    pub key: Option<Key>,
    pub device_login: Option<DeviceLogin>,
    /// They issue tokens that we cannot keep outside, so reaching them needs the user's consent.
    pub login_hosts: Vec<Allowed>,
    /// The agent calls them by itself and can do without, so the user is not asked about them.
    pub unasked_hosts: Vec<Allowed>,
    pub imports: Imports,
    pub model: Model,
    pub launch: Launch,
    pub check: Option<HookCheck>,
    /// What the image downloads. Each source becomes one layer.
    pub sources: BTreeMap<String, Source>,
    /// The oldest C library that the harness runs on.
    pub glibc: BTreeMap<Architecture, GlibcVersion>,
    pub releases: Option<Releases>,
}

/// The harness's API key, which a sandbox gets as a stand-in.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub variable: String,
    /// Without any, the service hosts. An address in [`Model::url_variable`] takes their place.
    #[serde(default)]
    pub hosts: Vec<Allowed>,
}

/// Where the agent's model is. Traffic there without hooks means that the agent runs unguarded.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub hosts: Vec<Allowed>,
    /// The variable with which a user points the agent at another address.
    pub url_variable: Option<String>,
}

impl Model {
    pub fn hosts_with(&self, env: &BTreeMap<String, String>) -> Vec<Allowed> {
        let chosen =
            || Allowed::of_url(&url::Url::parse(env.get(self.url_variable.as_ref()?)?).ok()?);
        self.hosts.iter().cloned().chain(chosen()).collect()
    }
}

/// A scripted session which shows that the harness obeys our hooks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HookCheck {
    pub env: BTreeMap<String, String>,
    pub home_files: BTreeMap<String, String>,
    pub project_files: BTreeMap<String, String>,
    pub events: Vec<String>,
}

/// Where the vendor lists its releases.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Releases {
    /// The source whose archives a pin replaces.
    pub source: String,
    /// Release manifests, tried in order. `{version}` stands for the version to pin.
    pub urls: Vec<String>,
}

/// One YAML file. What it leaves out stays as it was; an entry set to `null` is removed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: Format,
    title: Option<String>,
    version: Option<String>,
    glibc: Option<BTreeMap<Architecture, GlibcVersion>>,
    releases: Option<Releases>,
    sources: Option<BTreeMap<String, Option<Source>>>,
    files: Option<BTreeMap<ImagePath, Option<String>>>,
    service_hosts: Option<Vec<Allowed>>,
    key: Option<Key>,
    device_login: Option<DeviceLogin>,
    login_hosts: Option<Vec<Allowed>>,
    unasked_hosts: Option<Vec<Allowed>>,
    imports: Option<Imports>,
    model: Option<Model>,
    launch: Option<Launch>,
    check: Option<HookCheck>,
}

impl Manifest {
    pub fn load(home: &Home, name: &str) -> Result<Self, ManifestError> {
        let pin = if is_name(name) { Pin::read(home, name)? } else { None };
        Self::with_pin(home, name, pin)
    }

    /// As if `image pin` had never run, so that it can replace a pin that has become unreadable.
    pub fn unpinned(home: &Home, name: &str) -> Result<Self, ManifestError> {
        Self::with_pin(home, name, None)
    }

    fn with_pin(home: &Home, name: &str, pin: Option<Pin>) -> Result<Self, ManifestError> {
        let (mut manifest, users) = Self::before_overrides(home, name)?;
        if let Some(pin) = pin {
            pin.apply_to(&mut manifest);
        }
        let file = || user_file(home, name);
        let applied = manifest.apply(users);
        applied.map_err(|entry| ManifestError::NothingToRemove { file: file(), entry })?;
        Ok(manifest)
    }

    /// The built-in manifest, which is blank for a harness of the user's own, and the user's file.
    fn before_overrides(home: &Home, name: &str) -> Result<(Self, Document), ManifestError> {
        if !is_name(name) {
            return Err(unknown(home, name));
        }
        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name);
        let users = yaml::read::<Option<Document>>(&user_file(home, name))?;
        let mut manifest = Self { name: name.into(), title: name.into(), ..Self::default() };
        if let Some((_, text)) = built_in {
            let file = format!("manifests/{name}.yaml");
            let applied = manifest.apply(yaml::parse(&file, text)?);
            applied.map_err(|entry| ManifestError::NothingToRemove { file: file.into(), entry })?;
        } else if users.is_none() {
            return Err(unknown(home, name));
        }
        Ok((manifest, users.flatten().unwrap_or_default()))
    }

    /// Fails with the name of an entry that `document` removes and that is not there.
    fn apply(&mut self, document: Document) -> Result<(), String> {
        replace(&mut self.title, document.title);
        replace(&mut self.version, document.version.map(Some));
        replace(&mut self.glibc, document.glibc);
        replace(&mut self.releases, document.releases.map(Some));
        replace(&mut self.service_hosts, document.service_hosts);
        replace(&mut self.key, document.key.map(Some));
        replace(&mut self.device_login, document.device_login.map(Some));
        replace(&mut self.login_hosts, document.login_hosts);
        replace(&mut self.unasked_hosts, document.unasked_hosts);
        replace(&mut self.imports, document.imports);
        replace(&mut self.model, document.model);
        replace(&mut self.launch, document.launch);
        replace(&mut self.check, document.check.map(Some));
        merge(&mut self.sources, document.sources.unwrap_or_default())?;
        merge(&mut self.files, document.files.unwrap_or_default())
    }
}

fn replace<T>(section: &mut T, stated: Option<T>) {
    if let Some(value) = stated {
        *section = value;
    }
}

fn merge<T>(
    section: &mut BTreeMap<String, T>,
    stated: BTreeMap<impl Into<String>, Option<T>>,
) -> Result<(), String> {
    for (key, value) in stated {
        let key = key.into();
        match value {
            Some(value) => section.insert(key, value),
            None => Some(section.remove(&key).ok_or(key)?),
        };
    }
    Ok(())
}

/// A name is part of file names, on the host and in the image.
fn is_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    name.len() <= MAX_NAME_BYTES && name.split(['-', '_']).all(is_word)
}

fn user_file(home: &Home, name: &str) -> PathBuf {
    home.manifests().join(format!("{name}.yaml"))
}

fn unknown(home: &Home, name: &str) -> ManifestError {
    let files = std::fs::read_dir(home.manifests()).into_iter().flatten().flatten();
    let users =
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".yaml")?.into()));
    let names = users.chain(BUILT_IN.map(|(name, _)| String::from(name)));
    let names: BTreeSet<String> = names.filter(|name| is_name(name)).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let guess =
        closest(name, names.iter().copied()).map(|near| format!("did you mean `{near}`?\n"));
    let choices = format!("{}the harnesses are {}", guess.unwrap_or_default(), names.join(", "));
    ManifestError::Unknown { name: name.into(), choices }
}
