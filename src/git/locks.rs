//! The locks on all refs at once, which any git may take for a moment, swarm's too.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::process::runs_since;
use crate::store::optional;

const LOCKS: [&str; 2] = ["packed-refs.lock", "reftable/tables.list.lock"];

/// Far longer than a library inside some editor holds one.
const OLD: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(6);

/// Such a lock may be the user's, so it goes only if it is old, and no git is left on the machine
/// that could have taken it.
pub fn remove_dead_ref_locks(common_dir: &Path) -> Result<()> {
    for lock in LOCKS.map(|name| common_dir.join(name)) {
        let taken_at = || lock.metadata().and_then(|about| about.modified()).ok();
        let started = Instant::now();
        while let Some(taken) = taken_at().filter(|_| started.elapsed() < PATIENCE) {
            let is_old = taken.elapsed().is_ok_and(|age| age > OLD);
            if is_old && !runs_since("git", taken)? && taken_at() == Some(taken) {
                optional(fs_err::remove_file(&lock))?;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
    Ok(())
}
