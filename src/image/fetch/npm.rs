//! Finds a package's archive in the registry that the user's npm would ask.

use std::process::{Command, Stdio};

use reqwest::StatusCode;
use url::Url;

use super::FetchError;
use super::http::{Call, Http, shown};
use super::npmrc::Npmrc;
use crate::harness::manifest::{Address, NpmPackage};
use crate::image::error::Result;
use crate::syntax::npmrc;

const MAX_METADATA_BYTES: u64 = 64 << 20;
const SHORT_METADATA: &str = "application/vnd.npm.install-v1+json, application/json";

/// Calls `fetch` with the request for the package's archive.
pub fn with_archive(
    http: &Http,
    package: &NpmPackage,
    fetch: impl Fn(&Call) -> Result<()>,
) -> Result<()> {
    let npmrc = Npmrc::load()?;
    let registry = registry(&npmrc, package)?;
    let signed = |url: Url| Call { authorization: npmrc.authorization(&url), ..Call::get(url) };
    let beneath = |path: String| {
        let mut url = registry.clone();
        url.set_path(&format!("{}/{path}", registry.path().trim_end_matches('/')));
        signed(url)
    };
    let NpmPackage { name, version } = package;

    // Nearly every registry keeps it here, which saves fetching the list of all versions.
    let usual = beneath(format!("{name}/-/{}-{version}.tgz", package.split_name().1));
    match fetch(&usual) {
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => {}
        result => return result,
    }
    let listing = Call { accept: Some(SHORT_METADATA.into()), ..beneath(name.replace('/', "%2f")) };
    let metadata = serde_json::from_slice(&http.read(&listing, MAX_METADATA_BYTES)?);
    let metadata: serde_json::Value = metadata.unwrap_or_default();
    let listed = metadata["versions"][version]["dist"]["tarball"].as_str();
    let url = listed.and_then(|url| url.parse().ok()).ok_or_else(|| FetchError::BadAnswer {
        address: shown(&listing.url),
        problem: format!("does not list version {version}"),
    })?;
    let mut archive = signed(url);
    if archive.url.origin() == registry.origin() {
        archive.authorization = archive.authorization.or(listing.authorization);
    }
    fetch(&archive)
}

fn registry(npmrc: &Npmrc, package: &NpmPackage) -> std::result::Result<Url, FetchError> {
    let failed = |problem| FetchError::NoNpmRegistry { package: package.to_string(), problem };
    let scoped = package.split_name().0.map(|scope| format!("{scope}:registry"));
    let settings: Vec<&str> = scoped.as_deref().into_iter().chain(["registry"]).collect();
    let configured = settings.iter().find_map(|name| npmrc.get(name)).map(String::from);
    let address = configured.or_else(|| ask_npm(&settings));
    let address = address.ok_or_else(|| failed("npm is not there to ask"))?;
    Ok(Address::try_from(address).map_err(|_| failed("the setting is not an address"))?.0)
}

/// Only npm knows its global file and its default.
fn ask_npm(settings: &[&str]) -> Option<String> {
    let mut npm = Command::new("npm");
    // Given several names, it answers with `name=value` lines.
    npm.args(["config", "get", "userconfig"]).args(settings).current_dir("/").stdin(Stdio::null());
    let output = npm.env("npm_config_update_notifier", "false").output().ok()?;
    let mut answers = npmrc::parse(&String::from_utf8(output.stdout).ok()?, |_| None);
    settings.iter().filter_map(|name| answers.remove(*name)).find(|value| value != "undefined")
}
