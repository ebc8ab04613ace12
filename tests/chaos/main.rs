//! Missions of misbehaving agents, while swarm's processes are killed at random moments.
//!
//! The seed fixes the mission and the order of the blows; where each lands is up to the machine.
//! `docs/reliability.md` has the commands for a long run.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use support::*;

const VICES: [&str; 14] = [
    "none",
    "early",
    "crash",
    "limited",
    "server",
    "stray",
    "conflict",
    "breaker",
    "leaky",
    "leaked",
    "weak",
    "large",
    "competing",
    "adder",
];

const SECRET: &str = "planted-3141592653";

/// Red when two tasks are `exclusive`, though each is green alone.
const CHECK: &str = "sleep 0.1\n[ \"$(ls */exclusive 2>/dev/null | wc -l)\" -le 1 ]";

/// A filter that names the git which lands work, and makes it slow enough to be hit.
const SLOW_LANDING: &str = r#"if [ "$GIT_REFLOG_ACTION" = "swarm: merge" ]; then
    echo $PPID >>"$NOTES/landing.note"; sleep 0.05; fi; cat"#;

/// Splits the stuck task in two.
const PLANNER: &str = r#"sleep 0.2
    stuck=$(sed -n 's/^  "slug": "\(.*\)",$/\1/p' "$PROMPT")
    part() { echo "{\"slug\": \"$1\", \"goal\": \"A part.\", \"scope\": {\"create\": [\"$1/\"]}}"; }
    echo "{\"tasks\": [$(part "$stuck-x"), $(part "$stuck-y")]}""#;

