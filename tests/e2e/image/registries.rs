//! Bases from registries: Debian's `docker-registry`, and a stand-in for one that issues tokens.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::json;

use super::fixtures::*;
use super::oci::{ARCHITECTURE, Layout, small_base};
use crate::support::archive::sha256;
use crate::support::{Fault, Run, Server, World};

/// The user `me` with the password `secret`, for `htpasswd` and for a header.
pub const BCRYPT: &str = "me:$2b$04$jE2x9OZUXioWIyMlu4dTkeV7P4Ka0hcbA7cl1BxXFERVN7FH2u/12";
pub const LOGIN: &str = "bWU6c2VjcmV0";

pub struct DockerRegistry {
    process: Child,
    pub address: String,
}

impl DockerRegistry {
    pub fn start(world: &World, auth: Option<serde_json::Value>) -> Self {
        let storage = json!({"filesystem": {"rootdirectory": world.home.join("registry")}});
        let mut config =
            json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
        config.as_object_mut().unwrap().extend(auth.map(|auth| ("auth".into(), auth)));
        world.write(&world.project.join("registry.yml"), config.to_string());
        let mut command = world.program("docker-registry");
        command.args(["serve", "registry.yml"]).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();

        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log
            .find_map(|line| Some(line.split_once("listening on ")?.1.split('"').next()?.into()));
        std::thread::spawn(move || log.count());
        Self { process, address: address.unwrap() }
    }

    fn push(&self, world: &World, layout: &Layout, tag: &str, options: &[&str]) -> String {
        layout.write(world, tag);
        let reference = format!("{}/team/base:{tag}", self.address);
        let mut skopeo = world.program("skopeo");
        skopeo
            .args(["--insecure-policy", "copy", "--all", "--dest-tls-verify=false"])
            .args(options);
        skopeo.env("XDG_RUNTIME_DIR", &world.home);
        skopeo.args([format!("oci:{tag}:base"), format!("docker://{reference}")]).run().succeeds();
        reference
    }
}

