//! Which commit is tested or tried, and which criteria it has to meet.

use anyhow::Result;

use super::fixes::is_fix_of;
use crate::error::Problem;
use crate::git::Oid;
use crate::plan::{Plan, Slug, Task};
use crate::state::{Mission, Project, Snapshot, State};

pub struct Subject {
    pub commit: Oid,
    pub branch: String,
    /// Why this commit is not what a merge would give now.
    pub caveat: Option<String>,
}

/// One thing that a task promises.
#[derive(Debug, Clone, PartialEq)]
pub struct Criterion {
    pub task: Slug,
    pub text: String,
}

impl Subject {
    /// The staged work while some of it is not merged, and then the base.
    pub fn of_mission(project: &Project, snapshot: &Snapshot) -> Result<Self> {
        let mut staged = snapshot.tasks.iter().filter(|task| task.staged).peekable();
        if staged.peek().is_none() {
            let problem = Problem::refused("no task is staged or merged yet");
            return Err(problem.hint("swarm status").into());
        }
        let is_waiting = staged.any(|task| task.state != State::Merged);
        let base = &snapshot.mission.base;
        let tip = project.base_tip(base)?;
        Ok(match &snapshot.ledger.staging {
            Some(chain) if is_waiting => Self {
                commit: chain.tip().clone(),
                branch: Mission::STAGING.into(),
                caveat: chain.steps_after(&tip).is_none().then(|| {
                    format!("{base} has moved since this was staged. To take that in: swarm launch")
                }),
            },
            _ => Self {
                commit: tip,
                branch: base.clone(),
                caveat: None,
            },
        })
    }

    /// What one task has committed so far, finished or not.
    pub fn of_task(project: &Project, snapshot: &Snapshot, slug: &Slug) -> Result<Self> {
        let branch = slug.branch();
        let has_branch = snapshot
            .task(slug)
            .is_some_and(|task| task.record.owns_branch);
        let tip = project.repo.tip(&branch)?.filter(|_| has_branch);
        let commit = tip.or_else(|| snapshot.ledger.merged.get(slug).cloned());
        let missing = || Problem::refused(format!("{slug} has not started")).hint("swarm status");
        Ok(Self {
            commit: commit.ok_or_else(missing)?,
            branch,
            caveat: None,
        })
    }
}

/// The plan's acceptance criteria. A task with none is held to its goal. One that a fix repeats
/// counts once. In any other task the same words are about other work.
pub fn criteria(plan: &Plan) -> Vec<Criterion> {
    let mut all: Vec<Criterion> = Vec::new();
    for task in &plan.tasks {
        for text in promises(task) {
            let is_repeated = |other: &Criterion| {
                other.text == *text && (other.task == task.slug || is_fix_of(task, &other.task))
            };
            if !all.iter().any(is_repeated) {
                all.push(Criterion {
                    task: task.slug.clone(),
                    text: text.clone(),
                });
            }
        }
    }
    all
}

fn promises(task: &Task) -> &[String] {
    match task.acceptance.as_slice() {
        [] => std::slice::from_ref(&task.goal),
        acceptance => acceptance,
    }
}
