//! Setup followed by removal gives arbitrary files back unchanged.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;

/// A text to put between two tokens.
pub type Gap = BoxedStrategy<String>;

pub fn spaces() -> Gap {
    select(&["", "", " ", "\n", "\n  ", "\r\n\t", " \n\n    "][..]).prop_map(String::from).boxed()
}

/// A list or object of these members, with any spacing. `last` may follow the last member.
pub fn enclosed(
    [open, close]: [char; 2],
    members: impl Strategy<Value = Vec<String>> + 'static,
    gap: &Gap,
    last: &'static [&'static str],
) -> BoxedStrategy<String> {
    let gaps = prop::collection::vec(gap.clone(), 16);
    let write = move |(members, gaps, last): (Vec<String>, Vec<String>, &str)| {
        let mut gaps = gaps.iter().cycle();
        let mut gap = || gaps.next().unwrap();
        let spaced: Vec<_> = members.iter().map(|it| format!("{}{it}{}", gap(), gap())).collect();
        let last = if members.is_empty() { "" } else { last };
        format!("{open}{}{last}{}{close}", spaced.join(","), gap())
    };
    (members, gaps, select(last)).prop_map(write).boxed()
}

/// Some of these keys, in any order.
pub fn members(fields: Vec<(&'static str, BoxedStrategy<String>)>) -> BoxedStrategy<Vec<String>> {
    let member = |(key, value): (&'static str, BoxedStrategy<String>)| {
        prop::option::weighted(0.7, value.prop_map(move |value| format!("\"{key}\": {value}")))
    };
    let chosen = fields.into_iter().map(member).collect::<Vec<_>>();
    chosen.prop_map(|all| all.into_iter().flatten().collect::<Vec<_>>()).prop_shuffle().boxed()
}

pub fn one_of(texts: &'static [&'static str]) -> BoxedStrategy<String> {
    select(texts).prop_map(String::from).boxed()
}

pub fn foreign() -> BoxedStrategy<String> {
    let text = any::<String>().prop_map(|text| json!(text).to_string());
    prop_oneof![text, one_of(&["1.50", "-0e0", "null", r#""\u00e9\/""#, "[ ]", r#"{"hooks":[]}"#])]
        .boxed()
}

/// As it may be saved, or missing, or blank.
pub fn saved(text: BoxedStrategy<String>, gap: &Gap) -> BoxedStrategy<Option<String>> {
    let body = prop_oneof![9 => text, 1 => Just(String::new())];
    let file = (one_of(&["", "", "\u{feff}"]), gap.clone(), body, gap.clone());
    prop::option::weighted(0.85, file.prop_map(|(a, b, c, d)| a + &b + &c + &d)).boxed()
}

pub fn runner(cases: u32) -> TestRunner {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(7), None);
    TestRunner::new(Config { cases, rng_seed, failure_persistence, ..Config::default() })
}

fn object(fields: Vec<(&'static str, BoxedStrategy<String>)>) -> BoxedStrategy<String> {
    enclosed(['{', '}'], members(fields), &spaces(), &[""])
}

fn entries() -> BoxedStrategy<String> {
    let entry = object(vec![("command", foreign()), ("trigger", one_of(&["\"stop\""]))]);
    enclosed(['[', ']'], prop::collection::vec(entry, 0..3), &spaces(), &[""])
}

fn agent(name: &'static [&'static str]) -> BoxedStrategy<String> {
    let lists = ["preToolUse", "stop", "agentSpawn", "a/~b"].map(|trigger| (trigger, entries()));
    let hooks = prop_oneof![3 => object(lists.into()), 2 => entries(), 1 => one_of(&["null"])];
    object(vec![("name", one_of(name)), ("hooks", hooks.boxed()), ("prompt", foreign())])
}

#[test]
fn setup_and_removal_return_any_files_unchanged() {
    let world = world();
    let defaults = one_of(&["\"mine\"", "\"mine\"", "\"kiro\\u005fdefault\"", "null", "\"gone\""]);
    let files = [
        agent(&["\"defenseclaw\""]),
        agent(&["\"mine\""]),
        object(vec![("version", one_of(&["\"v1\""])), ("hooks", entries()), ("x", foreign())]),
        object(vec![("chat.defaultAgent", defaults), ("chat.x", foreign())]),
    ];
    let names = [AGENT_FILE, "agents/mine.json", HOOKS_FILE, SETTINGS_FILE];
    let outcome = runner(96).run(&files.map(|text| saved(text, &spaces())), |texts| {
        let _ = fs::remove_dir_all(world.kiro(""));
        for (name, text) in names.iter().zip(texts) {
            text.inspect(|text| world.write(&world.kiro(name), text));
        }
        let before = tree(&world.kiro(""));
        world.run(&["setup", "kiro"]).succeeds();
        let agent = read_json(&world.kiro(AGENT_FILE)).to_string();
        let runs_hook = agent.matches("kiro-hook.sh").count();
        world.remove_kiro().succeeds();
        prop_assert_eq!(runs_hook, 4);
        prop_assert_eq!(tree(&world.kiro("")), before);
        Ok(())
    });
    outcome.unwrap();
}
