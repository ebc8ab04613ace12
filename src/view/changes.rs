//! A task's own changes, without the base's and its needs', whether it is finished or not.

use std::collections::BTreeSet;

use anstyle::Style;
use anyhow::Result;
use serde::Serialize;

use super::style::{ADDED, BOLD, DIM, HINT, PLAIN, REMOVED};
use crate::git::{FileChange, Git, Oid, Saved};
use crate::process::block_on;
use crate::site::Site;
use crate::state::{Project, Snapshot, Stale, TaskStatus};
use crate::text;
use crate::worktree::{Worktree, look_at};

pub struct Changes {
    pub from: Oid,
    /// The last commit.
    pub head: Oid,
    unfinished: Unfinished,
}

/// Where the work is that `head` does not hold.
enum Unfinished {
    Nowhere,
    /// With git in that worktree.
    InTheWorktree(Git),
    InTheCommit(Oid),
}

impl Changes {
    /// `None` for a task that has no branch.
    pub fn of(project: &Project, snapshot: &Snapshot, task: &TaskStatus) -> Result<Option<Self>> {
        let slug = &task.slug;
        if let Some(verdict) = task.record.verdict()
            && !matches!(task.stale, Some(Stale::BranchMoved(_)))
        {
            let merged = snapshot.ledger.merged.get(slug);
            return Ok(Some(Self {
                from: verdict.from.clone(),
                head: merged.unwrap_or(&verdict.commit).clone(),
                unfinished: Unfinished::Nowhere,
            }));
        }
        let tip = project.repo.tip(&snapshot.mission.layout.branch(slug))?;
        let Some(head) = tip.filter(|_| task.record.owns_branch) else {
            return Ok(None);
        };
        let resources = project.resources(slug.as_str(), |_| {})?;
        let worktree = Worktree::new(project, &resources)?;
        let saved = task
            .record
            .saved
            .as_ref()
            .filter(|it| it.head == head && task.record.site.is_some());
        Ok(Some(Self {
            from: snapshot.branch(project, slug)?.origin(&head)?.from,
            unfinished: match saved {
                _ if worktree.exists()? => Unfinished::InTheWorktree(worktree.onlookers_git()),
                Some(saved) => Unfinished::InTheCommit(saved.commit.clone()),
                None => Unfinished::Nowhere,
            },
            head,
        }))
    }

    /// Like [`Self::of`], and asks a site for the turn that is in progress.
    pub fn latest(
        project: &Project,
        snapshot: &Snapshot,
        task: &TaskStatus,
    ) -> Result<Option<Self>> {
        let site = Site::file(&project.folders, task.slug.as_str()).read()?;
        let site = site.filter(|_| task.record.phase.is_under_way() && task.record.delay.is_none());
        let known = &task.record.forks;
        let seen =
            site.map(|site| block_on(site.look(project, known.get(..1).unwrap_or_default())));
        let Some(Saved { head, commit, .. }) = seen.transpose()?.flatten() else {
            return Self::of(project, snapshot, task);
        };
        Ok(Some(Self {
            from: snapshot.branch(project, &task.slug)?.origin(&head)?.from,
            unfinished: Unfinished::InTheCommit(commit),
            head,
        }))
    }

    /// A commit that holds the uncommitted files too. The worker's index is not touched.
    pub fn with_uncommitted(&self) -> Result<Oid> {
        match &self.unfinished {
            Unfinished::InTheWorktree(git) => Ok(look_at(git)?.commit),
            Unfinished::InTheCommit(commit) => Ok(commit.clone()),
            Unfinished::Nowhere => Ok(self.head.clone()),
        }
    }

    /// Unlike [`Self::with_uncommitted`] it stores nothing, so it can be asked all night.
    pub fn count_files(&self, git: &Git) -> Result<usize> {
        let last = match &self.unfinished {
            Unfinished::InTheCommit(commit) => commit,
            _ => &self.head,
        };
        let committed = git.changes(&self.from, last)?.into_iter();
        let mut paths: BTreeSet<_> = committed.map(|change| change.path).collect();
        if let Unfinished::InTheWorktree(git) = &self.unfinished {
            paths.extend(git.status()?.into_iter().map(|dirt| dirt.path));
        }
        Ok(paths.len())
    }

    /// The patch as git prints it, which is not safe for a terminal.
    pub fn patch(&self, git: &Git, to: &Oid) -> Result<Vec<u8>> {
        let git = git.with_setting("core.quotePath", "false");
        let call = git.call("diff-tree -r -M -p");
        call.args([&self.from, to]).bytes()
    }

    /// A renamed file is listed under both its names.
    pub fn files(&self, git: &Git, to: &Oid) -> Result<Vec<FileChange>> {
        let call = git.call("diff-tree -r -z --no-renames --numstat");
        call.args([&self.from, to]).file_changes()
    }
}

/// What a line of a patch is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    File,
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

impl Part {
    pub fn style(self) -> Style {
        match self {
            Self::File => BOLD,
            Self::Header => DIM,
            Self::Hunk => HINT,
            Self::Added => ADDED,
            Self::Removed => REMOVED,
            Self::Context => PLAIN,
        }
    }
}

/// The lines of `patch`, safe to show.
pub fn patch_lines(patch: &[u8]) -> impl Iterator<Item = (Part, String)> {
    let mut in_hunk = false;
    let lines = patch.split_inclusive(|&byte| byte == b'\n');
    lines.map(move |line| {
        let part = match line.first() {
            _ if line.starts_with(b"diff --git ") => Part::File,
            Some(b'@') => Part::Hunk,
            _ if !in_hunk => Part::Header,
            Some(b'+') => Part::Added,
            Some(b'-') => Part::Removed,
            _ => Part::Context,
        };
        in_hunk = !matches!(part, Part::File | Part::Header);
        let line = String::from_utf8_lossy(line);
        (part, text::plain(line.trim_end_matches('\n')))
    })
}

/// [`patch_lines`] without what only `git apply` needs: each file has one line, with its name.
pub fn readable_lines(patch: &[u8]) -> impl Iterator<Item = (Part, String)> {
    patch_lines(patch).filter_map(|(part, line)| match part {
        Part::File => {
            let name = line.rsplit_once(" b/").map_or(&*line, |(_, name)| name);
            Some((part, name.into()))
        }
        Part::Header => {
            let noise = ["index ", "--- ", "+++ ", "new file mode 100644"];
            (!noise.iter().any(|start| line.starts_with(start))).then_some((part, line))
        }
        _ => Some((part, line)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_line_that_looks_like_a_header_is_still_a_change() {
        let patch = b"diff --git a/q.sql b/q.sql\nindex 1..2\n--- a/q.sql\n+++ b/q.sql\n@@ -1 +1 @@\n--- old\n+++ \x1b[2Jnew\n";
        let expected = [
            (Part::File, "q.sql"),
            (Part::Hunk, "@@ -1 +1 @@"),
            (Part::Removed, "--- old"),
            (Part::Added, "+++ new"),
        ];
        assert_eq!(
            readable_lines(patch).collect::<Vec<_>>(),
            expected.map(|(part, line)| (part, line.into()))
        );
    }
}
