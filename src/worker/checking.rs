//! The step of the gate that runs `setup` and the checks in the task's own worktree.

use anyhow::Result;

use super::Supervisor;
use crate::process::Ran;
use crate::proof::Experiments;
use crate::state::{Flake, Symptom, Verdict};
use crate::store::JsonFile;
use crate::workspace::{Checked, GateFailures, Leftovers, Run, SetAside, Workspace, up_to};

/// The checks of one commit, each time from the same state.
struct Runs<'a> {
    workspace: &'a Workspace<'a>,
    commands: Vec<&'a str>,
    before: Leftovers,
}

impl Runs<'_> {
    async fn again(&self, commands: &[&str]) -> Result<Checked> {
        let workspace = self.workspace;
        workspace.rewind()?;
        workspace.remove_leftovers_since(&self.before)?;
        let limit = workspace.check_time()?;
        workspace.check(commands, limit, Run::Again).await
    }
}

impl Supervisor<'_> {
    pub(super) fn failures(&self) -> JsonFile<GateFailures> {
        GateFailures::file(&self.project.files, self.slug.as_str())
    }

    /// The refusal, if `setup` or a check fails.
    pub(super) async fn run_checks(
        &self,
        workspace: &Workspace<'_>,
        verdict: &Verdict,
        aside: &SetAside,
    ) -> Result<Option<String>> {
        if let Some(failure) = workspace.set_up_if_due().await? {
            return Ok(Some(format!("setup {}", failure.failure())));
        }
        let mission = &workspace.mission;
        let checks = [&mission.config.check, &self.task(mission)?.check];
        let mut commands: Vec<_> = checks.into_iter().filter_map(Option::as_deref).collect();
        commands.dedup();
        if commands.is_empty() {
            return Ok(None);
        }
        let runs = Runs {
            before: workspace.leftovers()?,
            workspace,
            commands,
        };
        let (checked, flaked) = self.run_and_retry(&runs, aside).await?;
        let timeouts = match &checked.failure {
            Some(Ran { code: None, .. }) => self.record.borrow().budget.check_timeouts + 1,
            _ => 0,
        };
        self.record.borrow_mut().budget.check_timeouts = timeouts;
        if let Some(ran) = &checked.failure {
            let tree = self.project.repo.tree_of(&verdict.commit)?;
            let red = checked.symptom().map(|seen| (tree, seen));
            self.failures().update(|known| known.red = red)?;
            return Ok(Some(format!("the check {}", ran.failure())));
        }
        workspace.remember(&verdict.commit, &checked)?;
        self.weigh_failures(&runs, verdict, flaked).await?;
        Ok(None)
    }

    /// The last run, and how the first one failed if a retry then passed.
    async fn run_and_retry(
        &self,
        runs: &Runs<'_>,
        aside: &SetAside,
    ) -> Result<(Checked, Option<Symptom>)> {
        let (workspace, commands) = (runs.workspace, runs.commands.as_slice());
        let limit = workspace.check_time()?;
        let first = workspace.check(commands, limit, Run::First).await?;
        let (Some(seen), Some(failure)) = (first.symptom(), &first.failure) else {
            return Ok((first, None));
        };
        let again = async || runs.again(commands).await;
        let mut checked = workspace.retry(&seen, &[], again).await?;
        if checked.failure.is_none() {
            workspace.note_flaky(&failure.failure());
            self.record.borrow_mut().flaky = true;
            return Ok((checked, Some(seen)));
        }
        // The agent may have deleted a copied file, or the user may have corrected one.
        let has_copied = workspace.copies()?.copy_to(workspace.path())?;
        if workspace.put_back(aside)? || has_copied {
            workspace.rewind()?;
            checked = workspace.check(commands, limit, Run::First).await?;
        }
        Ok((checked, None))
    }

    /// For work that has just passed. A failure before that is the task's until more runs clear it.
    async fn weigh_failures(
        &self,
        runs: &Runs<'_>,
        verdict: &Verdict,
        flaked: Option<Symptom>,
    ) -> Result<()> {
        let (workspace, repo) = (runs.workspace, &self.project.repo);
        let GateFailures { red, flake } = self.failures().read_or_default()?;
        let tree = repo.tree_of(&verdict.commit)?;
        let is_as_held = |it: &Flake| repo.tree_of(&it.commit).is_ok_and(|held| held == tree);
        if flake.as_ref().is_some_and(is_as_held) {
            return Ok(());
        }
        let red = red.filter(|(red, _)| *red == tree).map(|(_, seen)| seen);
        let mut open = Vec::new();
        for seen in flaked
            .into_iter()
            .chain(red)
            .chain(flake.map(|it| it.symptom))
        {
            if !workspace.is_known_flake(&seen, &[])? {
                open.push(seen);
            }
        }
        let mut flake = None;
        if let Some(symptom) = open.into_iter().next() {
            // A supervisor that takes over in the middle of this must not start with no doubt.
            let red = Some((tree, symptom.clone()));
            self.failures().update(|known| known.red = red)?;
            let again = async || runs.again(up_to(&runs.commands, &symptom)).await;
            if !workspace.stays_green(&[], again).await? {
                let mut experiments = Experiments::new(workspace);
                let is_the_bases = experiments.base_has_flake(&verdict.fork, &symptom).await?;
                experiments.finish().await?;
                self.record.borrow_mut().flaky = true;
                let commit = verdict.commit.clone();
                flake = (!is_the_bases).then_some(Flake { commit, symptom });
            }
        }
        match flake {
            Some(_) => self.failures().write(&GateFailures { red: None, flake }),
            None => self.failures().remove(),
        }
    }
}
