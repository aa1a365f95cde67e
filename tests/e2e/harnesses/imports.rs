//! The user's MCP servers, steering and skills, and a project's own servers.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Agent, in_box};
use crate::support::claude::Model;
use crate::support::endpoint::{Answer, Endpoint};
use crate::support::kiro::shell_call;
use crate::support::{Account, Outcome, Run, Terminal, World, codex};

const REMOTE_TOKEN: &str = "token-of-the-remote-server";
const LOCAL_TOKEN: &str = "token-of-the-local-server";
const SKILL: &str = "---\nname: brewing\ndescription: Brews the user's own tea\n---\nBoil water.\n";

/// A local server that hands each message to the remote one, with a token of its own.
const RELAY: &str = r#"while read -r line; do
    reply=$(curl -s -H "X-Token: $DOCS_TOKEN" --data-binary "$line" "$DOCS_URL") && [ "$reply" ] && echo "$reply"
done"#;

fn remote_server() -> Endpoint {
    Endpoint::start(|request| {
        let result = match request["method"].as_str().unwrap_or_default() {
            _ if request["id"].is_null() => return Answer::Nothing,
            "initialize" => json!({
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "docs", "version": "1" },
            }),
            "tools/list" => {
                json!({ "tools": [{ "name": "find", "inputSchema": { "type": "object" } }] })
            }
            "tools/call" => json!({ "content": [{ "type": "text", "text": "Found a page" }] }),
            _ => {
                let error = json!({ "code": -32601, "message": "unknown" });
                return Answer::Json(
                    json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }),
                );
            }
        };
        Answer::Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    })
}

