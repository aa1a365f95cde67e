//! What is recognised as a secret, and what is redacted.

use crate::policy::secrets::{kinds_in, redact};

/// Made at run time, so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    "Zq81Xv52Lm".chars().cycle().take(length).collect()
}

#[test]
fn tokens_are_recognised_and_redacted() {
    let pem = format!("-----BEGIN EC PRIVATE KEY-----\\n{}\\n", random(64));
    for (token, kind) in [
        (format!("AKIA{}", random(16).to_uppercase()), "aws-access-key"),
        (format!("ghp_{}", random(36)), "github-token"),
        (format!("sk-ant-api03-{}", random(80)), "anthropic-key"),
        (format!("sk-{}", random(48)), "api-key"),
        (format!("xoxb-12-34-{}", random(24)), "slack-token"),
        (pem, "private-key"),
    ] {
        assert_eq!(kinds_in(&format!("token=é\\n{token}")), [kind]);
        assert_eq!(redact(&format!("use {token}")), "use [redacted]");
    }
    assert_eq!(kinds_in(&format!("aws_secret_access_key = {}", random(40))), ["aws-secret-key"]);
}

#[test]
fn values_are_redacted_by_their_context() {
    for text in [
        "DB_PASSWORD=# ./run",
        "export AWS_SECRET_ACCESS_KEY='#'",
        "{\"apiKey\": \"#\", \"a\": 1}",
        "login --token # --verbose",
        "curl -H 'Authorization: Bearer #' -u me:#",
        "git clone https://me:#@example.com/a?access_token=#&b=c",
        "npm config set //localhost/:_authToken # --global",
        "aws configure set --profile a aws_secret_access_key '#'",
        "curl --user=me:# a",
        "curl -H 'A: b; c' \\\n -ume:# a",
        "sh -c 'curl -sSu me:#'",
        "mysql -uroot -p# -P3306 && mkdir -pv a",
        "docker exec db /usr/bin/mysqldump -p'#'",
        "x --db-pass # --pass=#",
        "PASS=# x",
        "export DBPASS=\"#\"",
    ] {
        let with_secret = text.replace('#', "hunter2é9");
        assert_eq!(redact(&with_secret), text.replace('#', "[redacted]"));
        assert_eq!(kinds_in(&with_secret), [""; 0]);
    }
}

#[test]
fn every_cookie_is_redacted() {
    for text in ["curl -H \"Cookie: #\" a", "curl -b '#' a", "Cookie: #\r\nHost: a"] {
        assert_eq!(
            redact(&text.replace('#', "a=b&c; sid=hunter2")),
            text.replace('#', "[redacted]")
        );
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "cargo test token::parse --password-stdin < a",
        "git push -u origin a:b",
        "TOKEN=$OTHER task-management-application-with-a-long-name-in-it",
        "https://example.com:8080/a@b",
        "if token == other",
        "mkdir -pv a; bypass=1 BYPASS=on pass=first",
        "passed: 3\n--- PASS: TestA\nPASS=0; PASS=$A",
        "x --first-pass a --ask-pass b --pass 2 --db-pass --c",
        "mysql -p db; cp -pr a b",
        "docker run --name mysql -p3306:3306 --user=1:1 a",
        "find /var/lib/mysql -print",
        "curl -b jar --user-agent=a:b c | date -u+%H:%M",
        "npm config set fund false\ngit config set credential.helper store",
        "npm config get //localhost/:_authToken a\nset the token first",
    ] {
        assert_eq!(redact(text), text);
    }
    assert_eq!(
        kinds_in(&format!("ghp_{} npm_config_{}", "x".repeat(36), "a_b".repeat(20))),
        [""; 0]
    );
}

#[test]
fn a_verdict_does_not_repeat_a_secret() {
    let verdict = super::denying("shell", "login *").check("shell", "login --password hunter2");
    assert_eq!(verdict.resource.as_deref(), Some("login --password [redacted]"));
}
