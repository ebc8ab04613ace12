//! Freezes the plan and the config, and hands them to a coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::civil::Time;
use jiff::{Timestamp, ZonedDateTime};

use super::gaps;
pub use super::preflight::Remarks;
use super::preflight::{check_machine, check_names, remark_on_landing, remark_on_plan};
use super::probes::{Findings, probe_agents};
use super::stop::end_session;
use crate::attempt::Order;
use crate::cleanup;
use crate::error::Problem;
use crate::gate::Rules;
use crate::model::{Brief, Phase, Revision, Verdict};
use crate::plan::{Plan, Runner, Slug, Task};
use crate::runner;
use crate::secrets::CopiedFile;
use crate::spec::Inputs;
use crate::state::{Grouping, Mission, Project, Snapshot, State, is_undecided};
use crate::store::{make_private_dir, optional};
use crate::text;
use crate::worktree::Copies;

#[derive(Debug, Default)]
pub struct Options {
    /// With what they need. Empty means all.
    pub only: Vec<Slug>,
    pub landing: Landing,
    /// QA and rounds of fixes, whatever the config says.
    pub with_qa: bool,
    /// Only the plan changes. No deadline, cap or task gets fresh limits.
    pub is_revision: bool,
}

/// What a launch asks about landing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Landing {
    /// Nothing. An earlier request stands while its run lasts, for the tasks of this launch.
    #[default]
    Unasked,
    /// The swarm is to land this launch's tasks at the end.
    AtEnd,
    /// The caller waits, and lands them itself.
    ByCaller,
    /// The swarm is to open pull requests as the tasks are proven.
    ByPullRequest(Grouping),
}

/// Starts the mission, or resumes it with fresh limits. `say` is called before any agent starts.
/// Returns where the tasks stood just before the coordinator heard of them.
pub async fn launch(
    project: &Project,
    inputs: Inputs,
    briefs: &BTreeMap<Slug, Brief>,
    options: &Options,
    say: impl FnOnce(&Remarks),
) -> Result<Snapshot> {
    let files = &project.files;
    let findings = probe_beside_a_running_mission(project, &inputs, briefs, options).await?;
    let command_lock = files.command_lock().take()?;
    // A running swarm may have changed the plan since it was read, and that must not be undone.
    inputs.require_unchanged(project)?;
    // This takes as long as all that follows.
    let git = project.git.clone();
    let dirt = std::thread::Builder::new().spawn(move || git.status())?;
    let (continued, replaced) = match Snapshot::read_if_any(project)? {
        Some(last) if is_another_mission(&last, &inputs.plan, options)? => (None, Some(last)),
        earlier => (earlier, None),
    };
    let findings = findings.filter(|_| continued.is_some());
    let mut remarks = Remarks::default();
    let mut mission = freeze(project, &inputs, options, continued.as_ref(), &mut remarks)?;
    let is_merged = |slug| {
        continued
            .as_ref()
            .is_some_and(|earlier| earlier.ledger.merged.contains_key(slug))
    };
    let tasks = mission
        .plan
        .tasks
        .iter()
        .filter(|task| mission.rounds.contains_key(&task.slug));
    let tasks: Vec<_> = tasks.filter(|task| !is_merged(&task.slug)).collect();
    let workers = Vec::from_iter(tasks.iter().flat_map(|task| task.with_attempts()));
    check_machine(project, &mission, &workers, &mut remarks)?;
    let dirt = dirt.join().ok().context("cannot look at the checkout")??;
    // `swarm plan` has shown these before it asked.
    if !options.is_revision {
        (remarks.warnings).extend(gaps::find(project, &mission, &tasks, &dirt)?);
    }
    if replaced.is_some() {
        remarks
            .notes
            .extend(cleanup::retire(project, &command_lock).await?);
        end_session(project)?;
    }
    check_names(project, &mission, &workers)?;
    remark_on_plan(project, &mission, &tasks, &mut remarks);
    (remarks.warnings).extend(super::neighbours::overlaps(project, &mission, &tasks));
    remark_on_landing(&mission, &tasks, options.landing, &mut remarks);
    (remarks.warnings).extend(findings.iter().flat_map(Findings::warnings));
    say(&remarks);

    mission.layout.exe = pin_binaries(
        project,
        continued.as_ref().is_some_and(Snapshot::is_running),
    )?;
    let changed = match &continued {
        Some(earlier) => changed_tasks(project, earlier, &mission, briefs)?,
        None => Vec::new(),
    };
    for (slug, brief) in briefs {
        let status = continued.as_ref().and_then(|earlier| earlier.task(slug));
        let stays_stopped =
            options.is_revision && status.is_some_and(|it| it.state == State::Stopped);
        store_brief(project, slug, brief, changed.contains(slug), stays_stopped)?;
    }
    if let Some(findings) = findings {
        findings.store(project, &mission)?;
        mission.has_tested_agents = true;
    }
    files.spent_plan().write(&inputs.digest)?;
    files.env().write(&project.env)?;
    files.mission().write(&mission)?;
    let before = Snapshot::read(project)?;
    runner::ensure_coordinator(project)?;
    Ok(before)
}

