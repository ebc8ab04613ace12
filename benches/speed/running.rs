//! What swarm costs while agents work.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

pub fn hook() {
    let sb = repository(FILES, 200);
    plan(
        &sb,
        "check: sh test.sh",
        IDLE_AGENT,
        slugs(8).iter().map(|slug| task(slug)),
    );
    sb.launch();
    spin_until(|| agents_up(&sb) == 8);
    let worktree = sb.worktree("t1").dir;
    let edit = |path: &str| {
        let input = json!({ "file_path": worktree.join(path), "content": "x\n".repeat(1000) });
        json!({ "hook_event_name": "PreToolUse", "tool_name": "Write", "cwd": worktree, "tool_input": input }).to_string()
    };
    let folder = sb.state_dir().join("mission/tasks/t1");
    let hook = |path| {
        sb.command(Path::new(SWARM).with_file_name("swarm-hook"))
            .arg(&folder)
            .stdin(edit(path))
    };
    hook("README.md").run().ok().says("deny");
    assert_eq!(hook("t1/new.rs").run().ok().stdout, "");
    sb.write("hook.sh", "input=$(cat)\ngrep -q t1 .swarm/plan.yaml\n");
    let contenders: Vec<Contender> = vec![
        ("swarm-hook", Box::new(|| time(hook("t1/new.rs")))),
        (
            "bash: read, and grep one file",
            Box::new(|| time(sb.command("bash").arg("hook.sh").stdin(edit("t1/new.rs")))),
        ),
        ("floor: true", Box::new(|| time(sb.command("true")))),
    ];
    compare("allow an edit", 201, contenders);
}

pub fn handover() {
    let run = || {
        let sb = Sandbox::new();
        let agent =
            format!(r#": >"$NOTES/start-$SWARM_TASK"; {QUICK_AGENT}; : >"$NOTES/end-$SWARM_TASK""#);
        plan(&sb, "", &agent, [task("t1"), task("t2").needs("t1")]);
        sb.run_to_end();
        let at = |note| {
            sb.notes()
                .join(note)
                .metadata()
                .unwrap()
                .modified()
                .unwrap()
        };
        at("start-t2").duration_since(at("end-t1")).unwrap()
    };
    compare(
        "from a promise to its dependant's start: no check, two files to check out",
        11,
        vec![("swarm", Box::new(run))],
    );
}

pub fn spec() {
    let run = || {
        let sb = Sandbox::new();
        let tasks = slugs(200).into_iter().map(|slug| {
            let patterns = [
                "lib/@/*.rs",
                "lib/@.rs",
                "tests/@_*.rs",
                "docs/**/@.md",
                "web/*/@/**",
                "**/@.sql",
                "api/@/",
                "cfg/@.{yml,json}",
                "db/@_*.txt",
            ];
            patterns.iter().fold(task(&slug), |task, pattern| {
                task.create(&pattern.replace('@', &slug))
            })
        });
        // The pattern that reaches everywhere would overlap, if its files were not shared.
        plan(&sb, "shared: ['**/*.sql']", IDLE_AGENT, tasks);
        time(swarm(&sb, "spec"))
    };
    compare(
        "spec, 200 tasks of 10 patterns",
        5,
        vec![("swarm", Box::new(run))],
    );
}

pub fn cpu_time(pids: &[u32]) -> Duration {
    let pids: Vec<_> = pids.iter().copied().map(Pid::from_u32).collect();
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing().with_cpu().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&pids), true, details);
    Duration::from_millis(
        system
            .processes()
            .values()
            .map(|process| process.accumulated_cpu_time())
            .sum(),
    )
}

pub fn footprint() {
    let megabytes = |pid: Option<u32>| memory(pid.unwrap()).unwrap() as f64 / 1e6;
    let sb = Sandbox::new();
    plan(
        &sb,
        "limits: { parallel: 32 }",
        IDLE_AGENT,
        slugs(32).iter().map(|slug| task(slug)),
    );
    sb.launch();
    spin_until(|| agents_up(&sb) == 32);
    let mut pids = sb.processes();
    pids.extend(sb.status().tasks.iter().filter_map(|task| task.pid));
    pids.sort();
    pids.dedup();
    // The system counts each process's time in steps of 10 ms, so the window has to be long.
    let (before, window) = (cpu_time(&pids), Duration::from_secs(120));
    std::thread::sleep(window);
    let share = (cpu_time(&pids) - before).div_duration_f64(window);
    println!(
        "\n32 idle workers, with tmux and every process of swarm's\n  CPU {:.2}% of a core",
        share * 100.0
    );
    println!(
        "  supervisor {:.1} MB, coordinator {:.1} MB",
        megabytes(sb.task("t1").pid),
        megabytes(sb.status().coordinator_pid)
    );
    drop(sb);

    let sb = Sandbox::new();
    let agent = r#"mkdir -p t1; echo $SWARM_TURN | tee t1/file
        case $SWARM_TURN in 100|10000) : >"$NOTES/up-$$"; sleep 2;; esac"#;
    plan(&sb, "limits: { turns: 10000 }", agent, [task("t1")]);
    sb.launch();
    println!("\none supervisor, with a changed file to save after each turn");
    for (stop, turns) in [(1, 100), (2, 10_000)] {
        while agents_up(&sb) < stop {
            assert!(sb.status().running);
            std::thread::sleep(Duration::from_millis(500));
        }
        println!(
            "  after {turns} turns {:.1} MB",
            megabytes(sb.task("t1").pid)
        );
    }
}
