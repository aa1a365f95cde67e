//! The certificate authorities that the user trusts, a company's own among them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use serde::{Deserialize, Serialize};

use crate::yaml;

/// Where a sandbox has the user's roots and ours, unless the system's own file will do.
pub const BUNDLE: &str = "/etc/defenseclaw/roots.pem";
/// Each runtime has a trust store of its own, and a variable of its own that adds to it.
pub const VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
];
const SYSTEM_FOLDER: &str = "/etc/ssl/certs";
const SYSTEM_FILES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
];
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roots {
    system: Option<PathBuf>,
    /// Files and folders that the user's variables name.
    extra: Vec<PathBuf>,
}

impl Roots {
    pub fn from_env() -> Self {
        let system = SYSTEM_FILES.iter().map(PathBuf::from).find(|file| file.is_file());
        let folders = std::env::var_os("SSL_CERT_DIR").unwrap_or_default();
        let named = VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let named = named.chain(std::env::split_paths(&folders));
        let mut extra: Vec<_> = named.filter_map(|path| std::path::absolute(path).ok()).collect();
        extra.retain(|path| Some(path) != system.as_ref() && path != Path::new(SYSTEM_FOLDER));
        extra.sort();
        extra.dedup();
        Self { system, extra }
    }

    /// The variable from which another process of ours reads the same roots.
    pub fn to_env(&self) -> Option<(&'static str, std::ffi::OsString)> {
        Some(("SSL_CERT_DIR", std::env::join_paths(&self.extra).ok()?))
    }

    /// The system's file, if it has every root and a sandbox on the `host` base sees it.
    pub fn shared_file(&self) -> Option<&str> {
        let file = self.system.as_ref().filter(|_| self.extra.is_empty())?.to_str()?;
        SYSTEM_FILES[..3].contains(&file).then_some(file)
    }

    /// The certificates alone, each once: such a file may hold a private key too.
    pub fn pem(&self) -> String {
        let files = self.system.iter().chain(&self.extra).flat_map(|path| match path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path.clone()],
        });
        let read = |file: PathBuf| yaml::read_text(&file).ok().flatten();
        let texts: Vec<_> = files.filter(|file| file.is_file()).filter_map(read).collect();
        let bodies = texts.iter().flat_map(|text| text.split(BEGIN).skip(1));
        let mut seen = HashSet::new();
        let mut pem = String::new();
        for (body, _) in bodies.filter_map(|rest| rest.split_once(END)) {
            if !body.contains('-') && seen.insert(body) {
                pem.extend([BEGIN, body, END, "\n"]);
            }
        }
        pem
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the alternative, aws-lc, needs a heavier C build")]
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));
    PROVIDER.clone()
}