/// What a launch of `inputs` would say, or refuse, about the files that the plan names.
pub fn foresee_gaps(project: &Project, inputs: &Inputs) -> Result<Vec<String>> {
    // An orphan branch has no commit to compare with.
    if project.repo.base(&inputs.base)?.is_none() {
        return Ok(Vec::new());
    }
    let earlier = project.mission_if_any()?;
    let merged = project.files.ledger().read_or_default()?.merged;
    let is_merged = |task: &&Task| {
        let was = earlier.as_ref().and_then(|it| it.plan.task(&task.slug));
        merged.contains_key(&task.slug) && was.is_some_and(|was| was.goal == task.goal)
    };
    let tasks = Vec::from_iter(inputs.plan.tasks.iter().filter(|task| !is_merged(task)));
    let revision = revise(project, inputs, None)?;
    gaps::find(project, &revision, &tasks, &project.git.status()?)
}

/// A running mission takes in a launch the moment that it is stored, so a refusal has to come before
/// that. Any other launch is quicker if the coordinator probes while it checks the base.
async fn probe_beside_a_running_mission(
    project: &Project,
    inputs: &Inputs,
    briefs: &BTreeMap<Slug, Brief>,
    options: &Options,
) -> Result<Option<Findings>> {
    let Some(earlier) = Snapshot::read_if_any(project)?.filter(Snapshot::is_running) else {
        return Ok(None);
    };
    // A plan that is going to be refused is worth no request.
    is_another_mission(&earlier, &inputs.plan, options)?;
    let mission = freeze(
        project,
        inputs,
        options,
        Some(&earlier),
        &mut Remarks::default(),
    )?;
    let changed = changed_tasks(project, &earlier, &mission, briefs)?;
    Ok(Some(
        probe_agents(project, &mission, &earlier, &changed).await?,
    ))
}

/// Whether `plan` follows the earlier mission, as opposed to editing it.
fn is_another_mission(earlier: &Snapshot, plan: &Plan, options: &Options) -> Result<bool> {
    let old = &earlier.mission.plan;
    let unmerged: Vec<_> = earlier
        .statuses()
        .filter(|task| task.has_unmerged_work())
        .filter(|task| !earlier.ledger.merged.contains_key(&task.slug.task()))
        .collect();
    let is_redefined = |task: &Task| {
        earlier.ledger.merged.contains_key(&task.slug)
            && old
                .task(&task.slug)
                .is_some_and(|was| was.goal != task.goal)
    };
    let has_same_tasks = old
        .tasks
        .iter()
        .all(|was| plan.task(&was.slug).is_some_and(|now| now.goal == was.goal));
    let is_reworded = has_same_tasks && !earlier.is_merged();
    let is_new = old.mission != plan.mission && !is_reworded || plan.tasks.iter().any(is_redefined);
    if is_new && unmerged.is_empty() && !earlier.is_running() {
        return Ok(true);
    }
    // Under a new mission and with a new goal, the same slug names another task.
    let is_kept = |slug| match (old.task(slug), plan.task(slug)) {
        (Some(was), Some(now)) => old.mission == plan.mission || was.goal == now.goal,
        _ => false,
    };
    let dropped = unmerged.iter().filter(|task| !is_kept(&task.slug));
    let at_risk = text::list(
        dropped
            // A revision may take out a task that is at work. Its supervisor then stops it.
            .filter(|task| is_new || task.pid.is_some() && !options.is_revision)
            .map(|task| &task.slug),
        10,
    );
    if !at_risk.is_empty() {
        let cause = format!("the plan no longer holds {at_risk}, whose work is not merged");
        let fix =
            "finish with `swarm merge`, or save that work and set it aside: swarm clean --all";
        return Err(Problem::refused(cause).hint(fix).into());
    }
    if let Some(task) = plan.tasks.iter().find(|task| is_redefined(task)) {
        let cause = format!(
            "{} is merged already, so a new goal for it would never be worked on",
            task.slug
        );
        return Err(Problem::invalid(cause)
            .hint("give the new work a slug of its own in .swarm/plan.yaml")
            .into());
    }
    Ok(false)
}

