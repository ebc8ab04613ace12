//! Finds and ends the processes that swarm started, and no others.
//!
//! A process is ours if it carries our mark in its environment or the mark's [`brand`], or descends
//! from one that does, as far as [`Lineage`] can tell.
//! A process id on disk proves nothing, since ids are used again.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::lineage::{Lineage, ProcessRow};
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

    /// The name of each process of this owner's jobs, by its id.
    pub fn programs(&self) -> BTreeMap<u32, String> {
        let tree = Tree::below(None);
        tree.map(|mut tree| tree.programs(&format!("{}=", self.0)))
            .unwrap_or_default()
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
    Tree::below(root)?.end(mark)
}

/// The processes of a job, as far as they have been seen.
pub(super) struct Tree {
    system: System,
    lineage: Lineage,
    /// The root is marked by its id only at the first look. Later its start time must match too.
    root: Option<Pid>,
}

impl Tree {
    /// `root` is the caller, or a child that it has not waited for, so its id is not used again.
    pub fn below(root: Option<u32>) -> Result<Self> {
        Ok(Self {
            system: System::new()?,
            lineage: Lineage::default(),
            root: root.map(Pid::from_u32),
        })
    }

    /// Remembers the descendants that there are now, for when they are orphans.
    pub fn watch(&mut self) {
        self.look(UpdateKind::Never, |_| false);
    }

    fn look(&mut self, environ: UpdateKind, is_marked: impl Fn(&Process) -> bool) -> Vec<u32> {
        let details = ProcessRefreshKind::nothing().without_tasks();
        let details = details.with_environ(environ);
        (self.system).refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let root = self.root.take();
        let seen = |process: &Process| ProcessRow {
            pid: process.pid().as_u32(),
            started: process.start_time(),
            parent: process.parent().map(Pid::as_u32),
            session: process.session_id().map(Pid::as_u32),
            is_marked: root == Some(process.pid()) || is_marked(process),
        };
        let processes: Vec<_> = self.system.processes().values().map(seen).collect();
        self.lineage.look(&processes, Instant::now())
    }

    /// These processes and all that carry `mark`, but for the caller and the dead.
    fn living(&mut self, mark: &str) -> Vec<&Process> {
        // A mark without a value stands for every job of its owner.
        let (brand, unheeded) = (brand(mark), if mark.ends_with('=') { JOB_BITS } else { 0 });
        let is_marked = |process: &Process| {
            let mut variables = process.environ().iter();
            variables.any(|it| it.as_encoded_bytes().starts_with(mark.as_bytes()))
                || platform::brand_of(process.pid().as_u32())
                    .is_some_and(|theirs| theirs >> unheeded == brand >> unheeded)
        };
        let mut ours = self.look(UpdateKind::Always, is_marked);
        ours.retain(|&pid| pid != std::process::id());
        // Mostly parents first, so that no shell goes on to its next command.
        ours.sort_unstable();
        let ours = (ours.iter()).filter_map(|&pid| self.system.process(Pid::from_u32(pid)));
        ours.filter(|it| !matches!(it.status(), ProcessStatus::Zombie | ProcessStatus::Dead))
            .collect()
    }

    /// The name of each process that [`Self::end`] would end, by its id.
    pub fn programs(&mut self, mark: &str) -> BTreeMap<u32, String> {
        let named = |it: &Process| (it.pid().as_u32(), it.name().to_string_lossy().into());
        self.living(mark).into_iter().map(named).collect()
    }

    /// Ends these processes, and all that carry `mark`. The caller itself is spared.
    pub fn end(mut self, mark: &str) -> Result<()> {
        let started = Instant::now();
        let mut warned: HashSet<(Pid, u64)> = HashSet::new();
        loop {
            let mut left = Vec::new();
            for process in self.living(mark) {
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
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};

    use super::*;

    /// As on macOS: nothing adopts the orphan, and it shows no mark.
    #[test]
    fn an_orphan_without_a_mark_is_ended_and_a_stranger_is_not() {
        let mut stranger = Command::new("sleep").arg("600").spawn().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "read -r go; sleep 600 & echo started"]);
        platform::own_session(shell.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let mut shell = shell.spawn().unwrap();
        let mut output = BufReader::new(shell.stdout.take().unwrap());

        let mut tree = Tree::below(Some(shell.id())).unwrap();
        tree.watch();
        drop(shell.stdin.take());
        output.read_line(&mut String::new()).unwrap();
        tree.watch();
        shell.wait().unwrap();
        tree.end("SWARM_OWNER_nobody=has-this").unwrap();

        // The pipe closes only once the orphan is gone.
        let (sender, closed) = std::sync::mpsc::channel();
        thread::spawn(move || sender.send(output.read(&mut [0]).unwrap()));
        let (closed, status) = (closed.recv_timeout(GIVE_UP), stranger.try_wait().unwrap());
        stranger.kill().and_then(|()| stranger.wait()).unwrap();
        assert_eq!((closed, status), (Ok(0), None));
    }
}
