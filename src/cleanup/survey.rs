//! What `clean` would remove. Looking changes no file and no branch.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::OutsideGit;
use crate::git::StatusKind;
use crate::model::QUEUE;
use crate::plan::Slug;
use crate::state::{Project, Snapshot};
use crate::worktree::{Copies, Worktree};

#[derive(Debug, Default)]
pub struct Removals {
    pub tasks: Vec<Removal>,
    /// Merged tasks that stay, since they hold work from after their merge.
    pub kept: Vec<Slug>,
    /// Whether the queue's worktree and `swarm/staging` go too.
    pub ends_queue: bool,
    /// Whether the mission itself goes.
    pub retires: bool,
}

#[derive(Debug)]
pub struct Removal {
    pub slug: Slug,
    /// All of its work is on the base. For a competing attempt, that of its task is.
    pub is_merged: bool,
    pub uncommitted: usize,
    pub outside_git: OutsideGit,
}

impl Removals {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && !self.ends_queue && !self.retires
    }

    /// Sets aside each ignored path that was not to be deleted in the survey that the user saw.
    pub fn delete_only_as_in(&mut self, agreed: &Self) {
        for Removal {
            slug, outside_git, ..
        } in &mut self.tasks
        {
            let shown = agreed.tasks.iter().filter(|shown| shown.slug == *slug);
            let shown = shown.flat_map(|shown| &shown.outside_git.ignored);
            let shown: BTreeSet<_> = shown.map(|leftover| &leftover.path).collect();
            let new = (outside_git.ignored).extract_if(.., |it| !shown.contains(&it.path));
            outside_git.set_aside.extend(new.map(|it| it.path));
        }
    }
}

/// Finds what there is to remove of the merged tasks, or with `all`, of the whole mission.
pub fn survey(project: &Project, all: bool) -> Result<Removals> {
    let snapshot = Snapshot::read(project)?;
    let mission = &snapshot.mission;
    let copies = Copies::find(&project.git, mission)?;
    let has_queue = snapshot.ledger.owns_staging || mission.layout.worktree(QUEUE).exists();
    let mut survey = Removals {
        ends_queue: all || has_queue && snapshot.is_merged() && !snapshot.is_running(),
        retires: all,
        ..Removals::default()
    };
    let mut branches = Vec::new();
    for slug in mission
        .plan
        .with_attempts()
        .map(|task| &task.slug)
        .chain(&mission.dropped)
    {
        let merged_at = snapshot.ledger.merged.get(&slug.task());
        if !(all || merged_at.is_some())
            || !project.files.record(slug).read_or_default()?.owns_branch
        {
            continue;
        }
        let resources = project.resources(slug.as_str(), |_| {})?;
        let worktree = Worktree::new(project, &resources)?;
        worktree.reconnect(&mission.layout.branch(slug))?;
        let mut tips = Vec::from_iter(project.repo.tip(&mission.layout.branch(slug))?);
        let (mut uncommitted, mut outside_git) = (0, OutsideGit::default());
        if worktree.exists()? {
            tips.push(worktree.git.head()?);
            let (unseen, seen): (Vec<_>, Vec<_>) = (worktree.git.status_by_folder()?.into_iter())
                .partition(|dirt| dirt.kind == StatusKind::Ignored);
            // Counting walks the worktree again, so it is skipped for a clean one.
            if !seen.is_empty() {
                uncommitted = worktree.own_changes()?.len();
            }
            outside_git = OutsideGit::find(&worktree, &copies, unseen)?;
        }
        let is_merged = match slug.is_attempt() {
            true => merged_at.is_some(),
            false => uncommitted == 0 && tips.iter().all(|tip| Some(tip) == merged_at),
        };
        if !is_merged && !all {
            survey.kept.push(slug.clone());
            continue;
        }
        branches.push((mission.layout.branch(slug), worktree.path().into()));
        survey.tasks.push(Removal {
            slug: slug.clone(),
            is_merged,
            uncommitted,
            outside_git,
        });
    }
    if survey.ends_queue && snapshot.ledger.owns_staging {
        branches.push((mission.layout.staging(), PathBuf::new()));
    }
    project.git.refuse_if_checked_out(&branches)?;
    Ok(survey)
}
