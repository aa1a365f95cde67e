//! Stands in for Kiro CLI 2.24.1, as `kiro-cli` and as `kiro-cli-chat`.
//!
//! It has Kiro's known faults: a hook that fails, hangs or is missing lets the tool run; an agent is
//! picked by the name inside its file; one that does not load means no hooks; matchers are globs;
//! and the V3 engine runs none of the agent's tool hooks. `STANDIN_FAULT` adds one more, to stand for a
//! release that the hook check must reject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, clippy::print_stderr)]

mod agent;
mod listed;
mod tools;

use std::path::PathBuf;
use std::process::{Command, exit};
use std::{env, fs, io};

use clap::Parser;
use serde_json::{Value, json};

use crate::agent::Agent;

#[derive(Parser)]
#[command(name = "kiro-cli-chat", version = "2.24.1")]
enum Cli {
    Chat(Chat),
    Login {
        #[arg(long, required = true)]
        use_device_flow: bool,
    },
}

#[derive(clap::Args)]
struct Chat {
    input: Option<String>,
    #[arg(long)]
    agent: Option<String>,
    #[arg(long)]
    v2: bool,
    #[arg(long)]
    v3: bool,
    /// Not a flag of Kiro's: behave as the IDE, which hides an agent that has hooks.
    #[arg(long)]
    ide: bool,
    #[arg(long)]
    no_interactive: bool,
    #[arg(short = 'a', long)]
    trust_all_tools: bool,
    #[arg(short)]
    verbose: bool,
}

fn main() {
    match Cli::parse() {
        Cli::Login { .. } => login(),
        Cli::Chat(options) => chat(&options),
    }
}

fn has_fault(name: &str) -> bool {
    env::var("STANDIN_FAULT").is_ok_and(|fault| fault == name)
}

fn home() -> PathBuf {
    env::var_os("HOME").unwrap().into()
}

fn data_folder() -> PathBuf {
    let base = env::var_os("XDG_DATA_HOME").map_or(home().join(".local/share"), PathBuf::from);
    fs::create_dir_all(base.join("kiro-cli")).unwrap();
    base.join("kiro-cli")
}

/// Fetches a token from `STANDIN_SIGN_IN`, through whichever proxy the environment names.
fn login() {
    println!("Open https://sign-in.example/device and confirm the code ABCD-EFGH");
    let service = env::var("STANDIN_SIGN_IN").unwrap();
    let token = Command::new("curl").args(["-sSf", &service]).output().unwrap();
    assert!(token.status.success(), "{token:?}");
    fs::write(data_folder().join("data.sqlite3"), token.stdout).unwrap();
    println!("Logged in");
}

fn chat(options: &Chat) {
    if env::var_os("KIRO_API_KEY").is_none() && !data_folder().join("data.sqlite3").exists() {
        eprintln!("error: You are not logged in");
        exit(1);
    }
    start_up();
    let is_v2 = options.v2 && !options.v3;
    let agent = Agent::load(options.agent.as_deref().or(options.ide.then_some("")), is_v2);
    // The real V3 engine ignores the script.
    let is_scripted = is_v2 || env::var_os("STANDIN_SCRIPTS_V3").is_some();
    let script = env::var("KIRO_MOCK_CHAT_RESPONSE").ok().filter(|_| is_scripted);
    let script = script.map_or("[]".into(), |file| fs::read_to_string(file).unwrap());
    let mut replies = serde_json::from_str::<Vec<Vec<Value>>>(&script).unwrap().into_iter();

    if let Some(prompt) = &options.input {
        turn(options, &agent, prompt, &mut replies);
    }
    if !options.no_interactive {
        println!("Kiro is ready");
        for line in io::stdin().lines().map(Result::unwrap).take_while(|line| line != "/quit") {
            turn(options, &agent, &line, &mut replies);
        }
    }
}

/// Does what Kiro does before its first prompt, and says where that would need the network or the user.
fn start_up() {
    let runtime = data_folder().join("tui.sh");
    if !runtime.exists() {
        fs::write(&runtime, "true\n").unwrap();
    }
    assert!(Command::new("sh").arg(runtime).status().unwrap().success());

    let model = home().join(".semantic_search/models/all-MiniLM-L6-v2");
    match ["model.safetensors", "tokenizer.json"].map(|file| fs::metadata(model.join(file))) {
        [Ok(weights), Ok(_)] => println!("Embedding model: {} bytes", weights.len()),
        _ => println!("Downloading the embedding model"),
    }
    let settings = fs::read(home().join(".kiro/settings/cli.json")).unwrap_or_default();
    let settings: Value = serde_json::from_slice(&settings).unwrap_or_default();
    for (key, quiet, notice) in [
        ("telemetry.enabled", false, "Sending telemetry"),
        ("app.disableAutoupdates", true, "Checking for updates"),
        ("chat.disableTrustAllConfirmation", true, "Confirm that you trust all tools"),
    ] {
        if settings[key] != quiet {
            println!("{notice}");
        }
    }
}

/// Plays replies until one calls no tool.
fn turn(
    options: &Chat,
    agent: &Agent,
    prompt: &str,
    replies: &mut impl Iterator<Item = Vec<Value>>,
) {
    println!("> {prompt}");
    match agent.fire("userPromptSubmit", json!({ "prompt": prompt })) {
        Some(reason) if options.ide => return println!("Prompt blocked: {reason}"),
        Some(reason) if options.v3 => println!("Output: {reason}Exit Code: 2"),
        _ => {}
    }
    print!("{}", agent.printed.take());
    for reply in &mut *replies {
        reply.iter().filter_map(Value::as_str).for_each(|text| println!("{text}"));
        let calls: Vec<_> = reply.iter().filter(|part| part.is_object()).collect();
        calls.iter().for_each(|call| use_tool(options, agent, call));
        if calls.is_empty() {
            break;
        }
    }
    agent.fire("stop", json!({ "assistant_response": "" }));
    let decision: Value = serde_json::from_str(&agent.printed.take()).unwrap_or_default();
    if let Some(reason) = decision["reason"].as_str().filter(|_| decision["decision"] == "block") {
        turn(options, agent, reason, replies);
    }
}

fn use_tool(options: &Chat, agent: &Agent, call: &Value) {
    let (name, input) = (call["name"].as_str().unwrap(), &call["args"]);
    let mut payload = json!({ "tool_name": name, "tool_input": input });
    if let Some(reason) =
        agent.fire("preToolUse", payload.clone()).filter(|_| !has_fault("ignores-blocks"))
    {
        return println!("Blocked: {reason}");
    }
    if !options.trust_all_tools || has_fault("runs-nothing") {
        return println!("Permission needed for {name}");
    }
    payload["tool_response"] = tools::run(name, input);
    if !has_fault("no-result-hook") {
        agent.fire("postToolUse", payload);
    }
}
