//! The morning report. The facts are gathered once, and shown as Markdown, as a page or as JSON.

mod chart;
mod course;
mod graph;
pub mod html;
pub mod markdown;
mod markup;
mod timeline;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::attention::{self, Todo, Urgency};
use super::changes::Changes;
use super::evidence::TaskEvidence;
use super::{quota, table};
use crate::attempt::Order;
use crate::git::{DiffStat, FileChange, Oid};
use crate::model::{Event, EventKind, QUEUE};
use crate::plan::{Slug, Task};
use crate::process::fence::{Refusal, Refusals};
use crate::secrets::Secrets;
use crate::state::{Project, Snapshot, State, TaskStatus};
use crate::{error, fence, qa, text};
use course::{AttemptReport, Decision};
use timeline::Stretch;

/// `swarm report --json` prints this. Scripts depend on the names: add to them, and change none.
#[derive(Serialize)]
pub struct MissionReport {
    version: u32,
    mission: String,
    base: String,
    summary: String,
    running: bool,
    started: Timestamp,
    /// When the last task ended or was staged, or now if the swarm is running.
    ended: Timestamp,
    cost_usd: Option<f64>,
    /// Each window of a subscription, and the same as a line for each agent.
    quota: Vec<serde_json::Value>,
    #[serde(skip)]
    quota_lines: Vec<String>,
    needs_you: Vec<Todo>,
    /// Unverified work, flaky checks and the like.
    caveats: Vec<String>,
    /// The fence kept commands from reaching these.
    refused_hosts: Vec<String>,
    decisions: Vec<Decision>,
    tasks: Vec<TaskReport>,
    queue: Vec<Stretch>,
    qa: Option<qa::QaReport>,
    /// Events are stored without secrets, but a diff or a message may hold one.
    #[serde(skip)]
    secrets: Secrets,
}

#[derive(Serialize)]
struct TaskReport {
    slug: Slug,
    goal: String,
    state: State,
    reason: Option<String>,
    staged: bool,
    /// Such as "done, staged, unverified".
    standing: String,
    unverified: bool,
    flaky: bool,
    needs: Vec<Slug>,
    agent: Option<String>,
    turns: u32,
    site: Option<String>,
    seconds: u64,
    cost_usd: Option<f64>,
    /// Dollars, or else tokens.
    cost: Option<String>,
    assumptions: Vec<String>,
    warnings: Vec<String>,
    #[serde(flatten)]
    evidence: TaskEvidence,
    files: Vec<FileChange>,
    uncommitted: bool,
    /// Why `files` is empty although there may be changes.
    unreadable: Option<String>,
    /// The competing attempts, and who chose which of them why.
    attempts: Vec<AttemptReport>,
    choice: Option<String>,
    earlier_attempts: Vec<String>,
    rescues: Vec<String>,
    claims: Vec<String>,
    refusals: Vec<String>,
    repairs: Vec<String>,
    crashes: Vec<String>,
    messages: Vec<String>,
    /// Messages that no agent has been given yet.
    unread: Vec<String>,
    timeline: Vec<Stretch>,
    #[serde(skip)]
    milestones: Vec<Event>,
    #[serde(skip)]
    range: Option<(Changes, Oid)>,
}

/// The part of the report that is about `slugs`, as Markdown.
pub fn for_a_pull_request(project: &Project, slugs: &[Slug]) -> Result<String> {
    let (snapshot, secrets) = (Snapshot::read(project)?, project.secrets()?);
    let tasks = slugs.iter().filter_map(|slug| snapshot.worker(slug));
    let tasks =
        tasks.map(|(task, status)| TaskReport::gather(project, &snapshot, task, status, &secrets));
    Ok(secrets.hide(&markdown::for_reviewers(
        &tasks.collect::<Result<Vec<_>>>()?,
    )))
}

