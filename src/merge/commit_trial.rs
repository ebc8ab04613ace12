//! Makes a commit at launch as a worker will: on a branch under `worker/`, inside the fence, with a
//! worker's git settings, and through the user's filters, hooks and signing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Queue;
use crate::error::Problem;
use crate::fence;
use crate::git::{Oid, RefEdit, Repo, branch_ref};
use crate::model::EventKind;
use crate::process::Ran;
use crate::text::{quote, quote_path};

/// The most files that the commit adds.
const SAMPLES: usize = 5;

struct Refusal {
    ran: Ran,
    fence_hint: Option<String>,
    /// git got as far as the message, so `pre-commit` has passed.
    has_read_message: bool,
}

impl Queue<'_> {
    /// Refuses if no commit gets through with any of `messages`. Returns a warning if only the
    /// kinds of files in the tasks' scopes do not.
    pub(super) async fn commit_as_a_worker(
        &mut self,
        base: &Oid,
        messages: &[String],
    ) -> Result<Option<String>> {
        (self.worktree.recorder).note(EventKind::Preparing, "a trial commit");
        let branch = self.free_trial_branch()?;
        self.ledger.trial_branch = Some(branch.clone());
        self.save()?;
        let outcome = self.try_commits(&branch, base, messages).await;
        self.remove_trial_branch()?;
        outcome
    }

    /// It starts like a task's branch, since a hook may check the name or read a ticket from it.
    fn free_trial_branch(&self) -> Result<String> {
        let tasks = &self.mission.plan.tasks;
        let first = tasks.first().context("the plan has no task")?;
        let mut branch = format!("{}-trial", self.mission.layout.branch(&first.slug));
        while self.project.repo.tip(&branch)?.is_some()
            || tasks
                .iter()
                .any(|task| self.mission.layout.branch(&task.slug) == branch)
        {
            branch += "-2";
        }
        Ok(branch)
    }

    /// Also for a trial that was killed.
    pub(super) fn remove_trial_branch(&mut self) -> Result<()> {
        let (worktree, Some(branch)) = (&self.worktree, &self.ledger.trial_branch) else {
            return Ok(());
        };
        worktree.unlock_branch(branch)?;
        if let Some(tip) = self.project.repo.tip(branch)? {
            if worktree.exists()? {
                let detach = worktree.git.call("update-ref --no-deref HEAD");
                detach.arg(&tip).run()?;
            }
            let name = branch_ref(branch);
            (worktree.shared_git()).edit_refs("end a trial", &[RefEdit::Delete(&name, &tip)])?;
        }
        self.ledger.trial_branch = None;
        self.save()
    }

    /// A hook may rightly refuse old files, and some fail if nothing is staged. So the commit adds
    /// samples, then nothing, then the changes of the base's last commit, and one pass is enough.
    async fn try_commits(
        &self,
        branch: &str,
        base: &Oid,
        messages: &[String],
    ) -> Result<Option<String>> {
        let (repo, git) = (&self.project.repo, self.worktree.shared_git());
        let samples = self.samples(base)?;
        let mut parents = Vec::new();
        if !samples.is_empty() {
            let removed = Vec::from_iter(samples.iter().map(PathBuf::as_path));
            let tree = git.edit_tree(base, &removed, &[])?;
            let parent = git.private_commit(&tree, &[base], "Before the trial")?;
            parents.push((parent, samples.as_slice()));
        }
        parents.push((base.clone(), &[]));
        parents.push(match repo.parents(base)?.into_iter().next() {
            Some(parent) => (parent, &[]),
            None => (self.empty_commit()?, &[]),
        });

        let mut first: Option<Refusal> = None;
        for (parent, added) in parents {
            for message in messages {
                let tried = self.commit_once(branch, base, &parent, added, message);
                let Some(refusal) = tried.await? else {
                    return Ok(first.filter(|_| !samples.is_empty()).and_then(warning));
                };
                let may_be_the_message = refusal.has_read_message;
                first.get_or_insert(refusal);
                if !may_be_the_message {
                    break;
                }
            }
            if first.as_ref().is_some_and(|it| it.has_read_message) {
                break;
            }
        }
        first.map_or(Ok(None), |refusal| Err(problem(branch, refusal).into()))
    }

    /// One file of each kind that the tasks may change, since many hooks pick their tools by that.
    fn samples(&self, base: &Oid) -> Result<Vec<PathBuf>> {
        let (tasks, mut kinds) = (&self.mission.plan.tasks, BTreeSet::new());
        let paths = self.project.git.paths_of(base)?.into_iter();
        let samples = paths.filter(|path| {
            let kind = Path::new(path).extension().map(ToOwned::to_owned);
            !kinds.contains(&kind)
                && tasks
                    .iter()
                    .any(|it| !it.fixes_base && it.scope.allows(path))
                && self.project.repo.is_folder(base, path) == Some(false)
                && self.worktree.path().join(path).exists()
                && kinds.insert(kind)
        });
        Ok(samples.take(SAMPLES).map(PathBuf::from).collect())
    }

    /// Commits the files of `base` on top of `parent`. Those in `added` go through `git add`.
    async fn commit_once(
        &self,
        branch: &str,
        base: &Oid,
        parent: &Oid,
        added: &[PathBuf],
        message: &str,
    ) -> Result<Option<Refusal>> {
        let (worktree, name) = (&self.worktree, branch_ref(branch));
        worktree.prepare_for_hooks(base).await?;
        worktree.unlock_branch(branch)?;
        (worktree.shared_git()).edit_refs("try a commit", &[RefEdit::Set(&name, parent)])?;
        worktree.git.call("symbolic-ref HEAD").arg(&name).run()?;
        let message_file = Repo::open(worktree.path())?
            .git_dir()?
            .join("COMMIT_EDITMSG");
        crate::store::optional(fs_err::remove_file(&message_file))?;

        let mut launcher = worktree.workers_launcher()?;
        launcher.env.set("SWARM_TRIAL_BRANCH", branch);
        let mut command = format!("git commit -q --allow-empty -m {}", quote(message));
        if !added.is_empty() {
            worktree.git.unstage(parent, added)?;
            let paths = Vec::from_iter(added.iter().map(|path| quote_path(path))).join(" ");
            command = format!("git --literal-pathspecs add -f -- {paths} && {command}");
        }
        let limit = self.mission.check_time(self.ledger.check_took);
        let mut ran = launcher.shell(&command, "", limit).await?;
        ran.command = "git commit".into();
        if ran.passed() {
            return Ok(None);
        }
        if ran.code.is_none() {
            let fix = "a git hook or signing may be waiting for input; make it work unattended";
            return Err(Problem::refused(ran.failure()).hint(fix).into());
        }
        Ok(Some(Refusal {
            fence_hint: (launcher.fence.as_ref()).and_then(|it| fence::hint(&ran.output, it)),
            has_read_message: message_file.exists(),
            ran,
        }))
    }
}

fn problem(
    branch: &str,
    Refusal {
        ran, fence_hint, ..
    }: Refusal,
) -> Problem {
    let cause = format!(
        "no worker could commit, as a trial on the branch {branch} shows: {}",
        ran.failure()
    );
    let usual = "make your git hooks and signing work unattended, in a fresh worktree and on \
        branches under worker/, then: swarm launch";
    Problem::refused(cause).hint(fence_hint.as_deref().unwrap_or(usual))
}

/// A worker can mend what a hook dislikes in a file, but not a missing program or a closed folder.
fn warning(
    Refusal {
        ran, fence_hint, ..
    }: Refusal,
) -> Option<String> {
    (lacks_a_program(&ran.output) || fence_hint.is_some()).then(|| {
        let warning = format!(
            "a worker may be unable to commit files in its scope: {}\n{}",
            ran.failure(),
            fence_hint.unwrap_or_default()
        );
        warning.trim_end().into()
    })
}

/// Whether a shell, Node or the pre-commit framework says in `output` that a program is missing.
pub(super) fn lacks_a_program(output: &str) -> bool {
    let signs = ["command not found", ": not found", "ENOENT", "` not found"];
    signs.iter().any(|sign| output.contains(sign))
}
