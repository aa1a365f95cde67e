//! `defenseclaw sandbox image …`

mod archives;
mod bases;
mod building;
mod downloads;
pub mod fixtures;
mod flattening;
mod kiro;
mod manifests;
mod npm;
mod oci;
pub mod registries;
mod removal;
mod travel;
