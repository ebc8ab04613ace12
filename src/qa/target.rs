//! Which commit is tested or tried, and whose work it holds.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::error::Problem;
use crate::git::Oid;
use crate::merge::Queue;
use crate::plan::Slug;
use crate::state::{Project, Snapshot, State};
use crate::text;
use crate::worktree::Resources;

pub struct TestTarget {
    pub commit: Oid,
    /// What the user knows it as, such as its branch.
    pub name: String,
    /// The tasks whose criteria it is held to.
    pub tasks: BTreeSet<Slug>,
    /// Why this commit is not what a merge would give now.
    pub caveat: Option<String>,
}

impl TestTarget {
    /// The staged work while some of it is not merged, and then the base.
    pub fn of_mission(project: &Project, snapshot: &Snapshot) -> Result<Self> {
        let mut staged = snapshot.tasks.iter().filter(|task| task.staged);
        let tasks: BTreeSet<_> = staged.clone().map(|task| task.slug.clone()).collect();
        if tasks.is_empty() {
            let problem = Problem::refused("no task is staged or merged yet");
            return Err(problem.hint("swarm status").into());
        }
        let is_waiting = staged.any(|task| task.state != State::Merged);
        let base = &snapshot.mission.base;
        let tip = project.base_tip(base)?;
        Ok(match &snapshot.ledger.staging {
            Some(chain) if is_waiting => Self {
                commit: chain.tip().clone(),
                name: snapshot.mission.layout.staging(),
                tasks,
                caveat: chain.steps_after(&tip).is_none().then(|| {
                    format!("{base} has moved since this was staged. To take that in: swarm launch")
                }),
            },
            _ => Self {
                commit: tip,
                name: base.clone(),
                tasks,
                caveat: None,
            },
        })
    }

    /// What the base would be once the tasks that are not held have landed. If none would land, all
    /// that is staged. `resources` are the queue's.
    pub async fn of_landing(
        project: &Project,
        snapshot: &Snapshot,
        resources: Resources,
    ) -> Result<Self> {
        let mut queue = Queue::open(project, &resources)?;
        let chain = queue.rehearse(&snapshot.requested()).await;
        queue.close().await?;
        let chain = chain?;
        if chain.steps.is_empty() {
            return Self::of_mission(project, snapshot);
        }
        let landing = chain.steps.iter().map(|step| &step.slug);
        let names = text::list(landing.clone(), 5);
        Ok(Self {
            commit: chain.tip().clone(),
            name: format!("{} with {names}", snapshot.mission.base),
            tasks: (snapshot.ledger.merged.keys().chain(landing).cloned()).collect(),
            caveat: None,
        })
    }

    /// Whether the target of [`Self::of_mission`] has the files that the swarm's own round would test.
    pub(super) fn is_that_of_a_round(&self, snapshot: &Snapshot) -> bool {
        let to_test = snapshot.tasks_for_qa();
        let is_in_a_round = |slug| {
            snapshot.ledger.merged.contains_key(slug) || to_test.iter().any(|it| it.slug == *slug)
        };
        !snapshot.mission.is_to_land()
            || self.caveat.is_none() && self.tasks.iter().all(is_in_a_round)
    }

    /// What one task has committed so far, finished or not.
    pub fn of_task(project: &Project, snapshot: &Snapshot, slug: &Slug) -> Result<Self> {
        let branch = snapshot.mission.layout.branch(slug);
        let has_branch = snapshot
            .task(slug)
            .is_some_and(|task| task.record.owns_branch);
        let tip = project.repo.tip(&branch)?.filter(|_| has_branch);
        let commit = tip.or_else(|| snapshot.ledger.merged.get(slug).cloned());
        let missing = || Problem::refused(format!("{slug} has not started")).hint("swarm status");
        Ok(Self {
            commit: commit.ok_or_else(missing)?,
            name: branch,
            tasks: [slug.clone()].into(),
            caveat: None,
        })
    }
}
