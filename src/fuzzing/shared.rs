//! The parsers that many features use. The others are fuzzed beside their code.

use launchers::confined::service::{Order, Part};
use launchers::wire::{Claim, HookCall, Input, Making, Reply, Request, frame};

use super::{fuzz, fuzz_text};
use crate::egress::{Allowed, Destination};
use crate::image::Base;
use crate::policy::redact;
use crate::syntax::Syntax;

#[test]
fn the_wire() {
    let claim = Claim::Name { making: Making::Move, name: "a".into(), folder: Some("b".into()) };
    let seeds = [
        frame::encode(&Reply::Refused { status: 1, reason: "no".into() }),
        frame::encode(&Reply::Stdout(vec![7; 200])),
        frame::encode(&HookCall { connector: "kiro", payload: Some(b"{}") }),
        frame::encode(&Order::List(vec!["a".into(), "b/c".into()])),
        frame::encode(&claim),
    ];
    fuzz(&seeds.map(Result::unwrap), |bytes| {
        let body = bytes.get(frame::HEADER_BYTES..).unwrap_or_default();
        drop((frame::read::<Reply>(bytes), frame::decode::<Reply>(body)));
        drop((frame::decode::<HookCall>(body), frame::decode::<Claim>(body)));
        drop((frame::decode::<Request>(body), frame::decode::<Input>(body)));
        drop((frame::decode::<Order>(body), frame::decode::<Part>(body)));
    });
}

#[test]
fn other_programs_settings() {
    let seeds = [
        "[global]\nindex-url = a\n  b\n; c\n",
        "@a:registry=https://a.test/${HOME}\n//a.test/:_authToken=\"b\"\n",
        "<?xml version='1.0'?><a xmlns='b'><c><d>e &amp; <![CDATA[f]]></d></c></a>",
    ];
    fuzz_text(&seeds, |text| {
        for syntax in [Syntax::Ini, Syntax::Npmrc, Syntax::Xml] {
            drop(syntax.parse("file", text).map(|tree| syntax.write(&tree)));
        }
    });
}

#[test]
fn addresses() {
    let seeds =
        ["*.bücher.test:443", "[::ffff:10.0.0.1]:80", "0x7f.1", "a.test:5000/b/c:1@sha256:00"];
    fuzz_text(&seeds, |text| {
        drop((text.parse::<Allowed>(), text.parse::<Base>()));
        if let Ok(destination) = Destination::parse(text, 443) {
            assert_eq!(Destination::parse(&destination.to_string(), 1).unwrap(), destination);
        }
    });
}

#[test]
fn secrets() {
    let seeds =
        ["https://a:b@c.test token='é1' AKIAIOSFODNN7EXAMPLE", "-----BEGIN PRIVATE KEY-----\na\n"];
    fuzz_text(&seeds, |text| drop(redact(text)));
}
