//! Which of the landed commits become one, and when they must not.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Queue;
use super::message::{is_credit, task_line};
use crate::error::Problem;
use crate::git::Oid;
use crate::model::QUEUE;
use crate::plan::Slug;
use crate::state::{BaseMove, MoveKind, Operation, Project, Snapshot};
use crate::store::make_private_dir;
use crate::text;

/// The mission's commits, which are all that lies between `start` and `tip` on the base.
#[derive(PartialEq)]
pub struct MissionCommits {
    pub start: Oid,
    pub tip: Oid,
    /// Oldest first.
    pub tasks: Vec<LandedTask>,
    /// The project's checks that `tip` passed.
    pub checks: Vec<String>,
}

#[derive(PartialEq)]
pub struct LandedTask {
    pub slug: Slug,
    pub before: Oid,
    pub after: Oid,
    /// The task's own check, which passed.
    pub check: Option<String>,
}

impl MissionCommits {
    /// `None` if the commits are folded already.
    pub fn find(project: &Project, snapshot: &Snapshot) -> Result<Option<Self>> {
        let base = &snapshot.mission.base;
        let tip = project.base_tip(base)?;
        let (mut tasks, mut is_folded) = (Vec::new(), false);
        let mut checks = Vec::new();
        for operation in project.files.journal().read_or_default()? {
            if let Operation::Move(moved) = operation
                && moved.mission == snapshot.mission.layout.id
                && project.repo.holds(&tip, &moved.after).unwrap_or(false)
            {
                is_folded |= moved.kind == MoveKind::Fold;
                let passed = moved.checks.clone().unwrap_or(snapshot.mission.checks());
                tasks.extend(tasks_of(project, &moved, &passed.tasks)?);
                checks = passed.project;
            }
        }
        let start = match tasks.first() {
            Some(first) => first.before.clone(),
            None if is_folded => return Ok(None),
            None => {
                let cause = format!("{base} holds no merge of this mission");
                return Err(Problem::refused(cause).hint("swarm merge").into());
            }
        };
        let fold = Self {
            start,
            tip,
            tasks,
            checks,
        };
        fold.refuse_other_commits(project, base)?;
        fold.refuse_if_pushed_or_tagged(project)?;
        if snapshot.is_running() {
            let problem = Problem::refused("the swarm is still running");
            return Err(problem.hint("swarm wait").into());
        }
        Ok(Some(fold))
    }

    fn refuse_other_commits(&self, project: &Project, base: &str) -> Result<()> {
        let mut others = first_parents(project, &self.start, &self.tip)?;
        others.retain(|commit| self.tasks.iter().all(|task| task.after != *commit));
        if others.is_empty() {
            return Ok(());
        }
        let cause = format!(
            "{base} has commits of yours among or after the tasks', which folding would swallow: {}",
            text::list(others.iter().map(Oid::short), 5)
        );
        let fix = format!(
            "keep the commits as they are. To see them: git log --first-parent {}..{}",
            self.start.short(),
            text::quote(base)
        );
        Err(Problem::refused(cause).hint(fix).into())
    }

    /// A tag would be left on commits that the base no longer has, and git keeps no record of
    /// whether a tag was pushed.
    fn refuse_if_pushed_or_tagged(&self, project: &Project) -> Result<()> {
        let holders = |folder: &str| {
            let call = project
                .git
                .call("for-each-ref --format=%(refname:lstrip=2)");
            let oldest = self.tasks.iter().take(1);
            let call = call.args(oldest.map(|task| format!("--contains={}", task.after)));
            anyhow::Ok(text::list(call.arg(folder).text()?.lines(), 3))
        };
        let (remotes, tags) = (holders("refs/remotes")?, holders("refs/tags")?);
        if !remotes.is_empty() {
            let cause = format!(
                "the commits are pushed to {remotes}, so folding them would rewrite shared history"
            );
            return Err(Problem::refused(cause)
                .hint("keep the commits as they are")
                .into());
        }
        if !tags.is_empty() {
            let cause = format!(
                "the commits are tagged as {tags}, which folding would take out of the base's history"
            );
            let fix = "keep the commits as they are, or tag after the commit";
            return Err(Problem::refused(cause).hint(fix).into());
        }
        Ok(())
    }

