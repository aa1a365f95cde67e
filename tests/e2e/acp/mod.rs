//! The ACP guard.

mod editors;
mod frames;
mod sdk;

/// In two halves, so that a prompt which only lists them holds no secret.
const SECRET: [&str; 2] = ["AKIAIOSFO", "DNN7EXAMPLE"];
