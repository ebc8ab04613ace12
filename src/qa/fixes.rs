//! Turns the criteria that failed into tasks of the plan.

use std::collections::BTreeSet;

use anyhow::Result;

use super::criteria::{fix_goal_opening, fix_stem, owner};
use super::test_scope::TestFiles;
use super::{QaReport, QaResult, QaRow};
use crate::error::Problem;
use crate::git::Commit;
use crate::model::TASK_TRAILER;
use crate::plan::{Pattern, Plan, PlanEdit, Slug, Task, TaskDraft};
use crate::spec::{Inputs, base_tree};
use crate::state::{Project, Snapshot, State};

/// What follows from a report's failures.
pub struct Fixes {
    /// One for each task that has a failure with no fix yet.
    pub added: Vec<Slug>,
    /// The fixes for the other failures. The plan has them, and the tested work does not.
    pub existing: Vec<Slug>,
    /// It adds the fixes, and has the tasks that must follow one need it.
    pub edit: PlanEdit,
}

/// Adds the [`Fixes`] to the plan file, and returns their slugs.
pub fn add_fixes(project: &Project, snapshot: &Snapshot, report: &QaReport) -> Result<Vec<Slug>> {
    let plan = Inputs::load(project)?.plan;
    if plan.mission != snapshot.mission.plan.mission {
        let cause = format!(
            "{} holds another mission by now, so no fix was added",
            project.plan_file()
        );
        return Err(Problem::refused(cause).into());
    }
    let fixes = Fixes::of(project, snapshot, &plan, report)?;
    if !fixes.added.is_empty() {
        Inputs::edit(project, &fixes.edit)?;
    }
    Ok(fixes.added)
}

/// One new fix, while it is placed in the plan.
struct Fix<'a> {
    slug: Slug,
    failed: &'a Task,
    failures: Vec<&'a QaRow>,
    needs: Vec<&'a Slug>,
    /// The tasks that may write its files, and that it must not wait for.
    followers: Vec<&'a Task>,
    /// Where it may add a test, if the scope that it inherits has no such place.
    room: Option<Pattern>,
}

impl Fixes {
    pub fn of(
        project: &Project,
        snapshot: &Snapshot,
        plan: &Plan,
        report: &QaReport,
    ) -> Result<Self> {
        let tested = tested_tasks(project, snapshot, report)?;
        let owner = |slug| owner(plan, &snapshot.follow_ups, slug);
        let existing_fix = |row: &QaRow| {
            let mut untested = plan.tasks.iter().filter(|it| !tested.contains(&it.slug));
            untested.find(|it| {
                let is_its_fix = it.slug != row.task && *owner(&it.slug) == row.task;
                is_its_fix && it.criteria().contains(&row.criterion)
            })
        };
        let failures = (report.rows.iter()).filter(|row| row.result == QaResult::Fail);
        let existing = failures.clone().filter_map(existing_fix);
        let existing = BTreeSet::from_iter(existing.map(|it| it.slug.clone()));
        let failures = Vec::from_iter(failures.filter(|row| existing_fix(row).is_none()));

        let can_wait_for = tasks_to_wait_for(snapshot, plan, &tested);
        let mut fixes: Vec<Fix> = Vec::new();
        for failed in &plan.tasks {
            let own = failures.iter().filter(|row| row.task == failed.slug);
            let failures = Vec::from_iter(own.copied());
            if failures.is_empty() {
                continue;
            }
            // The fix starts from all that was tested. It also goes after the tasks that build on
            // this one and may write the same files, unless they would keep it from landing.
            let (mut needs, mut followers) = (Vec::new(), Vec::new());
            let own_needs = plan.all_needs(&failed.slug);
            for other in &plan.tasks {
                let slug = &other.slug;
                if *slug == failed.slug || own_needs.contains(slug) || tested.contains(slug) {
                    needs.push(slug);
                } else if follows_in_the_same_files(plan, other, failed) {
                    match can_wait_for.contains(slug) {
                        true => needs.push(slug),
                        false => followers.push(other),
                    }
                }
            }
            fixes.push(Fix {
                slug: unused_slug(project, plan, &fixes, &failed.slug),
                failed,
                failures,
                needs,
                followers,
                room: None,
            });
        }
        give_rooms(project, snapshot, plan, report, &mut fixes)?;
        Ok(Self {
            added: fixes.iter().map(|fix| fix.slug.clone()).collect(),
            existing: existing.into_iter().collect(),
            edit: edit(plan, &fixes),
        })
    }
}

/// The tasks whose work is in the commit that was tested, or merged since.
fn tested_tasks(
    project: &Project,
    snapshot: &Snapshot,
    report: &QaReport,
) -> Result<BTreeSet<Slug>> {
    let base = project.base_tip(&snapshot.mission.base)?;
    let commits = (project.repo).log(&base, std::slice::from_ref(&report.commit));
    let commits = commits.unwrap_or_default();
    let is_tested = |slug: &&Slug| {
        let is_its = |commit: &Commit| commit.trailer(TASK_TRAILER) == Some(slug.as_str());
        snapshot.ledger.merged.contains_key(slug) || commits.iter().any(is_its)
    };
    let staged = snapshot.tasks.iter().filter(|task| task.staged);
    Ok(staged
        .map(|it| &it.slug)
        .filter(is_tested)
        .cloned()
        .collect())
}

