//! Which commits of a task's branch are the work of others, now and before it was rewritten.

use std::collections::HashSet;

use anyhow::Result;

use super::TaskBranch;
use crate::git::{Commit, Oid, Repo, branch_ref};
use crate::model::{QUEUE, Record, TASK_TRAILER};
use crate::plan::Slug;

pub struct History<'a> {
    repo: &'a Repo,
    slug: &'a Slug,
    record: &'a Record,
    /// All that the branch holds or has held and that is not on the base, oldest first.
    commits: Vec<Commit>,
    held: HashSet<Oid>,
    of_others: HashSet<Oid>,
    /// The commits that the merge queue made.
    staged: HashSet<Oid>,
}

impl<'a> History<'a> {
    pub fn read(of: &'a TaskBranch, [base, tip]: [&Oid; 2]) -> Result<Self> {
        let (repo, slug, record) = (&of.repository.repo, &of.task.slug, of.record);
        let reflog = repo.reflog(&branch_ref(&of.revision.layout.branch(slug)));
        let built_on = record.built_on.as_ref().map(|it| &it.commit);
        let earlier = reflog.iter().map(|(commit, _)| commit).chain(built_on);
        // swarm has accounted for what came before the commit that it gave the branch to build on.
        let is_since = |it: &&Oid| built_on.is_none_or(|on| repo.holds(it, on).unwrap_or(false));
        let earlier = earlier.filter(|it| repo.has_object(it)).filter(is_since);
        let tips: Vec<_> = earlier.chain([tip]).cloned().collect();
        // A commit that only the reflog knows may have lost its parents.
        let commits =
            (repo.log(base, &tips)).or_else(|_| repo.log(base, std::slice::from_ref(tip)))?;
        let staged = staged_commits(of, &commits, base)?;
        let own = own_commits(&commits, &reflog, record);
        let of_others = &(&known_commits(of, tip)? - &own) | &staged;
        Ok(Self {
            held: with_ancestors(&commits, [tip.clone()].into()),
            of_others: with_ancestors(&commits, of_others),
            repo,
            slug,
            record,
            commits,
            staged,
        })
    }

    /// Whether the branch holds `commit`, and the base does not.
    pub fn holds(&self, commit: &Oid) -> bool {
        self.held.contains(commit)
    }

    fn others(&self) -> impl Iterator<Item = &Commit> {
        self.commits
            .iter()
            .filter(|it| self.of_others.contains(&it.id))
    }

    pub fn held_of_others(&self) -> Vec<Oid> {
        let held = self.others().filter(|it| self.holds(&it.id));
        held.map(|commit| commit.id.clone()).collect()
    }

    fn is_own_staged(&self, commit: &Commit) -> bool {
        self.staged.contains(&commit.id) && commit.trailer(TASK_TRAILER) == Some(self.slug.as_str())
    }

    /// The commits of others that the branch no longer holds, oldest first, each with its parent.
    pub fn lost_of_others(&self) -> Vec<(&Oid, &Oid)> {
        let lost = self.others().filter(|it| !self.holds(&it.id));
        with_parents(lost.filter(|it| !it.is_merge() && !self.is_own_staged(it)))
    }

    /// The commits that the queue made of this very task, newest first, each with its parent.
    pub fn own_staged(&self) -> Vec<(&Oid, &Oid)> {
        // A later base that swarm gave the branch already lacks such a commit's changes.
        let is_settled = |commit: &Commit| {
            let mut forks = self.record.forks.iter().filter(|fork| self.holds(fork));
            forks.any(|fork| self.repo.holds(fork, &commit.id).unwrap_or(false))
        };
        let held = self.commits.iter().rev().filter(|it| self.holds(&it.id));
        with_parents(held.filter(|it| self.is_own_staged(it) && !is_settled(it)))
    }
}

fn with_parents<'c>(commits: impl Iterator<Item = &'c Commit>) -> Vec<(&'c Oid, &'c Oid)> {
    let pairs = commits.filter_map(|it| Some((it.parents.last()?, &it.id)));
    pairs.collect()
}

/// Those of `commits` that are among `tips`, or in the history of one that is.
fn with_ancestors(commits: &[Commit], mut tips: HashSet<Oid>) -> HashSet<Oid> {
    let mut found = HashSet::new();
    for commit in commits.iter().rev() {
        if tips.contains(&commit.id) {
            tips.extend(commit.parents.iter().cloned());
            found.insert(commit.id.clone());
        }
    }
    found
}

/// Commits from elsewhere: from the base before the user rewrote it, from the base on a remote,
/// with the task's needs, or from another task's branch.
fn known_commits(of: &TaskBranch, tip: &Oid) -> Result<HashSet<Oid>> {
    let (repo, base) = (&of.repository.repo, &of.revision.base);
    let mut known: HashSet<_> = of.record.forks.iter().cloned().collect();
    let mut names = vec![branch_ref(base), format!("refs/remotes/{base}")];
    for (name, upstream) in repo.upstreams(base)? {
        known.extend(repo.merge_base(&upstream, tip)?);
        names.push(name);
    }
    let visited = names.iter().flat_map(|name| repo.reflog(name));
    known.extend(visited.map(|(commit, _)| commit));
    known.extend(of.others.passed.iter().cloned());
    Ok(known)
}

/// The commits that were made on the branch, and all that hold one. They stay the task's even
/// if the user has merged them and taken that back.
fn own_commits(commits: &[Commit], reflog: &[(Oid, String)], record: &Record) -> HashSet<Oid> {
    let was_made = |(commit, why): &&(Oid, String)| {
        let verb = why.split([' ', ':']).next().unwrap_or_default();
        // A rebase ends "(finish): BRANCH onto COMMIT", and may have had nothing to replay.
        ["commit", "cherry-pick", "revert", "am"].contains(&verb)
            || why.contains("(finish)") && !why.ends_with(commit.as_str())
    };
    let made = reflog.iter().filter(was_made).map(|(commit, _)| commit);
    let made: HashSet<_> = made.chain(&record.passed).collect();
    let mut own = HashSet::new();
    for Commit { id, parents, .. } in commits {
        if made.contains(id) || parents.iter().any(|it| own.contains(it)) {
            own.insert(id.clone());
        }
    }
    own
}

/// Those of `commits` that the merge queue made. An agent may copy the queue's trailer, so each
/// also has to be on `swarm/staging`, now or as it was.
fn staged_commits(of: &TaskBranch, commits: &[Commit], base: &Oid) -> Result<HashSet<Oid>> {
    let marked = commits
        .iter()
        .filter(|it| it.trailer(TASK_TRAILER).is_some());
    let marked: HashSet<_> = marked.map(|commit| commit.id.clone()).collect();
    if marked.is_empty() {
        return Ok(marked);
    }
    let repo = &of.repository.repo;
    let saved = repo.refs_in(&of.revision.layout.saved_ref(QUEUE))?;
    let tips = saved.into_iter().map(|(_, tip)| tip);
    let tips: Vec<_> = tips
        .chain(repo.tip(&of.revision.layout.staging())?)
        .collect();
    Ok(&marked & &HashSet::from_iter(repo.commits_since(base, &tips)?))
}
