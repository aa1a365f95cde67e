//! Puts the guard in an editor's list of agents, and pins the programs that the entry runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::AcpError;
use crate::connector::discovery::Search;
use crate::connector::edit::{Dialect, Editor, JsonFile, disk, member, stored};
use crate::connector::settings::Mode;
use crate::connector::{ConnectorError, path_text, this_program};
use crate::digest::{Digest, Hasher};
use crate::home::{HOME_VARIABLE, Home};

pub const ENTRY_NAME: &str = "DefenseClaw · Kiro";
const OWNER: &str = "acp";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Client {
    Zed,
    Jetbrains,
}

/// The contract lock: what setup agreed to, and what the guard checks each time that it starts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Binding {
    version: u32,
    pub client: Client,
    pub mode: Mode,
    pub settings: PathBuf,
    pub guard: PathBuf,
    pub agent: PathBuf,
    pub digests: BTreeMap<PathBuf, Digest>,
}

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub binding: Binding,
    pub problems: Vec<String>,
}

/// Why an editor has started its entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Protocol,
    /// It adds the agent's arguments for that, and gives it a terminal.
    Login,
}

/// With no `mode`, a new binding observes and an existing one keeps its mode.
pub fn setup(
    home: &Home,
    client: Client,
    mode: Option<Mode>,
    agent: Option<&Path>,
) -> Result<(Binding, Vec<PathBuf>), AcpError> {
    let mut editor = Editor::open(home)?;
    let lock = lock_path(home, client);
    // Setup also replaces a damaged lock, but does not go back to observing unasked.
    let previous = Binding::read(&lock).or_else(|error| mode.map(|_| None).ok_or(error))?;
    let known = previous.as_ref().map(|it| it.agent.clone()).filter(|it| disk::is_program(it));
    let agent = match agent {
        Some(path) => std::path::absolute(path).ok().filter(|it| disk::is_program(it)),
        None => known.or_else(|| Search::from_env().cli()),
    };
    let (guard, agent) = (this_program()?, agent.ok_or(AcpError::NoAgent)?);
    // In 2.x, kiro-cli leaves the work to this one.
    let chat = Some(agent.with_file_name("kiro-cli-chat")).filter(|it| disk::is_program(it));
    let pin = |path: PathBuf| Ok((path.clone(), digest_of(&path)?));
    let programs = [guard.clone(), agent.clone()].into_iter().chain(chat);
    let binding = Binding {
        version: stored::VERSION,
        client,
        mode: mode.or(previous.as_ref().map(|it| it.mode)).unwrap_or_default(),
        settings: previous.map(|it| it.settings).map_or_else(|| client.settings(), Ok)?,
        digests: programs.map(pin).collect::<Result<_, AcpError>>()?,
        guard,
        agent,
    };
    binding.stage_entry(&mut editor, home)?;
    editor.write(&lock, Some(stored::text(&lock, &binding)?))?;
    Ok((binding, editor.commit()?))
}

pub fn remove(home: &Home, clients: &[Client]) -> Result<Vec<PathBuf>, AcpError> {
    let mut editor = Editor::open(home)?;
    for &client in clients {
        let lock = lock_path(home, client);
        let settings = Binding::read(&lock).ok().flatten().map(|binding| binding.settings);
        let file = settings_file(settings.map_or_else(|| client.settings(), Ok)?);
        editor.withdraw(&file, OWNER, |settings| settings.remove(&entry_pointer()))?;
        editor.write(&lock, None)?;
    }
    Ok(editor.commit()?)
}

pub fn status(home: &Home) -> Result<Vec<Status>, AcpError> {
    let mut statuses = Vec::new();
    for &client in Client::value_variants() {
        let Some(binding) = Binding::read(&lock_path(home, client))? else { continue };
        let mut problems = binding.changed_programs();
        let mut editor = Editor::open(home)?;
        problems.extend(binding.stage_entry(&mut editor, home).err().map(|it| it.to_string()));
        let drifted = |path: &PathBuf| format!("the entry in {} has changed", path.display());
        problems.extend(editor.changes().iter().map(drifted));
        statuses.push(Status { binding, problems });
    }
    Ok(statuses)
}

