//! Finds the user's mirrors in the settings that are copied into a sandbox.
//!
//! Those come from the user's own files, never a project's, and have lost their logins.

use super::{Index, Tool};

/// What the name of a settings file or a variable says about its tool. The first match counts.
const HINTS: [(&str, Tool); 7] = [
    ("npm", Tool::Npm),
    ("yarn", Tool::Npm),
    ("pip", Tool::Pip),
    ("uv", Tool::Pip),
    ("cargo", Tool::Cargo),
    ("conda", Tool::Conda),
    ("go", Tool::Go),
];

/// `name` is the variable's or the file's.
pub fn mirrors_in(name: &str, text: &str) -> Vec<Index> {
    let name = name.to_lowercase();
    let Some(&(_, tool)) = HINTS.iter().find(|(hint, _)| name.contains(hint)) else {
        return Vec::new();
    };
    // Cargo's aliases are copied too, and an address in one of them is no index.
    let counts = |line: &&str| {
        tool != Tool::Cargo || ["registry =", "index ="].iter().any(|key| line.starts_with(key))
    };
    let is_separator = |character: char| character.is_whitespace() || "\"',|=".contains(character);
    let words = text.lines().filter(counts).flat_map(|line| line.split(is_separator));
    words.filter_map(|word| Index::new(tool, word.trim_start_matches("sparse+"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_of_an_index_is_found_and_no_other() {
        let urls =
            |name, text| mirrors_in(name, text).into_iter().map(|it| it.url).collect::<Vec<_>>();
        assert_eq!(urls("GOPROXY", "https://a/x,http://b|direct"), ["https://a/x/", "http://b/"]);
        let cargo = "[alias]\ni = \"install --git https://a\"\n[source.m]\nregistry = \"sparse+https://b/\"";
        assert_eq!(urls("/.cargo/config.toml", cargo), ["https://b/"]);
        assert_eq!(urls("/etc/gitconfig", "url = https://a"), [""; 0]);
    }
}
