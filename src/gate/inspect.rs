//! The part of the gate that needs only a commit: what it changes, and whether it may.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;

use super::origin::{Origin, TaskBranch};
use super::rules::{Breach, Rules};
use super::{LISTED, content};
use crate::git::{Change, ChangeKind, Git, Oid, RefEdit};
use crate::model::Verdict;
use crate::text::{self, quote};

impl TaskBranch<'_> {
    /// The verdict that `commit` gets if the checks pass, or else the refusal. `byproducts` are
    /// what the checks leave behind on the base.
    pub fn inspect(
        &self,
        commit: &Oid,
        claimed: &[String],
        byproducts: &BTreeSet<String>,
    ) -> Result<Result<Verdict, String>> {
        let (repository, revision, task) = (self.repository, self.revision, self.task);
        let (git, origin) = (&repository.git, self.origin(commit)?);
        let changes = git.changes(&origin.from, commit)?;
        if changes.is_empty() {
            return Ok(Err(format!(
                "{} has no commits that change anything\n\
             Do the work and commit it. If there really is nothing to change, say why and \
             declare yourself blocked.",
                self.revision.layout.branch(&task.slug)
            )));
        }

        let rules = Rules::new(repository, revision, task, claimed)?;
        let breaches = self.breaches(&rules, byproducts, &origin, commit, &changes)?;
        let Origin { fork, needs, from } = origin;
        if !breaches.is_empty() {
            return Ok(Err(scope_refusal(&breaches, &from)?));
        }

        let warnings = match content::inspect(self, [&from, commit], &changes)? {
            Ok(warnings) => warnings,
            Err(refusal) => return Ok(Err(refusal)),
        };

        if !repository.repo.holds(commit, &from)? {
            let name = revision
                .layout
                .saved_ref(&format!("origins/{}", from.short()));
            git.edit_refs("keep an origin", &[RefEdit::Set(&name, &from)])?;
        }
        Ok(Ok(Verdict {
            stat: git.diff_stat(&from, commit)?,
            is_inspected: true,
            warnings,
            commit: commit.clone(),
            fork,
            needs,
            from,
        }))
    }

    /// The paths among the task's own `changes` that it may not change, each with the reason.
    fn breaches(
        &self,
        rules: &Rules,
        byproducts: &BTreeSet<String>,
        origin: &Origin,
        commit: &Oid,
        changes: &[Change],
    ) -> Result<BTreeSet<(Breach, String)>> {
        let (repository, revision, git) = (self.repository, self.revision, &self.repository.git);
        let breach = |Change { kind, path }: &Change| {
            // git cannot ignore a byproduct that one task may commit, so others may add it too.
            let is_byproduct = *kind == ChangeKind::Added && byproducts.contains(path);
            let breach = rules.breach(path)?;
            (!is_byproduct || breach != Breach::Outside).then(|| (breach, path.clone()))
        };
        let mut breaches: BTreeSet<_> = changes.iter().filter_map(breach).collect();
        if !breaches.is_empty() {
            // After the base was amended or squashed, the base's work can look like the task's.
            let unlike_base = changed_paths(git, &repository.base_tip(&revision.base)?, commit)?;
            // But a file that is as on the base may also be a need's work, undone.
            let needs_work = changed_paths(git, &origin.fork, &origin.from)?;
            breaches.retain(|(_, path)| unlike_base.contains(path) || needs_work.contains(path));
        }
        Ok(breaches)
    }
}

fn changed_paths(git: &Git, from: &Oid, to: &Oid) -> Result<BTreeSet<String>> {
    Ok(git
        .changes(from, to)?
        .into_iter()
        .map(|change| change.path)
        .collect())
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
