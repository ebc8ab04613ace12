//! What is on disk about each task. A process reads it again only when one of its files has changed,
//! since most tasks of a large mission rest at any one time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::Project;
use crate::attempt::Order;
use crate::git::Oid;
use crate::model::Record;
use crate::plan::{Slug, Task};
use crate::store::Stamp;

#[derive(Debug, Clone, Default)]
pub struct TaskFacts {
    pub record: Record,
    /// The id of the task's supervisor, while that is alive.
    pub pid: Option<u32>,
    pub orders: Vec<Order>,
    /// The tip of the task's branch. It is read only for a task that is done.
    pub tip: Option<Oid>,
    /// See [`super::Mission::reassign`]. It is filled in from the rest.
    pub reassigned: Option<Task>,
}

/// The tasks that had no supervisor and no orders when they were last read. Threads may share it.
#[derive(Clone, Default)]
pub struct KnownFacts(Arc<Mutex<HashMap<Slug, Resting>>>);

struct Resting {
    /// The task's lock, to which each new holder writes, its inbox and its record.
    files: [PathBuf; 3],
    stamps: [Option<Stamp>; 3],
    record: Record,
}

impl Project {
    pub(super) fn facts(&self, slug: &Slug) -> Result<TaskFacts> {
        let mut known = self
            .known_facts
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let stamps_of = |files: &[PathBuf; 3]| files.each_ref().map(|file| Stamp::of(file));
        if let Some(resting) = known
            .get(slug)
            .filter(|it| stamps_of(&it.files) == it.stamps)
        {
            return Ok(TaskFacts {
                record: resting.record.clone(),
                ..TaskFacts::default()
            });
        }
        let lock = self.files.task_lock(slug.as_str());
        let (inbox, record) = (self.files.inbox(slug), self.files.record(slug));
        let files = [&lock.0, inbox.orders.folder(), record.path()].map(PathBuf::from);
        let stamps = stamps_of(&files);
        if stamps == [None; 3] {
            known.insert(
                slug.clone(),
                Resting {
                    files,
                    stamps,
                    record: Record::default(),
                },
            );
            return Ok(TaskFacts::default());
        }
        // The lock is read first, so a supervisor that is seen to have exited has written all.
        let facts = TaskFacts {
            pid: lock.holder()?,
            orders: inbox.read()?.into_iter().map(|(_, order)| order).collect(),
            record: record.read_or_default()?,
            ..TaskFacts::default()
        };
        let is_resting = facts.pid.is_none() && facts.orders.is_empty();
        if is_resting && !stamps.iter().flatten().any(Stamp::is_recent) {
            let record = facts.record.clone();
            known.insert(
                slug.clone(),
                Resting {
                    files,
                    stamps,
                    record,
                },
            );
        }
        Ok(facts)
    }
}
