//! What a mission has to know of the others in its repository.

use anyhow::Result;

use crate::model::Phase;
use crate::plan::Task;
use crate::state::{Files, Mission, Project, Snapshot, State};
use crate::text;

/// How many workers they have at work. One whose state cannot be read keeps no other from working.
pub fn workers(project: &Project) -> usize {
    let count = |files: &Files| -> Result<usize> {
        let (mut count, is_running) = (0, files.coordinator_lock().holder()?.is_some());
        let mission = is_running
            .then(|| files.mission().read())
            .transpose()?
            .flatten();
        for slug in mission.iter().flat_map(|it| it.rounds.keys()) {
            if files.task_lock(slug.as_str()).holder()?.is_some() {
                let phase = files.record(slug).read_or_default()?.phase;
                let is_at_work = phase.is_under_way() && !matches!(phase, Phase::Paused(_));
                count += usize::from(is_at_work || phase == Phase::New);
            }
        }
        Ok(count)
    };
    project.files.others().iter().flat_map(count).sum()
}

/// A warning for each mission whose unmerged tasks may write the same files as `tasks`.
pub(super) fn overlaps(project: &Project, mission: &Mission, tasks: &[&Task]) -> Vec<String> {
    let branch = |base: &str| base.rsplit('/').next().map(String::from);
    let read = |files| Snapshot::read(&project.with_files(files)?);
    let others = project.files.others().into_iter().flat_map(read);
    let warning = |other: Snapshot| {
        let open = other
            .planned()
            .filter(|(_, status)| status.state != State::Merged);
        let pairs = open.flat_map(|(theirs, _)| tasks.iter().map(move |ours| (*ours, theirs)));
        let clashes = pairs.filter_map(|(ours, theirs)| {
            let patterns = ours
                .scope
                .writable()
                .flat_map(|a| theirs.scope.writable().map(move |b| (a, b)));
            let mut paths = patterns.filter_map(|(a, b)| a.overlap(b));
            let path = paths.find(|it| {
                ours.scope.allows(it) && theirs.scope.allows(it) && !mission.config.is_shared(it)
            })?;
            Some(format!(
                "its task {} can write {path}, as can {} here",
                theirs.slug, ours.slug
            ))
        });
        let clashes = text::list(clashes, 5);
        let title = text::one_line(other.mission.plan.title(), 60);
        (!clashes.is_empty()).then(|| {
            format!("the mission \"{title}\" is not merged, and {clashes}. The later to land may need a repair")
        })
    };
    let on_this_base = others.filter(|it| branch(&it.mission.base) == branch(&mission.base));
    on_this_base.filter_map(warning).collect()
}
