//! DefenseClaw builds agent images, runs them in sandboxes, and judges what the agents do.

pub mod acp;
pub mod audit;
pub mod cli;
pub mod config;
pub mod connector;
pub mod digest;
pub mod egress;
pub mod enterprise;
pub mod gateway;
pub mod han;
pub mod harness;
pub mod home;
pub mod host_path;
pub mod image;
pub mod indexes;
pub mod policy;
pub mod sandbox;
pub mod socket;
pub mod syntax;
pub mod text;
pub mod workspace;
pub mod yaml;
