//! What `swarm run` decides around the launch: whether to plan, and what may land.

use anyhow::Result;

use super::init::MissionInput;
use crate::error::Problem;
use crate::git::Oid;
use crate::plan::Task;
use crate::spec::Inputs;
use crate::state::{DoneTask, Project, QaStanding, Snapshot};

pub struct ReadyToLand {
    /// Nobody has read the diffs, so these leave out the held tasks and those that need one.
    pub tasks: Vec<DoneTask>,
    /// The commit that passed QA.
    pub tested: Option<Oid>,
}

/// For a swarm that has ended. `None` if the work has not passed QA. `again` is the command with
/// which the user carries on.
pub fn ready_to_land(snapshot: &Snapshot, again: &str) -> Result<Option<ReadyToLand>> {
    let stopped = Problem::refused("the swarm was stopped, so nothing was merged");
    anyhow::ensure!(!snapshot.mission.stopped, stopped.hint(again));
    let tested = match snapshot.qa_standing() {
        QaStanding::Unasked => None,
        QaStanding::Passed(commit) => Some(commit),
        QaStanding::Due | QaStanding::NotPassed(_) => return Ok(None),
    };
    let tasks = snapshot.requested();
    Ok(Some(ReadyToLand { tasks, tested }))
}

/// Whether the plan file holds an unfinished plan for `input`, so that no new one is needed.
pub fn has_plan_for(project: &Project, input: &MissionInput) -> bool {
    let is_made_of_it = |mission: &str| -> Result<bool> {
        let digest = input.digest_with(project.checkout()?, mission)?;
        Ok(project.files.planned_from().read()? == Some(digest))
    };
    Inputs::load(project).is_ok_and(|Inputs { plan, .. }| {
        let is_finished = |last: Snapshot| {
            let is_known = |it: &Task| last.mission.plan.task(&it.slug) == Some(it);
            last.is_merged() && plan.tasks.iter().all(is_known)
        };
        (input
            .as_written()
            .is_some_and(|it| it == plan.mission.trim())
            || is_made_of_it(&plan.mission).unwrap_or(false))
            && !Snapshot::read(project).is_ok_and(is_finished)
    })
}
