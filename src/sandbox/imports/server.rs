//! Rewrites one MCP server's definition for a sandbox, with stand-ins for its secrets.

use std::collections::BTreeMap;

use launchers::name_matches;
use serde::Deserialize;
use serde_json::{Value, json};

use super::secrets::Expanded;
use crate::egress::credentials::{CredentialError, Credentials, Recipient};
use crate::egress::{Allowed, roots};
use crate::harness::manifest::Dialect;
use crate::policy::Admits;
use crate::sandbox::{Options, Record};
use crate::yaml;

/// Settings that are copied as they are. Any other is dropped, for it might hold a secret.
const PLAIN: [&str; 8] = [
    "type",
    "cwd",
    "timeout",
    "startup_timeout_sec",
    "tool_timeout_sec",
    "disabledTools",
    "disabled_tools",
    "enabled_tools",
];

#[derive(Debug, thiserror::Error)]
pub enum LeftOut {
    #[error("its definition has neither a usable `command` nor a `url`")]
    Malformed,
    #[error(
        "a field of its definition is of the wrong kind: `args` is a list of texts, and `env` and `headers` are tables of them"
    )]
    Mistyped,
    #[error("it needs the variable {0}, which is not set")]
    Unset(String),
    #[error("its {0} seems to hold a secret, and a stand-in works only in a header")]
    Exposed(&'static str),
    #[error("it gets its headers from a program, which would need your secrets")]
    Helper,
    #[error(
        "the host that its {0} is for is not known. Name it with --credential {0}=HOST, or put the \
         real value inside with --env {0}"
    )]
    NoRecipient(String),
    #[error("it reaches {0}, which this sandbox may not without --{flag}", flag = grant(.0))]
    NotGranted(Allowed),
    #[error(transparent)]
    Credential(#[from] CredentialError),
}

/// Every dialect's fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Definition {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    env_vars: Vec<String>,
    url: Option<String>,
    #[serde(alias = "http_headers")]
    headers: BTreeMap<String, String>,
    env_http_headers: BTreeMap<String, String>,
    bearer_token_env_var: Option<String>,
    #[serde(rename = "headersHelper", alias = "http_headers_helper")]
    helper: Option<Value>,
}

/// Works on copies, so that a server that is left out leaves nothing behind.
struct Adapter<'a> {
    name: &'a str,
    /// The variables that the sandbox gets stand-ins for, even when `--env` gives their value.
    guarded: Vec<&'a str>,
    options: Options,
    credentials: Credentials,
    hosts: Vec<Allowed>,
    is_strict: bool,
}

pub fn adapt(
    record: &mut Record,
    dialect: Dialect,
    key_variable: Option<&str>,
    name: &str,
    written: &Value,
) -> Result<Value, LeftOut> {
    if !written.is_object() {
        return Err(LeftOut::Malformed);
    }
    // The parser's own message could quote a secret.
    let definition = Definition::deserialize(as_texts(written)).map_err(|_| LeftOut::Mistyped)?;
    let mut adapter = Adapter {
        name,
        guarded: record
            .options
            .credentials
            .keys()
            .map(String::as_str)
            .chain(key_variable)
            .collect(),
        options: record.options.clone(),
        credentials: record.resolved.network.credentials.clone(),
        hosts: Vec::new(),
        is_strict: record.resolved.admits == Admits::Service,
    };
    let is_local = definition.url.is_none();
    let mut server =
        if is_local { adapter.local(definition)? } else { adapter.remote(definition, dialect)? };
    for field in PLAIN.into_iter().filter(|field| !written[field].is_null()) {
        server[field] = written[field].clone();
    }
    if is_local && dialect == Dialect::Codex {
        // Codex starts a server with little more than `PATH`, and it would find no proxy.
        let proxies = record.settings().proxy_env().into_iter().map(|(name, _)| name);
        let toolchains = record.resolved.toolchains.env.keys().cloned();
        server["env_vars"] =
            proxies.chain(toolchains).chain(roots::VARIABLES.map(Into::into)).collect();
    }
    let Adapter { options, credentials, hosts, .. } = adapter;
    (record.options, record.resolved.network.credentials) = (options, credentials);
    record.resolved.imported.hosts.extend(hosts);
    Ok(server)
}

