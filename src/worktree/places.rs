//! The line in which all checks of a repository wait for a place to run.
//!
//! A holder of a place waits for nothing else, and its check has a time limit, so the line always
//! moves. An entry counts only while its lock is held, so a killed process gives up its place.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Folders;
use crate::process::Capacity;
use crate::store::{Lock, LockFile};

/// A process that has not looked at the line for this long is suspended, and is passed over.
const ABSENT: Duration = Duration::from_secs(5);

/// A check that takes three times as long as usual, and at least this, is likely to hang. A run
/// that waits for it in order to be alone lets others go first.
const LEAST_PATIENCE: Duration = Duration::from_secs(20);

/// A check that is this far past its time limit belongs to a suspended process, and does not count.
const OVERDUE: Duration = Duration::from_secs(30);

/// After such a wait for a place, new workers would only make the line longer.
const BACKLOG: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    id: String,
    /// The lowest goes first.
    rank: u8,
    is_alone: bool,
    is_running: bool,
    /// When it began to wait, or to run.
    since: SystemTime,
    seen: SystemTime,
    /// The longest that it may run.
    limit: Duration,
    /// The most other checks that have run beside it.
    company: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Line {
    /// In the order of arrival.
    entries: Vec<Entry>,
    /// How long the slower of the recent checks took.
    usual: Duration,
}

fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

impl Line {
    fn running(&self) -> impl Iterator<Item = &Entry> + Clone {
        let counts = |it: &&Entry| age(it.since) < it.limit.saturating_add(OVERDUE);
        self.entries
            .iter()
            .filter(|it| it.is_running)
            .filter(counts)
    }

    /// `places` gives the limit, from how many checks run and how many of those do not hang.
    fn may_start(&self, id: &str, places: impl FnOnce(usize, usize) -> usize) -> bool {
        let patience = self.usual.saturating_mul(3).max(LEAST_PATIENCE);
        let lively = self.running().filter(|it| age(it.since) < patience).count();
        let running = self.running().count();
        let mut waiting: Vec<_> = self.entries.iter().filter(|it| !it.is_running).collect();
        waiting.retain(|it| it.id == id || age(it.seen) < ABSENT);
        waiting.retain(|it| !it.is_alone || lively == running);
        waiting.sort_by_key(|it| it.rank);
        let Some(ahead) = waiting.iter().position(|it| it.id == id) else {
            return false;
        };
        let mut involved = self.running().chain(waiting.into_iter().take(ahead + 1));
        if running + ahead > 0 && involved.any(|it| it.is_alone) {
            return false;
        }
        running + ahead == 0 || running + ahead < places(running, lively)
    }

    fn start(&mut self, id: &str) {
        let others = self.running().count();
        for entry in &mut self.entries {
            if entry.id == id {
                (entry.is_running, entry.since) = (true, SystemTime::now());
            }
            if entry.is_running {
                entry.company = entry.company.max(others);
            }
        }
    }
}

/// A place in the line, and then a place to run. Dropping it gives that up.
pub(super) struct Place<'a> {
    folders: &'a Folders,
    entry: Entry,
    _lock: Lock,
}

impl<'a> Place<'a> {
    /// `id` is the worktree's, which runs one check at a time.
    pub fn join(
        folders: &'a Folders,
        id: String,
        rank: u8,
        is_alone: bool,
        limit: Duration,
    ) -> Result<Self> {
        let (now, _lock) = (SystemTime::now(), lock_of(folders, &id).take()?);
        let entry = Entry {
            id,
            rank,
            is_alone,
            is_running: false,
            since: now,
            seen: now,
            limit,
            company: 0,
        };
        change(folders, |line| line.entries.retain(|it| it.id != entry.id))?;
        Ok(Self {
            folders,
            entry,
            _lock,
        })
    }

    /// Whether the check may run now. `limit` is the user's, and `usual` the time of the base's.
    pub fn try_start(&self, limit: Option<usize>, usual: Duration) -> Result<bool> {
        let id = &self.entry.id;
        let places = |running, lively| {
            limit.unwrap_or_else(|| match Capacity::now().checks(running) {
                1 if lively == 0 => 2,
                places => places,
            })
        };
        change(self.folders, |line| {
            line.usual = line.usual.max(usual);
            match line.entries.iter_mut().find(|it| it.id == *id) {
                Some(entry) if age(entry.seen) > ABSENT / 5 => entry.seen = SystemTime::now(),
                Some(_) => {}
                None => line.entries.push(self.entry.clone()),
            }
            let may_start = line.may_start(id, places);
            if may_start {
                line.start(id);
            }
            may_start
        })
    }

