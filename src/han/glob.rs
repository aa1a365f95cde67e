//! Matches plugins' globs. A stop tries those of every plugin, and nearly all fail by their ending.

pub fn matches(glob: &str, path: &str) -> bool {
    may_end(glob, path) && fast_glob::glob_match(glob, path)
}

/// False only if the glob ends in a plain word, or a choice of such, and the path does not.
fn may_end(glob: &str, path: &str) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric();
    let could_be_last =
        |choice: &[u8]| choice.last().is_none_or(|last| Some(last) == path.as_bytes().last());
    match glob.as_bytes() {
        [b'!', ..] => true,
        // After a backslash, a letter can stand for a control character.
        [.., b'\\', _] => true,
        [.., last] if is_plain(last) => could_be_last(&[*last]),
        [before @ .., b'}'] => {
            let length = before.iter().rev().take_while(|it| is_plain(it) || **it == b',').count();
            match before.split_at(before.len() - length) {
                ([.., b'.', b'{'], choices) => choices.split(|it| *it == b',').any(could_be_last),
                _ => true,
            }
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..Default::default() })]

        #[test]
        fn the_shortcut_changes_no_answer(
            glob in r"!?(\*|\*\*/|[ab.?/]|\[ab\]|\\[.a]|\.?\{[ab*]{0,2}(,[ab]{0,2})?\}){0,3}",
            path in "[ab./]{0,4}",
        ) {
            prop_assume!(fast_glob::validate(&glob).is_ok());
            prop_assert_eq!(super::matches(&glob, &path), fast_glob::glob_match(&glob, &path));
        }
    }
}
