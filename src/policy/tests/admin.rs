//! Each example and each validation rule that Kiro documents for `managed-settings.json`.

use super::*;
use crate::policy::RuleSet;

fn parse(json: &str) -> Result<RuleSet, String> {
    Format::Admin.parse(Source::Administration, "admin.json", json).map_err(|it| it.in_full())
}

/// The administrator's rules, over a user who allows everything.
fn managed(rules: &str) -> Policy {
    let mut policy = policy("{capability: all, effect: allow}, {capability: mcp, effect: allow}");
    policy.sets.push(Arc::new(parse(&format!(r#"{{"rules": [{rules}]}}"#)).unwrap()));
    policy
}

#[test]
fn the_first_example_blocks_fetching_rm_and_sudo() {
    managed(
        r#"{"capability": "web_fetch", "effect": "deny"},
           {"capability": "shell", "match": ["rm *", "sudo *"], "effect": "deny"}"#,
    )
    .denies("web_fetch", &["https://example.com"])
    .denies("shell", &["rm x", "sudo ls"])
    .allows("shell", &["ls", "rmdir x"])
    .allows("web_search", &["rust"]);
}

#[test]
fn all_web_access_can_be_blocked() {
    managed(
        r#"{"capability": "web_fetch", "match": ["*"], "effect": "deny"},
           {"capability": "web_search", "effect": "deny"},
           {"capability": "shell", "match": ["curl *", "wget *"], "effect": "deny"}"#,
    )
    .denies("web_fetch", &["https://example.com/a/b"])
    .denies("web_search", &["rust"])
    .denies("shell", &["curl example.com", "wget example.com"])
    .allows("shell", &["git status"]);
}

#[test]
fn excluded_domains_fall_through_to_the_users_rules() {
    let mut managed = managed(
        r#"{"capability": "web_fetch", "effect": "deny",
            "exclude": ["docs.aws.amazon.com", "*.amazonaws.com", "*.github.com"]}"#,
    );
    managed.sets.extend(policy("{capability: web_fetch, match: [api.*], effect: ask}").sets);
    managed
        .allows("web_fetch", &["https://docs.aws.amazon.com/s3", "https://s3.amazonaws.com"])
        .gives(Effect::Ask, "web_fetch", &["https://api.github.com"])
        .denies("web_fetch", &["https://example.com", "https://github.com", "not a url"])
        .denies(
            "web_fetch",
            &["https://a.github.com.example.com", "https://a.github.com@example.com"],
        );
}

#[test]
fn an_admin_ask_beats_a_users_allow_and_cannot_be_remembered() {
    let verdict = managed(r#"{"capability": "mcp", "effect": "ask"}"#).check("mcp", "git/log");
    assert_eq!((verdict.effect, verdict.source), (Effect::Ask, Some(Source::Administration)));
    assert!(!verdict.can_remember());
}

#[test]
fn dangerous_commands_can_be_blocked() {
    managed(
        r#"{"capability": "shell", "effect": "deny",
            "match": ["rm *", "sudo *", "chmod *", "chown *", "mkfs *"]}"#,
    )
    .denies("shell", &["rm -r x", "sudo id", "chmod +x a", "chown a b", "mkfs /dev/x"])
    .allows("shell", &["cargo build"]);
}

#[test]
fn the_home_folder_can_be_closed_except_for_kiros() {
    managed(
        r#"{"capability": "fs_write", "match": ["~/**"], "exclude": ["~/.kiro/**"], "effect": "deny"}"#,
    )
    .denies("fs_write", &["~/a", "/home/dev/.bashrc", "/sandbox/a/b", "~/.kiro/../a"])
    .allows("fs_write", &["~/.kiro/steering/a.md", "/tmp/a", "/home/developer/a"])
    .allows("fs_read", &["~/a"]);
}

#[test]
fn a_denial_names_the_administration_whoever_else_denies() {
    let mut managed = managed(r#"{"capability": "web_search", "effect": "deny"}"#);
    managed.sets.splice(..0, denying("web_search", "*").sets);
    let explanation = managed.check("web_search", "rust").explanation();
    for part in
        ["administration", "admin.json:1", "managed by your organization", "cannot be overridden"]
    {
        assert!(explanation.contains(part), "{explanation}");
    }
}

#[test]
fn a_rejected_file_is_named_with_line_and_cause() {
    for (json, expected) in [
        ("{\n\"rules\": [,]}", "admin.json: line 2: malformed JSON"),
        ("", "line 1: malformed JSON"),
        ("\u{feff}{}", "byte-order mark"),
        ("[]", "expected an object"),
        ("{\"rules\": null}", "expected a sequence"),
        ("{\"rules\": [], \"rules\": []}", "duplicate field"),
        ("{\n\"rule\": []}", "line 2: unknown key `rule` (did you mean `rules`?)"),
        ("{\"rules\": [[\"shell\", \"deny\"]]}", "must be an object"),
        ("{\"rules\": [{\"capability\": \"shell\"}]}", "missing field `effect`"),
        (
            "{\"rules\": [\n{\"capability\": \"new\",\n\"effect\": \"allow\"}]}",
            "line 3: an administrator's",
        ),
        (
            "{\"rules\": [\n{\"capability\": \"mcp\",\n\"effct\": \"deny\"}]}",
            "line 3: unknown field `effct`",
        ),
        ("{\"rules\": [{\"effct\": \"deny\"}]}", "did you mean `effect`?"),
        (
            "{\"rules\": [{\"capability\": \"mcp\", \"effect\": \"ask\", \"id\": \"a\"}]}",
            "unknown field",
        ),
    ] {
        let fault = parse(json).unwrap_err();
        assert!(fault.contains(expected), "{json}: {fault}");
    }
}

#[test]
fn an_unknown_capability_is_skipped_and_the_rest_load() {
    let set = parse(
        r#"{"settings": {"a": 1}, "rules": [
            {"capability": "teleport", "effect": "deny"},
            {"capability": "signin_method", "exclude": ["idc"], "effect": "deny"},
            {"capability": "shell", "effect": "deny"}]}"#,
    )
    .unwrap();
    let [warning] = &set.warnings[..] else { panic!("{:?}", set.warnings) };
    assert!(warning.contains("line 2: unknown capability `teleport`"), "{warning}");
    Policy::new(places(), vec![Arc::new(set)]).denies("shell", &["ls"]).allows("fs_read", &["a"]);
}
