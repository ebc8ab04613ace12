//! Which tasks are on the base. The branch decides, since the user may move it too.

use std::collections::HashSet;

use anyhow::Result;

use super::{BaseMove, Landing, Ledger, Step, Verdict};
use crate::git::{Oid, Repo};
use crate::plan::{Config, Slug};

impl Ledger {
    /// The commits that the queue has made of a task's `verdict`, and that may be on the base.
    pub fn steps_of<'a>(&'a self, slug: &Slug, verdict: &Verdict) -> Vec<&'a Step> {
        let staged = self.staging.iter().flat_map(|chain| &chain.steps);
        let steps = self.landed_as.get(slug).into_iter().chain(staged);
        steps
            .filter(|step| step.slug == *slug && step.commit == verdict.commit)
            .collect()
    }

    /// Takes in that the user has merged a done task with git, or has reset its commit away.
    /// `on_base` has those of the task's commits that `base` holds.
    pub fn follow_base(
        &mut self,
        repo: &Repo,
        config: &Config,
        (base, on_base): (&Oid, &HashSet<Oid>),
        slug: &Slug,
        verdict: &Verdict,
    ) -> Result<()> {
        let commit = &verdict.commit;
        let mut steps = self.steps_of(slug, verdict).into_iter();
        let step = steps.find(|step| on_base.contains(&step.made)).cloned();
        let is_held = step.is_some() || on_base.contains(commit);
        if !self.merged.contains_key(slug) {
            if is_held && repo.tip(&slug.branch())?.is_none_or(|tip| tip == *commit) {
                self.merged.insert(slug.clone(), commit.clone());
                self.landed_as.extend(step.map(|it| (slug.clone(), it)));
            }
        } else if !is_held
            && repo
                .lacks_every_change(base, &verdict.from, commit, |path| config.is_shared(path))
                .unwrap_or(false)
        {
            // After a squash or a rebase the commit is gone too, but its changes are there.
            self.merged.remove(slug);
        }
        Ok(())
    }

    /// Closes an open landing by what the base branch shows. Returns it if it took place.
    pub fn settle(&mut self, repo: &Repo) -> Result<Option<BaseMove>> {
        let Some(Landing { moved, commits }) = self.landing.take() else {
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
