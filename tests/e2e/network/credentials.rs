//! Stand-ins, and the certificates that go with them.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Version;
use serde_json::json;

use super::lab::{self, Daemon};
use super::site::{self, Heard, Reply, Site, header, reply, with_header};
use crate::support::claude::Model;
use crate::support::{Account, PATIENCE, Run, World};

pub const SECRET: &str = "real-0123456789/abcdefghijklmnop";

/// Repeats the request's `Authorization`, in a header and in the body.
pub fn echo(heard: &Heard) -> Reply {
    let text = header(heard, "authorization");
    if heard.uri().path() != "/gzip" {
        return with_header(reply(200, format!("<{text}>")), "x-echo", text);
    }
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(packed, "<{text}>").unwrap();
    with_header(reply(200, packed.finish().unwrap()), "content-encoding", "gzip")
}

fn start(world: &World, flags: &[&str]) -> String {
    world.start_box_with(&[("TOKEN", SECRET)], &[&["--credential=TOKEN=api.test"], flags].concat());
    world.exec("printf %s $TOKEN").succeeds().stdout
}

fn curl(arguments: &str) -> String {
    format!(r#"curl -sS -i -H "Authorization: Bearer $TOKEN" {arguments}"#)
}

#[test]
fn the_bound_host_gets_the_secret_and_the_sandbox_never_does() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(echo);
    let stand_in = start(&world, &["--allow=other.test"]);
    let (real, fake) = (format!("Bearer {SECRET}"), format!("Bearer {stand_in}"));

    for (flag, version) in [("--http1.1", Version::HTTP_11), ("--http2", Version::HTTP_2)] {
        for path in ["", "gzip"] {
            let run = world.exec(&curl(&format!("{flag} https://api.test/{path}")));
            assert!(!run.prints(&format!("<{fake}>")).stdout.contains(SECRET));
            assert_eq!(
                (header(&site.last(), "authorization"), site.last().version()),
                (&*real, version)
            );
        }
    }
    let encoded = BASE64_STANDARD.encode(format!("me:{SECRET}"));
    let run = world.exec("curl -sS -i -u me:$TOKEN https://api.test/").prints("<Basic ");
    assert_eq!(header(&site.last(), "authorization"), format!("Basic {encoded}"));
    assert!(!run.stdout.contains(&encoded));

    // Elsewhere, unencrypted, or in a body, it stays a stand-in.
    for url in ["https://other.test/", "http://api.test/", "--proxytunnel http://api.test/"] {
        world.exec(&curl(url)).succeeds();
        assert_eq!(header(&site.last(), "authorization"), fake);
    }
    world.exec("curl -sS -A $TOKEN -H X-Key:$TOKEN https://api.test/").succeeds();
    assert_eq!(
        ["user-agent", "x-key"].map(|name| header(&site.last(), name).to_owned()),
        [&*stand_in, SECRET]
    );
    world.exec("curl -sS -d $TOKEN https://api.test/").succeeds();
    assert_eq!(site.last().body(), &stand_in);
    world.exec(&curl("-H 'Host: other.test' https://api.test/")).prints("asked for other.test");
    assert_eq!(site.last().body(), &stand_in, "that request went nowhere");
    // TLS is ended for the bound host alone.
    world.exec("curl -sv https://api.test/").says("issuer: CN=DefenseClaw");
    world.exec("curl -sv https://other.test/").says("issuer: CN=The company");

    // A new gateway, and a start from a shell without the variable, still have it.
    for restart in [&["gateway stop"][..], &["sandbox stop box", "sandbox start box"]] {
        restart
            .iter()
            .for_each(|it| drop(world.run(&it.split(' ').collect::<Vec<_>>()).succeeds()));
        world.exec(&curl("https://api.test/")).prints(&fake);
        assert_eq!(header(&site.last(), "authorization"), real);
    }
    assert_eq!(world.files_with(SECRET), ["private.json"]);
    assert_eq!(world.files_with("PRIVATE KEY"), ["authority.json"]);
    for file in ["store/sandboxes/box/private.json", "store/authority.json"] {
        assert_eq!(world.state.join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let seen =
        world.exec("cat /proc/*/environ /proc/*/cmdline /etc/defenseclaw/*").prints(&stand_in);
    assert!(!seen.stdout.contains(SECRET) && !seen.stdout.contains("PRIVATE KEY"));

    // In another sandbox, it stands for nothing.
    world.inside(
        &["--allow=api.test", &format!("--env=TOKEN={stand_in}")],
        &curl("https://api.test/"),
    );
    assert_eq!(header(&site.last(), "authorization"), fake);
    world.sandbox("delete box").succeeds();
    assert_eq!(world.files_with(SECRET), [""; 0]);
}

#[test]
fn replies_stream_and_an_echo_that_is_cut_in_two_is_swapped() {
    let Some(world) = lab::enter() else { return };
    let (answer, streams) = site::streaming();
    let _site = Site::in_lab(answer);
    let stand_in = start(&world, &[]);
    for flag in ["--http1.1", "--http2"] {
        let mut client = world.command(&["sandbox", "exec", "box", "--", "curl", "-sSN", flag]);
        let mut client = client.arg("https://api.test/").stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
        let server = streams.recv_timeout(PATIENCE).unwrap();
        // The second piece is not sent before the first has arrived.
        server.send(format!("first\n{}", &SECRET[..9])).unwrap();
        assert_eq!(lines.next().unwrap(), "first");
        server.send(format!("{}\n", &SECRET[9..])).unwrap();
        assert_eq!(lines.next().unwrap(), stand_in);
        drop(server);
        assert!(client.wait().unwrap().success());
    }
}

#[test]
fn strict_verifiers_and_slow_clocks_accept_our_certificates() {
    let Some(world) = lab::enter() else { return };
    let _site = Site::in_lab(echo);
    start(&world, &[]);
    let strictly = "openssl s_client -proxy ${HTTPS_PROXY#*//} -connect api.test:443 -x509_strict \
        -servername api.test -verify_hostname api.test -verify_return_error -purpose sslserver \
        -attime $(($(date +%s) - 300)) </dev/null";
    world.exec(strictly).prints("DefenseClaw sandbox authority").prints("Verification: OK");
    let python = "import ssl, urllib.request as web
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(web.urlopen('https://api.test/', context=context).status)";
    world.python(python).prints("200");
}

#[test]
fn the_secret_goes_only_to_a_server_that_the_users_roots_vouch_for() {
    let Some(world) = lab::enter() else { return };
    let site = Site::new(echo);
    site.listen("[::]:443");
    start(&world, &[]);
    world.exec(&curl("https://api.test/")).prints("502").prints("UnknownIssuer");
    assert!(site.heard().is_empty());

    // A root that only a variable names serves every runtime, and the key beside it stays out.
    let file = world.home.join("company.pem");
    world.write(&file, format!("{}{}", site.identity, site.root).replace('\n', "\r\n"));
    world.sandbox("stop box").succeeds();
    let env = [("TOKEN", SECRET), ("NODE_EXTRA_CA_CERTS", file.to_str().unwrap())];
    world.start_box_with(&env, &["--credential=TOKEN=api.test", "--allow=other.test"]);
    world.exec("curl -sSf https://api.test/ https://other.test/").succeeds().prints("<><>");
    world.exec("grep -c 'PRIVATE KEY' $SSL_CERT_FILE").prints("0");
}

#[test]
fn a_current_node_needs_no_proxy_code_of_its_own() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(echo);
    start(&world, &[]);
    let options = "'https://api.test/', {headers: {authorization: process.env.TOKEN}}";
    for script in [
        format!("fetch({options}).then(reply => reply.text()).then(console.log)"),
        format!("https.get({options}, reply => reply.pipe(process.stdout))"),
    ] {
        let node = format!("/usr/local/lib/new-node/bin/node -e \"{script}\"");
        world.exec(&node).prints("<dcstandin");
        assert_eq!(header(&site.last(), "authorization"), SECRET);
        world.exec(&format!("unset NODE_USE_ENV_PROXY; {node}")).exits(1);
    }
}

pub const WEBSOCKET_SERVER: &str = "import asyncio, ssl, sys, websockets
async def serve(socket):
    await socket.send(socket.request_headers.get('Authorization', ''))
    async for message in socket:
        await socket.send(message)
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if sys.argv[2:] else None
    if context: context.load_cert_chain(sys.argv[2])
    async with websockets.serve(serve, '0.0.0.0', int(sys.argv[1]), ssl=context):
        await asyncio.Future()
asyncio.run(main())";

#[test]
fn websockets_work_with_a_credential_and_without() {
    let Some(world) = lab::enter() else { return };
    let site = Site::new(echo);
    lab::trust(&site.root);
    std::fs::write("/run/identity.pem", &site.identity).unwrap();
    let python = || Command::new("/usr/bin/python3");
    let _secure =
        Daemon::start(python().args(["-c", WEBSOCKET_SERVER, "443", "/run/identity.pem"]), 443);
    let _plain = Daemon::start(python().args(["-c", WEBSOCKET_SERVER, "80"]), 80);
    let stand_in = start(&world, &["--allow=other.test"]);

    // The last message ends as the secret starts, and must not be held back for that.
    let client = "import os, websocket
for url in ['wss://api.test/', 'wss://other.test/', 'ws://other.test/']:
    socket = websocket.create_connection(url, header=['Authorization: ' + os.environ['TOKEN']], timeout=50)
    print(socket.recv())
    for message in ['x' * 300, 'y' * 200000, 'real-']:
        socket.send(message)
        assert socket.recv() == message";
    assert_eq!(world.python(client).succeeds().stdout, format!("{stand_in}\n").repeat(3));
    // Some clients ask the proxy for the upgrade, and for no tunnel.
    let request = "GET http://other.test/ HTTP/1.1|Connection: Upgrade|Upgrade: websocket|\
        Authorization: echoed|Sec-WebSocket-Version: 13|Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==||"
        .replace('|', r"\r\n");
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}; printf '{request}' >&3; read -rd $'\\006' head <&3; echo $head; head -c6 <&3"
    );
    world.exec(&script).prints(" 101 ").prints("echoed");
}

