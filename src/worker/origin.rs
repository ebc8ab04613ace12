//! Tells a task's own changes from the work of others that its branch holds.
//!
//! Only the task's own changes land. Others' work is free to merge in, and undoing it is a change.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};

use crate::git::{Commit, Oid, branch_ref};
use crate::merge::TASK_TRAILER;
use crate::plan::Slug;
use crate::state::{Mission, Project, QUEUE, Record, Snapshot};

/// Where a task's own changes begin.
pub struct Origin {
    /// The newest commit of the base that the branch holds.
    pub fork: Oid,
    /// The verdict of each need whose work it holds.
    pub needs: BTreeMap<Slug, Oid>,
    /// All that it holds of others' work, merged.
    pub from: Oid,
}

pub fn origin(project: &Project, snapshot: &Snapshot, slug: &Slug, commit: &Oid) -> Result<Origin> {
    let (repo, git) = (&project.repo, &project.git);
    let base = project.base_tip(&snapshot.mission.base)?;
    let record = &snapshot.task(slug).context("there is no such task")?.record;
    let branch = Branch {
        history: repo.log(&base, commit)?,
        project,
        snapshot,
        slug,
        record,
    };
    // A base whose very first commit was amended shares no history with the branch.
    let first_fork = || record.forks.iter().find(|fork| branch.holds(fork)).cloned();
    let fork = repo.merge_base(&base, commit)?.or_else(first_fork);
    let fork =
        fork.with_context(|| format!("{} shares no history with the base", slug.branch()))?;

    let staged = branch.staged_commits(&base)?;
    let mut others = branch.unlike_its_own(branch.known_commits(commit)?)?;
    others.extend(staged.iter().map(|it| it.id.clone()));
    let mut from = fork.clone();
    for tip in repo.independent(&fork, others)? {
        if repo.holds(&tip, &from)? {
            from = tip;
        } else if repo.merge_base(&from, &tip)?.is_some_and(|it| it != tip) {
            let tree = git.merge_in_memory(&from, &tip)?.tree;
            from = git.private_commit(&tree, &[&from, &tip], "What the task builds on")?;
        }
    }
    // `swarm/staging` may have held an earlier state of this very task.
    let is_own = |it: &&&Commit| it.trailer(TASK_TRAILER) == Some(slug.as_str());
    for own in staged.iter().rev().filter(is_own) {
        // What swarm gave the branch to build on afterwards is without that already.
        let is_after = |fork: &Oid| repo.holds(fork, &own.id).unwrap_or(false);
        if (record.forks.iter()).any(|fork| branch.holds(fork) && is_after(fork)) {
            continue;
        }
        for parent in repo.parents(&own.id)? {
            let tree = git.apply_in_memory(&own.id, &parent, &from)?.tree;
            from = git.private_commit(&tree, &[&from], "Without the task's own work")?;
        }
    }
    let needs = match &record.built_on {
        Some(built_on) if repo.holds(commit, &built_on.commit).unwrap_or(false) => {
            built_on.needs.clone()
        }
        _ => BTreeMap::new(),
    };
    Ok(Origin { fork, needs, from })
}

struct Branch<'a> {
    project: &'a Project,
    snapshot: &'a Snapshot,
    slug: &'a Slug,
    record: &'a Record,
    /// Its commits that are not on the base, oldest first.
    history: Vec<Commit>,
}

impl Branch<'_> {
    fn holds(&self, commit: &Oid) -> bool {
        self.history.iter().any(|it| it.id == *commit)
    }

    /// Those of its commits that came from elsewhere: from the base before the user rewrote it,
    /// from the base on a remote, with its needs, or from another task's branch.
    fn known_commits(&self, tip: &Oid) -> Result<Vec<Oid>> {
        let (repo, base) = (&self.project.repo, &self.snapshot.mission.base);
        let mut known: HashSet<_> = self.record.forks.iter().cloned().collect();
        let mut names = vec![branch_ref(base)];
        for (name, upstream) in repo.upstreams(base)? {
            known.extend(repo.merge_base(&upstream, tip)?);
            names.push(name);
        }
        let visited = names.iter().flat_map(|name| repo.reflog(name));
        known.extend(visited.map(|(commit, _)| commit));
        let others = self
            .snapshot
            .tasks
            .iter()
            .filter(|it| it.slug != *self.slug);
        known.extend(others.flat_map(|other| other.record.passed.iter().cloned()));
        let history = self.history.iter().map(|commit| commit.id.clone());
        Ok(history.filter(|commit| known.contains(commit)).collect())
    }

    /// Those of `commits` that hold none of the task's own, as one does that the user has merged
    /// and taken back.
    fn unlike_its_own(&self, mut commits: Vec<Oid>) -> Result<Vec<Oid>> {
        let repo = &self.project.repo;
        let log = repo.reflog(&branch_ref(&self.slug.branch())).into_iter();
        let made = log.filter_map(|(commit, why)| why.starts_with("commit").then_some(commit));
        let own = made.chain(self.record.passed.iter().cloned());
        let mut tainted: HashSet<_> = own.filter(|commit| self.holds(commit)).collect();
        for Commit { id, .. } in &self.history {
            if repo.parents(id)?.iter().any(|it| tainted.contains(it)) {
                tainted.insert(id.clone());
            }
        }
        commits.retain(|commit| !tainted.contains(commit));
        Ok(commits)
    }

    /// Those of its commits that the queue has made. An agent may copy the trailer, so each has to
    /// be on `swarm/staging`, now or as it once was.
    fn staged_commits(&self, base: &Oid) -> Result<Vec<&Commit>> {
        let (repo, mission) = (&self.project.repo, &self.snapshot.mission);
        let marked = self.history.iter();
        let mut marked: Vec<_> = marked
            .filter(|it| it.trailer(TASK_TRAILER).is_some())
            .collect();
        if !marked.is_empty() {
            let saved = repo.refs(&mission.saved_ref(&format!("{QUEUE}/*")))?;
            let tips = saved.into_iter().map(|(_, tip)| tip);
            let tips: Vec<_> = tips.chain(repo.tip(Mission::STAGING)?).collect();
            let staged = repo.commits_since(base, &tips)?;
            marked.retain(|commit| staged.contains(&commit.id));
        }
        Ok(marked)
    }
}
