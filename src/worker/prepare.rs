//! Gets a task's worktree ready: its branch, the work of its needs, its brief and its packages.

use anyhow::{Context, Result};

use super::Supervisor;
use super::rules::Rules;
use crate::error::Problem;
use crate::state::{EventKind, Phase};
use crate::store::optional;
use crate::text;
use crate::workspace::{BRIEF_FOLDER, Workspace};

impl Supervisor<'_> {
    /// Returns an ending if no agent could work here.
    pub(super) async fn prepare(&self) -> Result<Option<Phase>> {
        let workspace = self.workspace()?;
        // What an agent's last run kept there, such as its prompt.
        optional(fs_err::remove_dir_all(self.scratch()))?;
        // Before there is a branch, nothing has run that could be left.
        match self.record.borrow().owns_branch {
            true => workspace.take_over(&self.slug.branch())?,
            false => workspace.unlock_branch(&self.slug.branch())?,
        }
        self.restore_worktree(&workspace)?;
        self.catch_up(&workspace).await?;
        self.write_brief(&workspace)?;

        if let Some(failure) = workspace.set_up(workspace.copies()?).await? {
            let failure = format!("setup {}", failure.failure());
            let is_agents_to_fix =
                self.record.borrow().turns > 0 || self.task(&workspace.mission)?.fixes_base;
            if !is_agents_to_fix {
                return Ok(Some(Phase::Failed(failure)));
            }
            self.recorder.note(EventKind::Notice, &failure);
            // On its first turn, a task that fixes the base expects no better.
            let mut record = self.record.borrow_mut();
            if record.turns > 0 {
                record.feedback.get_or_insert(failure);
            }
        }
        if self.record.borrow().trees.is_none() {
            let tree = self.project.repo.tree_of(&workspace.git.head()?)?;
            self.record.borrow_mut().trees = Some((tree.clone(), tree));
        }
        Ok(None)
    }

    /// For the task's scope as it is now.
    pub(super) fn hide_litter(&self, workspace: &Workspace) -> Result<()> {
        let rules = Rules::new(
            self.project,
            &workspace.mission,
            self.task(&workspace.mission)?,
        )?;
        workspace.hide_litter(|path| rules.breach(path).is_none())
    }

    /// The worker's own prompt, the project's context and every task's spec, where git ignores them.
    fn write_brief(&self, workspace: &Workspace) -> Result<()> {
        let folder = workspace.path().join(BRIEF_FOLDER);
        optional(fs_err::remove_dir_all(&folder))?;
        fs_err::create_dir_all(folder.join("specs"))?;
        fs_err::write(folder.join(".gitignore"), "*\n")?;
        for task in &workspace.mission.plan.tasks {
            let brief = self
                .project
                .files
                .brief(&task.slug)
                .read()?
                .context("a task has no brief")?;
            fs_err::write(folder.join(format!("specs/{}.md", task.slug)), brief.spec)?;
            if task.slug == *self.slug {
                fs_err::write(folder.join("PROMPT.md"), brief.prompt)?;
                fs_err::write(folder.join("AGENT.md"), brief.context)?;
            }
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
