//! A job that writes: the checkout is saved before and after, and git is kept out of its hands.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::jobs::POLL;
use super::{Asker, Ending, Failure, Workplace};
use crate::git::{ChangeKind, Git, RefEdit, Repo, Saved};
use crate::process::Env;
use crate::state::{JobEdit, Operation};
use crate::store::{Lock, write_atomically};
use crate::text::{self, quote_path};

/// The git commands that change history, the index, or files behind the job's back.
pub(super) const FORBIDDEN: [&str; 22] = [
    "commit",
    "push",
    "reset",
    "clean",
    "checkout",
    "switch",
    "restore",
    "stash",
    "rebase",
    "merge",
    "pull",
    "add",
    "stage",
    "rm",
    "mv",
    "am",
    "cherry-pick",
    "revert",
    "update-ref",
    "update-index",
    "read-tree",
    "checkout-index",
];

/// Stands in for git. The three variables that it reads are put above it.
const GUARD: &str = r#"
(
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd "${2:-.}" 2>/dev/null || exit 0; shift ;;
      --git-dir) export GIT_DIR="$2"; shift ;;
      --git-dir=*) export GIT_DIR="${1#*=}" ;;
      -c | --config-env | --namespace | --work-tree) shift ;;
      -*) ;;
      *) break ;;
    esac
    [ $# -eq 0 ] || shift
  done
  if words=$("$real" config --get "alias.$1" 2>/dev/null); then
    shift
    set -f
    set -- ${words#!git } "$@"
  fi
  case $1 in
    branch | tag) case " $* " in *" -"[dDfmMC]* | *" --delete "* | *" --force "* | *" --move "*) ;; *) exit 0 ;; esac ;;
    worktree) case $2 in remove | move | prune) ;; *) exit 0 ;; esac ;;
    *) case " $verbs " in *" $1 "*) ;; *) exit 0 ;; esac ;;
  esac
  [ "$("$real" rev-parse --path-format=absolute --git-common-dir 2>/dev/null)" = "$ours" ] || exit 0
  echo "swarm: this job may not run git $*. Edit the files, and leave the changes uncommitted." >&2
  exit 1
) && exec "$real" "$@"
"#;

/// Has the `git` on the PATH of `env` refuse [`FORBIDDEN`] in this repository, and in no other.
/// It also refuses their aliases, and to delete or move a branch, a tag or a worktree.
///
/// The fence cannot do that: what it opens for a folder, it opens for the `.git` inside.
pub(super) fn guard_git(env: &mut Env, place: &Workplace, scratch: &Path) -> Result<()> {
    let real = env
        .which("git", &place.root)
        .context("git is not installed")?;
    let script = format!(
        "#!/bin/sh\nreal={} ours={} verbs='{}'{GUARD}",
        quote_path(&real),
        quote_path(&Repo::open(&place.root)?.common_dir()?),
        FORBIDDEN.join(" ")
    );
    let folder = scratch.join("bin");
    write_atomically(&folder.join("git"), script.as_bytes())?;
    fs_err::set_permissions(folder.join("git"), PermissionsExt::from_mode(0o700))?;
    env.prepend_path(&folder);
    Ok(())
}

pub(super) struct Edit<'a> {
    place: &'a Workplace,
    git: Git,
    entry: JobEdit,
    branch: Option<String>,
    lock: Lock,
}

impl<'a> Edit<'a> {
    /// Waits for any other writing job, since the changes of two could not be told apart.
    pub async fn begin(
        place: &'a Workplace,
        job: &str,
        asker: &Asker<'_>,
    ) -> Result<Self, Failure> {
        let file = place.files.checkout_lock(&place.root)?;
        if file.holder()?.is_some() {
            asker.tell("waiting for another job that writes to this checkout".into());
        }
        let lock = loop {
            match file.try_take()? {
                Some(lock) => break lock,
                None => tokio::time::sleep(POLL).await,
            }
        };
        let git = place.git()?;
        let entry = JobEdit {
            job: job.into(),
            checkout: place.root.clone(),
            before: git.save(&format!("Before job {job}"))?,
            after: None,
        };
        let edit = Self {
            branch: Repo::open(&place.root)?.current_branch()?,
            place,
            git,
            entry,
            lock,
        };
        edit.keep("before", &edit.entry.before)?;
        let operation = Operation::Job(edit.entry.clone());
        place
            .files
            .change_journal(|journal| journal.push(operation))?;
        Ok(edit)
    }

    fn keep(&self, moment: &str, saved: &Saved) -> Result<()> {
        let name = self.entry.saved_ref(moment);
        let edits = [RefEdit::Set(&name, &saved.commit)];
        self.git.edit_refs("save for a job", &edits)
    }

    /// Puts what really happened into `ending`, and returns the checkout's lock.
    pub fn finish(self, ending: &mut Ending) -> Result<Lock> {
        let (git, before) = (&self.git, &self.entry.before);
        let after = git.save(&format!("After job {}", self.entry.job))?;
        self.keep("after", &after)?;
        let changes = git.changes(&before.commit, &after.commit)?;
        let lines = changes.iter().map(|change| match change.kind {
            ChangeKind::Added => format!("A {}", change.path),
            ChangeKind::Modified => format!("M {}", change.path),
            ChangeKind::Deleted => format!("D {}", change.path),
        });
        ending.changed = lines.collect();
        if changes.is_empty() {
            ending.warnings.push("the job changed no file".into());
        } else {
            ending.notes.push(format!(
                "See the changes with `git diff {} {}`, or take them back with `swarm undo`.",
                before.commit.short(),
                after.commit.short()
            ));
        }
        ending.warnings.extend(self.surprises(&after)?);

        let done = JobEdit {
            after: Some(after),
            ..self.entry.clone()
        };
        let done = (!changes.is_empty()).then_some(Operation::Job(done));
        let files = &self.place.files;
        files.replace_operation(&Operation::Job(self.entry), done)?;
        Ok(self.lock)
    }

    /// What the job may not do. The user may have done it meanwhile, so nothing is put back.
    fn surprises(&self, after: &Saved) -> Result<Vec<String>> {
        let (repo, before) = (Repo::open(&self.place.root)?, &self.entry.before);
        let staged = |saved: &Saved| saved.staged.clone().or(repo.tree_of(&saved.head).ok());
        let (old, new) = (before.head.short(), after.head.short());
        let mut surprises = Vec::new();
        if repo.current_branch()? != self.branch {
            let back = self.branch.as_deref().unwrap_or(old);
            surprises.push(format!(
                "HEAD moved to another branch during the job; to go back: git checkout {}",
                text::quote(back)
            ));
        } else if after.head != before.head {
            surprises.push(format!(
                "HEAD moved from {old} to {new} during the job; to go back and keep the files: git reset --soft {old}"
            ));
        } else if staged(after) != staged(before) {
            surprises.push("what is staged changed during the job".into());
        }
        if !after.left_out.is_empty() {
            surprises.push(format!(
                "changes inside these repositories are neither listed nor saved: {}",
                text::list(&after.left_out, 5)
            ));
        }
        Ok(surprises)
    }
}
