//! Which tasks the user's request to land, by `launch --merge` or `run`, speaks for.

use std::collections::BTreeSet;

use super::{DoneTask, Snapshot, State, TaskStatus};
use crate::plan::Slug;

impl Snapshot {
    /// What may land without the user's look: the staged tasks that have no warnings, and wait for
    /// none that has.
    pub fn trusted(&self) -> Vec<DoneTask> {
        let trusted = (self.tasks.iter()).filter(|task| task.staged && task.warnings().is_empty());
        self.whole(trusted.filter_map(TaskStatus::as_done).collect())
    }

    /// What is trusted, less the tasks that the user has stopped or left out since the request, and
    /// those that wait for them.
    pub fn requested(&self) -> Vec<DoneTask> {
        let mut tasks = self.trusted();
        tasks.retain(|task| !self.mission.left_out.contains(&task.slug));
        self.whole(tasks)
    }

    /// Those of `tasks` that lack no need and no other part, in merge order.
    fn whole(&self, mut tasks: Vec<DoneTask>) -> Vec<DoneTask> {
        loop {
            tasks = self.in_merge_order(tasks);
            let slugs = BTreeSet::from_iter(tasks.iter().map(|task| task.slug.clone()));
            tasks.retain(|task| self.other_parts(&task.slug).all(|it| slugs.contains(it)));
            if tasks.len() == slugs.len() {
                return tasks;
            }
        }
    }

    /// See [`super::FollowUps::other_parts`]. These are in the plan, and not merged.
    pub fn other_parts<'a>(&'a self, slug: &'a Slug) -> impl Iterator<Item = &'a Slug> {
        let is_open = |part: &&Slug| self.task(part).is_some_and(|it| it.state != State::Merged);
        self.follow_ups.other_parts(slug).filter(is_open)
    }

    /// Those of `slugs` that the swarm would still land by itself.
    pub fn due_to_land<'a>(&self, slugs: &'a [Slug]) -> Vec<&'a Slug> {
        let is_due = |slug: &&Slug| {
            self.is_landing_armed() && !slug.is_attempt() && !self.ledger.merged.contains_key(slug)
        };
        slugs.iter().filter(is_due).collect()
    }

    /// Whether the swarm will land work by itself when nothing is left to run.
    pub fn is_landing_armed(&self) -> bool {
        self.mission.merge_at_end && !self.mission.stopped && self.is_running()
    }
}
