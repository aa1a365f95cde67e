//! Tells the agent, through its hooks, why a connection failed. An HTTPS client shows it no reason.

use launchers::wire::HookReply;
use serde_json::json;

use crate::audit::{Event, Kind};
use crate::egress::Network;
use crate::policy::Effect;

fn inform(stdout: String) -> HookReply {
    HookReply::Answer { status: 0, stdout, stderr: String::new() }
}

/// Han's reply, with whatever ours had to tell.
pub fn join(ours: HookReply, mut hans: HookReply) -> HookReply {
    if let HookReply::Answer { stdout: notice, .. } = ours
        && let HookReply::Answer { status, stdout, stderr } = &mut hans
    {
        // After any other status, the agent reads standard error alone.
        let read = if *status == 0 { stdout } else { stderr };
        read.insert_str(0, &format!("{notice}\n"));
    }
    hans
}

/// What Kiro has yet to hear. Nothing that its hook says after a tool reaches the model, so this
/// waits for its next call or prompt.
#[derive(Default)]
pub struct Tidings(Vec<String>);

impl Tidings {
    /// The reply to a hook that would be allowed. It may turn `event` into a denial.
    pub fn add_to(&mut self, event: &mut Event, is_kiro: bool, network: &Network) -> HookReply {
        if event.verdict != Effect::Allow {
            return HookReply::Allow;
        }
        if !is_kiro {
            let untold =
                if event.kind == Kind::Result { network.take_untold() } else { Vec::new() };
            if untold.is_empty() {
                return HookReply::Allow;
            }
            let output =
                json!({ "hookEventName": event.event, "additionalContext": untold.join("\n") });
            return inform(json!({ "hookSpecificOutput": output }).to_string());
        }
        // What failed between two calls was Kiro's own traffic, and is no reason to stop a call.
        let untold = network.take_untold();
        match event.kind {
            Kind::Result if !untold.is_empty() => self.0 = untold,
            Kind::Prompt if !self.0.is_empty() => return inform(self.take()),
            Kind::Call if !self.0.is_empty() => {
                let text = format!(
                    "This call has not run, so that you read this first; repeat it if you still \
                     want it. During your last call: {}",
                    self.take()
                );
                *event = event.clone().denied("network notice", text);
            }
            _ => {}
        }
        HookReply::Allow
    }

    fn take(&mut self) -> String {
        std::mem::take(&mut self.0).join("\n")
    }
}
