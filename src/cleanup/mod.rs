//! `clean` and `undo`. What is removed is saved under `refs/swarm/`, set aside, known to be
//! reproducible, or else deleted with the user's consent.

mod dropping;
mod kept;
mod outside_git;
mod scratch;
mod survey;
mod undo;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use dropping::{plan_drop, take_out};
pub use kept::omitted;
pub use outside_git::{IgnoredPath, OutsideGit};
pub use scratch::remove_scratch;
pub use survey::{Removal, Removals, survey};
pub use undo::undo;

use crate::error::Problem;
use crate::fence;
use crate::git::{Oid, RefEdit, Saved, branch_ref};
use crate::merge::Queue;
use crate::model::QUEUE;
use crate::plan::Slug;
use crate::state::{Cleaned, Cleaning, Operation, Project};
use crate::store::{Lock, free_name, make_private_dir, optional, remove_trees};
use crate::text;
use crate::worktree::{Resources, Worktree, proof_pool, remove_place_if_unused};

/// A task that is saved, and about to be removed.
struct SavedTask {
    cleaned: Cleaned,
    /// `None` if its branch is gone already.
    tip: Option<Oid>,
    set_aside: Vec<PathBuf>,
    resources: Resources,
    _lock: Lock,
}

/// Where the work has gone that was not merged.
#[derive(Default)]
pub struct Saves {
    pub refs: Vec<String>,
    /// The uncommitted files that the refs do not hold, and that were set aside.
    pub omitted: Vec<PathBuf>,
}

