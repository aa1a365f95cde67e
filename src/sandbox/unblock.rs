//! Lets sandboxes reach a host at once, unless a rule refuses it.

use std::sync::Arc;

use miette::IntoDiagnostic;

use super::{Folder, Name, network};
use crate::egress::{self, Allowed};
use crate::gateway::client as gateway;
use crate::home::Home;
use crate::policy::{Effect, Engine, Pack, Selection};

/// For one running sandbox, or else for all from now on. Gives the pack that it was judged under.
pub fn unblock(home: &Home, host: &Allowed, sandbox: Option<&Name>) -> miette::Result<Arc<Pack>> {
    let selection = match sandbox {
        Some(name) => Folder::of(home, name).read()?.resolved.policy,
        None => {
            network::decide(home, host, Effect::Allow)?;
            gateway::reconsider(home)?;
            Selection::preview(home, None, &std::env::current_dir().into_diagnostic()?)?.selection
        }
    };
    let policy = Engine::new(home).policy(&selection);
    let restriction = egress::restriction(&policy, &host.example());
    if let Some(verdict) = restriction.filter(|verdict| verdict.effect == Effect::Deny) {
        miette::bail!("{host} is still refused. {}", verdict.explanation());
    }
    if let Some(name) = sandbox {
        gateway::admit(home, name, host)?;
    }
    Ok(policy.pack.clone())
}
