//! How a supervisor is told things: a letter is on disk before its bell rings.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::{Bell, JsonFile, optional};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Letter {
    /// From the user. It puts a task that has ended back to work.
    Message(String),
    /// It lapses when a later launch gives the task a new round.
    Stop {
        reason: String,
        round: u32,
    },
    /// Start no further turn until `Resume`.
    Pause(String),
    Resume {
        agent: String,
    },
    /// The verdict with this number clashes with other work.
    Repair {
        pass: usize,
        reason: String,
    },
    /// The queue has seen the verdict, so the supervisor may exit. With the reason if it is not staged.
    Dismiss(Option<String>),
}

pub struct Inbox {
    pub(super) folder: PathBuf,
    pub bell: Bell,
}

impl Inbox {
    pub fn post(&self, letter: &Letter) -> Result<()> {
        let time = Timestamp::now().as_nanosecond();
        let name = format!("{time:020}-{}.json", uuid::Uuid::new_v4().simple());
        JsonFile::new(self.folder.join(name)).write(letter)?;
        self.bell.ring();
        Ok(())
    }

    /// Oldest first, each with its file. The reader removes that once it has recorded the news.
    pub fn read(&self) -> Result<Vec<(JsonFile<Letter>, Letter)>> {
        let entries = optional(fs_err::read_dir(&self.folder))?
            .into_iter()
            .flatten();
        let mut paths = entries
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<Vec<_>>>()?;
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        });
        paths.sort();
        let mut letters = Vec::new();
        for file in paths.into_iter().map(JsonFile::new) {
            letters.extend(file.read()?.map(|letter| (file, letter)));
        }
        Ok(letters)
    }
}