    /// Returns how many other checks have run beside this one. `took` is `None` if it hung.
    pub fn leave(self, took: Option<Duration>) -> Result<usize> {
        change(self.folders, |line| {
            line.usual = took.map_or(line.usual, |took| took.max(line.usual / 10 * 9));
            let own = line.entries.extract_if(.., |it| it.id == self.entry.id);
            own.map(|it| it.company).sum()
        })
    }
}

fn lock_of(folders: &Folders, id: &str) -> LockFile {
    folders.shared_lock(&format!("check-{id}"))
}

/// The line means nothing after a crash, so it is not written with care, and may be unreadable.
fn change<T>(folders: &Folders, change: impl FnOnce(&mut Line) -> T) -> Result<T> {
    let lock = folders.shared_lock("checks");
    let (file, _lock) = (lock.0.with_extension("line"), lock.take()?);
    let stored = std::fs::read(&file).unwrap_or_default();
    let before: Line = serde_json::from_slice(&stored).unwrap_or_default();
    let mut line = before.clone();
    (line.entries).retain(|it| !matches!(lock_of(folders, &it.id).holder(), Ok(None)));
    let answer = change(&mut line);
    if line != before {
        fs_err::write(file, serde_json::to_vec(&line)?)?;
    }
    Ok(answer)
}

/// How many more workers the machine has room for.
pub fn room_for_workers(folders: &Folders) -> usize {
    let capacity = Capacity::now();
    let is_stuck = |it: &Entry| !it.is_running && age(it.since) > BACKLOG && age(it.seen) < ABSENT;
    let has_backlog = || {
        let stored = std::fs::read(folders.shared_lock("checks.line").0).unwrap_or_default();
        serde_json::from_slice(&stored).is_ok_and(|line: Line| line.entries.iter().any(is_stuck))
    };
    match capacity.idle_cores == 0 && has_backlog() {
        true => 0,
        false => capacity.workers(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_mins(10);

    fn starts(place: &Place) -> bool {
        place.try_start(Some(2), Duration::ZERO).unwrap()
    }

    #[test]
    fn the_lowest_rank_goes_first_and_a_lone_run_has_no_company() {
        let folder = tempfile::tempdir().unwrap();
        let folders = Folders::new(folder.path());
        let join =
            |id: &str, rank, alone| Place::join(&folders, id.into(), rank, alone, LIMIT).unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|id| join(id, 3, false));
        let (queue, lone) = (join("queue", 0, false), join("lone", 2, true));
        let all = [&a, &b, &c, &lone, &queue];
        assert_eq!(all.map(starts), [true, true, false, false, false]);
        // That is all that a killed process does.
        drop(a);
        assert_eq!([&c, &lone, &queue].map(starts), [false, false, true]);
        assert_eq!(b.leave(None).unwrap(), 1);
        assert_eq!([&c, &lone].map(starts), [false, false]);
        drop(queue);
        assert_eq!([&c, &lone, &c].map(starts), [false, true, false]);
        assert_eq!(lone.leave(None).unwrap(), 0);
        assert!(starts(&c));
    }

    /// Has the entry begin this long ago, and not look at the line since.
    fn backdate(place: &Place, time: Duration) {
        let then = SystemTime::now() - time;
        let edit = |line: &mut Line| {
            let entry = line.entries.iter_mut().find(|it| it.id == place.entry.id);
            entry.map(|it| (it.since, it.seen) = (then, then))
        };
        change(place.folders, edit).unwrap().unwrap();
    }

    #[test]
    fn a_lone_run_is_alone_however_long_it_or_the_check_before_it_takes() {
        let folder = tempfile::tempdir().unwrap();
        let folders = Folders::new(folder.path());
        let join = |id: &str, alone| Place::join(&folders, id.into(), 3, alone, LIMIT).unwrap();
        let (slow, lone, other) = (join("slow", false), join("lone", true), join("b", false));
        assert_eq!([&slow, &lone, &other].map(starts), [true, false, false]);
        backdate(&slow, LEAST_PATIENCE);
        assert_eq!([&lone, &other].map(starts), [false, true]);
        drop((slow, other));
        assert!(starts(&lone));
        backdate(&lone, LIMIT);
        assert!(!starts(&join("late", false)));
        assert_eq!(lone.leave(None).unwrap(), 0);
    }

    #[test]
    fn a_suspended_process_stops_the_line_only_until_its_time_limit() {
        let folder = tempfile::tempdir().unwrap();
        let folders = Folders::new(folder.path());
        let join = |id: &str, rank| Place::join(&folders, id.into(), rank, true, LIMIT).unwrap();
        let (holder, waiter, next) = (join("holder", 0), join("waiter", 0), join("next", 1));
        assert_eq!([&holder, &waiter, &next].map(starts), [true, false, false]);
        backdate(&holder, LIMIT + OVERDUE);
        backdate(&waiter, ABSENT);
        assert!(starts(&next));
        assert_eq!(next.leave(None).unwrap(), 0);
    }
}
