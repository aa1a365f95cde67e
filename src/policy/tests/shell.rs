//! What a command line is taken to run, read and write.

use super::*;

/// Each of these can run `rm`.
#[rustfmt::skip]
pub(super) const RUNS_RM: &[&str] = &[
    "rm x", "rm", "ls; rm x", "ls && rm x", "ls || rm x", "ls | rm x", "ls |& rm x", "ls & rm x",
    "ls\nrm x", "ls #'\nrm x #'", "(rm x)", "((rm x) )", "{ rm x; }", "! rm x", "!(rm x)",
    "time rm x", "time -p { rm x; }", "time A=1 rm x", "coproc rm x", "coproc a { rm x; }",
    "echo $(rm x)", "echo `rm x`", "echo \"a $(rm x)\"", "echo \"`rm x`\"", "echo `echo \\`rm x\\``",
    "cat <(rm x)", "tee >(rm x)", "echo ${a:-$(rm x)}", "echo ${a:-<(rm x)}",
    "echo \"${a:-'$(rm x)'}\"", "echo $((1 + $(rm x)))", "echo $(( '$(rm x)' ))", "echo $[`rm x`]",
    "echo $((rm x) )", "echo ${ rm x; }", "a=$(rm x)", "a=(1 $(rm x))", "a[$(rm x)]=1",
    "ls > $(rm x)", "cat <<< $(rm x)", "cat <<E\n$(rm x)\nE", "cat <<E\n`rm x`\nE",
    "cat <<E\na\nE\nrm x", "cat <<-E\n\ta\n\tE\nrm x", "cat <<EF\nE\\\nF\nrm x", "cat <<E; rm x\nE",
    "echo $(cat <<E\na\nE)\nrm x", "echo $(case a in a) rm x;; esac)", "echo \"$\\\n(rm x)\"",
    "if rm x; then :; fi", "if a; then b; elif c; then d; else rm x; fi", "while a; do rm x; done",
    "until rm x; do :; done", "for a in b; do rm x; done", "for a in $(rm x); do :; done",
    "for ((;;)) { rm x; }", "for a do rm x; done", "select a in b; do rm x; done",
    "case a in b) ;& *) rm x; esac", "[[ -n $(rm x) ]]", "[[ a =~ ($(rm x)) ]]",
    "f() { rm x; }", "function f { rm x; }", "f () ( rm x )",
    "'rm' x", "r\"\"m x", "\\rm x", "r\\\nm x", "$'\\x72\\155' x", "$'rm\\0a' x", "$\"rm\" x",
    "{rm,x}", "A=1 B='2 3' rm x", "A+=1 rm x", ">a 2>&1 rm x", "{fd}>a rm x", "rm\tx",
    "/bin/rm x", "./rm x", "\"$a\"/rm x", "~/bin/rm x",
    "sh -c 'rm x'", "bash -lc 'ls; rm x'", "bash -o pipefail +x -c -- 'rm x'",
    "sh -c \"sh -c 'rm x'\"", "eval rm x", "eval 'ls;' rm x", "trap 'rm x' EXIT", "alias a='rm x'",
    "echo rm x | sh", "printf 'rm x\\n' | bash -s", "sh <<'E'\nrm x\nE", "sh <<< 'rm x'",
    "cat <<E | sh\nrm x\nE", "echo rm x | sh 3< a", "echo rm x | . /dev/stdin",
    "env rm x", "env -i -u A B=1 rm x", "env - rm x", "env -S 'rm x'", "sudo -u a -- rm x",
    "sudo --user=a A=1 rm x", "doas rm x", "su a -c 'rm x'", "command rm x", "builtin eval rm x",
    "exec -a b rm x", "nohup nice -n 5 rm x", "timeout -s KILL 5 rm x", "timeout --sig KILL 5 rm x",
    "stdbuf -oL rm x", "flock a rm x", "flock a -c 'rm x'", "watch -n1 'rm x'", "busybox rm x",
    "xargs rm", "xargs -0 -n 1 rm", "xargs -I{} sh -c 'rm {}'", "uv run rm x",
    "find . -exec rm {} \\;", "find . -exec ls {} + -execdir rm {} +", "git bisect run rm x",
];

