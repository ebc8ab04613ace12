//! One round of QA: has each criterion tried, and stores the report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::criteria::{Criterion, criteria, owner};
use super::tester::used_up;
use super::trial::{Findings, Trial, try_criteria};
use super::{AppWorktree, QaKind, QaReport, QaResult, QaRow, TestTarget};
use crate::agent::{Allowance, Event, Observer};
use crate::model::QA;
use crate::plan::Config;
use crate::site::Waits;
use crate::site::wire::Bytes;
use crate::spec;
use crate::state::{Meter, Project, QaOutcome, QaRound, Snapshot};
use crate::store::{make_private_dir, optional};
use crate::text;

const EVIDENCE_BYTES: usize = 2000;
const MESSAGES_OF_A_TASK: usize = 10;
const SCREENSHOTS_PER_ROW: usize = 8;

/// Returns the report, and warnings for the user. The caller clears `place` afterwards, also
/// after an error.
pub async fn test(
    place: &AppWorktree<'_>,
    snapshot: &Snapshot,
    target: &TestTarget,
) -> Result<(QaReport, Vec<String>)> {
    let worktree = &place.worktree;
    let (plan, follow_ups) = (&snapshot.mission.plan, &snapshot.follow_ups);
    let (tested, untested): (Vec<_>, Vec<_>) = criteria(plan, follow_ups)
        .into_iter()
        .partition(|criterion| target.tasks.contains(&criterion.task));
    if let Allowance::UsedUp(reason) =
        QaMeter(place.project, &worktree.revision.config).allowance()?
    {
        return Err(used_up(reason).into());
    }
    let findings = find_out(place, snapshot, target, &tested).await?;

    let folder = place.project.files.mission_dir().join("qa/screenshots");
    optional(fs_err::remove_dir_all(&folder))?;
    let shown =
        |text: &str| text::head(&worktree.recorder.clean(text.trim()), EVIDENCE_BYTES).into_owned();
    let (mut rows, last) = (Vec::new(), tested.last().map(|it| it.task.clone()));
    for (id, criterion) in (1..).zip(tested) {
        let Some(answer) = findings.answers.get(id) else {
            rows.push(blocked(criterion, findings.unanswered.clone()));
            continue;
        };
        rows.push(QaRow {
            task: criterion.task,
            kind: QaKind::Criterion,
            criterion: criterion.text,
            result: answer.result,
            evidence: shown(&answer.evidence),
            screenshots: keep_screenshots(&findings, &answer.screenshots, &folder, id)?,
        });
    }
    for bug in &findings.answers.bugs {
        let named = (target.tasks.iter()).find(|it| Some(it.as_str()) == bug.task.as_deref());
        let named = named.map(|slug| owner(plan, follow_ups, slug));
        let Some(task) = named.or(last.as_ref()).cloned() else {
            continue;
        };
        rows.push(QaRow {
            task,
            kind: bug.kind,
            criterion: text::one_line(&shown(&bug.expected), 500),
            result: QaResult::Fail,
            evidence: shown(&bug.evidence),
            screenshots: keep_screenshots(&findings, &bug.screenshots, &folder, rows.len() + 1)?,
        });
    }
    if let Some((task, entry)) = last.zip(findings.answers.unreadable) {
        let text = "Each bug that the agent reports can be read".into();
        let why = format!("the agent reported a bug that cannot be read: {entry}");
        rows.push(blocked(Criterion { task, text }, shown(&why)));
    }
    rows.sort_by_cached_key(|row| plan.tasks.iter().position(|it| it.slug == row.task));
    rows.extend(untested.into_iter().map(|criterion| {
        let slug = &criterion.task;
        let why = match snapshot.task(slug).is_some_and(|task| task.staged) {
            true => format!("{slug} is left for your own `swarm merge`, so it was not tested"),
            false => format!("{slug} is not finished, so it was not tested"),
        };
        blocked(criterion, why)
    }));
    let report = QaReport::new(
        target.commit.clone(),
        &plan.mission,
        rows,
        findings.cost_usd,
    );
    QaReport::file(place.project).write(&report)?;
    if place.is_attended && target.is_that_of_a_round(snapshot) {
        let outcome = match report.passes(target) {
            true => QaOutcome::Passed(target.commit.clone()),
            false => QaOutcome::Ended("that is what `swarm test` found".into()),
        };
        place.project.files.manual_qa().write(&QaRound {
            tally: report.tally(),
            ..snapshot.qa_round(outcome)
        })?;
    }
    Ok((report, findings.warnings))
}

