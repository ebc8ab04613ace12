//! Finds and ends the processes that swarm started, and no others.
//!
//! A process is ours if it carries our mark in its environment or the mark's [`brand`], or descends
//! from one that does.
//! A process id on disk proves nothing, since ids are used again.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sysinfo::{
    Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::{Env, platform};

/// How long a process gets to end by itself, and then to die.
const GRACE: Duration = Duration::from_secs(3);
const GIVE_UP: Duration = Duration::from_secs(20);

/// Whoever starts jobs: a task's supervisor, the merge queue, a delegated job.
///
/// Its name is the same after a restart, so it can end what it left behind.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Owner(String);

impl Owner {
    /// `id` is unique on this machine, and holds only letters, digits and `_`.
    pub fn new(id: &str) -> Self {
        Self(format!("SWARM_OWNER_{id}"))
    }

    /// Ends every job of this owner.
    pub fn end_all(&self) -> Result<()> {
        end(&format!("{}=", self.0), None)
    }

    /// Marks whatever runs with `env` as this owner's.
    pub fn adopt(&self, env: &mut Env) {
        env.set(&self.0, "");
    }

    /// The variable that marks one new job. It has the owner in its name, so marks nest.
    pub(super) fn mark(&self) -> (&str, String) {
        (&self.0, uuid::Uuid::new_v4().simple().to_string())
    }
}

/// How much of a brand tells one job of an owner from another.
const JOB_BITS: u32 = 22;

/// A mark as a number, for the daemons that overwrite their environment. Its top bits are 01,
/// which sets it apart from "unlimited" and from any limit that a person would choose.
pub(super) fn brand(mark: &str) -> u64 {
    let hash = |text| BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
    let (owner, job) = mark.split_once('=').unwrap_or((mark, ""));
    1 << 62 | hash(owner) >> (2 + JOB_BITS) << JOB_BITS | hash(job) >> (64 - JOB_BITS)
}

/// Ends `root`, all processes with a variable that starts with `mark`, and their descendants.
/// The caller itself is spared.
pub(super) fn end(mark: &str, root: Option<u32>) -> Result<()> {
    let started = Instant::now();
    let mut system = System::new()?;
    // Remembered with their start times, since a child is orphaned when its parent ends.
    let mut warned: HashSet<(Pid, u64)> = HashSet::new();
    let mut root = root.map(Pid::from_u32);
    // A mark without a value stands for every job of its owner.
    let (brand, unheeded) = (brand(mark), if mark.ends_with('=') { JOB_BITS } else { 0 });
    let is_branded = |pid: Pid| {
        platform::brand_of(pid.as_u32())
            .is_some_and(|theirs| theirs >> unheeded == brand >> unheeded)
    };
    loop {
        let details = ProcessRefreshKind::nothing().without_tasks();
        let details = details.with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);

        let mut children: HashMap<Option<Pid>, Vec<_>> = HashMap::new();
        let mut ours = Vec::new();
        for process in system.processes().values() {
            let mut variables = process.environ().iter();
            if variables.any(|v| v.as_encoded_bytes().starts_with(mark.as_bytes()))
                || is_branded(process.pid())
                || root == Some(process.pid())
                || warned.contains(&(process.pid(), process.start_time()))
            {
                ours.push(process);
            } else {
                children.entry(process.parent()).or_default().push(process);
            }
        }
        root = None;

        let mut left = Vec::new();
        while let Some(process) = ours.pop() {
            ours.extend(children.remove(&Some(process.pid())).unwrap_or_default());
            let dead = matches!(
                process.status(),
                ProcessStatus::Zombie | ProcessStatus::Dead
            );
            if dead || process.pid().as_u32() == std::process::id() {
                continue;
            }
            left.push(process.pid());
            if warned.insert((process.pid(), process.start_time())) {
                process.kill_with(Signal::Term);
            } else if started.elapsed() > GRACE {
                process.kill_with(Signal::Kill);
            }
        }
        if left.is_empty() {
            return Ok(());
        }
        if started.elapsed() > GIVE_UP {
            bail!("cannot end process {}", crate::text::list(left, 10));
        }
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(2), GRACE / 30));
    }
}
