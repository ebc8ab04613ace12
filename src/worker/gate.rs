//! The gate: the only thing that makes a task done. Its verdict names one commit.

use anyhow::Result;

use super::Supervisor;
use super::inspect::inspect;
use super::rules::Rules;
use crate::git::{Dirt, Oid, Repo};
use crate::state::{Snapshot, Verdict};
use crate::text;
use crate::workspace::Workspace;

pub(super) enum Outcome {
    Passed(Verdict),
    /// As the agent should read it. The first line sums it up.
    Refused(String),
    /// A message from the user has come, which may change the work. The gate waits for that.
    MessageFirst,
}

impl Supervisor<'_> {
    pub(super) async fn gate(&self) -> Result<Outcome> {
        let workspace = self.workspace()?;
        let mut outcome = match self.check_commit(&workspace).await? {
            Ok(verdict) => self.prove(&workspace, verdict).await?,
            Err(refusal) => Outcome::Refused(refusal),
        };
        if let Outcome::Passed(verdict) = &mut outcome
            && let Some(flake) = self.failures().read_or_default()?.flake
        {
            verdict.warnings.push(self.recorder.clean(&flake.warning()));
        }
        Ok(outcome)
    }

    /// The verdict for work that is committed, in scope and green, or else the refusal.
    async fn check_commit(&self, workspace: &Workspace<'_>) -> Result<Result<Verdict, String>> {
        let (snapshot, task) = (
            Snapshot::read(self.project)?,
            self.task(&workspace.mission)?,
        );
        if let Some(refusal) = self.unmet_criteria(task.criteria())? {
            return Ok(Err(refusal));
        }
        if let Some(refusal) = self.unfinished_git_work(workspace)? {
            return Ok(Err(refusal));
        }
        let rules = Rules::new(self.project, &workspace.mission, task)?;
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

        let aside = workspace.set_litter_aside()?;
        let failure = self.run_checks(workspace, &verdict, &aside).await?;
        workspace.sweep_litter()?;
        let edits = workspace.edits_among(&aside)?;
        if let Some(saved) = aside.saved.as_ref().filter(|_| !edits.is_empty()) {
            return Ok(Err(undone_edits(&edits, saved)));
        }
        if let Some(failure) = failure {
            return Ok(Err(failure));
        }

        if workspace.git.head()? != commit {
            return Ok(Err(
                "the branch moved while the check ran\nLeave nothing running that commits.".into(),
            ));
        }
        Ok(match listed(workspace.own_dirt()?) {
            None => Ok(verdict),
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

fn undone_edits(paths: &[&str], saved: &Oid) -> String {
    let words: Vec<_> = paths.iter().map(|path| text::quote(path)).collect();
    let (files, words, saved) = (text::list(paths, 40), words.join(" "), saved.short());
    format!(
        "your edits to {files} are outside this task's scope, and are undone\n\
         If the task cannot be done without them, bring them back and commit: \
         swarm claim {words} && git restore --source={saved} -- {words}"
    )
}

fn listed(dirt: Vec<Dirt>) -> Option<String> {
    (!dirt.is_empty()).then(|| text::list(dirt.into_iter().map(|dirt| dirt.path), 40))
}
