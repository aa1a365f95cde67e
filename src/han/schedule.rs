//! Runs tasks side by side, as far as their phases and dependencies allow.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::lock;
use super::plan::Task;

const MAX_AT_ONCE: usize = 16;

/// The tasks of one hook.
struct Stage {
    phase: usize,
    needs: Vec<usize>,
    unfinished: usize,
    has_failed: bool,
}

struct Queue<'t, 'a, T> {
    stages: Vec<Stage>,
    /// Each task with its number and its stage.
    waiting: Vec<(usize, usize, &'t Task<'a>)>,
    results: Vec<(usize, T)>,
}

/// `hooks` has each hook's tasks, and no circle of dependencies. `work` also says whether its task
/// passed: what depends on a failure does not run. Results are in the order of the tasks.
pub fn run<T: Send>(hooks: &[Vec<Task>], work: impl Fn(&Task) -> (bool, T) + Sync) -> Vec<T> {
    let tasks =
        hooks.iter().enumerate().flat_map(|(stage, tasks)| tasks.iter().map(move |it| (stage, it)));
    let waiting: Vec<_> =
        tasks.enumerate().map(|(number, (stage, task))| (number, stage, task)).collect();
    let helpers = waiting.len().min(MAX_AT_ONCE).saturating_sub(1);
    let queue = Mutex::new(Queue { stages: stages(hooks), waiting, results: Vec::new() });
    let changed = Condvar::new();
    let serve = || {
        let mut state = lock(&queue);
        while !state.waiting.is_empty() {
            let Some(next) = state.next_ready() else {
                state = changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let (number, stage, task) = state.waiting.remove(next);
            let can_run = !state.stages[stage].needs.iter().any(|&it| state.stages[it].has_failed);
            drop(state);
            let done = can_run.then(|| work(task));
            state = lock(&queue);
            state.stages[stage].unfinished -= 1;
            state.stages[stage].has_failed |= !matches!(done, Some((true, _)));
            state.results.extend(done.map(|(_, result)| (number, result)));
            changed.notify_all();
        }
    };
    thread::scope(|scope| {
        // With fewer threads it only takes longer.
        (0..helpers).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, serve)));
        serve();
    });
    let mut results = std::mem::take(&mut lock(&queue).results);
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}

fn stages(hooks: &[Vec<Task>]) -> Vec<Stage> {
    let stage = |tasks: &Vec<Task>| {
        let needs =
            tasks.iter().take(1).flat_map(|task| &task.hook.depends_on).filter_map(|need| {
                hooks
                    .iter()
                    .position(|other| other.first().is_some_and(|it| need.is(it.plugin, it.hook)))
            });
        let phase = tasks.first().map_or(0, |task| task.hook.phase());
        Stage { phase, needs: needs.collect(), unfinished: tasks.len(), has_failed: false }
    };
    let mut stages: Vec<_> = hooks.iter().map(stage).collect();
    // A hook that needs one of a later phase moves to that phase.
    while let Some((late, phase)) = stages.iter().enumerate().find_map(|(index, stage)| {
        let needed = stage.needs.iter().map(|&need| stages[need].phase).max()?;
        (needed > stage.phase).then_some((index, needed))
    }) {
        stages[late].phase = phase;
    }
    stages
}

impl<T> Queue<'_, '_, T> {
    fn next_ready(&self) -> Option<usize> {
        let phase = self.stages.iter().filter(|it| it.unfinished > 0).map(|it| it.phase).min()?;
        self.waiting.iter().position(|&(_, stage, _)| {
            let stage = &self.stages[stage];
            stage.phase == phase
                && stage.needs.iter().all(|&need| self.stages[need].unfinished == 0)
        })
    }
}