/// The tasks that get as far as the `tested` ones without the user.
fn tasks_to_wait_for(snapshot: &Snapshot, plan: &Plan, tested: &BTreeSet<Slug>) -> BTreeSet<Slug> {
    let (mission, to_test) = (&snapshot.mission, snapshot.tasks_for_qa());
    let mut found = tested.clone();
    // Each task comes after those that it needs.
    for Task { slug, needs, .. } in &plan.tasks {
        let goes_on = snapshot.task(slug).is_some_and(|it| match it.staged {
            true => to_test.iter().any(|done| done.slug == *slug),
            false => !it.state.is_dead_end() && it.state != State::Conflict,
        });
        if goes_on && mission.rounds.contains_key(slug) && needs.iter().all(|it| found.contains(it))
        {
            found.insert(slug.clone());
        }
    }
    found
}

/// In a valid plan, two tasks can write the same file only if one needs the other.
fn follows_in_the_same_files(plan: &Plan, later: &Task, earlier: &Task) -> bool {
    plan.all_needs(&later.slug).contains(&earlier.slug)
        && overlap(later.scope.writable(), earlier.scope.writable())
}

fn overlap<'a>(
    ours: impl IntoIterator<Item = &'a Pattern>,
    theirs: impl IntoIterator<Item = &'a Pattern>,
) -> bool {
    let theirs = Vec::from_iter(theirs);
    (ours.into_iter()).any(|own| theirs.iter().any(|it| it.overlap(own).is_some()))
}

fn unused_slug(project: &Project, plan: &Plan, fixes: &[Fix], failed: &Slug) -> Slug {
    let planned = plan.tasks.iter().map(|it| &it.slug);
    let slugs = planned.chain(fixes.iter().map(|it| &it.slug));
    let taken = BTreeSet::from_iter(slugs.map(Slug::promise_stem));
    let is_unused = |slug: &Slug| {
        !taken.contains(&slug.promise_stem()) && !project.files.record(slug).path().exists()
    };
    let stem = fix_stem(failed);
    let numbered = (2..=u32::MAX).map_while(|number| format!("{stem}-{number}").parse().ok());
    let found = std::iter::once(stem.clone())
        .chain(numbered)
        .find(is_unused);
    found.unwrap_or(stem)
}

/// Where several fixes would write the same tests, each gets a file of its own instead. Otherwise
/// one would have to need the other, and be held or blocked with it.
fn give_rooms(
    project: &Project,
    snapshot: &Snapshot,
    plan: &Plan,
    report: &QaReport,
    fixes: &mut [Fix],
) -> Result<()> {
    let tests = TestFiles::of(project, &snapshot.mission.config, &report.commit);
    let tree = base_tree(project, Some(project.base_tip(&snapshot.mission.base)?));
    let parse = |room: &str| Pattern::parse(room, &tree).ok();
    let wanted = Vec::from_iter(fixes.iter().map(|fix| {
        let room = tests.room_for(&fix.failed.scope);
        (fix.failed, room.as_deref().and_then(parse), room)
    }));
    for (fix, (_, whole, text)) in fixes.iter_mut().zip(&wanted) {
        let others = wanted.iter().filter(|it| it.0.slug != fix.failed.slug);
        let theirs = others.flat_map(|(task, room, _)| task.scope.writable().chain(room));
        let room = match text.as_deref().filter(|_| overlap(whole, theirs)) {
            Some(text) => parse(&tests.own_file(text, &fix.slug)),
            None => whole.clone(),
        };
        let is_beside = |it: &&Task| !fix.needs.contains(&&it.slug) && !fix.followers.contains(it);
        let beside = plan.tasks.iter().filter(is_beside);
        let closed = beside.flat_map(|it| it.scope.writable());
        let is_free = !overlap(&room, closed.chain(&fix.failed.scope.never));
        fix.room = room.filter(|_| is_free);
    }
    Ok(())
}

fn edit(plan: &Plan, fixes: &[Fix]) -> PlanEdit {
    let mut tasks = Vec::new();
    for fix in fixes {
        let mut draft = draft(fix);
        for other in fixes.iter().filter(|it| it.slug != fix.slug) {
            if follows_in_the_same_files(plan, fix.failed, other.failed) {
                draft.needs.push(other.slug.to_string());
            }
            if overlap(&other.room, fix.failed.scope.writable()) {
                (draft.scope.never).extend(other.room.as_ref().map(Pattern::to_string));
            }
        }
        tasks.push(draft);
    }
    for task in &plan.tasks {
        let ahead = fixes.iter().filter(|fix| fix.followers.contains(&task));
        let mut draft = TaskDraft::from(task);
        draft.needs.extend(ahead.map(|fix| fix.slug.to_string()));
        tasks.extend((draft.needs.len() > task.needs.len()).then_some(draft));
    }
    PlanEdit {
        tasks,
        ..PlanEdit::default()
    }
}

fn draft(fix: &Fix) -> TaskDraft {
    let mut goal = format!(
        "{} and add a test for each fault. If the cause lies in a file outside your scope, claim \
         that file.\n",
        fix_goal_opening(&fix.failed.slug)
    );
    for row in &fix.failures {
        goal += &format!("\nExpected: {}\nQA saw: {}\n", row.criterion, row.evidence);
    }
    let mut draft = TaskDraft {
        slug: fix.slug.to_string(),
        goal,
        acceptance: fix.failures.iter().map(|it| it.criterion.clone()).collect(),
        needs: fix.needs.iter().map(ToString::to_string).collect(),
        fixes_base: false,
        ..fix.failed.into()
    };
    (draft.scope.create).extend(fix.room.as_ref().map(Pattern::to_string));
    draft
}
