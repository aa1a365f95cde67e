//! The network's flags, `unblock` and `destinations`.

use std::collections::BTreeMap;

use indicatif::HumanBytes;
use miette::IntoDiagnostic;

use crate::cli::output::{self, Format, note};
use crate::egress::credentials::Recipient;
use crate::egress::{self, Allowed, Destination, DestinationError, traffic};
use crate::gateway::client as gateway;
use crate::home::Home;
use crate::policy::Admits;
use crate::policy::secrets::holds_secret;
use crate::sandbox::published::Published;
use crate::sandbox::{Folder, Name, Options, unblock};

#[derive(clap::Args)]
pub struct Flags {
    /// Put a stand-in for your variable NAME inside, and send the real value to HOST alone
    #[arg(long, value_name = "NAME=HOST[:PORT]", value_parser = credential)]
    credential: Vec<(String, Vec<Recipient>)>,
    /// Keep the harness's login in the sandbox, where the agent can read it
    #[arg(long)]
    login_inside: bool,
    /// Let git fetch and push over ssh at this host, as you. Your keys stay outside
    #[arg(long, value_name = "HOST[:PORT]", value_parser = ssh_host)]
    ssh: Vec<Allowed>,
    /// Make a server in the sandbox answer on this machine's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<Published>,
}

impl Flags {
    pub fn add_to(self, options: Options) -> Options {
        let mut credentials = BTreeMap::<_, Vec<_>>::new();
        for (name, hosts) in self.credential {
            credentials.entry(name).or_default().extend(hosts);
        }
        let (login_inside, ssh, published) = (self.login_inside, self.ssh, self.publish);
        Options { credentials, login_inside, ssh, published, ..options }
    }
}

#[derive(clap::Args)]
pub struct Unblock {
    /// HOST, *.DOMAIN or HOST:PORT. With a port, it may be a private one
    host: Allowed,
    /// For this running sandbox alone, until it stops
    #[arg(long, value_name = "NAME")]
    sandbox: Option<Name>,
    /// For every sandbox, from now on. This is the default
    #[arg(long, conflicts_with = "sandbox")]
    always: bool,
}

#[derive(clap::Args)]
pub struct Destinations {
    name: Name,
    #[command(flatten)]
    format: Format,
}

pub fn unblock(home: &Home, Unblock { host, sandbox, .. }: Unblock) -> miette::Result<()> {
    let pack = unblock::unblock(home, &host, sandbox.as_ref())?;
    match sandbox {
        Some(name) => note(format_args!("{name} can reach {host} until it stops.")),
        None if pack.network.admits == Admits::Service => note(format_args!(
            "Sandboxes can reach {host}, but not under the {} pack: for those, add --sandbox NAME.",
            pack.name
        )),
        None => note(format_args!("Sandboxes can reach {host}.")),
    }
    Ok(())
}

pub fn destinations(home: &Home, args: Destinations) -> miette::Result<()> {
    let folder = Folder::of(home, &args.name);
    folder.read()?;
    gateway::reconsider(home)?;
    let all = traffic::read(folder.path()).into_diagnostic()?;
    if args.format.json {
        return output::json(&all);
    }
    let rows = all.into_iter().map(|(name, totals)| {
        let [sent, received] = [totals.sent, totals.received].map(|n| HumanBytes(n).to_string());
        [name, totals.connections.to_string(), sent, received]
    });
    output::table(["DESTINATION", "CONNECTIONS", "SENT", "RECEIVED"], rows)
}

fn ssh_host(text: &str) -> Result<Allowed, DestinationError> {
    let host = text.rsplit_once('@').map_or(text, |(_, host)| host);
    Destination::parse(host, egress::ssh::PORT).map(|destination| Allowed::exactly(&destination))
}

fn credential(text: &str) -> Result<(String, Vec<Recipient>), String> {
    let (name, hosts) = text.split_once('=').ok_or("give a variable's name, `=`, and a host")?;
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("a variable's name has letters, digits and `_`".into());
    }
    // As one would write it for `--env`. It would be kept, and shown, as a host's name.
    if holds_secret(hosts) || std::env::var(name).is_ok_and(|value| value == hosts) {
        return Err(format!("give the host that is to get it. The value comes from your ${name}"));
    }
    Ok((name.into(), hosts.split(',').map(str::parse).collect::<Result<_, _>>()?))
}
