//! Chooses how a new worktree gets its files: from git, or from a seed where that pays.

use std::time::Duration;

use anyhow::Result;

use super::Workspace;
use crate::git::{Oid, Seed};

/// A seed costs one checkout and makes each further one less than half as dear.
const FEWEST_WORKTREES: usize = 3;

/// The index of about 100 files. Below that, starting git is most of a checkout.
const SMALLEST_INDEX: u64 = 8000;

const SEED_TIME: Duration = Duration::from_mins(30);

impl Workspace<'_> {
    pub(super) fn fill(&self, commit: &Oid) -> Result<()> {
        // git's own checkout overwrites whatever a failed copy has left.
        match self.fill_from_seed(commit) {
            Ok(true) => Ok(()),
            Ok(false) | Err(_) => self.git.fill_worktree(),
        }
    }

    fn fill_from_seed(&self, commit: &Oid) -> Result<bool> {
        let (files, mission) = (&self.project.files, &self.mission);
        let is_small =
            fs_err::metadata(self.project.repo.git_dir()?.join("index"))?.len() < SMALLEST_INDEX;
        if is_small || files.coordinator_lock().holder()?.is_none() {
            return Ok(false);
        }
        let Some(seed) = Seed::of(&self.git, commit, &files.seed_dir())? else {
            return Ok(false);
        };
        if !seed.is_made() {
            // Only tasks that have yet to start are sure to want the same commit.
            let is_base = self.project.base_tip(&mission.base)? == *commit;
            let lacks_files =
                |name: &str| !mission.worktree(name).join(super::BRIEF_FOLDER).exists();
            let to_come = mission
                .rounds
                .keys()
                .filter(|slug| lacks_files(slug.as_str()));
            if !is_base || to_come.take(FEWEST_WORKTREES).count() < FEWEST_WORKTREES {
                return Ok(false);
            }
            let Some(_lock) = files.lock("seed").take_within(SEED_TIME)? else {
                return Ok(false);
            };
            if !seed.is_made() {
                seed.make(&self.git)?;
            }
        }
        seed.plant(self.path()).map(|()| true)
    }
}
