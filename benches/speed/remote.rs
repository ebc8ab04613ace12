//! What 1,000 remote tasks, 200 at once, cost the machine that coordinates them.
//!
//! The sites are simulated: a stand-in for `ssh` runs their processes here, in a home of their own.
//! All that passes through the pipe is real. It needs Linux.

use std::time::{Duration, Instant};

use crate::fixture::*;
use crate::running::cpu_time;
use crate::support::*;

const TASKS: usize = 1000;
const AT_ONCE: usize = 200;

const SSH: &str = r#"while [ "$1" != -- ]; do shift; done; shift 2
cd "$HOME/../host" && exec env -i HOME="$PWD" PATH="$PATH" NOTES="$NOTES" TMPDIR="$TMPDIR" sh -c "$*""#;

pub fn run() {
    let sb = Sandbox::new();
    sb.at(sb.root().join("host"));
    sb.write_script(sb.bin().join("ssh"), SSH);
    let gate = std::fs::File::create(sb.notes().join("gate")).unwrap();
    gate.lock().unwrap();
    let config = format!(
        "check: 'true'\nlimits: {{ parallel: {AT_ONCE} }}\nrunner: {{ ssh: [{{ host: one, workers: {AT_ONCE} }}] }}"
    );
    let agent = format!(r#": >"$NOTES/up-$SWARM_TASK"; flock -s 9 9<"$NOTES/gate"; {QUICK_AGENT}"#);
    plan(&sb, &config, &agent, slugs(TASKS).iter().map(|it| task(it)));
    sb.launch();
    poll_for(DEADLINE * 10, || (agents_up(&sb) == AT_ONCE).then_some(())).unwrap();

    let status = sb.status();
    let coordinator = status.coordinator_pid.unwrap();
    let mut all = Vec::from_iter(status.tasks.iter().filter_map(|it| it.pid));
    all.push(coordinator);
    let (before, window) = (cpu_time(&all), Duration::from_secs(30));
    std::thread::sleep(window);
    let idle = (cpu_time(&all) - before).div_duration_f64(window) / AT_ONCE as f64;
    let shared: f64 = all
        .iter()
        .map(|it| megabytes(*it, "smaps_rollup", "Pss:"))
        .sum();
    println!("An idle attempt: {:.3}% of a core", idle * 100.0);
    println!("The coordinator and {AT_ONCE} supervisors: {shared:.0} MB");

    drop(gate);
    let (started, before) = (Instant::now(), cpu_time(&[coordinator]));
    let (mut used, mut peak) = (before, 0.0_f64);
    while alive(coordinator) {
        used = used.max(cpu_time(&[coordinator]));
        peak = peak.max(megabytes(coordinator, "status", "VmHWM:"));
        std::thread::sleep(Duration::from_secs(1));
    }
    let took = started.elapsed();
    let staged = sb.status().tasks.iter().filter(|it| it.staged).count();
    let share = (used - before).div_duration_f64(took);
    println!(
        "{staged} tasks staged in {took:.0?}. The coordinator: {share:.2} cores, at most {peak:.0} MB"
    );
}

fn megabytes(pid: u32, file: &str, key: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let kilobytes = text
        .lines()
        .find_map(|it| it.strip_prefix(key)?.split_whitespace().next());
    kilobytes.map_or(0.0, |it| it.parse::<f64>().unwrap() / 1000.0)
}
