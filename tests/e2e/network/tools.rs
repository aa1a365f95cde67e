//! The tools that an agent installs and fetches with, directly and behind a company's proxy.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::credentials::{SECRET, echo};
use super::lab::{self, Squid};
use super::site::{Heard, Reply, Site, header, host, reply, with_header};
use crate::support::archive::{Tar, sha256};
use crate::support::{Run, World, eventually, with_input};

fn wheel() -> Vec<u8> {
    let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in [
        ("sample.py", "print('from pip')"),
        ("sample-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n"),
        ("sample-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
        ("sample-1.0.dist-info/RECORD", ""),
    ] {
        wheel.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

/// Three indexes on a private address, whose files are on a host that nothing else names.
fn company(heard: &Heard) -> Reply {
    let package = || {
        let about = br#"{"name": "@team/sample", "version": "1.0.0"}"#;
        let tar = Tar::default().file("package/package.json", 0o644, about);
        tar.file("package/index.js", 0o644, b"console.log('from npm')").gzip()
    };
    let krate = || {
        let about = b"[package]\nname = 'sample'\nversion = '1.0.0'\n";
        let tar = Tar::default().file("sample-1.0.0/Cargo.toml", 0o644, about);
        tar.file("sample-1.0.0/src/lib.rs", 0o644, b"// from cargo").gzip()
    };
    let dist = json!({ "tarball": "https://files.test/sample.tgz" });
    let release = json!({ "name": "@team/sample", "version": "1.0.0", "dist": dist });
    let answer = match (host(heard), heard.uri().path()) {
        ("git.test", _) => return git(heard),
        ("api.test" | "direct.test", _) => return echo(heard),
        ("files.test", "/sample.tgz") => return reply(200, package()),
        ("a.sites.test", "/sample-1.0-py3-none-any.whl") => return reply(200, wheel()),
        ("b.sites.test", "/sample/1.0.0/download") => return reply(200, krate()),
        (_, "/simple/pip/" | "/simple/sample/") => {
            let page = r#"<a href="https://a.sites.test/sample-1.0-py3-none-any.whl">sample</a>"#;
            return with_header(reply(200, page), "content-type", "text/html");
        }
        (_, "/npm/npm/latest") => release,
        (_, "/npm/@team%2fsample" | "/npm/@team%2Fsample") => json!({
            "name": "@team/sample", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": release },
        }),
        (_, "/cargo/config.json") => json!({ "dl": "https://b.sites.test" }),
        (_, "/cargo/sa/mp/sample") => json!({
            "name": "sample", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(krate()),
        }),
        _ => return reply(404, ""),
    };
    reply(200, answer.to_string())
}

/// git's own server, for those who have the secret.
fn git(heard: &Heard) -> Reply {
    use base64::prelude::{BASE64_STANDARD, Engine};

    if header(heard, "authorization")
        != format!("Basic {}", BASE64_STANDARD.encode(format!("me:{SECRET}")))
    {
        return with_header(reply(401, ""), "www-authenticate", "Basic realm=\"git\"");
    }
    let mut backend = Command::new("sh");
    backend.args(["-c", "git http-backend > /run/git.out"]).envs([
        ("GIT_PROJECT_ROOT", "/run"),
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "me"),
        ("REQUEST_METHOD", heard.method().as_str()),
        ("PATH_INFO", heard.uri().path()),
        ("QUERY_STRING", heard.uri().query().unwrap_or_default()),
        ("CONTENT_TYPE", header(heard, "content-type")),
    ]);
    with_input(&mut backend, heard.body()).succeeds();
    let output = std::fs::read("/run/git.out").unwrap();
    let (head, body) = output.split_at(memchr::memmem::find(&output, b"\r\n\r\n").unwrap() + 4);
    let kind =
        str::from_utf8(head).unwrap().lines().find_map(|it| it.strip_prefix("Content-Type: "));
    with_header(reply(200, body.to_vec()), "content-type", kind.unwrap())
}

/// Pushes a commit to `url`, and clones it back.
pub fn push_and_clone(url: &str) -> String {
    format!(
        "set -e; cd $(mktemp -d); git init -qb main one; cd one; echo from git > file; git add file
        git -c user.name=a -c user.email=a@example.com commit -qm first; git push -q {url} main
        git clone -qb main {url} two; cat two/file"
    )
}

/// Node has read the proxy variables only since version 22, so this one asks for the tunnel.
pub const NODE: &str = "const proxy = new URL(process.env.HTTPS_PROXY);
require('http').request({host: proxy.hostname, port: proxy.port, method: 'CONNECT', path: 'api.test:443'})
  .on('connect', (_, socket) => require('https').get('https://api.test/',
    {socket, agent: false, headers: {authorization: process.env.TOKEN}}, reply => reply.pipe(process.stdout))).end()";

fn use_every_tool(world: &World, env: &[(&str, &str)]) {
    let site = Site::in_lab(company);
    let rust = lab::install_rust();
    Command::new("git").args(["init", "-q", "--bare", "/run/project.git"]).run().succeeds();
    for (file, text) in [
        (".npmrc", "registry=https://mirror.test/npm/\n//mirror.test/npm/:_authToken=npm-login\n"),
        (".config/pip/pip.conf", "\u{feff}[global]\r\nindex-url = https://mirror.test/simple\r\n"),
        (
            ".cargo/config.toml",
            "[source]\ncrates-io.replace-with = 'ours'\nours.registry = 'sparse+https://mirror.test/cargo/'",
        ),
    ] {
        world.write(&world.home.join(file), text);
    }
    let flags = ["--credential=TOKEN=api.test,git.test", "--allow=direct.test"];
    world.start_box_with(&[env, &[("TOKEN", SECRET)]].concat(), &flags);

    let npm = "cd $(mktemp -d); npm install --no-audit @team/sample && node -e 'require(\"@team/sample\")'";
    world.exec(npm).prints("from npm");
    world
        .exec("cd $(mktemp -d); pip install --target . sample && python3 -m sample")
        .prints("from pip");
    let cargo = format!(
        "PATH={rust}:$PATH; export CARGO_HOME=$(mktemp -d); cd $(mktemp -d); cargo init -q --vcs none --name user
        echo 'sample = \"1\"' >> Cargo.toml; cargo fetch && cat $CARGO_HOME/registry/src/*/*/src/lib.rs"
    );
    world.exec(&cargo).prints("from cargo");
    world.exec(&push_and_clone("https://me:$TOKEN@git.test/project.git")).prints("from git");

    let python = "import os, urllib.request as web
print(web.urlopen(web.Request('https://api.test/', headers={'Authorization': os.environ['TOKEN']})).read())";
    let clients = [
        ["python3", "-c", python],
        ["node", "-e", NODE],
        ["sh", "-c", "curl -sS -H Authorization:$TOKEN https://api.test/"],
    ];
    for client in clients {
        world.run(&[&["sandbox", "exec", "box", "--"], &client[..]].concat()).prints("<dcstandin");
        assert_eq!(header(&site.last(), "authorization"), SECRET);
    }
    world.exec("curl -sS http://api.test/ https://direct.test/").prints("<><>");
    assert_eq!(header(&site.last(), "proxy-authorization"), "");
    world.exec("curl -sS https://other.test/").says("403");
    assert_eq!(world.files_with("npm-login"), [""; 0]);

    // Through our own certificate too, and into empty caches.
    world.sandbox("delete box").succeeds();
    let flags = ["--credential=TOKEN=mirror.test:443"];
    world.start_box_with(&[env, &[("TOKEN", SECRET)]].concat(), &flags);
    world.exec(&cargo).prints("from cargo");
}

#[test]
fn real_tools_work_with_the_users_mirrors_and_no_flag() {
    let Some(world) = lab::enter() else { return };
    use_every_tool(&world, &[]);
}

#[test]
fn real_tools_work_behind_a_squid_that_wants_a_login() {
    let Some(world) = lab::enter() else { return };
    let squid = Squid::start();
    let env =
        [("HTTPS_PROXY", Squid::URL), ("http_proxy", Squid::URL), ("NO_PROXY", "direct.test")];
    use_every_tool(&world, &env);

    for host in
        ["mirror.test", "files.test", "a.sites.test", "b.sites.test", "git.test", "api.test"]
    {
        eventually("squid logs the tunnel", || squid.has_served(&format!("CONNECT {host}:443")));
    }
    assert!(squid.has_served("GET http://api.test/"));
    assert!(!squid.has_served("direct.test") && !squid.has_served("other.test"));
    assert_eq!(world.files_with(Squid::PASSWORD), ["private.json"]);

    world.sandbox("stop box").succeeds();
    let wrong = "http://worker:wrong@127.0.0.1:3128";
    world.start_box_with(&[("ALL_PROXY", wrong)], &["--allow=api.test"]);
    world.exec("curl -sS http://api.test/").prints("USER:PASSWORD in HTTP_PROXY");
    world.exec("curl -sSv https://api.test/").says("USER:PASSWORD in HTTPS_PROXY");
}
