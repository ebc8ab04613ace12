//! Append-only JSON lines with a size cap. Readers skip a line that a crash tore.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use fs_err::File;
use fs_err::os::unix::fs::OpenOptionsExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::file::{make_parent, optional};

/// Two files: when the newer holds half the cap, it replaces the older.
pub struct Log<T> {
    path: PathBuf,
    cap: u64,
    holds: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Log<T> {
    pub fn new(path: PathBuf, cap: u64) -> Self {
        Self {
            path,
            cap,
            holds: PhantomData,
        }
    }

    fn older(&self) -> PathBuf {
        self.path.with_extension("old.jsonl")
    }

    pub fn writer(self) -> LogWriter<T> {
        LogWriter {
            log: self,
            open: None,
        }
    }

    /// Reads from the oldest entry on.
    pub fn follow(self) -> Result<Follower<T>> {
        Ok(Follower {
            reader: optional(File::open(self.older()))?.map(BufReader::new),
            line: Vec::new(),
            log: self,
        })
    }

    /// The entries in the last `bytes` of the log.
    pub fn tail(&self, bytes: u64) -> Result<Vec<T>> {
        let Some(mut file) = optional(File::open(&self.path))? else {
            return Ok(Vec::new());
        };
        let size = file.metadata()?.len();
        file.seek(SeekFrom::Start(size.saturating_sub(bytes)))?;
        let mut end = Vec::new();
        file.take(bytes).read_to_end(&mut end)?;
        let lines = end.split(|&byte| byte == b'\n');
        Ok(lines.flat_map(serde_json::from_slice).collect())
    }
}

pub struct LogWriter<T> {
    log: Log<T>,
    /// The file and its size.
    open: Option<(File, u64)>,
}

impl<T: Serialize + DeserializeOwned> LogWriter<T> {
    pub fn append(&mut self, entry: &T) -> Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        let (mut file, mut size) = self.open.take().map_or_else(|| self.reopen(), Ok)?;
        if size + line.len() as u64 > self.log.cap / 2 {
            fs_err::rename(&self.log.path, self.log.older())?;
            (file, size) = self.reopen()?;
        }
        file.write_all(&line)?;
        self.open = Some((file, size + line.len() as u64));
        Ok(())
    }

    fn reopen(&self) -> Result<(File, u64)> {
        make_parent(&self.log.path)?;
        let mut options = fs_err::OpenOptions::new();
        options.create(true).append(true).read(true).mode(0o600);
        let mut file = options.open(&self.log.path)?;
        let mut last = [b'\n'];
        if file.seek(SeekFrom::End(-1)).is_ok() {
            file.read_exact(&mut last)?;
        }
        // A torn line must not take the next one with it.
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        let size = file.metadata()?.len();
        Ok((file, size))
    }
}

/// Yields the entries that are there so far. After `None`, it yields those added since.
pub struct Follower<T> {
    log: Log<T>,
    reader: Option<BufReader<File>>,
    line: Vec<u8>,
}

impl<T: DeserializeOwned> Iterator for Follower<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        loop {
            if let Some(entry) = self.next_in_file() {
                return Some(entry);
            }
            let newest = File::open(&self.log.path).ok()?;
            let inode = |file: &File| file.metadata().ok().map(|about| about.ino());
            if self.reader.as_ref().and_then(|r| inode(r.get_ref())) == inode(&newest) {
                return None;
            }
            // The old file may have grown just before it was replaced.
            if let Some(entry) = self.next_in_file() {
                return Some(entry);
            }
            self.reader = Some(BufReader::new(newest));
            self.line.clear();
        }
    }
}

impl<T: DeserializeOwned> Follower<T> {
    fn next_in_file(&mut self) -> Option<T> {
        loop {
            self.reader
                .as_mut()?
                .read_until(b'\n', &mut self.line)
                .ok()?;
            if !self.line.ends_with(b"\n") {
                return None;
            }
            if let Ok(entry) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                return Some(entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_misses_nothing_while_the_log_stays_under_its_cap() {
        let folder = tempfile::tempdir().unwrap();
        let log = || Log::<u32>::new(folder.path().join("log.jsonl"), 100);
        let (mut writer, mut follower) = (log().writer(), log().follow().unwrap());
        for number in 0..500 {
            writer.append(&number).unwrap();
            assert_eq!(follower.by_ref().collect::<Vec<_>>(), [number]);
        }
        let files = std::fs::read_dir(folder.path()).unwrap();
        assert!(
            files
                .map(|f| f.unwrap().metadata().unwrap().len())
                .sum::<u64>()
                <= 100
        );
        assert_eq!(log().follow().unwrap().last(), Some(499));
    }

    #[test]
    fn a_torn_line_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log.jsonl");
        std::fs::write(&path, "[1]\n[2").unwrap();
        let log = || Log::<Vec<u32>>::new(path.clone(), 1000);
        log().writer().append(&vec![3]).unwrap();
        assert_eq!(log().follow().unwrap().collect::<Vec<_>>(), [[1], [3]]);
        assert_eq!(log().tail(6).unwrap(), [[3]]);
    }
}