impl Adapter<'_> {
    fn remote(&mut self, mut definition: Definition, dialect: Dialect) -> Result<Value, LeftOut> {
        if definition.helper.is_some() {
            return Err(LeftOut::Helper);
        }
        let url = self.expand(&definition.url.unwrap_or_default())?;
        if url.is_secret_address() {
            return Err(LeftOut::Exposed("address"));
        }
        let recipient: Recipient = url.text.parse().map_err(|_| LeftOut::Malformed)?;
        self.reach(&recipient)?;

        let bearer = definition.bearer_token_env_var.map(|name| format!("Bearer ${{{name}}}"));
        definition.headers.extend(bearer.map(|value| ("Authorization".into(), value)));
        let from_env = definition
            .env_http_headers
            .into_iter()
            .filter(|(_, name)| self.variable(name).is_some());
        definition.headers.extend(from_env.map(|(header, name)| (header, format!("${{{name}}}"))));
        for (header, value) in &mut definition.headers {
            let expanded = self.expand(value)?;
            *value = expanded.text.clone();
            if expanded.is_secret_as(header) {
                // The scheme stays, so that an echo of the bare token is recognised too.
                let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
                let parts = expanded.text.split_once(' ').filter(|(word, _)| is_scheme(word));
                let parts = parts.filter(|_| header.eq_ignore_ascii_case("authorization"));
                let secret = parts.map_or(&*expanded.text, |(_, token)| token);
                let scheme = &expanded.text[..expanded.text.len() - secret.len()];
                *value =
                    scheme.to_owned() + &self.stand_in(header, secret, vec![recipient.clone()])?;
            }
        }
        Ok(json!({ "url": url.text, dialect.headers_key(): definition.headers }))
    }

    fn local(&mut self, mut definition: Definition) -> Result<Value, LeftOut> {
        let command = definition.command.ok_or(LeftOut::Malformed)?;
        let words: Vec<_> = [command].into_iter().chain(definition.args).collect();
        if self.expand(&words.join(" "))?.shows_secret() {
            return Err(LeftOut::Exposed("command line"));
        }
        let words = words.iter().map(|word| Ok(self.expand(word)?.text));
        let words = words.collect::<Result<Vec<_>, LeftOut>>()?;

        let passed = definition.env_vars.into_iter().filter(|name| self.variable(name).is_some());
        definition.env.extend(passed.map(|name| (name.clone(), format!("${{{name}}}"))));
        let (mut env, mut secrets) = (BTreeMap::new(), Vec::new());
        for (name, value) in definition.env {
            let value = self.expand(&value)?;
            match self.options.env.get(&name) {
                _ if self.guarded.contains(&&*name) => secrets.push((name, value.text)),
                // With `--env`, the user has put it in the sandbox already.
                Some(given) if value.is_secret_as(&name) => drop(env.insert(name, given.clone())),
                _ if value.is_secret_as(&name) => secrets.push((name, value.text)),
                _ => drop(env.insert(name, value.text)),
            }
        }
        for (name, secret) in secrets {
            let family = |name: &str| name.split('_').next().map(str::to_owned);
            let kin = env.iter().filter(|(other, _)| family(other) == family(&name));
            let addresses: Vec<_> = kin.filter_map(|(name, value)| address(name, value)).collect();
            let recipients = self.recipients(&name, &secret, &addresses)?;
            env.insert(name.clone(), self.stand_in(&name, &secret, recipients)?);
        }
        Ok(json!({ "command": words[0], "args": words[1..], "env": env }))
    }

    /// Those that the user named, or else that the server is pointed at, or else that are well known.
    fn recipients(
        &mut self,
        name: &str,
        secret: &str,
        addresses: &[Recipient],
    ) -> Result<Vec<Recipient>, LeftOut> {
        if let Some(named) = self.options.credentials.get(name).cloned() {
            // The flag needs a value, which only the definition may have.
            if self.variable(name).is_none() {
                self.options.env.insert(name.into(), secret.into());
            }
            return Ok(named);
        }
        let table = include_str!("../../../manifests/base/mcp-credentials.yaml");
        let known: BTreeMap<String, Vec<Recipient>> =
            yaml::parse("mcp-credentials.yaml", table).unwrap_or_default();
        let known = known.into_iter().find(|(pattern, _)| name_matches(pattern, name.as_bytes()));
        let recipients = match known {
            _ if !addresses.is_empty() => addresses.to_vec(),
            Some((_, hosts)) => hosts,
            None => return Err(LeftOut::NoRecipient(name.into())),
        };
        recipients.iter().try_for_each(|recipient| self.reach(recipient))?;
        Ok(recipients)
    }

    /// A server on this machine or its network acts outside the sandbox, for anything inside that
    /// connects to it. So does any server for a sandbox that is to reach its model alone.
    fn reach(&mut self, Recipient { host, .. }: &Recipient) -> Result<(), LeftOut> {
        let destination = host.example();
        let is_granted = match host.loopback_port() {
            Some(port) => self.options.host_ports.contains(&port),
            None => self.options.allow.iter().any(|allowed| allowed.reach(&destination).is_some()),
        };
        if (self.is_strict || !destination.may_be_public()) && !is_granted {
            return Err(LeftOut::NotGranted(host.clone()));
        }
        self.hosts.push(host.clone());
        Ok(())
    }

    fn stand_in(
        &mut self,
        field: &str,
        secret: &str,
        hosts: Vec<Recipient>,
    ) -> Result<String, LeftOut> {
        Ok(self.credentials.stand_in(
            &format!("{field} of the MCP server {}", self.name),
            secret,
            hosts,
        )?)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.options.env.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    fn expand(&self, written: &str) -> Result<Expanded, LeftOut> {
        Expanded::of(written, |name| self.variable(name), &self.guarded).map_err(LeftOut::Unset)
    }
}

/// People write a port or a switch without quotes, and `null` for what they do not need.
fn as_texts(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| (name.clone(), as_texts(value))).collect()
        }
        Value::Array(items) => items.iter().map(as_texts).collect(),
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        Value::String(_) | Value::Null => value.clone(),
    }
}

fn address(name: &str, value: &str) -> Option<Recipient> {
    let is_web = value.starts_with("https://") || value.starts_with("http://");
    (is_web || name.ends_with("_HOST")).then(|| value.parse().ok())?
}

fn grant(host: &Allowed) -> String {
    host.loopback_port().map_or_else(|| format!("allow {host}"), |port| format!("host-port {port}"))
}
