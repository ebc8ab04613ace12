//! `swarm merge`: which tasks it tries, and what comes of them. Work that has changed since its
//! verdict is inspected again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::error::Problem;
use crate::git::Oid;
use crate::merge::{self, Describe, Forge, Integration, LeftOut, Queue};
use crate::model::Verdict;
use crate::plan::Slug;
use crate::state::{DoneTask, Grouping, Project, Snapshot, Stale, State};
use crate::text;
use crate::worktree::Resources;

#[derive(Default)]
pub struct Selection {
    /// Each comes after its needs.
    pub candidates: Vec<DoneTask>,
    pub verdicts: BTreeMap<Slug, Verdict>,
    /// Why the others cannot even be tried.
    pub refused: BTreeMap<Slug, String>,
}

pub struct MergeResult {
    /// In the order of their commits.
    pub landed: Vec<Slug>,
    /// The tasks whose changes the base turned out to hold already.
    pub on_base: Vec<Slug>,
    /// Why each of the others does not land.
    pub refused: BTreeMap<Slug, String>,
}

impl Selection {
    /// The `named` tasks with their needs, or else all that are done.
    pub fn of(project: &Project, snapshot: &Snapshot, named: &[Slug]) -> Result<Self> {
        let mut wanted = named.to_vec();
        if named.is_empty() {
            wanted.extend(snapshot.tasks.iter().map(|task| task.slug.clone()));
        }
        let (mut selection, mut seen) = (Self::default(), BTreeSet::new());
        while let Some(slug) = wanted.pop() {
            let task = snapshot.task(&slug).filter(|_| seen.insert(slug.clone()));
            let Some(task) = task.filter(|task| task.state != State::Merged) else {
                continue;
            };
            let done = task.as_done().zip(task.record.verdict().cloned());
            let Some((mut candidate, mut verdict)) = done else {
                if named.contains(&slug) {
                    let cause = format!("{slug} is not done: its state is {}", task.state);
                    return Err(Problem::refused(cause).hint("swarm status").into());
                }
                continue;
            };
            // The gate's other half, the checks, is what the queue runs anyway.
            if let Some(Stale::BranchMoved(commit)) = &task.stale {
                let (branch, claimed) =
                    (snapshot.branch(project, &slug)?, project.claimed_by(&slug)?);
                match branch.inspect(commit, &claimed, &snapshot.ledger.byproducts)? {
                    Ok(fresh) => verdict = with_warnings_of(fresh, verdict),
                    Err(refusal) => {
                        selection.refused.insert(slug, refusal);
                        continue;
                    }
                }
                (candidate.from, candidate.commit) = (verdict.from.clone(), verdict.commit.clone());
            }
            wanted.extend(candidate.needs.iter().cloned());
            selection.verdicts.insert(slug, verdict);
            selection.candidates.push(candidate);
        }
        selection.put_in_order(snapshot);
        Ok(selection)
    }

    /// What [`Self::land`] would return, as far as is known without running a check.
    pub fn preview(&self, project: &Project, snapshot: &Snapshot) -> Result<MergeResult> {
        let (mission, tasks) = (&snapshot.mission, &self.candidates);
        let clashes = tasks.iter().filter_map(|task| {
            let clash = snapshot.task(&task.slug)?.clash.clone()?;
            Some((task.slug.clone(), LeftOut::Clashed(clash.reason)))
        });
        let is_settled = |file: &str| mission.config.regenerator(file).is_some();
        let base = project.base_tip(&mission.base)?;
        let preview = merge::preview(project, &base, tasks, clashes.collect(), is_settled)?;
        Ok(self.result(preview))
    }

    /// `resources` are the queue's. With `tested`, only the very files of that commit may land.
    pub async fn land(
        &self,
        project: &Project,
        resources: Resources,
        tested: Option<&Oid>,
    ) -> Result<MergeResult> {
        let mut queue = Queue::open(project, &resources)?;
        // The question, or the queue, may have taken a while.
        refuse_if_back_at_work(&Snapshot::read(project)?, &self.candidates)?;
        let landed = queue.land(&self.candidates, tested).await;
        queue.close().await?;
        Ok(self.result(landed?))
    }

    /// Opens or updates the pull requests. From then on, the mission builds on the remote's base.
    pub async fn offer(
        &self,
        project: &Project,
        resources: Resources,
        forge: &Forge,
        grouping: Grouping,
        describe: Describe,
    ) -> Result<()> {
        forge.prepare(project)?;
        let lock = project.files.command_lock().take()?;
        let mut mission = (*project.mission()?).clone();
        if mission.base != forge.remotes.base() {
            (mission.base, mission.is_base_remote, mission.merge_at_end) =
                (forge.remotes.base(), true, false);
            project.files.mission().write(&mission)?;
        }
        drop(lock);
        let mut queue = Queue::open(project, &resources)?;
        refuse_if_back_at_work(&Snapshot::read(project)?, &self.candidates)?;
        let offered = queue
            .open_pulls(forge, &self.candidates, grouping, describe)
            .await;
        queue.close().await?;
        offered
    }

    fn result(&self, Integration { chain, left_out }: Integration) -> MergeResult {
        let (mut on_base, mut refused) = (Vec::new(), self.refused.clone());
        for (slug, why) in left_out {
            match why {
                LeftOut::AlreadyMerged => on_base.push(slug),
                LeftOut::Clashed(why) => drop(refused.insert(slug, why)),
                LeftOut::HeldBy(need) => drop(refused.insert(slug, format!("it needs {need}"))),
            }
        }
        let landed = chain.steps.into_iter().map(|step| step.slug).collect();
        MergeResult {
            landed,
            on_base,
            refused,
        }
    }

    /// A task with a need that cannot be tried is refused too.
    fn put_in_order(&mut self, snapshot: &Snapshot) {
        let place = |task: &DoneTask| snapshot.tasks.iter().position(|it| it.slug == task.slug);
        self.candidates.sort_by_cached_key(place);
        let ordered = snapshot.in_merge_order(self.candidates.clone());
        let is_missing = |slug: &&Slug| !ordered.iter().any(|task| task.slug == **slug);
        for task in self.candidates.iter().filter(|it| !ordered.contains(it)) {
            let missing = text::list(task.needs.iter().filter(is_missing), 10);
            let why = format!("it needs {missing}");
            self.refused.insert(task.slug.clone(), why);
        }
        self.candidates = ordered;
    }
}

/// The proof and the review are not repeated here, so what they found of the `old` verdict stands.
fn with_warnings_of(fresh: Verdict, mut old: Verdict) -> Verdict {
    let since = old.commit.short();
    let news = format!("has changed since {since}, the commit that was proven");
    old.warnings.push(news);
    Verdict {
        warnings: old.warnings,
        ..fresh
    }
}

/// Refuses if a worker has taken up one of the `candidates` again since they were selected.
fn refuse_if_back_at_work(now: &Snapshot, candidates: &[DoneTask]) -> Result<()> {
    for DoneTask { slug, pass, .. } in candidates {
        let stands = now.task(slug).is_some_and(|task| {
            task.state == State::Merged || task.as_done().is_some_and(|it| it.pass == *pass)
        });
        if !stands {
            let cause = format!("{slug} has gone back to work meanwhile, so nothing was merged");
            return Err(Problem::refused(cause).hint("swarm merge").into());
        }
    }
    Ok(())
}
