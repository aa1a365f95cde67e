//! DefenseClaw builds agent images, runs them in sandboxes, and judges what the agents do.

pub mod cli;
pub mod config;
pub mod digest;
pub mod harness;
pub mod home;
pub mod image;
pub mod policy;
pub mod text;
pub mod yaml;