/// If the task `is_changed`, its worker is told so, with the lines that are new in its spec.
fn store_brief(
    project: &Project,
    slug: &Slug,
    brief: &Brief,
    is_changed: bool,
    stays_stopped: bool,
) -> Result<()> {
    if is_changed {
        let stored = project.files.brief(slug).read_or_default()?;
        let old = BTreeSet::from_iter(stored.spec.lines());
        let new = Vec::from_iter(brief.spec.lines().filter(|line| !old.contains(line)));
        let mut news = "I have changed your task. Read it again in .swarm/brief/PROMPT.md, and \
            bring your work in line with it."
            .to_owned();
        if !new.is_empty() {
            news += &format!(
                "\nThese lines are new:\n{}",
                text::head(&new.join("\n"), 2000)
            );
        }
        // The worker must find the new spec. A launch that dies before the message is posted finds
        // the change again, by the old digest.
        let edits = stored.edits.clone();
        project.files.store_brief(
            slug,
            &Brief {
                edits,
                ..brief.clone()
            },
        )?;
        if stays_stopped {
            // In the inbox, the message would start the task.
            let _idle = project.files.task_lock(slug.as_str()).take()?;
            let mut record = project.files.record(slug).read_or_default()?;
            record.take_message(news);
            project.files.record(slug).write(&record)?;
        } else {
            project.files.inbox(slug).post(&Order::Message(news))?;
        }
    }
    project.files.store_brief(slug, brief)
}

/// A promise or a verdict speaks only for the task as it was. A message takes it back to work.
fn changed_tasks(
    project: &Project,
    earlier: &Snapshot,
    mission: &Mission,
    briefs: &BTreeMap<Slug, Brief>,
) -> Result<Vec<Slug>> {
    let mut changed = Vec::new();
    for (was, status) in earlier.workers() {
        let differs = |now: &Task| now.goal != was.goal || now.acceptance != was.acceptance;
        if status.record.turns == 0
            || status.state == State::Merged
            || earlier.is_past_attempt(&was.slug)
        {
            continue;
        }
        let oversteps = match status.record.verdict() {
            Some(verdict) => {
                outgrows_scope(project, &was.slug, &earlier.mission, mission, verdict)?
            }
            None => false,
        };
        let edits = project
            .files
            .brief(&was.slug)
            .read()?
            .and_then(|old| old.edits);
        let is_edited =
            (briefs.get(&was.slug)).is_some_and(|new| edits.is_some() && new.edits != edits);
        if oversteps || is_edited || mission.plan.task(&was.slug).is_some_and(differs) {
            changed.push(was.slug.clone());
        }
    }
    Ok(changed)
}

