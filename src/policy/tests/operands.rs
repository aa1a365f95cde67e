//! Operands that stand for more than one path: globs, run-time values and walks of a folder.

use super::*;

#[track_caller]
fn judges(capability: &str, pattern: &str, denied: &[&str], allowed: &[&str]) {
    denying(capability, pattern).denies("shell", denied).allows("shell", allowed);
}

#[test]
fn everyday_commands_pass_a_rule_on_a_file_name() {
    #[rustfmt::skip]
    let everyday = [
        "cat src/*.rs", "rm -f build/*.o", "ls *", "rm -rf target", "cat \"docs/$name.md\"",
        "wc -l src/*/*.rs src/**/*.rs", "cat \"$dir/README.md\"", "grep -r a src", "rg a src tests",
        "cargo test | rg failed", "rg --files", "grep -r --include='*.rs' a .", "rg -g '*.{c,h}' a",
        "find . -name '*.o' -delete", "find . \\( -name '*.c' -o -name '*.h' \\) -exec cat {} +",
        "find . -name '*.rs' -not -path './target/*' -exec wc {} +", "find . -type f",
        "find src -type f -exec cat {} +", "for f in src/*.rs; do cat \"$f\"; done",
        "f=a.md; cat \"$f\"", "cp -r src out", "mv a b", "tar czf a.tgz src", "grep \"$a\" b.md",
        "cat 'app/[id]/page.tsx'", "cat \"$PWD/a.md\"",
    ];
    for pattern in ["*.env", "secret.txt", ".env", "**/*.pem"] {
        judges("filesystem", pattern, &[], &everyday);
    }
}

#[test]
fn a_glob_that_can_match_a_restricted_path_does_not_pass() {
    #[rustfmt::skip]
    let reads = [
        "cat *.txt", "cat a/*", "cat secre?.txt", "cat [r-t]ecret.txt", "cat [[:alpha:]]ecret.txt",
        "cat s*r*t", "cat @(a|secret).txt", "cat **/s*", "cp *.txt /tmp", "dd if=sec*", ". ./s*",
        "for f in *.txt; do cat \"$f\"; done", "f='s*'; cat $f", "echo s* | xargs cat",
        "shopt -s nocaseglob; cat S*",
    ];
    judges("fs_read", "secret.txt", &reads, &["cat a*.txt", "cat [a-c]ecret.txt", "rm *.txt"]);
    judges(
        "fs_write",
        "migrations",
        &["rm -rf *", "rm -rf migr*", "sed -i s/a/b/ */*.sql", "cd m* && touch a", "rm -r !(a)"],
        &["rm -f *.o", "rm -rf build/*.o", "sed -i s/a/b/ src/*.sql", "cat */*.sql"],
    );
    judges("fs_read", "~/.ssh/**", &["cat ~/.s*/a", "cat /*/.ssh/a", "cat /h*/*/.ssh/a"], &[]);
    judges("fs_read", "/srv/example.com", &["cat /srv/*/a"], &["cat /opt/*/a"]);
    judges("fs_read", "a.b/", &["cat */c"], &["cat d*/c"]);
    judges("fs_read", ".env", &["cat .e*", "shopt -s dotglob; cat *"], &["cat *", "cat ?env"]);
}

#[test]
fn a_run_time_value_that_can_complete_a_restricted_path_does_not_pass() {
    #[rustfmt::skip]
    let reads = [
        "cat \"$f\"", "cat $(ls)", "cat \"a/$f\"", "cat \"$f.txt\"", "cat sec$f", "ls | xargs cat",
        "cat < \"a/$f\"", "while read f; do cat \"$f\"; done", "g=$f; cat \"$g\"",
    ];
    judges("fs_read", "secret.txt", &reads, &["cat \"a$f.txt\"", "rm \"$f\"", "echo \"$f\""]);
    judges(
        "fs_write",
        "db/private/**",
        &["rm \"$d/a\"", "rm \"db/$f.md\"", "cd \"$d\" && rm a", "rm \"a/$b/../../c\"", "rm d$a"],
        &["rm \"docs/$f\"", "rm \"db/public/$f\""],
    );
    policy("{capability: fs_write, when: [outside], effect: deny}")
        .denies("shell", &["touch \"$f\""])
        .allows("shell", &["touch \"a/$f\""]);
}

#[test]
fn a_walk_meets_a_fixed_path_anywhere_beneath_it() {
    #[rustfmt::skip]
    let reads = [
        "grep -r s a", "grep -d recurse s a", "rg s a/b", "cd a && rg s", "grep -R s ..", "cp -a a c",
        "tar cf c.tar a", "zip -r c.zip a", "rsync -a a/ c", "diff -r a c", "mv a c", "grep -r s *",
        "find a -exec cat {} +", "grep -r --include='*.yml' s a",
    ];
    let others = ["grep -r s c", "grep s a", "grep -r --include='*.rs' s a", "find a", "rg s a/c"];
    judges("fs_read", "a/b/key.yml", &reads, &others);
    let writes = ["mv a c", "chmod -R 0 a", "cp -r c/a .", "tar xf c.tar -C a", "find a -delete"];
    judges("fs_write", "a/b/**", &writes, &["chmod 700 a", "cp -r a c", "tar xf c.tar -C c"]);
}

#[test]
fn a_walk_meets_a_bare_name_at_the_top_of_the_project_or_where_it_asks_for_it() {
    #[rustfmt::skip]
    let reads = [
        "grep -r s .", "grep -r s", "rg s", "tar cf /tmp/a.tar ..", "find . -exec cat {} +",
        "find a -name '*.txt' -exec cat {} +", "find a -iname 'SECRET*' -exec cat {} +",
        "rg -g 's*' s a", "find . ! -name a -exec cat {} +", "find . -name a -o -exec cat {} +",
        "find . -exec cat {} + -name a", "grep -r --exclude=a --include=b s .",
    ];
    for pattern in ["secret.txt", "**/secret.txt"] {
        judges("fs_read", pattern, &reads, &["grep -r s a", "grep -r s /tmp", "cd a && rg s"]);
    }
    judges("fs_read", ".env", &["find a -name '*env' -exec cat {} +"], &[]);
    let writes = ["find . -name \"*.sql\" -delete", "rm -rf ."];
    judges("fs_write", "migrations", &writes, &["find build -name '*.o' -delete"]);
}

#[test]
fn doubt_lifts_nothing_and_moves_no_built_in_rule() {
    let allowing = policy("{capability: fs_read, match: [secret.txt], effect: allow}");
    assert_eq!(allowing.check("shell", "cat *.txt").rule, None);
    built_in().allows("shell", &["cat \"$f\"", "rm -rf .*", "grep -r a ~", "tar xf a.tar"]);
}

#[test]
fn past_the_limits_an_operand_could_be_any_path() {
    let long = [
        format!("cat {}*.rs", "a/".repeat(200)),
        format!("cat {}.rs", "*a".repeat(200)),
        format!("cat {}", "a/*.rs ".repeat(12_000)),
    ];
    let long = long.each_ref().map(String::as_str);
    judges("fs_read", "secret.txt", &long, &[&format!("cat {}", "a/*.rs ".repeat(1000))]);
    built_in().allows("shell", &long);
}
