//! Hosts, MCP tools and meta-capabilities.

use super::*;

#[test]
fn hosts_are_compared_in_one_spelling() {
    denying("web_fetch", "Example.com")
        .denies("web_fetch", &["https://EXAMPLE.com.:8443/a", "example.com/a", "example.com:80"])
        .denies(
            "web_fetch",
            &["http://a@ex%61mple.com", "https:example.com", "http://example.com\\@a"],
        )
        .denies("web_fetch", &["https://[", "example.com/?to=https://a.org"])
        .allows("web_fetch", &["https://a.example.com", "https://example.com@a.org"]);
    denying("web_fetch", "*.bücher.example")
        .denies("web_fetch", &["https://a.xn--bcher-kva.example"]);
    denying("web_fetch", "127.0.0.1")
        .denies("web_fetch", &["http://2130706433", "http://0x7f.1", "http://[::ffff:127.0.0.1]"]);
    denying("web_fetch", "a.org:8080")
        .denies("web_fetch", &["http://a.org:8080"])
        .allows("web_fetch", &["a.org"]);
    denying("fs_read", "/etc/**").denies("web_fetch", &["file:///%65tc/passwd"]);
}

#[test]
fn only_the_star_is_special_outside_paths() {
    denying("shell", "ls [a]?*")
        .denies("shell", &["ls '[a]?b'"])
        .allows("shell", &["ls ab", "LS '[a]?'"]);
}

#[test]
fn mcp_names_match_whether_or_not_the_agent_joins_them() {
    denying("mcp", "My-Git/delete_*")
        .denies("mcp", &["My-Git/delete_repo", "@My-Git/delete_repo", "my_git_delete_repo"])
        .allows("mcp", &["My-Git/list", "my_git_list", "other/delete_repo"]);
    denying("mcp", "@git").denies("mcp", &["git/log"]).allows("mcp", &["github/log"]);
    denying("mcp", "my.docs/page.delete").denies("mcp", &["my_docs/page_delete"]);
}

#[test]
fn meta_capabilities_cover_their_members() {
    let tools = ["shell", "web_fetch", "web_search", "subagent", "skill", "power", "unknown_tool"];
    for (group, covers_tools, covers_mcp) in
        [("all", true, true), ("builtin", true, false), ("filesystem", false, false)]
    {
        let policy = policy(&format!("{{capability: {group}, effect: deny}}"));
        let denies = |capability| policy.check(capability, "a").effect == Effect::Deny;
        assert!(denies("fs_read") && denies("fs_write") && !denies("sandbox_network"), "{group}");
        assert_eq!((tools.map(denies), denies("mcp")), ([covers_tools; 7], covers_mcp), "{group}");
        assert_eq!(policy.judge(&Action::Prompt { text: "a".into() }, None).effect, Effect::Allow);
    }
}

#[test]
fn a_network_deny_wins_over_an_earlier_allow() {
    policy(
        "{capability: sandbox_network, match: ['*.a.org'], effect: allow},
         {capability: sandbox_network, match: [b.a.org], effect: deny}",
    )
    .denies("sandbox_network", &["B.a.org:443"])
    .allows("sandbox_network", &["c.a.org:443"]);
}
