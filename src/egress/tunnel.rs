//! Carries an admitted tunnel: untouched, unless a credential is bound to its host.

use std::io::{self, Cursor};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;

use super::dial::Outside;
use super::link::Link;
use super::opening::Opening;
use super::{intercept, splice};

/// `early` is what the client sent without waiting for our reply.
pub async fn carry(mut inside: TcpStream, mut early: Vec<u8>, mut outside: Outside) {
    let link = outside.link.clone();
    let (network, destination) = (&link.network, link.destination());
    let is_bound = network.confided().is_ok_and(|it| it.vault.concerns(destination));
    // The user's own server answers to any name.
    let mut is_checked = network.setup.allow_list.is_host_port(destination);

    if is_bound {
        let mut opening = Err(io::ErrorKind::TimedOut.into());
        link.run(async { opening = inspect(&mut inside.split().0, &mut early, &link).await }).await;
        match opening {
            Ok(opening @ (Opening::Tls { .. } | Opening::Http { .. })) => {
                let (reader, writer) = inside.into_split();
                let inside = tokio::io::join(Cursor::new(early).chain(reader), writer);
                drop(link);
                return Box::pin(intercept::serve(inside, opening, outside)).await;
            }
            // Tokens must not come in by a protocol that we cannot read.
            Ok(_) if network.confided().is_ok_and(|it| it.vault.issues_logins(destination)) => {
                let refusal = Opening::Malformed.agrees_with(destination);
                return drop(refusal.map_err(|why| network.refuse(destination, "CONNECT", why)));
            }
            Ok(_) => is_checked = true,
            Err(_) => return,
        }
    }

    let (mut from_inside, to_inside) = inside.split();
    let (from_outside, mut to_outside) = outside.stream.split();
    let upload = async {
        if !is_checked {
            inspect(&mut from_inside, &mut early, &link).await?;
        }
        link.clear_upload(early.len() as u64).await.map_err(io::Error::other)?;
        link.count_sent(early.len());
        to_outside.write_all(&std::mem::take(&mut early)).await?;
        splice::upload(from_inside.as_ref(), to_outside.as_ref(), &link).await
    };
    // Meanwhile, because some servers speak first.
    let download = splice::download(from_outside.as_ref(), to_inside.as_ref(), &link);
    link.run(async { tokio::try_join!(upload, download) }).await;
}

async fn inspect(from: &mut ReadHalf<'_>, bytes: &mut Vec<u8>, link: &Link) -> io::Result<Opening> {
    let (network, destination) = (&link.network, link.destination());
    let opening = Opening::read(from, bytes, destination.port).await?;
    if let Err(refusal) = opening.agrees_with(destination) {
        network.tell_agent(&network.refuse(destination, "CONNECT", refusal));
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(opening)
}
