//! What the merge queue has found out.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{BaseMove, Chain, Pulls, TaskCommit};
use crate::git::{Oid, Repo};
use crate::model::{Flake, Revision, Symptom, Verdict};
use crate::plan::Slug;

/// Every look at the mission searches this many commits. The queue searches all.
const NEWS: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub base_check: Option<BaseCheck>,
    /// The base check failed over a mistake in the plan.
    pub plan_is_at_fault: bool,
    /// What the base check found that keeps no task from starting.
    pub launch_warnings: Vec<String>,
    /// The branch of the trial commit. Written before it is made, and cleared once it is gone.
    pub trial_branch: Option<String>,
    /// How long the checks took on the base.
    pub check_took: Duration,
    /// Paths that `setup` or a check changes on the untouched base. A folder ends in `/`.
    #[serde(rename = "litter")]
    pub byproducts: BTreeSet<String>,
    /// The digest of each tracked byproduct after that run.
    #[serde(rename = "litter_contents")]
    pub byproduct_contents: BTreeMap<String, String>,
    /// What `swarm/staging` holds, and the launch whose checks it passed.
    pub staging: Option<Chain>,
    pub staging_launch: u32,
    /// The tip of `swarm/staging` has yet to pass from scratch.
    pub staging_is_warm: bool,
    /// Set before the branch is made: without it, a branch of that name is someone else's.
    pub owns_staging: bool,
    /// The commit at which each task passed together with the others.
    pub staged: BTreeMap<Slug, Oid>,
    pub clashes: BTreeMap<Slug, Clash>,
    /// The `shared` files in which a task's lines were put beside others' with no agent.
    pub combined: BTreeMap<Slug, Vec<String>>,
    /// The commit at which each task was merged.
    pub merged: BTreeMap<Slug, Oid>,
    /// What the queue made of each task that has landed, or was about to.
    pub landed_as: BTreeMap<Slug, TaskCommit>,
    /// Written before the base moves, and cleared after.
    pub landing: Option<PendingMove>,
    pub trouble: Option<QueueFailure>,
    /// The request that `launch --merge` last carried out.
    pub landed: Option<String>,
    /// Digests of the trees that passed, each with its checks, `setup` and copied files.
    pub green: VecDeque<String>,
    /// The green trees that passed with nothing kept from an earlier run. Only these may land.
    pub green_from_scratch: VecDeque<String>,
    /// Digests of the trees that a task was blamed for, each with how it failed.
    pub red: VecDeque<(String, Symptom)>,
    /// The flakes that the queue has traced to a task. Each holds its task.
    pub flakes: BTreeMap<Slug, Flake>,
    /// The tasks that were being checked when a check failed and then passed.
    pub flaky: BTreeSet<Slug>,
    /// A check failed and then passed on the base itself.
    pub flaky_base: bool,
    pub pulls: Pulls,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseCheck {
    pub launch: u32,
    /// Why no task may start, with the fix as its last line.
    pub failure: Option<String>,
}

/// A task has passed the gate, but conflicts with the others' work or fails a check with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Clash {
    /// The number of the verdict, from 1.
    pub pass: usize,
    /// The first line sums it up.
    pub reason: String,
    /// Whether it clashed with `swarm/staging`, so that merging that shows the clash.
    pub on_staging: bool,
    /// The task failed to land, perhaps for want of one that was left out, so it is staged first.
    #[serde(default)]
    pub goes_first: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingMove {
    pub moved: BaseMove,
    pub commits: BTreeMap<Slug, Oid>,
}

/// The queue cannot go on, through no task's fault.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QueueFailure {
    /// The request that failed, which the coordinator does not repeat.
    pub request: String,
    pub reason: String,
}

// The base branch decides which tasks have landed, since the user may move it too.
impl Ledger {
    /// What the queue has made of the tasks, and `base` may hold.
    pub fn commits_perhaps_on<'a>(&'a self, base: &'a Oid) -> impl Iterator<Item = &'a Oid> {
        let earlier = self.staging.iter().filter(move |chain| chain.base != *base);
        let staged = earlier.flat_map(|chain| &chain.steps);
        self.landed_as.values().chain(staged).map(|step| &step.made)
    }

    /// Notices that the user has merged `swarm/staging` with git.
    pub fn note_landed(&mut self, on_base: &HashSet<Oid>) {
        let staged = self.staging.iter().flat_map(|chain| &chain.steps);
        let landed = staged.filter(|step| on_base.contains(&step.made));
        (self.landed_as).extend(landed.map(|step| (step.slug.clone(), step.clone())));
    }

    /// The newest commits of `base` that the queue has not looked at, or made itself.
    pub fn news_of(&self, repo: &Repo, base: &Oid) -> Result<Vec<Oid>> {
        let staged = self
            .staging
            .iter()
            .flat_map(|chain| chain.steps.iter().map(|it| &it.made).chain([&chain.base]));
        let known =
            HashSet::<&Oid>::from_iter(staged.chain(self.landed_as.values().map(|it| &it.made)));
        repo.line_back_from(base, NEWS, |commit| known.contains(commit))
    }

    /// Notices that the user has merged, squashed or rebased a done task in, or has reset its commit
    /// away. `on_base` has those of the task's commits that `base` holds.
    pub fn follow_base(
        &mut self,
        repo: &Repo,
        revision: &Revision,
        (base, on_base, news): (&Oid, &HashSet<Oid>, &[Oid]),
        slug: &Slug,
        verdict: &Verdict,
    ) -> Result<()> {
        let commit = &verdict.commit;
        let step = self
            .landed_as
            .get(slug)
            .filter(|step| step.commit == *commit);
        let is_held = on_base.contains(commit) || step.is_some_and(|it| on_base.contains(&it.made));
        if !self.merged.contains_key(slug) {
            let since = news
                .split(|it| *it == verdict.fork)
                .next()
                .unwrap_or_default();
            let is_copied = || {
                repo.has_taken_in(since, &verdict.from, commit, |path| {
                    revision.config.is_shared(path)
                })
            };
            if (is_held || is_copied())
                && repo
                    .tip(&revision.layout.branch(slug))?
                    .is_none_or(|tip| tip == *commit)
            {
                self.merged.insert(slug.clone(), commit.clone());
            }
        } else if !is_held
            && repo
                .lacks_every_change(base, &verdict.from, commit, |path| {
                    revision.config.is_shared(path)
                })
                .unwrap_or(false)
        {
            // After a squash or a rebase the commit is gone too, but its changes are there.
            self.merged.remove(slug);
        }
        Ok(())
    }

    /// Closes the pending move by what the base branch shows. Returns the move if it took place.
    pub fn settle(&mut self, repo: &Repo) -> Result<Option<BaseMove>> {
        let Some(PendingMove { moved, commits }) = self.landing.take() else {
            return Ok(None);
        };
        match repo.tip(&moved.branch)? {
            Some(tip) if repo.holds(&tip, &moved.after)? => {
                self.merged.extend(commits);
                Ok(Some(moved))
            }
            _ => Ok(None),
        }
    }
}
