//! The part of the gate that needs only a commit: whose work it holds, and what it changes itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result};

use super::content;
use super::rules::{Breach, Rules};
use crate::git::{Change, ChangeKind, Git, Oid, RefEdit};
use crate::plan::{Slug, Task};
use crate::state::{Project, Snapshot, Verdict};
use crate::text::{self, quote};

/// The most paths that one refusal lists.
const LISTED: usize = 40;

/// Where a task's own changes begin.
pub struct Origin {
    pub fork: Oid,
    pub needs: BTreeMap<Slug, Oid>,
    /// The fork and the needs, merged.
    pub from: Oid,
}

/// Others' work is free to merge in, so it is part of the origin. Undoing it is a change.
pub fn origin(project: &Project, snapshot: &Snapshot, slug: &Slug, commit: &Oid) -> Result<Origin> {
    let (repo, git) = (&project.repo, &project.git);
    let base = project.base_tip(&snapshot.mission.base)?;
    let fork = repo.merge_base(&base, commit)?;
    let fork =
        fork.with_context(|| format!("{} shares no history with the base", slug.branch()))?;
    let history = repo.commits_since(&base, commit)?;
    let ours = snapshot
        .task(slug)
        .map(|task| task.record.passed.as_slice())
        .unwrap_or_default();
    let mut needs = BTreeMap::new();
    'tasks: for other in snapshot.tasks.iter().filter(|other| other.slug != *slug) {
        let Some(held) = other
            .record
            .passed
            .iter()
            .rfind(|&commit| history.contains(commit))
        else {
            continue;
        };
        // Two tasks that need each other could never land.
        for earlier in ours.iter().filter(|&commit| history.contains(commit)) {
            if repo.holds(held, earlier)? {
                continue 'tasks;
            }
        }
        needs.insert(other.slug.clone(), held.clone());
    }
    // A branch that has merged `swarm/staging` holds its needs ready merged.
    let steps = snapshot
        .ledger
        .staging
        .iter()
        .flat_map(|chain| &chain.steps);
    let held_steps = steps.take_while(|step| {
        history.contains(&step.merge) && needs.get(&step.slug) == Some(&step.commit)
    });
    // Unless that was built on a commit which the base has lost since.
    let is_built_on_the_base = snapshot
        .ledger
        .staging
        .as_ref()
        .is_some_and(|chain| !history.contains(&chain.base));
    let staged = held_steps
        .last()
        .filter(|_| is_built_on_the_base)
        .map(|step| &step.merge);
    let mut from = fork.clone();
    for tip in repo.independent(
        &fork,
        staged.into_iter().chain(needs.values()).cloned().collect(),
    )? {
        if repo.holds(&tip, &from)? {
            from = tip;
            continue;
        }
        let tree = git.merge_in_memory(&from, &tip)?.tree;
        from = git.private_commit(&tree, &[&from, &tip], "What the task builds on")?;
    }
    Ok(Origin { fork, needs, from })
}

/// The verdict that `commit` gets if the checks pass, or else the refusal.
pub fn inspect(
    project: &Project,
    snapshot: &Snapshot,
    slug: &Slug,
    commit: &Oid,
) -> Result<Result<Verdict, String>> {
    let (git, mission) = (&project.git, &snapshot.mission);
    let task = mission
        .plan
        .task(slug)
        .context("the task is no longer in the plan")?;
    let origin = origin(project, snapshot, slug, commit)?;
    let changes = git.changes(&origin.from, commit)?;
    if changes.is_empty() {
        return Ok(Err(format!(
            "{} has no commits that change anything\n\
             Do the work and commit it. If there really is nothing to change, say why and \
             declare yourself blocked.",
            slug.branch()
        )));
    }

    let base = project.base_tip(&mission.base)?;
    let breaches = breaches(project, snapshot, task, &origin, commit, &changes)?;
    let Origin { fork, needs, from } = origin;
    if !breaches.is_empty() {
        return Ok(Err(scope_refusal(&breaches, &from)?));
    }

    if let Some(refusal) = content::refusal(project, &from, commit, &changes)? {
        return Ok(Err(refusal));
    }

    if from != fork && !needs.values().any(|need| *need == from) {
        let name = mission.saved_ref(&format!("origins/{}", from.short()));
        git.edit_refs("keep an origin", &[RefEdit::Set(&name, &from)])?;
    }
    let mut warnings = Vec::new();
    let forks = snapshot
        .task(slug)
        .map(|task| task.record.forks.as_slice())
        .unwrap_or_default();
    let revived = revived(project, &base, forks, commit, &changes)?;
    if !revived.is_empty() {
        let files = text::plain(&text::list(revived, 10));
        warnings.push(format!(
            "brings back changes that were dropped from {}: {files}",
            mission.base
        ));
    }
    Ok(Ok(Verdict {
        stat: git.diff_stat(&from, commit)?,
        warnings,
        commit: commit.clone(),
        fork,
        needs,
        from,
    }))
}

