//! Values that wait on disk for a reader, in the order in which they were posted.

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{JsonFile, paths_in};

/// A folder with one file for each value. Anyone may post. One process at a time removes.
pub struct Mailbox<T> {
    folder: PathBuf,
    /// The time in the last id from here. Ids must keep their order if the clock is set back.
    time: Cell<i128>,
    holds: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Mailbox<T> {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            time: Cell::new(0),
            holds: PhantomData,
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn post(&self, value: &T) -> Result<()> {
        let now = Timestamp::now().as_nanosecond();
        self.time.update(|last| now.max(last + 1));
        let id = format!("{:020}-{}", self.time.get(), uuid::Uuid::new_v4().simple());
        self.file(&id).write(value)
    }

    /// Oldest first, each with its id. The reader removes one once it has recorded the news.
    pub fn read(&self) -> Result<Vec<(String, T)>> {
        self.read_after("")
    }

    pub fn read_after(&self, last: &str) -> Result<Vec<(String, T)>> {
        let (mut ids, mut values) = (Vec::new(), Vec::new());
        for path in paths_in(&self.folder)? {
            let name = path.file_name().unwrap_or_default();
            let id = name.to_str().and_then(|name| name.strip_suffix(".json"));
            ids.extend(id.filter(|&id| id > last).map(String::from));
        }
        ids.sort();
        for id in ids {
            values.extend(self.file(&id).read()?.map(|value| (id, value)));
        }
        Ok(values)
    }

    /// The id may come from another machine, so it cannot name a file outside the folder.
    pub fn remove(&self, id: &str) -> Result<()> {
        self.file(&id.replace('/', "")).remove()
    }

    fn file(&self, id: &str) -> JsonFile<T> {
        JsonFile::new(self.folder.join(format!("{id}.json")))
    }
}
