//! One merge commit for each task, made in memory where git allows.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Integration, Queue};
use crate::git::{Git, Oid};
use crate::plan::Slug;
use crate::state::{Candidate, Chain, Mission, Project, Step};
use crate::text;
use crate::workspace::{Caches, Combined};

/// Why a candidate has no merge commit.
#[derive(Debug, Clone, PartialEq)]
pub enum LeftOut {
    /// The base holds its commit already.
    AlreadyMerged,
    /// It conflicts, or it breaks the checks. The first line sums it up.
    Clashed(String),
    /// This need of its was left out.
    HeldBy(Slug),
}

impl Queue<'_> {
    /// Merges each candidate that is not in `left_out`, and adds to that the ones that cannot be.
    /// Merges in `known` are used again for as long as they are the same ones.
    pub(super) async fn build(
        &self,
        base: &Oid,
        candidates: &[Candidate],
        known: Option<&Chain>,
        left_out: &mut BTreeMap<Slug, LeftOut>,
    ) -> Result<Chain> {
        let mut chain = Chain {
            base: base.clone(),
            steps: Vec::new(),
        };
        let mut signs = None;
        for candidate in candidates {
            if is_left_out(self.workspace.project, base, candidate, left_out)? {
                continue;
            }
            if let Some(step) = reusable(self.workspace.project, known, &chain, candidate) {
                chain.steps.push(step);
                continue;
            }
            let sign = match signs {
                Some(sign) => sign,
                None => *signs.insert(self.workspace.shared_git().signs_commits()?),
            };
            match self.merge(chain.tip(), candidate, sign).await? {
                Combined::Merged(merge) => chain.steps.push(candidate.step(merge)),
                Combined::Clashed(why) => {
                    drop(left_out.insert(candidate.slug.clone(), LeftOut::Clashed(why)))
                }
            }
        }
        Ok(chain)
    }

    async fn merge(&self, tip: &Oid, candidate: &Candidate, sign: bool) -> Result<Combined> {
        let workspace = &self.workspace;
        let git = workspace
            .shared_git()
            .with_limit(workspace.mission.check_time(self.ledger.check_took));
        let message = message(&workspace.mission, &candidate.slug);
        if git.merges_faithfully_in_memory()? && !Git::has_merge_hooks(&workspace.mission.git_hooks)
        {
            let merged = git.merge_in_memory(tip, &candidate.commit)?;
            if merged.conflicts.is_empty() {
                let merge =
                    git.commit_tree(&merged.tree, &[tip, &candidate.commit], &message, sign)?;
                return Ok(Combined::Merged(merge));
            }
            if !workspace.can_settle(&merged.conflicts) {
                return Ok(Combined::conflict(&merged.conflicts));
            }
        }
        workspace.reset_to(tip, Caches::Keep)?;
        workspace.merge(&candidate.commit, &message).await
    }
}

/// What merging would come to, short of the checks, with the tasks that are known to be
/// `left_out`. It changes nothing.
pub fn preview(
    project: &Project,
    base: &Oid,
    candidates: &[Candidate],
    mut left_out: BTreeMap<Slug, LeftOut>,
) -> Result<Integration> {
    let (git, mission) = (&project.git, project.mission()?);
    let mut chain = Chain {
        base: base.clone(),
        steps: Vec::new(),
    };
    let staging = project.files.ledger().read_or_default()?.staging;
    for candidate in candidates {
        if is_left_out(project, base, candidate, &mut left_out)? {
            continue;
        }
        if let Some(step) = reusable(project, staging.as_ref(), &chain, candidate) {
            chain.steps.push(step);
            continue;
        }
        let mut merged = git.merge_in_memory(chain.tip(), &candidate.commit)?;
        merged
            .conflicts
            .retain(|file| mission.config.regenerator(file).is_none());
        if merged.conflicts.is_empty() {
            let merge =
                git.private_commit(&merged.tree, &[chain.tip(), &candidate.commit], "Preview")?;
            chain.steps.push(candidate.step(merge));
        } else if let Combined::Clashed(why) = Combined::conflict(&merged.conflicts) {
            left_out.insert(candidate.slug.clone(), LeftOut::Clashed(why));
        }
    }
    Ok(Integration { chain, left_out })
}

/// The step of `known` that merged `candidate` onto the tip of `chain`.
fn reusable(
    project: &Project,
    known: Option<&Chain>,
    chain: &Chain,
    candidate: &Candidate,
) -> Option<Step> {
    let step = known?.steps_after(chain.tip())?.first()?;
    let is_same = (&step.slug, &step.commit) == (&candidate.slug, &candidate.commit);
    // git prunes the merge if someone deletes `swarm/staging`.
    (is_same && project.repo.tree_of(&step.merge).is_ok()).then(|| step.clone())
}

/// Adds `candidate` to `left_out` if there is no point in merging it.
fn is_left_out(
    project: &Project,
    base: &Oid,
    candidate: &Candidate,
    left_out: &mut BTreeMap<Slug, LeftOut>,
) -> Result<bool> {
    let is_missing = |need: &&Slug| {
        left_out
            .get(need)
            .is_some_and(|why| *why != LeftOut::AlreadyMerged)
    };
    let why = if left_out.contains_key(&candidate.slug) {
        return Ok(true);
    } else if project.repo.holds(base, &candidate.commit)? {
        LeftOut::AlreadyMerged
    } else if let Some(need) = candidate.needs.iter().find(is_missing) {
        LeftOut::HeldBy(need.clone())
    } else {
        return Ok(false);
    };
    left_out.insert(candidate.slug.clone(), why);
    Ok(true)
}

/// It starts like git's own, which commit linters know to let pass.
fn message(mission: &Mission, slug: &Slug) -> String {
    let goal = mission.plan.task(slug).map_or("", |task| &task.goal);
    format!("Merge branch '{}'\n\n{}", slug.branch(), text::plain(goal))
}

impl Candidate {
    fn step(&self, merge: Oid) -> Step {
        Step {
            slug: self.slug.clone(),
            commit: self.commit.clone(),
            merge,
        }
    }
}
