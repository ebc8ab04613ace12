//! Runs the checks on the trees of a chain, and remembers how that went.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Queue;
use crate::git::Oid;
use crate::model::Symptom;
use crate::plan::Slug;
use crate::state::Chain;
use crate::store::digest;
use crate::worktree::{Caches, CheckKind, Checked, Copies, Warm, Worktree};

/// How many green results are remembered, and how many red ones.
const CACHE_SIZE: usize = 300;

/// Raise this when a check that passed under the earlier rules might not pass now.
const RULES: u32 = 2;

/// The trees of one chain, and what their checks run with.
pub(super) struct Trees<'a> {
    pub chain: &'a Chain,
    copies: Copies,
    copied: String,
    limit: Duration,
}

/// One run of some commands on one commit.
#[derive(Serialize, Deserialize)]
pub struct TreeCheck {
    pub(super) commit: Oid,
    pub(super) is_base: bool,
    pub(super) commands: Vec<String>,
    pub(super) limit: Duration,
    pub(super) caches: Caches,
    pub(super) kind: CheckKind,
}

impl TreeCheck {
    pub(super) async fn run(&self, worktree: &Worktree<'_>, copies: &Copies) -> Result<Checked> {
        let (is_warm, is_the_bases) = match self.is_base {
            true => worktree.reset_to_base(&self.commit, self.caches)?,
            false => (worktree.reset_to(&self.commit, self.caches)?, false),
        };
        if is_the_bases && is_warm {
            worktree.drop_builds_without_key()?;
        }
        let warm = match (self.caches, self.kind) {
            // So no warm copy can be the reason that a tree is red.
            (Caches::Drop, CheckKind::Retry) => Warm::Never,
            (Caches::Drop, CheckKind::First) => Warm::Exact,
            _ if self.is_base => Warm::Renew,
            _ => Warm::Any,
        };
        if let Some(failure) = worktree.set_up_from(copies, warm).await? {
            return Ok(Checked::of_failed_setup(failure));
        }
        let is_warm = is_warm || worktree.has_inexact_packages()?;
        let commands = Vec::from_iter(self.commands.iter().map(String::as_str));
        let mut checked = worktree.check(&commands, self.limit, self.kind).await?;
        if is_the_bases {
            worktree.keep_builds(copies, warm, checked.longest)?;
        }
        if let (None, Some(command)) = (&checked.failure, commands.first()) {
            checked.failure = worktree.refuse_foreign_links(command)?;
        }
        Ok(Checked { is_warm, ..checked })
    }
}

