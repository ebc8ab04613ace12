//! The merge queue puts the tasks' changes on the base, and gives a tip that passed the checks.
//!
//! The coordinator calls it to keep `swarm/staging` fresh, and `swarm merge` calls it against the
//! current base. The last staging runs from scratch, so a merge usually finds its result cached.

mod base;
mod blame;
mod chain;
mod commit;
mod commit_trial;
mod flakes;
mod fold;
mod hook_trial;
mod land;
mod message;
mod moving;
mod pulls;
mod remote;
mod stage;
mod verify;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

pub use base::checks_that_cannot_start;
pub use chain::{LeftOut, preview};
pub use fold::{LandedTask, MissionCommits};
pub use pulls::{Describe, Forge, forge_request};
pub use remote::{answer, examine_site};
pub use stage::{landing_request, staging_request};

use crate::git::Oid;
use crate::plan::Slug;
use crate::site::calls::Caller;
use crate::state::{Chain, DoneTask, FollowUps, Ledger, Mission, Operation, Project, Snapshot};
use crate::store::Lock;
use crate::text;
use crate::worktree::{Caches, Combiner, Resources, Worktree};

/// No run of the queue takes this long.
const LOCK_TIME: Duration = Duration::from_hours(24);

/// The right to use the queue's worktree and to write the ledger.
pub struct Queue<'a> {
    pub project: &'a Project,
    /// The mission as it was when the queue was taken.
    pub mission: Rc<Mission>,
    pub worktree: Worktree<'a>,
    pub ledger: Ledger,
    /// Runs the checks, unless this machine does.
    site: Option<Caller<'a>>,
    _lock: Lock,
}

/// What came of a set of candidates.
pub struct Integration {
    /// The chain's tip passed the checks, if it has any steps.
    pub chain: Chain,
    pub left_out: BTreeMap<Slug, LeftOut>,
}

impl<'a> Queue<'a> {
    /// Waits for the queue to be free, and mends what a killed holder left.
    pub fn open(project: &'a Project, resources: &'a Resources) -> Result<Self> {
        let mut queue = Self::take(project, resources)?;
        queue.mend()?;
        Ok(queue)
    }

    /// Takes the queue without mending it. Each job of the coordinator does that itself, so that a
    /// failure is recorded like any other, and not tried for ever.
    pub fn take(project: &'a Project, resources: &'a Resources) -> Result<Self> {
        let lock = project.files.queue_lock().take_within(LOCK_TIME)?;
        let worktree = Worktree::new(project, resources)?;
        Ok(Self {
            _lock: lock.ok_or_else(|| anyhow::anyhow!("the merge queue is still busy"))?,
            project,
            mission: project.mission()?,
            site: Self::caller(project, &worktree),
            worktree,
            ledger: project.files.ledger().read_or_default()?,
        })
    }

    fn mend(&mut self) -> Result<()> {
        self.worktree.take_over(&self.mission.layout.staging())?;
        self.remove_trial_branch()?;
        self.mend_move()?;
        self.settle()?;
        // The user may have moved the base by hand.
        let seen = Snapshot::read(self.project)?.ledger;
        (self.ledger.merged, self.ledger.landed_as) = (seen.merged, seen.landed_as);
        Ok(())
    }

    /// Ends a command's use of the queue. While a coordinator runs, the worktree's services are
    /// left up for it.
    pub async fn close(self) -> Result<()> {
        let files = &self.project.files;
        if files.coordinator_lock().holder()?.is_none() {
            self.release().await?;
        }
        files.coordinator_pipe().wake();
        Ok(())
    }

    /// Ends the worktree's services, and removes the queue's sites.
    pub async fn release(&self) -> Result<()> {
        remote::remove_sites(self.project, &self.worktree).await?;
        self.worktree.tear_down().await
    }

    pub fn save(&self) -> Result<()> {
        self.project.files.ledger().write(&self.ledger)
    }

