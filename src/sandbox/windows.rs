//! Sandboxes do not run on Windows, but the audit log is filtered by their kind of name.

mod name;

pub use self::name::Name;
