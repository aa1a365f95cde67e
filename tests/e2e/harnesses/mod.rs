//! The real Claude Code and Codex, what they get of the user's, and their logins.

mod bypasses;
mod codex;
mod han;
mod imports;
mod logins;
mod setup;

use std::process::Command;

use serde_json::json;

use crate::support::claude::Model;
use crate::support::endpoint::Endpoint;
use crate::support::{self, World};

const KEY: &str = "the-real-key-of-the-user";

#[derive(Clone, Copy, PartialEq)]
enum Agent {
    Claude,
    Codex,
}

impl Agent {
    fn name(self) -> &'static str {
        if self == Self::Claude { "claudecode" } else { "codex" }
    }

    /// A model that runs these shell commands.
    fn model(self, commands: &[&str]) -> Endpoint {
        let commands = commands.iter();
        match self {
            Self::Claude => {
                Model::start(commands.map(|it| ("Bash", json!({ "command": it }))).collect()).into()
            }
            Self::Codex => {
                support::codex::model(commands.map(|it| support::codex::shell_call(it)).collect())
            }
        }
    }

    /// One task in the sandbox `box`, with the key and the model's address in the user's environment.
    fn task(self, world: &World, model: &Endpoint) -> Command {
        let vendor = if self == Self::Claude { "ANTHROPIC" } else { "OPENAI" };
        let mut command =
            world.online(&["sandbox", "run", self.name(), "--name", "box", "-p", "Go"]);
        command
            .env(format!("{vendor}_API_KEY"), KEY)
            .env(format!("{vendor}_BASE_URL"), model.url());
        command
    }
}

/// Runs a script in `box`, which is stopped before and after.
fn in_box(world: &World, script: &str) -> support::Outcome {
    world.sandbox("start box").succeeds();
    let outcome = world.exec(script);
    world.sandbox("stop box").succeeds();
    outcome
}
