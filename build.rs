//! Builds the guest as a static binary, and our tables as JSON, for the host binary to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

const GUEST: &str = "defenseclaw-launchers";
/// Names a guest that was built elsewhere, to embed in place of a new one.
const PREBUILT: &str = "DEFENSECLAW_GUEST";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=launchers/src");
    println!("cargo::rerun-if-changed=launchers/Cargo.toml");
    println!("cargo::rerun-if-changed=Cargo.lock");

    // Sandboxes do not run there.
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        return Ok(());
    }
    convert_tables()?;
    let is_linux = env::var("CARGO_CFG_TARGET_OS")? == "linux";
    if is_linux && env::var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        // The unwinder, linked in, is one shared library fewer for every hook to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    // A sandbox is Linux on any host. Rust brings all that it needs to link for musl.
    let target = match is_linux {
        true => env::var("TARGET")?,
        false => format!("{}-unknown-linux-musl", env::var("CARGO_CFG_TARGET_ARCH")?),
    };
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    if let Some(guest) = env::var_os(PREBUILT) {
        return embed(guest.as_ref());
    }
    // A folder of its own, because the outer build holds the lock on the usual one.
    let target_dir = PathBuf::from(env::var("OUT_DIR")?).join("guest");

    // The guest is part of every image, so a local path in it would change the image's digest.
    let mut flags = vec!["-Ctarget-feature=+crt-static".to_owned()];
    flags.extend((!is_linux).then(|| "-Clinker=rust-lld".to_owned()));
    if let Some(cargo_home) = env::var_os("CARGO_HOME") {
        let sources = PathBuf::from(cargo_home).join("registry/src");
        for index in fs::read_dir(sources).into_iter().flatten().flatten() {
            flags.push(format!("--remap-path-prefix={}=crates", index.path().display()));
        }
    }

    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", GUEST, "--profile", "guest"])
        // Without an explicit target, the static flag would also reach procedural macros.
        .args(["--target", &target])
        .arg("--target-dir")
        .arg(&target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        // Clippy sets this, and would check the guest where we need it built.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err(format!("building the guest failed: {status}").into());
    }

    embed(&target_dir.join(target).join("guest").join(GUEST))
}

fn convert_tables() -> Result<(), Box<dyn Error>> {
    for folder in ["base", "workspace"] {
        let from = Path::new("manifests").join(folder);
        let to = PathBuf::from(env::var("OUT_DIR")?).join(folder);
        println!("cargo::rerun-if-changed={}", from.display());
        fs::create_dir_all(&to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|it| it == "yaml") {
                let table: serde_json::Value = serde_saphyr::from_slice(&fs::read(entry.path())?)?;
                fs::write(
                    to.join(entry.file_name()).with_added_extension("json"),
                    table.to_string(),
                )?;
            }
        }
    }
    Ok(())
}

fn embed(guest: &Path) -> Result<(), Box<dyn Error>> {
    let digest = hex::encode(Sha256::digest(fs::read(guest)?));
    println!("cargo::rustc-env=DEFENSECLAW_GUEST_PATH={}", guest.display());
    println!("cargo::rustc-env=DEFENSECLAW_GUEST_SHA256={digest}");
    Ok(())
}
