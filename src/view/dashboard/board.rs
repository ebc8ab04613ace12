//! What the dashboard shows, kept fresh at little cost: it runs all night beside the workers.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use jiff::Timestamp;

use crate::model::{FOLLOW_UP, QUEUE};
use crate::qa;
use crate::state::{Project, Snapshot, State, TaskStatus};
use crate::text;
use crate::view::attention::{self, Todo};
use crate::view::{table, transcript};

/// Some changes leave no trace in swarm's files, such as a commit of the user's.
const LONGEST_UNREAD: Duration = Duration::from_secs(30);

pub struct Board {
    pub snapshot: Snapshot,
    pub needs: Vec<Todo>,
    /// In the plan's order.
    pub rows: Vec<Row>,
    pub queue: String,
    fingerprint: Fingerprint,
    read_at: Instant,
}

pub struct Row {
    pub activity: String,
    /// When a task at work last said or did something.
    pub heard: Option<Timestamp>,
    /// When the record of a task at work last noted its time.
    clocked: Option<SystemTime>,
}

/// Changes whenever swarm writes anything, or one of its processes ends.
#[derive(PartialEq, Default)]
struct Fingerprint {
    holders: Vec<Option<u32>>,
    times: Vec<Option<SystemTime>>,
}

fn modified(path: PathBuf) -> Option<SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

impl Fingerprint {
    /// A file is replaced by renaming, which shows on its folder. Logs only grow under a lock.
    fn take(project: &Project, snapshot: &Snapshot) -> Result<Self> {
        let files = &project.files;
        let mut holders = vec![files.coordinator_lock().holder()?];
        let mut paths = vec![
            files.mission_dir(),
            qa::QaReport::file(project).path().into(),
        ];
        paths.extend(
            snapshot
                .statuses()
                .map(|task| files.task_dir(task.slug.as_str())),
        );
        let alive = snapshot.statuses().filter(|task| task.pid.is_some());
        for name in alive
            .map(|task| task.slug.as_str())
            .chain([QUEUE, FOLLOW_UP])
        {
            holders.push(files.task_lock(name).holder()?);
            let entries = files.task_dir(name).read_dir().into_iter().flatten();
            paths.extend(entries.flatten().map(|entry| entry.path()));
        }
        let times = paths.into_iter().map(modified).collect();
        Ok(Self { holders, times })
    }
}

impl Board {
    pub fn read(project: &Project) -> Result<Self> {
        let snapshot = Snapshot::read(project)?;
        let mut rows = Vec::new();
        for (task, status) in table::listed(&snapshot) {
            let latest = table::latest_event(project, status)?;
            let clocked = table::clocked(project, status);
            let activity = table::activity(&snapshot, task, status, latest.as_ref());
            rows.push(Row {
                activity,
                heard: latest.map(|event| event.at),
                clocked,
            });
        }
        Ok(Self {
            needs: attention::needs(&snapshot, qa::QaReport::latest(project)?.as_ref()),
            queue: queue(project, &snapshot)?,
            fingerprint: Fingerprint::default(),
            read_at: Instant::now(),
            snapshot,
            rows,
        })
    }

    /// Reads everything again if anything has changed, and says whether it has.
    pub fn refresh(&mut self, project: &Project) -> Result<bool> {
        // The fingerprint is taken before reading, so that a change in between shows next time.
        let fingerprint = Fingerprint::take(project, &self.snapshot)?;
        let has_changed = fingerprint != self.fingerprint;
        if has_changed || self.read_at.elapsed() > LONGEST_UNREAD {
            *self = Self {
                fingerprint,
                ..Self::read(project)?
            };
        }
        Ok(has_changed)
    }

    /// Forces a refresh, since not every command of the user's changes the fingerprint.
    pub fn expire(&mut self) {
        self.fingerprint = Fingerprint::default();
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&TaskStatus, &Row)> {
        (table::listed(&self.snapshot).map(|(_, status)| status)).zip(&self.rows)
    }
}

impl Row {
    pub fn worked(&self, task: &TaskStatus) -> Duration {
        table::worked(task, self.clocked)
    }
}

/// "checking: cargo test · waiting: admin · staged: auth".
fn queue(project: &Project, snapshot: &Snapshot) -> Result<String> {
    let latest = match project.files.queue_lock().holder()? {
        Some(_) => transcript::latest(&project.files.milestones(QUEUE))?,
        None => None,
    };
    let those = |title: &str, holds: fn(&TaskStatus) -> bool| {
        let tasks = snapshot.tasks.iter().filter(|task| holds(task));
        let slugs = text::list(tasks.map(|task| &task.slug), 3);
        (!slugs.is_empty()).then(|| format!("{title}: {slugs}"))
    };
    let parts = [
        Some(latest.map_or("idle".into(), |event| {
            text::one_line(&transcript::summary(&event), 40)
        })),
        table::follow_up(snapshot),
        those("waiting", |task| task.state == State::Done && !task.staged),
        those("in conflict", |task| task.state == State::Conflict),
        those("in repair", |task| {
            task.pid.is_some() && task.record.repair.is_some()
        }),
        those("staged", |task| task.state == State::Done && task.staged),
    ];
    Ok(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
}
