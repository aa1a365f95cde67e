//! Puts a [`HookSet`] on both of Kiro's hook surfaces, and takes it off again.
//!
//! A set has a `.kiro/hooks` file to itself. All sets share the `defenseclaw` agent, because Kiro
//! CLI 2.x runs one agent at a time and cannot put hooks on a built-in one.

mod entries;
mod flaws;

use std::path::{Path, PathBuf};

use self::entries::Form;
pub use self::entries::{Hook, HookSet, Trigger};
use super::edit::{Dialect, Document, EditError, Editor, JsonFile, Malformed};

pub const AGENT: &str = "defenseclaw";
const BUILT_IN_AGENTS: [&str; 4] = ["", "kiro_default", "kiro_help", "kiro_planner"];
const DEFAULT_AGENT: &str = "/chat.defaultAgent";
const NAME: &str = "/name";
const VERSION: &str = "/version";

const HOOKS_SEED: &str = "{\n  \"version\": \"v1\"\n}\n";
const AGENT_SEED: &str = r#"{
  "name": "defenseclaw",
  "description": "DefenseClaw-guarded Kiro agent",
  "tools": ["*"],
  "includeMcpJson": true
}
"#;

/// A `.kiro` folder: the user's, or a workspace's.
#[derive(Clone, Debug)]
pub struct Kiro {
    pub root: PathBuf,
}

/// What to do when the user's default agent is one of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnAgent {
    /// Add the hooks to it.
    Extend,
    /// Leave it untouched, and make ours the default.
    Displace,
}

/// An agent of the user's that is, or was before ours, their default.
pub struct CustomAgent {
    pub name: String,
    pub is_default: bool,
    /// `None` if no readable file in the user's agents folder has that name inside.
    pub file: Option<JsonFile>,
}

