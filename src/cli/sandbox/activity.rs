//! `activity`

use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::audit::{Entry, Filter, Log};
use crate::cli::output::{self, local_time};
use crate::home::Home;
use crate::policy::Effect;
use crate::sandbox::Name;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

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
    let log = Log::open(home)?;
    let mut seen = 0;
    loop {
        let end = log.last_id()?;
        let entries = log.after(seen, &filter)?;
        for entry in &entries {
            if args.json { output::json_line(entry) } else { print(entry) }?;
        }
        match entries.last() {
            Some(last) => seen = last.id,
            None if args.follow => {
                seen = seen.max(end);
                std::thread::sleep(FOLLOW_INTERVAL);
            }
            None if seen == 0 && !args.json => {
                output::note("Nothing has been logged that matches.");
                return Ok(());
            }
            None => return Ok(()),
        }
    }
}

fn print(Entry { time, sandbox, event, .. }: &Entry) -> miette::Result<()> {
    let what = event.tool.as_ref().unwrap_or(&event.event);
    let verdict = if event.would_block { "would-block".into() } else { event.verdict.to_string() };
    let time = local_time(*time);
    let line =
        format!("{time}  {sandbox}  {verdict:5}  {:10}  {what}  {}", event.kind, event.subject);
    output::line(line.trim_end())?;
    event
        .reason
        .iter()
        .filter(|reason| **reason != event.subject)
        .try_for_each(|reason| output::line(format_args!("    {reason}")))
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = |age: Span| ZonedDateTime::now().checked_sub(age.abs()).map(|then| then.timestamp());
    let local = |time: DateTime| TimeZone::system().to_timestamp(time);
    text.parse()
        .or_else(|_| text.parse().and_then(ago))
        .or_else(|_| text.parse().and_then(local))
        .map_err(|_| "give an age such as 10m or 2d, or a time such as 2027-01-31T09:00".into())
}
