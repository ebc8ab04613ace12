//! What `clean` would remove. Looking changes no file and no branch.

use std::path::PathBuf;

use anyhow::Result;

use crate::git::{Dirt, DirtKind};
use crate::plan::Slug;
use crate::state::{Mission, Project, Snapshot};
use crate::workspace::{BRIEF_FOLDER, Copies, Site, Workspace, disk_usage};

#[derive(Debug, Default)]
pub struct Survey {
    pub removals: Vec<Removal>,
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
    /// All of its work is on the base.
    pub is_merged: bool,
    pub uncommitted: usize,
    /// The ignored paths that neither `copy` nor `setup` made. No ref can hold them.
    pub ignored: Vec<Leftover>,
}

#[derive(Debug)]
pub struct Leftover {
    pub path: PathBuf,
    pub bytes: u64,
    pub is_cache: bool,
}

impl Survey {
    pub fn is_empty(&self) -> bool {
        self.removals.is_empty() && !self.ends_queue && !self.retires
    }
}

/// What is merged, or with `all`, everything.
pub fn survey(project: &Project, all: bool) -> Result<Survey> {
    let snapshot = Snapshot::read(project)?;
    let mission = &snapshot.mission;
    let copies = Copies::find(&project.git, mission)?;
    let has_queue = snapshot.ledger.owns_staging || mission.worktree(crate::state::QUEUE).exists();
    let mut survey = Survey {
        ends_queue: all || has_queue && snapshot.is_merged() && !snapshot.is_running(),
        retires: all,
        ..Survey::default()
    };
    let mut branches = Vec::new();
    for slug in mission
        .plan
        .tasks
        .iter()
        .map(|task| &task.slug)
        .chain(&mission.dropped)
    {
        let merged_at = snapshot.ledger.merged.get(slug);
        if !(all || merged_at.is_some())
            || !project.files.record(slug).read_or_default()?.owns_branch
        {
            continue;
        }
        let site = Site::new(project, slug.as_str(), |_| {})?;
        let workspace = Workspace::new(project, &site)?;
        let mut tips = Vec::from_iter(project.repo.tip(&slug.branch())?);
        let (mut uncommitted, mut ignored) = (0, Vec::new());
        workspace.reconnect(&slug.branch())?;
        if workspace.exists()? {
            tips.push(workspace.git.head()?);
            uncommitted = workspace.own_dirt()?.len();
            ignored = leftovers(&workspace, &copies)?;
        }
        let is_merged = uncommitted == 0 && tips.iter().all(|tip| Some(tip) == merged_at);
        if !is_merged && !all {
            survey.kept.push(slug.clone());
            continue;
        }
        branches.push((slug.branch(), workspace.path().into()));
        survey.removals.push(Removal {
            slug: slug.clone(),
            is_merged,
            uncommitted,
            ignored,
        });
    }
    if survey.ends_queue && snapshot.ledger.owns_staging {
        branches.push((Mission::STAGING.into(), PathBuf::new()));
    }
    project.git.refuse_if_checked_out(&branches)?;
    Ok(survey)
}

fn leftovers(workspace: &Workspace, copies: &Copies) -> Result<Vec<Leftover>> {
    let made_by_setup = workspace.made_by_setup()?;
    let is_untouched = workspace.is_untouched_since_setup()?;
    let is_cache = |path: &str| workspace.is_cache(path) || path.ends_with("__pycache__/");
    let mut paths = Vec::new();
    for Dirt {
        kind,
        path,
        exact_path,
    } in workspace.git.dirt_by_folder()?
    {
        let is_setups = made_by_setup.contains(&path);
        if kind != DirtKind::Ignored || path.starts_with(BRIEF_FOLDER) {
            continue;
        } else if !is_setups && !copies.covers(&path) {
            paths.push(exact_path);
        } else if !is_cache(&path) {
            // The worker may have put files of its own in such a folder.
            let files = workspace
                .git
                .ignored_files([exact_path].into_iter())?
                .into_iter();
            let files = files.filter(|file| !(is_setups && is_untouched(file)));
            paths.extend(files.filter(|file| !copies.covers(&file.to_string_lossy())));
        }
    }
    let leftovers = paths.into_iter().map(|path| Leftover {
        bytes: disk_usage(&workspace.path().join(&path)),
        is_cache: is_cache(&path.to_string_lossy()),
        path,
    });
    Ok(leftovers.collect())
}
