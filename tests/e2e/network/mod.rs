//! The proxy and the credentials, with real clients against servers of our own.

mod asking;
mod credentials;
mod indexes;
pub mod lab;
mod limits;
mod login;
mod policy;
mod publish;
pub mod site;
pub mod ssh;
mod tools;
mod upstream;