async fn find_out(
    place: &AppWorktree<'_>,
    snapshot: &Snapshot,
    target: &TestTarget,
    criteria: &[Criterion],
) -> Result<Findings> {
    let (project, worktree) = (place.project, &place.worktree);
    let numbered = (1..).zip(criteria).map(|(id, criterion): (usize, _)| {
        json!({ "id": id, "task": criterion.task, "text": criterion.text })
    });
    let plan = &snapshot.mission.plan;
    // What an absent fix is to mend is still wrong with the work.
    let is_fix = |slug| owner(plan, &snapshot.follow_ups, slug) != slug;
    let absent = plan.tasks.iter();
    let absent = absent.filter(|it| !target.tasks.contains(&it.slug) && !is_fix(&it.slug));
    let absent = absent.map(|it| json!({ "slug": it.slug, "goal": text::one_line(&it.goal, 500) }));
    let trial = Trial {
        commit: target.commit.clone(),
        criteria: criteria.len(),
        values: json!({
            "mission": plan.mission,
            "base": worktree.revision.base,
            "messages": messages(snapshot, target),
            "absent": absent.collect::<Vec<_>>(),
            "criteria": numbered.collect::<Vec<_>>(),
            "context": spec::context(project.checkout()?, &worktree.revision.plan)?,
        }),
        is_attended: place.is_attended,
        answered: Snapshot::read(project)?.answered,
        quotas: project.known_quotas()?,
    };
    let meter = QaMeter(project, &worktree.revision.config);
    if worktree.revision.config.runner.is_none() {
        return try_criteria(worktree, trial, &meter).await;
    }
    let waits = match place.is_attended {
        true => Waits::ForRoom,
        false => Waits::ForAnything,
    };
    let call = (&trial, Some(&target.commit));
    place.caller().call(worktree, call, &meter, waits).await
}

/// The latest of what the user has told the workers of the tested tasks.
fn messages(snapshot: &Snapshot, target: &TestTarget) -> Vec<Value> {
    let tasks = target.tasks.iter().filter_map(|slug| snapshot.task(slug));
    let all = tasks.flat_map(|task| {
        let latest = task
            .record
            .messages
            .iter()
            .rev()
            .take(MESSAGES_OF_A_TASK)
            .rev();
        latest.map(|it| json!({ "task": task.slug, "text": text::ends(it, EVIDENCE_BYTES * 2) }))
    });
    all.collect()
}

/// Counts what QA uses against the mission's limits, with the cap of this config.
struct QaMeter<'a>(&'a Project, &'a Config);

impl Observer for QaMeter<'_> {
    fn take(&self, event: &Event) -> Result<()> {
        let Self(project, _) = self;
        match event {
            // Stored at once, so that a round that is ended still counts.
            Event::Used(usage) => project.files.qa_usage().update(|used| *used += *usage),
            Event::Quota(quota) => project.note_quota(&*project.mission()?, quota),
            _ => Ok(()),
        }
    }

    fn allowance(&self) -> Result<Allowance> {
        Meter::with_config(self.0, self.1).allowance()
    }
}

fn blocked(criterion: Criterion, evidence: String) -> QaRow {
    QaRow {
        task: criterion.task,
        kind: QaKind::Criterion,
        criterion: criterion.text,
        result: QaResult::Blocked,
        evidence,
        screenshots: Vec::new(),
    }
}

/// Writes those of `names` that were found to `folder`, which outlasts the worktree.
fn keep_screenshots(
    findings: &Findings,
    names: &[String],
    folder: &Path,
    id: usize,
) -> Result<Vec<PathBuf>> {
    let found = names.iter().filter_map(|it| findings.screenshots.get(it));
    let (folder, mut kept) = (folder.join(id.to_string()), Vec::new());
    for (name, Bytes(content)) in found.take(SCREENSHOTS_PER_ROW) {
        let target = folder.join(text::plain(text::file_name(name)));
        if !kept.contains(&target) {
            make_private_dir(&folder)?;
            fs_err::write(&target, content)?;
            kept.push(target);
        }
    }
    Ok(kept)
}

/// Ends a round that another process is running, and says whether there was one.
pub fn interrupt(project: &Project) -> Result<bool> {
    let lock = project.files.task_lock(QA);
    let holder = lock
        .holder()?
        .and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let Some(holder) = holder else {
        return Ok(false);
    };
    // The round may have ended by itself just now.
    let _ = kill_process(holder, Signal::TERM);
    lock.take_within(Duration::from_mins(3))?;
    Ok(true)
}
