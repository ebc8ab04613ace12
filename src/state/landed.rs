//! Which tasks are on the base. The branch decides, since the user may move it too.

use anyhow::Result;

use super::{BaseMove, Landing, Ledger, Verdict};
use crate::git::{Oid, Repo};
use crate::plan::{Config, Slug};

impl Ledger {
    /// Takes in that the user has merged a done task with git, or has reset its merge away.
    /// `is_held` says whether `base` holds the verdict's commit.
    pub fn follow_base(
        &mut self,
        repo: &Repo,
        config: &Config,
        base: &Oid,
        slug: &Slug,
        verdict: &Verdict,
        is_held: bool,
    ) -> Result<()> {
        let commit = &verdict.commit;
        if !self.merged.contains_key(slug) {
            if is_held && repo.tip(&slug.branch())?.is_none_or(|tip| tip == *commit) {
                self.merged.insert(slug.clone(), commit.clone());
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
