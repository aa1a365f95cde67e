//! Han's validation plugins, on the host and in a sandbox.

/// Makes two tests of each `fn(Place)`.
macro_rules! in_both_places {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::han::fixture::Place;

            #[test]
            fn on_the_host() {
                super::$test(Place::Host);
            }

            #[test]
            fn in_a_sandbox() {
                super::$test(Place::Sandbox);
            }
        }
    )+};
}

mod cache;
mod discovery;
mod events;
pub mod fixture;
mod log;
mod mcp;
mod running;
mod sandbox;
mod setup;
mod trust;
