//! Goes from the names in the settings to the plugins that may run.

use std::collections::HashSet;

use super::marketplace::{self, Listing};
use super::settings::{Choice, Settings};
use super::{Catalog, Origin, Plugin, Sources};
use crate::han::trust::Offer;

type Found<'a> = (&'a Choice, Vec<Listing>);

impl Catalog {
    pub(super) fn read_plugins(&mut self, sources: &Sources) {
        let settings = Settings::read(sources, &mut self.problems);
        if settings.plugins.iter().all(|choice| !choice.is_enabled) {
            return;
        }
        let marketplaces = marketplace::all(sources, &settings, &mut self.problems);
        let found = settings.plugins.iter().map(|it| (it, marketplace::find(&marketplaces, it)));
        let found: Vec<_> = found.collect();
        let users = enabled(found.iter().filter(|(choice, _)| choice.origin == Origin::User));
        let users: HashSet<_> = users.iter().flat_map(|(_, it)| it).map(|it| &it.root).collect();

        for (choice, listings) in enabled(found.iter()) {
            // The other marketplaces' plugins are Claude Code's business, unless they are for Han.
            if listings.is_empty() && choice.is_hans() {
                let cause = "no marketplace on this machine has it";
                self.problems.push(format!("the plugin {} is enabled, but {cause}", choice.name));
            }
            // One that cannot run leaves its place to the next marketplace's.
            for listing in listings {
                match self.admit(sources, choice, listing, users.contains(&listing.root)) {
                    Ok(Some(plugin)) => {
                        self.plugins.push(plugin);
                        break;
                    }
                    Ok(None) => {}
                    Err(cause) => {
                        self.problems
                            .push(format!("the plugin {} is broken: {cause}", choice.name));
                    }
                }
            }
        }
        self.plugins.sort_by(|left, right| left.name().cmp(right.name()));
    }

    /// `is_users_choice` says that the user's own settings enable it, whatever the project's do.
    fn admit(
        &mut self,
        sources: &Sources,
        choice: &Choice,
        listing: &Listing,
        is_users_choice: bool,
    ) -> Result<Option<Plugin>, String> {
        let files = sources.of(listing.origin);
        let Some(plugin) = Plugin::read(files, listing, !choice.is_hans())? else {
            return Ok(None);
        };
        let offer = match plugin.origin {
            _ if self.trust.is_complete() => None,
            Origin::Project => Some(Offer::of_plugin(files, &plugin).map_err(|it| it.to_string())?),
            Origin::User if is_users_choice || plugin.hooks.is_empty() => None,
            Origin::User => Some(Offer::of_choice(&plugin)),
        };
        let offer = offer.filter(|offer| !self.trust.covers(offer));
        let plugin = offer.is_none().then_some(plugin);
        self.untrusted.extend(offer);
        Ok(plugin)
    }
}

/// The last word on each plugin, if it enables it. One plugin goes by several names.
fn enabled<'f, 'c>(found: impl DoubleEndedIterator<Item = &'f Found<'c>>) -> Vec<&'f Found<'c>> {
    let (mut names, mut roots) = (HashSet::new(), HashSet::new());
    let is_last_word = |(choice, listings): &&'f Found<'c>| {
        let is_new = listings.iter().all(|listing| !roots.contains(&listing.root));
        roots.extend(listings.iter().map(|listing| &listing.root));
        names.insert((&choice.name, &choice.marketplace)) && is_new && choice.is_enabled
    };
    let mut enabled: Vec<_> = found.rev().filter(is_last_word).collect();
    enabled.reverse();
    enabled
}
