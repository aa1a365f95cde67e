//! The kinds of proxy that a company has, and its password.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::credentials::{SECRET, echo};
use super::lab::{self, Squid};
use super::site::{Site, header, reply, with_header};
use crate::support::archive::sha256;
use crate::support::{Account, Run, World, eventually};

#[test]
fn a_proxy_behind_tls_carries_tunnels_requests_and_credentials() {
    let Some(world) = lab::enter() else { return };
    let large = || (0..3_000_000_u32).map(|at| (at % 251) as u8).collect::<Vec<_>>();
    let site = Site::new(move |heard| match heard.uri().path() {
        "/large" => reply(200, large()),
        _ => echo(heard),
    });
    site.listen("[::]:80");
    site.listen("[::]:443");
    let squid = Squid::encrypted(&site);
    let env = [("ALL_PROXY", Squid::TLS_URL), ("TOKEN", SECRET)];
    let flags = ["--credential=TOKEN=api.test", "--allow=other.test"];

    // The password goes only to a proxy that the user's roots vouch for.
    world.start_box_with(&env, &flags);
    world.exec("curl -sS http://other.test/").prints("UnknownIssuer");
    world.sandbox("stop box").succeeds();
    lab::trust(&site.root);
    world.start_box_with(&env, &flags);

    for url in ["https://other.test/large", "http://other.test/large"] {
        world.exec(&format!("curl -sS {url} | tee got | sha256sum")).prints(&sha256(large()));
    }
    world.exec("curl -sS --data-binary @got https://other.test/").prints("<>");
    assert!(site.last().body()[..] == large());
    world.exec("curl -sS -H Authorization:$TOKEN https://api.test/").prints("<dcstandin");
    assert_eq!(header(&site.last(), "authorization"), SECRET);
    for request in ["CONNECT other.test:443", "CONNECT api.test:443", "GET http://other.test/"] {
        eventually("squid logs it", || squid.has_served(request));
    }
}

#[test]
fn a_proxy_that_quotes_a_request_does_not_give_its_password_away() {
    let world = World::new(Account::Ordinary);
    let proxy = Site::new(|heard| {
        let login = header(heard, "proxy-authorization");
        let in_link: String = url::form_urlencoded::byte_serialize(login.as_bytes()).collect();
        reply(if heard.method() == "TRACE" { 200 } else { 503 }, format!("{login} {in_link}"))
    });
    let url = format!("http://me:the~~~password@127.0.0.1:{}", proxy.listen("127.0.0.1:0"));
    world.start_box_with(&[("http_proxy", &url)], &["--allow=127.0.0.2"]);
    for method in ["GET", "TRACE"] {
        world
            .exec(&format!("curl -sS -X {method} http://127.0.0.2/"))
            .prints("Basic hidden= Basic+hidden%3D");
        let login = BASE64_STANDARD.encode("me:the~~~password");
        assert_eq!(header(&proxy.last(), "proxy-authorization"), format!("Basic {login}"));
    }
}

#[test]
fn the_user_hears_of_a_proxy_that_cannot_be_used_and_nothing_goes_round_it() {
    let world = World::new(Account::Ordinary);
    let (server, proxy) =
        (Site::new(echo), Site::new(|_| with_header(reply(407, ""), "proxy-authenticate", "NTLM")));
    let target = format!("127.0.0.1:{}", server.listen("127.0.0.1:0"));
    let address = format!("me:hidden-password@127.0.0.1:{}", proxy.listen("127.0.0.1:0"));
    for (setting, cause) in [
        (format!("socks5h://{address}"), "a socks5h:// proxy is not supported"),
        (format!("http://{address}"), "offers no Basic login"),
        (format!("http://{address} 1"), "must be http://"),
    ] {
        for scheme in ["http", "https"] {
            let (allow, url) = (format!("--allow={target}"), format!("{scheme}://{target}/"));
            let mut run = world.command(&["sandbox", "run", "shell", "--rm", &allow, "--"]);
            run.args(["curl", "-so/dev/null", &url]).env("ALL_PROXY", &setting);
            assert!(!run.run().says(cause).stderr.contains("hidden-password"));
        }
    }
    assert!(server.heard().is_empty());
}
