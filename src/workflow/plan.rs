//! `swarm plan`: has the planner revise the plan, and hands the result to a running swarm.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::planner::{self, Question};
use super::{Reporter, grants, launch, unlaunched};
use crate::coordinator::launch::Options;
use crate::error::{Problem, describe};
use crate::forge::IssueAddress;
use crate::merge::checks_that_cannot_start;
use crate::model::QUEUE;
use crate::plan::{Plan, Proposal, Revised, Source};
use crate::prompt::Templates;
use crate::spec::{Inputs, base_tree, detect_stack, load_config, plan_source};
use crate::state::{Project, Snapshot, State, TaskStatus};
use crate::store::rewrite;
use crate::text;
use crate::worktree::Worktree;

/// How long to wait for a removed task to save its work and end.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

/// The planner's answer, and the text of the plan that it was shown.
pub struct Answer {
    proposal: Proposal,
    seen: Source,
}

/// What an answer does to the plan file as it is at one moment.
pub struct Change {
    pub revised: Revised,
    pub before: Source,
    pub after: Source,
    pub inputs: Inputs,
    /// What the user should know before they agree.
    pub warnings: Vec<String>,
    /// The user's own edits since the launch, which a running swarm takes in as well.
    pub unlaunched: Vec<String>,
    /// Whether the running swarm lands its work by itself.
    pub is_landing_armed: bool,
}

/// What came of a change that the user has agreed to.
pub enum Applied {
    Written,
    /// It is written, and the running swarm has taken it in.
    Launched,
    /// Nothing is written, since the user has edited a file after they saw the change.
    Outdated,
}

/// Changes nothing.
pub async fn propose(
    project: &Project,
    instruction: &str,
    reporter: &dyn Reporter,
) -> Result<Answer> {
    let (root, seen) = (project.checkout()?, plan_source(project)?);
    let mission = seen.mission()?;
    let tree = base_tree(project, project.repo.resolve("HEAD")?);
    let config = load_config(root, &project.env, &tree)?;
    let templates = Templates::load(root)?;
    // The planner can correct a plan that is not valid, but nothing else that keeps it from loading.
    let plan = Plan::parse(&seen, &config, &tree);
    let mistakes = plan.as_ref().err();
    if mistakes.is_none() {
        Inputs::with_plan(project, &seen)?;
    }
    let tasks = launched(project, &mission)?.map_or_else(Vec::new, |it| it.tasks);
    let values = json!({
        "plan": seen.text.trim_start_matches('\u{feff}').trim_end(),
        "mistakes": mistakes.map(|problem| &problem.message),
        "tasks": Vec::from_iter(tasks.iter().map(|task| standing(project, task))),
        "instruction": instruction,
    });
    let general = planner::brief(
        root,
        &templates,
        &mission,
        &detect_stack(project, "".as_ref())?,
        &config,
        false,
    )?;
    let revision = templates.render("planner-revision.md", &values)?;
    let fix = format!("run it again, or edit {} yourself", project.plan_file());
    let brief = format!("{}\n\n{revision}", general.trim_end());
    let question = Question {
        fix: &fix,
        ..Question::for_a_plan(
            brief,
            "Study what the instruction concerns, and revise the plan.",
        )
    };
    let is_of_issues = |plan: &&Plan| {
        plan.requirements
            .iter()
            .any(|it| IssueAddress::of(&it.text).is_some())
    };
    let validate = |answer| {
        let proposal = Proposal::from_answer(answer)?;
        if let Some(plan) = plan.as_ref().ok().filter(is_of_issues) {
            grants::refuse_new_files(&proposal, (plan, instruction), &config, &tree)?;
        }
        let seen = seen.clone();
        let answer = Answer { proposal, seen };
        // A file that the user is in the middle of editing is not the agent's mistake.
        let Some(now) = plan_source(project).ok().filter(|it| it.mission().is_ok()) else {
            return Ok(answer);
        };
        match answer.change(project) {
            Err(error) if now != answer.seen => bail!(
                "{}\n\nThe user has edited the plan meanwhile, and those edits stay. It is now:\n\n{}",
                describe(&error),
                now.text
            ),
            checked => checked.map(|_| answer),
        }
    };
    planner::ask(project, &config, question, validate, reporter).await
}

/// The mission that was launched, unless the plan file has gone on to the next.
fn launched(project: &Project, mission: &str) -> Result<Option<Snapshot>> {
    Ok(Snapshot::read_if_any(project)?.filter(|last| {
        last.mission.plan.mission == mission
            || last.is_running()
            || last.tasks.iter().any(TaskStatus::has_unmerged_work)
    }))
}

fn takes_revisions(snapshot: &Snapshot) -> bool {
    snapshot.is_running() && !snapshot.mission.stopped
}