fn freeze(
    project: &Project,
    inputs: &Inputs,
    options: &Options,
    earlier: Option<&Snapshot>,
    remarks: &mut Remarks,
) -> Result<Mission> {
    let old = earlier.map(|earlier| &*earlier.mission);
    let mut revision = revise(project, inputs, old)?;
    if let Some(Runner::Kubernetes(cluster)) = &mut revision.config.runner {
        let earlier = old.filter(|_| options.is_revision);
        if let Some(Runner::Kubernetes(pinned)) = earlier.and_then(|it| it.config.runner.clone()) {
            // The user may have moved on to another context since the launch.
            cluster.context = cluster.context.take().or(pinned.context);
            cluster.namespace = cluster.namespace.take().or(pinned.namespace);
        }
        crate::site::pin(cluster, &project.env, &revision.layout.checkout)?;
    }
    let Revision {
        plan,
        config,
        launch,
        ..
    } = &revision;
    let revised = old.filter(|_| options.is_revision);
    if revised.is_some_and(|old| old.stopped) {
        return Err(Problem::refused("the swarm was stopped")
            .hint("swarm launch")
            .into());
    }

    let mut chosen: BTreeSet<_> = options
        .only
        .iter()
        .flat_map(|slug| plan.all_needs(slug))
        .collect();
    chosen.extend(options.only.iter().map(Slug::task));
    let mut rounds = BTreeMap::new();
    for task in plan.tasks.iter().filter(|task| !task.attempts.is_empty()) {
        let was = earlier.and_then(|earlier| earlier.worker(&task.slug));
        if was.is_some_and(|(was, it)| was.attempts.is_empty() && !is_undecided(task, &it.record)) {
            remarks.warnings.push(format!(
                "{} has begun already, so one worker carries on. For attempts that compete, give it a new slug",
                task.slug
            ));
        }
    }
    for Task { slug, .. } in plan.with_attempts() {
        let is_running = earlier
            .and_then(|earlier| earlier.task(slug))
            .is_some_and(|task| {
                // One that waits out a rate limit starts afresh, since this launch may bring a new account.
                let is_paused = matches!(task.record.phase, Phase::Paused(_));
                task.pid.is_some() && task.record.phase.is_under_way() && !is_paused
            });
        let is_renewed = match revised {
            _ if earlier.is_some_and(|it| it.is_past_attempt(slug)) => false,
            Some(old) => old.plan.task(slug).is_none(),
            None => (chosen.is_empty() || chosen.contains(&slug.task())) && !is_running,
        };
        let round = if is_renewed || revised.is_some() && is_worth_a_retry(earlier, plan, slug) {
            Some(launch)
        } else {
            old.and_then(|old| old.rounds.get(slug))
        };
        rounds.extend(round.map(|&round| (slug.clone(), round)));
    }

    let mut dropped = old.map(|old| old.dropped.clone()).unwrap_or_default();
    for task in earlier.iter().flat_map(|earlier| earlier.statuses()) {
        if plan.task(&task.slug).is_none() && task.record.owns_branch {
            dropped.push(task.slug.clone());
            if task.state != State::Merged {
                remarks.notes.push(format!(
                    "{} left the plan; its work stays on {}",
                    task.slug,
                    revision.layout.branch(&task.slug)
                ));
            }
        }
    }
    dropped.retain(|slug| plan.task(slug).is_none());

    let is_new_request = options.landing != Landing::Unasked;
    let standing = old.filter(|_| !is_new_request);
    let mut left_out = standing.map(|old| old.left_out.clone()).unwrap_or_default();
    let slugs = plan.tasks.iter().map(|task| &task.slug);
    let unchosen = slugs.filter(|slug| !chosen.is_empty() && !chosen.contains(slug));
    left_out.extend(unchosen.chain(&dropped).cloned());

    let spent = earlier.map_or(0.0, Snapshot::spent);
    let spend_ceiling = config.limits.spend.map(|cap| {
        let unchanged = old.filter(|old| old.config.limits.spend == Some(cap));
        let ceiling = unchanged.and_then(|old| old.spend_ceiling).unwrap_or(cap);
        if spent < ceiling || spent == 0.0 || revised.is_some() {
            return ceiling;
        }
        remarks.warnings.push(format!(
            "${spent:.2} is spent already; this launch may spend another ${cap}"
        ));
        spent + cap
    });
    let deadline = match revised.filter(|old| old.config.limits.until == config.limits.until) {
        Some(old) => old.deadline,
        None => config.limits.until.map(next_time).transpose()?,
    };
    remarks
        .notes
        .extend(deadline.map(|deadline| format!("the swarm stops at {}", text::clock(deadline))));

    let is_base_remote = project.repo.tip(&inputs.base)?.is_none();
    if is_base_remote && matches!(options.landing, Landing::AtEnd | Landing::ByCaller) {
        return Err(Mission::only_by_pull_request(&inputs.base).into());
    }
    // A request to land stands for as long as its run lasts, and one for QA for the whole mission.
    let lasting = old.filter(|old| !old.stopped && earlier.is_some_and(Snapshot::is_running));
    Ok(Mission {
        started: old.map_or_else(Timestamp::now, |old| old.started),
        run: revised.map_or(*launch, |old| old.run),
        stopped: false,
        is_awaited: options.landing == Landing::ByCaller
            || lasting.is_some_and(|old| old.is_awaited),
        asks_for_qa: options.with_qa || old.is_some_and(|old| old.asks_for_qa),
        has_tested_agents: false,
        merge_at_end: options.landing == Landing::AtEnd
            || earlier.is_some_and(Snapshot::is_landing_armed) && !is_base_remote,
        opens_pulls: match options.landing {
            Landing::ByPullRequest(grouping) => Some(grouping),
            _ => lasting.and_then(|old| old.opens_pulls),
        },
        is_base_remote,
        revision: revision.into(),
        left_out,
        rounds,
        dropped,
        deadline,
        spend_ceiling,
    })
}

