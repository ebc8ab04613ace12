//! Moves a branch that the user may have checked out, and keeps every change of theirs.

use std::path::PathBuf;

use anyhow::Result;

use super::{ChangeKind, Git, Oid, RefEdit, Repo, branch_ref};
use crate::error::Problem;
use crate::text::{self, quote_path};

impl Git {
    /// Fails, with nothing changed, unless `branch` is at `from` and its checkout can follow.
    pub fn move_branch(&self, branch: &str, from: &Oid, to: &Oid, why: &str) -> Result<()> {
        let name = &branch_ref(branch);
        let edit = [RefEdit::Move { name, from, to }];
        let checkout = match self.checkouts_of(branch)?.as_slice() {
            [] => return self.edit_refs(why, &edit),
            [one] => self.at(one),
            many => {
                let paths = text::list(many.iter().map(|path| path.display()), 5);
                let problem = Problem::refused(format!("{branch} is checked out in {paths}"));
                return Err(problem
                    .hint("switch all but one of them to another branch")
                    .into());
            }
        };
        let dir = checkout.dir();
        if let Some(operation) = checkout.operation_in_progress()? {
            let cause = format!(
                "a {operation} of {branch} is in progress in {}",
                dir.display()
            );
            let fix = format!(
                "finish it, or: git -C {} {operation} --abort",
                quote_path(dir)
            );
            return Err(Problem::refused(cause).hint(fix).into());
        }
        let repo = Repo::open(dir)?;
        anyhow::ensure!(
            repo.resolve("HEAD")?.as_ref() == Some(from),
            "{branch} has moved"
        );
        let followed = match repo.holds(to, from)? {
            true => checkout
                .with_variable("GIT_REFLOG_ACTION", format!("swarm: {why}"))
                .fast_forward(to),
            false => {
                (checkout.switch_files(from, to)).and_then(|()| checkout.edit_refs(why, &edit))
            }
        };
        let followed = followed.and_then(|()| checkout.move_submodules(from, to));
        followed.map_err(|error| {
            Problem::refused(format!(
                "cannot move {branch} in {}: {error:#}",
                dir.display()
            ))
            .hint("commit or move what is in the way, then run the same command again")
            .into()
        })
    }

    /// Refuses if one of the branches is checked out anywhere but at the path that comes with it.
    pub fn refuse_if_checked_out(&self, ours: &[(String, PathBuf)]) -> Result<()> {
        for (other, name) in self.checkouts()? {
            if let Some((branch, _)) = ours
                .iter()
                .find(|(branch, path)| branch_ref(branch) == name && *path != other)
            {
                let problem =
                    Problem::refused(format!("{branch} is checked out in {}", other.display()));
                return Err(problem
                    .hint(format!("git -C {} switch --detach", quote_path(&other)))
                    .into());
            }
        }
        Ok(())
    }

    /// Refuses to touch a change of the user's, an untracked file or an ignored one.
    fn fast_forward(&self, to: &Oid) -> Result<()> {
        // The other options undo what `branch.<name>.mergeOptions` may set.
        let call = self.call("merge -q --ff-only --no-overwrite-ignore --no-autostash");
        call.args(["--no-squash", "--commit", "--no-verify-signatures"])
            .arg(to)
            .run()
    }

    /// Like a fast-forward, in any direction. Unlike `reset --keep`, it leaves staged files staged.
    fn switch_files(&self, from: &Oid, to: &Oid) -> Result<()> {
        // `read-tree` would overwrite an ignored file.
        for change in self.changes(from, to)? {
            let about = self.dir().join(&change.path).symlink_metadata();
            let is_in_the_way = change.kind == ChangeKind::Added
                && about.is_ok_and(|it| !it.is_dir())
                && self.is_ignored(&change.path).unwrap_or(true);
            if is_in_the_way {
                anyhow::bail!("the ignored file {} would be overwritten", change.path);
            }
        }
        self.call("update-index -q --refresh").output()?;
        self.call("read-tree -m -u").args([from, to]).run()
    }
}
