//! The `launch` section of a manifest. The image carries it as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// The agent and its fixed arguments. Empty when the harness runs the user's own command.
    pub command: Vec<String>,
    /// What `-p` adds, ahead of the prompt.
    pub prompt_args: Vec<String>,
    /// Arguments to add when a variable is set. `{}` stands for its value.
    pub args_if_set: BTreeMap<String, Vec<String>>,
    /// First arguments that select another command, such as `login`.
    pub subcommands: BTreeMap<String, Vec<String>>,
    /// Subcommands that leave a credential in the sandbox's home.
    pub logins: Vec<String>,
    /// Long flags that would take the agent away from our hooks.
    pub refused_flags: Vec<String>,
    pub trust: Option<Trust>,
    /// Variables to remove. A trailing `*` matches any ending.
    pub drop_env: Vec<String>,
    /// Exceptions to `drop_env`.
    pub keep_env: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub guard: Option<Guard>,
    pub home: HomeSetup,
}

/// How the agent's permission prompts are turned off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    /// Added unless the sandbox is safe, and removed if it is.
    pub flag: String,
    /// The flag's letter, which may stand in a cluster.
    pub short: Option<char>,
    /// Letters that take a value, so that the rest of their cluster is not flags.
    pub shorts_with_values: String,
    /// Other runs of arguments that turn the prompts off.
    pub synonyms: Vec<Vec<String>>,
}

/// The JSON file that registers our hooks. Without it the agent would run unguarded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    pub file: String,
    /// JSON pointers, and the text that each must hold.
    pub expect: BTreeMap<String, String>,
}

/// What the launcher does to the agent's home. Paths are relative to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HomeSetup {
    /// Files to write if they are missing.
    pub seed: BTreeMap<String, String>,
    /// Links into the read-only image, restored at each start.
    pub links: BTreeMap<String, String>,
    pub reset: Vec<Reset>,
}

/// A folder that is emptied at each start, so that one session cannot plant code for the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    pub folder: String,
    /// Entries that stay. A trailing `*` matches any ending.
    #[serde(default)]
    pub keep: Vec<String>,
}
