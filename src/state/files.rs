//! Where everything is, below `swarm/` in the git folder, and who may write it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::stored_env::StoredEnv;
use super::{Claims, FollowUps, Inbox, Journal, Ledger, Logins, Mission, QaRound, Quotas};
use crate::agent::Usage;
use crate::gate::Evidence;
use crate::model::{Brief, Event, FOLLOW_UP, QUEUE, Record};
use crate::plan::Slug;
use crate::store::{JsonFile, LockFile, Log, Mailbox, WakePipe, paths_in, write_if_changed};
use crate::worktree::Folders;

/// These two add up to the cap on one task's logs.
const TRANSCRIPT_BYTES: u64 = 40_000_000;
const MILESTONE_BYTES: u64 = 8_000_000;

/// The paths of a mission's state. The methods of the worktrees' [`Folders`] read as its own.
#[derive(Debug, Clone)]
pub struct Files(pub Folders);

impl Deref for Files {
    type Target = Folders;

    fn deref(&self) -> &Folders {
        &self.0
    }
}

impl Files {
    pub fn new(common_dir: &Path) -> Self {
        Self(Folders::new(common_dir))
    }

    /// Where a retired mission's folder goes.
    pub fn archive(&self, id: &str) -> PathBuf {
        self.home().join("archive").join(id)
    }

    /// Those of the missions of this name that were cleaned away, oldest first.
    pub fn past(&self) -> Vec<Self> {
        let mut folders = paths_in(&self.archive("")).unwrap_or_default();
        folders.sort();
        let all = folders
            .into_iter()
            .map(|folder| Self(self.archived(folder)));
        all.filter(|it| it.mission().path().exists()).collect()
    }

    /// Those of the repository's other missions, where one is launched.
    pub fn others(&self) -> Vec<Self> {
        let all = self.of_all_missions().into_iter().map(Self);
        (all.filter(|it| it.name() != self.name() && it.mission().path().exists())).collect()
    }

    // Written under the command lock.

    /// Held by `launch`, `stop`, `clean` and the like, and by a coordinator that is about to exit.
    pub fn command_lock(&self) -> LockFile {
        self.lock("command")
    }

    pub fn mission(&self) -> JsonFile<Mission> {
        JsonFile::new(self.mission_dir().join("mission.json"))
    }

    pub fn brief(&self, slug: &Slug) -> JsonFile<Brief> {
        JsonFile::new(self.mission_dir().join(format!("briefs/{slug}.json")))
    }

    /// Also renews the spec that the other workers can look up.
    pub fn store_brief(&self, slug: &Slug, brief: &Brief) -> Result<()> {
        write_if_changed(&self.spec(&slug.task()), &brief.spec)?;
        match self.brief(slug).read()?.as_ref() == Some(brief) {
            true => Ok(()),
            false => self.brief(slug).write(brief),
        }
    }

    /// The launching shell's environment. It is there only while the swarm runs.
    pub fn env(&self) -> StoredEnv {
        StoredEnv(self.home().join("env.json"))
    }

    /// What a spec was last rendered as, which tells a user's edits from the rest.
    pub fn rendered_spec(&self, slug: &Slug) -> PathBuf {
        self.home().join(format!("rendered/{slug}.md"))
    }

    /// The digest of a plan file that `init` may replace once no mission is unfinished: the one
    /// that was last launched, or a skeleton.
    pub fn spent_plan(&self) -> JsonFile<String> {
        JsonFile::new(self.home().join("spent-plan.json"))
    }

    /// A digest of what `init` was last given, and of the mission that it made of that.
    pub fn planned_from(&self) -> JsonFile<String> {
        JsonFile::new(self.home().join("planned-from.json"))
    }

    /// The folder in which `init` last ran, from the top of the checkout.
    pub fn planned_in(&self) -> JsonFile<String> {
        JsonFile::new(self.root().join("planned-in.json"))
    }

    /// Copies of swarm's binaries, so that an update does not disturb a running swarm.
    pub fn bin_dir(&self) -> PathBuf {
        self.home().join("bin")
    }

    // Written by the coordinator.

    pub fn coordinator_lock(&self) -> LockFile {
        self.lock("coordinator")
    }

    pub fn coordinator_pipe(&self) -> WakePipe {
        WakePipe(self.home().join("bells/coordinator"))
    }

    /// Rung whenever the coordinator has had news, for a `launch` that waits.
    pub fn launch_pipe(&self) -> WakePipe {
        WakePipe(self.home().join("bells/launch"))
    }

