//! The `openshell` command. It outlasts changes of the gateway's protocol, and knows how to sign in.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Host, Url};

use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::programs;

const WORKSPACE_VARIABLE: &str = "OPENSHELL_WORKSPACE";
const VERSION: &str = "0.1.";
/// Its last releases have the same commands.
const EARLY_VERSION: &str = "0.0.";
/// What it draws around its messages.
const ORNAMENTS: [&str; 5] = ["Error:", "×", "│", "├─▶", "╰─▶"];

/// The command, tied to one gateway.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cli {
    program: PathBuf,
    pub gateway: String,
    workspace: Option<String>,
    pub is_local: bool,
    /// It is from before 0.1.
    pub is_early: bool,
}

impl Cli {
    pub fn for_active_gateway() -> Result<Self> {
        let program =
            programs::find("openshell", "install OpenShell 0.1, and add a gateway to it")?;
        let printed = programs::output(Command::new(&program).arg("--version"))?;
        let printed = String::from_utf8_lossy(&printed);
        let version = printed.split_whitespace().nth(1).unwrap_or_default();
        let is_early = version.starts_with(EARLY_VERSION);
        if !is_early && !version.starts_with(VERSION) {
            return Err(DriverError::OpenshellVersion(version.into()));
        }

        let listed =
            programs::output(Command::new(&program).args(["gateway", "list", "-o", "json"]))?;
        let gateways = items(&listed, "gateways")?;
        let active =
            gateways.iter().find(|it| it["active"] == true).ok_or(DriverError::NoGateway)?;
        let endpoint = active["endpoint"].as_str().and_then(|text| Url::parse(text).ok());
        let is_loopback = endpoint.is_some_and(|url| match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        });
        Ok(Self {
            program,
            gateway: active["name"].as_str().ok_or(DriverError::NoGateway)?.into(),
            workspace: std::env::var(WORKSPACE_VARIABLE).ok(),
            is_local: is_loopback && active["is_remote"] != true,
            is_early,
        })
    }

    pub fn has_place_of(&self, other: &Self) -> bool {
        (&self.gateway, &self.workspace) == (&other.gateway, &other.workspace)
    }

    /// `openshell sandbox ARGUMENTS…`
    pub fn sandbox<S: AsRef<str>>(&self, arguments: &[S]) -> Result<Vec<u8>> {
        let arguments = arguments.iter().map(AsRef::as_ref);
        self.run(&["sandbox"].into_iter().chain(arguments).collect::<Vec<_>>())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut result =
            programs::output(self.tie(&mut Command::new(&self.program)).args(arguments));
        if let Err(DriverError::Program { complaint, .. }) = &mut result {
            let words = complaint.split_whitespace().filter(|word| !ORNAMENTS.contains(word));
            *complaint = words.collect::<Vec<_>>().join(" ");
        }
        result
    }

    /// Has the command, and any `openshell` that it starts, use our gateway.
    pub fn tie<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("OPENSHELL_GATEWAY", &self.gateway).env_remove("OPENSHELL_GATEWAY_ENDPOINT");
        command
            .env_remove(WORKSPACE_VARIABLE)
            .envs(self.workspace.iter().map(|it| (WORKSPACE_VARIABLE, it)))
    }

    /// The phase of the sandbox with this label. `get` would fail alike for one that is missing and
    /// for a gateway that is down.
    pub fn phase(&self, label: &str) -> Result<Option<String>> {
        let listed = self.sandbox(&["list", "--selector", label, "-o", "json"])?;
        let phase = |sandbox: &Value| sandbox["phase"].as_str().unwrap_or_default().to_owned();
        Ok(items(&listed, "sandboxes")?.first().map(phase))
    }
}

/// A list is an array in 0.0, and in 0.1 an object that holds one.
fn items(printed: &[u8], key: &str) -> Result<Vec<Value>> {
    let mut list: Value = serde_json::from_slice(printed)?;
    Ok(serde_json::from_value(list.get_mut(key).map(Value::take).unwrap_or(list))?)
}
