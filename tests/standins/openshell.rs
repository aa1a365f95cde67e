//! Stands in for OpenShell 0.1's command, and under the name `ssh` for its transport.
//!
//! A sandbox is a container on the engine at `DOCKER_HOST`. It has OpenShell's limits: short names, no
//! signal to a process group, no terminal unless the policy grants one, a transport that prints first
//! and dies of 4 MiB of unread input, and no second start once the command has ended.

#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio, exit};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

const MAX_NAME: usize = 19;
const MAX_UNREAD_BYTES: usize = 4 << 20;

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    if words[0].ends_with("ssh") {
        return ssh(&words);
    }
    let gateway = || std::env::var("OPENSHELL_GATEWAY").unwrap_or_default();
    match words[1..] {
        ["--version"] => println!("openshell {}", read("version").unwrap_or("0.1.7".into())),
        ["gateway", "list", "-o", "json"] => {
            let endpoint = read("endpoint").unwrap_or("https://127.0.0.1:17670".into());
            println!("{}", json!([{ "name": "team", "endpoint": endpoint, "active": true }]));
        }
        ["sandbox", ..] if gateway() != "team" => fail("the gateway was not named"),
        ["sandbox", ..] if state("restarting").exists() => fail("× transport error"),
        ["inference", "get"] if read("version").is_some_and(|it| it.starts_with("0.0.")) => {
            let route = read("inference").unwrap_or("Not configured".into());
            println!("Inference:\n\n  {route}\n\nSystem inference:\n\n  Not configured");
        }
        ["sandbox", "create", ..] => create(&words),
        ["sandbox", "list", "--selector", label, "-o", "json"] => {
            let found = docker(&[
                "ps",
                "-a",
                "--filter",
                &format!("label={label}"),
                "--format",
                "{{.Names}}",
            ]);
            let found = found.lines().map(|name| json!({ "name": name, "phase": phase(name) }));
            println!(
                "{}",
                json!({ "sandboxes": found.collect::<Vec<_>>(), "next_page_token": "" })
            );
            let left = read("provisioning").and_then(|text| Some(text.get(1..)?.to_owned()));
            left.inspect(|left| fs::write(state("provisioning"), left).unwrap());
        }
        ["sandbox", "get", name, "--policy-only"] => {
            println!("{}", read("global-policy").or(read(&format!("{name}.policy"))).unwrap());
        }
        ["sandbox", "ssh-config", name] => {
            println!(
                "Host openshell-{name}.default\n    User sandbox\n    ProxyCommand openshell ssh-proxy"
            );
        }
        ["sandbox", "stop", name] if phase(name) == "Ready" => {
            fs::write(state(&format!("{name}.stopped")), "").unwrap();
            docker(&["stop", "-t0", name]);
        }
        ["sandbox", "start", name] if phase(name) == "Stopped" => {
            docker(&["start", name]);
            fs::remove_file(state(&format!("{name}.stopped"))).unwrap();
        }
        ["sandbox", "delete", name] => drop(docker(&["rm", "-f", name])),
        _ => fail(&format!("refused: {words:?}")),
    }
}

fn create(words: &[&str]) {
    let (name, policy) =
        (value(words, "--name"), fs::read_to_string(value(words, "--policy")).unwrap());
    if name.len() > MAX_NAME {
        fail("the name is too long");
    }
    let parsed: Value = serde_saphyr::from_str(&policy).unwrap();
    let known = ["version", "filesystem_policy", "landlock", "process", "network_policies"];
    if parsed.as_object().unwrap().keys().any(|key| !known.contains(&key.as_str())) {
        fail("the policy has an unknown key");
    }
    fs::write(state(&format!("{name}.policy")), &policy).unwrap();

    let refused = |names: &[&str], args: Value| json!({ "names": names, "action": "SCMP_ACT_ERRNO", "args": args });
    let masked = |mask: u32, bits: u32| json!([{ "index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": bits }]);
    let calls = [
        "unshare",
        "mount",
        "ptrace",
        "setuid",
        "setpriority",
        "seccomp",
        "pidfd_open",
        "memfd_create",
    ];
    let mut rules = vec![
        refused(&calls, json!([])),
        refused(&["kill"], masked(1 << 31, 1 << 31)),
        refused(&["kill"], masked(u32::MAX, 0)),
    ];
    if !parsed["filesystem_policy"]["read_write"].as_array().unwrap().contains(&json!("/dev/pts")) {
        rules.push(refused(&["ioctl"], json!([])));
    }
    let filter = state("seccomp.json");
    fs::write(&filter, json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules }).to_string())
        .unwrap();

    let filter = format!("--security-opt=seccomp={}", filter.display());
    let run = "run -d --init --network=none --user=1000:1000 --cap-drop=ALL --security-opt=no-new-privileges";
    let mut run: Vec<_> = run.split(' ').collect();
    let image = image(value(words, "--from"));
    run.extend([
        &filter,
        "--pull=never",
        "--name",
        name,
        "--label",
        value(words, "--label"),
        &image,
    ]);
    run.extend(words.iter().skip_while(|&&word| word != "--").skip(1));
    docker(&run);
}

