//! One commit for each task, in a straight line on top of the base.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;

use super::commit::Committer;
use super::{Integration, Queue};
use crate::git::Oid;
use crate::plan::{Config, Slug};
use crate::state::{Chain, DoneTask, Project, TaskCommit};
use crate::worktree::{Combiner, conflict};

/// Why a candidate has no commit.
#[derive(Debug, Clone, PartialEq)]
pub enum LeftOut {
    /// The base holds its changes already.
    AlreadyMerged,
    /// The task conflicts, a hook refuses it, or it breaks the checks. The first line sums it up.
    Clashed(String),
    /// The task needs this one, which was left out.
    HeldBy(Slug),
}

/// Puts candidates on a chain in their order. One that conflicts is tried again after the others,
/// since it may have been repaired to go on top of one of them.
struct Builder<'a> {
    project: &'a Project,
    combiner: Combiner<'a>,
    chain: Chain,
    /// The tasks that are on the chain.
    placed: BTreeSet<Slug>,
    /// The steps that an earlier chain has on top of this one's tip.
    known: &'a [TaskCommit],
    left_out: BTreeMap<Slug, LeftOut>,
    /// Less those at the start that are on the chain.
    candidates: &'a [DoneTask],
    /// For each task that conflicted, the tip at the time and the conflict.
    conflicts: BTreeMap<&'a Slug, (Oid, String)>,
}

impl<'a> Builder<'a> {
    fn new(
        project: &'a Project,
        config: &'a Config,
        base: &Oid,
        candidates: &'a [DoneTask],
        known: Option<&'a Chain>,
        mut left_out: BTreeMap<Slug, LeftOut>,
    ) -> Result<Self> {
        // What was put on this very base is not in it, and a walk from each would take long.
        let on_this_base = known.iter().filter(|chain| chain.base == *base);
        let steps = on_this_base.flat_map(|chain| &chain.steps);
        let above: HashSet<_> = steps.map(|step| &step.commit).collect();
        let commits = candidates.iter().map(|task| &task.commit);
        let on_base = (project.repo).held_among(base, commits.filter(|it| !above.contains(it)))?;
        let is_copied = |task: &DoneTask| {
            let repo = &project.repo;
            let since = || repo.commits_since(&task.from, std::slice::from_ref(base));
            let is_new =
                |commit: &Oid| known.is_none_or(|chain| chain.steps_after(commit).is_none());
            let since = (*base != task.from && is_new(base))
                .then(since)
                .into_iter()
                .flatten()
                .flatten();
            let since = Vec::from_iter(since.rev());
            repo.has_taken_in(&since, &task.from, &task.commit, |path| {
                config.is_shared(path)
            })
        };
        for task in candidates
            .iter()
            .filter(|it| on_base.contains(&it.commit) || is_copied(it))
        {
            left_out.insert(task.slug.clone(), LeftOut::AlreadyMerged);
        }
        // git prunes the commits if someone deletes `swarm/staging`, but none without its children.
        let known = known.filter(|chain| project.repo.tree_of(chain.tip()).is_ok());
        let known = known.and_then(|chain| chain.steps_after(base));
        let (base, steps) = (base.clone(), Vec::new());
        Ok(Self {
            chain: Chain { base, steps },
            placed: BTreeSet::new(),
            conflicts: BTreeMap::new(),
            combiner: Combiner::new(&project.git, &project.repo, config),
            project,
            known: known.unwrap_or_default(),
            left_out,
            candidates,
        })
    }

    fn is_in(&self, slug: &Slug) -> bool {
        self.placed.contains(slug) || self.left_out.get(slug) == Some(&LeftOut::AlreadyMerged)
    }

    fn push(&mut self, task: &DoneTask, made: Oid) {
        self.placed.insert(task.slug.clone());
        self.known = match self.known {
            [first, rest @ ..] if first.made == made => rest,
            _ => &[],
        };
        while let [first, rest @ ..] = self.candidates
            && self.is_in(&first.slug)
        {
            self.candidates = rest;
        }
        self.chain.steps.push(task.step(made));
    }

