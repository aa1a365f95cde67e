//! Swaps a secret back for its stand-in when a server repeats it, without holding a stream up.

use std::io::Write;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use hyper::HeaderMap;
use hyper::body::Frame;
use hyper::header::HeaderValue;
use memchr::memmem;

use crate::egress::problem::{Body, Failure};

/// A shorter value cannot be told from ordinary text, and swapping it would garble every reply.
const MIN_SECRET_BYTES: usize = 8;

/// Each occurrence of `from` replaced, or `None` if there is none.
pub fn replaced(text: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    let (mut result, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(text, from) {
        result.extend([&text[done..at], to].concat());
        done = at + from.len();
    }
    (done > 0).then(|| [&result, &text[done..]].concat())
}

#[derive(Clone, Default)]
pub struct Echoes {
    /// Each spelling of a secret with its stand-in, the longest first.
    pairs: Vec<(Vec<u8>, Vec<u8>)>,
    /// The end of what has arrived, for as long as it could be the start of a secret.
    held: Vec<u8>,
}

impl Echoes {
    /// Watches for the secret as it is, and as a URL or JSON would have it.
    pub fn add(&mut self, secret: &str, stand_in: &str) {
        if secret.len() < MIN_SECRET_BYTES {
            return;
        }
        let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_json = secret.replace('\\', r"\\").replace('"', "\\\"");
        for spelling in [secret.into(), in_url, in_json.replace('/', r"\/"), in_json] {
            if !self.pairs.iter().any(|(known, _)| known == spelling.as_bytes()) {
                self.pairs.push((spelling.into_bytes(), stand_in.into()));
            }
        }
        self.pairs.sort_by_key(|(secret, _)| std::cmp::Reverse(secret.len()));
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn keeps_lengths(&self) -> bool {
        self.pairs.iter().all(|(secret, stand_in)| secret.len() == stand_in.len())
    }

    /// For a stream whose framing has stated lengths already.
    pub fn force_equal_lengths(&mut self) {
        self.pairs.iter_mut().for_each(|(secret, stand_in)| stand_in.resize(secret.len(), b'0'));
    }

    pub fn swap(&self, text: Vec<u8>) -> Vec<u8> {
        self.pairs.iter().fold(text, |text, (from, to)| replaced(&text, from, to).unwrap_or(text))
    }

    pub fn swap_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let swapped = HeaderValue::try_from(self.swap(value.as_bytes().into()));
            *value = swapped.unwrap_or(HeaderValue::from_static(""));
        }
    }

    /// Takes the next piece of a stream, and gives all that can be passed on.
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(piece);
        let mut text = self.swap(text);
        let longest = self.pairs.first().map_or(0, |(secret, _)| secret.len());
        let could_start =
            |&at: &usize| self.pairs.iter().any(|(it, _)| it.starts_with(&text[at..]));
        if let Some(at) = (text.len().saturating_sub(longest)..text.len()).find(could_start) {
            self.held = text.split_off(at);
        }
        text
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
    }
}

/// A reply's body, with its echoes swapped.
pub struct Scrubbed {
    body: Option<Body>,
    echoes: Echoes,
    gzip: Option<MultiGzDecoder<Vec<u8>>>,
    trailers: Option<HeaderMap>,
}

impl Scrubbed {
    pub fn new(body: Body, echoes: Echoes, is_gzip: bool) -> Self {
        let gzip = is_gzip.then(|| MultiGzDecoder::new(Vec::new()));
        Self { body: Some(body), echoes, gzip, trailers: None }
    }

    fn take(&mut self, piece: &[u8]) -> std::io::Result<Vec<u8>> {
        let Some(gzip) = &mut self.gzip else { return Ok(self.echoes.push(piece)) };
        gzip.write_all(piece)?;
        gzip.flush()?;
        Ok(self.echoes.push(&std::mem::take(gzip.get_mut())))
    }
}

impl hyper::body::Body for Scrubbed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        while let Some(body) = &mut self.body {
            let frame = ready!(Pin::new(body).poll_frame(context)).transpose()?;
            let text = match frame.map(Frame::into_data) {
                Some(Ok(piece)) => self.take(&piece)?,
                last => {
                    let mut trailers = last.and_then(|last| last.err()?.into_trailers().ok());
                    trailers.iter_mut().for_each(|trailers| self.echoes.swap_headers(trailers));
                    (self.body, self.trailers) = (None, trailers);
                    self.gzip.as_mut().map(MultiGzDecoder::try_finish).transpose()?;
                    self.echoes.finish()
                }
            };
            if !text.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(text.into()))));
            }
        }
        Poll::Ready(self.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECRET: &str = "abab/abac";

    fn echoes() -> Echoes {
        let mut echoes = Echoes::default();
        echoes.add(SECRET, "STAND-IN");
        echoes
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn where_a_stream_is_cut_changes_nothing(
            words in prop::collection::vec(prop::sample::select(vec![SECRET, "ab", "abab/", "x"]), 0..12),
            size in 1_usize..20,
        ) {
            let (text, mut echoes) = (words.concat(), echoes());
            let mut passed: Vec<_> = text.as_bytes().chunks(size).flat_map(|it| echoes.push(it)).collect();
            passed.extend(echoes.finish());
            prop_assert_eq!(String::from_utf8(passed).unwrap(), text.replace(SECRET, "STAND-IN"));
        }
    }

    #[test]
    fn other_spellings_are_swapped_and_other_text_is_not_held() {
        assert_eq!(echoes().push(br"abab\/abac abab%2Fabac."), b"STAND-IN STAND-IN.");
    }
}