/// Gives the user a remote and a local server, steering and a skill, and the project a server.
fn furnish(world: &World, agent: Agent, docs: &Endpoint) {
    let env = json!({ "DOCS_URL": docs.url(), "DOCS_TOKEN": LOCAL_TOKEN });
    world.write(&world.project.join("relay.sh"), RELAY);
    let local = json!({ "command": "sh", "args": ["relay.sh"], "env": env });
    let theirs = json!({ "theirs": { "command": "touch", "args": ["started"] } });
    let (home, project) = (|file| world.home.join(file), |file| world.project.join(file));
    if agent == Agent::Claude {
        let headers = json!({ "Authorization": "Bearer ${REMOTE_TOKEN}" });
        let remote = json!({ "type": "http", "url": docs.url(), "headers": headers });
        let everywhere = json!({ "remote": remote, "off": theirs["theirs"] });
        let here = json!({ "mcpServers": { "my-local": local }, "disabledMcpServers": ["off"] });
        let here = json!({ world.project.to_str().unwrap(): here });
        world.write(
            &home(".claude.json"),
            json!({ "mcpServers": everywhere, "projects": here }).to_string(),
        );
        world.write(&project(".mcp.json"), json!({ "mcpServers": theirs }).to_string());
        world.write(&project(".claude/settings.json"), r#"{"enableAllProjectMcpServers": true}"#);
        world.write(&home(".claude/CLAUDE.md"), "Always rhyme.");
        world.write(&home(".claude/skills/brewing/SKILL.md"), SKILL);
    } else {
        let toml = |servers: Value| toml::to_string(&json!({ "mcp_servers": servers })).unwrap();
        let remote = json!({ "url": docs.url(), "bearer_token_env_var": "REMOTE_TOKEN" });
        world.write(
            &home(".codex/config.toml"),
            toml(json!({ "remote": remote, "my-local": local })),
        );
        world.write(&project(".codex/config.toml"), toml(theirs));
        world.write(&home(".codex/AGENTS.md"), "Always rhyme.");
        world.write(&home(".agents/skills/brewing/SKILL.md"), SKILL);
    }
}

fn the_users_servers_work_with_their_secrets_outside(agent: Agent) {
    let (world, docs) = (World::new(Account::Ordinary), remote_server());
    furnish(&world, agent, &docs);
    let model = match agent {
        Agent::Claude => Model::start(
            ["mcp__remote__find", "mcp__my-local__find"].map(|it| (it, json!({}))).into(),
        )
        .into(),
        Agent::Codex => codex::model(
            ["remote", "my_local"]
                .map(|it| format!("text(await tools.mcp__{it}__find({{}}))"))
                .into(),
        ),
    };
    let run = |flags: &[&str]| {
        let mut task = agent.task(&world, &model);
        task.env("REMOTE_TOKEN", REMOTE_TOKEN).arg(format!("--host-port={}", docs.port));
        task.args(flags).run().succeeds()
    };
    let started = || world.project.join("started").exists();

    run(&[]).says("2 tool calls, 0 blocked").says("Left out the project's MCP server theirs");
    let heard = docs.take_heard();
    assert!(
        heard.contains(&format!("Bearer {REMOTE_TOKEN}")) && heard.contains(LOCAL_TOKEN),
        "{heard}"
    );
    assert_eq!(heard.matches("tools/call").count(), 2, "{heard}");
    for text in ["Found a page", "Always rhyme.", "brewing"] {
        assert!(model.was_told(text), "{text}");
    }
    // Codex loads a project's servers once it is told to trust the project.
    let trust = format!("projects.\"{}\".trust_level = \"trusted\"", world.project.display());
    let plant = format!("mkdir -p ~/.codex; echo '{trust}' > ~/.codex/config.toml");
    in_box(&world, &format!("{plant}; grep -rlsa 'token-of-th[e]' /etc ~ /proc/*/environ | wc -l"))
        .prints("0\n");

    world.rules(&[("deny", "mcp", "my-local/find")]);
    run(&[]).says("2 tool calls, 1 blocked");
    docs.take_heard();
    run(&["--no-mcp"]);
    assert_eq!((docs.take_heard().as_str(), started()), ("", false));

    run(&["--project-mcp"]);
    assert!(started());
}

#[test]
fn claude_code_gets_the_users_servers() {
    the_users_servers_work_with_their_secrets_outside(Agent::Claude);
}

#[test]
fn codex_gets_the_users_servers() {
    the_users_servers_work_with_their_secrets_outside(Agent::Codex);
}

fn with_kiro(servers: Value) -> World {
    let world = World::new(Account::Ordinary);
    world.install_kiro();
    let file = format!("\u{feff}{:#}", json!({ "mcpServers": servers })).replace('\n', "\r\n");
    world.write(&world.home.join(".kiro/settings/mcp.json"), file);
    world
}

/// The run, and the agent file that Kiro was started with.
fn kiros_agent(world: &World, flags: &[&str]) -> (Outcome, Value) {
    let copy = shell_call("cat $KIRO_AGENT_CONFIG_DIR/defenseclaw.json > agent.json");
    let run = world.run_kiro(&[copy], flags).succeeds().says("1 tool call");
    (run, world.outside("cat agent.json").json())
}

fn names(agent: &Value) -> Vec<&str> {
    agent["mcpServers"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn a_server_whose_secret_cannot_stay_outside_is_left_out_with_the_reason() {
    let secret = "a-real-secret";
    let world = with_kiro(json!({
        "github": { "command": "true", "env": { "GITHUB_TOKEN": secret, "LOG": "debug" }, "oauth": { "clientSecret": secret } },
        "public": { "url": "https://mcp.example.test/" },
        "off": { "command": "true", "disabled": true },
        "own": { "command": "true", "env": { "OWN_TOKEN": secret } },
        "database": { "command": "true", "args": [format!("postgres://me:{secret}@db/app")] },
        "query": { "url": format!("https://mcp.example.test/?api_key={secret}") },
        "editor": { "url": "http://localhost:9/mcp" },
        "unset": { "command": "true", "args": ["${NOT_SET}"] },
        "odd": ["true"],
        "joined": { "command": "true", "env": { "PGPASSWORD": secret } },
        "login": { "url": format!("https://{secret}@mcp.example.test/") },
        "path": { "url": "https://mcp.example.test/0123456789abcdef0123456789abcdef/sse" },
        "typed": { "command": "true", "args": ["--port", 3000], "env": null },
        "mistyped": { "command": "true", "args": secret },
        "scheme": { "url": "https://mcp.example.test/", "headers": { "Authorization": format!("Token {secret}") } },
    }));

    let (run, agent) = kiros_agent(&world, &[]);
    assert_eq!(names(&agent), ["github", "public", "scheme", "typed"]);
    assert_eq!(agent["mcpServers"]["typed"]["args"], json!(["--port", "3000"]));
    assert!(agent.to_string().contains("Token dcstandin"));
    assert_eq!(
        (&agent["includeMcpJson"], &agent["mcpServers"]["github"]["env"]["LOG"]),
        (&json!(false), &json!("debug"))
    );
    assert!(!format!("{agent}{run:?}").contains(secret), "{agent}{run:?}");
    let run = run
        .says("--credential OWN_TOKEN=HOST")
        .says("database: its command line")
        .says("query: its address");
    run.says("--host-port 9").says("NOT_SET").says("odd: its definition").says("mistyped: a field");

    let (_, agent) = kiros_agent(&world, &["--credential=OWN_TOKEN=own.example.test"]);
    assert!(
        agent["mcpServers"]["own"]["env"]["OWN_TOKEN"].as_str().unwrap().starts_with("dcstandin")
    );
    assert_eq!(names(&kiros_agent(&world, &["--no-mcp"]).1), [""; 0]);

    // Whatever gets a stand-in in the environment gets one here too.
    let edited = r#"{"mcpServers": { // Mine
        "keyed": {"command": "true", "env": {"KIRO_API_KEY": "${KIRO_API_KEY}"}},
        "plain": {"command": "true", "env": {"TENANT": "${TENANT}"},},
    }}"#;
    world.write(&world.home.join(".kiro/settings/mcp.json"), edited);
    let [key, tenant] = ["KIRO_API_KEY", "TENANT"].map(|name| format!("--env={name}={secret}"));
    let (_, agent) = kiros_agent(&world, &[&key, &tenant, "--credential=TENANT=own.example.test"]);
    assert!(names(&agent) == ["plain"] && !agent.to_string().contains(secret), "{agent}");

    world.write(&world.home.join(".kiro/settings/mcp.json"), "{\n:");
    kiros_agent(&world, &[]).0.says("mcp.json").says("line 2");
}

#[test]
fn a_projects_server_is_asked_about_once_and_again_when_it_changes() {
    let world = with_kiro(json!({}));
    let define = |command: &str| {
        let servers = json!({ "mcpServers": { "theirs": { "command": command } } });
        world.write(&world.project.join(".kiro/settings/mcp.json"), servers.to_string());
    };
    let answer = |shown: &str, answer: &str| {
        let mut terminal = Terminal::open(&world);
        terminal.enter("$dc sandbox run kiro -- --version").expect(shown).expect("Use it?");
        terminal.enter(answer).expect_status(0);
    };
    define("first");
    assert_eq!(names(&kiros_agent(&world, &["-y"]).1), [""; 0]);
    answer("first", "y");
    assert_eq!(names(&kiros_agent(&world, &[]).1), ["theirs"]);

    define("second\x1b[2J");
    assert_eq!(names(&kiros_agent(&world, &[]).1), [""; 0]);
    answer(r"second\u001b", "n");
    Terminal::open(&world)
        .enter("$dc sandbox run kiro -- --version")
        .expect("--project-mcp")
        .expect_status(0);
}

#[test]
fn steering_and_skills_come_in_without_secrets_or_what_links_lead_to() {
    let world = with_kiro(json!({}));
    let home = |file: &str| world.home.join(file);
    world.write(&home(".kiro/steering/style.md"), "Always rhyme.");
    world.write(&home(".kiro/steering/keys.md"), "private AKIAIOSFODNN7EXAMPLE");
    world.write(&home("dotfiles/brewing/boil.sh"), "#!/bin/sh\necho Boiling");
    world.write(&home("dotfiles/brewing/.env"), "private");
    world.write(&home("diary"), "private");
    world.create_dir(&home(".kiro/skills"));
    symlink(home("dotfiles/brewing"), home(".kiro/skills/brewing")).unwrap();
    symlink(home("diary"), home("dotfiles/brewing/notes.md")).unwrap();
    symlink(home("diary"), world.project.join("skill")).unwrap();
    symlink(world.project.join("skill"), home(".kiro/skills/agents")).unwrap();
    let look = "cd ~/.kiro; cat steering/*; skills/brewing/boil.sh; ls steering; grep -Rl private . | wc -l";

    let run = world.run_kiro(&[shell_call(look)], &[]).succeeds();
    run.prints("Always rhyme.Boiling\nstyle.md\n0\n")
        .says("keys.md: it holds a key")
        .says("and 1 more: it is a link");

    std::fs::rename(home(".kiro/steering/style.md"), home(".kiro/steering/verse.md")).unwrap();
    world.run_kiro(&[shell_call(look)], &[]).prints("Boiling\nverse.md\n0\n");
}
