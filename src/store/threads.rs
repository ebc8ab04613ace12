//! Spreads work on many files over threads.

use std::thread;

use anyhow::{Context, Result};

/// Fewer files are copied sooner than a thread pays off.
const FILES_A_THREAD: usize = 1000;

/// How many of `files` each thread should copy.
pub fn share_of(files: usize) -> usize {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    files.div_ceil(cores).max(FILES_A_THREAD)
}

/// Gives each share a thread, and returns what came of them, in order.
pub fn side_by_side<Share: Send, Done: Send>(
    shares: impl Iterator<Item = Share>,
    work: impl Fn(Share) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, || work(share));
        let threads = shares.map(start).collect::<Result<Vec<_>, _>>()?;
        let ended = threads.into_iter().map(|thread| thread.join().ok());
        ended
            .map(|done| done.context("a thread broke off")?)
            .collect()
    })
}
