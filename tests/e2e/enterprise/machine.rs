//! A machine with real throwaway accounts, in a private mount namespace.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::connector::{AGENT_FILE, fake_cli, read_json};
use crate::support::{Account, Outcome, Run, World, is_root_or_skip, with_input};

/// The accounts of the real machine are cut down to root and the system's own.
const MOUNTS: &str = r#"set -e
mount -t tmpfs layers "$0"; mkdir "$0/upper" "$0/work"
mount -t overlay -o "lowerdir=/etc,upperdir=$0/upper,workdir=$0/work" etc /etc
for folder in /home /opt /run; do mount -t tmpfs -o mode=755 empty $folder; done
rm -rf /etc/kiro /etc/defenseclaw
sed -i -E '/^[^:]*:[^:]*:[0-9]{4}/d' /etc/passwd
echo ready; read -r _"#;

pub struct Machine {
    pub world: World,
    holder: Child,
    users: Vec<&'static str>,
}

impl Machine {
    /// Each user comes with that version of kiro-cli, if any.
    pub fn with(users: &[(&'static str, Option<&str>)]) -> Option<Self> {
        if !is_root_or_skip() {
            return None;
        }
        let world = World::new(Account::Root);
        let mut command = world.program("unshare");
        command
            .args(["--mount", "--propagation", "private", "sh", "-c", MOUNTS])
            .arg(&world.project);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let said = BufReader::new(holder.stdout.take().unwrap()).lines().next();
        assert_eq!(said.unwrap().unwrap(), "ready");

        let machine = Self { world, holder, users: users.iter().map(|user| user.0).collect() };
        for (name, version) in users {
            let add =
                ["--no-log-init", "--create-home", "--shell", "/bin/sh", "--no-user-group", name];
            machine.program("useradd").args(add).run().succeeds();
            version.inspect(|version| fake_cli(&machine.home(name), version));
        }
        Some(machine)
    }

    /// How the test reaches a path of the machine's.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.holder.id()).into()
    }

    pub fn home(&self, user: &str) -> PathBuf {
        self.path(&format!("/home/{user}"))
    }

    pub fn kiro(&self, user: &str, file: &str) -> PathBuf {
        self.home(user).join(".kiro").join(file)
    }

    /// Any program, as root.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.world.program("nsenter");
        command.args(["--mount", "--target", &self.holder.id().to_string()]).arg(program);
        command
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(&self.world.binary);
        command.arg("enterprise").args(words.split(' '));
        command
    }

    /// `defenseclaw enterprise WORDS…`
    pub fn run(&self, words: &str) -> Outcome {
        self.command(words).run()
    }

    /// A script in the user's home, in which `$DC` is our program.
    pub fn shell(&self, user: &str, script: &str) -> Command {
        let mut command = self.program("setpriv");
        command.args(["--reuid", user, "--regid", "users", "--clear-groups", "sh", "-ec"]);
        command.arg(format!("cd; {script}")).env("HOME", format!("/home/{user}"));
        command.env("DC", &self.world.binary);
        command
    }

    pub fn sh(&self, user: &str, script: &str) -> Outcome {
        self.shell(user, script).run()
    }

    /// Runs the command in the user's agent file, with `before` and `after` around it.
    pub fn hook(&self, user: &str, [before, after]: [&str; 2], call: &str) -> Outcome {
        let agent = read_json(&self.kiro(user, AGENT_FILE));
        let hook = agent["hooks"]["preToolUse"][0]["command"].as_str().unwrap();
        let input = json!({ "command": call });
        let payload =
            json!({ "hook_event_name": "preToolUse", "tool_name": "shell", "tool_input": input });
        with_input(&mut self.shell(user, &format!("{before} {hook} {after}")), payload.to_string())
    }

    pub fn judge(&self, user: &str, call: &str) -> Outcome {
        self.hook(user, ["", ""], call)
    }

    /// Each user of a JSON report as `NAME VERSION CODES…`.
    pub fn rows(&self, command: &str) -> Vec<String> {
        let row = |user: &Value| {
            let words =
                ["user", "agent_version"].map(|key| user[key].as_str().unwrap_or("-").to_owned());
            [&words[..], &crate::connector::finding_codes(user)].concat().join(" ")
        };
        self.run(&format!("{command} --json")).json()["users"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for user in &self.users {
            self.sh(user, "$DC gateway stop");
        }
        drop(self.holder.stdin.take());
        let _ = self.holder.wait();
    }
}
