//! Applies an edit to a checked plan. A running mission has no other: its file may have changed.

use super::config::Config;
use super::draft::{Proposal, TaskDraft};
use super::edit::PlanEdit;
use super::pattern::Tree;
use super::source::Source;
use super::task::{Plan, Task};
use crate::error::Problem;

impl PlanEdit {
    /// Whether it adds, changes or removes this task.
    pub fn touches(&self, slug: &str) -> bool {
        self.tasks.iter().any(|it| it.slug == slug) || self.remove.iter().any(|it| it == slug)
    }
}

impl Plan {
    /// With the tasks of `edit`, checked as a plan file is. Applying it again changes nothing.
    pub fn with_edit(
        &self,
        edit: &PlanEdit,
        config: &Config,
        tree: &dyn Tree,
    ) -> Result<Plan, Problem> {
        let mut tasks = Vec::from_iter(self.tasks.iter().map(TaskDraft::from));
        tasks.retain(|it| !edit.remove.contains(&it.slug));
        let known = tasks.len();
        for draft in &edit.tasks {
            match tasks
                .iter_mut()
                .take(known)
                .find(|it| it.slug == draft.slug)
            {
                Some(old) => old.clone_from(draft),
                None => tasks.push(draft.clone()),
            }
        }
        let proposal = Proposal {
            tasks,
            ..Proposal::default()
        };
        let source = Source::new("the new plan", proposal.to_yaml(&self.mission));
        let tasks = Plan::parse(&source, config, tree)?.tasks.into_iter();
        let tasks = tasks.map(|new| match self.task(&new.slug) {
            // What a pattern means was settled by the files that the base had at the launch.
            Some(old) if !edit.touches(old.slug.as_str()) => old.clone(),
            Some(old) => with_attempts_of(old, new),
            None => new,
        });
        Ok(Plan {
            tasks: tasks.collect(),
            ..self.clone()
        })
    }
}

fn with_attempts_of(old: &Task, new: Task) -> Task {
    let attempts = old.attempts.iter().map(|attempt| Task {
        slug: attempt.slug.clone(),
        agent: attempt.agent.clone(),
        model: attempt.model.clone(),
        ..new.clone()
    });
    Task {
        attempts: attempts.collect(),
        ..new
    }
}