/// Those of the task's own `changes` that are closed to it.
fn breaches(
    project: &Project,
    snapshot: &Snapshot,
    task: &Task,
    origin: &Origin,
    commit: &Oid,
    changes: &[Change],
) -> Result<BTreeSet<(Breach, String)>> {
    let (git, mission) = (&project.git, &snapshot.mission);
    let rules = Rules::new(project, mission, task)?;
    let breach = |Change { kind, path }: &Change| {
        // Litter that some task is meant to commit cannot be ignored, so others may sweep it up.
        let is_litter = *kind == ChangeKind::Added && snapshot.ledger.litter.contains(path);
        let breach = rules.breach(path)?;
        (!is_litter || breach != Breach::Outside).then(|| (breach, path.clone()))
    };
    let mut breaches: BTreeSet<_> = changes.iter().filter_map(breach).collect();
    if !breaches.is_empty() {
        // After the base was amended or squashed, its own work can look like the task's.
        let unlike_base = changed_paths(git, &project.base_tip(&mission.base)?, commit)?;
        // But a file that is as on the base may also be a need's work, undone.
        let needs_work = changed_paths(git, &origin.fork, &origin.from)?;
        breaches.retain(|(_, path)| unlike_base.contains(path) || needs_work.contains(path));
    }
    Ok(breaches)
}

fn changed_paths(git: &Git, from: &Oid, to: &Oid) -> Result<BTreeSet<String>> {
    Ok(git
        .changes(from, to)?
        .into_iter()
        .map(|change| change.path)
        .collect())
}

/// Those of `changes` that come from commits which the user has since taken off the base.
fn revived(
    project: &Project,
    base: &Oid,
    forks: &[Oid],
    commit: &Oid,
    changes: &[Change],
) -> Result<BTreeSet<String>> {
    let (repo, git) = (&project.repo, &project.git);
    let mut revived = BTreeSet::new();
    for fork in forks {
        let Some(kept) = repo.merge_base(base, fork)?.filter(|kept| kept != fork) else {
            continue;
        };
        if repo.holds(commit, fork)? {
            let dropped = &changed_paths(git, &kept, fork)? & &changed_paths(git, base, fork)?;
            revived.extend(
                changes
                    .iter()
                    .map(|change| change.path.clone())
                    .filter(|path| dropped.contains(path)),
            );
        }
    }
    Ok(revived)
}

fn scope_refusal(breaches: &BTreeSet<(Breach, String)>, from: &Oid) -> Result<String> {
    let paths = || breaches.iter().map(|(_, path)| path);
    let mut refusal = format!(
        "the branch changes files that this task may not change: {}\n",
        text::list(paths(), 5)
    );
    for (breach, path) in breaches.iter().take(LISTED) {
        writeln!(refusal, "- {path} is {}", breach.describe())?;
    }
    let words: Vec<_> = paths().take(LISTED).map(|path| quote(path)).collect();
    let (from, words) = (from.short(), words.join(" "));
    write!(
        refusal,
        "Undo those changes and commit: git restore --source={from} --staged --worktree -- {words}"
    )?;
    if breaches
        .iter()
        .any(|(breach, _)| *breach == Breach::Outside)
    {
        refusal += "\nIf the task cannot be done without a file outside its scope, \
            ask for it: swarm claim PATH";
    }
    Ok(refusal)
}
