//! Han's event log, which its viewer reads: one JSON object a line.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::plan::Task;
use super::site::{Ending, Output};
use super::{Bridge, conversation, walk};
use crate::home::create_private_dir;

const MAX_OUTPUT_CHARACTERS: usize = 10_000;
/// The status that `timeout` gives, and a shell's for a command that it cannot run.
const TIMED_OUT: i32 = 124;
const NOT_RUN: i32 = 126;

pub struct Log<'a> {
    bridge: &'a Bridge<'a>,
    session: &'a str,
    file: OnceLock<io::Result<fs_err::File>>,
}

impl<'a> Log<'a> {
    pub fn new(bridge: &'a Bridge, session: &'a str) -> Self {
        Self { bridge, session, file: OnceLock::new() }
    }

    /// Validation goes on without a log.
    pub fn problem(&self) -> Option<String> {
        Some(format!("events are not logged: {}", self.file.get()?.as_ref().err()?))
    }

    pub fn file_changed(&self, tool: &str, file: &str) {
        let data =
            json!({ "session_id": self.session, "tool_name": tool, "file_path": self.place(file) });
        self.write(json!({ "type": "hook_file_change", "data": data }));
    }

    /// Gives the id by which the result refers to this run.
    pub fn started(&self, task: &Task, is_cached: bool) -> String {
        self.write(json!({ "type": "hook_run", "data": self.describe(task, is_cached) }))
    }

    pub fn cached(&self, task: &Task) {
        let (stdout, stderr, duration) = Default::default();
        let output = Output { ending: Ending::Exited(0), stdout, stderr, duration };
        self.result(self.describe(task, true), &self.started(task, true), &output, true);
    }

    pub fn ended(&self, task: &Task, run: &str, output: &Output, has_passed: bool) {
        self.result(self.describe(task, false), run, output, has_passed);
    }

    fn result(&self, mut data: Value, run: &str, output: &Output, has_passed: bool) {
        let (status, error) = match &output.ending {
            Ending::Exited(status) => (*status, &output.stderr),
            Ending::TimedOut(_) | Ending::Idle(_) => (TIMED_OUT, &output.stderr),
            Ending::Failed(cause) => (NOT_RUN, cause),
        };
        data["duration_ms"] = (output.duration.as_millis() as u64).into();
        data["exit_code"] = status.into();
        data["success"] = has_passed.into();
        for (field, text) in [("output", &output.stdout), ("error", error)] {
            if !text.is_empty() {
                data[field] = text.chars().take(MAX_OUTPUT_CHARACTERS).collect::<String>().into();
            }
        }
        self.write(json!({ "type": "hook_result", "hookRunId": run, "data": data }));
    }

    fn describe(&self, task: &Task, is_cached: bool) -> Value {
        json!({
            "plugin": task.plugin.name(),
            "hook": task.hook.name,
            "hook_type": task.event.in_han(),
            "directory": self.place(&task.folder),
            "cached": is_cached,
            "command": task.command(),
        })
    }

    fn place(&self, path: &str) -> String {
        walk::absolute(self.bridge.project_on_host, path).to_string_lossy().into()
    }

    fn write(&self, mut event: Value) -> String {
        let id = conversation::uuid(fastrand::u128(..));
        event["uuid"] = id.as_str().into();
        event["sessionId"] = self.session.into();
        event["timestamp"] = format!("{:.3}", Timestamp::now()).into();
        event["harness"] = self.bridge.harness().into();
        event["cwd"] = self.place("").into();
        if let Ok(file) = self.file.get_or_init(|| self.open()) {
            // In one write, so that lines from calls that run together do not mix.
            let _ = file.file().write_all(format!("{event}\n").as_bytes());
        }
        id
    }

    fn open(&self) -> io::Result<fs_err::File> {
        let slug = self.place("").replace(['/', '.', '\\', ':'], "-");
        let folder = PathBuf::from_iter([".han", self.bridge.harness(), "projects", &slug]);
        let folder = self.bridge.user.home.join(folder);
        create_private_dir(&folder)?;
        let path = folder.join(format!("{}-han.jsonl", self.session));
        fs_err::OpenOptions::new().append(true).create(true).open(path)
    }
}
