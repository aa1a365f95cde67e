//! The kinds of public host that even the `open` pack refuses.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use url::Host;

use crate::yaml;

static KINDS: LazyLock<BTreeMap<String, Vec<String>>> = LazyLock::new(|| {
    let text = include_str!("../../manifests/network/blocked.yaml");
    yaml::parse("blocked.yaml", text).unwrap_or_default()
});

/// What the host is, such as "a paste site", if it is listed.
pub fn kind_of(host: &Host) -> Option<&'static str> {
    let Host::Domain(name) = host else { return None };
    let covers = |listed: &String| {
        name.strip_suffix(listed).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    KINDS.iter().find(|(_, names)| names.iter().any(covers)).map(|(kind, _)| kind.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_covers_itself_and_those_below_it() {
        let kind = |name: &str| kind_of(&Host::Domain(name.into()));
        assert_eq!(kind("pastebin.com"), Some("a paste site"));
        assert_eq!(kind("a.b.trycloudflare.com"), Some("a tunnel"));
        assert_eq!(kind("profile.io"), None);
    }
}