/// Finds one bug, until `fix-bugged` has been at work.
const TESTER: &str = r#"sleep 0.2
    bug='{"kind": "bug", "task": "bugged", "expected": "It is mended", "evidence": "Seen"}'
    if [ ! -e bugged ] || ls bugged/*-fix-bugged >/dev/null 2>&1; then bug=; fi
    passes=$(seq -s , -f '{"id": %g, "result": "PASS", "evidence": "Seen"}' 500)
    echo "{\"results\": [$passes], \"bugs\": [$bug]}""#;

const BLOWS_A_MISSION: usize = 25;

fn pick(dice: &mut Rng, pids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    dice.choose_multiple(pids, 1)
}

fn pause(dice: &mut Rng, longest_millis: u64) {
    sleep(Duration::from_millis(dice.u64(..longest_millis)));
}

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.parse().ok()
}

fn mission(sb: &Sandbox, dice: &mut Rng, tasks: usize, parallel: usize) {
    sb.commit(&[
        ("list", "list\n\nof\nall\n"),
        (".gitattributes", "draft-1-* filter=slow\n"),
    ]);
    sb.git(&["config", "filter.slow.smudge", SLOW_LANDING]);
    sb.commit_check(CHECK);
    sb.give_secret("PLANTED_TOKEN", SECRET);
    sb.config(&format!(
        "check: sh test.sh\nshared: [list]\nrescue: true\nescalate: {{ model: strong }}\nqa: true\n\
         limits: {{ parallel: {parallel}, turns: 100 }}"
    ));
    let play = |worker: &str, settings: &str| {
        sb.agent(
            worker,
            &[&format!("{settings}\n{}", include_str!("agent.sh"))],
        );
    };
    sb.agent("_planner", &[PLANNER]);
    sb.agent("_qa", &[TESTER]);
    play("fix-bugged", "VICE=none FOLDER=bugged");
    let others = (1..tasks).map(|number| {
        let (slug, vice) = (format!("t{number}"), VICES[dice.usize(..VICES.len())]);
        play(&slug, &format!("VICE={vice}"));
        let mut task = task(&slug);
        match vice {
            "large" => ["x", "y"]
                .iter()
                .for_each(|part| play(&format!("{slug}-{part}"), "VICE=none")),
            "competing" => {
                play(&format!("{slug}.1"), "VICE=conflict");
                play(&format!("{slug}.2"), "VICE=crash");
                task = task.with("attempts", 2);
            }
            _ => {}
        }
        match dice.usize(1..number * 4 + 1) {
            need if need < number => task.needs(&format!("t{need}")),
            _ => task,
        }
    });
    play("bugged", "VICE=none");
    sb.plan([task("bugged")].into_iter().chain(others));
}

/// Returns whether the blow hit anything.
fn strike(sb: &Sandbox, dice: &mut Rng, small_disk: Option<&PathBuf>) -> bool {
    let status = sb.status();
    let attempts = status.tasks.iter().flat_map(|task| &task.attempts);
    let workers = status.tasks.iter().chain(attempts);
    let victims = match dice.usize(..12) {
        0 => Vec::from_iter(status.coordinator_pid),
        1 | 2 => pick(dice, workers.filter_map(|task| task.pid)),
        3 => {
            let latest = workers.filter_map(|task| sb.noted(&format!("{}.pid", task.slug)).pop());
            let ours = sb.processes();
            let agents = latest.flat_map(|pid| pid.parse());
            pick(dice, agents.filter(|pid| ours.contains(pid)))
        }
        4 => Vec::from_iter(
            sb.tmux(&["display", "-p", "#{pid}"])
                .stdout
                .trim()
                .parse()
                .ok(),
        ),
        5 => sb.processes(),
        6 => pick(dice, sb.processes()),
        7 if small_disk.is_some() => return fill(small_disk.unwrap(), dice),
        7 | 8 => {
            let command: &[&str] = if dice.usize(..4) == 0 {
                &["launch"]
            } else {
                &["merge", "--yes"]
            };
            let mut running = sb.spawn_swarm(command);
            pause(dice, 200);
            return running.is_running();
        }
        9 | 10 => return strike_follow_up(sb, dice),
        _ => return strike_landing(sb, dice, small_disk),
    };
    kill(&victims);
    !victims.is_empty()
}

/// Waits a while for a choice, a new plan or a round of QA, and hits it a moment later.
fn strike_follow_up(sb: &Sandbox, dice: &mut Rng) -> bool {
    let lock = sb.state_dir().join("locks/task-_follow-up");
    let running = poll_for(Duration::from_secs(2), || {
        let pid: u32 = std::fs::read_to_string(&lock).ok()?.trim().parse().ok()?;
        let ours = || sb.processes().contains(&pid) && Some(pid) != sb.status().coordinator_pid;
        (alive(pid) && ours()).then_some(pid)
    });
    let Some(pid) = running else { return false };
    pause(dice, 200);
    let ours = sb.processes();
    let was_running = ours.contains(&pid);
    kill(&Vec::from_iter(
        ours.into_iter()
            .filter(|it| *it == pid || dice.usize(..4) == 0),
    ));
    was_running
}

/// Waits for the git that moves the base in the user's checkout, and hits it a moment later.
fn strike_landing(sb: &Sandbox, dice: &mut Rng, small_disk: Option<&PathBuf>) -> bool {
    let mut merge = sb.spawn_swarm(&["merge", "--yes"]);
    let earlier = sb.noted("landing").len();
    let git = poll("the base moves, or the merge ends", || {
        let git = sb.noted("landing").get(earlier).map(|pid| pid.parse());
        git.map(Result::ok)
            .or((!merge.is_running()).then_some(None))
    });
    let Some(git) = git else { return false };
    pause(dice, 80);
    let was_moving = alive(git);
    match (dice.usize(..4), small_disk) {
        (0, Some(disk)) => drop(fill(disk, dice)),
        (0 | 1, _) if was_moving => {
            kill(&[git]);
            merge.wait();
        }
        (2, _) if was_moving => kill(&[git, merge.pid()]),
        _ => kill(&sb.processes()),
    }
    was_moving
}

fn fill(disk: &std::path::Path, dice: &mut Rng) -> bool {
    let mut ballast = tempfile::NamedTempFile::new_in(disk).unwrap();
    while ballast.write_all(&[1; 1 << 16]).is_ok() {}
    pause(dice, 1500);
    true
}

fn finish_and_verify(sb: &Sandbox, patience: Duration) {
    let wait = || sb.command(SWARM).arg("wait").deadline(patience).run();
    wait();
    sb.launch();
    wait().ok();
    sb.merge();
    let status = sb.status();
    assert!(status.tasks.iter().all(|task| task.state == State::Merged));
    sb.swarm(&["stop"]).ok();
    until("no process is left", || sb.processes().is_empty());
    sb.swarm(&["clean", "--yes"]).ok();

    assert_eq!(
        sb.noted("intruders"),
        [""; 0],
        "two agents shared a worktree"
    );
    let reachable = sb.git(&["rev-list", "--all"]);
    for commit in sb.noted("commits") {
        assert!(reachable.contains(&commit), "the commit {commit} is lost");
    }
    let files = BTreeSet::from_iter(sb.files("main"));
    for draft in sb.noted("drafts") {
        assert!(files.contains(&draft), "the file {draft} is lost");
    }
    // Only `clean --all` would save the worktree of a task that was split.
    let saved =
        sb.sh("git log --all --format= --name-only; cd ../*.worktrees && ls */*/draft-* || true");
    for draft in sb.noted("unlanded") {
        assert!(saved.contains(&draft), "the file {draft} is lost");
    }
    assert!(!files.contains("stray"));
    assert_eq!(sb.git(&["log", "--oneline", "-S", SECRET, "main"]), "");
    let clone = sb.at(sb.tmp().join("clone"));
    sb.git(&["clone", "-q", ".", clone.path("").to_str().unwrap()]);
    for position in BTreeSet::from_iter(sb.git(&["reflog", "--format=%H", "main"]).lines()) {
        clone.sh(&format!(
            "git checkout -q {position}; git clean -qfdx; sh test.sh"
        ));
    }
    assert_eq!(sb.git(&["rev-list", "--merges", "main"]), "");
    let merges = sb.sh("git log --format=%B main | grep ^Swarm-Task:");
    let distinct = BTreeSet::from_iter(merges.lines());
    assert_eq!(
        (merges.lines().count(), distinct.len()),
        (status.tasks.len(), status.tasks.len()),
        "{merges}"
    );
    assert_eq!(sb.git(&["status", "--porcelain"]), "?? .swarm/");
    assert_eq!(
        sb.sh(
            "find .git -maxdepth 3 -name '*.lock' ! -path '*/worktrees/*' ! -name maintenance.lock"
        ),
        ""
    );
    sb.git(&["fsck", "--no-dangling"]);
}

