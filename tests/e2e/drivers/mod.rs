//! The drivers: one conformance suite that all of them pass, and what is particular to each.

pub mod bases;
mod choice;
mod conformance;
mod docker;
pub mod engine;
mod engines;
mod microvm;
mod openshell;
pub mod subject;