impl Kiro {
    /// The folder that Kiro uses when it is started in our environment.
    pub fn from_env() -> Option<Self> {
        let moved = std::env::var_os("KIRO_HOME").filter(|root| !root.is_empty());
        let root =
            moved.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".kiro")))?;
        Some(Self { root: std::path::absolute(root).ok()? })
    }

    /// The `.kiro` in a home or workspace.
    pub fn inside(folder: &Path) -> Self {
        Self { root: folder.join(".kiro") }
    }

    /// Stages the set on both surfaces. It goes on past a file that it cannot edit, and gives those.
    #[must_use]
    pub fn install(&self, editor: &mut Editor, set: &HookSet, own: OwnAgent) -> Vec<EditError> {
        let file = self.install_file(editor, set);
        let agent = install_in_agent(editor, set, &self.agent_file());
        let agent = agent.and_then(|()| self.make_default(editor, set, own));
        file.err().into_iter().chain(agent.err()).collect()
    }

    /// Stages only the `.kiro/hooks` file.
    pub fn install_file(&self, editor: &mut Editor, set: &HookSet) -> Result<(), EditError> {
        editor.add(&self.hooks_file(set), set.name, |file| {
            file.displace(VERSION, &"v1".into())?;
            set.put(file, Form::File)
        })
    }

    /// Adds the set to the user's own default agent, if they have one.
    pub fn extend_own_agent(&self, editor: &mut Editor, set: &HookSet) -> Result<(), EditError> {
        match self.custom_agent(editor)?.and_then(|agent| agent.file) {
            Some(file) => install_in_agent(editor, set, &file),
            None => Ok(()),
        }
    }

    /// Stages the set's removal. With [`OwnAgent::Displace`] the user's agents stay untouched.
    #[must_use]
    pub fn remove(&self, editor: &mut Editor, set: &HookSet, own: OwnAgent) -> Vec<EditError> {
        let ours = self.agent_file();
        let mut files = vec![ours.clone()];
        if own == OwnAgent::Extend {
            let known = editor.files_of(set.name);
            let is_hooked =
                |it: &JsonFile| known.contains(&it.path) || has_entries(editor, set, it);
            files.extend(self.own_agent_files().into_iter().filter(is_hooked));
        }
        let mut results = vec![self.remove_file(editor, set)];
        results
            .extend(files.iter().map(|it| editor.withdraw(it, set.name, |it| take_out(set, it))));

        let has_gone = matches!(editor.read(&ours.path), Ok(None));
        results.push(editor.withdraw(&self.settings_file(), set.name, |settings| {
            let displaced = settings.displaced(DEFAULT_AGENT);
            let is_due = match displaced {
                Some(theirs) if own == OwnAgent::Displace && !theirs.is_null() => true,
                _ => !settings.is_shared && (has_gone || displaced.is_some()),
            };
            if is_due && settings.get(DEFAULT_AGENT) == AGENT {
                settings.restore(DEFAULT_AGENT)?;
            }
            Ok(())
        }));
        results.into_iter().filter_map(Result::err).collect()
    }

    pub fn remove_file(&self, editor: &mut Editor, set: &HookSet) -> Result<(), EditError> {
        editor.withdraw(&self.hooks_file(set), set.name, |file| take_out(set, file))
    }

    /// Brings the set's entries in every agent up to date, and adds none.
    pub fn mend_agents(&self, editor: &mut Editor, set: &HookSet) -> Result<(), EditError> {
        for file in self.own_agent_files().iter().chain([&self.agent_file()]) {
            if has_entries(editor, set, file) {
                editor.add(file, set.name, |agent| set.mend(agent, Form::of_agent(agent)))?;
            }
        }
        Ok(())
    }

    pub fn custom_agent(&self, editor: &Editor) -> Result<Option<CustomAgent>, EditError> {
        let Some(settings) = editor.view(&self.settings_file())? else { return Ok(None) };
        let is_default = settings.get(DEFAULT_AGENT) != AGENT;
        let chosen = match is_default {
            true => settings.get(DEFAULT_AGENT).clone(),
            false => settings.displaced(DEFAULT_AGENT).unwrap_or_default(),
        };
        let Some(name) = chosen.as_str().filter(|name| !BUILT_IN_AGENTS.contains(name)) else {
            return Ok(None);
        };
        // Kiro goes by the name inside a file, and by the file's own only where there is none.
        let files = self.own_agent_files();
        let inner_name =
            |file: &JsonFile| Some(editor.view(file).ok()??.get(NAME).as_str()?.to_owned());
        let by_stem =
            |it: &&JsonFile| it.path.file_stem() == Some(name.as_ref()) && inner_name(it).is_none();
        let file = files.iter().find(|file| inner_name(file).as_deref() == Some(name));
        let file = file.or_else(|| files.iter().find(by_stem)).cloned();
        Ok(Some(CustomAgent { name: name.into(), is_default, file }))
    }

    /// A warning, if the user's default agent is one whose file we cannot find.
    pub fn unhooked_default(&self, editor: &Editor) -> Option<String> {
        let agent = self.custom_agent(editor).ok()??;
        (agent.is_default && agent.file.is_none()).then(|| {
            format!(
                "your default agent `{}` is not in {}, so bare kiro-cli runs it without the hooks",
                agent.name,
                self.root.join("agents").display()
            )
        })
    }

    /// The files that should run the set and that Kiro would not load, each with the cause.
    pub fn unloadable(&self, editor: &Editor, set: &HookSet) -> Vec<(PathBuf, String)> {
        let own = self.custom_agent(editor).ok().flatten().filter(|agent| agent.is_default);
        let files =
            [self.hooks_file(set), self.agent_file()].into_iter().chain(own.and_then(|it| it.file));
        let flaw = |file: JsonFile| {
            let flaw = flaws::of(&editor.read(&file.path).ok()??)?;
            Some((file.path, format!("Kiro may run without its hooks, because {flaw}")))
        };
        files.filter_map(flaw).collect()
    }

    pub fn hooks_file(&self, set: &HookSet) -> JsonFile {
        json_file(self.root.join("hooks").join(format!("{}.json", set.name)), HOOKS_SEED, true)
    }

    pub fn agent_file(&self) -> JsonFile {
        json_file(self.root.join("agents").join(format!("{AGENT}.json")), AGENT_SEED, true)
    }

    fn settings_file(&self) -> JsonFile {
        json_file(self.root.join("settings").join("cli.json"), "{}\n", false)
    }

    /// Every agent file but ours.
    pub fn own_agent_files(&self) -> Vec<JsonFile> {
        let ours = self.agent_file().path;
        let entries = self.root.join("agents").read_dir().into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| *path != ours && path.extension().is_some_and(|it| it == "json"));
        paths.sort();
        paths.into_iter().map(|path| json_file(path, "{}\n", false)).collect()
    }

    fn make_default(
        &self,
        editor: &mut Editor,
        set: &HookSet,
        own: OwnAgent,
    ) -> Result<(), EditError> {
        if own == OwnAgent::Extend && self.custom_agent(editor)?.is_some() {
            return self.extend_own_agent(editor, set);
        }
        let make_ours = |settings: &mut Document| settings.displace(DEFAULT_AGENT, &AGENT.into());
        editor.add(&self.settings_file(), set.name, make_ours)
    }
}

/// Whether the file has any entry of the set's.
pub fn has_entries(editor: &Editor, set: &HookSet, file: &JsonFile) -> bool {
    editor.view(file).ok().flatten().is_some_and(|document| !set.find(&document).is_empty())
}

fn install_in_agent(editor: &mut Editor, set: &HookSet, file: &JsonFile) -> Result<(), EditError> {
    editor.add(file, set.name, |agent| {
        // Under another name, it would not be the agent that we make the default.
        if file.has_our_name && !agent.get(NAME).is_null() {
            agent.displace(NAME, &AGENT.into())?;
        }
        set.put(agent, Form::of_agent(agent))
    })
}

fn take_out(set: &HookSet, file: &mut Document) -> Result<(), Malformed> {
    set.take_out(file)?;
    for field in [NAME, VERSION] {
        if !file.is_shared && file.displaced(field).is_some() {
            file.restore(field)?;
        }
    }
    Ok(())
}

fn json_file(path: PathBuf, seed: &'static str, has_our_name: bool) -> JsonFile {
    JsonFile { path, dialect: Dialect::Json, seed, has_our_name }
}