impl Drop for DockerRegistry {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub fn docker_config(world: &World, config: serde_json::Value) {
    world.write(&world.home.join(".docker/config.json"), config.to_string());
}

#[test]
fn images_are_pulled_from_docker_registry_in_both_formats() {
    if !has(&["docker-registry", "skopeo"]) {
        return;
    }
    let world = world();
    let registry = DockerRegistry::start(&world, None);
    let index = Layout::for_architectures(&["s390x", ARCHITECTURE]);
    let name = format!("{}/team/base", registry.address);
    refused(&world, &["shell", "--base", &name]).says("404 Not Found: manifest unknown");

    let references = [
        registry.push(&world, &index, "oci", &[]),
        registry.push(&world, &index, "docker", &["--format", "v2s2"]),
        format!("{name}@{}", index.digest()),
    ];
    let images =
        references.each_ref().map(|reference| built(&world, &["shell", "--base", reference]));
    assert!(images.iter().all(|image| image.read("arch") == ARCHITECTURE.as_bytes()));
    assert_eq!(images[0].digest(), built(&world, &["shell", "--base", "./oci"]).digest());

    drop(registry);
    write_manifest(&world, "mine", "title: Mine");
    assert_eq!(built(&world, &["mine", "--base", &references[0]]).base(), images[0].base());
}

#[test]
fn a_private_registry_gets_dockers_stored_credentials_or_its_helpers() {
    if !has(&["docker-registry", "skopeo"]) {
        return;
    }
    let world = world();
    world.write(&world.project.join("htpasswd"), BCRYPT);
    let registry = DockerRegistry::start(
        &world,
        Some(json!({"htpasswd": {"realm": "r", "path": "htpasswd"}})),
    );
    let reference = registry.push(&world, &small_base(), "1", &["--dest-creds", "me:secret"]);
    refused(&world, &["shell", "--base", &reference])
        .says(&format!("docker login {}", registry.address));

    docker_config(&world, json!({"auths": {&registry.address: {"auth": LOGIN}}}));
    assert_eq!(built(&world, &["shell", "--base", &reference]).read("etc/os-release"), b"small");
    image(&world, &["rm", "shell"]).run().succeeds();

    let helper = world.home.join("docker-credential-test");
    let answer = r#"{"Username": "me", "Secret": "secret"}"#;
    write_script(
        &world,
        &helper,
        &format!(
            "#!/bin/sh\nread -r server\n[ $server = {} ] && echo '{answer}'",
            registry.address
        ),
    );
    docker_config(&world, json!({"credsStore": "test"}));
    image(&world, &["build", "shell", "--base", &reference])
        .env("PATH", &world.home)
        .run()
        .succeeds();
}

#[test]
fn a_token_is_fetched_over_tls_and_is_not_sent_on_to_storage() {
    let (world, base) = (world(), small_base());
    let (server, root) = Server::start_tls(&["registry.test", "auth.test", "storage.test"]);
    let proxy = Server::start_proxy(&server);
    let challenge = r#"Bearer realm="https://auth.test/token",service="registry.test""#;
    for path in base.serve(&server) {
        server.protect(&path, "Bearer pass", challenge);
    }
    server.serve("/token", r#"{"token": "pass"}"#);
    for (digest, bytes) in &base.blobs {
        server.serve(&format!("/storage/{digest}"), bytes);
        let storage = Fault::Redirect(format!("https://storage.test/storage/{digest}"));
        server.fail(&format!("/v2/team/base/blobs/sha256:{digest}"), [storage]);
    }
    world.write(&world.home.join("root.pem"), root);
    let mut pull = image(&world, &["build", "shell", "--base", "registry.test/team/base:1"]);
    pull.env("HTTPS_PROXY", proxy.url("")).env("SSL_CERT_FILE", world.home.join("root.pem"));

    pull.run().succeeds();
    let [anonymous] = server.requests("/token").try_into().unwrap();
    assert_eq!(
        anonymous.target,
        "/token?service=registry.test&scope=repository%3Ateam%2Fbase%3Apull"
    );
    let without_secrets = [vec![anonymous], server.requests("/storage")].concat();
    assert_eq!(without_secrets.len(), 3);
    assert!(without_secrets.iter().all(|request| !request.headers.contains_key("authorization")));

    image(&world, &["rm", "shell"]).run().succeeds();
    docker_config(&world, json!({"auths": {"https://registry.test/v1/": {"auth": LOGIN}}}));
    pull.run().succeeds();
    assert_eq!(server.requests("/token")[1].headers["authorization"], format!("Basic {LOGIN}"));
}

#[test]
fn each_kind_of_dockers_logins_gets_a_token() {
    let (world, base, server, other) = (world(), small_base(), Server::start(), Server::start());
    let realm = server.serve("/token", r#"{"token": "", "access_token": "pass"}"#);
    let challenge = format!(r#"Bearer realm="{realm}",service=s,scope="theirs""#);
    for path in base.serve(&server) {
        server.protect(&path, "Bearer pass", &challenge);
    }
    let reference = format!("{}/team/base:1", server.address);
    let pull = |name: &str, value: &str| {
        image(&world, &["rm", "shell"]).run();
        image(&world, &["build", "shell", "--base", &reference]).env(name, value).run()
    };
    let with_entry =
        |entry| json!({"auths": {server.address.to_string(): entry}, "credHelpers": null});
    let asked = || server.requests("/token").pop().unwrap();
    let path = world.home.to_str().unwrap();

    docker_config(&world, with_entry(json!({"registrytoken": "pass"})));
    pull("PATH", path).succeeds();
    assert!(server.requests("/token").is_empty());

    docker_config(&world, with_entry(json!({"username": "me", "password": "secret"})));
    pull("PATH", path).succeeds();
    assert_eq!(asked().headers["authorization"], format!("Basic {LOGIN}"));
    assert!(asked().target.ends_with("&scope=theirs&scope=repository%3Ateam%2Fbase%3Apull"));
    pull("DOCKER_AUTH_CONFIG", &with_entry(json!({"auth": "YTpi"})).to_string()).succeeds();
    assert_eq!(asked().headers["authorization"], "Basic YTpi");

    let helper = r#"#!/bin/sh
        echo '{"Username": "<token>", "Secret": "a&b"}'"#;
    write_script(&world, &world.home.join("docker-credential-test"), helper);
    let in_file = with_entry(json!({"auth": "YTo=", "identitytoken": "a&b"}));
    for config in [in_file, json!({"credsStore": "test"})] {
        docker_config(&world, config);
        pull("PATH", path).succeeds();
        assert_eq!(
            String::from_utf8(asked().body).unwrap(),
            "service=s&scope=theirs+repository%3Ateam%2Fbase%3Apull&client_id=defenseclaw\
             &grant_type=refresh_token&refresh_token=a%26b"
        );
    }
    server.fail("/token", [Fault::Redirect(other.serve("/token", r#"{"token": "pass"}"#))]);
    pull("PATH", path).exits(1).says("307");
    assert!(other.requests("/").is_empty());
}

#[test]
fn a_registry_cannot_swap_what_a_digest_names() {
    let (world, base) = (world(), small_base());
    for digest in base.blobs.keys() {
        let server = Server::start();
        server.serve("/v2/", "{}");
        for path in base.serve(&server).iter().filter(|path| path.ends_with(digest)) {
            server.serve(path, "{}");
        }
        let reference = format!("{}/team/base@{}", server.address, base.digest());
        refused(&world, &["shell", "--base", &reference]).says(digest).says(&sha256("{}"));
    }
}
