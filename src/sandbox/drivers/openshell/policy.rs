//! The policy that OpenShell is given, and the check of the one that it applies.

use std::collections::{BTreeMap, BTreeSet};

use launchers::layout::{GENERATED_DIR, HOME};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::image::Image;
use crate::sandbox::drivers::error::{DriverError, Result};
use crate::yaml;

/// The image's folders of these names are the engine's, or are named below.
const NOT_THE_IMAGES: [&str; 6] = ["/dev", "/proc", "/run", "/sys", "/tmp", HOME];
const READABLE: [&str; 3] = ["/proc", "/dev/urandom", "/dev/random"];
/// Without `/dev/pts` no terminal can be opened.
const WRITABLE: [&str; 7] =
    ["/tmp", "/dev/null", "/dev/zero", "/dev/tty", "/dev/pts", "/dev/shm", GENERATED_DIR];

#[derive(Deserialize)]
struct Effective {
    /// It shows that this is a policy, and no message in place of one.
    #[serde(rename = "version")]
    _version: u32,
    network_policies: Option<BTreeMap<String, IgnoredAny>>,
}

/// With no network rule, nothing gets out. It is JSON, which is YAML too.
pub fn generate(image: &Image) -> std::io::Result<String> {
    // What is not listed cannot be read, and what is listed must exist.
    let mut readable = BTreeSet::from(READABLE.map(String::from));
    for layer in &image.layers {
        for entry in fs_err::read_dir(layer)? {
            let entry = entry?;
            let path = format!("/{}", entry.file_name().to_string_lossy());
            if !entry.file_type()?.is_symlink() && !NOT_THE_IMAGES.contains(&path.as_str()) {
                readable.insert(path);
            }
        }
    }
    let has_var_tmp = image.layers.iter().any(|layer| layer.join("var/tmp").is_dir());
    let writable: Vec<_> = WRITABLE.into_iter().chain(has_var_tmp.then_some("/var/tmp")).collect();
    let policy = json!({
        "version": 1,
        "filesystem_policy": { "include_workdir": true, "read_only": readable, "read_write": writable },
        "landlock": { "compatibility": "hard_requirement" },
    });
    Ok(format!("{policy:#}\n"))
}

/// A gateway's global policy replaces ours, and providers add to it.
pub fn ensure_no_network(effective: &[u8]) -> Result<()> {
    let parsed = yaml::parse("OpenShell's policy", &String::from_utf8_lossy(effective));
    let effective: Effective = parsed.map_err(std::io::Error::other)?;
    let rules: Vec<_> =
        effective.network_policies.into_iter().flatten().map(|rule| rule.0).collect();
    match rules.is_empty() {
        true => Ok(()),
        false => Err(DriverError::HasNetwork(format!("it has the rules {}", rules.join(", ")))),
    }
}

/// Before 0.1, every sandbox reaches the gateway's model at `inference.local`, with no rule for it.
pub fn ensure_no_inference(routes: &[u8]) -> Result<()> {
    let routes = String::from_utf8_lossy(routes);
    // The second route is for the platform alone.
    match routes.split("System inference").next().is_some_and(|it| it.contains("Not configured")) {
        true => Ok(()),
        false => Err(DriverError::HasNetwork("the gateway has a route for inference.local".into())),
    }
}
