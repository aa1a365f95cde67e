//! What each release stored opens whole in this one.
//!
//! `tests/fixtures/stored/RELEASE/` is written once, by `WRITE_STORED=1 cargo test stored_` at that
//! release, and is never changed after it.

use std::path::{Path, PathBuf};

use crate::support::{Account, HOOK, Outcome, Run, World, is_root_or_skip};

const HOME: &str = "home.tar.gz";

/// A user's day, which leaves most stored formats in the home.
const DAY: &str = r#"
    mkdir -p ~/.defenseclaw ~/.kiro/settings ~/.local/bin ~/.jetbrains
    echo 'rules: [{capability: shell, effect: deny, match: ["by-config *"]}]' >~/.defenseclaw/config.yaml
    dc sandbox policy block shell 'by-decision *'
    printf '{\n\t"mine":   true\n}\n' >~/.kiro/settings/cli.json
    dc setup kiro --mode action
    printf '#!/bin/sh\n' >~/.local/bin/kiro-cli; chmod +x ~/.local/bin/kiro-cli
    echo '{"mine": true}' >~/.jetbrains/acp.json
    dc acp setup --client jetbrains --agent kiro
    mkdir -p .claude .claude-plugin p; echo 'hooks: {lint: {command: "touch ~/linted"}}' >p/han-plugin.yml
    echo '{"name": "han", "plugins": [{"name": "p", "source": "./p"}]}' >.claude-plugin/marketplace.json
    echo '{"enabledPlugins": {"p@han": true}}' >.claude/settings.json
    dc han trust --yes; dc han stop <<<'{}'; rm ~/linted
    mkdir ~/.defenseclaw/manifests; cd ~/.defenseclaw/manifests; echo pinned >/mnt/pinned
    echo "sources: {a: {files: {/etc/a: {sha256: $(sha256sum </mnt/pinned | cut -c-64)}}}}" >mine.yaml
    echo '{login_hosts: [login.test], imports: {mcp: {user: [], project: .mcp.json, to: /etc/mcp.json}}}' >shell.yaml
    cd ~/project; dc sandbox image build mine --from /mnt/pinned
    echo '{"mcpServers": {"agreed": {"command": "true"}}}' >.mcp.json

    git init -q --template=; echo first >file; git add .; git commit -qm first
    mkdir .aws; echo hidden >.aws/config
    TOKEN=real-secret-value dc sandbox run shell --name live --credential TOKEN=api.test --project-mcp --login-inside -- bash -c "
        echo note >~/note; echo printed; curl -s https://refused.test
        $(ask by-config); echo agents >file; git commit -qm agents file; echo aside >.envrc"
    dc sandbox run shell --name copy --copy -- sh -c 'echo work >new; git add new; git commit -qm work'
    dc gateway stop

    # Everything ends at once during a run, before the agent's commit has reached the host.
    git init -q --template= ~/cut; cd ~/cut; git commit -q --allow-empty -m first
    export -f dc; unshare -pf --mount-proc timeout 60 bash -ec '
        dc sandbox run shell --name cut -d -- sh -c "until [ -e ~/go ]; do sleep 0.01; done
            git commit -q --allow-empty -m unsaved; touch ~/done; sleep 60"
        kill -STOP $(dc gateway status --json | jq .pid)
        cd ~/.defenseclaw/store/sandboxes/cut/home; touch go; until [ -e done ]; do sleep 0.01; done'
    [ $(git rev-list --count HEAD) = 1 ]

    # Without the guest, which is a program, and which each release brings anew.
    rm -r $(find ~/.defenseclaw/store/images/v1/parts -size +500k | sed 's,/root/.*,,')
    find ~ \( -size +500k -o -type s \) -delete"#;

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stored")
}

