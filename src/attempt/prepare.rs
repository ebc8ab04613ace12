//! Gets a task's worktree ready: its branch, the work of its needs, its brief and its packages.

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{Attempt, Input};
use crate::error::Problem;
use crate::gate::Rules;
use crate::store::{optional, write_if_changed};
use crate::text;
use crate::worktree::{BRIEF_FOLDER, Worktree};

impl Attempt<'_> {
    pub(super) async fn prepare(&self) -> Result<()> {
        let (worktree, branch) = (self.worktree()?, self.branch());
        // What an agent's last run kept there, such as its prompt.
        optional(fs_err::remove_dir_all(worktree.scratch()))?;
        // Before there is a branch, nothing has run that could be left.
        let owns_branch = self.record().owns_branch;
        match owns_branch {
            true => worktree.take_over(&branch)?,
            false => worktree.unlock_branch(&branch)?,
        }
        self.restore_worktree(&worktree)?;
        // The scopes may have grown since the worktree was made.
        worktree.check_out_scopes();
        self.catch_up(&worktree).await?;
        self.write_brief(&worktree)?;
        let failure = worktree.set_up(worktree.copies()?).await?;
        self.apply(Input::Prepared {
            tree: self.repository.repo.tree_of(&worktree.git.head()?)?,
            setup_failure: failure.map(|ran| format!("setup {}", ran.failure())),
        })
    }

    /// For the task's scope as it is now.
    pub(super) fn hide_byproducts(&self, worktree: &Worktree) -> Result<()> {
        let it = self.assignment();
        let rules = Rules::new(self.repository, &it.revision, &it.task, &it.claimed)?;
        worktree.hide_byproducts(|path| rules.breach(path).is_none())
    }

    /// A worktree that has no brief yet gets the latest when it is prepared.
    pub(super) fn renew_brief(&self) -> Result<()> {
        let worktree = self.worktree()?;
        match worktree.exists()? && worktree.path().join(BRIEF_FOLDER).exists() {
            true => self.write_brief(&worktree),
            false => Ok(()),
        }
    }

    /// The worker's own prompt, the project's context and every task's spec, where git ignores them.
    fn write_brief(&self, worktree: &Worktree) -> Result<()> {
        let (folder, assignment) = (worktree.path().join(BRIEF_FOLDER), self.assignment());
        let (brief, specs) = (&assignment.brief, self.repository.folders.specs());
        let files = [
            (".gitignore", "*\n"),
            ("PROMPT.md", &brief.prompt),
            ("AGENT.md", &brief.context),
        ];
        let is_file = |name: &str| {
            folder
                .join(name)
                .symlink_metadata()
                .is_ok_and(|it| it.is_file())
        };
        // An agent may be reading, so a folder that is as swarm made it stays in place.
        let is_intact = !folder.is_symlink()
            && files.iter().all(|(name, _)| is_file(name))
            && folder.join("specs").read_link().is_ok_and(|it| it == specs);
        if !is_intact {
            optional(fs_err::remove_dir_all(&folder))?;
            fs_err::create_dir_all(&folder)?;
            // Copies would grow with the square of the plan.
            symlink(specs, folder.join("specs"))?;
        }
        for (name, text) in files {
            write_if_changed(&folder.join(name), text)?;
        }
        Ok(())
    }
}

/// swarm never resets or deletes a branch that it did not make.
pub fn foreign_branch(branch: &str) -> Problem {
    let free_name = format!("old-{}", branch.replace('/', "-"));
    Problem::refused(format!(
        "the branch {branch} is in the way, and is not this mission's"
    ))
    .hint(format!(
        "git branch -m {} {}",
        text::quote(branch),
        text::quote(&free_name)
    ))
}
