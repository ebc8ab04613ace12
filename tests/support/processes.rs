//! Looks at processes, and kills the ones that a test started.

use rustix::process::{Signal, kill_process};
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind,
};

fn look_at(which: ProcessesToUpdate, details: ProcessRefreshKind) -> System {
    let mut system = System::new().unwrap();
    system.refresh_processes_specifics(which, true, details.without_tasks());
    system
}

fn is_live(process: &Process) -> bool {
    !matches!(
        process.status(),
        ProcessStatus::Zombie | ProcessStatus::Dead
    )
}

/// Resident memory in bytes, or `None` if the process has ended.
pub fn memory(pid: u32) -> Option<u64> {
    let pid = Pid::from_u32(pid);
    let details = ProcessRefreshKind::nothing().with_memory();
    let system = look_at(ProcessesToUpdate::Some(&[pid]), details);
    system
        .process(pid)
        .filter(|process| is_live(process))
        .map(Process::memory)
}

/// A zombie is not alive: in a container, nothing may ever collect it.
pub fn alive(pid: u32) -> bool {
    memory(pid).is_some()
}

/// SIGKILL, as if to all at the same instant: none gets to react to another's death.
pub fn kill(pids: &[u32]) {
    for signal in [Signal::STOP, Signal::KILL] {
        for pid in pids
            .iter()
            .filter_map(|&pid| rustix::process::Pid::from_raw(pid as i32))
        {
            let _ = kill_process(pid, signal);
        }
    }
}

/// The live processes whose environment holds `entry` (`NAME=value`).
pub(super) fn processes_with(entry: &str) -> Vec<u32> {
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    look_at(ProcessesToUpdate::All, details)
        .processes()
        .values()
        .filter(|process| is_live(process) && process.environ().iter().any(|had| had == entry))
        .map(|process| process.pid().as_u32())
        .collect()
}
