//! Carries a WebSocket, and swaps echoes in what the server sends.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::Echoes;

pub async fn carry(
    inside: impl AsyncRead + AsyncWrite,
    outside: impl AsyncRead + AsyncWrite,
    echoes: Echoes,
) -> io::Result<()> {
    let (mut from_inside, mut to_inside) = tokio::io::split(inside);
    let (mut from_outside, mut to_outside) = tokio::io::split(outside);
    let upload = async {
        tokio::io::copy(&mut from_inside, &mut to_outside).await?;
        to_outside.shutdown().await
    };
    let download = async {
        if echoes.is_empty() {
            tokio::io::copy(&mut from_outside, &mut to_inside).await?;
        } else {
            scrub_frames(BufReader::new(from_outside), &mut to_inside, echoes).await?;
        }
        to_inside.shutdown().await
    };
    tokio::try_join!(upload, download).map(drop)
}

/// Frames are followed so that nothing is held past the end of one. A server's are not masked.
async fn scrub_frames(
    mut from: BufReader<impl AsyncRead + Unpin>,
    to: &mut (impl AsyncWrite + Unpin),
    mut echoes: Echoes,
) -> io::Result<()> {
    echoes.force_equal_lengths();
    while !from.fill_buf().await?.is_empty() {
        let mut output = from.read_u16().await?.to_be_bytes().to_vec();
        let (length_bytes, mut left) = match output[1] & 0x7f {
            126 => (2, from.read_u16().await?.into()),
            127 => (8, from.read_u64().await?),
            length => (0, length.into()),
        };
        output.extend(&left.to_be_bytes()[8 - length_bytes..]);
        while left > 0 {
            let piece = from.fill_buf().await?;
            let length = piece.len().min(usize::try_from(left).unwrap_or(usize::MAX));
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            output.extend(echoes.push(&piece[..length]));
            from.consume(length);
            left -= length as u64;
            if left > 0 {
                to.write_all(&std::mem::take(&mut output)).await?;
            }
        }
        output.extend(echoes.finish());
        to.write_all(&output).await?;
        to.flush().await?;
    }
    Ok(())
}
