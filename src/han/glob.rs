//! Matches plugins' globs. A stop tries those of every plugin, and nearly all fail by their ending.

pub fn matches(glob: &str, path: &str) -> bool {
    matcher(glob)(path)
}

pub fn matcher(glob: &str) -> impl Fn(&str) -> bool {
    let endings = endings(glob);
    move |path| {
        let can_end =
            |endings: u128| path.bytes().next_back().is_some_and(|it| endings & bit(it) != 0);
        endings.is_none_or(can_end) && fast_glob::glob_match(glob, path)
    }
}

/// The bytes that a match can end in, if the glob ends in a plain word or a choice of such.
fn endings(glob: &str) -> Option<u128> {
    match glob.as_bytes() {
        // After a backslash, a letter can stand for a control character.
        [b'!', ..] | [.., b'\\', _] => None,
        [.., last] if last.is_ascii_alphanumeric() => Some(bit(*last)),
        [before @ .., b'}'] => {
            let start = before.iter().rposition(|it| !it.is_ascii_alphanumeric() && *it != b',')?;
            let ([.., b'.', b'{'], choices) = before.split_at(start + 1) else { return None };
            let mut choices = choices.split(|it| *it == b',');
            choices.try_fold(0, |endings, choice| Some(endings | bit(*choice.last()?)))
        }
        _ => None,
    }
}

fn bit(byte: u8) -> u128 {
    1 << (byte & 127)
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