impl Queue<'_> {
    pub(super) fn trees<'c>(&self, chain: &'c Chain, limit: Duration) -> Result<Trees<'c>> {
        let copies = Copies::find(&self.worktree.git, &self.mission)?;
        Ok(Trees {
            copied: copies.digest()?,
            chain,
            copies,
            limit,
        })
    }

    pub(super) fn base_may_be_red(&self) -> bool {
        let mut tasks = self.mission.plan.tasks.iter();
        tasks.any(|task| task.fixes_base && !self.ledger.merged.contains_key(&task.slug))
    }

    /// Checks the base alone, unless it is known to be green.
    pub(super) async fn check_the_base(
        &mut self,
        trees: &Trees<'_>,
        caches: Caches,
    ) -> Result<Checked> {
        if self.is_green(trees, 0, caches)? {
            return Ok(Checked::default());
        }
        let commands = self.commands(trees.chain, 0);
        let mut checked = self
            .run(trees, 0, &commands, caches, CheckKind::First)
            .await?;
        let is_in_doubt = !checked.setup_failed && !self.base_may_be_red();
        if let (Some(seen), Some(first), true) = (checked.symptom(), &checked.failure, is_in_doubt)
        {
            let first = first.failure();
            checked = self.retry(trees, 0, &seen).await?;
            if checked.failure.is_none() {
                self.worktree.note_flaky(&first);
                self.worktree.note_base_flake(&seen)?;
                self.ledger.flaky_base = true;
                self.worktree.forget_warm_packages()?;
            }
        }
        // The gate compares each task's tests with those that ran on the base. A site has sent those.
        if self.site.is_none() {
            self.worktree.remember(&trees.chain.base, &checked)?;
        }
        if checked.failure.is_none() {
            self.remember_green(trees, 0, &checked)?;
        }
        Ok(checked)
    }

    /// Runs the checks again with no cache and new services, so that nothing that the failed run
    /// left can help.
    pub(super) async fn retry(
        &self,
        trees: &Trees<'_>,
        count: usize,
        seen: &Symptom,
    ) -> Result<Checked> {
        let commands = self.commands(trees.chain, count);
        let held = self.flakes_of_held_tasks(trees.chain, count)?;
        let again = async || {
            self.run(trees, count, &commands, Caches::Drop, CheckKind::Retry)
                .await
        };
        self.worktree.retry(seen, &held, again).await
    }

    /// Whether the first `count` steps are known to pass. With [`Caches::Drop`], from scratch.
    pub(super) fn is_green(&self, trees: &Trees<'_>, count: usize, caches: Caches) -> Result<bool> {
        let green = match caches {
            Caches::Drop => &self.ledger.green_from_scratch,
            Caches::Keep | Caches::Sound => &self.ledger.green,
        };
        Ok(green.contains(&self.key(trees, count)?))
    }

    pub(super) fn remember_green(
        &mut self,
        trees: &Trees<'_>,
        count: usize,
        run: &Checked,
    ) -> Result<()> {
        let (key, ledger) = (self.key(trees, count)?, &mut self.ledger);
        ledger.red.retain(|(red, _)| *red != key);
        if !run.is_warm {
            ledger.green_from_scratch.push_front(key.clone());
            ledger.green_from_scratch.truncate(CACHE_SIZE);
        }
        ledger.green.push_front(key);
        ledger.green.truncate(CACHE_SIZE);
        self.save()
    }

    pub(super) fn remember_red(
        &mut self,
        trees: &Trees<'_>,
        count: usize,
        seen: Symptom,
    ) -> Result<()> {
        let (key, ledger) = (self.key(trees, count)?, &mut self.ledger);
        ledger.green.retain(|green| *green != key);
        ledger.red.push_front((key, seen));
        ledger.red.truncate(CACHE_SIZE);
        Ok(())
    }

    /// One run of `commands` on the tree of the first `count` steps.
    pub(super) async fn run(
        &self,
        trees: &Trees<'_>,
        count: usize,
        commands: &[&str],
        caches: Caches,
        run: CheckKind,
    ) -> Result<Checked> {
        let worktree = &self.worktree;
        if commands.is_empty() && worktree.revision.config.setup.is_none() {
            return Ok(Checked::default());
        }
        let check = TreeCheck {
            commit: trees.chain.after(count).clone(),
            is_base: count == 0,
            commands: commands.iter().map(|&it| it.into()).collect(),
            limit: trees.limit,
            caches,
            kind: run,
        };
        match &self.site {
            Some(site) => self.check_on(site, check).await,
            None => check.run(worktree, &trees.copies).await,
        }
    }

    /// The project's checks, and those of the tasks that are merged or in the first `count` steps.
    pub(super) fn commands(&self, chain: &Chain, count: usize) -> Vec<&str> {
        let is_in = |slug: &Slug| {
            let mut steps = chain.steps.iter().take(count);
            self.ledger.merged.contains_key(slug) || steps.any(|step| step.slug == *slug)
        };
        let tasks = self.mission.plan.tasks.iter();
        let tasks = tasks.filter(|task| task.check.is_some() && is_in(&task.slug));
        let mut commands = self.worktree.revision.config.general_checks();
        for command in tasks.filter_map(|task| task.check.as_deref()) {
            if !commands.contains(&command) {
                commands.push(command);
            }
        }
        commands
    }

    /// A digest of all that a green result depends on.
    pub(super) fn key(&self, trees: &Trees<'_>, count: usize) -> Result<String> {
        let tree = self.project.repo.tree_of(trees.chain.after(count))?;
        let config = &self.mission.config;
        let inputs = (
            RULES,
            tree,
            self.commands(trees.chain, count),
            &config.setup,
            &config.env,
            &trees.copied,
        );
        let mut inputs = serde_json::to_vec(&inputs)?;
        // Another image or host has other tools.
        if let Some(runner) = &config.runner {
            serde_json::to_writer(&mut inputs, runner)?;
        }
        digest(inputs)
    }
}
