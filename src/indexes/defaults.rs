//! Asks a tool which indexes it uses when nothing is configured.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::Command;

use super::{Index, Tool};
use crate::egress::Programs;

const PATIENCE: Duration = Duration::from_secs(20);
const CARGO_MANIFEST: &str = "[package]\nname = \"probe\"\nversion = \"0.0.0\"\n\
    [lib]\npath = \"lib.rs\"\n[dependencies]\nlibc = \"0.2\"\n[workspace]\n";

/// `None` if the tool is missing or did not say.
pub async fn of(tool: Tool, programs: &Programs) -> Option<Vec<Index>> {
    let urls = tokio::time::timeout(PATIENCE, urls(tool, programs)).await.ok()??;
    let mut indexes: Vec<_> = urls.iter().filter_map(|url| Index::new(tool, url)).collect();
    indexes.dedup_by_key(|index| index.host());
    Some(indexes)
}

async fn urls(tool: Tool, programs: &Programs) -> Option<Vec<String>> {
    let words = |text: String| text.split([',', '|', '\n']).map(String::from).collect::<Vec<_>>();
    Some(match tool {
        Tool::Npm => {
            // npm refuses one file for both.
            let args = "config get registry --userconfig=/dev/null --globalconfig=/dev/null/none";
            words(output(programs.command("npm")?.args(args.split(' '))).await?)
        }
        Tool::Pip => {
            let mut pip = programs.command("pip3").or_else(|| programs.command("pip"))?;
            pip.args(["install", "--help"])
                .env("PIP_CONFIG_FILE", "/dev/null")
                .env("COLUMNS", "999");
            let help = output(&mut pip).await?;
            let (_, option) = help.split_once("--index-url <url>")?;
            vec![option.split([' ', '\n', ')']).find(|word| word.contains("://"))?.into()]
        }
        Tool::Go => {
            let mut go = programs.command("go")?;
            let text = output(go.args(["env", "GOPROXY", "GOSUMDB"]).env("GOENV", "off")).await?;
            let (proxies, checksums) = text.split_once('\n')?;
            let checksums = checksums.contains('.').then(|| format!("https://{checksums}"));
            words(proxies.into()).into_iter().chain(checksums).collect()
        }
        Tool::Apt => {
            let listing =
                output(programs.command("apt-get")?.args(["update", "--print-uris"])).await?;
            let origin =
                |line: &str| url::Url::parse(line.split('\'').nth(1)?).ok()?.join("/").ok();
            listing.lines().filter_map(origin).map(String::from).collect()
        }
        Tool::Conda => Vec::new(),
        Tool::Cargo => vec![watch_cargo(programs.command("cargo")?).await?],
    })
}

async fn output(command: &mut Command) -> Option<String> {
    let output = command.output().await.ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

/// Cargo prints its default nowhere, so it gets a proxy that notes the first request and refuses it.
async fn watch_cargo(mut cargo: Command) -> Option<String> {
    let folder = tempfile::tempdir().ok()?;
    let manifest = folder.path().join("Cargo.toml");
    std::fs::write(&manifest, CARGO_MANIFEST).ok()?;
    let proxy = TcpListener::bind("127.0.0.1:0").await.ok()?;
    cargo.args(["generate-lockfile", "--manifest-path"]).arg(manifest);
    cargo.env("CARGO_HOME", folder.path()).env("CARGO_NET_RETRY", "0");
    cargo.env("CARGO_HTTP_PROXY", format!("http://{}", proxy.local_addr().ok()?));
    cargo.env("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse").env("RUSTUP_AUTO_INSTALL", "0");

    let mut line = String::new();
    let listen = async {
        let mut client = BufReader::new(proxy.accept().await?.0);
        client.read_line(&mut line).await?;
        client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await?;
        drop(client);
        std::future::pending::<std::io::Result<()>>().await
    };
    let ended = tokio::select! {
        ended = cargo.output() => ended.ok()?,
        _ = listen => return None,
    };
    // An old cargo clones its index from a host that serves much more than packages.
    let is_sparse = String::from_utf8_lossy(&ended.stderr).contains("config.json");
    let authority = line.strip_prefix("CONNECT ")?.split(' ').next()?;
    is_sparse.then(|| format!("https://{authority}"))
}
