//! The files with which users change a harness or define one.

use super::fixtures::*;
use crate::support::Run;

const LAUNCH: &str = "usr/local/lib/defenseclaw/launch.json";

#[test]
fn an_unknown_harness_gets_the_list_and_a_suggestion() {
    let world = world();
    write_manifest(&world, "mine", "title: Mine");
    refused(&world, &["kirro"])
        .says("did you mean `kiro`?")
        .says("claudecode, codex, kiro, mine, shell");
    refused(&world, &["../manifests/mine"]).says("no harness named");
}

#[test]
fn an_override_keeps_what_it_does_not_state() {
    let world = world();
    let server = serve_tool(&world, &tool_archive());
    let source = tool_manifest(&format!("url: '{}'", server.url(ARCHIVE)), &tool_archive());
    let files = "files:\n  /etc/extra: more\n  /etc/script: '#!/bin/sh'\n";
    write_manifest(&world, "claudecode", &format!("version: 3.10\n{source}{files}"));

    let image = built(&world, &["claudecode"]);
    assert_eq!(image.text("version"), "3.10");
    assert_eq!(image.read(TOOL), program());
    let top = tree(&image.layers()[0]);
    assert_eq!([&top["etc/extra"], &top["etc/script"]], ["644 more", "755 #!/bin/sh"]);
    assert!(image.read("etc/claude-code/managed-settings.json").starts_with(b"{"));
    assert!(String::from_utf8(image.read(LAUNCH)).unwrap().contains("bin/claude"));

    write_manifest(&world, "claudecode", "sources:\n  cli: null\n");
    assert_eq!(built(&world, &["claudecode"]).layers().len(), 1);
}

#[test]
fn a_file_with_nothing_in_it_changes_nothing() {
    let world = world();
    let plain = built(&world, &["shell"]);
    for text in ["", "# later\n", "\u{feff}format: 1\r\n", "files:\nsources:\n"] {
        write_manifest(&world, "shell", text);
        assert_eq!(built(&world, &["shell"]).digest(), plain.digest());
    }
}

#[test]
fn a_mistake_is_reported_with_its_file_and_line() {
    let pin = format!("sha256: {}", "a".repeat(64));
    let archive =
        |fields: &str| format!("sources: {{a: {{unpack: {{a: /etc/a}}, archive: {{{fields}}}}}}}");
    let mistakes = [
        ("sorces: {}".into(), "did you mean `sources`?"),
        ("format: 2".into(), "reads format 1"),
        ("glibc: {any: new}".into(), "such as 2.34"),
        ("files: {/usr/bin/ls: x}".into(), "beneath /usr/local/lib/defenseclaw or /etc"),
        ("files: {/etc/../bin/sh: x}".into(), "not a plain path"),
        ("files: {/etcetera/a: x}".into(), "not a plain path"),
        ("files: {/etc/.wh.passwd: x}".into(), "not a plain path"),
        ("files: {/usr/local/lib/defenseclaw/bin/defenseclaw-hook: x}".into(), "taken by"),
        ("sources: {a: {zip: 'https://a.test/a.zip'}}".into(), "either `archive` and `unpack`"),
        (archive("any: {url: 'https://a.test/'}"), "sha256"),
        (archive("any: {url: 'https://a.test/', sha256: abc}"), "64 hexadecimal digits"),
        (archive(&format!("any: {{{pin}}}")), "either `url` or `npm`"),
        (archive(&format!("any: {{url: 'ftp://a.test/', {pin}}}")), "https://"),
        (archive(&format!("any: {{npm: tool, {pin}}}")), "@scope/name@1.2.3"),
        (archive(&format!("x86: {{npm: a@1, {pin}}}")), "did you mean `x86_64`?"),
    ];
    let world = world();
    for (text, message) in mistakes {
        write_manifest(&world, "mine", &format!("title: Mine\n{text}\n"));
        let outcome = image(&world, &["build", "mine"]).run().exits(1);
        outcome.says("manifests/mine.yaml").says("line 2").says(message);
    }
}

#[test]
fn a_manifest_that_cannot_be_built_says_why() {
    let world = world();
    let pin = "a".repeat(64);
    let other = if cfg!(target_arch = "aarch64") { "x86_64" } else { "aarch64" };
    let foreign = tool_manifest("npm: a@1", b"").replace("any", other);
    let cases = [
        (foreign, "has no archive for"),
        ("files:\n  /etc/a:\n".into(), "removes `/etc/a`"),
        ("files: {/etc/a: x, /etc/a/b: y}".into(), "two things at /etc/a"),
        (
            format!("sources: {{a: {{files: {{/etc/a: {{sha256: {pin}}}}}}}}}"),
            "nothing supplies /etc/a",
        ),
    ];
    for (text, message) in cases {
        write_manifest(&world, "mine", &text);
        refused(&world, &["mine"]).says(message);
    }
}
