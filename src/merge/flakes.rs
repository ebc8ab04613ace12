//! A combined tree has failed and then passed: finds the task that brought the flake, if one did.

use anyhow::Result;

use super::Queue;
use super::blame::Failure;
use super::verify::Trees;
use crate::model::{Flake, Symptom};
use crate::plan::Slug;
use crate::process::Ran;
use crate::state::{Chain, TaskCommit};
use crate::worktree::{Caches, CheckKind, Checked, GateFailures, up_to};

/// These runs are few, since every task that is plainly red has to wait for them.
const FURTHER_RED_RUNS: usize = 2;

const ADVICE: &str = "This check passes on some runs and fails on others, and was not seen to \
    fail without this task. Find the race or the shared state. If the work stays as it is, it is \
    held for the user.";

impl Queue<'_> {
    /// The flakes for which tasks among the first `count` steps are held already.
    pub(super) fn flakes_of_held_tasks(&self, chain: &Chain, count: usize) -> Result<Vec<Symptom>> {
        let mut flakes = Vec::new();
        for TaskCommit { slug, commit, .. } in chain.steps.iter().take(count) {
            let at_gate = GateFailures::file(&self.project.files, slug.as_str());
            let here = self.ledger.flakes.get(slug);
            flakes.extend(here.filter(|it| it.commit == *commit).cloned());
            flakes.extend(at_gate.read_or_default()?.flake);
        }
        Ok(flakes.into_iter().map(|flake| flake.symptom).collect())
    }

    /// The flake of a task whose work has changed since, and so may be mended.
    pub(super) fn flake_to_try_again(&self, chain: &Chain, count: usize) -> Option<&Symptom> {
        chain.steps.iter().take(count).find_map(|step| {
            let flake = self.ledger.flakes.get(&step.slug)?;
            (flake.commit != step.commit).then_some(&flake.symptom)
        })
    }

    /// Runs the first `count` steps again after two failures. Returns a run that passes, if any.
    pub(super) async fn pass_after_all(
        &self,
        trees: &Trees<'_>,
        count: usize,
        caches: Caches,
    ) -> Result<Option<Checked>> {
        let commands = self.commands(trees.chain, count);
        for _ in 0..FURTHER_RED_RUNS {
            let checked = self
                .run(trees, count, &commands, caches, CheckKind::Retry)
                .await?;
            if checked.failure.is_none() {
                return Ok(Some(checked));
            }
        }
        Ok(None)
    }

    /// Returns the task to send back when the first `count` steps have passed after a failure. A
    /// task goes back only once, since this may be the run that was to land it.
    pub(super) async fn weigh_flake(
        &mut self,
        trees: &Trees<'_>,
        count: usize,
        (seen, failed_run): Failure,
        is_repeated: bool,
    ) -> Result<Option<(Slug, Ran)>> {
        let steps = trees.chain.steps.get(..count).unwrap_or_default();
        // This is about the newest step, which is to blame if no earlier tree shows the flake.
        let mut has_flaked_before = false;
        if let Some(ran) = &failed_run {
            self.worktree.note_flaky(&ran.failure());
            for TaskCommit { slug, commit, .. } in steps {
                if self.ledger.staged.get(slug) != Some(commit) {
                    let record = self.project.files.record(slug);
                    has_flaked_before = record.read_or_default()?.flaky;
                    self.ledger.flaky.insert(slug.clone());
                }
            }
        }
        let is_repeated = is_repeated || has_flaked_before;
        let source = self.source(trees, count, &seen, is_repeated).await?;
        let Some(step) = source.and_then(|index| steps.get(index)) else {
            for TaskCommit { slug, commit, .. } in steps {
                let is_cleared = |it: &Flake| it.commit != *commit;
                if self.ledger.flakes.get(slug).is_some_and(is_cleared) {
                    self.ledger.flakes.remove(slug);
                }
            }
            return Ok(None);
        };
        let mut ran = failed_run.unwrap_or_else(|| Ran {
            command: seen.command.clone(),
            code: Some(1),
            output: String::new(),
            took: Default::default(),
        });
        ran.output = format!("{ADVICE}\n{}", ran.output);
        let flake = Flake {
            commit: step.commit.clone(),
            symptom: seen,
        };
        self.ledger.flaky.insert(step.slug.clone());
        let is_held = self
            .ledger
            .flakes
            .insert(step.slug.clone(), flake)
            .is_some();
        self.save()?;
        Ok((!is_held).then(|| (step.slug.clone(), ran)))
    }

    /// The index of the step that brought the flake. `None` if it was chance, or is known already.
    async fn source(
        &mut self,
        trees: &Trees<'_>,
        count: usize,
        seen: &Symptom,
        is_repeated: bool,
    ) -> Result<Option<usize>> {
        let (worktree, held) = (
            &self.worktree,
            self.flakes_of_held_tasks(trees.chain, count)?,
        );
        let run = async |count: usize| -> Result<Checked> {
            let commands = self.commands(trees.chain, count);
            self.run(
                trees,
                count,
                up_to(&commands, seen),
                Caches::Sound,
                CheckKind::Retry,
            )
            .await
        };
        if worktree.is_known_flake(seen, &held)?
            || !is_repeated
                && worktree
                    .stays_green(&held, async || run(count).await)
                    .await?
        {
            return Ok(None);
        }
        if worktree.base_has_flake(seen, async || run(0).await).await? {
            self.ledger.flaky_base = true;
            return Ok(None);
        }
        // An earlier step may have passed by luck, so all are suspects.
        let (mut good, mut bad, mut end) = (0, count, worktree.end_of_search()?);
        while good + 1 < bad {
            let middle = good.midpoint(bad);
            match worktree
                .has_flake(seen, &mut end, async || run(middle).await)
                .await?
            {
                Some(true) => bad = middle,
                Some(false) => good = middle,
                None => break,
            }
        }
        Ok(bad.checked_sub(1))
    }
}
