//! Finds and ends the processes that swarm started, and no others.
//!
//! A process is ours if it carries our mark in its environment, or descends from one that does.
//! A process id on disk proves nothing, since ids are used again.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use sysinfo::{
    Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::Env;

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

/// Ends `root`, all processes with a variable that starts with `mark`, and their descendants.
/// The caller itself is spared.
pub(super) fn end(mark: &str, root: Option<u32>) -> Result<()> {
    let started = Instant::now();
    let mut system = System::new()?;
    // Remembered with their start times, since a child is orphaned when its parent ends.
    let mut warned: HashSet<(Pid, u64)> = HashSet::new();
    let mut root = root.map(Pid::from_u32);
    loop {
        let details = ProcessRefreshKind::nothing().without_tasks();
        let details = details.with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);

        let mut children: HashMap<Option<Pid>, Vec<_>> = HashMap::new();
        let mut ours = Vec::new();
        for process in system.processes().values() {
            let mut variables = process.environ().iter();
            if variables.any(|v| v.as_encoded_bytes().starts_with(mark.as_bytes()))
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

/// Whether anyone's process whose name starts with `program` has been running since `moment`.
pub fn runs_since(program: &str, moment: SystemTime) -> Result<bool> {
    let mut system = System::new()?;
    let details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    // Start times are only known to the second.
    let latest = moment.duration_since(SystemTime::UNIX_EPOCH)?.as_secs() + 1;
    Ok(system.processes().values().any(|process| {
        let is_named = process
            .name()
            .as_encoded_bytes()
            .starts_with(program.as_bytes());
        is_named && process.start_time() <= latest && process.status() != ProcessStatus::Zombie
    }))
}
