//! Settles a sandbox's network at its start: stand-ins, roots and mirrors.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use launchers::layout::{BIN_DIR, GUEST_NAME, PROXY_PORT};
use launchers::wire::handover::MAX_HOST_PORTS;

use super::lifecycle::Context;
use super::toolchains::Toolchains;
use super::{Folder, Record};
use crate::egress::credentials::{Authority, CredentialError, Recipient, Secret};
use crate::egress::roots::{self, Roots};
use crate::egress::{Allowed, Approved, Destination, Outbound, Private, Programs, ProxySettings};
use crate::harness::Manifest;
use crate::home::Home;
use crate::image::Base;
use crate::indexes::{Admitted, Index, Learned, mirrors_in};
use crate::policy::{Admits, Capability, Decisions, Effect, PolicyError, RuleSpec};

/// Completes the record. `earlier` is the sandbox's folder when it starts again with its stored
/// options, and so with its stored secrets.
pub fn settle(
    record: &mut Record,
    manifest: &Manifest,
    earlier: Option<&Folder>,
) -> miette::Result<()> {
    let private = earlier.map(|folder| Private::read(folder.path())).transpose();
    let stored = private.map_err(super::SandboxError::from)?.unwrap_or_default().secrets;
    add_credentials(record, manifest, &stored)?;

    let Record { options, resolved, .. } = record;
    let access = &mut resolved.network;
    access.login = manifest.device_login.clone().filter(|_| !options.login_inside);
    if let Some(login) = access.login.as_mut().filter(|login| login.hosts.is_empty()) {
        login.hosts = manifest.service_hosts.clone();
    }
    if resolved.admits != Admits::Service {
        resolved.mirrors = mirrors(&resolved.toolchains);
    }

    access.ssh_agent = std::env::var("SSH_AUTH_SOCK").ok();
    let ssh = format!("{BIN_DIR}/{GUEST_NAME} {}", launchers::ssh::ROLE);
    access.env.extend([("GIT_SSH_COMMAND".into(), ssh), ("GIT_SSH_VARIANT".into(), "ssh".into())]);

    access.roots = Roots::from_env();
    let is_enough = resolved.base == Base::Host && !access.intercepts();
    let file = access.roots.shared_file().filter(|_| is_enough).unwrap_or(roots::BUNDLE).to_owned();
    if access.intercepts() || access.roots != Roots::default() {
        access.env.extend(roots::VARIABLES.map(|name| (name.into(), file.clone())));
    }

    // Clients go round a proxy for loopback addresses, so these are there as host ports.
    let mirrors = resolved.mirrors.iter().filter_map(|index| index.host());
    let needed = access.credentials.hosts().cloned().chain(mirrors);
    options.host_ports.extend(needed.filter_map(|host| host.loopback_port()));
    options.host_ports.retain(|&port| port != PROXY_PORT);
    options.host_ports.sort_unstable();
    options.host_ports.dedup();
    miette::ensure!(
        options.host_ports.len() <= MAX_HOST_PORTS,
        "the limit is {MAX_HOST_PORTS} host ports"
    );
    Ok(super::published::check(options)?)
}

