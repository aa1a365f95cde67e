//! `defenseclaw policy …` and `defenseclaw sandbox policy …`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use miette::IntoDiagnostic;
use serde_json::json;

use super::output::{self, Format};
#[cfg(unix)]
use crate::egress::Allowed;
use crate::gateway::client as gateway;
use crate::home::Home;
use crate::policy::{
    Action, Capability, Decisions, Effect, Engine, Fault, Policy, Rule, RuleSet, RuleSpec,
    Selection, Verdict, files,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print the verdict on an action, without running it
    #[command(after_help = "Examples:
  defenseclaw policy check shell 'git push --force'
  defenseclaw policy check --admin managed-settings.json web_fetch https://example.com --json")]
    Check {
        /// Read this administrator's file, and none of the usual files
        #[arg(long, value_name = "FILE")]
        admin: Option<PathBuf>,
        /// Read this file of rules, and none of the usual files
        #[arg(long, value_name = "FILE")]
        rules: Option<PathBuf>,
        #[command(flatten)]
        question: Question,
    },
    /// Check a policy file; the exit status is 1 if it is invalid
    #[command(after_help = "Example:\n  defenseclaw policy validate managed-settings.json")]
    Validate {
        file: PathBuf,
        /// The file's format, if its name does not tell
        #[arg(long = "as", value_name = "FORMAT")]
        kind: Option<files::Format>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum SandboxCommand {
    /// List the rules that a sandbox started here would have
    #[command(after_help = "Example:\n  defenseclaw sandbox policy show --pack strict")]
    Show {
        /// open, balanced, strict, one of your own, or a file
        #[arg(long)]
        pack: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show what an action touches, and each rule that applies
    #[command(
        after_help = "Example:\n  defenseclaw sandbox policy explain shell 'sudo rm -r ../old'"
    )]
    Explain(Question),
    /// Stop being asked about a pattern, lift a block on it, or switch off a built-in rule
    #[command(after_help = "Examples:
  defenseclaw sandbox policy allow shell 'git push --force-with-lease *'
  defenseclaw sandbox policy allow --rule run-download")]
    Allow(Subject),
    /// Deny a pattern in every sandbox, or switch a built-in rule back on
    #[command(after_help = "Example:\n  defenseclaw sandbox policy block fs_read '**/.env'")]
    Block(Subject),
    /// Forget what was decided with allow, block and the answer "always"
    #[command(after_help = "Example:\n  defenseclaw sandbox policy reset")]
    Reset,
}

#[derive(clap::Args)]
pub struct Question {
    /// shell, fs_read, fs_write, web_fetch, web_search, mcp, subagent, …
    capability: String,
    /// The command, path, URL or name
    resource: String,
    /// open, balanced, strict, one of your own, or a file
    #[arg(long)]
    pack: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Subject {
    /// shell, fs_read, fs_write, web_fetch, mcp, … or, with no pattern, a HOST[:PORT]
    #[arg(required_unless_present = "rule")]
    capability: Option<String>,
    /// As in a rule's `match`
    pattern: Option<String>,
    /// The id of a built-in rule
    #[arg(long, value_name = "ID", conflicts_with = "capability")]
    rule: Option<String>,
}

pub fn run(command: Command) -> miette::Result<ExitCode> {
    match command {
        Command::Check { admin, rules, question } => {
            let action = question.action()?;
            let policy = if admin.is_none() && rules.is_none() {
                policy_here(question.pack.as_deref())?
            } else {
                let policy = Policy::of_files(admin.as_deref(), rules.as_deref(), &here()?);
                policy.sets.iter().flat_map(|set| set.notices()).for_each(warn);
                Arc::new(policy)
            };
            let verdict = policy.judge(&action, None);
            if question.format.json {
                output::json(&explained(&verdict))?;
            } else {
                print_verdict(&verdict)?;
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Validate { file, kind, format } => {
            let set = kind.unwrap_or_else(|| files::Format::of(&file)).read(&file);
            report_validity(&file, set.map(|set| vec![Arc::new(set)]), format)
        }
    }
}

pub fn run_for_sandboxes(command: SandboxCommand) -> miette::Result<ExitCode> {
    match command {
        SandboxCommand::Show { pack, format } => show(&*policy_here(pack.as_deref())?, format)?,
        SandboxCommand::Explain(question) => explain(&question)?,
        SandboxCommand::Allow(subject) => decide(subject, Effect::Allow)?,
        SandboxCommand::Block(subject) => decide(subject, Effect::Deny)?,
        SandboxCommand::Reset => {
            Decisions::reset(&Home::from_env()?)?;
            gateway::reconsider(&Home::from_env()?)?;
            output::note("Forgot every decision.");
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Question {
    fn action(&self) -> miette::Result<Action> {
        Ok(Action::new(self.capability.parse::<Capability>()?, &self.resource))
    }
}

fn here() -> miette::Result<PathBuf> {
    std::env::current_dir().into_diagnostic()
}

fn policy_here(pack: Option<&str>) -> miette::Result<Arc<Policy>> {
    let home = Home::from_env()?;
    let prepared = Selection::preview(&home, pack, &here()?)?;
    prepared.warnings.into_iter().for_each(warn);
    Ok(Engine::new(&home).policy(&prepared.selection))
}

fn warn(text: String) {
    output::note(format_args!("warning: {text}"));
}

fn explained(verdict: &Verdict) -> serde_json::Value {
    let mut value = json!(verdict);
    value["explanation"] = verdict.explanation().into();
    value
}

fn print_verdict(verdict: &Verdict) -> miette::Result<()> {
    output::line(format_args!("{}: {}", verdict.effect, verdict.explanation()))
}

pub fn report_validity(
    file: &Path,
    sets: Result<Vec<Arc<RuleSet>>, Fault>,
    format: Format,
) -> miette::Result<ExitCode> {
    let file = file.display().to_string();
    let sets = match sets {
        Err(fault) if format.json => {
            output::json(&json!({"file": file, "valid": false, "error": fault.in_full()}))?;
            return Ok(ExitCode::FAILURE);
        }
        sets => sets?,
    };
    let rules: usize = sets.iter().map(|set| set.rules.len()).sum();
    let warnings: Vec<_> = sets.iter().flat_map(|set| set.notices()).collect();
    if format.json {
        output::json(&json!({"file": file, "valid": true, "rules": rules, "warnings": warnings}))?;
    } else {
        warnings.into_iter().for_each(warn);
        let plural = if rules == 1 { "" } else { "s" };
        output::line(format_args!("{file} is valid: {rules} rule{plural}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn show(policy: &Policy, format: Format) -> miette::Result<()> {
    if format.json {
        let sets: Vec<&RuleSet> = policy.sets.iter().map(Arc::as_ref).collect();
        let decisions = &policy.decisions;
        return output::json(
            &json!({"pack": policy.pack.name, "sets": sets, "decisions": decisions}),
        );
    }
    output::line(format_args!("Pack: {}", policy.pack.name))?;
    print_rules(&policy.sets, |set, rule| policy.is_waived(set, rule))?;
    for answer in policy.decisions.answers.values() {
        output::line(format_args!("Always allowed in {}: {}", answer.project, answer.call))?;
    }
    Ok(())
}

pub fn print_rules(
    sets: &[Arc<RuleSet>],
    is_waived: impl Fn(&RuleSet, &Rule) -> bool,
) -> miette::Result<()> {
    let rules = sets.iter().flat_map(|set| set.rules.iter().map(move |rule| (set, rule)));
    let rows = rules.map(|(set, rule)| {
        let effect = match rule.spec.effect {
            _ if is_waived(set, rule) => "off".into(),
            effect if rule.spec.locked => format!("{effect} (locked)"),
            effect => effect.to_string(),
        };
        let capability = rule.spec.capability.clone();
        [set.source.to_string(), set.id_of(rule), effect, capability, rule.spec.description()]
    });
    output::table(["SOURCE", "RULE", "EFFECT", "CAPABILITY", "ABOUT"], rows)
}

fn explain(question: &Question) -> miette::Result<()> {
    let action = question.action()?;
    let policy = policy_here(question.pack.as_deref())?;
    let (verdict, parts) = (policy.judge(&action, None), policy.explain(&action, None));
    if question.format.json {
        let mut report = explained(&verdict);
        report["parts"] = json!(parts);
        return output::json(&report);
    }
    let rows = parts.into_iter().map(|part| {
        let (capability, source) = (part.capability, part.source);
        let (capability, source) =
            (capability.map(|it| it.to_string()), source.map(|it| it.to_string()));
        [capability, part.resource, Some(part.effect.to_string()), part.rule, source]
            .map(|cell| cell.unwrap_or_else(|| "-".into()))
    });
    output::table(["CAPABILITY", "RESOURCE", "EFFECT", "RULE", "SOURCE"], rows)?;
    print_verdict(&verdict)
}

fn decide(subject: Subject, effect: Effect) -> miette::Result<()> {
    let home = Home::from_env()?;
    let allows = effect == Effect::Allow;
    if let Some(id) = subject.rule {
        Decisions::waive(&home, &id, allows)?;
        output::note(format_args!("The rule {id} is {}.", if allows { "off" } else { "on" }));
    } else if let Some(first) = subject.capability {
        let (capability, pattern) = match subject.pattern {
            Some(pattern) => (first, pattern),
            #[cfg(unix)]
            None if first.contains(['.', ':']) => {
                let host = first.parse::<Allowed>().into_diagnostic()?;
                (Capability::SandboxNetwork.to_string(), host.to_string())
            }
            None => miette::bail!("`{first}` needs a pattern after it"),
        };
        let warnings = Decisions::decide(&home, RuleSpec::new(&capability, &pattern, effect))?;
        warnings.into_iter().for_each(warn);
        output::note(if allows {
            format!(
                "Allowed {capability} `{pattern}`, unless a rule denies it or an administrator's asks."
            )
        } else {
            format!("Blocked {capability} `{pattern}`.")
        });
    }
    Ok(gateway::reconsider(&home)?)
}
