//! What `clean` would remove. Looking changes no file and no branch.

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::Result;

use crate::git::{Dirt, DirtKind};
use crate::plan::Slug;
use crate::state::{Mission, Project, QUEUE, Snapshot};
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
    pub ignored: Ignored,
}

/// The ignored paths that neither `copy` nor `setup` made. No ref can hold them.
#[derive(Debug, Default)]
pub struct Ignored {
    /// What may be somebody's work, the largest first.
    pub leftovers: Vec<Leftover>,
    /// These are not measured, since they can hold very many files.
    pub caches: Vec<String>,
}

#[derive(Debug)]
pub struct Leftover {
    pub path: PathBuf,
    pub bytes: u64,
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
    let has_queue = snapshot.ledger.owns_staging || mission.worktree(QUEUE).exists();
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
        let (mut uncommitted, mut ignored) = (0, Ignored::default());
        workspace.reconnect(&slug.branch())?;
        if workspace.exists()? {
            tips.push(workspace.git.head()?);
            let (unseen, seen): (Vec<_>, Vec<_>) = (workspace.git.dirt_by_folder()?.into_iter())
                .partition(|dirt| dirt.kind == DirtKind::Ignored);
            // That walks the worktree again, which most are spared.
            if !seen.is_empty() {
                uncommitted = workspace.own_dirt()?.len();
            }
            ignored = sort_ignored(&workspace, &copies, unseen)?;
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

fn sort_ignored(workspace: &Workspace, copies: &Copies, ignored: Vec<Dirt>) -> Result<Ignored> {
    let made_by_setup = workspace.made_by_setup()?;
    let is_untouched = workspace.is_untouched_since_setup()?;
    let is_cache = |path: &str| workspace.is_cache(path) || path.contains("__pycache__/");
    let (mut paths, mut caches) = (Vec::new(), Vec::new());
    for dirt in ignored {
        let is_setups = made_by_setup.contains(&dirt.path);
        match (is_setups || copies.covers(&dirt.path), is_cache(&dirt.path)) {
            _ if dirt.path.starts_with(BRIEF_FOLDER) => {}
            (false, false) => paths.push(dirt.exact_path),
            (false, true) => caches.push(dirt.path),
            // The worker may have put files of its own in such a folder.
            (true, false) => {
                let files = workspace.git.ignored_files([dirt.exact_path].into_iter())?;
                paths.extend(files.into_iter().filter(|file| {
                    let name = file.to_string_lossy();
                    !(is_setups && is_untouched(file) || copies.covers(&name) || is_cache(&name))
                }));
            }
            (true, true) => {}
        }
    }
    let mut leftovers = Vec::from_iter(paths.into_iter().map(|path| Leftover {
        bytes: disk_usage(&workspace.path().join(&path)),
        path,
    }));
    leftovers.sort_by_key(|leftover| Reverse(leftover.bytes));
    Ok(Ignored { leftovers, caches })
}
