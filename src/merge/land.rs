//! Moves the base, and only to a tree that passed the checks.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::{Integration, Queue};
use crate::error::Problem;
use crate::git::Oid;
use crate::model::EventKind;
use crate::plan::Slug;
use crate::state::{BaseMove, Chain, DoneTask, Mission, MoveKind, PendingMove};
use crate::text;
use crate::worktree::Caches;

/// How often the base may move under a landing before that gives up.
const ATTEMPTS: usize = 5;

impl Queue<'_> {
    /// What [`Self::land`] would make of `candidates` now. The base stays where it is.
    pub async fn rehearse(&mut self, candidates: &[DoneTask]) -> Result<Chain> {
        let base = self.project.base_tip(&self.mission.base)?;
        Ok(self.integrate_to_land(&base, candidates).await?.chain)
    }

    async fn integrate_to_land(&mut self, base: &Oid, tasks: &[DoneTask]) -> Result<Integration> {
        let follow_ups = self.project.files.follow_ups().read_or_default()?;
        self.integrate(Caches::Drop, &follow_ups, base, tasks).await
    }

    /// Lands as many of `candidates` as pass together on the base as it is now.
    /// With `tested`, only if that gives the very files of this commit.
    pub async fn land(
        &mut self,
        candidates: &[DoneTask],
        tested: Option<&Oid>,
    ) -> Result<Integration> {
        let (project, branch) = (self.project, self.mission.base.clone());
        let (mut candidates, left_out) = (candidates.to_vec(), self.mission.left_out.clone());
        anyhow::ensure!(
            !self.mission.is_base_remote,
            Mission::only_by_pull_request(&branch)
        );
        // Missions land in turn, so that each is checked on top of the one before.
        let turn = project
            .files
            .shared_lock("landing")
            .take_within(super::LOCK_TIME)?;
        let _turn = turn.context("another mission is still landing")?;
        for _ in 0..ATTEMPTS {
            let base = project.base_tip(&branch)?;
            let integration = self.integrate_to_land(&base, &candidates).await?;
            // The user may have stopped a task while the checks ran.
            let (now, count) = (project.mission()?, candidates.len());
            candidates.retain(|it| left_out.contains(&it.slug) || !now.left_out.contains(&it.slug));
            if candidates.len() < count {
                continue;
            }
            let chain = &integration.chain;
            if !chain.steps.is_empty() {
                if let Some(tested) = tested
                    && project.repo.tree_of(tested)? != project.repo.tree_of(chain.tip())?
                {
                    let cause = format!(
                        "{branch} or the work has changed since QA began, so nothing was merged"
                    );
                    return Err(Problem::refused(cause).hint("swarm run --test").into());
                }
                if !self.advance(chain)? {
                    continue;
                }
            }
            self.record(&integration, &candidates, false);
            self.ledger.trouble = None;
            self.save()?;
            return Ok(integration);
        }
        let problem = Problem::refused(format!("{branch} keeps moving while the check runs"));
        Err(problem.hint("swarm merge").into())
    }

    /// Moves the base to the chain's tip. False if someone else moved it first.
    fn advance(&mut self, chain: &Chain) -> Result<bool> {
        let slugs: Vec<_> = chain.steps.iter().map(|step| step.slug.clone()).collect();
        let commits = chain
            .steps
            .iter()
            .map(|step| (step.slug.clone(), step.commit.clone()));
        let names = text::list(&slugs, 20);
        let steps = slugs.iter().cloned().zip(chain.steps.iter().cloned());
        self.ledger.landed_as.extend(steps);
        let moved = self.move_base(
            MoveKind::Merge(slugs),
            &chain.base,
            chain.tip(),
            commits.collect(),
        )?;
        if moved {
            self.worktree.recorder.note(EventKind::Merged, names);
        }
        Ok(moved)
    }

    /// Moves the base so that a kill at any moment is mended, and `undo` can take it back.
    /// `commits` count as merged once it has moved. False if someone else moved it first.
    pub fn move_base(
        &mut self,
        kind: MoveKind,
        from: &Oid,
        to: &Oid,
        commits: BTreeMap<Slug, Oid>,
    ) -> Result<bool> {
        let (project, mission) = (self.project, self.mission.clone());
        let moved = BaseMove::new(kind, &mission, from, to);
        self.ledger.landing = Some(PendingMove { moved, commits });
        self.save()?;
        let result = self.move_branch(&mission.base, from, to, "merge");
        // The branch decides. A hook that fails after the move does not take the move back.
        let took_place = self.settle()?;
        match result {
            Err(error) if !took_place && project.base_tip(&mission.base)? == *from => Err(error),
            _ => Ok(took_place),
        }
    }
}
