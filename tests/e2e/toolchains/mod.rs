//! Toolchains, context folders and limits.

mod context;
mod limits;
mod projects;
mod sharing;
