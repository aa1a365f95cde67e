//! Sandboxes: their records, their life cycle, and the sessions that run in them.

mod context_folders;
mod copying;
pub mod doctor;
pub mod door;
pub mod drivers;
mod environment;
mod error;
mod fallback;
pub mod folder;
pub mod hook_check;
pub mod imports;
pub mod lifecycle;
pub mod limits;
mod login;
pub mod logs;
pub mod name;
pub mod network;
pub mod piped;
pub mod project;
pub mod published;
pub mod record;
pub mod run;
pub mod session;
pub mod teardown;
pub mod toolchains;
mod trial;
pub mod unblock;
mod work;

pub use error::SandboxError;
pub use folder::Folder;
pub use name::Name;
pub use record::{Options, Record};
