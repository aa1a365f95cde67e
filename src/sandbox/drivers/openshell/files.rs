//! The generated files. OpenShell mounts none, so the guest writes them where it may.

use std::io;
use std::path::{Path, PathBuf};

use launchers::layout::{COPIES_DIR, GENERATED_DIR};

use crate::sandbox::drivers::{Room, generated};
use crate::sandbox::toolchains::Toolchains;

type Variable = (&'static str, &'static str);

const MAVEN: Variable = ("MAVEN_ARGS", "--global-settings /etc/defenseclaw/toolchains/maven.xml");
const XDG: Variable = ("XDG_CONFIG_DIRS", "/etc/defenseclaw/xdg:/etc/xdg");
const CONDARC: &str = "/etc/defenseclaw/toolchains/.condarc";
/// A file's usual place, another that its program reads, and the variable which makes it do so.
const PLACES: [(&str, &str, Option<Variable>); 6] = [
    ("/etc/pip.conf", "/etc/defenseclaw/xdg/pip/pip.conf", Some(XDG)),
    ("/etc/uv/uv.toml", "/etc/defenseclaw/xdg/uv/uv.toml", Some(XDG)),
    ("/etc/conda/.condarc", CONDARC, Some(("CONDARC", CONDARC))),
    ("/etc/maven/settings.xml", "/etc/defenseclaw/toolchains/maven.xml", Some(MAVEN)),
    // These two look in every folder above the project.
    ("/.cargo/config.toml", "/sandbox/work/.cargo/config.toml", None),
    ("/.yarnrc.yml", "/sandbox/work/.yarnrc.yml", None),
];

pub fn relocate(mut toolchains: Toolchains) -> Toolchains {
    for (usual, other, variable) in PLACES {
        if let Some(contents) = toolchains.files.remove(Path::new(usual)) {
            toolchains.files.insert(other.into(), contents);
            toolchains.env.extend(variable.map(|(name, value)| (name.into(), value.into())));
        }
    }
    toolchains
}

pub fn writable(room: &Room) -> io::Result<Vec<(PathBuf, String)>> {
    let (mut files, project) = (generated::unmounted(room)?, room.record.workdir());
    let has_place = |path: &Path| {
        path.starts_with(GENERATED_DIR)
            || path.starts_with(COPIES_DIR) && !path.starts_with(&project)
    };
    let left_out = files.extract_if(.., |(path, _)| !has_place(path));
    let left_out: Vec<_> = left_out.map(|(path, _)| path.display().to_string()).collect();
    if !left_out.is_empty() {
        let names = left_out.join(", ");
        (room.note)(&format!("warning: OpenShell cannot be given your settings in {names}"));
    }
    Ok(files)
}
