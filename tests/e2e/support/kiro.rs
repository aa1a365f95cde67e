//! Serves the Kiro stand-in as a release, and scripts its replies.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::archive::{Tar, sha256};
use super::{Outcome, Server, World, standin};

static RELEASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let program = std::fs::read(standin("kiro-standin")).unwrap();
    let tar = Tar::default().file("kirocli/bin/kiro-cli", 0o755, &program);
    tar.file("kirocli/bin/kiro-cli-chat", 0o755, &program).gzip()
});

/// The manifest override that points at the stand-in, and leaves the embedding model out.
pub fn manifest(server: &Server) -> Value {
    let archive =
        json!({ "url": server.serve("/kirocli.tar.gz", &*RELEASE), "sha256": sha256(&*RELEASE) });
    let programs = ["kiro-cli", "kiro-cli-chat"].map(|name| {
        (
            format!("kirocli/bin/{name}"),
            Value::from(format!("/usr/local/lib/defenseclaw/bin/{name}")),
        )
    });
    let archives = json!({ "x86_64": archive, "aarch64": archive });
    let cli = json!({ "archive": archives, "unpack": Value::from_iter(programs) });
    json!({ "glibc": {}, "sources": { "cli": cli, "model": null } })
}

/// A manifest as it ships.
pub fn built_in(harness: &str) -> Value {
    let file = format!("{}/manifests/{harness}.yaml", env!("CARGO_MANIFEST_DIR"));
    serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}

pub fn shell_call(command: &str) -> Value {
    json!({ "tool_use_id": "1", "name": "shell", "args": { "command": command } })
}

impl World {
    pub fn override_manifest(&self, harness: &str, manifest: &Value) {
        self.write(&self.state.join(format!("manifests/{harness}.yaml")), manifest.to_string());
    }

    pub fn install_kiro(&self) {
        self.override_manifest("kiro", &manifest(&Server::start()));
    }

    /// Has the model make each call in a reply of its own. Gives the flag that passes the script in.
    pub fn script_kiro(&self, calls: &[Value]) -> String {
        let replies: Vec<_> =
            calls.iter().map(|call| json!([call])).chain([json!(["All done"])]).collect();
        self.write(&self.project.join("replies.json"), json!(replies).to_string());
        "--env=KIRO_MOCK_CHAT_RESPONSE=replies.json".into()
    }

    pub fn run_kiro(&self, calls: &[Value], flags: &[&str]) -> Outcome {
        let script = self.script_kiro(calls);
        let start =
            ["sandbox", "run", "kiro", "-p", "-do it", "--env=KIRO_API_KEY=placeholder", &script];
        self.run(&[&start, flags].concat())
    }
}
