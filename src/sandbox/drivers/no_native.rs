//! The native driver's place, on a system that is not Linux.

use std::io;

use launchers::wire::Cover;

use super::{Manner, Room};
use crate::image::Image;
use crate::sandbox::door::Door;
use crate::sandbox::folder::Lock;
use crate::sandbox::{Folder, Record};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("the native driver and the `host` base need Linux")]
#[diagnostic(help("use --driver microvm or --driver docker, and --base pinned"))]
pub struct NativeError;

pub struct Begun;

pub fn begin(_: &Folder, _: &Lock, _: &Record, _: &Image) -> Result<Begun, NativeError> {
    Err(NativeError)
}

pub fn start(_: Begun, _: &Room) -> Result<Door, NativeError> {
    Err(NativeError)
}

pub fn stop(_: Door, _: Manner) -> Result<(), NativeError> {
    Err(NativeError)
}

pub fn cover(_: &Folder, _: &Record, _: Vec<Cover>) -> io::Result<()> {
    Err(io::Error::other(NativeError))
}

pub fn refusal(_: &miette::Report) -> Option<String> {
    None
}
