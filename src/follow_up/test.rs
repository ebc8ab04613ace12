//! One round of QA on all that is staged, and the fixes that follow from it.

use anyhow::Result;

use super::{Interruption, Run, TICK};
use crate::error::{Problem, describe};
use crate::model::{EventKind, QUEUE};
use crate::plan::{PlanEdit, Slug};
use crate::qa::{self, AppWorktree, QaReport, QaResult, TestTarget};
use crate::state::{QaOutcome, QaRound, QaStanding, Snapshot};
use crate::text;

impl Run<'_> {
    pub(super) async fn test(&self) -> Result<()> {
        let (project, snapshot) = (self.project, &self.snapshot);
        if snapshot.qa_standing() != QaStanding::Due {
            return self.finish(|_| {});
        }
        let resources = project.resources(qa::NAME, |_| {})?;
        // The user's own `swarm test` may have the worktree.
        let waiting = async {
            while project.files.task_lock(qa::NAME).holder()?.is_some() {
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
        let snapshot = &self.snapshot;
        let failures = report
            .rows
            .iter()
            .filter(|row| row.result == QaResult::Fail);
        let failures =
            Vec::from_iter(failures.map(|row| (row.task.clone(), row.criterion.clone())));
        let has_fixes = |round: &&QaRound| matches!(round.outcome, QaOutcome::Fixes(_));
        let fixed = snapshot.qa_rounds_of_this_run().filter(has_fixes).count();
        let last = snapshot
            .qa_rounds_of_this_run()
            .next_back()
            .filter(has_fixes);
        let is_mended = |(task, criterion): &(Slug, String)| report.has_mended(task, criterion);
        let overrun = Snapshot::read(self.project)?.overrun();
        let mut edit = None;
        let outcome = match () {
            () if report.passes(target) => QaOutcome::Passed(target.commit.clone()),
            () if failures.is_empty() => {
                let mut blocked = report
                    .rows
                    .iter()
                    .filter(|row| row.result == QaResult::Blocked);
                let first = blocked.find(|row| target.tasks.contains(&row.task));
                let why = first.map(|row| text::one_line(&row.evidence, 300));
                QaOutcome::Ended(format!(
                    "not all could be tried: {}",
                    why.unwrap_or_default()
                ))
            }
            () if last.is_some_and(|last| !last.failures.iter().any(is_mended)) => {
                QaOutcome::Ended("the last fixes mended nothing".into())
            }
            () if fixed >= snapshot.mission.config.limits.qa_rounds as usize => {
                let rounds = text::count(fixed, "round");
                QaOutcome::Ended(format!(
                    "that is after {rounds} of fixes (limits.qa_rounds)"
                ))
            }
            () if let Some(reason) = overrun => QaOutcome::Ended(reason),
            () => {
                let tasks = qa::fix_tasks(self.project, snapshot, &snapshot.mission.plan, report)?;
                let slugs = Vec::from_iter(tasks.iter().filter_map(|it| it.slug.parse().ok()));
                edit = (!tasks.is_empty()).then(|| PlanEdit {
                    tasks,
                    ..PlanEdit::default()
                });
                match slugs.is_empty() {
                    true => QaOutcome::Ended("each failure has a fix that is not finished".into()),
                    false => QaOutcome::Fixes(slugs),
                }
            }
        };
        let round = QaRound {
            tally: report.tally(),
            failures,
            ..snapshot.qa_round(outcome)
        };
        Ok((round, edit))
    }
}
