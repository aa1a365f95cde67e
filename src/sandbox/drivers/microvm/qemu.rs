//! Runs QEMU, with the channel on a virtio-serial port.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use launchers::layout::MICROVM_ROLE;
use serde::{Deserialize, Serialize};

use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::programs::last_lines_of;
use crate::sandbox::drivers::relay::{Engine, holder};

/// QEMU holds it, as its standard output.
pub const LOCK: &str = "qemu.lock";
const QEMU_LOG: &str = "qemu.log";
const CONSOLE_LOG: &str = "console.log";
const SOCKET_BYTES: usize = 1 << 20;

/// The program, the kind of machine, and its serial console.
pub const MACHINE: (&str, &str, &str) = if cfg!(target_arch = "aarch64") {
    ("qemu-system-aarch64", "virt,gic-version=max", "ttyAMA0")
} else {
    ("qemu-system-x86_64", "q35,smm=off,sata=off,smbus=off,vmport=off", "ttyS0")
};

/// On x86, with the first two features Linux copies memory by an instruction that QEMU emulates a byte
/// at a time, and the third adds a level to every walk of the page tables. On Arm, the standard cipher
/// for signed pointers would be emulated at every call.
const EMULATED_PROCESSOR: &str = if cfg!(target_arch = "aarch64") {
    "max,pauth-impdef=on"
} else {
    "max,erms=off,fsrm=off,la57=off"
};
/// At a random address, a program would be translated anew each time that it starts. The processors
/// share one time-stamp counter, and without it every look at the clock goes to a device.
const EMULATED_KERNEL: &str =
    if cfg!(target_arch = "aarch64") { "norandmaps" } else { "norandmaps tsc=reliable" };
/// The self-tests of the kernel's ciphers take a fifth of a boot.
const KERNEL: &str = "quiet panic=-1 reboot=t cryptomgr.notests";

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub qemu: PathBuf,
    pub accelerator: String,
    pub patience: Duration,
    pub processors: u32,
    pub memory_mib: u64,
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub root: PathBuf,
    pub home: PathBuf,
}

pub struct Qemu {
    launch: Launch,
    process: Option<Child>,
}

impl Launch {
    pub fn into_engine(self) -> Qemu {
        Qemu { launch: self, process: None }
    }

    fn arguments(&self) -> Vec<OsString> {
        let (_, machine, console) = MACHINE;
        let (processor, tuning) = match &*self.accelerator {
            "tcg" => (EMULATED_PROCESSOR, EMULATED_KERNEL),
            _ => ("host", ""),
        };
        // A comma in a value is written twice.
        let drive = |id, file: &Path, more| {
            let file = file.to_string_lossy().replace(',', ",,");
            format!("id={id},if=none,format=raw,file={file},{more}")
        };
        let settings = [
            ("-machine", machine.into()),
            ("-accel", self.accelerator.clone()),
            ("-cpu", processor.into()),
            ("-smp", self.processors.to_string()),
            ("-m", self.memory_mib.to_string()),
            ("-display", "none".into()),
            ("-nic", "none".into()),
            ("-serial", format!("file:{CONSOLE_LOG}")),
            ("-append", format!("console={console} {KERNEL} {tuning} -- {MICROVM_ROLE}")),
            ("-drive", drive("root", &self.root, "readonly=on")),
            ("-device", "virtio-blk-pci,drive=root".into()),
            ("-drive", drive("home", &self.home, "discard=unmap")),
            ("-device", "virtio-blk-pci,drive=home".into()),
            ("-device", "virtio-rng-pci".into()),
            ("-device", "virtio-serial-pci,max_ports=2".into()),
            ("-chardev", "socket,id=channel,fd=0".into()),
            ("-device", "virtserialport,chardev=channel".into()),
        ];
        let filter = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";
        let filter = cfg!(target_os = "linux").then(|| ("-sandbox", filter.into()));
        let settings = settings.into_iter().chain(filter).map(|(flag, value)| (flag, value.into()));
        let files = [("-kernel", &self.kernel), ("-initrd", &self.initramfs)];
        let all = settings.chain(files.map(|(flag, file)| (flag, OsString::from(file))));
        let switches = ["-nodefaults", "-no-user-config", "-no-reboot"].map(OsString::from);
        all.flat_map(|(flag, value)| [flag.into(), value]).chain(switches).collect()
    }
}

impl Engine for Qemu {
    fn start(&mut self) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        // QEMU writes a page at a time, and stops the port whenever the socket is full.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&theirs, SOCKET_BYTES);
        let lock = holder::lock(LOCK.as_ref())?;
        launchers::tree::remove(CONSOLE_LOG.as_ref())?;
        let mut qemu = Command::new(&self.launch.qemu);
        qemu.args(self.launch.arguments()).env_clear().stdin(OwnedFd::from(theirs));
        qemu.stdout(lock.try_clone()?).stderr(std::fs::File::create(QEMU_LOG)?);
        holder::name(&lock, self.process.insert(qemu.spawn()?).id())?;
        Ok(ours)
    }

    /// The stream fails only when QEMU or the relay has ended.
    fn dial(&mut self) -> Result<Option<UnixStream>> {
        Ok(None)
    }

    fn patience(&self) -> Duration {
        self.launch.patience
    }

    fn explain(&mut self, failure: &io::Error) -> DriverError {
        let _ = self.process.take().map(|mut qemu| qemu.kill().and_then(|()| qemu.wait()));
        let what = match failure.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("its guest did not answer in {} s", self.launch.patience.as_secs())
            }
            _ => "it ended".into(),
        };
        let cause = match last_lines_of(CONSOLE_LOG).or_else(|| last_lines_of(QEMU_LOG)) {
            Some(words) => format!("{what}, having printed: {words}"),
            None => format!("{what}, and its kernel printed nothing"),
        };
        DriverError::NoBoot { accelerator: self.launch.accelerator.clone(), cause }
    }
}
