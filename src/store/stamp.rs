//! Tells whether a file has changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// In seconds.
const LONGEST_STEP: i64 = 2;

/// Differs after any change to a file. No program can set the time in it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn new(about: &Metadata) -> Self {
        Self {
            inode: about.ino(),
            length: about.len(),
            changed: (about.ctime(), about.ctime_nsec()),
        }
    }

    /// Whether another change could still leave the same time. File systems count it in steps.
    pub fn is_recent(&self) -> bool {
        jiff::Timestamp::now()
            .as_second()
            .saturating_sub(self.changed.0)
            <= LONGEST_STEP
    }

    /// A link is not followed.
    pub fn of(path: &Path) -> Option<Self> {
        Some(Self::new(&path.symlink_metadata().ok()?))
    }
}
