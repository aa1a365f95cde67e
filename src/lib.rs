//! DefenseClaw builds agent images, runs them in sandboxes, and judges what the agents do.

pub mod acp;
pub mod audit;
#[cfg_attr(windows, path = "cli/windows.rs")]
pub mod cli;
pub mod config;
pub mod connector;
pub mod digest;
#[cfg(unix)]
pub mod egress;
pub mod enterprise;
#[cfg(test)]
mod fuzzing;
#[cfg_attr(windows, path = "gateway/windows.rs")]
pub mod gateway;
pub mod han;
pub mod harness;
pub mod home;
#[cfg(unix)]
pub mod host_path;
#[cfg(unix)]
pub mod image;
#[cfg(unix)]
pub mod indexes;
pub mod policy;
#[cfg(unix)]
pub mod process;
#[cfg_attr(windows, path = "sandbox/windows.rs")]
pub mod sandbox;
#[cfg(unix)]
pub mod socket;
#[cfg(unix)]
pub mod syntax;
#[cfg(unix)]
mod tables;
pub mod text;
#[cfg(unix)]
pub mod workspace;
pub mod yaml;