/// Whether the task has failed or is blocked, and `plan` alters it.
fn is_worth_a_retry(earlier: Option<&Snapshot>, plan: &Plan, slug: &Slug) -> bool {
    earlier.is_some_and(|earlier| {
        let phase = earlier.task(slug).map(|task| &task.record.phase);
        matches!(phase, Some(Phase::Failed(_) | Phase::Blocked(_)))
            && earlier.mission.plan.task(slug) != plan.task(slug)
    })
}

/// The revision that follows that of the `old` mission, or the first of a new one.
fn revise(project: &Project, inputs: &Inputs, old: Option<&Mission>) -> Result<Revision> {
    let new_id = || {
        let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
        format!("{time}-{:04x}", uuid::Uuid::new_v4().as_fields().1)
    };
    let mut layout = project.layout(old.map_or_else(new_id, |old| old.layout.id.clone()))?;
    if let Some(old) = old.filter(|old| old.layout.worktrees.exists()) {
        layout.worktrees.clone_from(&old.layout.worktrees);
    }
    let mut revision = Revision {
        launch: old.map_or(1, |old| old.launch + 1),
        plan: inputs.plan.clone(),
        config: inputs.config.clone(),
        base: inputs.base.clone(),
        copied: Vec::new(),
        private: crate::fence::private_files(&project.git, &inputs.config)?,
        stash: project.stash_entries()?,
        layout,
    };
    let copies = Copies::find(&project.git, &revision)?;
    revision.copied = CopiedFile::choose(copies.own_files().map(|(path, _)| path));
    Ok(revision)
}

/// When the user's clock next shows `time`.
fn next_time(time: Time) -> Result<Timestamp> {
    let now = ZonedDateTime::now();
    let today = now.with().time(time).build()?;
    let next = if today > now {
        today
    } else {
        now.tomorrow()?.with().time(time).build()?
    };
    Ok(next.timestamp())
}

/// Gives the background processes binaries that no update can replace under them.
pub(super) fn pin_binaries(project: &Project, others_in_use: bool) -> Result<PathBuf> {
    let (bin, about) = (project.files.bin_dir(), fs_err::metadata(&project.exe)?);
    let folder = bin.join(format!(
        "{:x}-{:x}-{:x}",
        about.len(),
        about.mtime(),
        about.mtime_nsec()
    ));
    make_private_dir(&folder)?;
    for (source, name) in [
        (project.exe.clone(), "swarm"),
        (project.exe.with_file_name("swarm-hook"), "swarm-hook"),
    ] {
        let target = folder.join(name);
        if source.exists() && !target.exists() && fs_err::hard_link(&source, &target).is_err() {
            let partial = target.with_extension("partial");
            fs_err::copy(&source, &partial)?;
            fs_err::rename(&partial, &target)?;
        }
    }
    for entry in fs_err::read_dir(&bin)?.filter(|_| !others_in_use) {
        let other = entry?.path();
        if other != folder && !project.exe.starts_with(&other) {
            optional(fs_err::remove_dir_all(other))?;
        }
    }
    Ok(folder.join("swarm"))
}

/// Whether the mission as it is `now` closes a file to the task that its `verdict` changes.
fn outgrows_scope(
    project: &Project,
    slug: &Slug,
    was: &Mission,
    now: &Mission,
    verdict: &Verdict,
) -> Result<bool> {
    let (Some(old), Some(new)) = (was.plan.task(slug), now.plan.task(slug)) else {
        return Ok(false);
    };
    if was.config == now.config && old.scope == new.scope {
        return Ok(false);
    }
    let claimed = project.claimed_by(slug)?;
    let was = Rules::new(project, was, old, &claimed)?;
    let now = Rules::new(project, now, new, &claimed)?;
    let changes = project.git.changes(&verdict.from, &verdict.commit)?;
    let is_closed = |path| was.breach(path).is_none() && now.breach(path).is_some();
    Ok(changes.iter().any(|change| is_closed(&change.path)))
}
