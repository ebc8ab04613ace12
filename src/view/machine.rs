//! What `swarm status` says of the machine: the disk in use, and why no worker starts.

use bytesize::ByteSize;

use crate::plan::Slug;
use crate::state::{Project, Snapshot, State};
use crate::worktree::{NOTABLE_SIZE, WarmStore, room_for_workers, size_of_all};

/// All that the mission's worktrees and the warm copies hold.
pub fn disk_bytes(project: &Project, snapshot: &Snapshot) -> u64 {
    let of_ended = |name: &str| {
        let task = snapshot.task(&Slug::of_task_or_attempt(name).ok()?)?;
        let bytes = task.record.disk_bytes;
        (bytes > 0 && !task.record.phase.is_under_way()).then_some(bytes)
    };
    let (folders, worktrees) = (&project.folders, &snapshot.mission.layout.worktrees);
    size_of_all(folders, worktrees, of_ended) + WarmStore::of(folders).bytes()
}

pub fn lines(project: &Project, snapshot: &Snapshot) -> Vec<String> {
    let (mut lines, disk) = (Vec::new(), disk_bytes(project, snapshot));
    if disk >= NOTABLE_SIZE {
        let shown = |bytes| ByteSize(bytes).display().si();
        lines.push(match WarmStore::of(&project.folders).bytes() {
            0 => format!(
                "The worktrees hold {}, with their caches. `swarm clean` removes the merged ones.",
                shown(disk)
            ),
            warm => format!(
                "The worktrees and caches hold {}. `swarm clean` removes the merged worktrees, and \
                 with --all the {} of warm copies.",
                shown(disk),
                shown(warm)
            ),
        });
    }
    let mut tasks = snapshot.statuses();
    let is_due = tasks.any(|task| task.state == State::Pending && task.needs_met);
    if is_due && snapshot.is_running() && room_for_workers(&project.folders) == 0 {
        lines.push("New workers wait until the machine has memory or a core to spare.".into());
    }
    lines
}
