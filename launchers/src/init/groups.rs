//! Signals many processes at once. OpenShell allows a signal to one process only, so there each is
//! looked up in `/proc`.

use std::collections::BTreeMap;
use std::fs;

use rustix::io::{self, Errno};
use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

/// A process can start another between our look and our signal.
const MAX_LOOKS: usize = 8;

struct Process {
    parent: Option<Pid>,
    group: Option<Pid>,
}

type Table = BTreeMap<i32, Process>;

pub fn signal(group: Pid, signal: Signal) -> io::Result<()> {
    match kill_process_group(group, signal) {
        Err(Errno::PERM) => signal_each(signal, |_, process| process.group == Some(group)),
        result => result,
    }
}

/// Signals every other process of the sandbox's.
pub fn signal_all(signal: Signal) {
    let init = getpid();
    // The group of PID 1 is how kill(2) spells "every other process". Where we are not the first,
    // that would include processes which are not ours.
    if !init.is_init() || kill_process_group(Pid::INIT, signal) == Err(Errno::PERM) {
        let _ = signal_each(signal, |table, process| {
            let above = |pid: &Pid| table.get(&pid.as_raw_pid())?.parent;
            std::iter::successors(process.parent, above).take(table.len()).any(|pid| pid == init)
        });
    }
}

fn signal_each(signal: Signal, is_meant: impl Fn(&Table, &Process) -> bool) -> io::Result<()> {
    let mut signalled = std::collections::BTreeSet::new();
    // What a handler starts in answer to a signal is not meant by it.
    for _ in 0..if signal == Signal::KILL { MAX_LOOKS } else { 1 } {
        let (table, before) = (processes(), signalled.len());
        let meant = table.iter().filter(|(_, process)| is_meant(&table, process));
        for pid in meant
            .filter(|&(&pid, _)| signalled.insert(pid))
            .flat_map(|(&pid, _)| Pid::from_raw(pid))
        {
            let _ = kill_process(pid, signal);
        }
        if signalled.len() == before {
            break;
        }
    }
    if signalled.is_empty() { Err(Errno::SRCH) } else { Ok(()) }
}

fn processes() -> Table {
    let describe = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let status = fs::read(entry.path().join("stat")).ok()?;
        // The name comes first, in brackets, and may hold anything. Then comes the state.
        let fields = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut ids =
            fields.split_whitespace().skip(1).map(|id| id.parse().ok().filter(|&id| id > 0));
        let mut next = || Pid::from_raw(ids.next()??);
        Some((pid, Process { parent: next(), group: next() }))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
}
