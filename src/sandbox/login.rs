//! Consent to a login whose token we cannot keep outside.
//!
//! An agent can start such a login from its own screen, so the consent guards the hosts that issue
//! the token. It lasts as long as the sandbox, as the token does, which has to be refreshed there.

use std::io;

use super::{Folder, Record};
use crate::egress::Approved;
use crate::harness::Manifest;

const AGREED: &str = "login-inside";

pub fn settle(record: &mut Record, manifest: &Manifest, folder: &Folder) {
    let hosts = manifest.login_hosts.clone();
    let approved = Approved::read(folder.path());
    let resolved = &mut record.resolved;
    resolved.login_agreed = !hosts.is_empty()
        && (record.options.login_inside
            || folder.path().join(AGREED).exists()
            || hosts.iter().any(|host| approved.admits(&host.example())));
    let list =
        if resolved.login_agreed { &mut resolved.service_hosts } else { &mut resolved.login_hosts };
    list.extend(hosts);
}

/// Call it before the last run's approvals are forgotten.
pub fn remember(record: &Record, folder: &Folder) -> io::Result<()> {
    if record.resolved.login_agreed {
        fs_err::write(folder.path().join(AGREED), "")
    } else {
        Ok(())
    }
}