    /// Closes the pending move, by what the base shows. Returns whether it took place.
    fn settle(&mut self) -> Result<bool> {
        if self.ledger.landing.is_none() {
            return Ok(false);
        }
        let moved = self.ledger.settle(&self.project.repo)?;
        let took_place = moved.is_some();
        if let Some(moved) = moved {
            self.journal(Operation::Move(moved))?;
        }
        self.save()?;
        Ok(took_place)
    }

    /// Adds to what `swarm undo` can take back. Adding the same again changes nothing.
    pub fn journal(&self, operation: Operation) -> Result<()> {
        let files = &self.project.files;
        if files.last_mission_operation()?.as_ref() == Some(&operation) {
            return Ok(());
        }
        files.change_journal(|journal| journal.push(operation))
    }

    /// Merges as many of `candidates` onto `base` as pass the checks together. Each comes after
    /// its needs. With [`Caches::Drop`] the tip has passed from scratch, so the base may move to it.
    /// Of the candidates that `follow_ups` shows to be parts of one task, all go in or none does.
    /// An error means that the queue itself cannot go on.
    async fn integrate(
        &mut self,
        caches: Caches,
        follow_ups: &FollowUps,
        base: &Oid,
        candidates: &[DoneTask],
    ) -> Result<Integration> {
        let mut red = BTreeMap::new();
        let mut known = self.ledger.staging.clone();
        loop {
            let Integration { chain, left_out } = self
                .build(base, candidates, known.as_ref(), red.clone())
                .await?;
            let is_out = |it: &&Slug| {
                left_out
                    .get(it)
                    .is_some_and(|it| *it != LeftOut::AlreadyMerged)
            };
            let incomplete = chain.steps.iter().find_map(|step| {
                let missing = follow_ups.other_parts(&step.slug).find(is_out)?;
                Some((step.slug.clone(), LeftOut::HeldBy(missing.clone())))
            });
            if let Some(part) = incomplete {
                // The part that is missing may only be so for a conflict with this one.
                red.extend(left_out.into_iter().chain([part]));
                known = Some(chain);
                continue;
            }
            let Some((slug, failure)) = self.culprit(&chain, caches).await? else {
                self.record_combined(&chain, candidates)?;
                return Ok(Integration { chain, left_out });
            };
            let place = match chain.steps.first() {
                Some(first) if first.slug == slug => "in a fresh checkout, merged with the base",
                _ => "merged with the other work",
            };
            // These files may be why the check fails, and the worker's own merge conflicts in them.
            let files = text::list(self.combined_files(&chain, &slug, candidates)?, 5);
            let kept = match files.is_empty() {
                true => String::new(),
                false => {
                    format!(" (the conflict in {files} was settled by keeping both sides' lines)")
                }
            };
            let reason = format!("{place}{kept}, {}", failure.failure());
            red.insert(slug, LeftOut::Clashed(reason));
            known = Some(chain);
        }
    }

    /// Notes for the user which files were combined in the steps that are not staged already.
    fn record_combined(&mut self, chain: &Chain, candidates: &[DoneTask]) -> Result<()> {
        for step in &chain.steps {
            if (self.ledger.staging.as_ref()).is_some_and(|it| it.steps.contains(step)) {
                continue;
            }
            let files = self.combined_files(chain, &step.slug, candidates)?;
            match files.is_empty() {
                true => self.ledger.combined.remove(&step.slug),
                false => self.ledger.combined.insert(step.slug.clone(), files),
            };
        }
        Ok(())
    }

    /// The files in which the lines of a task were put beside others'.
    fn combined_files(
        &self,
        chain: &Chain,
        slug: &Slug,
        candidates: &[DoneTask],
    ) -> Result<Vec<String>> {
        let config = &self.mission.config;
        let task = candidates.iter().find(|it| it.slug == *slug);
        let place = chain.steps.iter().position(|it| it.slug == *slug);
        let Some((task, place)) = task.zip(place).filter(|_| !config.shared.is_empty()) else {
            return Ok(Vec::new());
        };
        let combiner = Combiner::new(&self.project.git, &self.project.repo, config);
        Ok((combiner.apply(&task.from, &task.commit, chain.after(place))?).kept)
    }
}
