//! Reads and writes the wire's frames without blocking.

use std::io;

use launchers::wire::frame;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The length of the next frame, unless it is past `limit`.
pub(super) async fn read_length(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> io::Result<usize> {
    let mut header = [0; frame::HEADER_BYTES];
    stream.read_exact(&mut header).await?;
    frame::body_length(header, limit)
}

pub(super) async fn read_body(
    stream: &mut (impl AsyncRead + Unpin),
    length: usize,
) -> io::Result<Vec<u8>> {
    let mut body = vec![0; length];
    stream.read_exact(&mut body).await?;
    Ok(body)
}

pub(super) async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&frame::encode(message)?).await
}
