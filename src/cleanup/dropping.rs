//! Takes tasks out of the launched plan and the plan file, and puts them back.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::error::Problem;
use crate::plan::{PlanEdit, Slug, Source, Task, TaskDraft};
use crate::spec::{Inputs, plan_source};
use crate::state::{Dropping, Mission, Operation, Project};
use crate::store::{Lock, digest, rewrite};
use crate::text;

/// What dropping `slugs` would change. It refuses if that would leave a plan file that is not valid.
pub fn plan_drop(project: &Project, slugs: &BTreeSet<Slug>) -> Result<Dropping> {
    let mission = project.mission()?;
    let tasks = mission.plan.tasks.iter().cloned().enumerate();
    let mut rounds = mission.rounds.clone();
    rounds.retain(|slug, _| slugs.contains(&slug.task()));
    let mut file = None;
    // The file may be gone, or hold the next mission.
    if let Ok(before) = plan_source(project)
        && before.mission().is_ok_and(|it| it == mission.plan.mission)
    {
        let edit = PlanEdit {
            remove: slugs.iter().map(Slug::to_string).collect(),
            ..PlanEdit::default()
        };
        let after = Source::new(project.plan_file(), edit.apply(&before)?);
        Inputs::with_plan(project, &after)?;
        file = Some((before.text, after.text));
    }
    Ok(Dropping {
        mission: mission.layout.id.clone(),
        tasks: tasks
            .filter(|(_, task)| slugs.contains(&task.slug))
            .collect(),
        rounds,
        file,
    })
}

/// The tasks have been stopped. Run again after a kill, it carries on.
pub fn take_out(project: &Project, dropping: &Dropping, _held: &Lock) -> Result<()> {
    let files = &project.files;
    let is_begun = matches!(files.last_mission_operation()?, Some(Operation::Drop(last)) if last.tasks == dropping.tasks);
    if !is_begun {
        files.change_journal(|journal| journal.push(Operation::Drop(dropping.clone())))?;
    }
    if let Some((before, after)) = &dropping.file {
        write_plan(project, before, after)?;
    }
    let mut mission = (*project.mission()?).clone();
    for Task { slug, .. } in dropping
        .tasks
        .iter()
        .flat_map(|(_, task)| task.with_attempts())
    {
        mission.plan.tasks.retain(|task| task.slug != *slug);
        mission.rounds.remove(slug);
        mission.dropped.push(slug.clone());
    }
    files.mission().write(&mission)
}

/// They stay out of any earlier request to land.
pub(super) fn put_back(project: &Project, dropping: &Dropping) -> Result<String> {
    let mut mission = Mission::clone(&*project.mission()?);
    for (place, task) in &dropping.tasks {
        if let Some(need) = task
            .needs
            .iter()
            .find(|need| mission.plan.task(need).is_none())
        {
            let cause = format!("{} needs {need}, which has left the plan since", task.slug);
            return Err(Problem::refused(cause)
                .hint("add both to .swarm/plan.yaml, then: swarm launch")
                .into());
        }
        if mission.plan.task(&task.slug).is_none() {
            let tasks = &mut mission.plan.tasks;
            let after_needs = tasks
                .iter()
                .rposition(|it| task.needs.contains(&it.slug))
                .map_or(0, |it| it + 1);
            tasks.insert((*place).clamp(after_needs, tasks.len()), task.clone());
            mission.dropped.retain(|slug| slug.task() != task.slug);
        }
    }
    mission.rounds.extend(dropping.rounds.clone());
    if let Some((before, after)) = &dropping.file {
        let now = plan_source(project)?;
        let edit = PlanEdit {
            tasks: dropping
                .tasks
                .iter()
                .map(|(_, task)| TaskDraft::from(task))
                .collect(),
            ..PlanEdit::default()
        };
        let text = match now.text == *after || now.text == *before {
            true => before.clone(),
            false => edit.apply(&now)?,
        };
        Inputs::with_plan(project, &Source::new(project.plan_file(), &text))?;
        write_plan(project, &now.text, &text)?;
    }
    project.files.mission().write(&mission)?;
    let names = text::list(dropping.tasks.iter().map(|(_, task)| &task.slug), 10);
    Ok(format!(
        "Brought back {names}. To go on with what is unfinished: swarm launch"
    ))
}

/// A file that was as launched still is.
fn write_plan(project: &Project, old: &str, new: &str) -> Result<()> {
    let spent = project.files.spent_plan();
    if spent.read()? == Some(digest(old)?) {
        spent.write(&digest(new)?)?;
    }
    rewrite(
        &project.checkout()?.join(project.plan_file()),
        new.as_bytes(),
    )
}
