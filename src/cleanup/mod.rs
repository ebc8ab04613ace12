//! `clean` and `undo`. Whatever is removed goes under `refs/swarm/` first, or nothing is removed.

mod survey;
mod undo;

use std::path::Path;

use anyhow::Result;

pub use survey::{Ignored, Leftover, Removal, Survey, survey};
pub use undo::{Undone, undo};

use crate::error::Problem;
use crate::git::{RefEdit, branch_ref};
use crate::merge::Queue;
use crate::plan::Slug;
use crate::state::{Cleaned, Cleaning, Mission, Operation, Project, QUEUE};
use crate::store::{Lock, make_private_dir, optional, remove_trees};
use crate::text::{self, quote_path};
use crate::workspace::{Site, Workspace, fence, proof_pool};

/// Carries out `survey`, and returns the refs that hold what was not merged.
/// The caller holds the command lock.
pub async fn clean(project: &Project, survey: &Survey, _held: &Lock) -> Result<Vec<String>> {
    let files = &project.files;
    let site = Site::new(project, QUEUE, |_| {})?;
    let mut queue = Queue::open(project, &site)?;
    let mission = queue.workspace.mission.clone();
    if survey.ends_queue {
        remove_scratch_worktrees(project, survey.retires).await?;
    }

    // A clean that was cut short has saved worktrees that are half gone by now.
    let unfinished = match files.last_mission_operation()? {
        Some(Operation::Clean(last)) if last.under_way && last.mission == mission.id => Some(last),
        _ => None,
    };
    let mut cleaning = unfinished.clone().unwrap_or(Cleaning {
        mission: mission.id.clone(),
        tasks: Vec::new(),
        staging: None,
        retired: false,
        under_way: true,
    });
    let (mut held, mut saved) = (Vec::new(), Vec::new());
    for Removal {
        slug, is_merged, ..
    } in &survey.removals
    {
        let lock = lock_task(project, slug)?;
        let site = Site::new(project, slug.as_str(), |_| {})?;
        let (cleaned, saved_as) = save_task(&Workspace::new(project, &site)?, slug)?;
        saved.extend(saved_as.filter(|_| !is_merged));
        held.push((slug, cleaned.tip.clone(), site, lock));
        match cleaning.tasks.iter_mut().find(|task| task.slug == *slug) {
            Some(earlier) => earlier.worktree = cleaned.worktree.or(earlier.worktree.take()),
            None => cleaning.tasks.push(cleaned),
        }
    }
    let staging = project
        .repo
        .tip(Mission::STAGING)?
        .filter(|_| survey.ends_queue && queue.ledger.owns_staging);
    if let Some(tip) = &staging {
        queue.workspace.keep(tip)?;
        cleaning.staging = staging.clone();
    }
    cleaning.retired = survey.retires;
    let begun = Operation::Clean(cleaning.clone());
    match unfinished {
        Some(earlier) => {
            files.replace_operation(&Operation::Clean(earlier), Some(begun.clone()))?
        }
        None => queue.journal(begun.clone())?,
    }

    let workspaces = held
        .iter()
        .map(|(_, _, site, _lock)| Workspace::new(project, site));
    let workspaces = workspaces.collect::<Result<Vec<_>>>()?;
    let doomed = workspaces
        .iter()
        .chain(survey.ends_queue.then_some(&queue.workspace));
    Workspace::remove_all(&doomed.collect::<Vec<_>>()).await?;
    // A branch goes only if it is still where it was saved.
    let tips = held
        .iter()
        .map(|(slug, tip, ..)| (branch_ref(&slug.branch()), tip));
    let tips: Vec<_> = tips
        .chain([(branch_ref(Mission::STAGING), &staging)])
        .collect();
    let edits = tips
        .iter()
        .filter_map(|(name, tip)| Some(RefEdit::Delete(name, tip.as_ref()?)));
    queue
        .workspace
        .shared_git()
        .edit_refs("clean", &edits.collect::<Vec<_>>())?;
    for (slug, ..) in &held {
        files
            .record(slug)
            .update(|record| (record.owns_branch, record.disk_bytes) = (false, 0))?;
    }
    if survey.ends_queue {
        // A kill may have left it.
        remove_trees(&[&mission.seed_dir()])?;
        queue.ledger.owns_staging = false;
        queue.save()?;
        fence::release_branch_folders(&project.common_dir);
        // It stays if anything else is in it.
        let _ = std::fs::remove_dir(&mission.worktrees);
    }
    if survey.retires {
        make_private_dir(&files.archive(""))?;
        fs_err::rename(files.mission_dir(), files.archive(&mission.id))?;
    }
    cleaning.under_way = false;
    files.replace_operation(&begun, Some(Operation::Clean(cleaning)))?;
    Ok(saved)
}

