//! One run of `defenseclaw hook`: its command line, and what Kiro is told when it fails.

use clap::{Parser, ValueEnum};
use launchers::wire::host::{HostReply, MANAGED_FLAG};

use super::settings::{FailMode, Stance};
use crate::harness::hook::{self, Stage};

const BLOCK: u8 = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Surface {
    /// An agent's hooks, as Kiro CLI 2.x runs them
    #[default]
    V2,
    /// A .kiro/hooks file, as Kiro IDE and `kiro-cli --v3` run it
    V3,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Connector {
    Kiro,
}

#[derive(Clone, Copy, Debug, Parser)]
#[command(name = "defenseclaw hook")]
pub struct Options {
    /// The agent whose event is on standard input
    #[arg(long)]
    pub connector: Connector,
    /// Which of Kiro's configurations ran this hook
    #[arg(long, value_name = "SURFACE", default_value = "v2")]
    pub hook_surface: Surface,
    /// What a failure inside DefenseClaw does; also DEFENSECLAW_FAIL_MODE
    #[arg(long, value_name = "MODE")]
    pub fail_mode: Option<FailMode>,
    /// Apply the administrator's mode and policy, and fail closed
    #[arg(long)]
    pub enterprise_managed: bool,
    /// It is in a workspace's copy of the hooks file, and so may repeat an event
    #[arg(long)]
    pub workspace_copy: bool,
}

/// What the hook was started with. It may be wrong in any way.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// Those after `hook`.
    pub arguments: Vec<String>,
    /// `DEFENSECLAW_FAIL_MODE`
    pub fail_mode: Option<String>,
}

impl Surface {
    /// `kiro-cli --v3` ignores the veto of a prompt, but looks to us just like the IDE.
    pub fn can_veto(self, stage: Stage) -> bool {
        stage == Stage::BeforeTool || (stage == Stage::Prompt && self == Self::V3)
    }
}

impl Invocation {
    pub fn options(&self) -> Result<Options, String> {
        let words = ["hook"].into_iter().chain(self.arguments.iter().map(String::as_str));
        Options::try_parse_from(words).map_err(|error| {
            let message = error.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default();
            cause.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ")
        })
    }

    pub fn claims_managed(&self) -> bool {
        self.arguments.iter().any(|argument| argument == MANAGED_FLAG)
    }

    /// The reply for a failure inside DefenseClaw.
    pub fn failure(&self, stance: &Stance, payload: Option<&[u8]>, cause: &str) -> HostReply {
        let cause = cause.trim_end_matches('.');
        if self.fail_mode(stance) == FailMode::Closed {
            return block(format!("DefenseClaw blocked this call unjudged: {cause}."));
        }
        // On `.kiro/hooks`, status 1 from a Stop hook starts another turn, which would fail again.
        let event = payload.and_then(|payload| hook::parse("kiro", payload).ok());
        let is_v3 = self.options().is_ok_and(|it| it.hook_surface == Surface::V3);
        let would_loop = is_v3 && event.is_some_and(|it| it.name.eq_ignore_ascii_case("Stop"));
        let message = format!("DefenseClaw could not judge this call: {cause}.");
        HostReply { status: u8::from(!would_loop), message }
    }

    /// It does not go through [`Self::options`], because it also decides what a usage error does.
    fn fail_mode(&self, stance: &Stance) -> FailMode {
        let words: Vec<_> = self.arguments.iter().flat_map(|it| it.splitn(2, '=')).collect();
        let flag = words.windows(2).find(|pair| pair[0] == "--fail-mode").map(|pair| pair[1]);
        let mut chosen = flag.into_iter().chain(self.fail_mode.as_deref());
        let chosen = chosen.find_map(|text| FailMode::from_str(text, true).ok());
        chosen.filter(|_| !stance.is_managed).unwrap_or(stance.fail_mode)
    }
}

pub fn block(message: String) -> HostReply {
    HostReply { status: BLOCK, message }
}
