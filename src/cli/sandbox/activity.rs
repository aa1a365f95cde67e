//! `activity`

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::audit::{Entry, Filter, Log};
use crate::cli::output::{self, local_time};
use crate::home::Home;
use crate::policy::Effect;
use crate::sandbox::Name;

#[derive(clap::Args)]
pub struct Activity {
    /// Only this sandbox's, which may have been deleted
    #[arg(conflicts_with = "sandbox")]
    name: Option<Name>,
    /// The same as giving NAME
    #[arg(long, value_name = "NAME")]
    sandbox: Option<Name>,
    /// Only what was allowed, or denied
    #[arg(long, value_name = "allow|deny")]
    verdict: Option<Effect>,
    /// From this time: an age such as 10m or 2d, or a date and time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Keep showing new events
    #[arg(short, long)]
    follow: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

pub fn show(home: &Home, args: Activity) -> miette::Result<()> {
    let filter = Filter {
        sandbox: args.name.or(args.sandbox).map(|name| name.to_string()),
        since: args.since,
        until: args.until,
        verdict: args.verdict,
        ..Filter::default()
    };
    let (log, mut is_empty) = (Log::open(home)?, true);
    log.each_page(&filter, args.follow, |entries| {
        is_empty = false;
        match args.json {
            true => output::json_lines(entries),
            false => output::lines(entries.into_iter().flat_map(describe)),
        }
    })?;
    if is_empty && !args.json {
        output::note("Nothing has been logged that matches.");
    }
    Ok(())
}

fn describe(Entry { time, sandbox, event, .. }: Entry) -> impl Iterator<Item = String> {
    let what = event.tool.as_ref().unwrap_or(&event.event);
    let verdict = if event.would_block { "would-block".into() } else { event.verdict.to_string() };
    let time = local_time(time);
    let line =
        format!("{time}  {sandbox}  {verdict:5}  {:10}  {what}  {}", event.kind, event.subject);
    let reason = event.reason.filter(|reason| *reason != event.subject);
    std::iter::once(line.trim_end().into()).chain(reason.map(|reason| format!("    {reason}")))
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = |age: Span| ZonedDateTime::now().checked_sub(age.abs()).map(|then| then.timestamp());
    let local = |time: DateTime| TimeZone::system().to_timestamp(time);
    text.parse()
        .or_else(|_| text.parse().and_then(ago))
        .or_else(|_| text.parse().and_then(local))
        .map_err(|_| "give an age such as 10m or 2d, or a time such as 2027-01-31T09:00".into())
}
