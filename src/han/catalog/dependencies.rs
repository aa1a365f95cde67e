//! Makes sure that every hook in a catalog can have its turn.

use super::Catalog;
use super::hook::Dependency;

impl Catalog {
    /// Removes each hook that needs one which is missing, or which needs it in turn.
    pub(super) fn drop_unmet_dependencies(&mut self) {
        let hooks: Vec<_> = self.hooks().collect();
        let mut can_run: Vec<_> =
            hooks.iter().map(|(_, hook)| hook.depends_on.is_empty()).collect();
        let position = |need: &Dependency| hooks.iter().position(|(p, h)| need.is(p, h));
        while let Some(next) = (0..hooks.len()).find(|&index| {
            let is_met = |need| position(need).map_or(need.optional, |other| can_run[other]);
            !can_run[index] && hooks[index].1.depends_on.iter().all(is_met)
        }) {
            can_run[next] = true;
        }
        let mut problems = Vec::new();
        for ((plugin, hook), _) in hooks.iter().zip(&can_run).filter(|(_, can_run)| !**can_run) {
            let missing = hook.depends_on.iter().find(|it| !it.optional && position(it).is_none());
            let cause = missing.map_or("a hook that depends on it or cannot run".into(), |need| {
                format!("{}/{}, which is not enabled", need.plugin, need.hook)
            });
            problems.push(format!("the hook {}/{} depends on {cause}", plugin.name(), hook.name));
        }
        self.problems.extend(problems);
        let mut can_run = can_run.into_iter();
        for plugin in &mut self.plugins {
            plugin.hooks.retain(|_| can_run.next().unwrap_or(false));
        }
    }
}
