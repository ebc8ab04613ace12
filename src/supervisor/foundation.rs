//! Chooses the commit that a task has to build on: one with the latest work of its needs, or, for a
//! repair, `swarm/staging`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Supervisor;
use crate::git::Oid;
use crate::merge::{LeftOut, preview};
use crate::model::BuiltOn;
use crate::plan::Slug;
use crate::state::{Chain, DoneTask, Snapshot};

impl Supervisor {
    /// The task's own changes begin at `from`, which holds the verdicts `held` of its needs.
    pub(super) fn foundation(
        &self,
        snapshot: &Snapshot,
        from: &Oid,
        held: &BTreeMap<Slug, Oid>,
    ) -> Result<Option<BuiltOn>> {
        let (repo, is_repair) = (&self.project.repo, self.record.borrow().repair.is_some());
        let needs = snapshot.mission.plan.all_needs(&self.slug);
        let Some(needs) = latest_verdicts(snapshot, needs) else {
            return Ok(None);
        };
        // A task is checked again when a need of its own changes, so these speak for all the rest.
        let task = snapshot.mission.plan.task(&self.slug);
        let mut direct = needs.clone();
        direct.retain(|need, _| task.is_some_and(|task| task.needs.contains(need)));
        let has_needs = needs.is_empty() || *held == direct;
        let staging = snapshot.ledger.staging.as_ref();
        let staging = staging.filter(|chain| {
            let is_without_it = chain.steps.iter().all(|step| step.slug != self.slug);
            is_without_it && repo.tree_of(chain.tip()).is_ok()
        });
        let staging =
            staging.and_then(|chain| Some((chain, self.steps_for(snapshot, chain, &needs)?)));
        let commit = match staging {
            Some((chain, _)) if is_repair => {
                if has_needs && repo.has_object(from) && repo.holds(chain.tip(), from)? {
                    // The worker's own `git merge` does the right thing.
                    return Ok(None);
                }
                chain.tip().clone()
            }
            _ if has_needs => return Ok(None),
            // Needs that clash among themselves go together only as the queue has staged them.
            _ => match (self.base_with(snapshot, &needs)?, staging) {
                (Some(commit), _) => commit,
                (None, Some((chain, count))) => chain.after(count).clone(),
                (None, None) => return Ok(None),
            },
        };
        Ok(Some(BuiltOn {
            commit,
            needs: direct,
        }))
    }

    /// How many steps of `chain` it takes to hold all of `needs`. `None` if it lacks one.
    fn steps_for(
        &self,
        snapshot: &Snapshot,
        chain: &Chain,
        needs: &BTreeMap<Slug, Oid>,
    ) -> Option<usize> {
        let (repo, ledger) = (&self.project.repo, &snapshot.ledger);
        let steps = chain.steps.iter().map(|step| (&step.slug, &step.commit));
        let (places, mut count) = (BTreeMap::from_iter(steps.zip(0..)), 0);
        for (slug, commit) in needs {
            match places.get(&(slug, commit)) {
                Some(place) => count = count.max(place + 1),
                None => {
                    let is_current = snapshot.base_tip.as_ref() == Some(&chain.base);
                    let landed = ledger.landed_as.get(slug);
                    let is_held = |made| repo.holds(&chain.base, made).unwrap_or(false);
                    let is_there = is_current || landed.is_some_and(|step| is_held(&step.made));
                    (ledger.merged.contains_key(slug) && is_there).then_some(())?;
                }
            }
        }
        Some(count)
    }

    /// The base with the changes of `needs` and no others. `None` if they conflict.
    fn base_with(&self, snapshot: &Snapshot, needs: &BTreeMap<Slug, Oid>) -> Result<Option<Oid>> {
        let unmerged = needs
            .keys()
            .filter(|need| !snapshot.ledger.merged.contains_key(need));
        let tasks = unmerged.map(|need| snapshot.task(need)?.as_done());
        let Some(tasks) = tasks.collect::<Option<Vec<DoneTask>>>() else {
            return Ok(None);
        };
        let base = self.project.base_tip(&snapshot.mission.base)?;
        let tasks = snapshot.in_merge_order(tasks);
        let built = preview(&self.project, &base, &tasks, BTreeMap::new(), |_| false)?;
        let is_whole = (built.left_out.values()).all(|why| *why == LeftOut::AlreadyMerged);
        Ok(is_whole.then(|| built.chain.tip().clone()))
    }
}

/// The commit at which each of `needs` is done. `None` while one is back at work.
fn latest_verdicts(
    snapshot: &Snapshot,
    needs: impl IntoIterator<Item = Slug>,
) -> Option<BTreeMap<Slug, Oid>> {
    let latest = |need: Slug| {
        let verdict = snapshot.task(&need)?.record.verdict();
        let merged = snapshot.ledger.merged.get(&need);
        let commit = merged.or(verdict.map(|verdict| &verdict.commit))?.clone();
        Some((need, commit))
    };
    needs.into_iter().map(latest).collect()
}