    /// Errors of the background processes that have nowhere else to go.
    pub fn background_log(&self) -> PathBuf {
        self.home().join("coordinator.log")
    }

    /// What `notify` has been told.
    pub fn notified(&self) -> JsonFile<BTreeSet<String>> {
        JsonFile::new(self.mission_dir().join("notified.json"))
    }

    /// Why all work waits, if it does.
    pub fn hold(&self) -> JsonFile<String> {
        JsonFile::new(self.mission_dir().join("hold.json"))
    }

    /// The failures that the coordinators of this launch have met, so that retries have a limit.
    pub fn failure_counts(&self) -> PathBuf {
        self.mission_dir().join("setbacks.json")
    }

    // Written under the queue lock.

    pub fn queue_lock(&self) -> LockFile {
        self.task_lock(QUEUE)
    }

    pub fn ledger(&self) -> JsonFile<Ledger> {
        JsonFile::new(self.mission_dir().join("ledger.json"))
    }

    // Written under the follow-up lock.

    pub fn follow_up_lock(&self) -> LockFile {
        self.task_lock(FOLLOW_UP)
    }

    pub fn follow_ups(&self) -> JsonFile<FollowUps> {
        JsonFile::new(self.mission_dir().join("follow-ups.json"))
    }

    // Written under its own lock, through `change_journal`.

    pub fn journal(&self) -> JsonFile<Journal> {
        JsonFile::new(self.home().join("journal.json"))
    }

    // Written under the quota lock.

    pub fn quota_lock(&self) -> LockFile {
        self.shared_lock("quota")
    }

    pub fn quotas(&self) -> JsonFile<Quotas> {
        JsonFile::new(self.root().join("quota.json"))
    }

    pub fn logins(&self) -> JsonFile<Logins> {
        JsonFile::new(self.mission_dir().join("logins.json"))
    }

    // Written under the claims lock.

    pub fn claims_lock(&self) -> LockFile {
        self.lock("claims")
    }

    pub fn claims(&self) -> JsonFile<Claims> {
        JsonFile::new(self.mission_dir().join("claims.json"))
    }

    // Written under the lock of one task, or of the queue.

    /// Held by `swarm attach`. For that long, the supervisor keeps out of the worktree.
    pub fn takeover_lock(&self, slug: &Slug) -> LockFile {
        self.lock(&format!("takeover-{slug}"))
    }

    /// What all rounds of QA have used, finished or not.
    pub fn qa_usage(&self) -> JsonFile<Usage> {
        JsonFile::new(self.mission_dir().join("qa/usage.json"))
    }

    /// The outcome of the last `swarm test`. It is written under QA's lock.
    pub fn manual_qa(&self) -> JsonFile<QaRound> {
        JsonFile::new(self.mission_dir().join("qa/manual.json"))
    }

    pub fn record(&self, slug: &Slug) -> JsonFile<Record> {
        JsonFile::new(self.task_dir(slug.as_str()).join("record.json"))
    }

    pub fn evidence(&self, slug: &Slug) -> JsonFile<Evidence> {
        JsonFile::new(self.task_dir(slug.as_str()).join("evidence.json"))
    }

    /// Adds each event to the logs of `name`, and shows it to `watcher`.
    pub fn event_writer<W: Fn(&Event)>(&self, name: &str, watcher: W) -> impl Fn(&Event) + use<W> {
        let logs = [self.transcript(name), self.milestones(name)];
        let [transcript, milestones] = logs.map(|log| RefCell::new(log.writer()));
        move |event| {
            // Nothing is decided from a log, so a full disk costs lines of it and not the task.
            let _ = transcript.borrow_mut().append(event);
            if event.kind.is_milestone() {
                let _ = milestones.borrow_mut().append(event);
            }
            watcher(event);
        }
    }

    /// Every event.
    pub fn transcript(&self, name: &str) -> Log<Event> {
        Log::new(self.task_dir(name).join("events.jsonl"), TRANSCRIPT_BYTES)
    }

    /// The milestones again, where a talkative agent cannot push them out.
    pub fn milestones(&self, name: &str) -> Log<Event> {
        Log::new(
            self.task_dir(name).join("milestones.jsonl"),
            MILESTONE_BYTES,
        )
    }

    /// Anyone may add an order. Only the lock's holder takes one out.
    pub fn inbox(&self, slug: &Slug) -> Inbox {
        Inbox {
            orders: Mailbox::new(self.task_dir(slug.as_str()).join("inbox")),
            wake_pipe: WakePipe(self.home().join(format!("bells/task-{slug}"))),
        }
    }
}