fn add_credentials(
    Record { options, resolved, .. }: &mut Record,
    manifest: &Manifest,
    stored: &BTreeMap<String, Secret>,
) -> Result<(), CredentialError> {
    let mut bindings = options.credentials.clone();
    let mut values = BTreeMap::new();
    let key = manifest.key.as_ref();
    for name in bindings.keys().chain(key.map(|key| &key.variable)) {
        let kept = stored.get(name).map(|secret| secret.expose().to_owned());
        let is_new = kept.is_none();
        let given = options.env.remove(name).or(kept);
        let own = || std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let Some(value) = given.or_else(own).filter(|value| !value.is_empty()) else { continue };
        if is_new && key.is_some_and(|key| key.variable == *name) {
            // A key that is meant for a company's gateway must not go to the vendor.
            let variable = manifest.model.url_variable.iter();
            for (name, url) in variable.filter_map(|it| Some((it, std::env::var(it).ok()?))) {
                options.env.entry(name.clone()).or_insert(without_login(url));
            }
        }
        values.entry(name.clone()).or_insert(value);
    }
    resolved.model_hosts = manifest.model.hosts_with(&options.env);
    let ports: Vec<_> = resolved.model_hosts.iter().filter_map(Allowed::loopback_port).collect();
    let as_host_port = |port| Allowed::exactly(&Destination::on_loopback(port));
    resolved.model_hosts.extend(ports.into_iter().map(as_host_port));

    if let Some(key) = key.filter(|key| values.contains_key(&key.variable)) {
        let url = manifest.model.url_variable.as_ref().and_then(|name| options.env.get(name));
        let usual = if key.hosts.is_empty() { &manifest.service_hosts } else { &key.hosts };
        let unusable =
            |_| CredentialError::NoAddress(manifest.model.url_variable.clone().unwrap_or_default());
        let hosts = match url.map(|url| url.trim()).filter(|url| !url.is_empty()) {
            Some(url) => vec![url.parse::<Recipient>().map_err(unusable)?],
            None => usual.iter().cloned().map(Recipient::from).collect(),
        };
        bindings.entry(key.variable.clone()).or_default().extend(hosts);
    }
    let access = &mut resolved.network;
    for (name, hosts) in bindings {
        let secret = values.get(&name).map_or("", String::as_str);
        let stand_in = access.credentials.stand_in(&name, secret, hosts)?;
        access.env.insert(name, stand_in);
    }
    Ok(())
}

fn without_login(text: String) -> String {
    match url::Url::parse(&text) {
        Ok(mut url) if url.authority().contains('@') => {
            let _ = (url.set_username(""), url.set_password(None));
            url.into()
        }
        _ => text,
    }
}

/// Stores what the gateway needs and the record must not hold, and ends the last run's approvals.
pub(super) fn hand_over(folder: &Folder, record: &Record) -> io::Result<()> {
    Approved::forget(folder.path())?;
    let secrets = record.resolved.network.credentials.secrets();
    Private { secrets, proxy: ProxySettings::from_env() }.write(folder.path())
}

/// The roots that the sandbox's tools trust, unless the system's own file is enough.
pub(super) fn roots_file(home: &Home, record: &Record) -> io::Result<Option<(PathBuf, String)>> {
    let access = &record.resolved.network;
    if !access.env.values().any(|value| value == roots::BUNDLE) {
        return Ok(None);
    }
    let ours = access.intercepts().then(|| Authority::certificate(home)).transpose()?;
    Ok(Some((roots::BUNDLE.into(), ours.unwrap_or_default() + &access.roots.pem())))
}

fn mirrors(Toolchains { env, files, .. }: &Toolchains) -> Vec<Index> {
    let in_files = files.iter().flat_map(|(path, text)| mirrors_in(&path.to_string_lossy(), text));
    in_files.chain(env.iter().flat_map(|(name, value)| mirrors_in(name, value))).collect()
}

/// Admits or blocks a host for every sandbox.
pub fn decide(home: &Home, entry: &Allowed, effect: Effect) -> Result<(), PolicyError> {
    let rule = RuleSpec::new(Capability::SandboxNetwork.name(), &entry.to_string(), effect);
    Decisions::decide(home, rule).map(drop)
}

/// The user's programs that no sandbox's agent could have written.
pub fn programs(home: &Home) -> Programs {
    let folders = Folder::all(home).unwrap_or_default();
    let projects = folders.iter().filter_map(|folder| Some(folder.read().ok()?.project));
    Programs::outside(projects.chain([home.root().into()]).collect())
}

/// Forgets what was learned about package indexes, and learns it now.
pub fn learn_indexes(context: Context) -> io::Result<Vec<Admitted>> {
    let home = context.home;
    let settings = Toolchains::discover(context, home.root(), &Base::Pinned);
    let mirrors = mirrors(&settings.map_err(io::Error::other)?);
    let outbound = Arc::new(Outbound::new(ProxySettings::from_env(), Roots::from_env()));
    let mut learned = Learned::default();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        learned.learn_defaults(programs(home), &outbound).await;
        learned.learn_downloads(&mirrors, &outbound).await;
    });
    learned.write(home)?;
    Ok(learned.admitted(&mirrors))
}
