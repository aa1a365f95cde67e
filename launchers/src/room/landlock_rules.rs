//! A second fence around the files, on kernels that have Landlock.
//!
//! It repeats what the mounts say. It also does what they cannot: from Landlock 9 on, a socket that
//! a host process has put in the project cannot be connected to.

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use super::plan::Plan;
use crate::wire::Cover;

const NEWEST: ABI = ABI::V9;

/// Applies as much as the kernel knows.
pub fn apply(plan: &Plan, covers: &[Cover]) -> Result<(), RulesetError> {
    let everything = AccessFs::from_all(NEWEST);
    // Sockets made inside the sandbox need no right.
    let write = everything & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix);
    let writable = plan.mounts.iter().filter(|mount| mount.source.is_writable());
    let covers = covers.iter().filter(|cover| cover.writable);
    Ruleset::default()
        .handle_access(everything)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(writable.map(|mount| &mount.target), write))?
        .add_rules(path_beneath_rules(covers.map(|cover| &cover.target), write))?
        .restrict_self()
        .map(drop)
}
