//! Real Rust, Node, Python, Go and Java projects each fetch a dependency from a company mirror, build, test
//! and commit. The toolchains are this machine's, installed in a home that only its owner can enter.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::archive::{Tar, sha256, zip};
use crate::support::{Account, Outcome, Run, Server, World};

as_both_accounts!(a_rust_project_works, a_node_project_works, a_python_project_works);

const SECRET: &str = "mirror-password";

struct Developer {
    world: World,
    mirror: Server,
    /// The flag that lets the sandbox reach it.
    admission: String,
    env: Vec<(&'static str, String)>,
}

impl Developer {
    fn new(account: Account, files: &[(&str, &str)]) -> Self {
        let world = World::new(account);
        files.iter().for_each(|(name, text)| world.write(&world.project.join(name), text));
        world
            .write(&world.project.join(".gitignore"), "target\nnode_modules\n.venv\n__pycache__\n");
        world.outside("git init -q").succeeds();
        fs::set_permissions(&world.home, fs::Permissions::from_mode(0o700)).unwrap();
        let mirror = Server::start();
        Self { world, admission: format!("--allow={}", mirror.address), mirror, env: Vec::new() }
    }

    fn install(&self, from: &Path, to: &str) -> PathBuf {
        let to = self.world.home.join(to);
        self.world.create_dir(to.parent().unwrap());
        let copy = |flags| Command::new("cp").arg(flags).arg("-T").arg(from).arg(&to).run();
        if copy("-al").code != Some(0) {
            copy("-a").succeeds();
        }
        to
    }

    /// For the tools that send nothing for the loopback through a proxy.
    fn bypass_proxy(&mut self) {
        self.admission = format!("--host-port={}", self.mirror.address.port());
    }

    fn configure(&self, file: &str, text: String) {
        self.world.write(&self.world.home.join(file), text);
    }

    fn run(&self, script: &str) -> Outcome {
        let words =
            ["sandbox", "run", "shell", "--rm", &self.admission, "--", "bash", "-ec", script];
        self.world.command(&words).envs(self.env.clone()).run()
    }

