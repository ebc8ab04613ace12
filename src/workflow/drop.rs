//! `swarm drop`: which tasks go, and the order in which that happens.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cleanup;
use crate::coordinator::stop::stop;
use crate::error::Problem;
use crate::merge::{Describe, Queue};
use crate::plan::Slug;
use crate::state::{Project, Snapshot, State};
use crate::worktree::Resources;

/// The other tasks that go with the `named` ones, since they need them.
pub fn dependents(snapshot: &Snapshot, named: &[Slug]) -> Result<Vec<Slug>> {
    let is_merged = |slug: &Slug| {
        snapshot
            .task(slug)
            .is_some_and(|it| it.state == State::Merged)
    };
    for slug in named {
        if slug.is_attempt() {
            let problem = Problem::invalid(format!("{slug} is an attempt, and not a task"));
            return Err(problem.hint(format!("swarm stop {slug}")).into());
        }
        if is_merged(slug) {
            let problem = Problem::refused(format!("{slug} is merged"));
            let fix = match snapshot.ledger.pulls.of(slug) {
                Some(pull) => format!("revert the pull request {} on GitHub", pull.name()),
                None => "to take back the last merge: swarm undo".into(),
            };
            return Err(problem.hint(fix).into());
        }
    }
    let plan = &snapshot.mission.plan;
    let others = plan
        .tasks
        .iter()
        .map(|it| &it.slug)
        .filter(|it| !named.contains(it));
    let (going, staying): (Vec<_>, Vec<_>) =
        others.partition(|it| plan.all_needs(it).iter().any(|need| named.contains(need)));
    if let Some(merged) = going.iter().find(|it| is_merged(it)) {
        return Err(Problem::refused(format!("{merged} needs that, and is merged")).into());
    }
    let problem = Problem::refused("that would leave no task");
    anyhow::ensure!(
        !staying.is_empty(),
        problem.hint("to save the work and set the mission aside: swarm clean --all")
    );
    Ok(going.into_iter().cloned().collect())
}

/// Stopping a task saves what it has not committed.
pub async fn take_out(project: &Project, slugs: &[Slug]) -> Result<()> {
    let lock = project.files.command_lock().take()?;
    // A task may have landed while the question stood.
    let more = dependents(&Snapshot::read(project)?, slugs)?;
    let all = BTreeSet::from_iter(slugs.iter().cloned().chain(more));
    let dropping = cleanup::plan_drop(project, &all)?;
    stop(project, &Vec::from_iter(all), &lock).await?;
    cleanup::take_out(project, &dropping, &lock)?;
    project.files.coordinator_pipe().wake();
    Ok(())
}

/// `resources` are the queue's. A pull request that holds other tasks too loses the dropped ones.
pub async fn stage_the_rest(
    project: &Project,
    resources: Resources,
    describe: Describe,
) -> Result<()> {
    let mut queue = Queue::open(project, &resources)?;
    let mut result = queue.stage_the_rest().await;
    if result.is_ok() {
        result = queue.tend_pulls(describe).await;
    }
    queue.close().await?;
    result
}
