//! Makes the one commit of a task from its own changes. None of the agent's commits is a parent.

use anyhow::Result;

use super::LeftOut;
use super::message::Message;
use crate::gate::harm;
use crate::git::{Git, Oid};
use crate::secrets::{Scanner, Secrets};
use crate::state::DoneTask;
use crate::worktree::{Caches, Combiner, CommitHooks, Worktree, conflict};

/// What git's settings say about commits, asked once for a whole chain.
pub(super) struct Committer<'a> {
    worktree: &'a Worktree<'a>,
    git: Git,
    hooks: Option<CommitHooks<'a>>,
    signs: bool,
    email: String,
    scanner: Scanner<'a>,
}

impl<'a> Committer<'a> {
    pub fn new(worktree: &'a Worktree<'a>, secrets: &'a Secrets) -> Result<Self> {
        let git = worktree.shared_git().with_limit(worktree.check_time()?);
        Ok(Self {
            hooks: worktree.commit_hooks()?,
            signs: git.signs_commits()?,
            email: git.user_email()?,
            scanner: secrets.scanner()?,
            worktree,
            git,
        })
    }

    /// The tree of `tip` with the changes of `task`, or else the conflict.
    pub async fn apply(&self, task: &DoneTask, tip: &Oid) -> Result<Result<Oid, String>> {
        let worktree = self.worktree;
        let mut git = self.git.clone();
        if !git.merges_faithfully_in_memory()? {
            worktree.reset_to(tip, Caches::Keep)?;
            git = git.at(worktree.path());
        }
        let combiner = Combiner::new(&git, &worktree.repository.repo, &worktree.revision.config);
        let applied = combiner.apply(&task.from, &task.commit, tip)?;
        if applied.conflicts.is_empty() {
            return Ok(Ok(applied.tree));
        }
        if !worktree.can_regenerate(&applied.conflicts) {
            return Ok(Err(conflict(&applied.conflicts)));
        }
        // `setup` comes first, since it may refuse a lockfile that lags behind its manifest.
        worktree.reset_to(tip, Caches::Keep)?;
        worktree.set_up(worktree.copies()?).await?;
        let call = worktree.git.call("read-tree --reset -u");
        call.arg(&applied.tree).run()?;
        (worktree.regenerate(&applied.conflicts, [tip, &task.commit])).await
    }

    /// What the gate would refuse in the step from `tip` to `tree`. A hook or `regenerate` may have
    /// added to the changes that it saw, and the base may have lost what excused them.
    fn harm(&self, task: &DoneTask, tip: &Oid, tree: &Oid) -> Result<Option<String>> {
        let (project, mission) = (self.worktree.repository, &self.worktree.revision);
        let repo = &project.repo;
        let is_as_inspected = task.is_inspected
            && repo.holds(tip, &task.from)?
            && repo.changed_blobs(tip, tree)? == repo.changed_blobs(&task.from, &task.commit)?;
        let Some(planned) = mission.plan.task(&task.slug).filter(|_| !is_as_inspected) else {
            return Ok(None);
        };
        let commit = self.git.private_commit(tree, &[tip], "To be inspected")?;
        let files = self.git.file_versions(tip, &commit)?;
        harm::refusal(project, mission, planned, [tip, &commit], &files)
    }

    /// The commit of `task`, unless a hook refuses it, or it holds what may never land.
    pub async fn commit(
        &self,
        task: &DoneTask,
        tip: &Oid,
        mut tree: Oid,
    ) -> Result<Result<Oid, LeftOut>> {
        let (slug, work) = (&task.slug, (&task.from, &task.commit));
        let (message, subjects) = Message::of(
            self.worktree,
            slug,
            task.subject.as_deref(),
            work,
            &self.email,
            &self.scanner,
        )?;
        if let Some(hooks) = &self.hooks {
            tree = match hooks.on_tree(tip, &tree).await? {
                Ok(tree) => tree,
                Err(ran) => {
                    let why = format!("a git hook refuses its changes: {}", ran.failure());
                    return Ok(Err(LeftOut::Clashed(why)));
                }
            };
        }
        if let Some(why) = self.harm(task, tip, &tree)? {
            return Ok(Err(LeftOut::Clashed(why)));
        }
        let mut refusal = None;
        for subject in &subjects {
            match message.through(self.hooks.as_ref(), subject, slug).await? {
                Ok(text) => {
                    return Ok(Ok(self.git.commit_tree(
                        &tree,
                        &[tip],
                        &text,
                        self.signs,
                    )?));
                }
                Err(ran) => {
                    let why = format!("a git hook refuses the message \"{subject}\"");
                    refusal.get_or_insert(format!("{why}: {}", ran.failure()));
                }
            }
        }
        Ok(Err(LeftOut::Clashed(refusal.unwrap_or_default())))
    }
}
