//! The gate: the only thing that makes a task done. Its verdict names one commit.

use anyhow::Result;

use super::Supervisor;
use super::inspect::inspect;
use super::rules::Rules;
use crate::git::{Dirt, Repo};
use crate::state::{Snapshot, Verdict};
use crate::text;
use crate::workspace::{Copies, Workspace};

impl Supervisor<'_> {
    /// The verdict, or the refusal as the agent should read it. Its first line sums it up.
    pub(super) async fn gate(&self) -> Result<Result<Verdict, String>> {
        let workspace = self.workspace()?;
        let snapshot = Snapshot::read(self.project)?;
        if let Some(refusal) = self.unfinished_git_work(&workspace)? {
            return Ok(Err(refusal));
        }
        let rules = Rules::new(
            self.project,
            &workspace.mission,
            self.task(&workspace.mission)?,
        )?;
        if let Some(files) = listed(workspace.dirt_unless(|path| rules.breach(path).is_none())?) {
            return Ok(Err(format!(
                "there is uncommitted work: {files}\nCommit what belongs to the task, and delete the rest."
            )));
        }
        let commit = workspace.git.head()?;
        let verdict = match inspect(self.project, &snapshot, self.slug, &commit)? {
            Ok(verdict) => verdict,
            refusal => return Ok(refusal),
        };

        let copies = Copies::find(&workspace.git, &workspace.mission)?;
        if let Some(failure) = workspace.set_up(&copies).await? {
            return Ok(Err(format!("setup {}", failure.failure())));
        }
        let checks = [
            &workspace.mission.config.check,
            &self.task(&workspace.mission)?.check,
        ];
        let mut commands: Vec<_> = checks.into_iter().filter_map(Option::as_deref).collect();
        commands.dedup();
        let checked = workspace
            .check(&commands, workspace.check_time()?, true)
            .await?;
        let timed_out = checked
            .failure
            .as_ref()
            .is_some_and(|ran| ran.code.is_none());
        {
            let mut record = self.record.borrow_mut();
            record.flaky |= checked.flaky;
            record.budget.check_timeouts = if timed_out {
                record.budget.check_timeouts + 1
            } else {
                0
            };
        }
        if let Some(failure) = checked.failure {
            return Ok(Err(format!(
                "the check {}\nFind the cause and fix it. Do not weaken, skip or delete a test to get past it.",
                failure.failure()
            )));
        }

        if workspace.git.head()? != commit {
            return Ok(Err(
                "the branch moved while the check ran\nLeave nothing running that commits.".into(),
            ));
        }
        Ok(match listed(workspace.own_dirt()?) {
            None => self.review(&workspace, verdict).await?,
            Some(files) => Err(format!(
                "running the check changed files: {files}\n\
                 The check must pass on exactly what is committed. Commit the changes if they \
                 belong to the task; otherwise keep the check from making them."
            )),
        })
    }

    pub(super) fn unfinished_git_work(&self, workspace: &Workspace) -> Result<Option<String>> {
        let branch = self.slug.branch();
        if let Some(operation) = workspace.git.operation_in_progress()? {
            return Ok(Some(format!(
                "a {operation} is half done in the worktree\nFinish it, or run: git {operation} --abort"
            )));
        }
        let is_on_branch =
            Repo::open(workspace.path())?.current_branch()?.as_ref() == Some(&branch);
        Ok((!is_on_branch).then(|| {
            format!(
                "the worktree is not on {branch}\n\
                 Only that branch counts. To bring it here, run: git switch -C {branch}"
            )
        }))
    }
}

fn listed(dirt: Vec<Dirt>) -> Option<String> {
    (!dirt.is_empty()).then(|| text::list(dirt.into_iter().map(|dirt| dirt.path), 40))
}
