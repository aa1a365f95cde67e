//! A throwaway home and project to measure in.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

pub struct Bench {
    home: TempDir,
    pub project: PathBuf,
    binary: PathBuf,
}

impl Bench {
    pub fn new() -> Self {
        Self::with_files(200)
    }

    pub fn with_files(count: usize) -> Self {
        // On a disk, as a user's home is; /tmp may be in memory.
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        let binary = find_override().unwrap_or(env!("CARGO_BIN_EXE_defenseclaw").into());
        let bench = Self { project: home.path().join("project"), home, binary };
        for index in 0..count {
            let folder = bench.project.join(format!("src/module-{}", index / 20));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("file-{index}.rs")), format!("// {index}\n").repeat(200))
                .unwrap();
        }
        let commit = "-c gc.auto=0 -c user.name=a -c user.email=a@example.com commit -qm files";
        for words in ["init -q", "-c core.bigFileThreshold=1 add .", commit] {
            assert!(bench.program("git").args(words.split(' ')).status().unwrap().success());
        }
        bench
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.home.path()).env("PATH", "/usr/bin:/bin");
        command.current_dir(&self.project);
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn add_rules(&self, count: usize) {
        let rule = |index: usize| {
            let (capability, pattern) = match index % 4 {
                0 => ("shell", format!("tool-{index} *")),
                1 => ("shell", format!("* --option-{index}*")),
                2 => ("fs_write", format!("**/folder-{index}/**")),
                _ => ("web_fetch", format!("*.host-{index}.example")),
            };
            json!({ "capability": capability, "effect": "deny", "match": [pattern] })
        };
        let rules = json!({ "rules": (0..count).map(rule).collect::<Vec<_>>() });
        fs::write(self.home.path().join(".defenseclaw/config.yaml"), rules.to_string()).unwrap();
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        for args in [&["sandbox", "delete", "bench", "--force"][..], &["gateway", "stop"]] {
            let _ = self.command(args).output();
        }
    }
}

/// `BENCHMARK_BINARY` names another build of ours, such as an installed one.
fn find_override() -> Option<PathBuf> {
    std::env::var_os("BENCHMARK_BINARY").map(PathBuf::from)
}

pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(program)).find(|p| p.is_file());
    if found.is_none() {
        println!("{program} is not on PATH, so it is left out\n");
    }
    found
}