impl MissionReport {
    pub fn gather(project: &Project, secrets: Secrets) -> Result<Self> {
        let snapshot = Snapshot::read(project)?;
        let (mission, qa) = (&snapshot.mission, qa::QaReport::latest(project)?);
        let tasks = snapshot.planned();
        let tasks = tasks
            .map(|(task, status)| TaskReport::gather(project, &snapshot, task, status, &secrets));
        let tasks = tasks.collect::<Result<Vec<_>>>()?;
        let queue: Vec<_> = project.files.milestones(QUEUE).follow()?.collect();
        // A merge does not count towards the time, since the user may make it hours later.
        let staged = queue.iter().filter(|event| event.kind == EventKind::Staged);
        let events = tasks.iter().flat_map(|task| &task.milestones).chain(staged);
        let decisions = course::decisions(&snapshot);
        let times = events.map(|event| event.at);
        let last = times.chain(decisions.iter().map(|it| it.at)).max();
        let refused = Refusals::all(&project.files.refusals());
        let host = |refusal: &Refusal| match refusal {
            Refusal::Host(host) => Some(secrets.hide(&host.to_string())),
            _ => None,
        };
        let running = snapshot.is_running();
        let is_queue_busy = project.files.queue_lock().holder()?.is_some();
        Ok(Self {
            version: 1,
            mission: text::plain(mission.plan.mission.trim_start_matches("# ")),
            base: mission.base.clone(),
            summary: text::plain(&table::summary(&snapshot)),
            running,
            started: mission.started,
            ended: last.filter(|_| !running).unwrap_or(snapshot.at),
            cost_usd: snapshot.usage().cost_usd,
            quota: quota::json(&snapshot),
            quota_lines: quota::lines(&snapshot),
            needs_you: with_reasons(attention::needs(&snapshot, qa.as_ref()), &tasks),
            caveats: [caveats(&snapshot, &tasks), fence::advice(&refused)]
                .into_iter()
                .flatten()
                .map(|it| secrets.hide(&it))
                .collect(),
            refused_hosts: refused.iter().filter_map(host).collect(),
            queue: timeline::stretches(&queue, is_queue_busy.then_some(snapshot.at)),
            decisions,
            tasks,
            qa,
            secrets,
        })
    }

    /// The mission's first line, and the rest.
    fn title(&self) -> (&str, &str) {
        let mission = self.mission.trim();
        mission.split_once('\n').unwrap_or((mission, ""))
    }

    fn took(&self) -> Duration {
        self.ended.duration_since(self.started).unsigned_abs()
    }

    /// "4 merged · base main · $0.41 · not running · 2h05m from 22:10:04".
    fn byline(&self) -> String {
        let (took, start) = (text::duration(self.took()), text::clock(self.started));
        format!("{} · {took} from {start}", self.summary)
    }

    fn assumptions(&self) -> impl Iterator<Item = (&Slug, &String)> {
        let tasks = self.tasks.iter();
        tasks.flat_map(|task| task.assumptions.iter().map(|assumed| (&task.slug, assumed)))
    }
}

impl TaskReport {
    fn gather(
        project: &Project,
        snapshot: &Snapshot,
        task: &Task,
        status: &TaskStatus,
        secrets: &Secrets,
    ) -> Result<Self> {
        let record = &status.record;
        // Until the choice, the task's story is that of the attempt which won.
        let winner = snapshot
            .follow_ups
            .choices
            .get(&task.slug)
            .map(|it| &it.winner);
        let mut milestones = Vec::new();
        for slug in winner.into_iter().chain([&task.slug]) {
            milestones.extend(project.files.milestones(slug.as_str()).follow()?);
        }
        milestones.sort_by_key(|event| event.at);
        let mut usage = record.usage;
        status
            .attempts
            .iter()
            .for_each(|it| usage += it.record.usage);
        let texts = |kind| {
            let events = milestones.iter().filter(|event| event.kind == kind);
            events.map(|event| event.text.clone()).collect()
        };
        let read_changes = || {
            let Some(changes) = Changes::of(project, snapshot, status)? else {
                return anyhow::Ok((Vec::new(), None));
            };
            let to = changes.with_uncommitted()?;
            Ok((changes.files(&project.git, &to)?, Some((changes, to))))
        };
        // One broken worktree must not cost the whole report.
        let ((files, range), unreadable) = match read_changes() {
            Ok(read) => (read, None),
            Err(error) => (Default::default(), Some(error::describe(&error))),
        };
        Ok(Self {
            slug: task.slug.clone(),
            goal: text::plain(&task.goal),
            state: status.state,
            reason: status.reason.as_deref().map(text::plain),
            staged: status.staged,
            standing: table::standing(snapshot, task, status, ", "),
            unverified: !snapshot.mission.verifies(task),
            flaky: snapshot.is_flaky(status),
            needs: task.needs.clone(),
            agent: record.agent.clone(),
            turns: record.turns,
            site: record.site.clone(),
            seconds: record.worked.as_secs(),
            cost_usd: usage.cost_usd,
            cost: table::cost(usage),
            assumptions: record.assumptions.clone(),
            warnings: status.warnings().to_vec(),
            evidence: TaskEvidence::read(project, task, status, secrets)?,
            uncommitted: (range.as_ref()).is_some_and(|(changes, to)| changes.head != *to),
            attempts: course::attempts(snapshot, task, status),
            choice: snapshot
                .follow_ups
                .choices
                .get(&task.slug)
                .map(course::choice),
            earlier_attempts: course::earlier_attempts(status),
            rescues: texts(EventKind::Rescue),
            refusals: texts(EventKind::Refused),
            repairs: texts(EventKind::Repair),
            crashes: texts(EventKind::Crashed),
            messages: texts(EventKind::Message),
            unread: unread(status, secrets),
            timeline: timeline::stretches(&milestones, status.pid.map(|_| snapshot.at)),
            files,
            unreadable,
            claims: project.claimed_by(&task.slug)?,
            milestones,
            range,
        })
    }

