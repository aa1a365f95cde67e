//! The project as an agent gets it: secrets hidden, the host's own files protected, and every change
//! open to review and undo.

pub mod aside;
mod budget;
mod build_folders;
pub mod copy;
mod error;
mod files;
mod git;
pub mod guard;
mod hiding;
pub mod history;
mod known_secrets;
mod restore;
pub mod review;
mod rules;
mod search;
pub mod shield;
mod survey;
mod tree;
pub mod undo;
mod walk;

pub use error::{WorkspaceError, listed};
pub use rules::Choices;
pub use survey::without_dots;
