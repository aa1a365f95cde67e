//! End-to-end tests, through the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stderr)]

#[macro_use]
mod support;

mod acp;
mod connector;
mod drivers;
mod enterprise;
mod faults;
mod han;
mod harnesses;
mod image;
mod network;
mod policy;
mod sandbox;
mod stored;
mod toolchains;
mod usage;
mod workspace;
