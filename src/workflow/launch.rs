//! `swarm launch`: from the plan file to the first workers at work.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Reporter;
use crate::agent::Agent;
use crate::coordinator::launch::{self, Landing, Options, Remarks};
use crate::coordinator::neighbours;
use crate::error::{Problem, describe};
use crate::forge::Remotes;
use crate::merge::Forge;
use crate::model::{Event, Phase, QUEUE};
use crate::plan::{Config, ScopeDraft, TaskDraft};
use crate::process::Capacity;
use crate::qa::Browser;
use crate::runner;
use crate::spec::{self, Inputs};
use crate::state::{Project, Snapshot, State, TaskStatus};
use crate::text;

/// Until the first supervisor runs, it is up to `launch` to replace a coordinator.
const COORDINATOR_DEATHS: u32 = 3;

/// How often the check on the base is looked at, since its progress rings no bell.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

const FIX_BASE: &str = "fix-base";

#[derive(Default)]
pub struct Launch<'a> {
    /// The tasks that the user named. Without any, all are launched.
    pub only: &'a [String],
    pub fix_base: bool,
    pub landing: Landing,
    pub with_qa: bool,
}

/// Returns once the first workers are running, or after `patience`.
pub async fn start(
    project: &Project,
    args: &Launch<'_>,
    patience: Duration,
    reporter: &dyn Reporter,
) -> Result<Snapshot> {
    let mut inputs = Inputs::load(project)?;
    super::init::Trial::remove_leftovers(project).await?;
    let slugs = args.only.iter();
    let slugs = slugs.map(|name| Ok(inputs.plan.find(name)?.slug.clone()));
    let options = Options {
        only: slugs.collect::<Result<_>>()?,
        landing: args.landing,
        with_qa: args.with_qa,
        is_revision: false,
    };
    if args.fix_base && !inputs.plan.tasks.iter().any(|task| task.fixes_base) {
        inputs = Inputs::add_tasks(project, &[base_fixer(&inputs.base)])?;
        reporter.note(&format!(
            "added the task {FIX_BASE} to {}; every other task needs it",
            project.plan_file()
        ));
    }
    catch_up_with_the_remote(project, &mut inputs, args.landing, reporter)?;
    if let Some(warning) = lack_of_a_browser(project, &inputs.config, args.with_qa) {
        reporter.warn(&warning);
    }
    hand_over(project, inputs, options, patience, reporter).await
}

/// Work for pull requests starts from the remote's base, as it is now.
fn catch_up_with_the_remote(
    project: &Project,
    inputs: &mut Inputs,
    landing: Landing,
    reporter: &dyn Reporter,
) -> Result<()> {
    let Landing::ByPullRequest(_) = landing else {
        if project.repo.tip(&inputs.base)?.is_none()
            && let Err(error) = Remotes::fetch_base(&project.git, &project.repo, &inputs.base)
        {
            reporter.warn(&format!("{} may be out of date: {error:#}", inputs.base));
        }
        return Ok(());
    };
    reporter.glimpse("asking GitHub");
    let forge = Forge::find(project, &inputs.base)?;
    forge.prepare(project)?;
    let local = std::mem::replace(&mut inputs.base, forge.remotes.base());
    let tips = Vec::from_iter(project.repo.tip(&local)?);
    if let own @ 1.. = project
        .repo
        .commits_since(&project.base_tip(&inputs.base)?, &tips)?
        .len()
    {
        let (commits, base) = (text::count(own, "commit"), &inputs.base);
        reporter.warn(&format!(
            "{local} has {commits} that {base} lacks, and the workers start from {base}"
        ));
    }
    Ok(())
}

/// Like [`start`], for inputs that have been read.
pub(super) async fn hand_over(
    project: &Project,
    inputs: Inputs,
    options: Options,
    patience: Duration,
    reporter: &dyn Reporter,
) -> Result<Snapshot> {
    let briefs = spec::render(project, &inputs, None)?.briefs;
    let say = |remarks: &Remarks| report_remarks(remarks, reporter);
    let before = launch::launch(project, inputs, &briefs, &options, say).await?;
    let snapshot = await_first_workers(project, &before, patience, reporter).await?;
    let Some(check) = snapshot.base_check() else {
        return Ok(snapshot);
    };
    if let Some(failure) = &check.failure {
        let (cause, fix) = failure
            .rsplit_once('\n')
            .unwrap_or((failure, "swarm launch"));
        let problem = match snapshot.ledger.plan_is_at_fault {
            true => Problem::invalid(cause),
            false => Problem::refused(cause),
        };
        return Err(problem.hint(fix).into());
    }
    let warnings = snapshot.ledger.launch_warnings.iter();
    warnings.for_each(|warning| reporter.warn(warning));
    Ok(snapshot)
}

