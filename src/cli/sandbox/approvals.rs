//! `approvals`, `approve` and `reject`.

use crate::audit::{Asked, Log};
use crate::cli::output::{self, Format};
use crate::gateway::can_be_retried;
use crate::gateway::client as gateway;
use crate::gateway::protocol::{Answer, Notice};
use crate::home::Home;
use crate::sandbox::Name;

#[derive(clap::Args)]
pub struct List {
    /// Only this sandbox's
    #[arg(long, value_name = "NAME")]
    sandbox: Option<Name>,
    /// Keep listing new ones. While this runs, calls wait for your answer
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Question {
    name: Name,
    /// As `approvals` lists it
    id: i64,
}

impl Question {
    pub fn answer(&self, home: &Home, answer: Answer) -> miette::Result<()> {
        Ok(gateway::answer(home, &self.name, self.id, answer)?)
    }
}

pub fn list(home: &Home, args: List) -> miette::Result<()> {
    let subscription =
        args.watch.then(|| gateway::attend(home, args.sandbox.clone())).transpose()?;
    let log = Log::open(home)?;
    let open = || {
        let all = log.questions(args.sandbox.as_ref().map(Name::as_str));
        all.map(|all| Vec::from_iter(all.into_iter().filter(|it| can_be_retried(home, it))))
    };
    let show =
        |asked: &Asked| if args.format.json { output::json_line(asked) } else { print(asked) };

    let Some(mut subscription) = subscription else {
        return if args.format.json {
            output::json(&open()?)
        } else {
            open()?.iter().try_for_each(show)
        };
    };
    output::note("Watching. Calls now wait for your answer.");
    open()?.iter().try_for_each(show)?;
    loop {
        if let Some(Notice::Asked(question)) = subscription.next_notice()? {
            open()?.iter().filter(|asked| asked.id == question.id).try_for_each(show)?;
        }
    }
}

fn print(Asked { id, sandbox, subject, reason, .. }: &Asked) -> miette::Result<()> {
    output::line(format_args!("{sandbox} {id}  {subject}"))?;
    output::line(format_args!("    {reason}"))?;
    output::line(format_args!("    defenseclaw sandbox approve {sandbox} {id}"))
}
