//! Takes back the last operation in the journal.

mod job;
mod old_job;

use anyhow::Result;

use crate::attempt::foreign_branch;
use crate::error::Problem;
use crate::git::{Oid, RefEdit, branch_ref};
use crate::merge::Queue;
use crate::model::QUEUE;
use crate::state::{BaseMove, Cleaned, Cleaning, JobEdit, Mission, MoveKind, Operation, Project};
use crate::store::Lock;
use crate::text;
use crate::worktree::{Copies, Worktree};

/// Returns what to tell the user. The caller holds the command lock. An undo that was cut short
/// carries on when it is run again.
///
/// With `force`, a job is taken back even where later changes conflict.
pub fn undo(project: &Project, force: bool, _held: &Lock) -> Result<String> {
    let files = &project.files;
    // A job is in the journal only once it has ended, and the user may mean that job.
    if let Ok(checkout) = project.checkout()
        && files.checkout_lock(checkout)?.holder()?.is_some()
    {
        return Err(job::still_writing().into());
    }
    let last = || -> Result<Operation> {
        let last = files.journal().read_or_default()?.pop();
        Ok(last.ok_or_else(|| Problem::refused("there is nothing to undo"))?)
    };
    let undo_job = |edit: JobEdit| -> Result<String> {
        let undone = job::take_back(project, &edit, force)?;
        files.replace_operation(&Operation::Job(edit), None)?;
        Ok(undone)
    };
    // A job needs no mission, and does not wait for the queue.
    if files.ledger().read_or_default()?.landing.is_none()
        && let Operation::Job(edit) = last()?
    {
        return undo_job(edit);
    }
    if project.mission_if_any()?.is_none()
        && let Operation::Clean(Cleaning { mission, .. }) = last()?
    {
        fs_err::rename(files.archive(&mission), files.mission_dir())?;
    }
    let resources = project.resources(QUEUE, |_| {})?;
    // Opening the queue puts a landing that was cut short into the journal.
    let mut queue = Queue::open(project, &resources)?;
    let operation = last()?;
    if let Some(mission) = operation.mission()
        && mission != queue.mission.layout.id
    {
        let cause =
            "there is nothing to undo in this mission, and it has taken the place of the last";
        let fix = format!("the work of that one is saved: git for-each-ref refs/swarm/{mission}/");
        return Err(Problem::refused(cause).hint(fix).into());
    }
    let undone = match operation.clone() {
        Operation::Move(moved) => move_back(&mut queue, &moved)?,
        Operation::Clean(cleaning) => bring_back(&mut queue, cleaning)?,
        Operation::Drop(dropping) => super::dropping::put_back(project, &dropping)?,
        Operation::Job(edit) => return undo_job(edit),
    };
    files.replace_operation(&operation, None)?;
    files.coordinator_pipe().wake();
    Ok(undone)
}

fn move_back(queue: &mut Queue, moved: &BaseMove) -> Result<String> {
    let BaseMove {
        branch,
        before,
        after,
        ..
    } = moved;
    let project = queue.project;
    let tip = project.base_tip(branch)?;
    if tip != *after && tip != *before {
        let cause = format!("{branch} has moved on since, and undoing would drop those commits");
        let fix = format!(
            "revert it instead: git revert -m 1 $(git rev-list --first-parent {}..{})",
            before.short(),
            after.short()
        );
        return Err(Problem::refused(cause).hint(fix).into());
    }
    queue.worktree.keep(after)?;
    // What the user takes back must not land again unasked.
    let mission = Mission {
        merge_at_end: false,
        ..(*queue.mission).clone()
    };
    project.files.mission().write(&mission)?;
    if tip == *after {
        queue.move_branch(branch, after, before, "undo")?;
    }
    let what = match &moved.kind {
        MoveKind::Merge(slugs) => {
            queue.ledger.merged.retain(|slug, _| !slugs.contains(slug));
            format!("the merge of {}", text::list(slugs, 10))
        }
        MoveKind::Fold => "the commit".into(),
    };
    queue.save()?;
    Ok(format!(
        "Undid {what}: {branch} is back at {}.",
        before.short()
    ))
}

fn bring_back(queue: &mut Queue, cleaning: Cleaning) -> Result<String> {
    let project = queue.project;
    let branches = cleaning
        .tasks
        .iter()
        .map(|task| (project.files.name().branch(&task.slug), &task.tip));
    let branches = branches.chain([(project.files.name().staging(), &cleaning.staging)]);
    let mut missing: Vec<(String, &Oid)> = Vec::new();
    for (branch, tip) in branches.filter_map(|(branch, tip)| Some((branch, tip.as_ref()?))) {
        match project.repo.tip(&branch)? {
            None => missing.push((branch_ref(&branch), tip)),
            Some(other) if other == *tip || branch == project.files.name().staging() => {}
            Some(_) => return Err(foreign_branch(&branch).into()),
        }
    }
    queue.ledger.owns_staging |= missing
        .iter()
        .any(|(name, _)| *name == branch_ref(&project.files.name().staging()));
    queue.save()?;
    let edits: Vec<_> = missing
        .iter()
        .map(|(name, tip)| RefEdit::Create(name, tip))
        .collect();
    project.git.edit_refs("undo clean", &edits)?;

    let copies = Copies::find(&project.git, &queue.mission)?;
    for Cleaned {
        slug,
        tip,
        worktree,
        kept,
    } in &cleaning.tasks
    {
        let _lock = project.files.task_lock(slug.as_str()).take()?;
        project
            .files
            .record(slug)
            .update(|record| record.owns_branch = true)?;
        let Some(saved) = worktree else { continue };
        let resources = project.resources(slug.as_str(), |_| {})?;
        let worktree = Worktree::new(project, &resources)?;
        let is_new = !worktree.exists()?;
        if is_new {
            let branch = tip.as_ref().map(|_| project.files.name().branch(slug));
            worktree.create(branch.as_deref(), tip.as_ref().unwrap_or(&saved.head))?;
        }
        // The worktree holds files already if the clean, or an earlier undo, was cut short.
        worktree.save_before_overwriting()?;
        worktree.git.restore(saved)?;
        if let Some(folder) = kept {
            super::kept::put_back(&worktree, folder, is_new)?;
        }
        copies.copy_to(worktree.path())?;
    }
    if cleaning.tasks.is_empty() {
        return Ok("Undid the clean.".into());
    }
    let tasks = text::list(cleaning.tasks.iter().map(|task| &task.slug), 10);
    let mut message = format!("Brought back {tasks}, with all uncommitted files.");
    let folders = cleaning.tasks.iter().filter_map(|task| task.kept.as_ref());
    for folder in folders.filter(|it| it.exists()).map(|it| it.display()) {
        message += &format!("\nFiles whose places are taken stay in {folder}");
    }
    Ok(message)
}
