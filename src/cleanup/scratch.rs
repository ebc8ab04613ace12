//! Removes a worktree that is no task's. In that of `swarm try`, a person may have worked.

use anyhow::Result;

use super::{OutsideGit, kept};
use crate::git::DirtKind;
use crate::state::EventKind;
use crate::store::free_name;
use crate::workspace::Workspace;

/// Ends all that runs in the worktree and removes it, even one that a killed run left.
pub async fn remove_scratch(workspace: &Workspace<'_>) -> Result<()> {
    workspace.take_over(workspace.name)?;
    if workspace.holds_work() {
        save_work(workspace).await?;
    }
    Workspace::remove_all(&[workspace]).await
}

/// As for a task. Nobody was asked, so ignored files are set aside, not deleted.
async fn save_work(workspace: &Workspace<'_>) -> Result<()> {
    let (name, recorder) = (workspace.name, workspace.recorder);
    let saved = workspace.save_turn()?;
    workspace.keep_reflogs(name)?;
    let Some(saved) = saved else {
        return Ok(());
    };
    let visited = (workspace.shared_git()).past_commits(name, workspace.entry().as_deref())?;
    if saved.commit != *visited.last().unwrap_or(&saved.head) {
        let text = format!(
            "your changes are saved as {}",
            workspace.keep(&saved.commit)?
        );
        recorder.note(EventKind::Notice, text);
    }

    let mut ignored = workspace.git.dirt_by_folder()?;
    ignored.retain(|dirt| dirt.kind == DirtKind::Ignored);
    let found = OutsideGit::find(workspace, workspace.copies()?, ignored)?;
    let mut paths = found.set_aside;
    paths.extend(found.ignored.into_iter().map(|left| left.path));
    paths.extend(kept::omitted(workspace, &saved)?);
    if !paths.is_empty() {
        // It may need the files that are about to move.
        workspace.tear_down().await?;
        let folder = free_name(&workspace.mission.kept_dir().join(name));
        kept::set_aside(workspace, &paths, &folder)?;
        let text = format!("what git could not save is now in {}", folder.display());
        recorder.note(EventKind::Notice, text);
    }
    Ok(())
}
