//! What the tests share.

pub mod archive;
mod outcome;
mod server;
mod world;

pub use outcome::{Outcome, Run};
pub use server::{Fault, HttpRequest, Server};
pub use world::{Account, World};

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
    writeln!(std::io::stderr(), "skipped {}: {reason}", test.name().unwrap_or("a test")).unwrap();
}
