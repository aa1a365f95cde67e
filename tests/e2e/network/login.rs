//! Kiro's device login, with AWS's own Python SDK as the client.
//!
//! The server follows the published API of AWS SSO OIDC: it is slow to approve, retires a refresh
//! token when it is used, and repeats a bad one in its error.

use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::lab;
use super::site::{Heard, Reply, Site, header, host, reply, with_header};
use crate::stored;
use crate::support::{Outcome, Server, World, kiro};

const CLIENT: &str = "import json, os, sys, urllib.request as web
import botocore.session
oidc = botocore.session.get_session().create_client('sso-oidc', sys.argv[2])
file = os.path.expanduser('~/tokens')
if sys.argv[1] == 'login':
    client = oidc.register_client(clientName='kiro', clientType='public')
    client = dict(clientId=client['clientId'], clientSecret=client['clientSecret'])
    device = oidc.start_device_authorization(**client, startUrl='https://start.test')
    print(device['verificationUri'], device['userCode'])
    while True:
        try:
            grant = 'urn:ietf:params:oauth:grant-type:device_code'
            tokens = oidc.create_token(**client, grantType=grant, deviceCode=device['deviceCode'])
            break
        except oidc.exceptions.AuthorizationPendingException:
            print('waiting')
else:
    client, tokens = json.load(open(file))
if sys.argv[1] == 'refresh':
    tokens = oidc.create_token(**client, grantType='refresh_token', refreshToken=tokens['refreshToken'], deviceCode='-')
json.dump([client, tokens], open(file, 'w'))
call = web.Request('https://runtime.us-east-1.kiro.dev/', headers={'Authorization': 'Bearer ' + tokens['accessToken']})
print(web.urlopen(call).read().decode())";

fn service() -> impl Fn(&Heard) -> Reply {
    let state = Mutex::new((0, 0));
    move |heard| {
        let (polls, generation) = &mut *state.lock().unwrap();
        let token = |kind, generation| format!("real-{kind}-token-number-{generation}");
        let fail = |kind, text| {
            let body = json!({ "error": kind, "error_description": text }).to_string();
            with_header(reply(400, body), "x-amzn-errortype", kind)
        };
        if !host(heard).starts_with("oidc.") {
            let is_valid = header(heard, "authorization")
                == format!("Bearer {}", token("access", *generation));
            return reply(if is_valid { 200 } else { 401 }, format!("welcome, login {generation}"));
        }
        let asked: Value = serde_json::from_slice(heard.body()).unwrap();
        let answer = match (heard.uri().path(), asked["grantType"].as_str()) {
            ("/client/register", _) => {
                json!({ "clientId": "client", "clientSecret": "registered" })
            }
            ("/device_authorization", _) => json!({
                "deviceCode": "device", "userCode": "ABCD-EFGH", "interval": 1, "expiresIn": 600,
                "verificationUri": "https://device.test/",
            }),
            (_, Some("refresh_token"))
                if asked["refreshToken"] != token("refresh", *generation) =>
            {
                return fail("InvalidGrantException", asked["refreshToken"].to_string());
            }
            _ if std::mem::replace(polls, 1) == 0 => {
                return fail("AuthorizationPendingException", "".into());
            }
            _ => {
                *generation += 1;
                json!({
                    "accessToken": token("access", *generation), "tokenType": "Bearer", "expiresIn": 3600,
                    "refreshToken": token("refresh", *generation), "idToken": token("id", *generation),
                })
            }
        };
        reply(200, answer.to_string())
    }
}

fn start_kiro(world: &World, flags: &str) {
    world.sandbox(&format!("run kiro --name box {flags}")).says("not logged in");
    world.sandbox("start box").succeeds();
}

fn client(world: &World, step: &str, region: &str) -> Outcome {
    world.run(&["sandbox", "exec", "box", "--", "python3", "-c", CLIENT, step, region])
}

