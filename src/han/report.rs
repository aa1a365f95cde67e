//! Findings, and the XML in which the model reads them.

use serde::{Deserialize, Serialize};

use super::Event;
use super::plan::Task;
use super::site::GAP;
use crate::text::{plain_lines, shortened};

/// Kiro cuts a hook's output at 10,240 bytes.
pub const MAX_OUTPUT_BYTES: usize = 10_000;
const MAX_REASON_BYTES: usize = 4000;
/// A finding that would get less room than this is only counted.
const MIN_TEXT_BYTES: usize = 200;
const MAX_NAME_BYTES: usize = 100;
const MAX_FILES: usize = 100;
pub const TAG: &str = "<han-validation";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Failed,
    Timeout,
    /// The hook could not be run.
    Error,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub plugin: String,
    pub hook: String,
    pub status: Status,
    /// Already escaped.
    pub text: String,
    /// What the hook ran for, if it is about files.
    pub files: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Report {
    BeforeTool,
    AfterTool,
    /// Findings after an earlier tool, for an engine that hears them only as a refusal.
    InsteadOfTool,
    Stop,
}

impl Finding {
    pub fn new(task: &Task, status: Status, output: &str) -> Self {
        let place = (!task.folder.is_empty()).then(|| format!("In {}:\n", task.folder));
        let tip = task.hook.tip.as_ref().map(|tip| format!("\nTip: {}", tip.trim()));
        let text = format!(
            "{}{}{}",
            place.unwrap_or_default(),
            output.trim_end(),
            tip.unwrap_or_default()
        );
        let files = task.files.iter().take(match task.event {
            _ if !task.is_about_files() => 0,
            Event::Stop => MAX_FILES,
            // These are what the stop checks again.
            _ => usize::MAX,
        });
        Self {
            plugin: task.plugin.name().into(),
            hook: task.hook.name.clone(),
            status,
            text: fitted(&escaped(&text), MAX_OUTPUT_BYTES),
            files: files.cloned().collect(),
        }
    }

    pub fn abridge(&mut self) {
        self.text = fitted(&self.text, MIN_TEXT_BYTES);
    }

    /// Whether an edit of `files` has it checked again.
    pub fn is_only_about(&self, files: &[String]) -> bool {
        !self.files.is_empty() && self.files.iter().all(|file| files.contains(file))
    }

    fn element(&self, text_limit: usize) -> String {
        let [plugin, hook] = [&self.plugin, &self.hook]
            .map(|name| escaped(&shortened(name, MAX_NAME_BYTES)).replace('"', "&quot;"));
        let (status, text) = (self.status, fitted(&self.text, text_limit));
        format!(
            "{TAG} plugin=\"{plugin}\" hook=\"{hook}\" status=\"{status}\">\n{text}\n</han-validation>\n"
        )
    }
}

impl Report {
    /// Well-formed and within its limit, with a fair share of the room for each finding.
    pub fn of(self, findings: &[Finding]) -> String {
        let (tag, lead) = match self {
            Self::BeforeTool => {
                ("han-pre-tool-validation", "Han validation hooks blocked this operation:")
            }
            Self::AfterTool => (
                "han-post-tool-validation",
                "The following validation hooks reported issues after your last edit.\n\
                 Please fix these issues before continuing:",
            ),
            Self::InsteadOfTool => (
                "han-post-tool-validation",
                "Your last edit was saved, and validation hooks reported issues with it.\n\
                 This call was held back once to tell you. Fix the issues, or repeat the call:",
            ),
            Self::Stop => (
                "han-validation-summary",
                "Han validation hooks found issues that need to be fixed:",
            ),
        };
        let limit = if matches!(self, Self::Stop) { MAX_REASON_BYTES } else { MAX_OUTPUT_BYTES };
        let whole = |elements: &str, unshown: usize| {
            let more =
                if unshown > 0 { format!("{unshown} more failed.\n") } else { String::new() };
            format!("<{tag}>\n{lead}\n\n{elements}{more}</{tag}>")
        };

        let mut room = limit - whole("", findings.len()).len();
        let mut floor = 0;
        let shown = findings.iter().take_while(|finding| {
            floor += finding.element(0).len() + finding.text.len().min(MIN_TEXT_BYTES);
            floor <= room
        });
        let shown: Vec<_> = shown.collect();
        room -= shown.iter().map(|finding| finding.element(0).len()).sum::<usize>();
        // The short ones are whole, and the long ones share what those leave.
        let mut lengths: Vec<_> = shown.iter().map(|finding| finding.text.len()).collect();
        lengths.sort_unstable();
        let mut share = usize::MAX;
        for (index, &length) in lengths.iter().enumerate() {
            if length > room / (lengths.len() - index) {
                share = room / (lengths.len() - index);
                break;
            }
            room -= length;
        }
        let elements: String = shown.iter().map(|finding| finding.element(share)).collect();
        whole(&elements, findings.len() - shown.len())
    }
}

/// Text that can neither close nor open an element, without colours and control characters.
pub fn escaped(text: &str) -> String {
    let plain = plain_lines(text.as_bytes()).join("\n");
    let is_allowed =
        |c: &char| *c == '\n' || !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'));
    let plain: String = plain.chars().filter(is_allowed).collect();
    plain.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// The start and the end of escaped text, cut at characters and outside entities.
fn fitted(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let Some(room) = limit.checked_sub(GAP.len()) else { return String::new() };
    let entity_around = |at: usize| {
        let start = text[..at].rfind('&')?;
        Some((start, start + text[start..].find(';')? + 1)).filter(|&(_, end)| end > at)
    };
    let head = text.floor_char_boundary(room - room / 3);
    let tail = text.ceil_char_boundary(text.len() - room / 3);
    let head = entity_around(head).map_or(head, |(start, _)| start);
    let tail = entity_around(tail).map_or(tail, |(_, end)| end);
    format!("{}{GAP}{}", &text[..head], &text[tail..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use regex::Regex;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, ..Default::default() })]

        #[test]
        fn a_reason_is_well_formed_and_within_its_limit(
            outputs in prop::collection::vec(("(<|&|\"|é|🦀|\x1b|\n|a|</han-validation>){1,9}", 1..400usize), 1..30),
        ) {
            let finding = |(piece, count): &(String, usize)| {
                let (plugin, hook, text) = (piece.clone(), "lint".into(), escaped(&piece.repeat(*count)));
                Finding { plugin, hook, status: Status::Failed, text, files: Vec::new() }
            };
            let reason = Report::Stop.of(&Vec::from_iter(outputs.iter().map(finding)));
            prop_assert!(reason.len() <= MAX_REASON_BYTES);
            static SHAPE: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
                let text = "([^<&\x1b]|&(amp|lt|gt);)*";
                let name = "([^<&\"]|&(amp|lt|gt|quot);)*";
                let element = format!("{TAG} plugin=\"{name}\" hook=\"lint\" status=\"failed\">{text}</han-validation>\n");
                Regex::new(&format!("^{TAG}-summary>{text}({element})+{text}</han-validation-summary>$")).unwrap()
            });
            prop_assert!(SHAPE.is_match(&reason), "{reason}");
        }
    }
}
