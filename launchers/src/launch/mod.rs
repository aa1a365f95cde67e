//! The launcher, which starts a harness the way that its manifest prescribes.

mod spec;

pub use spec::{Guard, HomeSetup, Launch, Reset, Trust};
