//! A throwaway user who is set up for one driver.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process};

use super::bases;
use super::engine::{DOCKER, Line};
use crate::support::{Account, Outcome, Run, World, is_root_or_skip, share, skip, standin};

/// Names a folder with a real `openshell`, whose gateway the suite then uses in place of the stand-in.
/// `DOCKER_HOST` and `XDG_CONFIG_HOME` are passed on to it, and `DEFENSECLAW_TEST_BASE` is the base.
const REAL_OPENSHELL: &str = "DEFENSECLAW_TEST_OPENSHELL";

static BASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let probe = std::fs::read(standin("probe")).unwrap();
    bases::archive(&bases::glibc().file("usr/bin/probe", 0o755, probe))
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Native,
    Docker,
    RemoteDocker,
    Microvm,
    Openshell,
}

pub struct Subject {
    pub setting: Setting,
    pub world: World,
    line: Option<Line>,
}

impl Subject {
    /// `None`, with the reason printed, where the driver cannot run.
    pub fn new(setting: Setting) -> Option<Self> {
        Self::with_account(setting, Account::Ordinary)
    }

    pub fn without_engine(setting: Setting) -> Option<Self> {
        Self::bare(setting, Account::Ordinary)
    }

    fn bare(setting: Setting, account: Account) -> Option<Self> {
        let needs: &[&str] = match setting {
            Setting::Native => &[],
            Setting::Microvm => &[
                &format!("/usr/bin/qemu-system-{}", std::env::consts::ARCH),
                "/usr/bin/mkfs.erofs",
            ],
            _ if !is_root_or_skip() => return None,
            _ => &["/usr/sbin/dockerd", "/usr/bin/docker"],
        };
        if let Some(missing) =
            needs.iter().chain(&["/bin/busybox"]).find(|it| !Path::new(it).exists())
        {
            skip(&format!("{missing} is not installed"));
            return None;
        }
        let subject = Self { setting, world: World::new(account), line: None };
        subject.write(&subject.base(), &*BASE);
        Some(subject)
    }

    pub fn with_account(setting: Setting, account: Account) -> Option<Self> {
        let mut subject = Self::bare(setting, account)?;
        match setting {
            Setting::Native => {}
            Setting::Docker => subject.world.set_env("DOCKER_HOST", DOCKER.host()),
            Setting::RemoteDocker => {
                let line = subject.line.insert(Line::to(&DOCKER));
                subject.world.set_env("DOCKER_HOST", &line.host);
            }
            Setting::Microvm => {
                subject.world.set_env("DEFENSECLAW_MICROVM_ACCEL", "tcg");
                subject.world.set_env("DEFENSECLAW_MICROVM_KERNEL", cloud_kernel());
            }
            Setting::Openshell => subject.add_openshell(),
        }
        Some(subject)
    }

    fn add_openshell(&mut self) {
        let folder = std::env::var_os(REAL_OPENSHELL).map(PathBuf::from);
        let folder = folder.inspect(|_| {
            for name in ["DOCKER_HOST", "XDG_CONFIG_HOME"] {
                self.world.set_env(name, std::env::var_os(name).unwrap());
            }
            self.write(
                &self.base(),
                std::fs::read(std::env::var("DEFENSECLAW_TEST_BASE").unwrap()).unwrap(),
            );
        });
        let folder = folder.unwrap_or_else(|| {
            let folder = self.openshell_state();
            self.create_dir(&folder);
            ["openshell", "ssh"]
                .iter()
                .for_each(|name| share(&standin("openshell-standin"), &folder.join(name)));
            self.world.set_env("DOCKER_HOST", DOCKER.host());
            self.world.set_env("OPENSHELL_STANDIN", &folder);
            folder
        });
        self.world.set_env("PATH", format!("{}:/usr/bin:/bin", folder.display()));
    }

    pub fn openshell_state(&self) -> PathBuf {
        self.home.join("openshell")
    }

    pub fn base(&self) -> PathBuf {
        self.home.join("base.tar")
    }

    /// The flags of `sandbox run` that choose the driver and the base.
    pub fn flags(&self) -> [String; 2] {
        let driver = format!("{:?}", self.setting).replace("Remote", "").to_lowercase();
        [format!("--driver={driver}"), format!("--base={}", self.base().display())]
    }

    pub fn start_box(&self, flags: &[&str]) {
        self.world.start_box(&[&self.flags().each_ref().map(String::as_str)[..], flags].concat());
    }

    /// Runs a script in a new sandbox that is deleted afterwards.
    pub fn inside(&self, script: &str) -> Outcome {
        let mut run = self.command(&["sandbox", "run", "shell", "--rm"]);
        run.args(self.flags()).args(["--", "sh", "-c", script]).run()
    }

    pub fn docker(&self, words: &str) -> Outcome {
        self.program("docker").args(words.split(' ')).run().succeeds()
    }

    pub fn box_folder(&self) -> PathBuf {
        self.state.join("store/sandboxes/box")
    }

    /// What the engines know `box` by.
    pub fn box_id(&self) -> String {
        let record = std::fs::read(self.box_folder().join("sandbox.json")).unwrap();
        serde_json::from_slice::<serde_json::Value>(&record).unwrap()["id"].as_str().unwrap().into()
    }

    /// The processes of the host's that work in a sandbox's folder, each with its command line.
    pub fn helpers(&self) -> Vec<(Pid, String)> {
        let sandboxes = self.state.join("store/sandboxes");
        let describe = |entry: std::fs::DirEntry| {
            entry.path().join("cwd").read_link().ok().filter(|it| it.starts_with(&sandboxes))?;
            let command = std::fs::read_to_string(entry.path().join("cmdline")).ok()?;
            Some((
                Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?,
                command.replace('\0', " "),
            ))
        };
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }

    #[track_caller]
    pub fn kill_helper(&self, with_word: &str) {
        let found = self.helpers().into_iter().find(|(_, command)| command.contains(with_word));
        kill_process(found.unwrap().0, Signal::KILL).unwrap();
    }

    /// Breaks the byte stream to the guest, where that can fail by itself.
    pub fn cut_transport(&self) {
        match &self.line {
            Some(line) => line.cut(),
            None if self.setting == Setting::Openshell => self.kill_helper(" -W "),
            None => {}
        }
    }
}

/// Debian's, as installed. One test downloads the pinned one.
fn cloud_kernel() -> PathBuf {
    let files = std::fs::read_dir("/boot").into_iter().flatten().flatten().map(|it| it.path());
    let is_it = |name: &str| name.starts_with("/boot/vmlinuz-") && name.contains("cloud");
    files.filter(|file| is_it(&file.to_string_lossy())).max().unwrap_or_default()
}

impl Deref for Subject {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
