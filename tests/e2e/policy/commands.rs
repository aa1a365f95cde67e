use super::{shell_rule, verdict, world};

#[test]
fn each_scope_binds_and_is_named() {
    let world = world();
    world.write(&world.state.join("config.yaml"), shell_rule("a *", "deny"));
    world.write(&world.home.join(".kiro/settings/permissions.yaml"), shell_rule("b *", "ask"));
    world.write(&world.project.join(".defenseclaw/policy.yaml"), shell_rule("c *", "deny"));
    let verdicts = ["a", "b", "c", "rm -rf ~", "ls"].map(|command| verdict(&world, command));
    assert_eq!(verdicts, ["deny/user", "ask/user", "deny/project", "deny/built-in", "allow/"]);
    world.run(&["policy", "check", "--pack", "strict", "mcp", "a/b"]).prints("ask:").prints("pack");
    world.run(&["sandbox", "policy", "show"]).prints("policy.yaml:1").prints("force-push");
    world.run(&["sandbox", "policy", "explain", "shell", "ls | b > out"]).prints("project/out");
}

#[test]
fn globs_and_run_time_values_meet_a_block() {
    let world = world();
    world.run(&["sandbox", "policy", "block", "fs_read", "secret.txt"]).succeeds();
    world.run(&["sandbox", "policy", "block", "fs_write", "migrations"]).succeeds();
    for command in ["rm -rf migr*", "cat \"$f\"", "find . -name '*.sql' -delete", "grep -r s ."] {
        assert_eq!(verdict(&world, command), "deny/user", "{command}");
    }
    for command in ["cat src/*.rs", "rm -rf target", "cat \"docs/$name.md\"", "grep -r s src"] {
        assert_eq!(verdict(&world, command), "allow/", "{command}");
    }
}

#[test]
fn named_files_are_the_only_ones_read() {
    let world = world();
    world.write(&world.state.join("config.yaml"), "not: [valid");
    world.write(&world.project.join("admin.json"), shell_rule("a *", "ask"));
    world.write(&world.project.join("mine.yaml"), shell_rule("a *", "allow"));
    let check = |command| {
        world.run(&[
            "policy",
            "check",
            "--admin",
            "admin.json",
            "--rules",
            "mine.yaml",
            "shell",
            command,
        ])
    };
    check("a").succeeds().prints("ask:").prints("administration");
    check("rm -rf /").succeeds().prints("allow:");
    world.run(&["policy", "check", "--admin", "missing.json", "shell", "ls"]).prints("deny:");
    world.run(&["policy", "check", "shel", "ls"]).exits(1).says("did you mean `shell`?");
}

#[test]
fn a_typo_gets_its_line_and_a_suggestion() {
    let world = world();
    for (name, text, suggestion) in [
        ("a.yaml", "rules:\n  - {capability: shell, efect: deny}", "effect"),
        ("a.yaml", "\u{feff}rules:\r\n  - {capability: fs_raed, effect: deny}\r\n", "fs_read"),
        ("a.yaml", "rules:\n  - {capability: shell, effect: denny}", "deny"),
        ("config.yaml", "guardrail: {rules: 1}\nrule: []", "rules"),
        ("a.json", "{\"rules\": [\n{\"macth\": []}]}", "match"),
    ] {
        world.write(&world.project.join(name), text);
        let outcome = world.run(&["policy", "validate", name]).exits(1);
        outcome.says(name).says("line 2").says(&format!("did you mean `{suggestion}`?"));
        assert_eq!(
            world.run(&["policy", "validate", name, "--json"]).exits(1).json()["valid"],
            false
        );
    }
}

#[test]
fn slips_of_yaml_are_explained() {
    let world = world();
    for (pattern, hint) in [
        (" rm *", "a list belongs here"),
        (" [*.env]", "in quotes"),
        ("\u{a0}[a]", "no-break space"),
    ] {
        let text = format!("rules:\n- capability: shell\n  effect: deny\n  match:{pattern}\n");
        world.write(&world.project.join("a.yaml"), text);
        world.run(&["policy", "validate", "a.yaml"]).exits(1).says("line 4").says(hint);
    }
}