fn lock_task(project: &Project, slug: &Slug) -> Result<Lock> {
    if project.files.takeover_lock(slug).holder()?.is_some() {
        let cause = format!("you have taken over {slug}, in another terminal");
        let fix = "leave it there, then run the same command again";
        return Err(Problem::refused(cause).hint(fix).into());
    }
    project.files.task_lock(slug.as_str()).take()
}

/// Puts a task's branch and worktree under refs, and returns the ref of its newest work too.
fn save_task(workspace: &Workspace, slug: &Slug) -> Result<(Cleaned, Option<String>)> {
    workspace.take_over(&slug.branch())?;
    let (tip, worktree) = (
        workspace.project.repo.tip(&slug.branch())?,
        workspace.save()?,
    );
    if let Some(inner) = worktree.iter().flat_map(|saved| &saved.left_out).next() {
        return Err(cannot_save(&workspace.path().join(inner)).into());
    }
    let mut saved_as = None;
    for commit in tip.iter().chain(worktree.iter().map(|saved| &saved.commit)) {
        saved_as = Some(workspace.keep(commit)?);
    }
    let slug = slug.clone();
    Ok((
        Cleaned {
            slug,
            tip,
            worktree,
        },
        saved_as,
    ))
}

/// Removes the worktrees of the gate's experiments, and those that a killed `swarm test` or
/// `swarm try` left. They hold no work.
async fn remove_scratch_worktrees(project: &Project, must_all_go: bool) -> Result<()> {
    let folders = optional(fs_err::read_dir(&project.mission()?.worktrees))?;
    for folder in folders.into_iter().flatten() {
        let name = folder?.file_name().to_string_lossy().into_owned();
        if name != "_qa" && !name.starts_with("_try") && !name.starts_with(proof_pool::PREFIX) {
            continue;
        }
        match project.files.task_lock(&name).try_take()? {
            Some(_lock) => {
                let site = Site::new(project, &name, |_| {})?;
                let workspace = Workspace::new(project, &site)?;
                workspace.take_over(&name)?;
                Workspace::remove_all(&[&workspace]).await?;
            }
            None if must_all_go => {
                let problem = Problem::refused("`swarm test` or `swarm try` is still running");
                return Err(problem.hint("let it end, or end it with Ctrl-C").into());
            }
            None => {}
        }
    }
    Ok(())
}

fn cannot_save(repository: &Path) -> Problem {
    let (shown, quoted) = (repository.display(), quote_path(repository));
    Problem::refused(format!(
        "{shown} is a git repository of its own, which swarm cannot save"
    ))
    .hint(format!("move or delete it, for instance: mv {quoted} ~"))
}

/// Makes room for a new mission. Nobody was asked, so ignored files are set aside, not deleted.
/// Returns what the user should hear of it.
pub async fn retire(project: &Project, command_lock: &Lock) -> Result<Vec<String>> {
    let (mission, survey) = (project.mission()?, survey(project, true)?);
    let kept = mission.kept_dir();
    for removal in &survey.removals {
        for Leftover { path, .. } in &removal.ignored.leftovers {
            let (slug, path) = (removal.slug.as_str(), path.components().as_path());
            let target = kept.join(slug).join(path);
            fs_err::create_dir_all(target.parent().unwrap_or(&kept))?;
            fs_err::rename(mission.worktree(slug).join(path), target)?;
        }
    }
    let saved = clean(project, &survey, command_lock).await?;
    let mut notes = Vec::new();
    if !saved.is_empty() {
        notes.push(format!(
            "what the last mission left unmerged is saved as {}",
            text::list(saved, 5)
        ));
    }
    if kept.exists() {
        notes.push(format!(
            "the ignored files in the last mission's worktrees are now in {}",
            kept.display()
        ));
    }
    Ok(notes)
}
