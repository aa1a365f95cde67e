//! A set of hooks, and its entries in each of the three forms that Kiro reads.

use serde::Serialize;
use serde_json::Value;

use crate::connector::edit::{Document, Malformed, member};

const HOOKS: &str = "/hooks";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "camelCase")]
pub enum Trigger {
    AgentSpawn,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
}

/// One hook. A tool hook matches every tool.
#[derive(Clone, Debug)]
pub struct Hook {
    pub trigger: Trigger,
    /// Also marks the entry as ours after someone has changed its command.
    pub description: String,
    /// For an agent file, which Kiro CLI 2.x runs, and `--v3` in part.
    pub agent_command: String,
    /// For the `.kiro/hooks` file, which the IDE and `--v3` run.
    pub file_command: String,
    pub timeout_seconds: u32,
}

/// Hooks that are installed and removed together, beside any other set.
pub struct HookSet {
    /// Names the set's `.kiro/hooks` file, and starts the names of its entries.
    pub name: &'static str,
    /// At most one for each trigger.
    pub hooks: Vec<Hook>,
    /// Recognises the set's commands, including those written for another path or by an old release.
    pub owns: fn(&str) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// `.kiro/hooks`: a list, whose matchers are regular expressions.
    File,
    /// An agent with a list for each trigger, whose matchers are globs.
    Agent,
    /// An agent after `/upgrade-agent`: one list, still with globs.
    Upgraded,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Agent {
        command: &'a str,
        matcher: &'a str,
        timeout_ms: u32,
        description: &'a str,
    },
    Listed {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        description: Option<&'a str>,
        trigger: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        matcher: Option<&'a str>,
        action: Action<'a>,
        timeout: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        enabled: Option<bool>,
    },
}

#[derive(Serialize)]
struct Action<'a> {
    r#type: &'a str,
    command: &'a str,
}

impl Trigger {
    /// Its name in a `.kiro/hooks` file, and the end of its entry's name there.
    fn in_file(self) -> (&'static str, &'static str) {
        match self {
            Self::AgentSpawn => ("SessionStart", "session-start"),
            Self::UserPromptSubmit => ("UserPromptSubmit", "user-prompt"),
            Self::PreToolUse => ("PreToolUse", "pre-tool"),
            Self::PostToolUse => ("PostToolUse", "post-tool"),
            Self::Stop => ("Stop", "stop"),
        }
    }
}

impl Form {
    pub fn of_agent(agent: &Document) -> Self {
        if agent.get(HOOKS).is_array() { Self::Upgraded } else { Self::Agent }
    }
}

impl HookSet {
    /// Leaves exactly one current entry for each hook, in the place of any that was there.
    pub(super) fn put(&self, document: &mut Document, form: Form) -> Result<(), Malformed> {
        let mut stale = self.find(document);
        for hook in &self.hooks {
            let entry = self.entry(hook, form);
            match stale.iter().position(|it| self.is_for(hook, document, it)) {
                Some(index) => document.set(&stale.remove(index), &entry)?,
                None if form == Form::Agent => {
                    document.push(&member(HOOKS, &hook.trigger.to_string()), &entry)?;
                }
                None => document.push(HOOKS, &entry)?,
            }
        }
        stale.iter().rev().try_for_each(|pointer| document.remove(pointer))
    }

    /// Brings the entries that are there up to date, and adds none.
    pub(super) fn mend(&self, document: &mut Document, form: Form) -> Result<(), Malformed> {
        for pointer in self.find(document) {
            let runs_hook = |hook: &&Hook| {
                self.is_for(hook, document, &pointer)
                    && command_of(document.get(&pointer)) == Some(&hook.agent_command)
            };
            if let Some(hook) = self.hooks.iter().find(runs_hook) {
                document.set(&pointer, &self.entry(hook, form))?;
            }
        }
        Ok(())
    }

    pub(super) fn take_out(&self, document: &mut Document) -> Result<(), Malformed> {
        self.find(document).iter().rev().try_for_each(|pointer| document.remove(pointer))
    }

    /// The JSON Pointers of the set's entries, in order within each list.
    pub(super) fn find(&self, document: &Document) -> Vec<String> {
        let lists = match document.get(HOOKS) {
            Value::Object(lists) => lists.keys().map(|trigger| member(HOOKS, trigger)).collect(),
            _ => vec![HOOKS.to_owned()],
        };
        let ours = |list: &String| {
            let entries = document.get(list).as_array().into_iter().flatten().enumerate();
            let ours = entries.filter(|(_, entry)| self.is_ours(entry));
            ours.map(|(index, _)| format!("{list}/{index}")).collect::<Vec<_>>()
        };
        lists.iter().flat_map(ours).collect()
    }

    fn is_ours(&self, entry: &Value) -> bool {
        let is_marked = |hook: &Hook| {
            entry["description"] == *hook.description
                || [Form::File, Form::Upgraded]
                    .iter()
                    .any(|form| entry["name"] == self.entry_name(hook, *form))
        };
        command_of(entry).is_some_and(self.owns) || self.hooks.iter().any(is_marked)
    }

    fn is_for(&self, hook: &Hook, document: &Document, pointer: &str) -> bool {
        let trigger = hook.trigger.to_string();
        match pointer.split('/').collect::<Vec<_>>()[..] {
            [_, _, list, _] => list == trigger,
            _ => document.get(pointer)["trigger"].as_str().is_some_and(|written| {
                written.eq_ignore_ascii_case(&trigger) || written == hook.trigger.in_file().0
            }),
        }
    }

    fn entry_name(&self, hook: &Hook, form: Form) -> String {
        match form {
            Form::File => format!("{}-{}", self.name, hook.trigger.in_file().1),
            _ => format!("{}-{}", self.name, hook.trigger),
        }
    }

    fn entry<'a>(&self, hook: &'a Hook, form: Form) -> Entry<'a> {
        let (name, timeout) = (self.entry_name(hook, form), hook.timeout_seconds);
        let is_for_tools = matches!(hook.trigger, Trigger::PreToolUse | Trigger::PostToolUse);
        let action = |command| Action { r#type: "command", command };
        match form {
            Form::Agent => Entry::Agent {
                command: &hook.agent_command,
                matcher: "*",
                timeout_ms: timeout * 1000,
                description: &hook.description,
            },
            Form::Upgraded => Entry::Listed {
                name,
                description: None,
                trigger: hook.trigger.to_string(),
                matcher: Some("*"),
                action: action(&hook.agent_command),
                timeout,
                enabled: None,
            },
            Form::File => Entry::Listed {
                name,
                description: Some(&hook.description),
                trigger: hook.trigger.in_file().0.into(),
                matcher: is_for_tools.then_some(".*"),
                action: action(&hook.file_command),
                timeout,
                enabled: Some(true),
            },
        }
    }
}

fn command_of(entry: &Value) -> Option<&str> {
    entry["command"].as_str().or(entry["action"]["command"].as_str())
}
