//! The agent's environment.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::Launch;
use crate::layout::HOME;
use crate::name_matches;
use crate::settings::Settings;

/// Variables that make a loader, a shell or Node run other code first, in a hook too.
const RUNS_CODE: &[&str] = &[
    "LD_*",
    "GCONV_PATH",
    "GLIBC_TUNABLES",
    "BASH_ENV",
    "BASH_FUNC_*",
    "ENV",
    "SHELLOPTS",
    "BASHOPTS",
    "CDPATH",
    "GLOBIGNORE",
    "IFS",
    "PS4",
    "ZDOTDIR",
    "NODE_OPTIONS",
    "NODE_PATH",
    "NODE_COMPILE_CACHE",
];

pub fn for_agent(
    launch: &Launch,
    settings: &Settings,
    inherited: impl Iterator<Item = (OsString, OsString)>,
) -> BTreeMap<OsString, OsString> {
    let survives = |name: &OsString| {
        let matches = |pattern: &str| name_matches(pattern, name.as_encoded_bytes());
        let dropped = launch.drop_env.iter().any(|pattern| matches(pattern))
            && !launch.keep_env.iter().any(|pattern| matches(pattern));
        !dropped && !RUNS_CODE.iter().any(|pattern| matches(pattern))
    };
    let mut env: BTreeMap<_, _> = inherited.filter(|(name, _)| survives(name)).collect();

    let inherited_path = env.remove(&OsString::from("PATH")).unwrap_or_default();
    let mut path = OsString::from(&settings.path);
    for folder in std::env::split_paths(&inherited_path).filter(|folder| folder.is_absolute()) {
        if !settings.path.split(':').any(|system| folder.as_os_str() == system) {
            path.push(":");
            path.push(folder);
        }
    }
    env.insert("PATH".into(), path);
    env.insert("HOME".into(), HOME.into());
    // A cache of compiled code would carry one session's changes into the next.
    env.insert("NODE_DISABLE_COMPILE_CACHE".into(), "1".into());
    let fixed = settings
        .proxy_env()
        .into_iter()
        .chain(launch.env.clone())
        .chain(settings.agent_env.clone());
    env.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    env
}
