//! Each feature at a usual size and at ten times that. Neither time nor memory should grow faster.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use launchers::layout::{BIN_DIR, HOOK_NAME};
use serde_json::{Value, json};

use crate::bench::{Bench, find};
use crate::support::archive::{Tar, noise};

const START: &str = "sandbox run shell --rm -- true";
const HOOK: &str = "hook --connector kiro";
const ROUNDS: usize = 3;

/// What is counted, how many are usual, and the work.
type Case = (&'static str, usize, fn(&mut Trial, usize));

const CASES: [Case; 15] = [
    ("rules", 1000, rules),
    ("commands in a line", 300, commands),
    ("allowed and blocked hosts", 1000, hosts),
    ("audit entries", 20_000, audit),
    ("sandboxes", 5, sandboxes),
    ("turns", 20, turns),
    ("secrets", 50, secrets),
    ("loose refs", 200, refs),
    ("commits", 1000, commits),
    ("MiB in one file", 5, large_file),
    ("files in a base", 500, |trial, files| images(trial, 1, files)),
    ("layers", 10, |trial, layers| images(trial, layers, 10)),
    ("Han plugins", 150, han),
    ("agents and MCP servers", 30, connector),
    ("ACP frames", 1000, acp),
];

pub fn run() {
    let Some(timer) = find("time") else { return };
    println!(
        "At a usual size and at ten times that. Memory is the command's or the gateway's peak"
    );
    for (what, usual, work) in CASES {
        let [small, large] = [usual, 10 * usual].map(|size| {
            let mut trial = Trial { bench: Bench::new(), timer: timer.clone(), costs: Vec::new() };
            // The image and the gateway are there.
            trial.bench.run(&["sandbox", "doctor"]);
            work(&mut trial, size);
            trial.costs
        });
        println!("  {usual} {what}");
        for ((name, time, memory), (_, later_time, later_memory)) in small.into_iter().zip(large) {
            let ratio = later_time / time;
            println!(
                "    {name:24}{time:8.1}{later_time:8.1} ms{ratio:6.1}x{memory:6}{later_memory:6} MiB"
            );
        }
    }
    println!();
}

struct Trial {
    bench: Bench,
    /// GNU time, which knows a command's peak memory.
    timer: PathBuf,
    /// Each with its milliseconds and mebibytes.
    costs: Vec<(&'static str, f64, usize)>,
}

impl Trial {
    fn home(&self, path: &str) -> PathBuf {
        self.bench.project.with_file_name(path)
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.home(path).parent().unwrap()).unwrap();
        fs::write(self.home(path), contents).unwrap();
    }

    fn script(&self, script: &str) {
        assert!(self.bench.program("sh").args(["-ec", script]).status().unwrap().success());
    }

    fn prepare(&self, words: &str) {
        self.bench.run(&Vec::from_iter(words.split(' ')));
    }

    /// The best of a few rounds.
    fn time(&mut self, name: &'static str, words: &str, input: impl ToString) {
        self.write("input", input.to_string());
        let rounds = (0..ROUNDS).map(|_| self.cost(words));
        let (time, memory) = rounds.min_by(|left, right| left.0.total_cmp(&right.0)).unwrap();
        self.costs.push((name, time, memory));
    }

    fn time_once(&mut self, name: &'static str, words: &str) {
        self.write("input", "");
        let (time, memory) = self.cost(words);
        self.costs.push((name, time, memory));
    }

    fn cost(&self, words: &str) -> (f64, usize) {
        let status = self.bench.run(&["gateway", "status", "--json"]);
        let gateway = format!("/proc/{}", serde_json::from_str::<Value>(&status).unwrap()["pid"]);
        // Resets its peak.
        let _ = fs::write(format!("{gateway}/clear_refs"), "5");
        let mut command = self.bench.program(&self.timer);
        command.args(["-f", "%M", "-o"]).arg(self.home("peak"));
        command.arg(self.bench.command(&[]).get_program()).args(words.split(' '));
        command.stdin(fs::File::open(self.home("input")).unwrap()).stdout(Stdio::null());

        let started = Instant::now();
        let output = command.output().unwrap();
        let time = started.elapsed().as_secs_f64() * 1000.0;
        assert!(output.status.success(), "{words}: {output:?}");

        let own = fs::read_to_string(self.home("peak")).unwrap();
        let status = fs::read_to_string(format!("{gateway}/status")).unwrap_or_default();
        let gateways = status.lines().filter_map(|line| line.strip_prefix("VmHWM:"));
        let kilobytes = |text: &str| text.trim().trim_end_matches(" kB").parse::<usize>().unwrap();
        (time, gateways.chain([&*own]).map(kilobytes).max().unwrap() >> 10)
    }

    fn call(&self, command: &str) -> Value {
        let (cwd, input) = (&self.bench.project, json!({ "command": command }));
        json!({ "hook_event_name": "preToolUse", "cwd": cwd, "tool_name": "shell", "tool_input": input })
    }

    /// A start, and what follows a run that does what `change` does.
    fn time_project(&mut self, change: &str) {
        self.time_once("first start", START);
        self.time("later start", START, "");
        self.bench.run(&["sandbox", "run", "shell", "--rm", "--", "sh", "-ec", change]);
        self.time("review", "sandbox review --diff", "");
        self.time_once("undo", "sandbox undo");
        self.time_once("copy", "sandbox run shell --copy --name bench -d");
        self.bench.run(&["sandbox", "exec", "bench", "sh", "-ec", change]);
        self.time_once("pull", "sandbox pull bench -y");
    }
}

fn rules(trial: &mut Trial, count: usize) {
    trial.prepare("setup kiro --mode action");
    trial.bench.add_rules(count);
    fs::copy(trial.home(".defenseclaw/config.yaml"), trial.home("pack.yaml")).unwrap();
    trial.time("policy validate", "policy validate ../pack.yaml", "");
    trial.time("pack validate", "sandbox pack validate ../pack.yaml", "");
    trial.time("policy check", "policy check shell ls", "");
    trial.time("policy explain", "sandbox policy explain shell ls", "");
    trial.time("policy show", "sandbox policy show", "");
    trial.time("start", START, "");
    trial.time("hook", HOOK, trial.call("cargo test | tail > target/summary.txt"));
}

fn commands(trial: &mut Trial, count: usize) {
    trial.prepare("setup kiro --mode action");
    let line: String = (0..count).map(|n| format!("grep -c {n} src/{n}.rs > {n}.txt\n")).collect();
    trial.time("hook", HOOK, trial.call(&line));
}

fn hosts(trial: &mut Trial, count: usize) {
    let rule = |n: usize| json!({ "capability": "sandbox_network", "effect": (["allow", "deny"][n % 2]), "match": [format!("{n}.example")] });
    let decisions = json!({ "format": 1, "rules": Value::from_iter((0..count).map(rule)) });
    trial.write(".defenseclaw/store/decisions.json", decisions.to_string());
    trial.time("policy block", "sandbox policy block one.example", "");
    trial.time("unblock", "sandbox unblock two.example", "");
    trial.time("policy check", "policy check sandbox_network 2.example", "");
}

fn audit(trial: &mut Trial, count: usize) {
    trial.prepare("sandbox run shell --name bench -d");
    let fill =
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
        INSERT INTO events SELECT NULL, n, 'old', 'old', 'call', 'preToolUse', 'shell',
            'cargo test --workspace > target/' || n, 'allow', NULL, NULL, NULL, randomblob(32), 0
        FROM numbers";
    let log = rusqlite::Connection::open(trial.home(".defenseclaw/store/audit.db")).unwrap();
    log.execute(fill, [count as i64]).unwrap();
    trial.time("activity", "sandbox activity", "");
    trial.time("activity NAME", "sandbox activity bench", "");
    trial.time("approvals", "sandbox approvals", "");
    trial.time("status", "sandbox status bench", "");
    trial.time("logs", "sandbox logs bench", "");
    let hook = format!("sandbox exec bench {BIN_DIR}/{HOOK_NAME} --connector kiro");
    trial.time("exec of a hook", &hook, trial.call("ls"));
}

fn sandboxes(trial: &mut Trial, count: usize) {
    (0..count).for_each(|n| trial.prepare(&format!("sandbox run shell --name box-{n} -- true")));
    trial.time("list", "sandbox list", "");
    trial.time("start", "sandbox run shell -- true", "");
    trial.time_once("delete", "sandbox delete box-0");
    trial.time_once("teardown", "sandbox teardown -y");
}

fn turns(trial: &mut Trial, count: usize) {
    let hook = |payload| format!("echo '{payload}' | {BIN_DIR}/{HOOK_NAME} --connector kiro");
    let (call, stop) = (hook(trial.call("ls")), hook(json!({ "hook_event_name": "stop" })));
    let script = format!("for n in $(seq {count}); do {call}; echo $n > notes; {stop}; done");
    trial.write("project/turns.sh", script);
    trial.time_once("the run", "sandbox run shell --rm -- sh -e turns.sh");
    trial.time("undo --list", "sandbox undo --list", "");
    trial.time("review", "sandbox review", "");
    trial.time_once("undo --turn", "sandbox undo --turn 5");
}

const COMMIT: &str =
    "echo 1 > notes; git add notes; git -c user.name=a -c user.email=a@example.com commit -qm a";

fn secrets(trial: &mut Trial, count: usize) {
    (0..count).for_each(|n| trial.write(&format!("project/service-{n}/.env"), format!("KEY={n}")));
    trial.time_project(COMMIT);
}

fn refs(trial: &mut Trial, count: usize) {
    trial.script(&format!("seq -f 'create refs/tags/%g HEAD' {count} | git update-ref --stdin"));
    trial.time_project(COMMIT);
}

fn commits(trial: &mut Trial, count: usize) {
    let commit =
        |n| format!("commit refs/heads/old\ncommitter a <a@example.com> {n} +0000\ndata 0\n");
    trial.write("history", (0..count).map(commit).collect::<String>());
    trial.script(
        "git fast-import --quiet < ../history
        git -c user.name=a -c user.email=a@example.com merge -q --allow-unrelated-histories -m a old",
    );
    trial.time_project(COMMIT);
}

fn large_file(trial: &mut Trial, mebibytes: usize) {
    trial.write("project/data", noise(mebibytes << 20));
    trial.time_project("echo more >> data");
}

fn images(trial: &mut Trial, layers: usize, files: usize) {
    let layer = |layer| {
        let add = |tar: Tar, n| tar.file(&format!("usr/{layer}/{}/{n}", n / 50), 0o644, "text");
        (0..files).fold(Tar::default(), add)
    };
    trial.write("base.tar", Tar::image((0..layers).map(layer)).plain());
    trial.time_once("image build", "sandbox image build shell --base ../base.tar");
    trial.time("image list", "sandbox image list", "");
    trial.time("image export", "sandbox image export shell", "");
    trial.time_once("image prune", "sandbox image prune --all");
}

fn han(trial: &mut Trial, count: usize) {
    crate::han::install_plugins(&trial.home(".claude"), count);
    trial.write("project/passed.0", "");
    trial.time_once("han list, unread", "han list");
    trial.time("a first event", "han agent-spawn", "");
    let input = json!({ "path": "passed.0", "content": "" });
    let write = json!({ "tool_name": "write", "tool_input": input });
    trial.time("after a write", "han post-tool-use", write);
    trial.time("a stop", "han stop", "");
}

fn connector(trial: &mut Trial, count: usize) {
    for n in 0..count {
        let agent = json!({ "name": format!("agent-{n}"), "prompt": "Be brief. ".repeat(200) });
        trial.write(&format!(".kiro/agents/{n}.json"), format!("{agent:#}"));
    }
    trial.write(".kiro/settings/cli.json", json!({ "chat.defaultAgent": "agent-9" }).to_string());
    let servers = (0..count).map(|n| (format!("server-{n}"), json!({ "command": "serve" })));
    let servers = json!({ "mcpServers": Value::from_iter(servers) });
    trial.write(".kiro/settings/mcp.json", format!("{servers:#}"));
    trial.time_once("setup kiro", "setup kiro");
    trial.time_once("setup han", "setup han");
    trial.time_once("setup remove", "setup remove kiro --yes --force");
}

fn acp(trial: &mut Trial, count: usize) {
    let content = json!({ "type": "text", "text": "A few words. " });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
    let params = json!({ "sessionId": "one", "update": update });
    let frame = json!({ "jsonrpc": "2.0", "method": "session/update", "params": params });
    trial.time("acp guard", "acp guard -- cat", format!("{frame}\n").repeat(count));
}