#[test]
fn a_list_that_is_all_commented_out_is_empty() {
    let world = world();
    for name in ["config.yaml", "permissions.yaml", "policy.yaml"] {
        world.write(&world.project.join(name), "rules:\n#  - capability: shell\n");
        world.run(&["policy", "validate", name]).succeeds().prints("0 rules");
    }
    world.sandbox("pack validate policy.yaml").succeeds().prints("0 rules");
}

#[test]
fn a_pattern_with_pasted_spaces_still_denies() {
    let world = world();
    for pattern in ["npm\u{a0}publish *", " npm  publish * ", "\u{200b}npm publish *"] {
        world.write(&world.state.join("config.yaml"), shell_rule(pattern, "deny"));
        assert_eq!(verdict(&world, "npm publish"), "deny/user", "{pattern:?}");
        assert_eq!(verdict(&world, "npm test"), "allow/");
    }
}

#[test]
fn kiros_own_keys_are_accepted() {
    let world = world();
    let text = "policies: [dev-shell]\nrules:\n- {capability: all, effect: evaluate}\n- {capability: mcp, effect: ask}";
    world.write(&world.project.join("permissions.yaml"), text);
    world
        .run(&["policy", "validate", "permissions.yaml"])
        .succeeds()
        .prints("1 rule")
        .says("line 3");
}

#[test]
fn the_command_that_a_refusal_names_lifts_it() {
    let world = world();
    let config = "# Shared with another product.\ngateway: {port: 1}\n";
    world.write(&world.state.join("config.yaml"), config);
    world.run(&["sandbox", "policy", "block", "shell", "make 'a' *"]).succeeds();
    for command in ["make \"'a'\"", "git push -f"] {
        let denial = world.run(&["policy", "check", "--json", "shell", command]).json();
        let remedy = denial["remedy"].as_str().unwrap().split('`').nth(1).unwrap().to_owned();
        let mut shell = world.program("/bin/sh");
        assert!(
            shell
                .args(["-c", &remedy])
                .env("PATH", world.folder.path())
                .output()
                .unwrap()
                .status
                .success()
        );
        assert!(verdict(&world, command).starts_with("allow"));
    }
    world.run(&["sandbox", "policy", "block", "--rule", "force-push"]).succeeds();
    assert_eq!(verdict(&world, "git push -f"), "deny/built-in");
    world.run(&["sandbox", "policy", "allow", "--rule", "unparsable"]).exits(1);
    assert_eq!(std::fs::read_to_string(world.state.join("config.yaml")).unwrap(), config);
}

#[test]
fn allow_answers_an_ask_and_never_a_deny() {
    let world = world();
    world.run(&["sandbox", "policy", "allow", "shell", "git push *"]).succeeds();
    assert_eq!(verdict(&world, "git push --force-with-lease"), "allow/user");
    assert_eq!(verdict(&world, "git push --force"), "deny/built-in");
    assert_eq!(verdict(&world, "git push; $a"), "ask/built-in");
    world.run(&["sandbox", "policy", "reset"]).succeeds();
    assert_eq!(verdict(&world, "git push --force-with-lease"), "ask/built-in");
}

#[test]
fn packs_are_listed_shown_and_validated() {
    let world = world();
    world.write(&world.state.join("manifests/packs/team.yaml"), "extends: strict");
    let packs = world.run(&["sandbox", "pack", "list", "--json"]).succeeds().json();
    let settings = packs.as_array().unwrap().iter().map(|pack| {
        let fields = ["name", "keeps_prompts", "works_on_copy", "on_tamper", "on_silence"];
        fields.map(|field| pack[field].to_string().replace('"', "")).join(" ")
    });
    let expected = [
        "open false false alert alert",
        "balanced false false stop alert",
        "strict true true stop stop",
        "team true true stop stop",
    ];
    assert_eq!(settings.collect::<Vec<_>>(), expected);
    world.run(&["sandbox", "pack", "show", "team"]).succeeds().prints("strict-mcp");
    world.run(&["sandbox", "pack", "show", "strcit"]).exits(1).says("did you mean `strict`?");
    world.write(&world.project.join("a.yaml"), "extends: team\nkeep_prompts: true");
    world
        .run(&["sandbox", "pack", "validate", "a.yaml"])
        .exits(1)
        .says("line 2")
        .says("`keeps_prompts`?");
}
