//! The worktrees in which the gate runs its experiments. They hold nobody's work, and all tasks
//! share them, so that each is built only once.

use anyhow::Result;

use super::{Site, Workspace};
use crate::state::Project;
use crate::store::{Lock, optional};

/// Each is named with this and a number.
pub const PREFIX: &str = "_proof";

/// Waits for a free one. There is at most one for each core, since each takes a build's disk.
pub async fn take(task: &Workspace<'_>) -> Result<(Site, Lock)> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let size = task.mission.config.limits.checks.unwrap_or(cores);
    let name = |place: usize| format!("{PREFIX}{}", place + 1);
    let files = &task.project.files;
    let (place, lock) = task
        .wait_for_one_of(size, |place| files.task_lock(&name(place)))
        .await?;
    let site = Site::new(task.project, &name(place), |_| {})?;
    Workspace::new(task.project, &site)?.take_over(&name(place))?;
    Ok((site, lock))
}

/// Ends the processes and services of those whose task was stopped or killed.
pub async fn release_idle(project: &Project) -> Result<()> {
    let folders = optional(fs_err::read_dir(&project.mission()?.worktrees))?;
    for folder in folders.into_iter().flatten() {
        let name = folder?.file_name().to_string_lossy().into_owned();
        if name.starts_with(PREFIX)
            && let Some(_lock) = project.files.task_lock(&name).try_take()?
        {
            let site = Site::new(project, &name, |_| {})?;
            let workspace = Workspace::new(project, &site)?;
            workspace.take_over(&name)?;
            workspace.tear_down().await?;
        }
    }
    Ok(())
}
