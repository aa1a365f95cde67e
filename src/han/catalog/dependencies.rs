//! Makes sure that every hook in a catalog can have its turn.

use super::Catalog;
use super::hook::Dependency;

impl Catalog {
    /// Removes each hook that needs one which is missing, or which needs it in turn.
    pub(super) fn drop_unmet_dependencies(&mut self) {
        let hooks: Vec<_> = self.hooks().collect();
        let position = |need: &Dependency| hooks.iter().position(|(p, h)| need.is(p, h));
        let (mut unmet, mut dependents) = (vec![0; hooks.len()], vec![Vec::new(); hooks.len()]);
        for (index, (_, hook)) in hooks.iter().enumerate() {
            for need in &hook.depends_on {
                let other = position(need);
                other.into_iter().for_each(|other| dependents[other].push(index));
                unmet[index] += usize::from(other.is_some() || !need.optional);
            }
        }
        let mut ready: Vec<_> = (0..hooks.len()).filter(|&index| unmet[index] == 0).collect();
        while let Some(next) = ready.pop() {
            for &dependent in &dependents[next] {
                unmet[dependent] -= 1;
                ready.extend((unmet[dependent] == 0).then_some(dependent));
            }
        }
        let can_run: Vec<_> = unmet.iter().map(|&count| count == 0).collect();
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