#[test]
fn a_command_is_found_wherever_it_stands() {
    let policy = denying("shell", "rm *");
    let seen = |command: &str| {
        let parts = policy.explain(&Action::new("shell".parse().unwrap(), command), None);
        // A denial for doubt would hide a gap in the parser.
        parts.iter().any(|part| part.effect == Effect::Deny && part.reason.is_none())
    };
    assert_eq!(RUNS_RM.iter().filter(|it| !seen(it)).collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn a_mention_is_not_a_command() {
    denying("shell", "rm *").allows(
        "shell",
        &[
            "echo rm x",
            "git commit -m 'ls; rm x'",
            "git commit -m \"$(cat <<'E'\nDon't $(rm x)\nE\n)\"",
            "echo '$(rm x)' \"\\$(rm x)\" \\`rm x\\`",
            "ls # ; rm x",
            "cat <<E\nrm x\nE",
            "cat <<E\na\\\nE\nrm x\nE",
            "grep 'rm x' a | wc",
            "command -v rm",
            "git rm x",
            "rm=1 ls",
            "for rm in x; do ls; done",
            "find . -name rm",
            "sudo -u rm ls",
            "sh a.sh rm x",
            "[ -f rm ] && echo $a \"$(ls)\"",
            "",
        ],
    );
}

#[test]
fn what_is_unknown_never_passes_a_rule_that_might_apply() {
    let unknown = [
        "$a x",
        "\"$a\" x",
        "$a/ls",
        "`a` x",
        "/bin/r? x",
        "a=ls; read a; $a",
        "a=rm; false && a=ls; $a x",
        "HOME='rm x '; $HOME/ls",
        "eval \"echo $a\"",
        "sh -c \"$a\"",
        "sh $a",
        "cat a | sh",
        "exec < <(a); sh",
        "timeout $a ls",
        "xargs env",
        "ls >&'$(rm x)'",
        "{r..r}m x",
        "git -c alias.a='!rm x' a",
        "pwsh -c ls",
        "find . -exec {} \\;",
        "let 'a[$(rm x)]'",
        "hash -p /bin/rm ls",
        "echo 'open",
        "ls\0",
    ];
    denying("shell", "rm *").denies("shell", &unknown);
    policy("{capability: shell, exclude: ['*'], effect: ask}").gives(
        Effect::Ask,
        "shell",
        &unknown,
    );
    denying("web_fetch", "*").allows("shell", &unknown);
    let allowed =
        policy("{capability: shell, match: ['ls *'], effect: allow}").check("shell", "$a");
    assert_eq!(allowed.rule, None);
}

#[test]
fn an_unknown_argument_matters_only_where_it_could_complete_the_pattern() {
    denying("shell", "git push *")
        .denies("shell", &["git $a", "git pu$a", "xargs git", "git -C a -c b=c push"])
        .allows("shell", &["git log $a", "git commit -m \"$a\"", "echo $a"]);
}

#[test]
fn an_exclusion_covers_each_command_alone_and_no_lookalike() {
    policy("{capability: shell, exclude: ['git *', './build *'], effect: deny}")
        .allows("shell", &["git status && git log", "/usr/bin/git log", "./build all", "git"])
        .denies(
            "shell",
            &["git log; ls", "git log $(ls)", "./git log", "build", "sudo git log", "a=1"],
        );
}

#[test]
fn redirections_and_well_known_operands_are_file_accesses() {
    denying("fs_write", "secret/**")
        .denies("shell", &["ls > secret/a", "ls 2>>secret/a", "ls &>secret/a", "ls >&secret/a"])
        .denies(
            "shell",
            &[
                "{ ls; } <>secret/a",
                "cd secret && ls >a",
                "cd b; ls >secret/a",
                "ls >$a",
                "cd $a && ls >secret/a",
            ],
        )
        .denies("shell", &["tee secret/a", "cp a secret", "mv secret b", "sed -i s/a/b/ secret/a"])
        .denies("shell", &["rm -r ."])
        .allows("shell", &["ls <secret/a 2>&1", "(cd secret); ls >a", "cd b && ls >secret/a"])
        .allows(
            "shell",
            &["cp secret/a b", "echo '> secret/a'", "a=b; ls >$a", "[[ a > secret/a ]]"],
        );
    denying("fs_read", "**/.env")
        .denies("shell", &["wc <.env", "cat a/.env", "grep a .env", ". ./.env", "cat .{a,env}"])
        .allows("shell", &["grep .env a", "ls >.env", "echo .env"]);
    denying("fs_write", "*").allows("shell", &["ls >/dev/null 2>/dev/stderr"]);
}
