//! `sandbox setup`: does ahead of time what a first run would do, and lets the user settle it.

use std::collections::BTreeMap;

use miette::IntoDiagnostic;
use serde_json::json;

use crate::cli::output::{self, Format, note};
use crate::egress::{Allowed, DestinationError};
use crate::gateway::client as gateway;
use crate::harness::Manifest;
use crate::image::Base;
use crate::indexes::Admitted;
use crate::policy::Effect;
use crate::sandbox::lifecycle::Context;
use crate::sandbox::network;

#[derive(clap::Args)]
pub struct Setup {
    /// Build this harness's image now
    #[arg(long, value_name = "NAME")]
    harness: Vec<String>,
    /// Admit this host too, in every sandbox
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<Allowed>,
    /// Refuse this host in every sandbox, even if it is an index
    #[arg(long, value_name = "HOST[:PORT]")]
    block: Vec<Allowed>,
    /// Ask nothing
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(context: Context, args: Setup) -> miette::Result<()> {
    let manifests = args.harness.iter().map(|name| Manifest::load(context.home, name));
    let manifests = manifests.collect::<Result<Vec<_>, _>>()?;
    let indexes = settle_network(context, &args)?;
    let mut images = BTreeMap::new();
    for manifest in &manifests {
        images.insert(&manifest.name, context.image(manifest, &Base::default(), &[])?.digest);
        note(format_args!("{} is ready.", manifest.title));
    }
    if args.format.json {
        output::json(&json!({ "indexes": indexes, "images": images }))?;
    }
    Ok(())
}

fn settle_network(context: Context, args: &Setup) -> miette::Result<Vec<Admitted>> {
    let home = context.home;
    note("Asking npm, pip, cargo, Go and apt which package indexes they use");
    let indexes = network::learn_indexes(context).into_diagnostic()?;
    if !args.format.json {
        let rows =
            indexes.iter().map(|it| [it.tool.to_string(), it.host.to_string(), it.role.into()]);
        output::table(["TOOL", "ADMITTED HOST", "ROLE"], rows)?;
    }

    let (mut allow, mut block) = (args.allow.clone(), args.block.clone());
    if output::can_ask() && !args.yes && !args.format.json {
        allow.extend(ask_for_hosts(
            "Other hosts to admit, such as your git host (Enter for none):",
        )?);
        block.extend(ask_for_hosts("Hosts to refuse, from the list or not (Enter for none):")?);
    }
    for (hosts, effect, done) in
        [(allow, Effect::Allow, "Admitted"), (block, Effect::Deny, "Blocked")]
    {
        for host in hosts {
            network::decide(home, &host, effect)?;
            note(format_args!("{done} {host}."));
        }
    }
    gateway::reconsider(home)?;
    Ok(indexes)
}

fn ask_for_hosts(question: &str) -> miette::Result<Vec<Allowed>> {
    loop {
        let line = output::ask(question)?;
        match line.replace(',', " ").split_whitespace().map(str::parse).collect() {
            Ok(hosts) => return Ok(hosts),
            Err::<_, DestinationError>(error) => note(error),
        }
    }
}
