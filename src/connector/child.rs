//! Runs a program that may hang or flood its output.

use std::io::{self, Read, Write};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Gives the program `input`, and kills it if it has not ended within `patience`.
pub fn run(command: &mut Command, input: Vec<u8>, patience: Duration) -> io::Result<Output> {
    let deadline = Instant::now() + patience;
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
    let outputs = [collect(child.stdout.take()), collect(child.stderr.take())];
    let left = || deadline.saturating_duration_since(Instant::now());
    let [stdout, stderr] = outputs.map(|output| output.recv_timeout(left()).unwrap_or_default());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Output { status, stdout, stderr });
        }
        if left().is_zero() {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(format!("it took more than {} s", patience.as_secs())));
        }
        // It has closed its output, so it is nearly always a moment from ending.
        thread::sleep(Duration::from_millis(1));
    }
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe?.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).ok()?;
        sender.send(bytes).ok()
    });
    receiver
}
