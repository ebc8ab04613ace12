//! Turns the criteria that failed into tasks of the plan.

use anyhow::Result;

use super::test_scope::TestFiles;
use super::{QaReport, QaResult, QaRow};
use crate::error::Problem;
use crate::git::Commit;
use crate::model::TASK_TRAILER;
use crate::plan::{Pattern, Plan, Slug, Task, TaskDraft};
use crate::spec::{Inputs, PLAN_FILE, base_tree};
use crate::state::{Project, Snapshot};

/// Adds the [`fix_tasks`] to the plan file, and returns their slugs.
pub fn add_fixes(project: &Project, snapshot: &Snapshot, report: &QaReport) -> Result<Vec<String>> {
    let plan = Inputs::load(project)?.plan;
    if plan.mission != snapshot.mission.plan.mission {
        let cause = format!("{PLAN_FILE} holds another mission by now, so no fix was added");
        return Err(Problem::refused(cause).into());
    }
    let fixes = fix_tasks(project, snapshot, &plan, report)?;
    if !fixes.is_empty() {
        Inputs::add_tasks(project, &fixes)?;
    }
    Ok(fixes.into_iter().map(|fix| fix.slug).collect())
}

/// One new task for each task of `plan` that has failures. A failure that an unfinished task is to
/// fix already gets no second one.
pub fn fix_tasks(
    project: &Project,
    snapshot: &Snapshot,
    plan: &Plan,
    report: &QaReport,
) -> Result<Vec<TaskDraft>> {
    let is_staged = |slug: &Slug| snapshot.task(slug).is_some_and(|task| task.staged);
    // A fix that needed a task which is left for the user would be left with it.
    let base = project.base_tip(&snapshot.mission.base)?;
    let tested = project
        .repo
        .log(&base, std::slice::from_ref(&report.commit))
        .unwrap_or_default();
    let is_tested = |slug: &Slug| {
        let is_its = |commit: &Commit| commit.trailer(TASK_TRAILER) == Some(slug.as_str());
        is_staged(slug) && (snapshot.ledger.merged.contains_key(slug) || tested.iter().any(is_its))
    };
    let is_taken = |row: &QaRow| {
        let mut unfinished = plan.tasks.iter().filter(|task| !is_staged(&task.slug));
        unfinished
            .any(|task| is_fix_of(task, &row.task) && task.acceptance.contains(&row.criterion))
    };
    let tests = TestFiles::of(project, &snapshot.mission.config, &report.commit);
    let tree = base_tree(project, Some(base.clone()));
    let mut fixes: Vec<(Vec<Pattern>, TaskDraft)> = Vec::new();
    for task in &plan.tasks {
        let failures = report
            .rows
            .iter()
            .filter(|row| row.result == QaResult::Fail);
        let failures =
            Vec::from_iter(failures.filter(|row| row.task == task.slug && !is_taken(row)));
        if failures.is_empty() {
            continue;
        }
        // The fix starts from all that was tested. It also goes after whatever may write the same
        // files: the tasks that build on this one, and other fixes.
        let is_before = |it: &&Task| is_tested(&it.slug) || share_files(plan, task, it);
        let (before, beside): (Vec<_>, Vec<_>) = plan.tasks.iter().partition(is_before);
        let room = tests
            .room_for(&task.scope)
            .and_then(|it| Pattern::parse(&it, &tree).ok());
        let is_free = |room: &Pattern| {
            let closed = beside.iter().flat_map(|it| it.scope.writable());
            !overlap([room], closed.chain(&task.scope.never))
        };
        let room = room.filter(is_free);
        let writable = Vec::from_iter(task.scope.writable().chain(&room).cloned());
        let earlier = fixes
            .iter()
            .filter(|(theirs, _)| overlap(&writable, theirs));
        let needs = before.iter().map(|it| it.slug.to_string());
        let is_unused = |slug: &String| {
            let has_record = |slug: Slug| project.files.record(&slug).path().exists();
            plan.find(slug).is_err()
                && fixes.iter().all(|(_, fix)| fix.slug != *slug)
                && !slug.parse().is_ok_and(has_record)
        };
        let stem = stem(&task.slug);
        let numbered = (2..=u32::MAX).map(|number| format!("{stem}-{number}"));
        let mut fix = TaskDraft {
            slug: [stem.to_string()]
                .into_iter()
                .chain(numbered)
                .find(is_unused)
                .unwrap_or_default(),
            needs: needs
                .chain(earlier.map(|(_, fix)| fix.slug.clone()))
                .collect(),
            ..draft(task, &failures)
        };
        fix.scope
            .create
            .extend(room.as_ref().map(Pattern::to_string));
        fixes.push((writable, fix));
    }
    Ok(fixes.into_iter().map(|(_, fix)| fix).collect())
}

/// The name of the first fix of a task. Later ones add a number.
fn stem(failed: &Slug) -> Slug {
    let name = failed.as_str();
    Slug::from_words(&format!(
        "fix-{}",
        name.strip_prefix("fix-").unwrap_or(name)
    ))
}

/// Whether `task` is one that [`fix_tasks`] made for `failed`.
pub(super) fn is_fix_of(task: &Task, failed: &Slug) -> bool {
    let is_number = |rest: &str| {
        rest.strip_prefix('-')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let rest = task.slug.as_str().strip_prefix(stem(failed).as_str());
    task.needs.contains(failed) && rest.is_some_and(|rest| rest.is_empty() || is_number(rest))
}

/// In a valid plan, two tasks can write the same file only if one needs the other.
fn share_files(plan: &Plan, task: &Task, other: &Task) -> bool {
    plan.all_needs(&task.slug).contains(&other.slug)
        || plan.all_needs(&other.slug).contains(&task.slug)
            && overlap(task.scope.writable(), other.scope.writable())
}

fn overlap<'a>(
    ours: impl IntoIterator<Item = &'a Pattern>,
    theirs: impl IntoIterator<Item = &'a Pattern>,
) -> bool {
    let theirs = Vec::from_iter(theirs);
    (ours.into_iter()).any(|own| theirs.iter().any(|it| it.overlap(own).is_some()))
}

fn draft(task: &Task, failures: &[&QaRow]) -> TaskDraft {
    let mut goal = format!(
        "Fix what QA found wrong with {}, and add a test for each fault. If the cause lies in a \
         file outside your scope, claim that file.\n",
        task.slug
    );
    for row in failures {
        goal += &format!("\nExpected: {}\nQA saw: {}\n", row.criterion, row.evidence);
    }
    TaskDraft {
        goal,
        acceptance: failures.iter().map(|row| row.criterion.clone()).collect(),
        fixes_base: false,
        ..task.into()
    }
}
