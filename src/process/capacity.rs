//! How much of the machine is free, within the limits of a container.

use std::path::Path;

use sysinfo::System;

/// What an agent's program takes, before it has started anything.
const WORKER_MEMORY: u64 = 300 << 20;

/// What a compiler or a linker may take.
const BUILD_JOB_MEMORY: u64 = 500 << 20;

/// One check that hangs must not hold up all others, even on one core.
const FEWEST_CHECKS: usize = 2;

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// Those that this process may use.
    pub cores: usize,
    /// Of all the machine's, by the load of the last minute.
    pub idle_cores: usize,
    /// Bytes that can be used, beyond a reserve for the user.
    pub spare_memory: u64,
}

impl Capacity {
    pub fn now() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let load = System::load_average().map_or(0.0, |load| load.one);
        let all_cores = super::platform::online_cores().unwrap_or(cores);
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let limits = cgroup_memory(Path::new("/sys/fs/cgroup"), &groups).into_iter();
        let spare = limits.chain(system_memory()).map(Memory::spare).min();
        Self {
            cores,
            idle_cores: (all_cores as f64 - load) as usize,
            spare_memory: spare.unwrap_or(u64::MAX),
        }
    }

    /// How many checks may run, while `running` do.
    pub fn checks(&self, running: usize) -> usize {
        match self.spare_memory {
            0 => 1,
            _ => (running + self.idle_cores)
                .min(self.cores)
                .max(FEWEST_CHECKS),
        }
    }

    /// How many more workers there is memory for.
    pub fn workers(&self) -> usize {
        (self.spare_memory / WORKER_MEMORY) as usize
    }

    /// How many compilers may run. The load is left out, since it lags behind swarm's own builds.
    pub fn build_jobs(&self) -> usize {
        ((self.spare_memory / BUILD_JOB_MEMORY) as usize).clamp(1, self.cores)
    }
}

pub const OUT_OF_MEMORY: &str = "the system ran out of memory and killed a process";

/// How many processes Linux has killed for lack of memory since it started.
pub fn memory_kills() -> Option<u64> {
    counter(Path::new("/proc/vmstat"), "oom_kill ")
}

#[derive(Debug, PartialEq)]
struct Memory {
    total: u64,
    free: u64,
}

impl Memory {
    fn spare(self) -> u64 {
        self.free.saturating_sub((self.total / 10).min(1 << 30))
    }
}

fn system_memory() -> Option<Memory> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let total = system.total_memory();
    let free = total.saturating_sub(system.used_memory());
    (total > 0).then_some(Memory { total, free })
}

/// The limit of each of the process's `groups`, and of those above them, in both of Linux's forms.
fn cgroup_memory(root: &Path, groups: &str) -> Vec<Memory> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (group, mount, [limit, usage, prefix]) = match line.splitn(3, ':').collect::<Vec<_>>()[..]
        {
            [_, "", group] => (group, "", ["memory.max", "memory.current", ""]),
            [_, "memory", group] => {
                let names = ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"];
                (group, "memory", names)
            }
            _ => continue,
        };
        // A container may see its own group as the root, under the name that it has outside.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = root.join(mount).join(group);
            let read = |file: &str, name: &str| counter(&folder.join(file), name);
            let Some((total, used)) = read(limit, "").zip(read(usage, "")) else {
                continue;
            };
            // The system takes cached files back when it needs the room.
            let kinds = ["active_file ", "inactive_file "].iter();
            let cached = kinds.filter_map(|kind| read("memory.stat", &format!("{prefix}{kind}")));
            let free = total.saturating_sub(used.saturating_sub(cached.sum()));
            limits.push(Memory { total, free });
        }
    }
    limits
}

/// The number on the first line of `file` that begins with `name`.
fn counter(file: &Path, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut lines = text.lines();
    lines.find_map(|line| line.strip_prefix(name))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_limit_counts_and_its_cached_files_are_free() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "inactive_file 300\nactive_file 100\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.current", "800\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
            ("memory/memory.usage_in_bytes", "700\n"),
            (
                "memory/memory.stat",
                "active_file 1\ntotal_active_file 200\n",
            ),
        ] {
            let file = root.path().join(file);
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, text).unwrap();
        }
        for (groups, total, free) in [
            ("0::/pod/app\n", 1000, 500),
            ("5:cpu:/\n4:memory:/docker/1f\n", 2000, 1500),
        ] {
            assert_eq!(cgroup_memory(root.path(), groups), [Memory { total, free }]);
        }
    }

    #[test]
    fn checks_follow_the_idle_cores_and_the_memory() {
        let checks = |idle_cores, spare_memory, running| {
            let cores = 8;
            Capacity {
                cores,
                idle_cores,
                spare_memory,
            }
            .checks(running)
        };
        assert_eq!([checks(64, 1, 0), checks(1, 1, 3)], [8, 4]);
        assert_eq!([checks(0, 1, 0), checks(8, 0, 0)], [2, 1]);
    }
}
