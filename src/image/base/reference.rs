//! The name of an image in a registry, read the way Docker reads it.

use std::fmt;

use serde::Deserialize;
use url::Url;

use super::BaseError;
use crate::digest::Digest;

const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`, with Docker's defaults filled in.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    pub const DOCKER_HUB: &str = "docker.io";

    fn parse(text: &str) -> Option<Self> {
        let (text, digest) = match text.split_once("@sha256:") {
            Some((rest, digits)) => (rest, Some(Digest::try_from(digits.to_owned()).ok()?)),
            None => (text, None),
        };
        let (name, tag) = match text.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (text, digest.is_none().then_some("latest")),
        };
        let (registry, repository) = match name.split_once('/') {
            Some(("index.docker.io", rest)) => (Self::DOCKER_HUB, rest),
            Some((first, rest)) if names_registry(first) => (first, rest),
            _ => (Self::DOCKER_HUB, name),
        };
        let is_official = registry == Self::DOCKER_HUB && !repository.contains('/');
        let repository = format!("{}{repository}", if is_official { "library/" } else { "" });
        let is_valid = repository.len() <= MAX_NAME_BYTES
            && is_host(registry)
            && repository.split('/').all(is_path_part)
            && tag.is_none_or(is_tag);
        is_valid.then(|| Self {
            registry: registry.into(),
            repository,
            tag: tag.map(String::from),
            digest,
        })
    }
}

/// No part of a repository's name has capitals.
fn names_registry(first: &str) -> bool {
    first == "localhost" || first.contains(|it: char| ".:".contains(it) || it.is_ascii_uppercase())
}

fn is_host(text: &str) -> bool {
    text.chars().all(|next| next.is_ascii_alphanumeric() || ".-:[]".contains(next))
        && !text.starts_with('.')
        && Url::parse(&format!("https://{text}/")).is_ok()
}

fn is_path_part(text: &str) -> bool {
    let is_letter = |next: char| next.is_ascii_lowercase() || next.is_ascii_digit();
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|next| is_letter(next) || "._-".contains(next))
}

fn is_tag(text: &str) -> bool {
    let is_letter = |next: char| next.is_ascii_alphanumeric() || next == '_';
    text.len() <= MAX_TAG_BYTES
        && text.starts_with(is_letter)
        && text.chars().all(|next| is_letter(next) || ".-".contains(next))
}

impl TryFrom<String> for Reference {
    type Error = BaseError;

    fn try_from(text: String) -> Result<Self, BaseError> {
        Self::parse(&text).ok_or(BaseError::Invalid(text))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(formatter, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(formatter, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn dockers_defaults_are_filled_in() {
        let pinned = format!("docker.io/library/a@sha256:{}", "0".repeat(64));
        let cases = [
            ("debian", "docker.io/library/debian:latest"),
            ("index.docker.io/team/a:1", "docker.io/team/a:1"),
            ("Mirror/a", "Mirror/a:latest"),
            ("localhost/a", "localhost/a:latest"),
            ("[::1]:5000/a/b:v_1", "[::1]:5000/a/b:v_1"),
            (&pinned["docker.io/library/".len()..], &pinned),
        ];
        for (typed, meant) in cases {
            assert_eq!(Reference::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_name_cannot_steer_the_address() {
        for typed in ["", "a/../b", "a.test/b?c", "u@a.test/b", "a:", "a:../b", "a@sha256:0", "A"] {
            assert_eq!(Reference::parse(typed), None, "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_is_shown_reads_back_the_same(typed in "(a|b1|docker.io|localhost|é|[:/.@_-]){0,8}") {
            if let Some(reference) = Reference::parse(&typed) {
                prop_assert_eq!(Reference::parse(&reference.to_string()), Some(reference));
            }
        }
    }
}
