//! The gate: the only thing that makes a task done. Its verdict names one commit.

mod checking;
mod content;
mod evidence;
pub mod harm;
mod inspect;
mod origin;
mod proving;
mod review;
mod rules;
mod stashed;
mod submodules;

use std::cell::RefCell;

use anyhow::Result;
use jiff::Timestamp;

pub use evidence::{Evidence, Reason, Reviewed};
pub use origin::{Origin, OthersWork, TaskBranch};
pub use rules::{Breach, ProtectedFiles, Rules};

use crate::agent::{Answered, Observer, Quota};
use crate::git::{Oid, PathStatus, Repo};
use crate::model::{Brief, Verdict};
use crate::text;
use crate::worktree::Worktree;

/// The most paths that one refusal lists.
const LISTED: usize = 40;

/// Whoever has handed in the work. It also observes the reviewer's events.
pub trait Submitter: Observer {
    fn has_unread_messages(&self) -> bool;

    /// Without a turn left, doubtful work is held, since sending it back would fail the task.
    fn has_a_turn_left(&self) -> Result<bool>;

    fn store(&self, evidence: &Evidence) -> Result<()>;
}

/// One run of the gate on the work in a task's worktree.
pub struct Gate<'a> {
    pub branch: TaskBranch<'a>,
    pub worktree: &'a Worktree<'a>,
    pub brief: &'a Brief,
    pub claimed: &'a [String],
    pub answered: &'a Answered,
    pub quotas: &'a [Quota],
    /// A review that cannot be had by then is given up, so that the work is still staged.
    pub deadline: Option<Timestamp>,
    pub is_base_flaky: bool,
    pub submitter: &'a dyn Submitter,
    pub observed: RefCell<Observations>,
}

#[derive(Debug, Clone)]
pub struct Judgement {
    pub decision: Decision,
    pub observed: Observations,
}

#[derive(Debug, Clone)]
pub enum Decision {
    Passed(Verdict),
    /// The text that the agent is given. Its first line sums up the reason.
    Refused(String),
    /// A message from the user has come, which may change the work. The gate waits for that.
    MessageFirst,
}

/// What the gate noticed while it ran, whatever it decided.
#[derive(Debug, Clone, Default)]
pub struct Observations {
    /// A check failed and then passed on the same tree.
    pub is_flaky: bool,
    /// `None` if no check ran.
    pub has_timed_out: Option<bool>,
    /// A review ended with findings.
    pub is_objected_to: bool,
}

impl Gate<'_> {
    /// `evidence` is what earlier runs of the gate have found for this task.
    pub async fn judge(&self, evidence: Evidence) -> Result<Judgement> {
        let mut decision = match self.check_commit(&evidence).await? {
            Ok(verdict) => self.prove(verdict, evidence).await?,
            Err(refusal) => Decision::Refused(refusal),
        };
        if let Decision::Passed(verdict) = &mut decision
            && let Some(flake) = self.failures().read_or_default()?.flake
        {
            verdict
                .warnings
                .push(self.worktree.recorder.clean(&flake.warning()));
        }
        let observed = self.observed.take();
        Ok(Judgement { decision, observed })
    }

    /// The verdict for work that is committed, in scope and green, or else the refusal.
    async fn check_commit(&self, evidence: &Evidence) -> Result<Result<Verdict, String>> {
        let (worktree, task) = (self.worktree, self.branch.task);
        if let Some(refusal) = self.unmet_criteria(&evidence.account) {
            return Ok(Err(refusal));
        }
        if let Some(refusal) =
            unfinished_git_work(worktree, &worktree.revision.layout.branch(&task.slug))?
        {
            return Ok(Err(refusal));
        }
        let rules = Rules::new(worktree.repository, &worktree.revision, task, self.claimed)?;
        if let Some(files) = listed(worktree.changes_unless(|path| rules.breach(path).is_none())?) {
            return Ok(Err(format!(
                "there is uncommitted work: {files}\nCommit what belongs to the task, and delete the rest."
            )));
        }
        let commit = worktree.git.head()?;
        let verdict =
            match (self.branch).inspect(&commit, self.claimed, &worktree.base_run()?.byproducts)? {
                Ok(verdict) => verdict,
                refusal => return Ok(refusal),
            };

        // The proof's worktrees and the queue's get a submodule's commits from the user's copy.
        (worktree.git).save_submodules(&worktree.revision.layout.checkout)?;

        let aside = worktree.set_byproducts_aside()?;
        let failure = self.run_checks(&verdict, &aside).await?;
        worktree.sweep_byproducts()?;
        let edits = worktree.edits_among(&aside)?;
        if let Some(saved) = aside.saved.as_ref().filter(|_| !edits.is_empty()) {
            return Ok(Err(undone_edits(&edits, saved)));
        }
        if let Some(failure) = failure {
            return Ok(Err(failure));
        }

        if worktree.git.head()? != commit {
            return Ok(Err(
                "the branch moved while the check ran\nLeave nothing running that commits.".into(),
            ));
        }
        Ok(match listed(worktree.own_changes()?) {
            None => Ok(verdict),
            Some(files) => Err(format!(
                "running the check changed files: {files}\n\
                 The check must pass on exactly what is committed. Commit the changes if they \
                 belong to the task; otherwise keep the check from making them."
            )),
        })
    }
}

/// What the agent must do about git first, if anything.
pub fn unfinished_git_work(worktree: &Worktree, branch: &str) -> Result<Option<String>> {
    if let Some(operation) = worktree.git.operation_in_progress()? {
        return Ok(Some(format!(
            "a {operation} is half done in the worktree\nFinish it, or run: git {operation} --abort"
        )));
    }
    let is_on_branch = Repo::open(worktree.path())?.current_branch()?.as_deref() == Some(branch);
    Ok((!is_on_branch).then(|| {
        format!(
            "the worktree is not on {branch}\n\
                 Only that branch counts. To bring it here, run: git switch -C {branch}"
        )
    }))
}

fn undone_edits(paths: &[&str], saved: &Oid) -> String {
    let words: Vec<_> = paths.iter().map(|path| text::quote(path)).collect();
    let (files, words, saved) = (text::list(paths, LISTED), words.join(" "), saved.short());
    format!(
        "your edits to {files} are outside this task's scope, and are undone\n\
         If the task cannot be done without them, bring them back and commit: \
         swarm claim {words} && git restore --source={saved} -- {words}"
    )
}

fn listed(status: Vec<PathStatus>) -> Option<String> {
    (!status.is_empty()).then(|| text::list(status.into_iter().map(|it| it.path), LISTED))
}