    /// The trailers that the one commit takes over: who had a part in the work, and its tasks.
    pub fn trailers(&self, project: &Project) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for task in &self.tasks {
            for (key, value) in project.repo.commit(&task.after)?.trailers {
                let line = format!("{key}: {value}");
                if is_credit(&key) && !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
        lines.extend(self.tasks.iter().map(|task| task_line(&task.slug)));
        Ok(lines)
    }

    /// Puts one commit in the place of the tasks' commits on the base, and returns it.
    pub fn fold(&self, project: &Project, message: &str) -> Result<Oid> {
        let _command = project.files.command_lock().take()?;
        let resources = project.resources(QUEUE, |_| {})?;
        let mut queue = Queue::open(project, &resources)?;
        let moved = || Problem::refused("the base has moved meanwhile").hint("swarm commit");
        // The question may have taken a while.
        if Self::find(project, &Snapshot::read(project)?)?.as_ref() != Some(self) {
            return Err(moved().into());
        }
        let git = &project.git;
        git.require_identity()?;
        let message = through_hooks(project, message)?;
        let tree = project.repo.tree_of(&self.tip)?;
        let commit = git.commit_tree(&tree, &[&self.start], &message, git.signs_commits()?)?;
        queue.worktree.keep(&self.tip)?;
        match queue.move_base(MoveKind::Fold, &self.tip, &commit, Default::default())? {
            true => Ok(commit),
            false => Err(moved().into()),
        }
    }
}

/// A landing makes one commit for each of its tasks, in their order.
fn tasks_of(
    project: &Project,
    moved: &BaseMove,
    checks: &BTreeMap<Slug, String>,
) -> Result<Vec<LandedTask>> {
    let MoveKind::Merge(slugs) = &moved.kind else {
        return Ok(Vec::new());
    };
    let commits = first_parents(project, &moved.before, &moved.after)?;
    let mut before = moved.before.clone();
    let tasks = slugs.iter().zip(commits).map(|(slug, after)| LandedTask {
        slug: slug.clone(),
        before: std::mem::replace(&mut before, after.clone()),
        after,
        check: checks.get(slug).cloned(),
    });
    Ok(tasks.collect())
}

/// Oldest first.
fn first_parents(project: &Project, from: &Oid, to: &Oid) -> Result<Vec<Oid>> {
    let (mut commits, mut next) = (Vec::new(), Some(to.clone()));
    while let Some(commit) = next.filter(|commit| commit != from) {
        next = project.repo.parents(&commit)?.into_iter().next();
        commits.push(commit);
    }
    commits.reverse();
    Ok(commits)
}

/// `message` as the repository's hooks leave it. They may also refuse it. Unlike the hooks of a
/// task's commit, these run in the user's checkout: its code has landed, and `clean` may have
/// removed the queue's worktree.
fn through_hooks(project: &Project, message: &str) -> Result<String> {
    make_private_dir(project.files.root())?;
    let file = project.files.home().join("COMMIT_EDITMSG");
    fs_err::write(&file, message)?;
    let git = project.git.with_variable("GIT_EDITOR", ":");
    for (hook, source) in [
        ("prepare-commit-msg", Some("message")),
        ("commit-msg", None),
    ] {
        let output = git.hook(hook).arg(&file).args(source).output()?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let cause = format!("the {hook} hook refused the message\n{said}");
            return Err(Problem::refused(text::head(cause.trim_end(), 4000))
                .hint("give a subject that it accepts: swarm commit -m 'feat: ...'")
                .into());
        }
    }
    git.call("stripspace").input(fs_err::read(&file)?).text()
}