/// Carries out `survey`. The caller holds the command lock.
pub async fn clean(project: &Project, survey: &Removals, _held: &Lock) -> Result<Saves> {
    let files = &project.files;
    let resources = project.resources(QUEUE, |_| {})?;
    let mut queue = Queue::open(project, &resources)?;
    let mission = queue.mission.clone();
    if survey.ends_queue {
        remove_scratch_worktrees(project, survey.retires).await?;
    }

    // A clean that was cut short has saved worktrees that are half gone by now.
    let unfinished = match files.last_mission_operation()? {
        Some(Operation::Clean(last)) if last.under_way && last.mission == mission.layout.id => {
            Some(last)
        }
        _ => None,
    };
    let mut cleaning = unfinished.clone().unwrap_or(Cleaning {
        mission: mission.layout.id.clone(),
        tasks: Vec::new(),
        staging: None,
        retired: false,
        under_way: true,
    });
    let (mut held, mut saves) = (Vec::new(), Saves::default());
    for removal in &survey.tasks {
        let slug = &removal.slug;
        let lock = lock_task(project, slug)?;
        let resources = project.resources(slug.as_str(), |_| {})?;
        let worktree = Worktree::new(project, &resources)?;
        let (mut cleaned, saved_as) = save_task(&worktree, slug)?;
        let has_more = |saved: &Saved| Some(&saved.commit) != cleaned.tip.as_ref();
        let is_news = !removal.is_merged
            || slug.is_attempt()
            || cleaned.worktree.as_ref().is_some_and(has_more);
        saves.refs.extend(saved_as.filter(|_| is_news));
        let tip = cleaned.tip.clone();
        let mut paths = removal.outside_git.set_aside.clone();
        if let Some(saved) = &cleaned.worktree {
            let omitted = kept::omitted(&worktree, saved)?;
            let names = omitted
                .iter()
                .map(|path| Path::new(slug.as_str()).join(path));
            saves.omitted.extend(names);
            paths.extend(omitted);
        }
        if let Some(earlier) = cleaning.tasks.extract_if(.., |it| it.slug == *slug).next() {
            cleaned.worktree = cleaned.worktree.or(earlier.worktree);
            cleaned.tip = cleaned.tip.or(earlier.tip);
            cleaned.kept = earlier.kept;
        }
        if cleaned.kept.is_none() && !paths.is_empty() {
            cleaned.kept = Some(free_name(&mission.layout.kept_dir().join(slug.as_str())));
        }
        held.push(SavedTask {
            tip,
            cleaned: cleaned.clone(),
            set_aside: paths,
            resources,
            _lock: lock,
        });
        cleaning.tasks.push(cleaned);
    }
    let staging = project
        .repo
        .tip(&mission.layout.staging())?
        .filter(|_| survey.ends_queue && queue.ledger.owns_staging);
    if let Some(tip) = &staging {
        queue.worktree.keep(tip)?;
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

    let mut worktrees = Vec::new();
    for task in &held {
        let worktree = Worktree::new(project, &task.resources)?;
        if let Some(folder) = &task.cleaned.kept {
            // `teardown` may need the files that are about to move.
            worktree.tear_down().await?;
            kept::set_aside(&worktree, &task.set_aside, folder)?;
        }
        if task.cleaned.worktree.is_some() {
            worktree.forget_large_files()?;
        }
        worktrees.push(worktree);
    }
    let doomed = worktrees
        .iter()
        .chain(survey.ends_queue.then_some(&queue.worktree));
    Worktree::remove_all(&doomed.collect::<Vec<_>>()).await?;
    // A branch goes only if it is still where it was saved.
    let tips = held.iter().map(|task| {
        (
            branch_ref(&mission.layout.branch(&task.cleaned.slug)),
            &task.tip,
        )
    });
    let tips: Vec<_> = tips
        .chain([(branch_ref(&mission.layout.staging()), &staging)])
        .collect();
    let edits = tips
        .iter()
        .filter_map(|(name, tip)| Some(RefEdit::Delete(name, tip.as_ref()?)));
    queue
        .worktree
        .shared_git()
        .edit_refs("clean", &edits.collect::<Vec<_>>())?;
    for task in &held {
        files
            .record(&task.cleaned.slug)
            .update(|record| (record.owns_branch, record.disk_bytes) = (false, 0))?;
    }
    if survey.ends_queue {
        // A coordinator that was killed may have left this folder.
        remove_trees(&[&mission.layout.pristine_dir()])?;
        queue.ledger.owns_staging = false;
        queue.save()?;
        if files.others().is_empty() {
            fence::release_branch_folders(&project.common_dir);
        }
        remove_place_if_unused(&mission.layout.worktrees);
    }
    if survey.retires {
        make_private_dir(&files.archive(""))?;
        fs_err::rename(files.mission_dir(), files.archive(&mission.layout.id))?;
    }
    cleaning.under_way = false;
    files.replace_operation(&begun, Some(Operation::Clean(cleaning)))?;
    Ok(saves)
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
fn save_task(worktree: &Worktree, slug: &Slug) -> Result<(Cleaned, Option<String>)> {
    let branch = worktree.revision.layout.branch(slug);
    worktree.take_over(&branch)?;
    let cleaned = Cleaned {
        slug: slug.clone(),
        tip: worktree.repository.repo.tip(&branch)?,
        worktree: worktree.save_turn()?,
        kept: None,
    };
    worktree.keep_reflogs(&branch)?;
    let mut saved_as = None;
    let uncommitted = cleaned.worktree.iter().map(|saved| &saved.commit);
    for commit in cleaned.tip.iter().chain(uncommitted) {
        saved_as = Some(worktree.keep(commit)?);
    }
    Ok((cleaned, saved_as))
}

/// Removes the worktrees of the gate's experiments, and those that a killed `swarm test` or
/// `swarm try` left.
async fn remove_scratch_worktrees(project: &Project, must_all_go: bool) -> Result<()> {
    let folders = optional(fs_err::read_dir(&project.mission()?.layout.worktrees))?;
    for folder in folders.into_iter().flatten() {
        let name = folder?.file_name().to_string_lossy().into_owned();
        if name != "_qa" && !name.starts_with("_try") && !name.starts_with(proof_pool::PREFIX) {
            continue;
        }
        match project.files.task_lock(&name).try_take()? {
            Some(_lock) => {
                let resources = project.resources(&name, |_| {})?;
                remove_scratch(&Worktree::new(project, &resources)?).await?;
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

/// Makes room for a new mission. Nobody was asked, so ignored files are set aside, not deleted.
/// Returns what the user should hear of it.
pub async fn retire(project: &Project, command_lock: &Lock) -> Result<Vec<String>> {
    let (kept, mut survey) = (project.mission()?.layout.kept_dir(), survey(project, true)?);
    survey.delete_only_as_in(&Removals::default());
    let saved = clean(project, &survey, command_lock).await?.refs;
    let mut notes = Vec::new();
    if !saved.is_empty() {
        notes.push(format!(
            "what the last mission left unmerged is saved as {}",
            text::list(saved, 5)
        ));
    }
    if kept.exists() {
        notes.push(format!(
            "what git could not save of the last mission's worktrees is now in {}",
            kept.display()
        ));
    }
    Ok(notes)
}
