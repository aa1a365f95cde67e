//! What the hooks of one event share: a deadline, a log, and what has been looked up already.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::catalog::{Hook, Origin, Overrides, Plugin};
use super::log::Log;
use super::site::{Entry, Job};
use super::walk::{self, Tree};
use super::{Bridge, Call, Event, lock, script};

pub struct Round<'a> {
    pub bridge: &'a Bridge<'a>,
    pub call: &'a Call,
    pub session: &'a str,
    /// The agent's folder, from the top of the project.
    pub cwd: String,
    /// The files that the tool names, as they are at the site.
    pub paths: Vec<PathBuf>,
    pub log: Log<'a>,
    pub deadline: Instant,
    problems: Mutex<Vec<String>>,
    listings: Memo<String, Arc<Vec<Entry>>>,
    overrides: Memo<String, Arc<Overrides>>,
    plugin_roots: Memo<PathBuf, Result<PathBuf, String>>,
    tree: OnceLock<Result<Tree, String>>,
}

/// Works each value out once, however many threads ask for it.
pub struct Memo<K, V>(Mutex<BTreeMap<K, Arc<OnceLock<V>>>>);

impl<K: Ord, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> V
    where
        Q: Ord + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
    {
        let mut cells = lock(&self.0);
        let known = cells.get(key).cloned();
        let cell = known.unwrap_or_else(|| cells.entry(key.to_owned()).or_default().clone());
        drop(cells);
        cell.get_or_init(make).clone()
    }
}

impl<'a> Round<'a> {
    pub fn new(
        bridge: &'a Bridge,
        call: &'a Call,
        session: &'a str,
        deadline: Instant,
    ) -> io::Result<Self> {
        let cwd = call.cwd.as_deref().unwrap_or(bridge.project);
        let resolve = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => bridge.site.resolve(&bridge.site.home().join(rest)),
            Err(_) => bridge.site.resolve(&cwd.join(path)),
        };
        // Most calls only read, and concern no hook.
        let is_set_off = |(_, hook): (_, &Hook)| hook.is_set_off_by(call.event, &call.tool);
        let matters = call.tool.changes_files || bridge.catalog.hooks().any(is_set_off);
        let paths = call.tool.paths.iter().filter(|_| matters).map(resolve);
        Ok(Self {
            bridge,
            call,
            session,
            cwd: walk::relative(bridge.project, cwd).unwrap_or_default(),
            paths: paths.collect::<io::Result<_>>()?,
            log: Log::new(bridge, session),
            deadline,
            problems: Mutex::new(bridge.catalog.complaints()),
            listings: Memo::new(),
            overrides: Memo::new(),
            plugin_roots: Memo::new(),
            tree: OnceLock::new(),
        })
    }

    /// Those of the tool's files that are in the project, from its top.
    pub fn files(&self) -> Vec<String> {
        let inside = self.paths.iter().filter_map(|path| walk::relative(self.bridge.project, path));
        inside.filter(|path| !path.is_empty()).collect()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub fn complain(&self, problem: String) {
        let mut problems = lock(&self.problems);
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    pub fn problems(&self) -> Vec<String> {
        lock(&self.problems).iter().cloned().chain(self.log.problem()).collect()
    }

    pub fn place_of(&self, path: &str) -> PathBuf {
        walk::absolute(self.bridge.project, path)
    }

    pub fn entries(&self, folder: &str) -> Arc<Vec<Entry>> {
        self.listings.get(folder, || {
            let entries = self.bridge.site.entries(&self.place_of(folder));
            let complain = |cause| self.complain(format!("cannot list the project: {cause}"));
            entries.map_err(complain).unwrap_or_default().into()
        })
    }

    pub fn overrides_in(&self, folder: &str) -> Arc<Overrides> {
        self.overrides.get(folder, || {
            let (Bridge { catalog, site, project, .. }, mut problems) = (self.bridge, Vec::new());
            let overrides = catalog.overrides_in(*site, project, folder, &mut problems);
            problems.into_iter().for_each(|problem| self.complain(problem));
            overrides.into()
        })
    }

    /// The project's files. Listing them may take half of the time that is left.
    pub fn tree(&self) -> &Result<Tree, String> {
        self.tree.get_or_init(|| {
            let deadline = Instant::now() + self.time_left() / 2;
            let survey = walk::project(self.bridge.site, self.bridge.project, Some(deadline));
            let survey = survey.map_err(|cause| cause.to_string())?;
            for (folder, entries) in survey.listings {
                self.listings.get(&folder, || entries.into());
            }
            Ok(survey.tree)
        })
    }

    /// What hooks read on standard input.
    pub fn input(&self, event: Event) -> Vec<u8> {
        let file = self.paths.first().map(PathBuf::as_path);
        self.call.for_hooks(event, self.session, &self.place_of(&self.cwd), file)
    }

    /// One of the plugin's commands, in a folder of the project, on files from that folder.
    pub fn job<'i>(
        &self,
        plugin: &Plugin,
        command: &str,
        folder: &str,
        files: &[String],
        input: &'i [u8],
    ) -> Result<Job<'i>, String> {
        let root = self.plugin_roots.get(&plugin.root, || match plugin.origin {
            Origin::Project => Ok(plugin.root.clone()),
            Origin::User => self.bridge.site.provide(&plugin.root).map_err(|e| e.to_string()),
        })?;
        let files = if files.is_empty() { &[".".to_owned()] } else { files };
        let mut env = vec![
            ("CLAUDE_PLUGIN_ROOT", root.to_string_lossy().into()),
            ("CLAUDE_PROJECT_DIR", self.bridge.project.to_string_lossy().into()),
            ("HAN_FILES", script::words(files)),
            ("HAN_FILE", files[0].clone()),
            ("HAN_SESSION_ID", self.session.into()),
            ("HAN_PROVIDER", self.bridge.harness().into()),
        ];
        if plugin.origin == Origin::Project {
            // A new file in the plugin's folder would end the user's trust in it.
            env.push(("PYTHONDONTWRITEBYTECODE", "1".into()));
        }
        let start = ["-c".into(), script::script(command), plugin.name().into()];
        let arguments = start.into_iter().chain(files.iter().cloned()).collect();
        Ok(Job { program: "bash", arguments, folder: self.place_of(folder), env, input })
    }
}
