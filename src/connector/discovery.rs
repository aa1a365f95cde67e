//! Finds a user's Kiro CLI and Kiro IDE, and their versions. The IDE is never started.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::child;
use super::edit::disk;

/// The first kiro-cli that was checked with `--v3`.
pub const CLI_FLOOR: Version = Version([2, 24, 1]);
/// The first IDE that reads the global hooks file.
pub const IDE_FLOOR: Version = Version([1, 0, 182]);
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Version(pub [u32; 3]);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Platform {
    Linux,
    Macos,
    Windows,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub cli: Option<Program>,
    pub ide: Option<Program>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub version: Option<Version>,
}

pub struct Search {
    pub platform: Platform,
    pub home: PathBuf,
    /// Where machine-wide programs are: `/`, or `%ProgramFiles%`.
    pub system: PathBuf,
    /// Looked in for kiro-cli before the usual folders.
    pub bin_folders: Vec<PathBuf>,
}

impl Platform {
    pub const THIS: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::Macos
    } else {
        Self::Linux
    };
}

impl Search {
    /// On this machine.
    pub fn new(home: &Path, bin_folders: Vec<PathBuf>) -> Self {
        let system = match Platform::THIS {
            Platform::Windows => std::env::var_os("ProgramFiles").unwrap_or_default(),
            _ => "/".into(),
        };
        Self { platform: Platform::THIS, home: home.into(), system: system.into(), bin_folders }
    }

    /// As this user's shell would find it.
    pub fn from_env() -> Self {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        Self::new(&std::env::home_dir().unwrap_or_default(), folders.collect())
    }

    /// Except on Windows it runs `kiro-cli --version`, so the caller must be that user.
    pub fn run(&self) -> Found {
        let cli = self.cli().map(|path| Program { version: self.cli_version(&path), path });
        // Any of them may be the one in use, so the oldest counts.
        let ide = self.ides().min_by_key(|ide| (ide.version.is_none(), ide.version));
        Found { cli, ide }
    }

    pub fn cli(&self) -> Option<PathBuf> {
        let (home, system) = (&self.home, &self.system);
        let mut folders = self.bin_folders.clone();
        if self.platform == Platform::Windows {
            folders.extend([self.local_app_data(), system.clone()].map(|it| it.join("Kiro-Cli")));
            return folders.iter().map(|it| it.join("kiro-cli.exe")).find(|it| it.is_file());
        }
        folders.extend([home.join(".local/bin"), home.join("bin")]);
        folders.extend(["usr/local/bin", "usr/bin", "opt/homebrew/bin"].map(|it| system.join(it)));
        if self.platform == Platform::Macos {
            folders.extend(
                [home, system].map(|it| it.join("Applications/Kiro CLI.app/Contents/MacOS")),
            );
        }
        folders.iter().map(|folder| folder.join("kiro-cli")).find(|it| disk::is_program(it))
    }

    fn cli_version(&self, cli: &Path) -> Option<Version> {
        if self.platform != Platform::Windows {
            let output =
                child::run(Command::new(cli).arg("--version"), Vec::new(), PATIENCE).ok()?;
            return String::from_utf8_lossy(&output.stdout)
                .split_whitespace()
                .find_map(Version::parse);
        }
        // It records no version, but each run leaves a copy of the build under a name that has one.
        let size = cli.metadata().ok()?.len();
        let copies = self.local_app_data().join("Kiro-Cli/run").read_dir().ok()?.flatten();
        let copies = copies.filter(|copy| copy.metadata().is_ok_and(|it| it.len() == size));
        let names = copies.filter_map(|copy| copy.file_name().into_string().ok());
        names
            .filter_map(|it| Version::parse(it.strip_prefix("chat-cli-")?.strip_suffix(".exe")?))
            .max()
    }

    fn ides(&self) -> impl Iterator<Item = Program> {
        let (home, system) = (&self.home, &self.system);
        let folders = match self.platform {
            Platform::Linux => {
                [system.join("usr/share/kiro"), home.join("Kiro"), system.join("opt/Kiro")]
                    .map(|it| it.join("resources/app"))
                    .to_vec()
            }
            Platform::Macos => [home, system]
                .map(|it| it.join("Applications/Kiro.app/Contents/Resources/app"))
                .into(),
            Platform::Windows => [self.local_app_data().join("Programs"), system.clone()]
                .map(|it| it.join("Kiro/resources/app"))
                .into(),
        };
        let files = folders.into_iter().map(|folder| folder.join("product.json"));
        files.filter(|file| file.exists()).map(|path| Program { version: ide_version(&path), path })
    }

    fn local_app_data(&self) -> PathBuf {
        self.home.join("AppData/Local")
    }
}

fn ide_version(product_file: &Path) -> Option<Version> {
    #[derive(Deserialize)]
    struct Product {
        version: Version,
    }
    let bytes = disk::read(product_file).ok()??;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Some(serde_json::from_slice::<Product>(json).ok()?.version)
}

impl Version {
    /// Takes `2.24.1`, with or without a `v` before it and a suffix after it.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.trim_start_matches('v').split(['-', '+']).next()?.split('.');
        let numbers: Vec<u32> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        numbers.try_into().ok().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(formatter, "{major}.{minor}.{patch}")
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a version")
    }
}

impl fmt::Display for Found {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let show = |program: &Option<Program>| match program.as_ref().map(|it| it.version) {
            Some(Some(version)) => version.to_string(),
            Some(None) => "of unknown version".into(),
            None => "not found".into(),
        };
        write!(formatter, "CLI {}, IDE {}", show(&self.cli), show(&self.ide))
    }
}
