//! `swarm claim`: widens a task's scope while it runs.

use anyhow::Result;

use super::Supervisor;
use super::rules::{Breach, Rules};
use crate::plan::{Entry, Pattern};
use crate::state::{Claims, EventKind, Snapshot, State};
use crate::text;
use crate::workspace::is_at_or_in;

impl Supervisor<'_> {
    /// Grants all of `paths` or none. Returns why not.
    pub(super) fn claim(&self, paths: &[String]) -> Result<Option<String>> {
        let files = &self.project.files;
        // Of two rival claims, the second sees the first.
        let _lock = files.claims_lock().take()?;
        let snapshot = Snapshot::read(self.project)?;
        let rules = Rules::new(
            self.project,
            &snapshot.mission,
            self.task(&snapshot.mission)?,
        )?;
        let mut claims = files.claims().read_or_default()?;
        let mut granted = Vec::new();
        for path in paths {
            let objection = match rules.breach(path.trim_end_matches('/')) {
                None => continue,
                Some(Breach::Outside) => self.rival(&snapshot, &claims, path)?,
                Some(breach) => Some(format!("it is {}", breach.describe())),
            };
            if let Some(objection) = objection {
                let refusal = format!("cannot claim {path}: {objection}");
                self.recorder.note(EventKind::Claim, &refusal);
                return Ok(Some(refusal));
            }
            claims
                .entry(self.slug.clone())
                .or_default()
                .push(path.clone());
            granted.push(path);
        }
        if !granted.is_empty() {
            files.claims().write(&claims)?;
            self.hide_litter(&self.workspace()?)?;
            self.recorder.note(
                EventKind::Claim,
                format!("claimed {}", text::list(granted, 50)),
            );
        }
        Ok(None)
    }

    /// Says who else has `path`, or anything below it.
    fn rival(&self, snapshot: &Snapshot, claims: &Claims, path: &str) -> Result<Option<String>> {
        let needs = snapshot.mission.plan.all_needs(self.slug);
        let all_below = path
            .ends_with('/')
            .then(|| Pattern::parse(path, &|_: &str| Some(Entry::Folder)))
            .transpose()?;
        for (task, status) in snapshot
            .planned()
            .filter(|(task, _)| task.slug != *self.slug)
        {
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
            let mut theirs = claims.get(slug).into_iter().flatten();
            if !has_lapsed
                && theirs.any(|claimed| is_at_or_in(path, claimed) || is_at_or_in(claimed, path))
            {
                return Ok(Some(format!("the task {slug} has claimed it")));
            }
        }
        Ok(None)
    }
}
