//! Notices an agent that talks to its model and sends no hooks, as after a switch to a built-in agent.
//!
//! The traffic is encrypted, so only its shape can tell. Within a turn, a guarded agent sends a hook
//! between any two requests, though one reply may stream for minutes. Between turns it is all but quiet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lock;
use super::watch::Watched;
use crate::audit::{Event, Kind};
use crate::egress::{Meter, Traffic};

const SAMPLE: Duration = Duration::from_secs(1);
/// A request carries the conversation and the tools' descriptions. A stream's upkeep is far smaller.
const REQUEST_BYTES: u64 = 2048;
/// More than a keep-alive.
const STREAM_BYTES: u64 = 256;
/// Signs that span this long are sustained. Older ones than `MEMORY` are forgotten, so the odd
/// background request never adds up.
const SUSTAINED: Duration = Duration::from_secs(20);
const MEMORY: Duration = Duration::from_secs(58);
const ENOUGH_REQUESTS: usize = 4;
const ENOUGH_BUSY_SECONDS: usize = 10;

#[derive(Default)]
pub struct Silence {
    in_turn: bool,
    requests: VecDeque<Instant>,
    busy_seconds: VecDeque<Instant>,
    is_reported: bool,
}

impl Silence {
    pub fn hear(&mut self, hook: &Event) {
        *self = Self { in_turn: hook.kind != Kind::Hook, ..Self::default() };
    }

    /// Takes one sample. True once for each silence.
    fn is_broken_by(&mut self, traffic: Traffic, now: Instant) -> bool {
        let is_request = traffic.sent >= REQUEST_BYTES;
        let is_busy = !self.in_turn && traffic.sent + traffic.received >= STREAM_BYTES;
        let asks = is_sustained(&mut self.requests, is_request, ENOUGH_REQUESTS, now);
        let streams = is_sustained(&mut self.busy_seconds, is_busy, ENOUGH_BUSY_SECONDS, now);
        (asks || streams) && !std::mem::replace(&mut self.is_reported, true)
    }
}

fn is_sustained(signs: &mut VecDeque<Instant>, is_sign: bool, enough: usize, now: Instant) -> bool {
    signs.extend(is_sign.then_some(now));
    signs.retain(|&sign| now - sign <= MEMORY);
    let span = signs.back().zip(signs.front()).map(|(&last, &first)| last - first);
    signs.len() >= enough && span >= Some(SUSTAINED)
}

/// It sleeps while there is no traffic.
pub async fn listen(sandbox: Arc<Watched>, model: Arc<Meter>) {
    loop {
        let traffic = model.take().await;
        if lock(&sandbox.silence).is_broken_by(traffic, Instant::now()) {
            let response = sandbox.gateway.engine.pack(&sandbox.record.resolved.policy).on_silence;
            let what = "The agent is talking to its model and sends no hooks, so its tool calls are \
                not being judged. It may have been switched to a built-in agent.";
            sandbox.raise_alarm("silence", "model traffic with no hooks", what, response).await;
        }
        tokio::time::sleep(SAMPLE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: Traffic = Traffic { sent: 30_000, received: 500 };
    const STREAM: Traffic = Traffic { sent: 40, received: 3000 };

    /// The seconds, of ten minutes, at which an alert is raised.
    fn alerts(traffic: Traffic, every: u64, hook: impl Fn(u64) -> Option<Kind>) -> Vec<u64> {
        let (mut silence, start) = (Silence::default(), Instant::now());
        let alerts = (0..600).filter(|&second| {
            hook(second).inspect(|&kind| silence.hear(&Event::allowed(kind, "", "")));
            second % every == 0
                && silence.is_broken_by(traffic, start + Duration::from_secs(second))
        });
        alerts.collect()
    }

    #[test]
    fn a_hookless_agent_is_reported_once_within_a_minute() {
        let first = |kind| move |second| (second == 0).then_some(kind);
        assert_eq!(alerts(REQUEST, 5, first(Kind::Call)), [20]);
        assert_eq!(alerts(REQUEST, 15, |_| None), [45]);
        assert_eq!(alerts(STREAM, 1, first(Kind::Hook)), [20]);
    }

    #[test]
    fn hooks_a_long_reply_and_background_requests_raise_nothing() {
        assert_eq!(alerts(REQUEST, 2, |second| (second % 2 == 0).then_some(Kind::Result)), [0; 0]);
        assert_eq!(alerts(STREAM, 1, |second| (second == 0).then_some(Kind::Prompt)), [0; 0]);
        assert_eq!(alerts(REQUEST, 30, |_| None), [0; 0]);
    }
}
