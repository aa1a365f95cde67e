//! Runs commands in turn, so that each meets the same load, and prints their times.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Instant;

const WARM_UP_ROUNDS: usize = 3;

pub struct Contender {
    name: &'static str,
    command: Command,
    input: String,
    preparation: Option<Command>,
    milliseconds: Vec<f64>,
}

impl Contender {
    pub fn new(name: &'static str, command: Command) -> Self {
        Self { name, command, input: String::new(), preparation: None, milliseconds: Vec::new() }
    }

    pub fn with_input(self, input: String) -> Self {
        Self { input, ..self }
    }

    /// It is run before each round, and not timed.
    pub fn after(self, preparation: Command) -> Self {
        Self { preparation: Some(preparation), ..self }
    }

    fn run(&mut self) {
        self.preparation.iter_mut().for_each(|it| assert!(it.status().unwrap().success()));
        let (stdin, mut feed) = std::io::pipe().unwrap();
        feed.write_all(self.input.as_bytes()).unwrap();
        drop(feed);
        self.command.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null());
        let started = Instant::now();
        let status = self.command.status().unwrap();
        self.milliseconds.push(started.elapsed().as_secs_f64() * 1000.0);
        assert!(status.success(), "{:?} failed: {status}", self.command);
    }

    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.milliseconds[WARM_UP_ROUNDS..].to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() * percent / 100]
    }
}

/// The first contender is the one that the others are compared with.
pub fn race(title: &str, rounds: usize, mut contenders: Vec<Contender>) {
    for _ in 0..WARM_UP_ROUNDS + rounds {
        contenders.iter_mut().for_each(Contender::run);
    }
    println!("{title}\n  {:16}{:>12}{:>12}{:>14}", "", "median", "p99", "theirs/ours");
    for contender in &contenders {
        let (median, p99) = (contender.percentile(50), contender.percentile(99));
        let ratio = median / contenders[0].percentile(50);
        println!("  {:16}{median:9.2} ms{p99:9.2} ms{ratio:13.2}x", contender.name);
    }
    println!();
}
