//! A harness named `tool`, and ways to look at the images that are built.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::archive::{Tar, noise, sha256};
use crate::support::{Account, Outcome, Run, Server, World, skip};

pub const TOOL: &str = "usr/local/lib/defenseclaw/bin/tool";
pub const ARCHIVE: &str = "/tool.tar.gz";

pub fn world() -> World {
    World::new(Account::Ordinary)
}

/// A world whose files this process owns, so that the library can open them too.
pub fn own_world() -> World {
    World::new(Account::Root)
}

pub fn program() -> Vec<u8> {
    noise(300_000)
}

pub fn tool_archive() -> Vec<u8> {
    Tar::default().file("pkg/README", 0o644, "unused").file("pkg/tool", 0o700, program()).gzip()
}

pub fn write_manifest(world: &World, name: &str, text: &str) {
    world.write(&world.state.join(format!("manifests/{name}.yaml")), text);
}

/// Another process writes it: a file that one of our forks still holds open would be too busy to run.
pub fn write_script(world: &World, path: &Path, text: &str) {
    let draft = path.with_extension("draft");
    world.write(&draft, text);
    world.program("install").args([&draft, path]).run().succeeds();
}

/// The manifest of `tool`, where `origin` is a `url:` or an `npm:` entry.
pub fn tool_manifest(origin: &str, archive: &[u8]) -> String {
    let pin = sha256(archive);
    format!(
        "sources:\n  cli:\n    archive:\n      any: {{{origin}, sha256: {pin}}}\n    unpack:\n      pkg/tool: /{TOOL}\n"
    )
}

/// Defines `tool`, and serves its archive at [`ARCHIVE`].
pub fn serve_tool(world: &World, archive: &[u8]) -> Server {
    let server = Server::start();
    let url = server.serve(ARCHIVE, archive);
    write_manifest(world, "tool", &tool_manifest(&format!("url: '{url}'"), archive));
    server
}

pub fn image(world: &World, args: &[&str]) -> Command {
    world.command(&[&["sandbox", "image"], args].concat())
}

/// `image build --json`.
pub fn build(world: &World, args: &[&str]) -> Outcome {
    image(world, &[&["build", "--json"], args].concat()).run()
}

pub fn start_build(world: &World, harness: &str) -> Child {
    let mut command = image(world, &["build", "--json", harness]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn listed(world: &World) -> Vec<Value> {
    image(world, &["list", "--json"]).run().succeeds().json().as_array().unwrap().clone()
}

/// The outcome of a build that must fail and leave no image.
#[track_caller]
pub fn refused(world: &World, args: &[&str]) -> Outcome {
    let outcome = build(world, args).exits(1);
    assert_eq!(listed(world), [] as [Value; 0]);
    outcome
}

pub fn store(world: &World) -> PathBuf {
    world.state.join("store/images/v1")
}

/// An image that `build` reported.
pub struct Built(pub Value);

impl From<Outcome> for Built {
    #[track_caller]
    fn from(outcome: Outcome) -> Self {
        Self(outcome.succeeds().json())
    }
}

impl Built {
    pub fn text(&self, field: &str) -> &str {
        self.0[field].as_str().unwrap()
    }

    pub fn digest(&self) -> &str {
        self.text("digest")
    }

    pub fn layers(&self) -> Vec<PathBuf> {
        serde_json::from_value(self.0["layers"].clone()).unwrap()
    }

    pub fn base(&self) -> PathBuf {
        self.layers().pop().unwrap()
    }

    /// The file that a sandbox would see at `path`.
    #[track_caller]
    pub fn read(&self, path: &str) -> Vec<u8> {
        let found = self.layers().iter().find_map(|layer| fs::read(layer.join(path)).ok());
        found.unwrap_or_else(|| panic!("no {path} in {}", self.0))
    }
}

#[track_caller]
pub fn built(world: &World, args: &[&str]) -> Built {
    build(world, args).into()
}

/// Everything beneath `root`: `folder MODE`, `-> TARGET` or `MODE TEXT`.
pub fn tree(root: &Path) -> BTreeMap<String, String> {
    let mut entries = BTreeMap::new();
    let mut folders = vec![root.to_path_buf()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let found = path.symlink_metadata().unwrap();
            let mode = found.mode() & 0o7777;
            let description = if found.is_dir() {
                folders.push(path.clone());
                format!("folder {mode:o}")
            } else if found.is_symlink() {
                format!("-> {}", path.read_link().unwrap().display())
            } else {
                let bytes = fs::read(&path).unwrap();
                format!(
                    "{mode:o} {}",
                    String::from_utf8(bytes.clone()).unwrap_or_else(|_| sha256(bytes))
                )
            };
            entries.insert(path.strip_prefix(root).unwrap().display().to_string(), description);
        }
    }
    entries
}

/// Whether these programs are installed. If not, the test is reported as skipped.
pub fn has(programs: &[&str]) -> bool {
    let missing = programs.iter().find(|program| !Path::new("/usr/bin").join(program).exists());
    missing.inspect(|program| skip(&format!("{program} is not installed"))).is_none()
}
