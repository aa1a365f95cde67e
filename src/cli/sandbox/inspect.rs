//! `list`, `status`, `logs` and `doctor`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use serde_json::{Value, json};

use crate::cli::output::{self, Format, local_time};
use crate::home::Home;
use crate::sandbox::doctor::{self, Health};
use crate::sandbox::door::Door;
use crate::sandbox::lifecycle::{self, Context, Listed};
use crate::sandbox::{Name, SandboxError, logs};
use crate::text::plain_lines;

#[derive(clap::Args)]
pub struct Status {
    /// Without it, every sandbox is listed
    name: Option<Name>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Logs {
    name: Name,
    /// Keep showing output until the sandbox stops
    #[arg(short, long)]
    follow: bool,
    /// How many of the last lines to show
    #[arg(short = 'n', long, default_value_t = 200)]
    lines: usize,
    #[command(flatten)]
    format: Format,
}

pub fn list(home: &Home, format: Format) -> miette::Result<()> {
    let sandboxes = lifecycle::list(home)?;
    if format.json {
        return output::json(&sandboxes.iter().map(describe).collect::<Vec<_>>());
    }
    let rows = sandboxes.iter().map(|Listed { folder, state, record }| {
        let [harness, created, project] = match record {
            Ok(record) => [
                record.harness.clone(),
                local_time(record.created),
                record.project.display().to_string(),
            ],
            Err(error) => ["?".into(), "?".into(), error.to_string()],
        };
        [folder.name.to_string(), state.to_string(), harness, created, project]
    });
    output::table(["NAME", "STATE", "HARNESS", "CREATED", "PROJECT"], rows)
}

pub fn status(home: &Home, args: Status) -> miette::Result<()> {
    let Some(name) = args.name else { return list(home, args.format) };
    let found = lifecycle::list(home)?.into_iter().find(|sandbox| sandbox.folder.name == name);
    let sandbox = found.ok_or(SandboxError::Unknown(name))?;
    let mut facts = describe(&sandbox);
    sandbox.record?;
    let activity = Door::open(&sandbox.folder)?.map(Door::activity).transpose()?;
    facts["harness_running"] = activity.is_some_and(|activity| activity.main_session).into();
    facts["sessions"] = activity.map_or(0, |activity| activity.sessions).into();
    if args.format.json {
        return output::json(&facts);
    }
    for (key, value) in facts.as_object().into_iter().flatten() {
        output::line(format!("{:17}{}", key.replace('_', " "), shown(value)).trim_end())?;
    }
    Ok(())
}

pub fn logs(home: &Home, args: Logs) -> miette::Result<()> {
    logs::read(home, &args.name, args.lines, args.follow, |lines| {
        if args.format.json {
            let text = String::from_utf8_lossy(lines);
            output::json_lines(text.lines().map(|line| json!({ "line": line })))
        } else if io::stdout().is_terminal() {
            // A recording is shown as text: its control sequences were meant for another moment.
            output::lines(plain_lines(lines))
        } else {
            output::raw(lines)
        }
    })
}

pub fn doctor(context: Context, format: Format) -> miette::Result<ExitCode> {
    let findings = doctor::examine(context);
    if format.json {
        output::json(&findings)?;
    }
    for finding in findings.iter().filter(|_| !format.json) {
        output::line(format_args!("{:9}{:10}{}", finding.health, finding.check, finding.detail))?;
        for line in finding.remedy.iter().flat_map(|remedy| remedy.lines()) {
            output::line(format_args!("{:19}{line}", ""))?;
        }
    }
    Ok(ExitCode::from(u8::from(findings.iter().any(|finding| finding.health == Health::Failed))))
}

fn describe(Listed { folder, state, record }: &Listed) -> Value {
    let record = match record {
        Ok(record) => record,
        Err(error) => {
            return json!({ "name": folder.name, "state": state, "error": error.to_string() });
        }
    };
    json!({
        "name": record.name,
        "state": state,
        "harness": record.harness,
        "project": record.project,
        "home": folder.agent_home(),
        "created": record.created,
        "temporary": record.temporary,
        "driver": record.options.driver,
        "base": record.resolved.base,
        "image": record.resolved.image,
        "pack": record.resolved.pack,
        "safe": record.resolved.safe,
        "service_hosts": record.resolved.service_hosts,
        "allow": record.options.allow,
        "host_ports": record.options.host_ports,
        "copy": record.resolved.is_copy,
        "workdir": record.workdir(),
        "context": record.options.context,
        "cpu": record.options.cpu.map(|cpu| cpu.to_string()),
        "memory": record.options.memory.map(|memory| memory.to_string()),
        "toolchains": record.resolved.toolchains.shared,
        "cache": record.resolved.toolchains.cache,
        "ssh": record.options.ssh,
        "published": record.options.published.iter().map(|it| it.to_string()).collect::<Vec<_>>(),
        "credentials": record.resolved.network.credentials.iter().map(|it| &it.label).collect::<Vec<_>>(),
        "mcp_servers": record.resolved.imported.servers,
        // The values may be secrets.
        "env": record.options.env.keys().collect::<Vec<_>>(),
    })
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(", "),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
