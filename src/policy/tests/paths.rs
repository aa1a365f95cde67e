//! File patterns, and the names that paths are judged by.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;

#[test]
fn patterns_follow_kiros_syntax() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("src/*.rs", &["src/a.rs", "/home/dev/project/src/.b.rs"], &["src/a/b.rs", "/src/a.rs"]),
        ("./src/**/*.rs", &["src/a.rs", "src/a/b/c.rs"], &["a/src/a.rs", "src/a.c"]),
        ("/etc/{a,b/c}", &["/etc/a", "/etc/a/child", "/etc/b/c"], &["/etc/ab", "/etc/b"]),
        ("/a/[bc]?", &["/a/b1", "/a/c2"], &["/a/d1", "/a/b"]),
        ("~/.ssh/**", &["~/.ssh", "/sandbox/.ssh/a", "../.ssh/a/b", "~dev/.ssh/a"], &[".ssh/a"]),
        ("/sandbox/a", &["~/a"], &["/a"]),
        ("/home/dev/a", &["/sandbox/a"], &["/sandboxed/a"]),
        ("**/.env", &[".env", "a/.env", "/.env"], &["a.env", ".env.a"]),
        ("*.env", &["a.env", "a/b.env", "/tmp/.env"], &["a.envy"]),
        ("home", &["home/a", "a/home/b"], &["a"]),
        ("../other/**", &["../other/a"], &["a"]),
        ("/a/!b*", &["/a/!bc"], &["/a/c"]),
        ("/**", &["/", "/a", "a"], &[]),
        (".", &[".", "a/b"], &["..", "/a"]),
    ];
    for (pattern, covered, others) in cases {
        denying("filesystem", pattern).denies("fs_read", covered).allows("fs_write", others);
    }
}

#[test]
fn a_bare_name_excludes_only_at_the_top_of_the_project() {
    policy("{capability: fs_write, exclude: ['*.md'], effect: deny}")
        .allows("fs_write", &["a.md"])
        .denies("fs_write", &["a/b.md", "/etc/a.md"]);
}

#[test]
fn a_malformed_glob_is_a_fault_and_not_a_rule_that_matches_nothing() {
    let text = "rules:\n- {capability: fs_read, match: ['{a,b'], effect: deny}";
    let fault = Format::Rules.parse(Source::User, "f", text).unwrap_err();
    assert!(fault.to_string().starts_with("f: line 2: `{a,b`"), "{fault}");
}

#[test]
fn paths_are_normalised() {
    let policy = denying("fs_read", "/etc/passwd");
    policy.denies("fs_read", &["//etc/./passwd", "../../../../../etc/passwd", "/a/../etc/passwd/"]);
    policy.denies("fs_read", &["/proc/1/root/etc/passwd", "/etc/passwd\0.txt"]);
    let read = Action::Read { paths: vec!["a".into(), "passwd".into()] };
    assert_eq!(policy.judge(&read, Some(Path::new("/etc"))).effect, Effect::Deny);
}

#[test]
fn links_are_followed_as_the_sandbox_sees_them() {
    let folder = tempfile::tempdir().unwrap();
    let [project, sandbox_home] = ["project", "home"].map(|name| folder.path().join(name));
    [&project, &sandbox_home].into_iter().for_each(|path| fs::create_dir(path).unwrap());
    symlink("/sandbox/keys", project.join("first")).unwrap();
    symlink(".ssh/inner", sandbox_home.join("keys")).unwrap();
    symlink("loop", project.join("loop")).unwrap();
    // The sandbox has a /tmp of its own, so this link on the host means nothing there.
    symlink("/sandbox/.ssh", folder.path().join("outside")).unwrap();
    symlink("../outside", project.join("leaves")).unwrap();

    let places = Places { project, sandbox_home, ..places() };
    Policy::new(places, denying("filesystem", "~/.ssh/**").sets)
        .denies("fs_read", &["first", "first/new/file", "first/../id", "missing/../first", "loop"])
        .allows("fs_read", &["other", "leaves/id"])
        .denies("shell", &["rm -r first/"])
        .allows("shell", &["rm -r first"]);
}
