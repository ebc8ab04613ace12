//! Checks the combined tree once, and looks for the task to blame only if that is red.

use std::time::Duration;

use anyhow::Result;

use super::Queue;
use crate::error::Problem;
use crate::plan::Slug;
use crate::process::Ran;
use crate::state::{Chain, Symptom};
use crate::store::digest;
use crate::workspace::{Caches, Checked, Copies, Run};

/// How many green results are remembered, and how many red ones.
const CACHE_SIZE: usize = 300;

/// Goes up when a check that passed under the earlier rules might not pass now.
const RULES: u32 = 2;

/// The trees of one chain, and what their checks run with.
pub(super) struct Trees<'a> {
    pub chain: &'a Chain,
    copies: Copies,
    copied: String,
    limit: Duration,
}

impl Queue<'_> {
    pub(super) fn trees<'c>(&self, chain: &'c Chain, limit: Duration) -> Result<Trees<'c>> {
        let copies = Copies::find(&self.workspace.git, &self.workspace.mission)?;
        Ok(Trees {
            copied: copies.digest()?,
            chain,
            copies,
            limit,
        })
    }

    /// The first task with which `chain` turns red. `None` if its tip is green.
    pub(super) async fn culprit(&mut self, chain: &Chain) -> Result<Option<(Slug, Ran)>> {
        let all = chain.steps.len();
        if all == 0 {
            return Ok(None);
        }
        let limit = self.workspace.mission.check_time(self.ledger.check_took);
        let trees = self.trees(chain, limit)?;
        // Counts of steps: `good` is known or taken to be green, and `bad` was red.
        let mut good = all;
        while good > 0 && !self.ledger.green.contains(&self.key(&trees, good)?) {
            good -= 1;
        }
        while good < all {
            let Some(mut failure) = self.try_steps(&trees, all).await? else {
                break;
            };
            let (mut bad, proven) = (all, good);
            while good + 1 < bad {
                let middle = good.midpoint(bad);
                match self.try_steps(&trees, middle).await? {
                    Some(red) => (bad, failure) = (middle, red),
                    None => good = middle,
                }
            }
            let (seen, _) = &failure;
            let checked = self.retry(&trees, bad, seen).await?;
            let red = checked.symptom().zip(checked.failure);
            let is_repeated = red.is_some();
            // If this is a flake, the steps before it may have passed by luck.
            if let Some((seen, ran)) = red
                && (good == proven || self.stays_red(&trees, bad, &seen).await?)
            {
                if good == 0 {
                    self.refuse_red_base(&trees).await?;
                }
                self.ledger.red.push_front((self.key(&trees, bad)?, seen));
                self.ledger.red.truncate(CACHE_SIZE);
                return Ok(chain.steps.get(good).map(|step| (step.slug.clone(), ran)));
            }
            if let Some(culprit) = self.weigh_flake(&trees, bad, failure, is_repeated).await? {
                return Ok(Some(culprit));
            }
            self.remember_green(&trees, bad)?;
            good = bad;
        }
        Ok(None)
    }

    /// No task is to blame for what was broken before it, unless it is there to fix that.
    async fn refuse_red_base(&mut self, trees: &Trees<'_>) -> Result<()> {
        if self.base_may_be_red() {
            return Ok(());
        }
        let Some(failure) = self.check_the_base(trees).await?.failure else {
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

    /// Checks the tree with no step, unless it is known to be green.
    pub(super) async fn check_the_base(&mut self, trees: &Trees<'_>) -> Result<Checked> {
        if self.ledger.green.contains(&self.key(trees, 0)?) {
            return Ok(Checked::default());
        }
        let commands = self.commands(trees.chain, 0);
        let mut checked = self.run(trees, 0, &commands, Caches::Keep).await?;
        let is_in_doubt = !checked.setup_failed && !self.base_may_be_red();
        if let (Some(seen), Some(first), true) = (checked.symptom(), &checked.failure, is_in_doubt)
        {
            let first = first.failure();
            checked = self.retry(trees, 0, &seen).await?;
            if checked.failure.is_none() {
                self.workspace.note_flaky(&first);
                self.workspace.note_base_flake(&seen)?;
                self.ledger.flaky_base = true;
            }
        }
        // The gate compares each task's tests with those that ran on the base.
        self.workspace.remember(&trees.chain.base, &checked)?;
        if checked.failure.is_none() {
            self.remember_green(trees, 0)?;
        }
        Ok(checked)
    }

    /// How the first `count` steps fail, if they do. There is no run where that is known from an
    /// earlier one, since a single pass would not clear them.
    async fn try_steps(
        &mut self,
        trees: &Trees<'_>,
        count: usize,
    ) -> Result<Option<(Symptom, Option<Ran>)>> {
        let key = self.key(trees, count)?;
        if self.ledger.green.contains(&key) {
            return Ok(None);
        }
        let red = self.ledger.red.iter().find(|(red, _)| *red == key);
        let earlier = (red.map(|(_, seen)| seen)).or(self.flake_to_try_again(trees.chain, count));
        if let Some(seen) = earlier {
            return Ok(Some((seen.clone(), None)));
        }
        let commands = self.commands(trees.chain, count);
        let checked = self.run(trees, count, &commands, Caches::Keep).await?;
        if checked.failure.is_none() {
            self.remember_green(trees, count)?;
        }
        Ok(checked.symptom().map(|seen| (seen, checked.failure)))
    }

    /// With no cache and new services, so that nothing that the failed run left can help.
    async fn retry(&self, trees: &Trees<'_>, count: usize, seen: &Symptom) -> Result<Checked> {
        let commands = self.commands(trees.chain, count);
        let held = self.flakes_of_held_tasks(trees.chain, count)?;
        let again = async || self.run(trees, count, &commands, Caches::Drop).await;
        self.workspace.retry(seen, &held, again).await
    }

    fn remember_green(&mut self, trees: &Trees<'_>, count: usize) -> Result<()> {
        let key = self.key(trees, count)?;
        self.ledger.red.retain(|(red, _)| *red != key);
        self.ledger.green.push_front(key);
        self.ledger.green.truncate(CACHE_SIZE);
        self.save()
    }

    /// One run of `commands` on the tree of the first `count` steps.
    pub(super) async fn run(
        &self,
        trees: &Trees<'_>,
        count: usize,
        commands: &[&str],
        caches: Caches,
    ) -> Result<Checked> {
        let workspace = &self.workspace;
        if commands.is_empty() && workspace.mission.config.setup.is_none() {
            return Ok(Checked::default());
        }
        workspace.reset_to(trees.chain.after(count), caches)?;
        if let Some(failure) = workspace.set_up(&trees.copies).await? {
            return Ok(Checked::of_failed_setup(failure));
        }
        let run = match caches {
            Caches::Keep => Run::First,
            Caches::Sound | Caches::Drop => Run::Again,
        };
        let mut checked = workspace.check(commands, trees.limit, run).await?;
        if let (None, Some(command)) = (&checked.failure, commands.first()) {
            checked.failure = workspace.refuse_stray_links(command)?;
        }
        Ok(checked)
    }

    /// The project's checks, and those of the tasks that are merged or in the first `count` steps.
    pub(super) fn commands(&self, chain: &Chain, count: usize) -> Vec<&str> {
        let is_in = |slug: &Slug| {
            let mut steps = chain.steps.iter().take(count);
            self.ledger.merged.contains_key(slug) || steps.any(|step| step.slug == *slug)
        };
        let tasks = self.workspace.mission.plan.tasks.iter();
        let tasks = tasks.filter(|task| is_in(&task.slug));
        let mut commands = self.workspace.general_checks();
        for command in tasks.filter_map(|task| task.check.as_deref()) {
            if !commands.contains(&command) {
                commands.push(command);
            }
        }
        commands
    }

    /// All that a green result depends on.
    fn key(&self, trees: &Trees<'_>, count: usize) -> Result<String> {
        let tree = self
            .workspace
            .project
            .repo
            .tree_of(trees.chain.after(count))?;
        let config = &self.workspace.mission.config;
        let inputs = (
            RULES,
            tree,
            self.commands(trees.chain, count),
            &config.setup,
            &config.env,
            &trees.copied,
        );
        digest(serde_json::to_vec(&inputs)?)
    }
}
