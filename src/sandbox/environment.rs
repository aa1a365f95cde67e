//! The environment of a command in a sandbox. It is built from nothing, not filtered from ours.

use std::collections::BTreeMap;
use std::ffi::OsString;

use launchers::layout::{HOME, PROXY_PORT, USER};

use super::Record;
use super::toolchains::INSTALLED_PROGRAMS;
use crate::image::Base;
use crate::workspace::shield::GIT_CONFIG_FILE;

/// How to draw on the user's terminal, and nothing else.
const PASSED: &[&str] = &["TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "TZ"];
/// Only the host's own system folders are sure to have the user's locale.
const PASSED_ON_HOST_BASE: &[&str] = &["LANG", "LC_ALL", "LC_CTYPE"];
/// Java reads no proxy from the environment, so the scripts that start its build tools pass one on.
const JAVA_OPTIONS: [&str; 3] = ["JAVA_OPTS", "GRADLE_OPTS", "MAVEN_OPTS"];

pub fn for_command(record: &Record) -> Vec<(OsString, OsString)> {
    let mut env: BTreeMap<String, String> = record.resolved.image_env.iter().cloned().collect();
    let image_path = env.remove("PATH").map(|path| format!(":{path}")).unwrap_or_default();
    env.entry("LANG".into()).or_insert_with(|| "C.UTF-8".into());

    let locale = if record.resolved.base == Base::Host { PASSED_ON_HOST_BASE } else { &[] };
    let passed = PASSED.iter().chain(locale);
    env.extend(passed.filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))));

    let toolchains = &record.resolved.toolchains;
    env.extend(toolchains.env.clone());
    let fixed = [
        ("HOME", HOME.into()),
        ("USER", USER.into()),
        ("LOGNAME", USER.into()),
        // A git that was built for another prefix would look elsewhere.
        ("GIT_CONFIG_SYSTEM", GIT_CONFIG_FILE.into()),
        ("PATH", format!("{}{image_path}:{INSTALLED_PROGRAMS}", toolchains.search_path())),
        ("DEFENSECLAW_SANDBOX", record.name.to_string()),
    ];
    env.extend(fixed.map(|(name, value)| (name.into(), value)));
    env.extend(record.settings().proxy_env());
    let java_proxy = ["http", "https"]
        .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={PROXY_PORT}"));
    for name in JAVA_OPTIONS {
        let options = env.entry(name.into()).or_default();
        options.insert_str(0, &(java_proxy.join(" ") + " "));
    }
    env.extend(record.resolved.network.env.clone());
    env.extend(record.options.env.clone());
    env.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
