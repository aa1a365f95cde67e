//! What the tests share.

pub mod archive;
pub mod claude;
pub mod codex;
pub mod endpoint;
pub mod kiro;
mod outcome;
mod sandboxes;
mod server;
mod terminal;
mod world;

pub use outcome::{Outcome, Run};
pub use sandboxes::{HOOK, PATIENCE, eventually, standin, with_input};
pub use server::{Fault, HttpRequest, Server};
pub use terminal::{SHELL_PROMPT, Terminal};
pub use world::{Account, World, share};

/// Makes two tests of each `fn(Account)`: one as an ordinary user and one as root.
macro_rules! as_both_accounts {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::support::Account;

            #[test]
            fn as_user() {
                super::$test(Account::Ordinary);
            }

            #[test]
            fn as_root() {
                if crate::support::is_root_or_skip() {
                    super::$test(Account::Root);
                }
            }
        }
    )+};
}

pub fn is_root_or_skip() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("it needs root");
    }
    is_root
}

/// Says why the test cannot run here. CI has everything, so there a skip is a failure.
pub fn skip(reason: &str) {
    use std::io::Write;

    assert!(std::env::var_os("CI").is_none(), "cannot skip in CI: {reason}");
    let test = std::thread::current();
    // Written directly, because the test runner swallows what a passing test prints.
    let line = format!("skipped {}: {reason}\n", test.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// How much a test does in CI, and when `LONG_FORM` is set.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if std::env::var_os("LONG_FORM").is_some() { long } else { short }
}
