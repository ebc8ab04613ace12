//! The evidence that green work is done: the old tests hold on its code, and some test needs it.
//!
//! Both are found by running the checks on trees that cross the task's changes with what it
//! started from. `docs/proof.md` gives the rules.

mod concerns;
mod declared;
mod experiment;
mod headers;
mod inline;
mod lost;
mod manifest;
mod need;
mod new_tests;
mod old_tests;
mod patch;
mod recipe_files;
mod recipes;
mod role;
mod suite;

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use concerns::{Concern, Topic};
pub use declared::TestChanges;
pub use experiment::Experiments;
pub use new_tests::NewTests;
pub use old_tests::OldTests;
pub use role::Role;

use crate::model::{Revision, Verdict};
use crate::plan::{Slug, Task};
use crate::worktree::{Repository, Worktree};
use patch::Patch;
use suite::Suite;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub tests: TestChanges,
    pub old_tests: OldTests,
    pub new_tests: NewTests,
    /// Such as "`test` in Makefile": what a check runs, and may now be easier to pass.
    pub weakened: Vec<String>,
    /// A check failed and then passed, now or earlier.
    pub flaky: bool,
}

struct Prover<'a> {
    repository: &'a Repository,
    revision: &'a Revision,
    task: &'a Task,
    verdict: &'a Verdict,
    /// The tasks whose work this one builds on.
    needs: BTreeSet<Slug>,
    patch: &'a Patch,
    suite: &'a Suite<'a>,
    experiments: Experiments<'a>,
    is_flaky: bool,
}

impl Proof {
    /// For work whose checks have just passed in `worktree`, and are remembered.
    pub async fn gather(
        worktree: &Worktree<'_>,
        task: &Task,
        verdict: &Verdict,
        is_flaky: bool,
    ) -> Result<Self> {
        let (repository, revision) = (worktree.repository, &*worktree.revision);
        let patch = Patch::read(repository, revision, task, verdict)?;
        let suite = Suite::of(&patch);
        let mut needs = revision.plan.all_needs(&task.slug);
        for held in verdict.needs.keys().filter(|it| !task.needs.contains(it)) {
            needs.extend(
                revision
                    .plan
                    .all_needs(held)
                    .into_iter()
                    .chain([held.clone()]),
            );
        }
        let mut prover = Prover {
            experiments: Experiments::new(worktree),
            patch: &patch,
            suite: &suite,
            repository,
            revision,
            task,
            verdict,
            needs,
            is_flaky,
        };
        let old_tests = prover.old_tests().await?;
        let new_tests = prover.new_tests().await?;
        prover.experiments.finish().await?;
        // Such a check still runs every old test, and has just shown that it can fail.
        let is_as_strict = old_tests.passed.is_some()
            && old_tests.lost.is_empty()
            && matches!(new_tests, NewTests::Needed { .. });
        let weakened = patch
            .recipes
            .iter()
            .filter(|it| !(it.only_grew && is_as_strict));
        Ok(Self {
            weakened: weakened.map(ToString::to_string).collect(),
            tests: suite.changes(),
            flaky: prover.is_flaky,
            old_tests,
            new_tests,
        })
    }
}