/// The queue would find such a check only once the plan is launched, and would then halt all tasks.
fn refuse_checks_that_cannot_start(project: &Project, inputs: &Inputs) -> Result<()> {
    let resources = project.resources(QUEUE, |_| {})?;
    let mut worktree = Worktree::new(project, &resources)?;
    // A program of the launched plan may be gone for a moment, while the queue runs from scratch.
    let known = checks_that_cannot_start(&worktree, &worktree.revision.plan)?;
    Rc::make_mut(&mut worktree.revision).config = inputs.config.clone();
    let mut problems = checks_that_cannot_start(&worktree, &inputs.plan)?.into_iter();
    let new = problems.find(|it| known.iter().all(|known| known.message != it.message));
    new.map_or(Ok(()), |problem| Err(problem.into()))
}

fn standing(project: &Project, task: &TaskStatus) -> Value {
    json!({
        "slug": task.slug,
        "state": task.state,
        "reason": task.reason.as_ref().map(|reason| text::one_line(reason, 1000)),
        "branch": task.has_unmerged_work().then(|| project.files.name().branch(&task.slug)),
    })
}

impl Answer {
    /// Reads the plan file and the mission afresh, and changes neither.
    pub fn change(&self, project: &Project) -> Result<Change> {
        let before = plan_source(project)?;
        let mut revised = self.proposal.revise(&self.seen, &before)?;
        let snapshot = launched(project, &before.mission()?)?;
        let mut warnings = Vec::new();
        for task in snapshot.iter().flat_map(|it| &it.tasks) {
            let slug = task.slug.to_string();
            if task.state == State::Merged && revised.changed.contains(&slug) {
                let problem =
                    Problem::refused(format!("{slug} is merged, so it cannot be changed"));
                return Err(problem
                    .hint("Leave it unchanged, and add a task for the new work.")
                    .into());
            }
            if !revised.edit.remove.contains(&slug) {
                continue;
            }
            if task.state == State::Merged {
                revised.edit.remove.retain(|other| *other != slug);
                warnings.push(format!("{slug} is merged, so it stays in the plan"));
            } else if task.has_unmerged_work() {
                let (state, branch) = (task.state, project.files.name().branch(&task.slug));
                warnings.push(format!(
                    "{slug} is {state}, and this removes it: its work will stay on {branch}, and will not be merged"
                ));
            }
        }
        warnings.extend(revised.overruled.iter().map(|name| {
            format!("you have edited {name} meanwhile, and your edit stands against the planner's")
        }));
        let after = Source::new(project.plan_file(), revised.edit.apply(&before)?);
        let (inputs, mut unlaunched) = (Inputs::with_plan(project, &after)?, Vec::new());
        let running = snapshot.filter(takes_revisions);
        if let Some(running) = &running {
            refuse_checks_that_cannot_start(project, &inputs)?;
            // In a file that was not valid, the user's edits cannot be told from the planner's.
            let written = Inputs::with_plan(project, &before);
            let written = &written.as_ref().unwrap_or(&inputs).plan;
            unlaunched = unlaunched::edits(project, &running.mission, written, &inputs)?;
        }
        Ok(Change {
            is_landing_armed: running.is_some_and(|it| it.is_landing_armed()),
            unlaunched,
            inputs,
            revised,
            before,
            after,
            warnings,
        })
    }

    /// Writes the plan file, if the change is still the one that was `shown`.
    pub async fn apply(
        &self,
        project: &Project,
        shown: &Change,
        patience: Duration,
        reporter: &dyn Reporter,
    ) -> Result<Applied> {
        // A running swarm edits the plan under this lock too.
        let lock = project.files.command_lock().take()?;
        let change = self.change(project)?;
        if change.after != shown.after || change.unlaunched != shown.unlaunched {
            return Ok(Applied::Outdated);
        }
        let Change { after, inputs, .. } = change;
        rewrite(
            &project.checkout()?.join(project.plan_file()),
            after.text.as_bytes(),
        )?;
        let snapshot = Snapshot::read_if_any(project)?;
        drop(lock);
        let Some(before) = snapshot.filter(takes_revisions) else {
            return Ok(Applied::Written);
        };
        reporter.note(&format!("wrote {}", project.plan_file()));
        let options = Options {
            is_revision: true,
            ..Options::default()
        };
        let now = launch::hand_over(project, inputs, options, patience, reporter).await?;
        let workers = before.mission.plan.with_attempts().map(|task| &task.slug);
        for slug in workers.filter(|slug| now.mission.plan.task(slug).is_none()) {
            project.files.inbox(slug).wake_pipe.wake();
            let lock = project.files.task_lock(slug.as_str());
            if lock.take_within(TIME_TO_STOP)?.is_none() {
                reporter.warn(&format!("{slug} has not stopped yet"));
            }
        }
        Ok(Applied::Launched)
    }
}
