//! Holds the planner's answer for a stuck task to what it may change while nobody is there.
//!
//! It may rewrite the task, split it or add one before it. The task's criteria, its check, its
//! `never` and its need of a test all outlast that. Of other tasks, only `needs` change.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::model::Revision;
use crate::plan::{
    Plan, PlanEdit, Proposal, Slug, Task, TaskDraft, Tree, strict_object, task_schema,
};
use crate::text;

/// The most tasks that take the place of one.
const MOST_TASKS: usize = 5;

pub struct NewPlan {
    /// `None` if the planner gives up.
    pub edit: Option<PlanEdit>,
    /// What changes and why, or what the user must decide.
    pub account: String,
}

pub struct StuckTask<'a> {
    pub task: &'a Task,
    pub revision: &'a Revision,
    pub tree: &'a dyn Tree,
    /// Whether a path is protected, and the task's scope does not name it.
    pub is_protected: &'a dyn Fn(&str) -> bool,
    /// Whether a task of the plan can still be finished without the user.
    pub can_be_needed: &'a dyn Fn(&Slug) -> bool,
    /// Whether a slug that is not in the plan has a branch or a record.
    pub is_taken: &'a dyn Fn(&Slug) -> bool,
}

impl NewPlan {
    pub fn schema() -> Value {
        strict_object(json!({
            "reason": {
                "type": "string",
                "description": "For the user: why the task was stuck, and how your plan helps. If \
                    you give up, what the user must decide.",
            },
            "tasks": {
                "type": "array",
                "items": task_schema(),
                "description": "The tasks that take the stuck task's place. Empty to give up.",
            },
        }))
    }
}

