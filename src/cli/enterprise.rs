//! `defenseclaw enterprise …`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use miette::IntoDiagnostic;
use serde_json::json;

use super::output::{self, Format};
use crate::connector::discovery::{Platform, Search};
use crate::connector::guard;
use crate::connector::kiro::Trigger;
use crate::connector::settings::{FailMode, Mode};
use crate::enterprise::config::Config;
use crate::enterprise::guardian::Pass;
use crate::enterprise::machine::{self, Choices, Machine, Report};
use crate::enterprise::worker::Job;
use crate::enterprise::{EnterpriseError, LAUNCHD_PLIST, SYSTEMD_UNIT, contract, removal};
use crate::policy::files::locations::ADMIN_RULES;

const INTERVAL: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Install or update the guardian and its service, and enrol every user
    #[command(
        after_help = "Example:\n  sudo defenseclaw enterprise install --managed-settings rules.json"
    )]
    Install {
        /// An enterprise.yaml to install
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Action at first, and after that whatever it was
        #[arg(long)]
        mode: Option<Mode>,
        /// Kiro permission rules to validate and deploy
        #[arg(long, value_name = "FILE")]
        managed_settings: Option<PathBuf>,
        /// Write the service's file, and leave starting it to you
        #[arg(long)]
        no_start: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Enrol new users, and repair the others
    #[command(after_help = "Example:\n  sudo defenseclaw enterprise reconcile")]
    Reconcile {
        /// Do it every minute, as the service does
        #[arg(long)]
        watch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show each user's enrolment
    #[command(after_help = "Example:\n  sudo defenseclaw enterprise status --json")]
    Status(Format),
    /// The same, and fail if anything is not as it should be
    #[command(after_help = "Example:\n  sudo defenseclaw enterprise verify")]
    Verify(Format),
    /// Give every home back as it was, and remove the guardian
    #[command(after_help = "Example:\n  sudo defenseclaw enterprise uninstall")]
    Uninstall {
        /// Even if some home cannot be cleaned; its hooks then block every call
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show and check the administrator's policy
    #[command(subcommand, after_help = "Example:\n  sudo defenseclaw enterprise policy show")]
    Policy(Policy),
    /// Show which Kiro a home has, and what it would be enrolled at
    #[command(
        after_help = "Example:\n  defenseclaw enterprise discover /mnt/c/Users/me --platform windows"
    )]
    Discover {
        home: PathBuf,
        /// Look where this system keeps Kiro
        #[arg(long, default_value_t = Platform::THIS)]
        platform: Platform,
        /// The root folder, or on Windows the Program Files folder
        #[arg(long, value_name = "FOLDER")]
        system: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a file for another machine, for tools that deploy it themselves
    #[command(subcommand, after_help = "Example:\n  defenseclaw enterprise render launchd")]
    Render(Render),
    /// The same as `defenseclaw acp`
    #[command(subcommand, after_help = "Example:\n  defenseclaw enterprise acp status")]
    Acp(super::acp::Command),
    #[command(hide = true)]
    Worker {
        /// Follow this user's own enrolment, instead of a job on standard input
        #[arg(long)]
        own: bool,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Policy {
    /// Show the configuration, the deployed rules and whom they bind
    #[command(after_help = "Example:\n  sudo defenseclaw enterprise policy show --json")]
    Show(Format),
    /// Check the deployed policy, or a managed-settings.json before it is deployed
    #[command(after_help = "Example:\n  defenseclaw enterprise policy verify rules.json")]
    Verify {
        file: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Render {
    /// The guardian's systemd unit
    #[command(after_help = "Example:\n  defenseclaw enterprise render systemd")]
    Systemd,
    /// The guardian's launchd property list
    #[command(after_help = "Example:\n  defenseclaw enterprise render launchd")]
    Launchd,
    /// The PowerShell script that ends an uninstall on Windows, once every profile is clean
    #[command(after_help = "Example:\n  defenseclaw enterprise render windows-removal")]
    WindowsRemoval,
    /// The command of a hook on Windows
    #[command(
        after_help = "Example:\n  defenseclaw enterprise render windows-hook C:/defenseclaw-hook.exe"
    )]
    WindowsHook {
        /// The path of defenseclaw-hook.exe there
        program: String,
        /// For the .kiro/hooks file, and not for the agent
        #[arg(long)]
        v3: bool,
        /// As `setup kiro` writes it, and not as the guardian does
        #[arg(long, value_name = "FAIL_MODE")]
        unmanaged: Option<FailMode>,
    },
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    let pass = |pass| Machine::open()?.pass(pass);
    match command {
        Command::Install { config, mode, managed_settings, no_start, format } => {
            let choices = Choices { config, mode, managed_settings, starts_service: !no_start };
            show(&Machine::install(&choices)?, format)
        }
        Command::Reconcile { watch: true, format } => watch(format),
        Command::Reconcile { format, .. } => show(&pass(Pass::Reconcile)?, format),
        Command::Status(format) => show(&pass(Pass::Verify)?, format).map(|_| ExitCode::SUCCESS),
        Command::Verify(format) | Command::Policy(Policy::Verify { file: None, format }) => {
            show(&pass(Pass::Verify)?, format)
        }
        Command::Uninstall { force, format } => {
            let report = Machine::open()?.uninstall(force)?;
            let status = show(&report, format)?;
            if report.has_failure() && !force {
                output::note("The guardian is still installed. Correct that, or add --force.");
            }
            Ok(if force { ExitCode::SUCCESS } else { status })
        }
        Command::Policy(Policy::Verify { file: Some(file), format }) => {
            let rules = machine::validate(&file)?;
            succeeded(if format.json {
                output::json(&json!({ "valid": true, "warnings": rules.warnings }))
            } else {
                rules.warnings.iter().for_each(|it| output::note(format_args!("warning: {it}")));
                output::line(format_args!("{} is valid", file.display()))
            })
        }
        Command::Policy(Policy::Show(format)) => succeeded(show_policy(format)),
        Command::Discover { home, platform, system, format } => {
            succeeded(discover(&home, platform, system, format))
        }
        Command::Render(what) => succeeded(output::raw(render(what).as_bytes())),
        Command::Acp(command) => super::acp::run(command),
        Command::Worker { own } => {
            let given = || serde_json::from_reader(std::io::stdin()).into_diagnostic();
            let job: Option<Job> = if own { Job::for_this_user()? } else { given()? };
            succeeded(job.map_or(Ok(()), |job| output::json_line(&job.run())))
        }
    }
}

fn succeeded(printed: miette::Result<()>) -> miette::Result<ExitCode> {
    printed.map(|()| ExitCode::SUCCESS)
}

/// Reports only when there is news, because the service's log keeps it.
fn watch(format: Format) -> miette::Result<ExitCode> {
    let mut last = String::new();
    loop {
        match Machine::open().and_then(|machine| machine.pass(Pass::Reconcile)) {
            Err(error @ (EnterpriseError::NotInstalled | EnterpriseError::NotAdministrator)) => {
                return Err(error.into());
            }
            Err(error) => output::error(&error),
            Ok(report) => {
                if std::mem::replace(&mut last, format!("{report:?}")) != last {
                    show(&report, format)?;
                }
            }
        }
        std::thread::sleep(INTERVAL);
    }
}

fn show(report: &Report, format: Format) -> miette::Result<ExitCode> {
    let status = u8::from(report.has_failure()).into();
    if format.json {
        return output::json(report).map(|()| status);
    }
    let details = |changed: &[PathBuf], findings: &[_]| {
        let changed = changed.iter().map(|path| format!("changed {}", path.display()));
        let mut lines = changed.chain(findings.iter().map(ToString::to_string));
        lines.try_for_each(|line| output::line(format_args!("    {line}")))
    };
    match report.enabled {
        true => output::line(format_args!("Kiro is managed in {} mode.", report.mode)),
        false => output::line("Kiro is not managed."),
    }?;
    details(&report.changed, &report.findings)?;
    for user in &report.users {
        let standing = match &user.agent_version {
            Some(version) => format!("enrolled at {version}"),
            None => "not enrolled".into(),
        };
        let contract = user.contract.as_deref().unwrap_or_default();
        output::line(format!("{}  kiro  {standing}  {contract}", user.user).trim_end())?;
        details(&user.changed, &user.findings)?;
    }
    Ok(status)
}

/// Anyone may see what binds them. Only an administrator sees the other users.
fn show_policy(format: Format) -> miette::Result<()> {
    let config = Config::read(&Config::path())?.ok_or(EnterpriseError::NotInstalled)?;
    let rules = crate::yaml::read_text(Path::new(ADMIN_RULES))?;
    let report = match Machine::open() {
        Err(EnterpriseError::NotAdministrator) => None,
        machine => Some(machine?.pass(Pass::Verify)?),
    };
    if format.json {
        let rules = rules.and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
        return output::json(
            &json!({ "config": config, "managed_settings": rules, "status": report }),
        );
    }
    let config = serde_saphyr::to_string(&config).into_diagnostic()?;
    for (file, text) in [(Config::path(), Some(config)), (ADMIN_RULES.into(), rules)] {
        output::line(file.display())?;
        let mut lines = text.as_deref().unwrap_or("none").lines();
        lines
            .try_for_each(|line| output::line(format_args!("    {}", line.replace('\t', "  "))))?;
    }
    report.iter().try_for_each(|report| show(report, format).map(drop))
}

fn discover(
    home: &Path,
    platform: Platform,
    system: Option<PathBuf>,
    format: Format,
) -> miette::Result<()> {
    let usual = Search::new(home, Vec::new());
    let search = Search { platform, system: system.unwrap_or(usual.system.clone()), ..usual };
    crate::enterprise::refuse_foreign_programs(&search)?;
    let found = search.run();
    let decision = contract::decide(platform, Mode::Action, None, &found);
    if format.json {
        return output::json(&json!({ "found": found, "decision": decision }));
    }
    output::line(&found)?;
    let version = decision.agent_version.as_deref().unwrap_or("nothing");
    let contract = decision.contract.unwrap_or_default();
    output::line(format!("It would be enrolled at {version}  {contract}").trim_end())?;
    decision.findings.iter().try_for_each(output::line)
}

fn render(what: Render) -> String {
    match what {
        Render::Systemd => SYSTEMD_UNIT.into(),
        Render::Launchd => LAUNCHD_PLIST.into(),
        Render::WindowsRemoval => removal::script(),
        Render::WindowsHook { program, v3, unmanaged } => {
            let fail_mode = unmanaged.unwrap_or(FailMode::Closed);
            let hooks = guard::windows_hooks(&program, fail_mode, unmanaged.is_none()).hooks;
            let hook = hooks.into_iter().find(|hook| hook.trigger == Trigger::PreToolUse);
            hook.map(|it| if v3 { it.file_command } else { it.agent_command }).unwrap_or_default()
                + "\n"
        }
    }
}
