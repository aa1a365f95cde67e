//! Judges actions by rules in Kiro's permission format.
//!
//! An [`Action`] is first broken into the accesses that it makes: commands, files, hosts. A
//! [`Policy`] then matches rules against those, and is a pure function. The [`Engine`] keeps the
//! policy of each sandbox in step with the files that it came from.

mod access;
mod action;
mod braces;
mod capability;
mod decisions;
mod engine;
mod error;
pub mod files;
mod host;
mod judge;
mod load;
mod logins;
mod network;
mod overlap;
pub mod pack;
mod pattern;
mod places;
mod powershell;
mod reach;
mod rule;
pub mod secrets;
mod selection;
mod shell;
mod survey;
mod verdict;
mod watch;

pub use action::Action;
pub use capability::Capability;
pub use decisions::{Decisions, remember};
pub use engine::Engine;
pub use error::{Fault, PolicyError};
pub use host::Installed;
pub use judge::Policy;
pub use network::{Admits, NetworkSettings};
pub use pack::{Pack, Response};
pub use rule::{Rule, RuleSet, RuleSpec};
pub use secrets::redact;
pub use selection::{Prepared, Selection};
pub use verdict::{Effect, Source, Verdict};

#[cfg(test)]
mod tests;
