//! One message on a byte stream: a little-endian length, then the message in postcard's encoding.

use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const HEADER_BYTES: usize = 4;
/// Above the longest command line and environment that Linux accepts by default.
pub const MAX_BYTES: usize = 8 << 20;

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    with_header(postcard::to_extend(message, vec![0; HEADER_BYTES]).map_err(invalid)?, 0)
}

/// The start of the frame of a message that ends in `length` bytes, which can then follow uncopied.
pub fn encode_head<T: Serialize>(message: fn(Vec<u8>) -> T, length: usize) -> io::Result<Vec<u8>> {
    let mut head = encode(&message(Vec::new()))?;
    // It ends in the length of nothing.
    head.pop();
    with_header(postcard::to_extend(&length, head).map_err(invalid)?, length)
}

fn with_header(mut frame: Vec<u8>, following: usize) -> io::Result<Vec<u8>> {
    let length = u32::try_from(frame.len() - HEADER_BYTES + following).map_err(invalid)?;
    frame[..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// The length that `header` announces, unless it is past `limit`.
pub fn body_length(header: [u8; HEADER_BYTES], limit: usize) -> io::Result<usize> {
    match u32::from_le_bytes(header) as usize {
        length if length <= limit => Ok(length),
        length => Err(invalid(format!("a message of {length} bytes is past the limit of {limit}"))),
    }
}

pub fn decode<'a, T: Deserialize<'a>>(body: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(invalid)
}

pub fn write(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?)
}

pub fn read<T: DeserializeOwned>(mut stream: impl Read) -> io::Result<T> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header, MAX_BYTES)?];
    stream.read_exact(&mut body)?;
    decode(&body)
}

fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::Reply;

    #[test]
    fn an_oversized_length_is_refused_before_its_body_is_read() {
        let error = read::<Reply>(&[0xff; 4][..]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_whole_frame_is_read_back(data: Vec<u8>, cut: prop::sample::Index) {
            let frame = encode(&Reply::Stdout(data.clone())).unwrap();
            prop_assert!(matches!(read(&frame[..]), Ok(Reply::Stdout(read)) if read == data));
            prop_assert!(read::<Reply>(&frame[..cut.index(frame.len())]).is_err());
        }

        #[test]
        fn a_head_and_its_bytes_are_the_frame(length in 0..40_000_usize) {
            let data = vec![7; length];
            let frame = [encode_head(Reply::Stderr, length).unwrap(), data.clone()].concat();
            prop_assert!(frame == encode(&Reply::Stderr(data)).unwrap());
        }
    }
}
