//! The package indexes that the user's own tools use. We ship no list of them.
//!
//! Mirrors come from the tools' configuration, which each start reads anyway. The tools'
//! built-in defaults and download hosts take subprocesses and requests, so those are learned once,
//! when a sandbox first wants a host that could be one of them.

mod defaults;
mod downloads;
mod mirrors;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use mirrors::mirrors_in;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use tokio::task::JoinSet;
use url::Url;

use crate::egress::{Allowed, Outbound, Programs, stored};
use crate::home::Home;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Npm,
    Pip,
    Cargo,
    Go,
    Apt,
    /// Its mirrors are admitted, and nothing more is learned.
    Conda,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub tool: Tool,
    /// With no login and no query, either of which may be a secret, and with a final slash.
    pub url: String,
}

impl Index {
    fn new(tool: Tool, written: &str) -> Option<Self> {
        let mut url =
            Url::parse(written.trim()).ok().filter(|it| it.scheme().starts_with("http"))?;
        url.set_username("").and(url.set_password(None)).ok()?;
        url.set_query(None);
        Some(Self { tool, url: format!("{}/", url.as_str().trim_end_matches('/')) })
    }

    /// A company's mirror often has a private address.
    pub fn host(&self) -> Option<Allowed> {
        Allowed::of_url(&Url::parse(&self.url).ok()?)
    }
}

/// A host that `balanced` admits, and why.
#[derive(PartialEq, Serialize)]
pub struct Admitted {
    pub tool: Tool,
    pub host: Allowed,
    pub role: &'static str,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    /// What each tool that has been asked uses by itself.
    defaults: BTreeMap<Tool, Vec<Index>>,
    /// By the URL of the index that leads to them.
    downloads: BTreeMap<String, Vec<Allowed>>,
}

impl Learned {
    /// A file that cannot be read is learned again.
    pub fn read(home: &Home) -> Self {
        stored::read(&path(home)).unwrap_or_default()
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        stored::write(&path(home), self)
    }

    pub fn admitted(&self, mirrors: &[Index]) -> Vec<Admitted> {
        let defaults = self.defaults.values().flatten().map(|index| (index, "default"));
        let mut admitted: Vec<Admitted> = Vec::new();
        for (index, role) in mirrors.iter().map(|index| (index, "configured")).chain(defaults) {
            let downloads = self.downloads.get(&index.url).into_iter().flatten();
            let hosts = index.host().map(|host| (host, role)).into_iter();
            for (host, role) in hosts.chain(downloads.map(|host| (host.clone(), "downloads"))) {
                if !admitted.iter().any(|it| it.tool == index.tool && it.host == host) {
                    admitted.push(Admitted { tool: index.tool, host, role });
                }
            }
        }
        admitted.sort_by_key(|it| it.tool);
        admitted
    }

    /// Asks each tool that is installed and has not answered before.
    pub async fn learn_defaults(&mut self, programs: Programs, outbound: &Arc<Outbound>) {
        let (programs, mut asking) = (Arc::new(programs), JoinSet::new());
        for tool in Tool::iter().filter(|tool| !self.defaults.contains_key(tool)) {
            let programs = programs.clone();
            asking.spawn(async move { Some((tool, defaults::of(tool, &programs).await?)) });
        }
        self.defaults.extend(asking.join_all().await.into_iter().flatten());
        let indexes: Vec<_> = self.defaults.values().flatten().cloned().collect();
        self.learn_downloads(&indexes, outbound).await;
    }

    /// Asks each index that has not answered before where its files are.
    pub async fn learn_downloads(&mut self, indexes: &[Index], outbound: &Arc<Outbound>) {
        let mut asking = JoinSet::new();
        for index in indexes.iter().filter(|it| !self.downloads.contains_key(&it.url)).cloned() {
            let outbound = outbound.clone();
            asking.spawn(async move {
                Some((index.url.clone(), downloads::hosts_of(&index, outbound).await?))
            });
        }
        self.downloads.extend(asking.join_all().await.into_iter().flatten());
    }
}

fn path(home: &Home) -> PathBuf {
    home.store().join("indexes.json")
}