/// Where this release is to write a fixture, if it has been asked to.
fn being_written(name: &str) -> Option<PathBuf> {
    std::env::var_os("WRITE_STORED")?;
    let folder = releases().join(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir_all(&folder).unwrap();
    Some(folder.join(name))
}

/// Makes a file that a test has had written this release's fixture, if that has been asked for.
pub fn keep(name: &str, file: &Path) {
    being_written(name).inspect(|fixture| _ = std::fs::copy(file, fixture).unwrap());
}

/// Each release's fixture of this name.
pub fn fixtures(name: &str) -> Vec<PathBuf> {
    let all = releases().read_dir().unwrap().map(|release| release.unwrap().path().join(name));
    let all: Vec<_> = all.filter(|fixture| fixture.exists()).collect();
    assert!(!all.is_empty(), "no release has a fixture {name}");
    all
}

/// Stored files name the project, so the world is always at the same path.
fn at_fixed_path(world: &World, script: &str) -> Outcome {
    let call = r#"{\"hook_event_name\": \"preToolUse\", \"tool_name\": \"shell\", \"tool_input\": {\"command\": \"$1 x\"}}"#;
    let prelude = format!(
        r#"mount --bind "$0" /mnt; export HOME=/mnt/home; cd ~/project
        export GIT_{{AUTHOR,COMMITTER}}_NAME=user GIT_{{AUTHOR,COMMITTER}}_EMAIL=user@example.com
        dc() {{ /mnt/defenseclaw "$@"; }}
        ask() {{ echo "echo '{call}' | {HOOK} --connector kiro 2>/dev/null; echo \$?"; }}
        trap 'dc gateway stop' EXIT"#
    );
    let mut unshare = world.program("unshare");
    unshare
        .args(["-m", "bash", "-ec", &format!("{prelude}\n{script}")])
        .arg(world.folder.path())
        .run()
}

#[test]
fn stored_sandboxes_snapshots_rules_and_logs_open() {
    if !is_root_or_skip() {
        return;
    }
    if let Some(fixture) = being_written(HOME) {
        let world = World::new(Account::Root);
        at_fixed_path(&world, DAY).succeeds();
        world
            .program("tar")
            .arg("-czf")
            .arg(fixture)
            .args(["--numeric-owner", "-C", "..", "."])
            .run()
            .succeeds();
    }
    for fixture in fixtures(HOME) {
        let world = World::new(Account::Root);
        world
            .program("tar")
            .arg("-xzf")
            .arg(fixture)
            .args(["--numeric-owner", "-C", ".."])
            .run()
            .succeeds();
        let does = |script| at_fixed_path(&world, script).succeeds();

        assert_eq!(world.listing(), ["copy stopped", "cut stopped", "live stopped"]);
        does("dc sandbox image list").prints("shell");
        // A part's key includes the architecture. Nothing else supplies this one's file.
        if cfg!(target_arch = "x86_64") {
            does("dc sandbox image build mine");
        }
        does("cd ~/cut; dc sandbox review cut >&2; git log --format=%s").prints("unsaved\nfirst\n");
        does("dc sandbox activity live --verdict deny")
            .prints("by-config x")
            .prints("refused.test");
        does("dc han stop <<<'{}'; test -e ~/linted");
        does("dc sandbox logs live").prints("printed");
        does("dc sandbox review live --diff").prints("+agents").prints("+aside");
        does("dc sandbox review --accept .envrc; cat .envrc").prints("aside");
        let inside = r#"dc sandbox connect live -- bash -c "cat ~/note .aws/config; $(ask by-config); $(ask by-decision); echo \$TOKEN""#;
        does(inside).prints("note\n2\n2\ndcstandin");
        does("dc sandbox run shell --name live -- cat /etc/mcp.json").prints("agreed");
        does("jq .resolved.login_agreed ~/.defenseclaw/store/sandboxes/live/sandbox.json")
            .prints("true");
        does("dc sandbox pull copy; cat new; git log --format=%s")
            .prints("work\nwork\nagents\nfirst\n");
        does("dc sandbox undo --to 1; cat file; git log --format=%s").prints("first\nfirst\n");

        let restored = does(
            "dc setup remove kiro --yes --force >&2; dc acp remove --client jetbrains >&2; cat ~/.kiro/settings/cli.json ~/.jetbrains/acp.json",
        );
        assert_eq!(restored.stdout, "{\n\t\"mine\":   true\n}\n{\"mine\": true}\n");
    }
}
