//! The host side's named pipe, which is all of the gateway that runs on Windows.
//!
//! A pipe's default access rules let only its maker and administrators write to it. Any user can
//! make a pipe of any free name, though. So each gateway takes a new name, notes it in the private
//! state folder, and holds a lock there for as long as the name is its own.

use std::fs::{File, TryLockError};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use miette::IntoDiagnostic;
use tokio::net::windows::named_pipe::ServerOptions;

use super::{Office, Standalone};
use crate::connector::windows::{powershell, quoted};
use crate::gateway::GatewayError;
use crate::home::{HOME_VARIABLE, Home};

pub type Stream = File;

const NAME_FILE: &str = "gateway.pipe";
const LISTENING_LOCK: &str = "gateway.listening";
const IDLE_LIMIT: Duration = Duration::from_secs(60);
const START_PATIENCE: Duration = Duration::from_secs(10);
const ERROR_PIPE_BUSY: i32 = 231;
/// The other end may learn who we are, but cannot act as us.
const SECURITY_IDENTIFICATION: u32 = 1 << 16;

/// Runs the gateway until it is idle, unless one is running.
pub fn serve(home: &Home) -> miette::Result<()> {
    let only_one = lock_file(home, "gateway.lock").into_diagnostic()?;
    if only_one.try_lock().is_err() {
        return Ok(());
    }
    let office = Arc::new(Standalone::open(home)?);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.and_then(|runtime| runtime.block_on(accept(office))).into_diagnostic()
}

async fn accept(office: Arc<Standalone>) -> io::Result<()> {
    let home = office.desk().home;
    let name = format!(r"\\.\pipe\defenseclaw-{:032x}", fastrand::u128(..));
    let mut pipe = ServerOptions::new().first_pipe_instance(true).create(&name)?;
    fs_err::write(home.store().join(NAME_FILE), &name)?;
    let listening = lock_file(home, LISTENING_LOCK)?;
    listening.lock()?;
    super::mend_hooks(home);
    loop {
        match tokio::time::timeout(IDLE_LIMIT, pipe.connect()).await {
            Ok(_) => {
                let connected = std::mem::replace(&mut pipe, ServerOptions::new().create(&name)?);
                tokio::spawn(super::serve(office.clone(), connected));
            }
            Err(_) if Arc::strong_count(&office) == 1 => return Ok(()),
            Err(_) => {}
        }
    }
}

/// `None` if no gateway listens. `patience` bounds only the wait for a free instance of the pipe.
pub fn connect(home: &Home, patience: Duration) -> io::Result<Option<Stream>> {
    let started = Instant::now();
    while is_listening(home)? {
        let name = fs_err::read_to_string(home.store().join(NAME_FILE))?;
        let mut options = File::options();
        match options.read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION).open(name)
        {
            Err(error)
                if error.raw_os_error() == Some(ERROR_PIPE_BUSY)
                    && started.elapsed() < patience =>
            {
                std::thread::yield_now();
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => break,
            opened => return opened.map(Some),
        }
    }
    Ok(None)
}

/// Returns once a gateway listens.
pub fn start(home: &Home) -> Result<(), GatewayError> {
    // A child of ours would inherit the hook's pipes, and Kiro would wait for it to close them.
    let program = quoted(&std::env::current_exe()?.to_string_lossy());
    let script = format!("Start-Process -WindowStyle Hidden {program} 'gateway serve'");
    let mut starter = Command::new(powershell());
    starter.args(["-NoProfile", "-NonInteractive", "-Command", &script]);
    starter.env(HOME_VARIABLE, home.root()).current_dir(std::env::temp_dir());
    starter.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    let started = Instant::now();
    while !is_listening(home)? {
        if started.elapsed() > START_PATIENCE {
            let advice = "the gateway did not start; `defenseclaw gateway serve` shows why";
            return Err(GatewayError::Refused(advice.into()));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn is_listening(home: &Home) -> io::Result<bool> {
    match lock_file(home, LISTENING_LOCK)?.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn lock_file(home: &Home, name: &str) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(home.store().join(name))
}