#[test]
fn the_tokens_stay_outside_through_a_refresh_a_stop_and_a_rebuild() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(service());
    world.install_kiro();
    start_kiro(&world, "--allow=oidc.eu-west-1.amazonaws.com");

    let login = client(&world, "login", "us-east-1").succeeds();
    login.prints("https://device.test/ ABCD-EFGH\nwaiting\nwelcome, login 1");
    client(&world, "refresh", "us-east-1").prints("welcome, login 2");
    world.run(&["gateway", "stop"]).succeeds();
    client(&world, "refresh", "us-east-1").prints("welcome, login 3");
    // The refresh token goes to its issuer alone.
    client(&world, "refresh", "eu-west-1").says("InvalidGrant");
    assert!(String::from_utf8_lossy(site.last().body()).contains("dcstandin"));

    let image = || world.sandbox("status box --json").json()["image"].clone();
    let first = image();
    world.sandbox("stop box").succeeds();
    let mut manifest = kiro::manifest(&Server::start());
    manifest["files"] = json!({ "/etc/rebuilt": "" });
    world.override_manifest("kiro", &manifest);
    world.sandbox("start box").succeeds();
    assert_ne!(image(), first);
    client(&world, "use", "us-east-1").prints("welcome, login 3");
    let unreadable = "exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}
        printf 'CONNECT oidc.us-east-1.amazonaws.com:443 HTTP/1.1\\r\\n\\r\\n\\0' >&3; cat <&3";
    world.exec(unreadable).prints(" 200 ");
    world.assert_logged("connection", "oidc.us-east-1.amazonaws.com:443", "deny");
    // Identity Center in a region that the manifest does not list.
    client(&world, "login", "eu-west-1").prints("welcome, login 4");

    assert_eq!(world.files_with("-token-number-"), ["login.json"]);
    let stored = world.state.join("store/sandboxes/box/login.json").metadata().unwrap();
    assert_eq!(stored.permissions().mode() & 0o777, 0o600);
    world.sandbox("delete box").succeeds();
    assert_eq!(world.files_with("-token-number-"), [""; 0]);
}

#[test]
fn a_client_that_rejects_our_certificate_is_told_of_the_flag() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(service());
    world.install_kiro();
    let own_roots =
        "--env=AWS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt --env=AWS_MAX_ATTEMPTS=1";
    start_kiro(&world, own_roots);

    client(&world, "login", "us-east-1").exits(1).says("CERTIFICATE_VERIFY_FAILED");
    let is_told = || world.sandbox("activity --json").stdout.contains("`--login-inside`");
    crate::support::eventually("the user is told", is_told);
    // Node says nothing, and only hangs up.
    let node = super::tools::NODE.replace("api.test", "oidc.eu-west-1.amazonaws.com");
    world.sandbox("unblock oidc.eu-west-1.amazonaws.com").succeeds();
    let untrusting =
        ["sandbox", "exec", "box", "--", "env", "-u", "NODE_EXTRA_CA_CERTS", "-u", "SSL_CERT_FILE"];
    world.run(&[&untrusting[..], &["TOKEN=", "node", "-e", &node]].concat()).says("UNABLE_TO_");
    let alerts = || world.activity(&[]).iter().filter(|it| it["rule"] == "certificate").count();
    crate::support::eventually("the user is told again", || alerts() == 2);
    assert!(site.heard().is_empty(), "nothing fell back");

    world.sandbox("stop box").succeeds();
    start_kiro(&world, &format!("{own_roots} --login-inside"));
    client(&world, "login", "us-east-1").prints("welcome, login 1");
    assert_eq!(world.files_with("-token-number-"), ["tokens"]);
}

#[test]
fn stored_logins_work() {
    let Some(world) = lab::enter() else { return };
    let site = Site::in_lab(service());
    world.install_kiro();
    start_kiro(&world, "--safe");
    client(&world, "login", "us-east-1").succeeds();
    let file = world.state.join("store/sandboxes/box/login.json");
    stored::keep("login.json", &file);

    for fixture in stored::fixtures("login.json") {
        world.run(&["gateway", "stop"]).succeeds();
        let text = std::fs::read_to_string(fixture).unwrap();
        world.write(&file, &text);
        let stand_in = text.split('"').find(|word| word.contains("dcstandin")).unwrap();
        world.exec(&format!(
            "curl -H 'Authorization: {stand_in}' https://runtime.us-east-1.kiro.dev/"
        ));
        assert_eq!(header(&site.last(), "authorization"), "real-access-token-number-1");
    }
}