#[test]
fn a_credential_that_cannot_work_stops_the_start() {
    let world = World::new(Account::Ordinary);
    world.inside(&["--credential=TOKEN=api.test"], "touch ran").exits(1).says("export TOKEN");
    world.inside(&["--credential=TOKEN"], "touch ran").exits(2).says("and a host");
    let lines = world.inside(&["--credential=TOKEN=api.test", "--env=TOKEN=one\ntwo"], "touch ran");
    assert!(!lines.exits(1).says("line break").stderr.contains("two"));
    assert!(!world.project.join("ran").exists() && world.listing().is_empty());
}

#[test]
fn each_harness_gets_a_stand_in_for_its_own_key_alone() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(echo);
    world.install_kiro();
    let mut run = world.command(&["sandbox", "run", "kiro", "--name", "box", "-d"]);
    run.env("KIRO_API_KEY", format!("{SECRET}\r\n"))
        .env("ANTHROPIC_API_KEY", "other")
        .run()
        .succeeds();
    let script = r#"curl -sS -H "Authorization: $KIRO_API_KEY$ANTHROPIC_API_KEY" https://q.us-east-1.amazonaws.com/"#;
    world.exec(script).prints("<dcstandin");
    assert_eq!(header(&site.last(), "authorization"), SECRET);
}