    fn time(&self) -> String {
        match self.seconds {
            0 if self.turns == 0 => String::new(),
            seconds => text::duration(Duration::from_secs(seconds.max(1))),
        }
    }

    /// "3 files, +40 -2", or nothing.
    fn stat(&self) -> String {
        let stat = DiffStat::of(&self.files);
        match stat.files {
            0 => String::new(),
            _ => stat.to_string(),
        }
    }

    /// What happened on the way, under a title for each kind.
    fn history(&self) -> impl Iterator<Item = (&'static str, &[String])> {
        let kinds = [
            ("An earlier attempt", self.earlier_attempts.as_slice()),
            ("Rescue", &self.rescues),
            ("Sent back by the gate", &self.refusals),
            ("Sent back for repair", &self.repairs),
            ("Claimed", &self.claims),
            ("Crashed", &self.crashes),
            ("Your message", &self.messages),
            ("Not read yet", &self.unread),
        ];
        kinds.into_iter().filter(|(_, texts)| !texts.is_empty())
    }
}

/// Below the warnings of a held task comes what its worker said to them.
fn with_reasons(mut needs: Vec<Todo>, tasks: &[TaskReport]) -> Vec<Todo> {
    for need in needs.iter_mut().filter(|it| it.urgency == Urgency::Look) {
        let task = tasks.iter().find(|task| need.tasks.contains(&task.slug));
        if let Some(reason) = task.and_then(|task| task.evidence.kept_because.as_ref()) {
            need.reason += &format!("\nThe worker says: {}", text::one_line(reason, 450));
        }
    }
    needs
}

fn unread(task: &TaskStatus, secrets: &Secrets) -> Vec<String> {
    let posted = task.orders.iter().filter_map(|order| match order {
        Order::Message(message) => Some(message),
        _ => None,
    });
    let messages = task.record.unread_messages().iter().chain(posted);
    messages
        .map(|message| secrets.hide(&text::plain(message)))
        .collect()
}

fn caveats(snapshot: &Snapshot, tasks: &[TaskReport]) -> Vec<String> {
    let those = |holds: fn(&TaskReport) -> bool| {
        let slugs = tasks.iter().filter(|task| holds(task));
        Some(text::list(slugs.map(|task| &task.slug), 20)).filter(|list| !list.is_empty())
    };
    let unverified = those(|task| task.unverified && !task.files.is_empty())
        .map(|slugs| format!("No check covers {slugs}, so that work is unverified."));
    let on_base = (snapshot.ledger.flaky_base).then(|| snapshot.mission.base.clone());
    let on_work = those(|task| task.flaky).map(|slugs| format!("the work of {slugs}"));
    let flaky = (on_base.into_iter().chain(on_work))
        .map(|place| format!("A check is flaky: it failed and then passed on {place}."));
    // The warnings of unmerged tasks are listed under "Needs you" instead.
    let merged = tasks.iter().filter(|task| task.state == State::Merged);
    let warned = merged.flat_map(|task| {
        let warnings = task.warnings.iter();
        warnings.map(|warning| text::plain(&format!("{} {warning}.", task.slug)))
    });
    let combined = tasks
        .iter()
        .filter(|it| it.staged || it.state == State::Merged);
    let combined = combined.filter_map(|TaskReport { slug, .. }| {
        let files = text::plain(&text::list(snapshot.ledger.combined.get(slug)?, 20));
        Some(format!(
            "The lines of {slug} were combined with others' in {files}, with no agent."
        ))
    });
    let caveats = unverified.into_iter().chain(flaky).chain(warned);
    caveats.chain(combined).collect()
}
