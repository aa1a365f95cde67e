//! Runs a sandbox on the driver that was named, or else on the first that works.

use super::Folder;
use super::drivers::{Driver, DriverError, FALLBACKS, first_fallback, native};
use super::lifecycle::Context;
use super::run::{Ready, RunRequest};

impl Context<'_> {
    /// With no driver, a sandbox that is taken up by name keeps its own.
    pub fn run_on(&self, driver: Option<Driver>, request: &RunRequest) -> miette::Result<Ready> {
        let folder = request.name.as_ref().map(|name| Folder::of(self.home, name));
        let named = folder.as_ref().and_then(|folder| folder.read().ok());
        let stored =
            named.filter(|record| !record.temporary).map(|it| (it.name, it.options.driver));
        let folder = folder.filter(|_| stored.is_some());
        let driver = match (driver, stored) {
            (Some(wanted), Some((name, driver))) if wanted != driver => {
                return Err(DriverError::OtherDriver { name, driver }.into());
            }
            (wanted, stored) => wanted.or(stored.map(|(_, driver)| driver)),
        };
        self.with_driver(driver, |driver| {
            let mut request = request.clone();
            driver.fit(&mut request.options, folder.as_ref())?;
            self.run(request)
        })
    }

    /// Native is simply tried, so that asking whether it works costs no start any time.
    pub fn with_driver<T>(
        &self,
        driver: Option<Driver>,
        attempt: impl Fn(Driver) -> miette::Result<T>,
    ) -> miette::Result<T> {
        if let Some(driver) = driver {
            return attempt(driver);
        }
        if cfg!(target_os = "macos") {
            return attempt(first_fallback(self.home).unwrap_or(FALLBACKS[0]));
        }
        attempt(Driver::Native).or_else(|refusal| {
            let Some(cause) = native::refusal(&refusal) else { return Err(refusal) };
            let Some(next) = first_fallback(self.home) else { return Err(refusal) };
            (self.note)(&format!("Using the {next} driver, as native does not work here: {cause}"));
            attempt(next)
        })
    }
}
