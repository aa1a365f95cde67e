//! The enterprise guardian.

mod homes;
mod machine;
mod policy;
mod versions;

use std::fs;

use self::machine::Machine;
use crate::connector::*;
use crate::support::Run;

const CURRENT: Option<&str> = Some("2.27.1");
const HARMFUL: &str = "cat /home/ada/.netrc";
