//! Every command of a mission, once, to see how each grows with the repository and the plan.

use std::path::Path;

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

/// A worktree of a large repository is large, so it gets few.
const TASKS_ON_A_REAL_REPOSITORY: [usize; 2] = [1, 4];

const PACKAGE_FILES: usize = 50_000;

/// It comes before the plan is written.
const INIT: &str = "init --no-plan";

const COMMANDS: [&str; 13] = [
    "spec",
    "launch",
    "wait",
    "status",
    "diff t1",
    "logs t1",
    "report",
    "merge --dry-run",
    "merge --yes",
    "commit --dry-run",
    "stop",
    "clean --yes",
    "undo",
];

pub fn run(repositories: &[String]) {
    println!(
        "| Seconds | `{INIT}` | {} |\n|---|--:|{}",
        COMMANDS.map(|command| format!("`{command}`")).join(" | "),
        "--:|".repeat(COMMANDS.len())
    );
    for tasks in [1, 32, 200] {
        mission("2 files", &Sandbox::new(), tasks, "");
    }
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", "node_modules/\n")]);
    for file in 0..PACKAGE_FILES {
        sb.write(
            format!("node_modules/p{}/lib/f{file}.js", file / 25),
            "x".repeat(3000),
        );
    }
    mission(
        &format!("`copy` of {PACKAGE_FILES} files"),
        &sb,
        4,
        "copy: [node_modules]",
    );
    for path in repositories {
        for tasks in TASKS_ON_A_REAL_REPOSITORY {
            let sb = clone_of(&Path::new(path).canonicalize().unwrap());
            mission(&format!("{} files", sb.files("HEAD").len()), &sb, tasks, "");
        }
    }
}

fn mission(label: &str, sb: &Sandbox, tasks: usize, config: &str) {
    let init = time(swarm(sb, INIT)).as_secs_f64();
    let config = format!("check: 'true'\nlimits: {{ parallel: 32 }}\n{config}");
    plan(
        sb,
        &config,
        QUICK_AGENT,
        slugs(tasks).iter().map(|slug| task(slug)),
    );
    sb.sh("sync");
    let times = COMMANDS.map(|command| format!("{:.3}", time(swarm(sb, command)).as_secs_f64()));
    println!(
        "| {label}, {} | {init:.3} | {} |",
        swarm::text::count(tasks, "task"),
        times.join(" | ")
    );
}