/// Checks that the guard is about to run just what setup pinned.
pub fn check(lock: &Path, mode: Mode, command: &[OsString]) -> Result<Purpose, AcpError> {
    let remedy = |client: &str| format!("defenseclaw acp setup --client {client} --agent kiro");
    let Some(binding) = Binding::read(lock)? else {
        let causes = vec![format!("{} is missing", lock.display())];
        return Err(AcpError::Unpinned { causes, remedy: remedy("CLIENT") });
    };
    let mut causes = binding.changed_programs();
    if mode != binding.mode {
        causes.push(format!("it was set up in {} mode", binding.mode));
    }
    let (purpose, command) = match command.split_at_checked(2) {
        Some((own, [_, ..])) if std::io::stdin().is_terminal() => (Purpose::Login, own),
        _ => (Purpose::Protocol, command),
    };
    if this_program()? != binding.guard || command != [binding.agent.as_os_str(), "acp".as_ref()] {
        causes.push("its command is not the one that was set up".into());
    }
    let remedy = remedy(&binding.client.to_string());
    if causes.is_empty() { Ok(purpose) } else { Err(AcpError::Unpinned { causes, remedy }) }
}

impl Binding {
    fn read(lock: &Path) -> Result<Option<Self>, AcpError> {
        Ok(stored::read(lock)?)
    }

    fn changed_programs(&self) -> Vec<String> {
        let changed = self.digests.iter().filter(|it| digest_of(it.0).ok() != Some(*it.1));
        changed.map(|(path, _)| format!("{} has changed since setup", path.display())).collect()
    }

    /// Field by field, so that whatever the user or the editor has added to the entry stays.
    fn stage_entry(&self, editor: &mut Editor, home: &Home) -> Result<(), AcpError> {
        let (lock, mode) = (lock_path(home, self.client), self.mode.to_string());
        let (lock, agent) = (path_text(&lock)?, path_text(&self.agent)?);
        let arguments =
            ["acp", "guard", "--mode", &mode, "--contract-lock", lock, "--", agent, "acp"];
        let kind = (self.client == Client::Zed).then(|| ("type".to_owned(), json!("custom")));
        let fields: Vec<(String, Value)> = (kind.into_iter())
            .chain([
                ("command".into(), json!(path_text(&self.guard)?)),
                ("args".into(), json!(arguments)),
                (format!("env/{HOME_VARIABLE}"), json!(path_text(home.root())?)),
            ])
            .collect();
        let entry = entry_pointer();
        Ok(editor.add(&settings_file(self.settings.clone()), OWNER, |settings| {
            fields
                .iter()
                .try_for_each(|(key, value)| settings.set(&format!("{entry}/{key}"), value))
        })?)
    }
}

impl Client {
    fn settings(self) -> Result<PathBuf, ConnectorError> {
        let home = std::env::home_dir().ok_or(ConnectorError::NoHome)?;
        let folder = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
        Ok(match self {
            Self::Jetbrains => home.join(".jetbrains").join("acp.json"),
            Self::Zed if cfg!(windows) => folder("APPDATA")
                .unwrap_or(home.join(r"AppData\Roaming"))
                .join(r"Zed\settings.json"),
            Self::Zed => {
                let moved = folder("XDG_CONFIG_HOME").filter(|_| cfg!(target_os = "linux"));
                moved.unwrap_or(home.join(".config")).join("zed/settings.json")
            }
        })
    }
}

fn settings_file(path: PathBuf) -> JsonFile {
    JsonFile { path, dialect: Dialect::Commented, seed: "{}\n", has_our_name: false }
}

fn entry_pointer() -> String {
    member("/agent_servers", ENTRY_NAME)
}

fn lock_path(home: &Home, client: Client) -> PathBuf {
    home.store().join("acp").join(format!("{client}-kiro.json"))
}

fn digest_of(path: &Path) -> Result<Digest, AcpError> {
    let hasher = std::fs::File::open(path).and_then(Hasher::over);
    Ok(hasher.map_err(|source| AcpError::Program { path: path.into(), source })?.digest())
}