    /// Runs `work`, commits, and shows that the mirror's password stayed outside.
    fn works(&self, work: &str) -> Outcome {
        let commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm Built";
        let outcome = self.run(&format!("{work}\n{commit}")).succeeds();
        self.world.outside("git log --format=%s").prints("Built");

        let search = format!("grep -rlsF {SECRET}");
        self.world
            .outside(&format!("{search} ~ --exclude-dir=toolchains --exclude-dir=lib"))
            .succeeds();
        let home = self.world.home.display();
        let places = format!("/etc /.cargo ~ {home} --exclude-dir=toolchains --exclude-dir=lib");
        let found = self.run(&format!("env | grep -F {SECRET} || :; {search} {places} || :"));
        assert_eq!(found.succeeds().stdout, "");
        outcome
    }
}

fn on_this_machine(script: &str) -> PathBuf {
    Command::new("sh").args(["-c", script]).run().succeeds().stdout.trim().into()
}

fn a_rust_project_works(account: Account) {
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let manifest = package("app") + "[dependencies]\nanswer = '1'\n[lib]\ndoctest = false\n";
    let test = "#[test] fn it_answers() { assert_eq!(answer::IT, 42); }";
    let developer = Developer::new(account, &[("Cargo.toml", &manifest), ("src/lib.rs", test)]);

    let sysroot = on_this_machine("rustc --print sysroot");
    for part in ["bin", "lib"] {
        developer.install(&sysroot.join(part), &format!(".rustup/toolchains/own/{part}"));
    }
    developer
        .configure(".rustup/settings.toml", "version = '12'\ndefault_toolchain = 'own'\n".into());
    let rustup =
        developer.install(&on_this_machine("realpath $(which rustup)"), ".cargo/bin/rustup");
    for proxy in ["cargo", "rustc"] {
        symlink("rustup", rustup.with_file_name(proxy)).unwrap();
    }

    let mirror = &developer.mirror;
    let archive = Tar::default().file("answer-1.0.0/Cargo.toml", 0o644, package("answer"));
    let archive = archive.file("answer-1.0.0/src/lib.rs", 0o644, "pub const IT: u8 = 42;").gzip();
    let entry = json!({"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(&archive)});
    mirror.serve("/config.json", json!({ "dl": mirror.url("/crates") }).to_string());
    mirror.serve("/an/sw/answer", entry.to_string());
    mirror.serve("/crates/answer/1.0.0/download", archive);
    let index = format!("sparse+{}", mirror.url("/"));
    developer.configure(
        ".cargo/config.toml",
        format!(
            "source.crates-io.replace-with = 'company'\nsource.company.registry = '{index}'\n\
             registry.token = '{SECRET}'\n"
        ),
    );
    developer.configure(".cargo/credentials.toml", format!("registry.token = '{SECRET}'\n"));

    developer
        .works("rustc --print sysroot; cargo test")
        .prints(".rustup/toolchains/own")
        .prints("1 passed");
    developer.run("rm -r target/debug; cargo build --offline").succeeds();
}

fn a_node_project_works(account: Account) {
    let package =
        json!({"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"answer": "1"}});
    let test =
        "require('node:test')('answers', () => require('assert').equal(require('answer'), 42))";
    let mut developer =
        Developer::new(account, &[("package.json", &package.to_string()), ("app.test.js", test)]);

    let prefix = ".nvm/versions/node/own";
    let node = developer
        .install(&on_this_machine("realpath $(which node)"), &format!("{prefix}/bin/node"));
    let npm = on_this_machine("dirname $(dirname $(realpath $(which npm)))");
    developer.install(&npm, &format!("{prefix}/lib/node_modules/npm"));
    symlink("../lib/node_modules/npm/bin/npm-cli.js", node.with_file_name("npm")).unwrap();
    developer.env.push(("PATH", format!("{}:/usr/bin:/bin", node.parent().unwrap().display())));

    let mirror = &developer.mirror;
    let mut release = json!({ "name": "answer", "version": "1.0.0" });
    let archive = Tar::default().file("package/package.json", 0o644, release.to_string());
    let archive = archive.file("package/index.js", 0o644, "module.exports = 42").gzip();
    release["dist"] = json!({ "tarball": mirror.serve("/answer/-/answer-1.0.0.tgz", archive) });
    mirror.serve("/answer", json!({"name": "answer", "versions": {"1.0.0": release}}).to_string());
    let token = format!("//{}/:_authToken={SECRET}\r\n", mirror.address);
    let quiet = "audit=false\r\nupdate-notifier=false\r\n";
    developer
        .configure(".npmrc", format!("\u{feff}registry={}\r\n{quiet}{token}", mirror.url("/")));
    developer.configure(&format!("{prefix}/etc/npmrc"), token);

    developer.works("which node; npm install; npm test").prints(prefix).prints("pass 1");
    developer.run("npm ci --offline").succeeds().prints("added 1 package");
}

fn a_python_project_works(account: Account) {
    let test = "import answer, unittest\nclass T(unittest.TestCase):\n def test(self): assert answer.IT == 42\n";
    let mut developer = Developer::new(account, &[("test_app.py", test)]);
    // Pyenv cannot be moved, so only the account that owns it can use it.
    if let (Account::Root, Ok(root)) = (account, std::env::var("PYENV_ROOT")) {
        developer.env = vec![("PATH", format!("{root}/shims:/usr/bin:/bin")), ("PYENV_ROOT", root)];
    }

    let mirror = &developer.mirror;
    let wheel = zip(&[
        ("answer.py", b"IT = 42"),
        ("answer-1.dist-info/METADATA", b"Metadata-Version: 2.1\nName: answer\nVersion: 1\n"),
        ("answer-1.dist-info/WHEEL", b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
        ("answer-1.dist-info/RECORD", b""),
    ]);
    let link = mirror.serve("/answer-1-py3-none-any.whl", wheel);
    mirror.serve("/simple/answer/", format!("<!DOCTYPE html><a href='{link}'>answer</a>"));
    let index = format!("http://dev:{SECRET}@{}/simple", mirror.address);
    developer.configure(".config/pip/pip.conf", format!("[global]\nindex_url = {index}\n"));

    let which = "python3 -c 'import sys; print(sys.prefix)'";
    let outside =
        developer.world.program("sh").args(["-c", which]).envs(developer.env.clone()).run();
    let work = "python3 -m venv .venv; .venv/bin/pip install answer; .venv/bin/python -m unittest";
    developer
        .works(&format!("{which}; {work}"))
        .prints(&outside.succeeds().stdout)
        .says("Ran 1 test");
}

#[test]
fn a_go_project_works() {
    let module = "module example.test/answer\n";
    let program =
        "package main\nimport \"example.test/answer\"\nfunc main() { println(answer.It) }";
    let app = "module app\ngo 1.19\nrequire example.test/answer v1.0.0\n";
    let mut developer = Developer::new(Account::Ordinary, &[("go.mod", app), ("main.go", program)]);
    let mirror = &developer.mirror;
    mirror.serve("/example.test/answer/@v/v1.0.0.mod", module);
    mirror.serve("/example.test/answer/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
    let source = ("example.test/answer@v1.0.0/a.go", &b"package answer\nconst It = 42"[..]);
    mirror.serve("/example.test/answer/@v/v1.0.0.zip", zip(&[source]));
    let settings = format!("GOPROXY={}\nGOSUMDB=off\nGOAUTH={SECRET}\n", mirror.url(""));
    developer.bypass_proxy();
    developer.configure(".config/go/env", settings);
    developer.works("go mod tidy; go install; app").says("42");
}

#[test]
fn a_maven_project_works() {
    let pom = |body: &str| format!("<project><modelVersion>4.0.0</modelVersion>{body}</project>");
    let parent = "<groupId>t</groupId><artifactId>parent</artifactId><version>1</version>";
    let app = pom(&format!("<parent>{parent}</parent><artifactId>app</artifactId>"));
    let mut developer = Developer::new(Account::Ordinary, &[("pom.xml", &app)]);
    let mirror = &developer.mirror;
    mirror.serve("/t/parent/1/parent-1.pom", pom(&format!("{parent}<packaging>pom</packaging>")));

    let maven = ".sdkman/candidates/maven/own";
    developer.world.create_dir(&developer.world.home.join(maven));
    let install = format!("cp -rL /usr/share/maven/* ~/{maven}; ln -s own ~/{maven}/../current");
    developer.world.outside(&install).succeeds();
    let servers =
        format!("<servers><server><id>m</id><password>{SECRET}</password></server></servers>");
    developer.configure(
        &format!("{maven}/conf/settings.xml"),
        format!("<settings>{servers}</settings>"),
    );
    let settings = |url: &str| {
        let mirror = format!("<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror>");
        format!(
            "\u{feff}<settings xmlns='urn:m'>\r\n{servers}<mirrors>{mirror}</mirrors></settings>"
        )
    };
    let validate = format!("{}/{maven}/bin/mvn -B validate", developer.world.home.display());
    developer.configure(".m2/settings.xml", settings("https://refused.test/"));
    developer.run(&validate).exits(1).prints("403");

    developer.configure(".m2/settings.xml", settings(&mirror.url("/")));
    developer.bypass_proxy();
    developer.works(&validate).prints("BUILD SUCCESS");
}
