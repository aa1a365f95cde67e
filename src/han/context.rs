//! What the model is told at the start of a conversation, and with each prompt.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::report::escaped;
use super::{Bridge, skills};
use crate::text::shortened;

const MAX_PROBLEM_BYTES: usize = 1500;

const GUIDELINES: &str = "\
<han-guidelines>
- Honesty: check a claim about the code before you act on it, the user's too. Read the file or run \
the test, and say what you found. Preferences and decisions need no proof.
- No time estimates: order work in numbered phases, never in hours, days or weeks.
- No excuses: a failure that you come across is yours to fix, whoever caused it. Leave the code \
better than you found it, and never weaken a check to make it pass.
- Dates: take today's date from the time given with each prompt. Keep fixed future dates out of \
tests, store times in UTC, and write them as ISO 8601.
- Skills: before you start a task, look for a skill that fits it with the han_skills tool, load it, \
and say which you are using.
</han-guidelines>";

/// The model hears of `problems` because an agent shows its user nothing of a hook that succeeds.
pub fn greeting(bridge: &Bridge, problems: &[String]) -> String {
    let skills = skills::all(bridge).len();
    let disciplines = skills::disciplines(bridge).count();
    let mut greeting = format!(
        "{GUIDELINES}\n<han-capabilities>\n\
         Han is active, with {skills} skills and {disciplines} disciplines. \
         The tools han_skills and han_discipline list and load them.\n\
         Your edits are validated as you make them, and again before you finish.\n\
         </han-capabilities>"
    );
    if !problems.is_empty() {
        let problems = escaped(&shortened(&problems.join("\n"), MAX_PROBLEM_BYTES));
        greeting += &format!("\n<han-problems>\nTell the user that:\n{problems}\n</han-problems>");
    }
    greeting
}

pub fn local_time() -> String {
    // The library would first list every zone, which takes a fifth of the whole event.
    let from_file = || TimeZone::tzif("local", &std::fs::read("/etc/localtime").ok()?).ok();
    let zone = std::env::var_os("TZ").is_none().then(from_file).flatten();
    let now = Timestamp::now().to_zoned_datetime(zone.unwrap_or_else(TimeZone::system));
    format!("Current local time: {}", now.strftime("%a, %Y-%m-%d %H:%M:%S %Z (UTC%:z)"))
}
