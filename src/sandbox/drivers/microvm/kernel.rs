//! A kernel, and the modules that it needs to reach its disks and the channel.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::home::create_private_dir;
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::sandbox::drivers::programs;

const PREFIX: &str = "vmlinuz-";
/// Any that is not among the kernel's modules is taken to be built in. File systems look their
/// checksum up by name, which no module lists as a dependency.
const WANTED: [&str; 8] = [
    "virtio_pci",
    "virtio_blk",
    "virtio_console",
    "crc32c_generic",
    "ext4",
    "erofs",
    "overlay",
    "virtio_rng",
];

pub struct Kernel {
    pub file: PathBuf,
}

impl Kernel {
    pub fn at(file: &Path) -> Result<Self> {
        let readable = fs_err::File::open(file).and_then(|_| fs_err::canonicalize(file));
        Ok(Self { file: readable.map_err(|error| DriverError::NoKernel(error.to_string()))? })
    }

    pub fn unpacked_in(root: &Path, release: &str) -> Result<Self> {
        Self::at(&root.join(format!("boot/{PREFIX}{release}")))
    }

    /// The distribution's: one for virtual machines if there is one, and the latest.
    pub fn installed() -> Result<Self> {
        let files = std::fs::read_dir("/boot").into_iter().flatten().flatten();
        let kernels = files.map(|entry| entry.path()).filter(|it| release(it).is_some());
        let rank = |file: &PathBuf| {
            let is_light =
                release(file).is_some_and(|it| it.contains("cloud") || it.contains("kvm"));
            (is_light, file.metadata().and_then(|found| found.modified()).ok())
        };
        let none =
            || DriverError::NoKernel("no mirror of Debian is known, and /boot has none".into());
        Self::at(&kernels.max_by_key(rank).ok_or_else(none)?)
    }

    /// With the few modules that it needs, laid out as in a package.
    pub fn copy_to(&self, root: &Path, release: &str) -> Result<()> {
        let module = |(name, contents)| (format!("lib/modules/{release}/{name}.ko"), contents);
        let kernel = (format!("boot/{PREFIX}{release}"), fs_err::read(&self.file)?);
        for (path, contents) in self.modules()?.into_iter().map(module).chain([kernel]) {
            let path = root.join(path);
            create_private_dir(path.parent().unwrap_or(root))?;
            let mut file = fs_err::File::create(path)?;
            file.write_all(&contents).and_then(|()| file.sync_all())?;
        }
        Ok(())
    }

    /// Each module's name and contents, in the order of loading.
    pub fn modules(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let mut available = BTreeMap::new();
        if let Some(folder) = self.modules_folder() {
            index(&folder, &mut available)?;
        }
        let mut ordered = Vec::new();
        WANTED.iter().try_for_each(|name| take(name, &mut available, &mut ordered))?;
        Ok(ordered)
    }

    /// Installed or only unpacked, a package has its modules beside its `boot`.
    fn modules_folder(&self) -> Option<PathBuf> {
        let (root, release) = (self.file.parent()?.parent()?, release(&self.file)?);
        let folders = ["lib/modules", "usr/lib/modules"].map(|it| root.join(it).join(release));
        folders.into_iter().find(|folder| folder.is_dir())
    }
}

fn release(kernel: &Path) -> Option<&str> {
    kernel.file_name()?.to_str()?.strip_prefix(PREFIX)
}

fn index(folder: &Path, modules: &mut BTreeMap<String, PathBuf>) -> Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            index(&entry.path(), modules)?;
        } else if let Some((name, _)) = entry.file_name().to_string_lossy().split_once(".ko") {
            modules.insert(name.replace('-', "_"), entry.path());
        }
    }
    Ok(())
}

fn take(
    name: &str,
    available: &mut BTreeMap<String, PathBuf>,
    ordered: &mut Vec<(String, Vec<u8>)>,
) -> Result<()> {
    let Some(file) = available.remove(name) else { return Ok(()) };
    let unpack = |program| {
        let program =
            programs::find(program, "install it: the kernel's modules are packed with it")?;
        programs::output(Command::new(program).arg("-dc").arg(&file))
    };
    let module = match file.extension().and_then(|ending| ending.to_str()) {
        Some("xz") => unpack("xz")?,
        Some("gz") => unpack("gzip")?,
        Some("zst") => zstd::decode_all(fs_err::File::open(&file)?)?,
        _ => fs_err::read(&file)?,
    };
    // A package that was only unpacked has no `modules.dep`, but each module says what it needs.
    let listed = module.split(|&byte| byte == 0).find_map(|text| text.strip_prefix(b"depends="));
    let needs = String::from_utf8_lossy(listed.unwrap_or_default()).replace('-', "_");
    needs.split(',').try_for_each(|need| take(need, available, ordered))?;
    ordered.push((name.into(), module));
    Ok(())
}
