//! Says which drivers are ready, and fits the options to one.

use super::error::{DriverError, Result};
use super::placement::Placement;
use super::{Driver, docker, microvm, openshell};
use crate::home::Home;
use crate::image::Base;
use crate::sandbox::{Folder, Options};

/// What is tried after native, in this order.
pub const FALLBACKS: [Driver; 2] = if cfg!(target_os = "macos") {
    [Driver::Microvm, Driver::Docker]
} else {
    [Driver::Docker, Driver::Microvm]
};

/// Never one that would send the project to another machine.
pub fn first_fallback(home: &Home) -> Option<Driver> {
    let is_local = |driver| {
        driver != Driver::Docker || docker::Endpoint::from_env().is_ok_and(|it| it.is_local())
    };
    FALLBACKS.into_iter().find(|&driver| is_local(driver) && driver.readiness(home).is_ok())
}

/// Whether the sandbox is where a new one would be made now. No other is taken up unless it is named.
pub fn is_on_chosen_engine(folder: &Folder) -> bool {
    match Placement::read(folder) {
        Ok(Some(Placement::Docker(place))) => place.is_on_chosen_engine(),
        Ok(Some(Placement::Openshell(place))) => place.is_on_chosen_gateway(),
        _ => true,
    }
}

impl Driver {
    /// What it would use, or what is missing. Only a start tells whether native works.
    pub fn readiness(self, home: &Home) -> Result<String> {
        match self {
            Self::Native => Ok("Linux namespaces".into()),
            Self::Docker => {
                let endpoint = docker::Endpoint::from_env()?;
                let traits = endpoint.traits()?;
                let mode = if traits.shares_files { "" } else { ", on copies of projects" };
                Ok(format!("{}, at {}{mode}", traits.name, endpoint.host))
            }
            Self::Microvm => Ok(microvm::Tools::find(home)?.describe()),
            Self::Openshell => openshell::describe(),
        }
    }

    /// Only native can show the host's system, and not every driver can mount the project.
    pub fn fit(self, options: &mut Options, existing: Option<&Folder>) -> Result<()> {
        options.driver = self;
        if self != Self::Native && options.base == Base::Host {
            options.base = Base::Pinned;
        }
        let can_mount = match self {
            Self::Native => true,
            Self::Docker => docker::endpoint_of(existing)?.traits()?.shares_files,
            Self::Microvm | Self::Openshell => false,
        };
        if !can_mount && !options.context.is_empty() {
            return Err(DriverError::NoContext);
        }
        options.workspace.copy |= !can_mount;
        Ok(())
    }
}
