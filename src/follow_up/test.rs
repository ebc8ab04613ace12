//! One round of QA on all that is staged, and the fixes that follow from it.

use anyhow::Result;

use super::{Interruption, Run, TICK};
use crate::error::{Problem, describe};
use crate::model::{EventKind, QA, QUEUE};
use crate::plan::{PlanEdit, Slug};
use crate::qa::{self, AppWorktree, Fixes, QaReport, QaResult, TestTarget};
use crate::spec::base_tree;
use crate::state::{QaOutcome, QaRound, QaStanding, Snapshot};
use crate::text;

impl Run<'_> {
    pub(super) async fn test(&self) -> Result<()> {
        let (project, snapshot) = (self.project, &self.snapshot);
        if snapshot.qa_standing() != QaStanding::Due {
            return self.finish(|_| {});
        }
        let resources = project.resources(QA, |_| {})?;
        // The user's own `swarm test` may have the worktree.
        let waiting = async {
            while project.files.task_lock(QA).holder()?.is_some() {
                tokio::time::sleep(TICK).await;
            }
            AppWorktree::unattended(project, &resources)
        };
        let Ok(place) = self.unless_interrupted(waiting).await? else {
            return self.finish(|_| {});
        };
        let place = place?;
        let tested = self.unless_interrupted(self.round(&place)).await;
        if let Err(error) = place.clear().await {
            (self.recorder).note(EventKind::Notice, format!("cannot clear up: {error:#}"));
        }
        let ended = |why: &str| snapshot.qa_round(QaOutcome::Ended(self.recorder.clean(why)));
        let (round, edit) = match tested? {
            Err(Interruption::Stopped) => return Ok(()),
            Err(Interruption::Late(why)) => (ended(&why), None),
            // The agent has had its retries, and a setup that fails would fail again.
            Ok(Err(error)) if error.is::<Problem>() => (ended(&describe(&error)), None),
            Ok(Err(error)) => return Err(error),
            Ok(Ok((target, report))) => self.judge(&target, &report)?,
        };
        let (kind, news) = match round.outcome {
            QaOutcome::Passed(_) => (EventKind::Done, format!("with QA: {}", round.tally)),
            QaOutcome::Fixes(_) => (EventKind::Refused, format!("QA: {round}")),
            QaOutcome::Ended(_) => (EventKind::Failed, format!("QA: {round}")),
            QaOutcome::Discarded => (EventKind::Notice, format!("QA does not count: {round}")),
        };
        self.finish(|follow_ups| {
            follow_ups.qa_rounds.push(round);
            follow_ups.edit = edit;
        })?;
        self.recorder.note(kind, news);
        Ok(())
    }

    async fn round(&self, place: &AppWorktree<'_>) -> Result<(TestTarget, QaReport)> {
        let (project, snapshot) = (self.project, &self.snapshot);
        let target = match snapshot.mission.is_to_land() {
            true => {
                TestTarget::of_landing(project, snapshot, project.resources(QUEUE, |_| {})?).await?
            }
            false => TestTarget::of_mission(project, snapshot)?,
        };
        if let Some(report) = QaReport::latest(project)?
            && report.has_passed_already(project, snapshot, &target)?
        {
            return Ok((target, report));
        }
        let doing = format!("QA of {} at {}", target.name, target.commit.short());
        self.recorder.note(EventKind::Turn, doing);
        let (report, warnings) = qa::test(place, snapshot, &target).await?;
        for warning in warnings {
            self.recorder.note(EventKind::Notice, warning);
        }
        Ok((target, report))
    }

    /// The edit adds the fixes, if any follow.
    fn judge(&self, target: &TestTarget, report: &QaReport) -> Result<(QaRound, Option<PlanEdit>)> {
        // The user may have merged, or changed the plan, while the agent was testing.
        let now = Snapshot::read(self.project)?;
        let basis = |snapshot: &Snapshot| {
            let mut criteria = qa::criteria(&snapshot.mission.plan, &snapshot.follow_ups);
            criteria.retain(|it| target.tasks.contains(&it.task));
            let base = (snapshot.base_tip.clone()).filter(|_| snapshot.mission.is_to_land());
            (snapshot.qa_subject(), base, criteria)
        };
        let (outcome, edit) = match () {
            () if basis(&now) != basis(&self.snapshot) => (QaOutcome::Discarded, None),
            () if report.passes(target) => (QaOutcome::Passed(target.commit.clone()), None),
            () => {
                let fixes = Fixes::of(self.project, &now, &now.mission.plan, report)?;
                match self.reason_to_end(&now, target, report, &fixes) {
                    Some(reason) => (QaOutcome::Ended(reason), None),
                    None => (QaOutcome::Fixes(fixes.added), Some(fixes.edit)),
                }
            }
        };
        let failures = (report.rows.iter()).filter(|row| row.result == QaResult::Fail);
        let round = QaRound {
            base: self.snapshot.base_tip.clone(),
            tally: report.tally(),
            failures: failures
                .map(|it| (it.task.clone(), it.criterion.clone()))
                .collect(),
            ..now.qa_round(outcome)
        };
        Ok((round, edit))
    }

    /// Why no fix follows a `report` that has not passed. `None` if the `fixes` do.
    fn reason_to_end(
        &self,
        snapshot: &Snapshot,
        target: &TestTarget,
        report: &QaReport,
        fixes: &Fixes,
    ) -> Option<String> {
        let mission = &snapshot.mission;
        let rounds = snapshot.qa_rounds_of_this_run();
        let rounds = Vec::from_iter(rounds.filter(|it| it.outcome != QaOutcome::Discarded));
        let has_fixes = |round: &&&QaRound| matches!(round.outcome, QaOutcome::Fixes(_));
        let fixed = rounds.iter().filter(has_fixes).count();
        let last = rounds.last().filter(has_fixes);
        let is_mended = |(task, criterion): &(Slug, String)| report.has_mended(task, criterion);
        Some(match () {
            () if fixes.added.is_empty() && fixes.existing.is_empty() => {
                let mut tested = (report.rows.iter()).filter(|it| target.tasks.contains(&it.task));
                let first = tested.find(|row| row.result == QaResult::Blocked);
                let why = first.map(|row| text::one_line(&row.evidence, 300));
                format!("not all could be tried: {}", why.unwrap_or_default())
            }
            () if fixes.added.is_empty() => {
                let names = text::list(&fixes.existing, 10);
                let waiting = || format!("what failed waits for {names}");
                snapshot.held_fixes(&fixes.existing).unwrap_or_else(waiting)
            }
            () if last.is_some_and(|last| !last.failures.iter().any(is_mended)) => {
                "the last fixes mended nothing".into()
            }
            () if fixed >= mission.config.limits.qa_rounds as usize => {
                let rounds = text::count(fixed, "round");
                format!("that is after {rounds} of fixes (limits.qa_rounds)")
            }
            () if let Some(reason) = snapshot.overrun() => reason,
            () => {
                let tree = base_tree(self.project, snapshot.base_tip.clone());
                let problem =
                    (mission.plan.with_edit(&fixes.edit, &mission.config, &tree)).err()?;
                let cause: String = problem.to_string().lines().take(1).collect();
                format!("the fixes do not fit the plan: {cause}")
            }
        })
    }
}
