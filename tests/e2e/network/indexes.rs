//! Learning which package indexes the user has.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::lab;
use super::policy::{assert_ruling, site};
use super::site::{Site, host, reply, with_header};
use crate::image::fixtures::write_script;
use crate::stored;
use crate::support::{Run, Terminal};

#[test]
fn each_tools_default_is_learned_from_the_tool_itself() {
    let Some(world) = lab::enter() else { return };
    let path = format!("{}:/usr/bin:/bin", lab::install_rust());
    std::fs::write("/etc/apt/sources.list", "deb http://files.test/debian stable main\n").unwrap();
    // The lab has no way out, so an admitted host is unreachable and any other is refused.
    let registry = world.outside("npm config get registry --globalconfig=/none").succeeds().stdout;
    world.start_box_with(&[("PATH", &path)], &[]);
    assert!(!world.state.join("store/indexes.json").exists(), "a start waits for nothing");
    world.exec(&format!("curl -sS {registry}")).says("502");
    world.exec("curl -sS https://example.com/").says("403");

    let setup = world.command(&["sandbox", "setup", "--json"]).env("PATH", &path).run().succeeds();
    let learned = setup.json()["indexes"].as_array().unwrap().clone();
    for tool in ["npm", "pip", "cargo", "go"] {
        let is_it = |it: &&Value| it["tool"] == tool && it["role"] == "default";
        let host = &learned.iter().find(is_it).unwrap_or_else(|| panic!("no {tool}"))["host"];
        world.exec(&format!("curl -sS https://{}/", host.as_str().unwrap())).says("502");
    }
    assert!(
        learned.contains(&json!({ "tool": "apt", "host": "files.test:80", "role": "default" }))
    );
}

#[test]
fn nothing_in_a_project_is_run_or_believed() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    let (npm, ran) = (world.project.join("bin/npm"), world.home.join("ran"));
    world.write(&npm, format!("#!/bin/sh\n> {}\necho https://other.test/\n", ran.display()));
    std::fs::set_permissions(&npm, std::fs::Permissions::from_mode(0o755)).unwrap();
    world.write(&world.project.join(".npmrc"), "registry=https://other.test/\n");
    // As with an activated virtual environment.
    let path = format!("{}/bin:bin", world.project.display());
    world.start_box_with(&[("PATH", &path)], &[]);

    world.exec("curl -sS https://example.com/").says("403");
    assert!(world.state.join("store/indexes.json").exists() && !ran.exists());
    assert_ruling(&world, "other.test", Some("allow list"));
    world.program("npm").env("PATH", &path).run().prints("other.test");
    assert!(ran.exists());
}

#[test]
fn setup_shows_the_mirrors_and_lets_the_user_settle_them() {
    let Some(world) = lab::enter() else { return };
    let _site = site();
    let proxies = "GOPROXY=https://me:hidden-password@mirror.test/go,https://files.test|direct\n";
    world.write(&world.home.join(".config/go/env"), proxies);
    let mut terminal = Terminal::open(&world);
    terminal.enter("PATH=/none $dc sandbox setup --allow git.test").expect("mirror.test:443");
    terminal.expect("to admit").enter("https://api.test").expect("is a URL").enter("api.test");
    terminal.expect("to refuse").enter("files.test").expect_status(0);

    world.start_box(&[]);
    ["mirror.test", "api.test", "git.test"].iter().for_each(|host| {
        world.exec(&format!("curl -sS https://{host}/")).prints("reached");
    });
    assert_ruling(&world, "files.test", Some("source: user"));
    world.exec("go env GOPROXY").prints("https://mirror.test/go,https://files.test|direct");
    assert_eq!(world.files_with("hidden-password"), [""; 0]);
}

#[test]
fn the_host_that_a_go_mirror_redirects_to_is_learned() {
    let Some(world) = lab::enter() else { return };
    let _site = Site::in_lab(|heard| match (host(heard), heard.uri().path()) {
        ("mirror.test", path) if path.ends_with(".zip") => {
            with_header(reply(302, ""), "location", &format!("https://files.test{path}"))
        }
        _ => reply(200, "reached"),
    });
    world.start_box_with(&[("GOPROXY", "https://mirror.test/go")], &[]);
    world.exec("curl -sSL $GOPROXY/example.test/a/@v/v1.0.0.zip").prints("reached");
    assert_ruling(&world, "other.test", Some("allow list"));
}

#[test]
fn stored_indexes_approvals_and_traffic_open() {
    let Some(world) = lab::enter() else { return };
    let _site = Site::in_lab(|heard| match heard.uri().path() {
        "/npm/latest" => reply(200, r#"{"dist": {"tarball": "https://files.test/npm.tgz"}}"#),
        _ => reply(200, "reached"),
    });
    let bin = world.home.join("bin");
    write_script(&world, &bin.join("npm"), "#!/bin/sh\necho https://mirror.test/\n");
    let start = || world.start_box_with(&[("PATH", bin.to_str().unwrap())], &[]);
    let all_are_reached = || {
        for host in ["mirror.test", "files.test", "other.test"] {
            world.exec(&format!("curl -sS https://{host}/")).prints("reached");
        }
    };
    let connections =
        || world.sandbox("destinations box --json").json()["other.test:443"]["connections"].clone();
    let files = [
        ("", "indexes.json"),
        ("sandboxes/box", "approved.json"),
        ("sandboxes/box", "traffic.json"),
    ]
    .map(|(folder, name)| (name, world.state.join("store").join(folder).join(name)));
    start();
    world.exec("curl -sS https://example.com/").says("403");
    world.sandbox("unblock other.test --sandbox box").succeeds();
    all_are_reached();
    assert_eq!(connections(), 1);
    files.iter().for_each(|(name, file)| stored::keep(name, file));
    std::fs::remove_file(bin.join("npm")).unwrap();

    for release in stored::fixtures("indexes.json") {
        world.sandbox("delete box").succeeds();
        start();
        world.run(&["gateway", "stop"]).succeeds();
        for (name, file) in &files {
            world.write(file, std::fs::read(release.with_file_name(name)).unwrap());
        }
        all_are_reached();
        assert_eq!(connections(), 2);
    }
}
