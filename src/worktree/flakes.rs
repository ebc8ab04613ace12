//! Whose fault it is when a check fails and then passes on the same tree.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Checked, Folders, Worktree};
use crate::git::Oid;
use crate::model::{EventKind, Flake, Symptom};
use crate::store::JsonFile;

/// So many passes in a row show that a failure was chance.
const CLEAN_RUNS: usize = 5;

/// So many runs may be spent on one tree to see whether it has a flake.
const SEARCH_RUNS: usize = 8;

/// How often a failure is retried if it looks like a known flake. Any other is retried once.
const RETRIES_OF_A_FLAKE: usize = 3;

/// What a task's gates have seen. Its supervisor writes it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateFailures {
    /// The last tree that was refused as red, and how it failed.
    pub red: Option<(Oid, Symptom)>,
    pub flake: Option<Flake>,
}

impl GateFailures {
    pub fn file(files: &Folders, task: &str) -> JsonFile<Self> {
        JsonFile::new(files.task_dir(task).join("failures.json"))
    }
}

impl Worktree<'_> {
    pub fn base_flakes(&self) -> JsonFile<Vec<Symptom>> {
        let folder = self.repository.folders.check_runs();
        JsonFile::new(folder.join("base-flakes.json"))
    }

    pub fn note_base_flake(&self, seen: &Symptom) -> Result<()> {
        let _lock = self.repository.folders.lock("base-flakes").take()?;
        self.base_flakes().update(|known| known.push(seen.clone()))
    }

    /// Whether the base has shown this failure, or it is among the `others` that are known.
    pub fn is_known_flake(&self, seen: &Symptom, others: &[Symptom]) -> Result<bool> {
        let mut known = self.base_flakes().read_or_default()?;
        known.extend_from_slice(others);
        Ok(seen.is_among(&known))
    }

    pub fn note_flaky(&self, failure: &str) {
        let text = format!("passed on a second run, after {failure}");
        self.recorder.note(EventKind::Flaky, text);
    }

    /// Runs again after the failure `seen`, and returns the last run.
    pub async fn retry(
        &self,
        seen: &Symptom,
        others: &[Symptom],
        mut run: impl AsyncFnMut() -> Result<Checked>,
    ) -> Result<Checked> {
        let mut checked = run().await?;
        // Others start beside a retry whose process or machine was suspended for too long.
        if checked.had_company {
            checked = run().await?;
        }
        for _ in 1..RETRIES_OF_A_FLAKE {
            match checked.symptom() {
                Some(again) if self.is_known_flake(&again, others)? => checked = run().await?,
                // The first run was a flake, so this failure has not had its retry yet.
                Some(again) if again != *seen && self.is_known_flake(seen, others)? => {
                    return run().await;
                }
                _ => break,
            }
        }
        Ok(checked)
    }

    /// For a tree that has failed and has just passed: whether it goes on passing.
    pub async fn stays_green(
        &self,
        others: &[Symptom],
        mut run: impl AsyncFnMut() -> Result<Checked>,
    ) -> Result<bool> {
        for _ in 1..CLEAN_RUNS {
            if let Some(again) = run().await?.symptom()
                && !self.is_known_flake(&again, others)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// When a search for the source of a flake has to end, however slow the check is.
    pub fn end_of_search(&self) -> Result<Instant> {
        Ok(Instant::now() + self.check_time()?)
    }

    /// Whether a tree both passes and fails as `seen`. `None` if the time ran out first.
    /// Each wait for a place puts off the `end`.
    pub async fn has_flake(
        &self,
        seen: &Symptom,
        end: &mut Instant,
        mut run: impl AsyncFnMut() -> Result<Checked>,
    ) -> Result<Option<bool>> {
        let (mut failures, mut has_passed) = (Vec::new(), false);
        for _ in 0..SEARCH_RUNS {
            if Instant::now() >= *end {
                return Ok(None);
            }
            let checked = run().await?;
            *end += checked.waited;
            match checked.symptom() {
                Some(symptom) => failures.push(symptom),
                None => has_passed = true,
            }
            if has_passed && seen.is_among(&failures) {
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }

    /// Whether the base has the flake too. `run` runs the project's checks on it.
    pub async fn base_has_flake(
        &self,
        seen: &Symptom,
        run: impl AsyncFnMut() -> Result<Checked>,
    ) -> Result<bool> {
        // A task's own check may fail on the base, so only the name of a test can be compared.
        let is_comparable = !seen.tests.is_empty()
            || self
                .revision
                .config
                .general_checks()
                .contains(&seen.command.as_str());
        let has_it = is_comparable
            && self
                .has_flake(seen, &mut self.end_of_search()?, run)
                .await?
                == Some(true);
        if has_it {
            self.note_base_flake(seen)?;
        }
        Ok(has_it)
    }
}

/// `commands` up to the one that failed as `seen`, since it may build on those before it.
pub fn up_to<'c, 's>(commands: &'c [&'s str], seen: &Symptom) -> &'c [&'s str] {
    let mut runs = commands.split_inclusive(|command| *command == seen.command);
    runs.next().unwrap_or_default()
}