#[test]
fn a_mission_finishes_whatever_is_killed() {
    let small_disk: Option<PathBuf> = setting("CHAOS_DISK");
    let (wanted, first_seed) = (
        setting("CHAOS_KILLS").unwrap_or(BLOWS_A_MISSION / 2),
        setting("CHAOS_SEED").unwrap_or(1),
    );
    let (mut kills, started) = (0, Instant::now());
    for seed in first_seed.. {
        let folder = small_disk
            .as_ref()
            .map(|disk| tempfile::tempdir_in(disk).unwrap());
        let repo = folder
            .as_ref()
            .map_or("repo".into(), |folder| folder.path().join("repo"));
        let (sb, mut dice) = (
            Sandbox::empty().new_repo(repo.to_str().unwrap()),
            Rng::with_seed(seed),
        );
        mission(&sb, &mut dice, 12, 4);
        sb.launch();
        for _ in 0..BLOWS_A_MISSION {
            pause(&mut dice, 500);
            kills += usize::from(strike(&sb, &mut dice, small_disk.as_ref()));
            if sb
                .status()
                .tasks
                .iter()
                .all(|task| task.state == State::Merged)
            {
                break;
            }
            if !sb.status().running {
                sb.launch();
            }
        }
        finish_and_verify(&sb, DEADLINE);
        eprintln!("seed {seed}: {kills} kills in {:?}", started.elapsed());
        if kills >= wanted {
            break;
        }
    }
}

#[test]
fn a_large_mission_finishes_unharmed() {
    let tasks: usize = setting("SOAK_TASKS").unwrap_or(VICES.len());
    let (sb, started) = (Sandbox::new(), Instant::now());
    mission(&sb, &mut Rng::with_seed(1), tasks, 32);
    sb.launch();
    sb.command(SWARM)
        .arg("wait")
        .deadline(DEADLINE * tasks as u32)
        .run()
        .ok();
    let turns: u32 = sb.status().tasks.iter().map(|task| task.turns).sum();
    eprintln!("{tasks} tasks, {turns} turns, {:?}", started.elapsed());
    finish_and_verify(&sb, DEADLINE);
}
