//! The microvm driver: a QEMU virtual machine for each sandbox, with no network device.

mod disks;
mod kernel;
mod qemu;
mod supply;

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

pub use self::qemu::Launch;
use self::supply::Supply;
use super::error::{DriverError, Result};
use super::placement::Placement;
use super::relay::{self, holder};
use super::{Room, generated, programs};
use crate::home::Home;
use crate::sandbox::Folder;
use crate::sandbox::door::Door;

pub const ACCELERATOR_VARIABLE: &str = "DEFENSECLAW_MICROVM_ACCEL";
pub const KERNEL_VARIABLE: &str = "DEFENSECLAW_MICROVM_KERNEL";
pub const TIMEOUT_VARIABLE: &str = "DEFENSECLAW_MICROVM_TIMEOUT";

const DEFAULT_PROCESSORS: u32 = 2;
const DEFAULT_MEMORY_MIB: u64 = 4096;
/// A guest whose host has gone flushes its disk and ends.
const FLUSH_PATIENCE: Duration = Duration::from_secs(15);
const INSTALL: &str = if cfg!(target_os = "macos") {
    "brew install qemu erofs-utils e2fsprogs"
} else if cfg!(target_arch = "aarch64") {
    "sudo apt install qemu-system-arm erofs-utils e2fsprogs"
} else {
    "sudo apt install qemu-system-x86 erofs-utils e2fsprogs"
};

/// All that a start needs of this machine.
pub struct Tools {
    qemu: PathBuf,
    mkfs_erofs: PathBuf,
    mke2fs: PathBuf,
    kernel: Supply,
    accelerator: String,
    patience: Duration,
}

impl Tools {
    pub fn find(home: &Home) -> Result<Self> {
        let find = |program| programs::find(program, INSTALL);
        let (qemu, mkfs_erofs, mke2fs) =
            (find(qemu::MACHINE.0)?, find("mkfs.erofs")?, find("mke2fs")?);
        let (kernel, accelerator) = (Supply::find(home)?, accelerator()?);
        let seconds = match setting(TIMEOUT_VARIABLE).map(|text| text.parse::<NonZeroU16>()) {
            Some(Ok(seconds)) => seconds.get(),
            Some(Err(_)) => {
                let expected = "a number of seconds from 1 to 65535";
                return Err(DriverError::Setting { variable: TIMEOUT_VARIABLE, expected });
            }
            None if accelerator == "tcg" => 180,
            None => 20,
        };
        let patience = Duration::from_secs(seconds.into());
        Ok(Self { qemu, mkfs_erofs, mke2fs, kernel, accelerator, patience })
    }

    pub fn describe(&self) -> String {
        format!("QEMU with {}, and the kernel {}", self.accelerator, self.kernel.describe())
    }
}

pub fn start(room: &Room) -> Result<Door> {
    let (tools, options) = (Tools::find(room.home)?, &room.record.options);
    let (root, home) = (disks::root(room, &tools)?, disks::home(room, &tools)?);
    let kernel = tools.kernel.into_kernel(room.home, room.note)?;
    let launch = Launch {
        initramfs: disks::initramfs(room, &kernel)?,
        root,
        home,
        processors: options.cpu.map_or(DEFAULT_PROCESSORS, |cpu| cpu.thousandths.div_ceil(1000)),
        memory_mib: options.memory.map_or(DEFAULT_MEMORY_MIB, |memory| memory.bytes >> 20),
        qemu: tools.qemu,
        accelerator: tools.accelerator,
        patience: tools.patience,
        kernel: kernel.file,
    };
    let setup = relay::setup(room, generated::files(room)?, Duration::ZERO);
    relay::start(room, Placement::Microvm, relay::Launch::Microvm(launch), setup)
}

pub fn halt(folder: &Folder) -> Result<()> {
    Ok(holder::end(&folder.path().join(qemu::LOCK), FLUSH_PATIENCE).map(drop)?)
}

fn accelerator() -> Result<String> {
    let hardware = if cfg!(target_os = "macos") { "hvf" } else { "kvm" };
    let chosen = setting(ACCELERATOR_VARIABLE).unwrap_or_else(|| hardware.into());
    if chosen != hardware && chosen != "tcg" {
        let expected = if cfg!(target_os = "macos") { "`hvf` or `tcg`" } else { "`kvm` or `tcg`" };
        return Err(DriverError::Setting { variable: ACCELERATOR_VARIABLE, expected });
    }
    if chosen == "kvm" {
        let device = fs_err::OpenOptions::new().read(true).write(true).open("/dev/kvm");
        device.map_err(DriverError::NoKvm)?;
    }
    Ok(chosen)
}

fn setting(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty())
}
