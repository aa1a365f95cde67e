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
/// Holds `auths` that beat the file's. CI systems set it.
const CONFIG_VARIABLE: &str = "DOCKER_AUTH_CONFIG";
/// A helper gives this as the user of an identity token.
const TOKEN_USER: &str = "<token>";

pub enum Login {
    /// The value of an `Authorization` header.
    Basic(String),
    /// An OAuth refresh token, for the registry's token service.
    IdentityToken(String),
    /// For the registry itself.
    RegistryToken(String),
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    auths: Option<BTreeMap<String, Entry>>,
    creds_store: Option<String>,
    cred_helpers: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Entry {
    /// `USER:PASSWORD` in base64.
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

impl Login {
    pub fn into_basic(self) -> Option<String> {
        if let Self::Basic(header) = self { Some(header) } else { None }
    }

    fn of_user(name: &str, password: &str) -> Self {
        Self::Basic(basic(format!("{name}:{password}")))
    }
}

/// `None` unless the user has signed in to `registry`.
pub fn find(registry: &str, note: Note) -> Result<Option<Login>, FetchError> {
    let server = if registry == Reference::DOCKER_HUB { DOCKER_HUB_SERVER } else { registry };
    if let Some(text) = std::env::var(CONFIG_VARIABLE).ok().filter(|text| !text.is_empty()) {
        match serde_json::from_str::<Config>(&text).map(|config| config.login_at(server)) {
            Ok(None) => {}
            Ok(login) => return Ok(login),
            Err(_) => note(&format!("{CONFIG_VARIABLE} is not valid, and is left out")),
        }
    }
    let config = read_config()?.unwrap_or_default();
    let own_helper = config.cred_helpers.as_ref().and_then(|helpers| helpers.get(server));
    if let Some(helper) = own_helper.or(config.creds_store.as_ref()).filter(|it| !it.is_empty()) {
        let program = format!("docker-credential-{helper}");
        match ask_helper(&program, server) {
            Ok(Some(HelperAnswer { username, secret })) if username == TOKEN_USER => {
                return Ok(Some(Login::IdentityToken(secret)));
            }
            Ok(Some(HelperAnswer { username, secret })) if !secret.is_empty() => {
                return Ok(Some(Login::of_user(&username, &secret)));
            }
            Ok(_) => {}
            // A public image needs no credentials, so the pull goes on.
            Err(error) => note(&format!("cannot run {program}: {error}")),
        }
    }
    Ok(config.login_at(server))
}

impl Config {
    fn login_at(&self, server: &str) -> Option<Login> {
        let auths = self.auths.as_ref()?;
        let alike = auths.iter().filter(|(name, _)| host(name) == host(server));
        auths.get(server).into_iter().chain(alike.map(|(_, entry)| entry)).find_map(Entry::login)
    }
}

impl Entry {
    fn login(&self) -> Option<Login> {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        (given(&self.registrytoken).map(Login::RegistryToken))
            .or_else(|| given(&self.identitytoken).map(Login::IdentityToken))
            .or_else(|| given(&self.auth).map(|login| Login::Basic(format!("Basic {login}"))))
            .or_else(|| Some(Login::of_user(&given(&self.username)?, &given(&self.password)?)))
    }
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