/// A remote gateway has only what it can pull. The engine has no network, so `skopeo` does that.
fn image(reference: &str) -> String {
    if read("endpoint").is_none() {
        return reference.into();
    }
    assert!(reference.starts_with("127.0.0.1:"), "it pulls only from a registry of the tests'");
    let (name, archive) = ("localhost/pulled:1", state("pulled.tar").display().to_string());
    let mut pull = Command::new("skopeo");
    pull.args(["--insecure-policy", "copy", "-q", "--src-tls-verify=false"]);
    pull.args([format!("docker://{reference}"), format!("docker-archive:{archive}:{name}")]);
    assert!(pull.env("XDG_RUNTIME_DIR", state("")).status().unwrap().success());
    docker(&["load", "-i", &archive]);
    fs::write(state("pulled"), reference).unwrap();
    name.into()
}

fn phase(name: &str) -> &'static str {
    match docker(&["inspect", "-f", "{{.State.Running}}", name]).trim() {
        "true" if read("provisioning").is_some_and(|left| !left.is_empty()) => "Provisioning",
        "true" => "Ready",
        _ if state(&format!("{name}.stopped")).exists() => "Stopped",
        _ => "Error",
    }
}

fn ssh(words: &[&str]) {
    static UNREAD: AtomicUsize = AtomicUsize::new(0);
    let host = words.last().unwrap();
    assert!(fs::read_to_string(value(words, "-F")).unwrap().contains(&format!("Host {host}\n")));
    let name = host.strip_prefix("openshell-").unwrap().strip_suffix(".default").unwrap();
    let port = value(words, "-W").strip_prefix("127.0.0.1:").unwrap();
    println!("Welcome, from ~/.profile");

    let mut forward = Command::new("docker");
    forward.args(["exec", "-i", name, "nc", "127.0.0.1", port]);
    let mut forward = forward.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (forward.stdin.take().unwrap(), forward.stdout.take().unwrap());
    let (queue, queued) = std::sync::mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || {
        for chunk in queued {
            let _ = input.write_all(&chunk);
            UNREAD.fetch_sub(chunk.len(), Ordering::Relaxed);
        }
    });
    std::thread::spawn(move || {
        each_chunk(&mut std::io::stdin(), |chunk| {
            if UNREAD.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_UNREAD_BYTES {
                fs::write(state("overflowed"), "").unwrap();
                exit(74);
            }
            queue.send(chunk.to_vec()).unwrap();
        });
    });
    let mut stdout = std::io::stdout();
    each_chunk(&mut output, |chunk| drop(stdout.write_all(chunk).and_then(|()| stdout.flush())));
    forward.wait().unwrap();
}

fn each_chunk(from: &mut dyn Read, mut take: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        take(&buffer[..length]);
    }
}

fn value<'a>(words: &[&'a str], flag: &str) -> &'a str {
    words[words.iter().position(|&word| word == flag).unwrap() + 1]
}

/// Tests put `version`, `endpoint`, `global-policy`, `inference` and `restarting` here too, and
/// `provisioning`, with a letter for each listing that is to show that phase.
fn state(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("OPENSHELL_STANDIN").unwrap()).join(file)
}

fn read(file: &str) -> Option<String> {
    fs::read_to_string(state(file)).ok()
}

fn docker(args: &[&str]) -> String {
    assert!(std::env::var_os("DOCKER_HOST").is_some(), "it uses only an engine that it is given");
    let output = Command::new("docker").args(args).output().unwrap();
    if !output.status.success() {
        fail(&String::from_utf8_lossy(&output.stderr));
    }
    String::from_utf8(output.stdout).unwrap()
}

fn fail(complaint: &str) -> ! {
    eprintln!("Error: {complaint}");
    exit(1)
}
