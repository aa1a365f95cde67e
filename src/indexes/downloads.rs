//! Asks an index about one well-known package, to see which hosts serve its files.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Client, Proxy, redirect};
use serde_json::Value;
use url::Url;

use super::{Index, Tool};
use crate::egress::{Allowed, Outbound};

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_PAGE_BYTES: usize = 1 << 20;

/// `None` if the index could not be asked.
pub async fn hosts_of(index: &Index, outbound: Arc<Outbound>) -> Option<Vec<Allowed>> {
    let base = Url::parse(&index.url).ok()?;
    let page = match index.tool {
        Tool::Npm => "npm/latest",
        Tool::Pip => "pip/",
        Tool::Cargo => "config.json",
        Tool::Go => "golang.org/x/text/@v/v0.14.0.zip",
        Tool::Apt | Tool::Conda => return Some(Vec::new()),
    };
    let (client, page) = (client(outbound)?, base.join(page).ok()?);
    let field = |text: String, pointer| {
        Some(serde_json::from_str::<Value>(&text).ok()?.pointer(pointer)?.as_str()?.to_owned())
    };
    let link = match index.tool {
        Tool::Npm => field(read(&client, &page, "application/json").await?, "/dist/tarball"),
        Tool::Cargo => field(read(&client, &page, "application/json").await?, "/dl"),
        Tool::Pip => {
            let html = read(&client, &page, "text/html").await?;
            html.split("<a ")
                .nth(1)
                .and_then(|tag| tag.split("href=\"").nth(1)?.split('"').next())
                .map(Into::into)
        }
        _ => Some(page.to_string()),
    };
    let Some(file) = link.and_then(|link| page.join(&link).ok()) else { return Some(Vec::new()) };

    // Large files are often one redirect further. Cargo's link is only the start of an address.
    let mut urls = vec![file.clone()];
    if index.tool != Tool::Cargo {
        match client.head(file.clone()).send().await {
            Ok(reply) => {
                let location = reply.headers().get(LOCATION).and_then(|it| it.to_str().ok());
                urls.extend(location.and_then(|location| file.join(location).ok()));
            }
            Err(_) if index.tool == Tool::Go => return None,
            Err(_) => {}
        }
    }
    // An index on the internet has no say about this machine or its network.
    let is_private = |host: &Allowed| !host.example().may_be_public();
    let may_be_private = index.host().as_ref().is_some_and(is_private);
    let hosts = urls.iter().filter_map(Allowed::of_url);
    Some(hosts.filter(|host| may_be_private || !is_private(host)).collect())
}

async fn read(client: &Client, url: &Url, kind: &str) -> Option<String> {
    let reply = client.get(url.clone()).header(ACCEPT, kind).send().await.ok();
    let mut reply = reply.filter(|reply| !reply.status().is_server_error())?;
    let mut page = Vec::new();
    while reply.status().is_success()
        && page.len() < MAX_PAGE_BYTES
        && let Some(chunk) = reply.chunk().await.ok()?
    {
        page.extend(chunk);
    }
    Some(String::from_utf8_lossy(&page).into())
}

fn client(outbound: Arc<Outbound>) -> Option<Client> {
    let tls = Arc::unwrap_or_clone(outbound.tls(Vec::new()).ok()?);
    let builder = Client::builder().tls_backend_preconfigured(tls).timeout(PATIENCE);
    let builder = builder.user_agent(concat!("defenseclaw/", env!("CARGO_PKG_VERSION")));
    let proxy = Proxy::custom(move |url| outbound.proxy_url_for(url));
    builder.redirect(redirect::Policy::none()).proxy(proxy).build().ok()
}
