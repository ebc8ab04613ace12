//! Runs the user's hooks on a commit that swarm is about to make.
//!
//! The hooks come from the user's checkout, so no task can change them. They often run the task's
//! code, so they run inside the fence.

use anyhow::Result;

use super::{Caches, Worktree, hooks};
use crate::error::Problem;
use crate::fence::Role;
use crate::git::{Oid, Repo};
use crate::model::EventKind;
use crate::process::Ran;
use crate::text::quote_path;

const PRE_COMMIT: &str = "pre-commit";
const PREPARE_MESSAGE: &str = "prepare-commit-msg";
const CHECK_MESSAGE: &str = "commit-msg";

/// Those of the hooks of `git commit` that the user has. Only for a worktree that is no task's.
pub struct CommitHooks<'a> {
    worktree: &'a Worktree<'a>,
    names: Vec<&'static str>,
}

impl Worktree<'_> {
    /// `None` if the user has none.
    pub fn commit_hooks(&self) -> Result<Option<CommitHooks<'_>>> {
        let names = [PRE_COMMIT, PREPARE_MESSAGE, CHECK_MESSAGE];
        let names = (self.shared_git()).hooks_among(&self.revision.layout.git_hooks, &names)?;
        Ok((!names.is_empty()).then_some(CommitHooks {
            worktree: self,
            names,
        }))
    }

    /// Whether a worker's commit would run a hook. A relative `core.hooksPath` leads into the
    /// worktree, where `setup` may have installed hooks that the user's checkout lacks.
    pub fn has_hooks_for_workers(&self) -> Result<bool> {
        let names = [PRE_COMMIT, PREPARE_MESSAGE, CHECK_MESSAGE, "post-commit"];
        let folder = match self.exists()? {
            true => self.git.git_path("hooks")?,
            false => self.revision.layout.git_hooks.clone(),
        };
        Ok(!self.shared_git().hooks_among(&folder, &names)?.is_empty())
    }

    pub async fn prepare_for_hooks(&self, commit: &Oid) -> Result<()> {
        self.reset_to(commit, Caches::Keep)?;
        // The hooks may need the project's packages. If those are broken, they will say so.
        self.set_up(self.copies()?).await?;
        self.git.discard_changes()
    }
}

impl CommitHooks<'_> {
    /// Stages `tree` on top of `parent`, and runs `pre-commit`. Returns the tree as that leaves
    /// it, since it may format the files.
    pub async fn on_tree(&self, parent: &Oid, tree: &Oid) -> Result<Result<Oid, Ran>> {
        let (worktree, git) = (self.worktree, &self.worktree.git);
        let commit = (worktree.shared_git()).private_commit(tree, &[parent], "For the hooks")?;
        worktree.prepare_for_hooks(&commit).await?;
        git.call("reset -q --soft").arg(parent).run()?;
        Ok(match self.run(PRE_COMMIT, "").await? {
            Some(refusal) => Err(refusal),
            None => Ok(git.call("write-tree").oid()?),
        })
    }

    /// `message` as the hooks leave it. It follows [`Self::on_tree`], as in `git commit`.
    pub async fn on_message(&self, message: &str) -> Result<Result<String, Ran>> {
        let git_dir = Repo::open(self.worktree.path())?.git_dir()?;
        let file = git_dir.join("COMMIT_EDITMSG");
        fs_err::write(&file, format!("{message}\n"))?;
        for (name, source) in [(PREPARE_MESSAGE, " message"), (CHECK_MESSAGE, "")] {
            let arguments = format!("{}{source}", quote_path(&file));
            if let Some(refusal) = self.run(name, &arguments).await? {
                return Ok(Err(refusal));
            }
        }
        let message = String::from_utf8_lossy(&fs_err::read(&file)?).into_owned();
        Ok(Ok(message.trim().into()))
    }

    /// The hook's refusal, if any. A hook that hangs is an error, since no task is at fault.
    async fn run(&self, name: &'static str, arguments: &str) -> Result<Option<Ran>> {
        let worktree = self.worktree;
        if !self.names.contains(&name) {
            return Ok(None);
        }
        (worktree.recorder).note(EventKind::Preparing, format!("the {name} hook"));
        let mut launcher = worktree.command_launcher(Role::Work)?;
        launcher.env.set("GIT_EDITOR", ":");
        hooks::prepare_environment(&mut launcher, &worktree.repository.folders);
        let folder = quote_path(&worktree.revision.layout.git_hooks);
        let command = format!(
            "git -c core.hooksPath={folder} hook run --ignore-missing {name} -- {arguments}"
        );
        let ran = launcher.shell(&command, "", worktree.check_time()?).await?;
        let mut ran = worktree.fit_to_show(ran, &launcher);
        ran.command = name.into();
        if ran.code.is_none() {
            let fix = "the git hook may be waiting for input; make it work unattended";
            return Err(Problem::refused(ran.failure()).hint(fix).into());
        }
        Ok((!ran.passed()).then_some(ran))
    }
}
