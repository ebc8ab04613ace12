//! The log of what fences have refused. It is only written from outside them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Host;

/// A job that scans the network adds no more than this.
const MOST_FOR_A_JOB: usize = 30;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Host(Host),
    Socket(PathBuf),
    File(PathBuf),
    Variable(String),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    by: String,
    refusal: Refusal,
}

/// The part of the log that is of one worktree, from the moment at which this value was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Refusals {
    file: PathBuf,
    by: String,
    start: u64,
}

impl Refusals {
    pub fn from_now(file: PathBuf, by: &str) -> Self {
        let (start, by) = (file.metadata().map_or(0, |it| it.len()), by.into());
        Self { file, by, start }
    }

    /// A failure here only costs a hint.
    pub fn add(&self, refusal: Refusal) {
        let known = self.read();
        if known.len() >= MOST_FOR_A_JOB || known.contains(&refusal) {
            return;
        }
        let by = self.by.clone();
        let line = serde_json::to_string(&Entry { by, refusal });
        let file = File::options().create(true).append(true).open(&self.file);
        if let (Ok(line), Ok(mut file)) = (line, file) {
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
    }

    pub fn read(&self) -> BTreeSet<Refusal> {
        let own = entries(&self.file, self.start).filter(|it| it.by == self.by);
        own.map(|it| it.refusal).collect()
    }

    /// Those of all worktrees.
    pub fn all(file: &Path) -> BTreeSet<Refusal> {
        entries(file, 0).map(|it| it.refusal).collect()
    }
}

fn entries(file: &Path, start: u64) -> impl Iterator<Item = Entry> + use<> {
    let file = File::open(file).and_then(|mut it| it.seek(SeekFrom::Start(start)).map(|_| it));
    let lines = file.into_iter().flat_map(|it| BufReader::new(it).lines());
    let lines = lines.map_while(Result::ok);
    lines.flat_map(|line| serde_json::from_str(&line))
}
