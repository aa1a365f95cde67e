//! The credentials that `docker login` stored for a registry.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::Deserialize;

use super::FetchError;
use super::http::basic;
use crate::image::{Note, Reference};
use crate::yaml;

/// The name under which Docker keeps its own registry's credentials.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    auths: BTreeMap<String, Entry>,
    creds_store: Option<String>,
    cred_helpers: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Entry {
    /// `USER:PASSWORD` in base64.
    auth: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// The value of an `Authorization` header, if the user has signed in to `registry`.
pub fn authorization(registry: &str, note: Note) -> Result<Option<String>, FetchError> {
    let Some(config) = read_config()? else { return Ok(None) };
    let server = if registry == Reference::DOCKER_HUB { DOCKER_HUB_SERVER } else { registry };
    let helper = config.cred_helpers.get(server).or(config.creds_store.as_ref());
    if let Some(helper) = helper.filter(|helper| !helper.is_empty()) {
        let program = format!("docker-credential-{helper}");
        match ask_helper(&program, server) {
            Ok(Some(answer)) => {
                return Ok(Some(basic(format!("{}:{}", answer.username, answer.secret))));
            }
            Ok(None) => {}
            // A public image needs no credentials, so the pull goes on.
            Err(error) => note(&format!("cannot run {program}: {error}")),
        }
    }
    let entries = config.auths.iter().filter(|(name, _)| host(name) == host(server));
    let login =
        entries.filter_map(|(_, entry)| entry.auth.as_ref()).find(|login| !login.is_empty());
    Ok(login.map(|login| format!("Basic {login}")))
}

fn read_config() -> Result<Option<Config>, FetchError> {
    let chosen = std::env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty());
    let folder = chosen.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let Some(file) = folder.map(|folder| folder.join("config.json")) else { return Ok(None) };
    let failed = |source| FetchError::DockerConfig { file: file.clone(), source };
    let text = yaml::read_text(&file).map_err(|error| failed(error.into()))?.unwrap_or_default();
    let text = Some(text.trim_start_matches('\u{feff}')).filter(|text| !text.trim().is_empty());
    // The parser's own message could quote a password.
    let invalid =
        |error: serde_json::Error| failed(format!("line {} is not valid", error.line()).into());
    text.map(|text| serde_json::from_str(text).map_err(invalid)).transpose()
}

/// A helper that has nothing for `server` says so in plain text.
fn ask_helper(program: &str, server: &str) -> std::io::Result<Option<HelperAnswer>> {
    let mut helper = Command::new(program);
    helper.arg("get").current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut helper = helper.stderr(Stdio::null()).spawn()?;
    // A helper may answer without reading the question.
    let _ = helper.stdin.take().map(|mut stdin| stdin.write_all(server.as_bytes()));
    Ok(serde_json::from_slice(&helper.wait_with_output()?.stdout).ok())
}

/// Older entries are whole addresses.
fn host(server: &str) -> &str {
    let rest = server.split_once("://").map_or(server, |(_, rest)| rest);
    rest.split_once('/').map_or(rest, |(host, _)| host)
}
