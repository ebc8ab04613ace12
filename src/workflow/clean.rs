//! `swarm clean`: when the user is asked first, and what may be removed after that.

use anyhow::Result;

use crate::cleanup::{self, Removal, Removals, Saves};
use crate::coordinator::stop::{end_session, stop};
use crate::site::Site;
use crate::state::{Project, Snapshot};
use crate::worktree::WarmStore;

/// What the user has to agree to before `removals` are carried out, if anything.
pub fn question(project: &Project, removals: &Removals) -> Result<Option<&'static str>> {
    if removals.retires && Snapshot::read(project)?.is_running() {
        return Ok(Some("Stop the swarm and remove all this?"));
    }
    let may_be_work = |it: &Removal| !it.is_merged || !it.outside_git.ignored.is_empty();
    Ok((removals.tasks.iter().any(may_be_work)).then_some("Remove all this?"))
}

/// The size of the warm copies that go with `removals`.
pub fn warm_bytes(project: &Project, removals: &Removals) -> u64 {
    match removals.retires {
        true => WarmStore::of(&project.folders).bytes(),
        false => 0,
    }
}

/// Removes what the user was `shown`, and leaves in it what was really removed.
pub async fn carry_out(project: &Project, shown: &mut Removals, was_asked: bool) -> Result<Saves> {
    let lock = project.files.command_lock().take()?;
    if shown.retires {
        stop(project, &[], &lock).await?;
        for (name, site) in Site::all(&project.folders)? {
            site.put_off_removal(&project.folders)?;
            Site::file(&project.folders, &name).remove()?;
        }
    }
    // Tasks and people may have written files while the question stood.
    if was_asked || shown.retires {
        let mut now = cleanup::survey(project, shown.retires)?;
        now.delete_only_as_in(shown);
        *shown = now;
    }
    let saves = cleanup::clean(project, shown, &lock).await?;
    if shown.retires {
        WarmStore::of(&project.folders).remove()?;
    }
    if shown.ends_queue {
        end_session(project)?;
    }
    Ok(saves)
}
