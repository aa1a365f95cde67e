//! Chooses the kernel: the one that the user names, the pinned one, or this machine's.

use std::path::PathBuf;

use super::kernel::Kernel;
use super::{KERNEL_VARIABLE, disks, setting};
use crate::harness::manifest::Address;
use crate::home::{Home, create_private_dir};
use crate::image::kernel::{MIRROR_VARIABLE, PinnedKernel, debian_mirror};
use crate::image::{ImageError, Store};
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::programs;

const FOLDER: &str = "kernels/v1";

pub enum Supply {
    AtHand(Kernel),
    Download { pin: PinnedKernel, mirror: Address, xz: PathBuf },
}

impl Supply {
    /// It downloads nothing.
    pub fn find(home: &Home) -> Result<Self> {
        if let Some(named) = setting(KERNEL_VARIABLE) {
            return Kernel::at(named.as_ref()).map(Self::AtHand);
        }
        let pin = PinnedKernel::for_this_machine()?;
        if let Ok(kernel) = Kernel::unpacked_in(&folder(home, &pin), &pin.release) {
            return Ok(Self::AtHand(kernel));
        }
        let expected = "an address that starts with https:// or http://";
        let mirror = debian_mirror()
            .map_err(|_| DriverError::Setting { variable: MIRROR_VARIABLE, expected })?;
        let Some(mirror) = mirror else { return Kernel::installed().map(Self::AtHand) };
        let remedy = "sudo apt install xz-utils, or brew install xz";
        Ok(Self::Download { pin, mirror, xz: programs::find("xz", remedy)? })
    }

    pub fn describe(&self) -> String {
        match self {
            Self::AtHand(kernel) => kernel.file.display().to_string(),
            Self::Download { pin, mirror, .. } => format!("{}, to come from {mirror}", pin.release),
        }
    }

    pub fn into_kernel(self, home: &Home, note: &dyn Fn(&str)) -> Result<Kernel> {
        let (pin, mirror, xz) = match self {
            Self::AtHand(kernel) => return Ok(kernel),
            Self::Download { pin, mirror, xz } => (pin, mirror, xz),
        };
        create_private_dir(&home.store().join(FOLDER))?;
        let made = disks::made_once(folder(home, &pin), |kept, work| {
            let package = work.join("package");
            pin.unpack(&Store::open(home)?, &mirror, &xz, &package, note)?;
            Kernel::unpacked_in(&package, &pin.release)?.copy_to(kept, &pin.release)
        });
        match made {
            Ok(folder) => Kernel::unpacked_in(&folder, &pin.release),
            // The machine is offline, or the mirror has dropped the package.
            Err(DriverError::Image(error)) if matches!(*error, ImageError::Fetch(_)) => {
                let cause = format!("the pinned one cannot be had ({error})");
                let kernel =
                    Kernel::installed().map_err(|_| DriverError::NoKernel(cause.clone()))?;
                note(&format!("Using the kernel {}, as {cause}", kernel.file.display()));
                Ok(kernel)
            }
            Err(error) => Err(error),
        }
    }
}

fn folder(home: &Home, pin: &PinnedKernel) -> PathBuf {
    home.store().join(FOLDER).join(pin.sha256.hex())
}
