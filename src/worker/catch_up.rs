//! Brings into a task's branch what it has to build on: the latest work of its needs, or, for a
//! repair, `swarm/staging`.
//!
//! A plain merge would keep what has left the base or the mission since. It would also conflict
//! over others' work, which the queue commits anew each time. So what is merged is a commit with
//! the new files, whose parent is the old origin of the task's changes.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Supervisor;
use super::origin::origin;
use crate::git::Oid;
use crate::merge::{LeftOut, preview};
use crate::plan::Slug;
use crate::state::{BuiltOn, Candidate, Chain, EventKind, Snapshot};
use crate::text;
use crate::workspace::Workspace;

impl Supervisor<'_> {
    /// Work that is not committed stays where it is. Its verdict then shows what it lacks.
    pub(super) async fn catch_up(&self, workspace: &Workspace<'_>) -> Result<()> {
        let needs = workspace.mission.plan.all_needs(self.slug);
        let is_repair = self.record.borrow().repair.is_some();
        if needs.is_empty() && !is_repair {
            return Ok(());
        }
        let (repo, snapshot) = (&self.project.repo, Snapshot::read(self.project)?);
        let Some(needs) = latest_verdicts(&snapshot, needs) else {
            return Ok(());
        };
        let head = workspace.git.head()?;
        let origin = origin(self.project, &snapshot, self.slug, &head)?;
        let has_needs = needs.is_empty() || origin.needs == needs;
        let staging = snapshot.ledger.staging.as_ref();
        let staging = staging.filter(|chain| {
            let is_without_it = chain.steps.iter().all(|step| step.slug != *self.slug);
            is_without_it && repo.tree_of(chain.tip()).is_ok()
        });
        let staging =
            staging.and_then(|chain| Some((chain, self.steps_for(&snapshot, chain, &needs)?)));
        let onto = match staging {
            Some((chain, _)) if is_repair => {
                if has_needs && repo.holds(chain.tip(), &origin.from)? {
                    // The worker's own `git merge` does the right thing.
                    return Ok(());
                }
                chain.tip().clone()
            }
            _ if has_needs => return Ok(()),
            // Needs that clash among themselves go together only as the queue has staged them.
            _ => match (self.base_with(&snapshot, &needs)?, staging) {
                (Some(commit), _) => commit,
                (None, Some((chain, count))) => chain.after(count).clone(),
                (None, None) => return Ok(()),
            },
        };
        if self.unfinished_git_work(workspace)?.is_some() || !workspace.own_dirt()?.is_empty() {
            return Ok(());
        }
        let what = match is_repair {
            true => "the staged work".into(),
            false => format!("the work of {}", text::list(needs.keys(), 5)),
        };
        self.recorder
            .note(EventKind::Preparing, format!("building on {what}"));
        let (git, from) = (&workspace.git, &origin.from);
        let onto = match repo.holds(&onto, from)? {
            true => onto,
            false => git.private_commit(
                &repo.tree_of(&onto)?,
                &[from, &onto],
                &format!("Build on {what}"),
            )?,
        };
        self.update(|record| {
            record.forks.push(onto.clone());
            let commit = onto.clone();
            record.built_on = Some(BuiltOn { commit, needs });
        })?;
        if repo.holds(&onto, &head)? {
            return workspace.move_branch(&onto);
        }
        if !repo.holds(&head, from)? {
            // git finds where two sides parted only by their history.
            let tree = repo.tree_of(&head)?;
            workspace.move_branch(&git.private_commit(
                &tree,
                &[&head, from],
                "Mark the origin",
            )?)?;
        }
        if let Some(why) = workspace.merge(&onto, &format!("Merge {what}")).await? {
            let task = format!(
                "swarm has begun to merge {what} into your branch, and that {}\n\
                 See `git status`. Resolve each conflict so that both sides' intent survives, and \
                 commit. What their side lacks of others' earlier work has been taken out: do not \
                 bring it back.",
                text::one_line(&why, 500)
            );
            self.update(|record| record.feedback = Some(task))?;
        }
        Ok(())
    }

    /// How many steps of `chain` it takes to hold all of `needs`. `None` if it lacks one.
    fn steps_for(
        &self,
        snapshot: &Snapshot,
        chain: &Chain,
        needs: &BTreeMap<Slug, Oid>,
    ) -> Option<usize> {
        let (repo, ledger) = (&self.project.repo, &snapshot.ledger);
        let mut count = 0;
        for (slug, commit) in needs {
            let mut steps = chain.steps.iter();
            match steps.position(|step| step.slug == *slug && step.commit == *commit) {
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
        let tasks = unmerged.map(|need| snapshot.task(need)?.candidate());
        let Some(tasks) = tasks.collect::<Option<Vec<Candidate>>>() else {
            return Ok(None);
        };
        let base = self.project.base_tip(&snapshot.mission.base)?;
        let tasks = snapshot.in_merge_order(tasks);
        let built = preview(self.project, &base, &tasks, BTreeMap::new(), |_| false)?;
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