    fn missing_need<'t>(&self, task: &'t DoneTask) -> Option<&'t Slug> {
        task.needs.iter().find(|need| !self.is_in(need))
    }

    /// The next candidate that needs a commit made. Known commits are used again on the way.
    fn next(&mut self) -> Option<&'a DoneTask> {
        loop {
            let tip = self.chain.tip();
            let is_open = |task: &&DoneTask| {
                !self.left_out.contains_key(&task.slug)
                    && !self.is_in(&task.slug)
                    && self.missing_need(task).is_none()
            };
            let tried = |task: &DoneTask| self.conflicts.get(&task.slug).map(|(tip, _)| tip);
            let mut open = self.candidates.iter().filter(is_open);
            let untried = open.clone().find(|task| tried(task).is_none());
            let task = untried.or_else(|| open.find(|task| tried(task) != Some(tip)))?;
            match self.known.first().filter(|step| step.is_of(task)) {
                Some(step) => self.push(task, step.made.clone()),
                None => return Some(task),
            }
        }
    }

    fn conflict(&mut self, task: &'a DoneTask, how: String) {
        let tip = self.chain.tip().clone();
        self.conflicts.insert(&task.slug, (tip, how));
    }

    /// Whether the changes of `task` are on the base, since someone has copied or squashed them.
    fn is_on_the_base(&self, task: &DoneTask, applied: &Oid) -> Result<bool> {
        let (repo, base) = (&self.project.repo, &self.chain.base);
        if *applied != repo.tree_of(self.chain.tip())? {
            return Ok(false);
        }
        Ok(self.combiner.apply(&task.from, &task.commit, base)?.tree == repo.tree_of(base)?)
    }

    fn finish(mut self) -> Integration {
        for task in self.candidates.iter() {
            if self.is_in(&task.slug) || self.left_out.contains_key(&task.slug) {
                continue;
            }
            let why = match self.conflicts.remove(&task.slug) {
                Some((_, how)) => Some(LeftOut::Clashed(how)),
                None => self.missing_need(task).cloned().map(LeftOut::HeldBy),
            };
            self.left_out
                .extend(why.map(|why| (task.slug.clone(), why)));
        }
        Integration {
            chain: self.chain,
            left_out: self.left_out,
        }
    }
}

impl Queue<'_> {
    /// Makes a commit of each candidate that is not `left_out`. The commits of `known` are used
    /// again for as long as the tasks and their order are the same.
    pub(super) async fn build(
        &self,
        base: &Oid,
        candidates: &[DoneTask],
        known: Option<&Chain>,
        left_out: BTreeMap<Slug, LeftOut>,
    ) -> Result<Integration> {
        let mut builder = Builder::new(
            self.project,
            &self.mission.config,
            base,
            candidates,
            known,
            left_out,
        )?;
        let secrets = self.project.secrets()?;
        let mut committer = None;
        while let Some(task) = builder.next() {
            let committer = match &mut committer {
                Some(committer) => committer,
                none => none.insert(Committer::new(&self.worktree, &secrets)?),
            };
            let tip = builder.chain.tip().clone();
            let made = match committer.apply(task, &tip).await? {
                Ok(tree) if builder.is_on_the_base(task, &tree)? => Err(LeftOut::AlreadyMerged),
                Ok(tree) => committer.commit(task, &tip, tree).await?,
                Err(how) => {
                    builder.conflict(task, how);
                    continue;
                }
            };
            match made {
                Ok(made) => builder.push(task, made),
                Err(why) => drop(builder.left_out.insert(task.slug.clone(), why)),
            }
        }
        Ok(builder.finish())
    }
}

/// What merging would come to, short of hooks and checks, with the tasks that are known to be
/// `left_out`. A conflict in a file that `is_settled` does not count. No ref or file changes.
pub fn preview(
    project: &Project,
    base: &Oid,
    candidates: &[DoneTask],
    left_out: BTreeMap<Slug, LeftOut>,
    is_settled: impl Fn(&str) -> bool,
) -> Result<Integration> {
    let (git, config) = (&project.git, &project.mission()?.config);
    let staging = project.files.ledger().read_or_default()?.staging;
    let mut builder = Builder::new(
        project,
        config,
        base,
        candidates,
        staging.as_ref(),
        left_out,
    )?;
    while let Some(task) = builder.next() {
        let tip = builder.chain.tip();
        let mut applied = builder.combiner.apply(&task.from, &task.commit, tip)?;
        applied.conflicts.retain(|file| !is_settled(file));
        if !applied.conflicts.is_empty() {
            builder.conflict(task, conflict(&applied.conflicts));
        } else if builder.is_on_the_base(task, &applied.tree)? {
            (builder.left_out).insert(task.slug.clone(), LeftOut::AlreadyMerged);
        } else {
            let message = format!("The work of {}", task.slug);
            let made = git.private_commit(&applied.tree, &[tip], &message)?;
            builder.push(task, made);
        }
    }
    Ok(builder.finish())
}
