//! `swarm claim`: widens a task's scope while it runs.

use anyhow::Result;

use super::Supervisor;
use crate::gate::{Breach, Rules};
use crate::plan::{PathKind, Pattern};
use crate::state::{Claims, Snapshot, State, is_undecided};
use crate::worktree::is_at_or_in;

impl Supervisor {
    /// Grants all of `paths` or none. Returns all that the task has claimed by now, or why not.
    pub(super) fn claim(&self, paths: &[String]) -> Result<Result<Vec<String>, String>> {
        let (project, files) = (&*self.project, &self.project.files);
        // Of two rival claims, the second sees the first.
        let _lock = files.claims_lock().take()?;
        let (snapshot, mut claims) = (Snapshot::read(project)?, files.claims().read_or_default()?);
        let earlier = claims.get(&self.slug).cloned().unwrap_or_default();
        let task = snapshot.branch(project, &self.slug)?.task;
        let rules = Rules::new(project, &snapshot.mission, task, &earlier)?;
        let mut claimed = earlier.clone();
        for path in paths {
            let objection = match rules.breach(path.trim_end_matches('/')) {
                None => continue,
                Some(Breach::Outside) => self.rival(&snapshot, &claims, path)?,
                Some(breach) => Some(format!("it is {}", breach.describe())),
            };
            if let Some(objection) = objection {
                return Ok(Err(format!("cannot claim {path}: {objection}")));
            }
            claimed.push(path.clone());
        }
        if claimed != earlier {
            claims.insert(self.slug.clone(), claimed.clone());
            files.claims().write(&claims)?;
        }
        Ok(Ok(claimed))
    }

    /// Says who else has `path`, or anything below it.
    fn rival(&self, snapshot: &Snapshot, claims: &Claims, path: &str) -> Result<Option<String>> {
        let needs = snapshot.mission.plan.all_needs(&self.slug);
        let all_below = path
            .ends_with('/')
            .then(|| Pattern::parse(path, &|_: &str| Some(PathKind::Folder)))
            .transpose()?;
        // The attempts at one task are no rivals, since only one of them lands.
        for (task, status) in (snapshot.planned()).filter(|(it, _)| it.slug != self.slug.task()) {
            let slug = &task.slug;
            let is_finished = matches!(status.state, State::Done | State::Merged);
            let reaches_in = |folder: &Pattern| {
                task.scope
                    .writable()
                    .any(|own| own.overlap(folder).is_some())
            };
            if !is_finished
                && (task.scope.allows(path) || all_below.as_ref().is_some_and(reaches_in))
            {
                return Ok(Some(format!(
                    "it belongs to the task {slug}, which is not finished"
                )));
            }
            // A claim lasts until this task's worktree is sure to hold what came of it.
            let has_lapsed = status.state == State::Merged || is_finished && needs.contains(slug);
            let competing = (task.attempts.iter()).filter(|_| is_undecided(task, &status.record));
            let holders = competing.map(|it| &it.slug).chain([slug]);
            let mut theirs = holders.filter_map(|it| claims.get(it)).flatten();
            if !has_lapsed
                && theirs.any(|claimed| is_at_or_in(path, claimed) || is_at_or_in(claimed, path))
            {
                return Ok(Some(format!("the task {slug} has claimed it")));
            }
        }
        Ok(None)
    }
}