impl StuckTask<'_> {
    /// The error tells the planner what to correct.
    pub fn new_plan(&self, answer: Value) -> Result<NewPlan> {
        let (stuck, plan) = (self.task, &self.revision.plan);
        let reason = answer["reason"]
            .as_str()
            .unwrap_or_default()
            .trim()
            .to_owned();
        let Proposal {
            mut tasks,
            questions,
            ..
        } = Proposal::from_answer(answer)?;
        let reason = [vec![reason], questions.unwrap_or_default()]
            .concat()
            .join(" ")
            .trim()
            .to_owned();
        if tasks.is_empty() {
            ensure!(
                !reason.is_empty(),
                "to give up, say in `reason` what the user must decide"
            );
            let account = format!("the planner gives up: {reason}");
            return Ok(NewPlan {
                edit: None,
                account,
            });
        }
        // Other tasks stay as they are, whatever the answer makes of them.
        tasks.retain(|it| it.slug == stuck.slug.as_str() || plan.find(&it.slug).is_err());
        ensure!(
            !tasks.is_empty(),
            "other tasks stay as they are: give those that take the place of {}",
            stuck.slug
        );
        ensure!(tasks.len() <= MOST_TASKS, "give at most {MOST_TASKS} tasks");
        self.carry_over(&mut tasks);
        self.require_promises(&tasks)?;
        let edit = self.edit(tasks);
        let new = plan.with_edit(&edit, &self.revision.config, self.tree)?;
        self.require_bounds(&new)?;
        let change = self.describe(&new)?;
        Ok(NewPlan {
            edit: Some(edit),
            account: format!("{change}. {reason}").trim_end().into(),
        })
    }

    /// Fills in what is not the planner's to choose.
    fn carry_over(&self, tasks: &mut [TaskDraft]) {
        let stuck = TaskDraft::from(self.task);
        let is_kept = |it: &TaskDraft| holds(it, &stuck.goal);
        if stuck.acceptance.is_empty() && !tasks.iter().any(is_kept) {
            // The goal was the only criterion, and only a task with all of the work can meet it.
            let is_needed =
                |it: &TaskDraft| tasks.iter().any(|other| other.needs.contains(&it.slug));
            let slugs = Vec::from_iter(tasks.iter().map(|it| it.slug.clone()));
            let last = tasks.iter().rposition(|it| !is_needed(it));
            if let Some(last) = last.and_then(|place| tasks.get_mut(place)) {
                if last.acceptance.is_empty() {
                    last.acceptance.push(last.goal.clone());
                }
                last.acceptance.push(stuck.goal.clone());
                let others = Vec::from_iter(slugs.into_iter().filter(|it| *it != last.slug));
                add_missing(&mut last.needs, &others);
            }
        }
        for task in tasks {
            (task.agent, task.model) = (stuck.agent.clone(), stuck.model.clone());
            task.fixes_base = stuck.fixes_base && task.slug == stuck.slug;
            add_missing(&mut task.needs, &stuck.needs);
            add_missing(&mut task.scope.never, &stuck.scope.never);
            if self.task.new_tests {
                task.new_tests = Some(true);
            }
        }
    }

    fn require_promises(&self, tasks: &[TaskDraft]) -> Result<()> {
        let Task { slug, check, .. } = self.task;
        let criteria = self.task.criteria().iter();
        if let Some(lost) = criteria
            .clone()
            .find(|it| !tasks.iter().any(|task| holds(task, it)))
        {
            bail!(
                "each criterion of {slug} must stay, word for word, under `acceptance` of one of \
                 your tasks. This one is missing: {lost}"
            );
        }
        if let Some(check) = check {
            let has_it = |it: &TaskDraft| it.check.as_deref().map(str::trim) == Some(check.trim());
            ensure!(
                tasks.iter().any(has_it),
                "one of your tasks must keep the check of {slug}, word for word: {check}"
            );
        }
        let is_kept = tasks.iter().any(|it| it.slug == slug.as_str());
        ensure!(
            is_kept || !self.task.fixes_base,
            "{slug} fixes the base, so it runs first and cannot be split"
        );
        Ok(())
    }

    /// What needed the stuck task comes to need all that take its place.
    fn edit(&self, mut tasks: Vec<TaskDraft>) -> PlanEdit {
        let stuck = &self.task.slug;
        let slugs = Vec::from_iter(tasks.iter().map(|it| it.slug.clone()));
        let is_kept = slugs.iter().any(|it| it == stuck.as_str());
        let is_needed = |slug: &&String| tasks.iter().any(|it| it.needs.contains(slug));
        let last = Vec::from_iter(slugs.iter().filter(|it| !is_needed(it)).cloned());
        let plan = &self.revision.plan;
        for other in plan.tasks.iter().filter(|it| it.needs.contains(stuck)) {
            let mut draft = TaskDraft::from(other);
            draft.needs.retain(|need| is_kept || need != stuck.as_str());
            add_missing(&mut draft.needs, &last);
            tasks.extend((draft != other.into()).then_some(draft));
        }
        PlanEdit {
            remove: Vec::from_iter((!is_kept).then(|| stuck.to_string())),
            tasks,
            ..PlanEdit::default()
        }
    }

    /// The tasks of `new` that take the stuck one's place.
    fn heirs<'p>(&self, new: &'p Plan) -> impl Iterator<Item = &'p Task> {
        let is_other =
            |slug: &Slug| *slug != self.task.slug && self.revision.plan.task(slug).is_some();
        new.tasks.iter().filter(move |it| !is_other(&it.slug))
    }

    fn require_bounds(&self, new: &Plan) -> Result<()> {
        let (stuck, plan) = (self.task, &self.revision.plan);
        for Task {
            slug, scope, needs, ..
        } in self.heirs(new)
        {
            ensure!(
                *slug == stuck.slug || !(self.is_taken)(slug),
                "the slug {slug} has been used before: choose another"
            );
            let mut named = scope.writable().flat_map(|pattern| pattern.named_files());
            if let Some(path) = named.find(|path| (self.is_protected)(path)) {
                bail!("{path} is protected: only the user can open it to a task");
            }
            let is_new = |it: &&Slug| **it != stuck.slug && !stuck.needs.contains(it);
            let mut others = needs
                .iter()
                .filter(is_new)
                .filter(|it| plan.task(it).is_some());
            if let Some(need) = others.find(|it| !(self.can_be_needed)(it)) {
                bail!("{slug} cannot need {need}, which will not be finished without the user");
            }
        }
        Ok(())
    }

    /// Such as "split into a and b".
    fn describe(&self, new: &Plan) -> Result<String> {
        let stuck = self.task;
        let added = self.heirs(new).map(|it| &it.slug);
        let added = text::list(added.filter(|it| **it != stuck.slug), MOST_TASKS);
        let Some(kept) = new.task(&stuck.slug) else {
            return Ok(format!("replaced by {added}"));
        };
        let is_new = |it: &&_| !stuck.scope.writable().any(|old| old == *it);
        let widened = text::list(kept.scope.writable().filter(is_new), 10);
        let is_rewritten = (&kept.goal, &kept.acceptance, &kept.check)
            != (&stuck.goal, &stuck.acceptance, &stuck.check);
        let changes = [
            (!added.is_empty()).then(|| format!("added {added}")),
            (!widened.is_empty()).then(|| format!("may now write {widened}")),
            (kept.needs != stuck.needs)
                .then(|| format!("now needs {}", text::list(&kept.needs, 10))),
            is_rewritten.then(|| "its spec is rewritten".into()),
        ];
        let changes = Vec::from_iter(changes.into_iter().flatten());
        ensure!(
            !changes.is_empty(),
            "that is the plan which has failed: change what stood in the way, or give up"
        );
        Ok(changes.join("; "))
    }
}

/// Whether the task answers for this criterion.
fn holds(task: &TaskDraft, criterion: &str) -> bool {
    let criteria = match task.acceptance.as_slice() {
        [] => std::slice::from_ref(&task.goal),
        listed => listed,
    };
    criteria.iter().any(|it| it.trim() == criterion.trim())
}

fn add_missing(list: &mut Vec<String>, wanted: &[String]) {
    let missing = Vec::from_iter(wanted.iter().filter(|it| !list.contains(it)).cloned());
    list.extend(missing);
}
