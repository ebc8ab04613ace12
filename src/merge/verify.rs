//! Checks the combined tree once, and looks for the task to blame only if that is red.

use std::time::Duration;

use anyhow::Result;

use super::Queue;
use crate::error::Problem;
use crate::plan::Slug;
use crate::process::Ran;
use crate::state::Chain;
use crate::store::digest;
use crate::workspace::{Caches, Checked, Copies};

/// How many green results are remembered.
const CACHE_SIZE: usize = 300;

/// How hard one tree is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    Once,
    /// A second time if it fails.
    Twice,
    /// With no cache left from other trees. Twice as well, since some tests fail only when cold.
    FromScratch,
}

impl Queue<'_> {
    /// The first task with which `chain` turns red. `None` if its tip is green.
    pub(super) async fn culprit(&mut self, chain: &Chain) -> Result<Option<(Slug, Ran)>> {
        let all = chain.steps.len();
        if all == 0 {
            return Ok(None);
        }
        let copies = Copies::find(&self.workspace.git, &self.workspace.mission)?;
        let copied = copies.digest()?;
        // Counts of steps: `good` is known or taken to be green, and `bad` was red.
        let mut good = all;
        while good > 0 && !self.ledger.green.contains(&self.key(chain, good, &copied)?) {
            good -= 1;
        }
        while good < all {
            // With one suspect, the run from scratch below is the second try.
            let effort = if good + 1 == all {
                Effort::Once
            } else {
                Effort::Twice
            };
            let Some(mut failure) = self.try_steps(chain, all, effort, &copies).await? else {
                break;
            };
            let mut bad = all;
            while good + 1 < bad {
                let middle = good.midpoint(bad);
                match self.try_steps(chain, middle, Effort::Once, &copies).await? {
                    Some(red) => (bad, failure) = (middle, red),
                    None => good = middle,
                }
            }
            if let Some(failure) = self
                .try_steps(chain, bad, Effort::FromScratch, &copies)
                .await?
            {
                if good == 0 {
                    self.refuse_red_base(chain, &copies).await?;
                }
                return Ok(chain
                    .steps
                    .get(good)
                    .map(|step| (step.slug.clone(), failure)));
            }
            self.workspace.note_flaky(&failure);
            self.ledger
                .flaky
                .extend(chain.steps.get(good).map(|step| step.slug.clone()));
            good = bad;
        }
        Ok(None)
    }

    /// No task is to blame for what was broken before it, unless it is there to fix that.
    async fn refuse_red_base(&mut self, chain: &Chain, copies: &Copies) -> Result<()> {
        if self.base_may_be_red() {
            return Ok(());
        }
        let Some(failure) = self.try_steps(chain, 0, Effort::Twice, copies).await? else {
            return Ok(());
        };
        let base = &self.workspace.mission.base;
        let problem = Problem::refused(format!("{base} itself is red: {}", failure.failure()));
        Err(problem
            .hint(format!("fix {base}, then: swarm launch"))
            .into())
    }

    pub(super) fn base_may_be_red(&self) -> bool {
        let mut tasks = self.workspace.mission.plan.tasks.iter();
        tasks.any(|task| task.fixes_base && !self.ledger.merged.contains_key(&task.slug))
    }

    async fn try_steps(
        &mut self,
        chain: &Chain,
        count: usize,
        effort: Effort,
        copies: &Copies,
    ) -> Result<Option<Ran>> {
        let limit = self.workspace.mission.check_time(self.ledger.check_took);
        let checked = self.run_checks(chain, count, effort, copies, limit).await?;
        if checked.flaky {
            let steps = chain.steps.iter().take(count);
            let new = steps.filter(|step| self.ledger.staged.get(&step.slug) != Some(&step.commit));
            let new: Vec<_> = new.map(|step| step.slug.clone()).collect();
            self.ledger.flaky.extend(new);
        }
        let mut failure = checked.failure;
        if let Some(ran) = failure.as_mut().filter(|_| checked.setup_failed) {
            ran.command.insert_str(0, "setup: ");
        }
        Ok(failure)
    }

    /// Checks the tree of the first `count` steps, unless it is known to be green.
    pub(super) async fn run_checks(
        &mut self,
        chain: &Chain,
        count: usize,
        effort: Effort,
        copies: &Copies,
        limit: Duration,
    ) -> Result<Checked> {
        let key = self.key(chain, count, &copies.digest()?)?;
        let (workspace, commands) = (&self.workspace, self.commands(chain, count));
        let has_nothing_to_run = commands.is_empty() && workspace.mission.config.setup.is_none();
        if has_nothing_to_run || self.ledger.green.contains(&key) {
            return Ok(Checked::default());
        }
        let caches = if effort == Effort::FromScratch {
            Caches::Drop
        } else {
            Caches::Keep
        };
        workspace.reset_to(chain.after(count), caches)?;
        if let Some(failure) = workspace.set_up(copies).await? {
            return Ok(Checked {
                failure: Some(failure),
                setup_failed: true,
                ..Checked::default()
            });
        }
        let checked = workspace
            .check(&commands, limit, effort != Effort::Once)
            .await?;
        if count == 0 {
            // The gate compares each task's tests with those that ran on the base.
            workspace.remember(&chain.base, &checked)?;
        }
        if checked.failure.is_none() {
            self.ledger.green.push_front(key);
            self.ledger.green.truncate(CACHE_SIZE);
            self.save()?;
        }
        Ok(checked)
    }

    /// The project's checks, and those of the tasks that are merged or in the first `count` steps.
    fn commands(&self, chain: &Chain, count: usize) -> Vec<&str> {
        let mission = &self.workspace.mission;
        let is_in = |slug: &Slug| {
            self.ledger.merged.contains_key(slug)
                || chain
                    .steps
                    .iter()
                    .take(count)
                    .any(|step| step.slug == *slug)
        };
        let tasks = mission
            .plan
            .tasks
            .iter()
            .filter(|task| task.check.is_some() && is_in(&task.slug));
        let checks = [&mission.config.check, &mission.config.merge_check].into_iter();
        let mut commands = Vec::new();
        for command in checks.chain(tasks.map(|task| &task.check)).flatten() {
            if !commands.contains(&command.as_str()) {
                commands.push(command);
            }
        }
        commands
    }

    /// All that a green result depends on.
    fn key(&self, chain: &Chain, count: usize, copied: &str) -> Result<String> {
        let tree = self.workspace.project.repo.tree_of(chain.after(count))?;
        let config = &self.workspace.mission.config;
        let inputs = (
            tree,
            self.commands(chain, count),
            &config.setup,
            &config.env,
            copied,
        );
        digest(serde_json::to_vec(&inputs)?)
    }
}