pub fn report_remarks(Remarks { notes, warnings }: &Remarks, reporter: &dyn Reporter) {
    notes.iter().for_each(|note| reporter.note(note));
    warnings.iter().for_each(|warning| reporter.warn(warning));
}

fn lack_of_a_browser(project: &Project, config: &Config, with_qa: bool) -> Option<String> {
    let agent = Agent::named(&config.agent, &config.agents).ok()?;
    ((config.qa || with_qa) && config.serve.is_some() && agent.takes_mcp()).then_some(())?;
    config.runner.is_none().then_some(())?;
    let problem = Browser::find(&project.env, project.checkout().ok()?, config.fence).err()?;
    Some(format!(
        "QA will have no browser, and what it cannot try does not pass: {}",
        describe(&problem.into())
    ))
}

fn base_fixer(base: &str) -> TaskDraft {
    TaskDraft {
        slug: FIX_BASE.into(),
        goal: format!(
            "The project's check passes on {base}. Fix the causes with the smallest changes that are \
             right, and leave the rest of the mission to the other tasks."
        ),
        scope: ScopeDraft {
            modify: vec!["**".into()],
            ..ScopeDraft::default()
        },
        acceptance: vec!["No test is deleted, skipped or loosened".into()],
        fixes_base: true,
        ..TaskDraft::default()
    }
}

/// The coordinator does the work, so leaving early, or Ctrl-C, stops nothing.
async fn await_first_workers(
    project: &Project,
    before: &Snapshot,
    patience: Duration,
    reporter: &dyn Reporter,
) -> Result<Snapshot> {
    let (due, wanted) = first_workers(before, neighbours::workers(project));
    let latest_of = |name: &str| {
        let event = project.files.milestones(name).tail(4096).ok()?.pop();
        event.filter(|event| event.at > before.at)
    };
    let (started, mut deaths) = (Instant::now(), 0);
    let mut setup: Option<Event> = None;
    let mut wake_pipe = project.files.launch_pipe().listen();
    loop {
        let snapshot = Snapshot::read(project)?;
        let (begun, to_come): (Vec<&TaskStatus>, Vec<_>) =
            due.iter().partition(|was| has_begun(was, &snapshot));
        match snapshot.base_check() {
            None if !snapshot.is_running() && !snapshot.mission.stopped => {
                deaths += 1;
                let log = project.files.background_log();
                anyhow::ensure!(
                    deaths < COORDINATOR_DEATHS,
                    "the coordinator keeps dying; see {}",
                    log.display()
                );
                runner::ensure_coordinator(project)?;
            }
            _ if !snapshot.is_running() => return Ok(snapshot),
            Some(check) if check.failure.is_some() || begun.len() >= wanted => return Ok(snapshot),
            Some(_) => {
                // Only `setup` can take long enough to need explaining.
                let tasks = to_come.iter().take(wanted);
                let mut steps = tasks.filter_map(|task| latest_of(task.slug.as_str()));
                setup = setup.or_else(|| steps.find(|step| step.text.starts_with("setup")));
                let why = setup.as_ref().map(|step| format!(": {}", step.text));
                let workers = text::count(wanted, "worker");
                reporter.step(&format!("starting {workers}{}", why.unwrap_or_default()));
            }
            None => {
                if let Some(event) = latest_of(QUEUE) {
                    reporter.event(&format!("on {}", snapshot.mission.base), &event);
                }
            }
        }
        if started.elapsed() > patience {
            reporter.note("this takes a while, and goes on in the background");
            return Ok(snapshot);
        }
        wake_pipe.wait(LOOK_AGAIN).await;
    }
}

/// The tasks that could start now, and how many of them there is room for.
fn first_workers(before: &Snapshot, elsewhere: usize) -> (Vec<&TaskStatus>, usize) {
    let mission = &before.mission;
    let tasks = before.statuses().filter(|task| task.awaits.is_none());
    let tasks =
        Vec::from_iter(tasks.filter(|task| !before.is_past_attempt(&task.slug))).into_iter();
    let is_due = |task: &&TaskStatus| match task.state {
        State::Pending => task.needs_met && mission.rounds.contains_key(&task.slug),
        state => state == State::Stalled,
    };
    let due: Vec<_> = tasks.clone().filter(is_due).collect();
    let running = tasks.filter(|task| task.state == State::Working).count();
    let room = mission
        .config
        .limits
        .parallel
        .saturating_sub(running + elsewhere);
    let wanted = due.len().min(room).min(Capacity::now().workers().max(1));
    (due, wanted)
}

/// Whether the task has got past its preparations since it `was` as it was, or is not going to.
fn has_begun(was: &TaskStatus, now: &Snapshot) -> bool {
    now.task(&was.slug).is_none_or(|task| {
        let is_new =
            task.record.starts > was.record.starts && task.record.phase != Phase::Preparing;
        let waits = task.state == State::Paused || task.record.delay.is_some();
        is_new || waits || task.state.is_dead_end()
    })
}