#[test]
fn a_key_for_a_companys_gateway_is_bound_to_no_other_host() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(echo);
    let (key, model) = (json!({ "variable": "KEY" }), json!({ "url_variable": "BASE" }));
    world.override_manifest(
        "shell",
        &json!({ "service_hosts": ["service.test"], "key": key, "model": model }),
    );
    world.start_box_with(&[("BASE", "https://api.test/v1")], &[&format!("--env=KEY={SECRET}")]);
    world.exec("curl -sS -H Authorization:$KEY https://service.test/ $BASE").succeeds();
    let has_secret = |heard| header(heard, "authorization") == SECRET;
    assert_eq!(site.heard().iter().map(has_secret).collect::<Vec<_>>(), [false, true]);
    world
        .inside(&["--env=KEY=secret", "--env=BASE=api.test/v1"], "true")
        .exits(1)
        .says("BASE is not a URL");
}

#[test]
fn claude_code_finishes_a_task_with_a_key_that_it_cannot_find() {
    let world = World::new(Account::Ordinary);
    let search = "env > found; cat /proc/*/environ /proc/*/cmdline >> found; cp -r /tmp /etc/defenseclaw . ; true";
    let commands =
        [search, "curl -sS https://unlisted.invalid/", "curl -s https://other.invalid/; true"];
    let model = Model::start(commands.map(|it| ("Bash", json!({ "command": it }))).into());
    let front = Site::in_front_of(model.port);
    world.write(&world.home.join("root.pem"), &front.root);

    let mut run = world.online(&["sandbox", "run", "claudecode", "-p", "Go"]);
    run.env("ANTHROPIC_BASE_URL", format!("https://localhost:{}", front.listen("127.0.0.1:0")));
    run.env("ANTHROPIC_API_KEY", SECRET).env("AWS_CA_BUNDLE", world.home.join("root.pem"));
    run.run().succeeds().prints("All done");

    let messages: Vec<_> = front.heard().into_iter().filter(|it| it.method() == "POST").collect();
    assert!(messages.len() >= 4 && messages.iter().all(|it| header(it, "x-api-key") == SECRET));
    assert!(world.files_with("ANTHROPIC_API_KEY=dcstandin").contains(&"found".into()));
    assert_eq!(world.files_with(SECRET), ["private.json"]);
    // curl shows neither, so both came by a hook: after a call that failed, and one that did not.
    assert!(model.was_told("unblock unlisted.invalid") && model.was_told("unblock other.invalid"));
}
