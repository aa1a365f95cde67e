//! Load, kills and damage. `LONG_FORM=1 cargo test --release faults` runs them at full size.

mod damage;
mod engines;
mod kills;
mod limits;
mod load;
mod races;

use std::os::unix::net::UnixStream;

use rustix::process::Pid;

use crate::support::World;

const GATEWAY_SOCKET: &str = "store/gateway.sock";

impl World {
    /// The process of this world's that listens on a socket in its state folder.
    fn listener_of(&self, socket: &str) -> Option<Pid> {
        let stream = UnixStream::connect(self.state.join(socket)).ok()?;
        Some(rustix::net::sockopt::socket_peercred(&stream).ok()?.pid)
    }

    fn gateway_folder(&self) -> std::path::PathBuf {
        format!("/proc/{}", self.listener_of(GATEWAY_SOCKET).unwrap().as_raw_nonzero()).into()
    }

    fn gateway_descriptors(&self) -> usize {
        self.gateway_folder().join("fd").read_dir().unwrap().count()
    }

    /// Without the pages of its program, which are shared and come in as they are needed.
    fn gateway_kilobytes(&self) -> usize {
        let status = std::fs::read_to_string(self.gateway_folder().join("status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }
}
