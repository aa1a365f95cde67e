//! Pins another version of a harness, from a release manifest in Kiro's format.

use std::collections::BTreeMap;

use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;

use super::FetchError;
use super::http::{Call, Http, shown};
use crate::digest::Digest;
use crate::harness::manifest::{
    Address, Architecture, Format, Manifest, Pin, PinnedArchive, Releases,
};
use crate::home::{Home, create_private_dir};
use crate::image::Store;
use crate::image::error::{ImageError, Result};
use crate::image::store::disk;

const MAX_MANIFEST_BYTES: u64 = 4 << 20;

#[derive(Deserialize)]
struct Release {
    version: String,
    packages: Vec<Package>,
}

/// Packages for other systems need not have every field.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    target_triple: Option<String>,
    file_type: String,
    variant: String,
    download: String,
    sha256: String,
}

/// Makes later builds use `version`. The built-in version needs no pin, and removes any other.
pub fn pin(home: &Home, harness: &str, version: &str, note: &dyn Fn(&str)) -> Result<Option<Pin>> {
    let is_version = version.starts_with(|first: char| first.is_ascii_digit())
        && version.chars().all(|next| next.is_ascii_alphanumeric() || ".-+".contains(next));
    if !is_version {
        return Err(FetchError::BadVersion(version.into()).into());
    }
    let releases = Manifest::unpinned(home, harness)?.releases;
    let releases = releases.ok_or_else(|| FetchError::NoReleases(harness.into()))?;
    let file = Pin::file(home, harness);
    if Pin::replaced_version(home, harness, &releases.source)?.as_deref() == Some(version) {
        disk::remove(&file)?;
        return Ok(None);
    }
    let (url, release) = find(&Http::new(note), &releases, version)?;
    let archives = linux_archives(&url, release)?;
    let pin = Pin { format: Format, version: version.into(), source: releases.source, archives };

    let store = Store::open(home)?;
    let _no_removals = store.lock_for_adding(note)?;
    file.parent().map_or(Ok(()), create_private_dir)?;
    store.write(&file, serde_json::to_vec_pretty(&pin)?.as_slice())?;
    Ok(Some(pin))
}

fn find(http: &Http, releases: &Releases, version: &str) -> Result<(Url, Release)> {
    let mut newest = None;
    for template in &releases.urls {
        let Address(url) =
            Address::try_from(template.replace("{version}", version)).map_err(|problem| {
                FetchError::BadAnswer { address: "`releases.urls`:".into(), problem }
            })?;
        let document = match http.document(&Call::get(url.clone()), MAX_MANIFEST_BYTES) {
            // A storage bucket answers 403 for a file that it does not have.
            Err(error)
                if matches!(
                    error.status(),
                    Some(StatusCode::NOT_FOUND | StatusCode::FORBIDDEN)
                ) =>
            {
                continue;
            }
            document => document?,
        };
        let release: Release = serde_json::from_slice(&document)
            .map_err(|error| bad_manifest(&url, format!("is not a release manifest: {error}")))?;
        if release.version == version {
            return Ok((url, release));
        }
        newest = Some(format!("{} describes version {}", shown(&url), release.version));
    }
    Err(FetchError::NoSuchRelease { version: version.into(), newest }.into())
}

fn linux_archives(url: &Url, release: Release) -> Result<BTreeMap<Architecture, PinnedArchive>> {
    let mut archives = BTreeMap::new();
    for package in release.packages {
        let architecture =
            match (package.target_triple.as_deref(), &*package.file_type, &*package.variant) {
                (Some("x86_64-unknown-linux-gnu"), "tarGz", "headless") => Architecture::X86_64,
                (Some("aarch64-unknown-linux-gnu"), "tarGz", "headless") => Architecture::Aarch64,
                _ => continue,
            };
        // A download's path starts at the folder that holds all the versions.
        let address = url.join("..").and_then(|channel| channel.join(&package.download));
        let address =
            address.map_err(|error| error.to_string()).and_then(|url| String::from(url).try_into());
        let address =
            address.map_err(|error| bad_manifest(url, format!("has a bad download: {error}")))?;
        let sha256 = Digest::try_from(package.sha256)
            .map_err(|error| bad_manifest(url, format!("has a bad pin: {error}")))?;
        archives.insert(architecture, PinnedArchive { url: address, sha256 });
    }
    if Architecture::choose(&archives).is_none() {
        let problem = format!("lists no headless tar.gz for {} Linux", std::env::consts::ARCH);
        return Err(bad_manifest(url, problem));
    }
    Ok(archives)
}

fn bad_manifest(url: &Url, problem: String) -> ImageError {
    FetchError::BadAnswer { address: shown(url), problem }.into()
}
