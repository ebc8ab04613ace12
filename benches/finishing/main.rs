//! A simulation: whole missions through the real program, with scripted agents that fail by chance.
//! It shows what rescue and QA make of given odds, and nothing about any model.
//!
//! ```text
//! cargo bench --bench finishing           200 missions, with and without both
//! cargo bench --bench finishing -- 20     fewer
//! ```

mod agents;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use serde_json::json;
use support::{SWARM, Sandbox, State, task};

const TASKS: usize = 12;

// The limits of each mission. The last two are swarm's defaults.
const PARALLEL: usize = 4;
const TURNS: usize = 3;
const QA_ROUNDS: usize = 3;
const REPLANS: usize = 4;

#[derive(Default)]
struct Tally {
    /// Every task has landed, and no bug with it.
    finished: usize,
    landed_with_bugs: usize,
    turns: usize,
    planner_runs: usize,
    qa_runs: usize,
    past_a_limit: usize,
}

fn main() {
    let argument = std::env::args().nth(1).unwrap_or_default();
    if argument == "agent" {
        return agents::play();
    }
    let missions: u64 = argument.parse().unwrap_or(200);
    println!(
        "| `rescue` and `qa` | Finished | Landed with a bug | Workers' turns | Planner runs | QA runs | Past a limit |"
    );
    println!("|---|---|---|---|---|---|---|");
    for is_on in [false, true] {
        let mut total = Tally::default();
        std::thread::scope(|scope| {
            let halves = [0, 1].map(|half| {
                let seeds = (1..=missions).filter(move |seed| seed % 2 == half);
                scope.spawn(move || Vec::from_iter(seeds.map(|seed| mission(seed, is_on))))
            });
            let tallies = halves.into_iter().flat_map(|half| half.join().unwrap());
            tallies.for_each(|tally| total += tally);
        });
        let each = |count: usize| count as f64 / missions as f64;
        println!(
            "| {} | {} of {missions} | {} | {:.1} | {:.1} | {:.1} | {} |",
            if is_on { "on" } else { "off" },
            total.finished,
            total.landed_with_bugs,
            each(total.turns),
            each(total.planner_runs),
            each(total.qa_runs),
            total.past_a_limit
        );
    }
}

fn mission(seed: u64, is_on: bool) -> Tally {
    let (sb, mut dice) = (Sandbox::new(), fastrand::Rng::with_seed(seed));
    sb.hide_programs(&["tmux"]);
    sb.set_env("SEED", seed.to_string());
    sb.commit(&[("test.sh", "! ls */red 2>/dev/null\n")]);
    let config = json!({
        "check": "sh test.sh",
        "agent": "dice",
        "agents": { "dice": { "command": [std::env::current_exe().unwrap(), "agent"] } },
        "rescue": is_on,
        "qa": is_on,
        "limits": { "parallel": PARALLEL, "turns": TURNS },
    });
    sb.config(&config.to_string());
    sb.plan((0..TASKS).map(|number| {
        let task = task(&format!("t{number}")).with("acceptance", format!("t{number} works"));
        match dice.usize(..number * 4 + 1) {
            need if need < number => task.needs(&format!("t{need}")),
            _ => task,
        }
    }));
    sb.swarm(&["launch", "--merge"]).ok();
    let wait = sb.command(SWARM).arg("wait");
    wait.deadline(Duration::from_mins(10)).run();

    let is_merged = (sb.status().tasks.iter()).all(|task| task.state == State::Merged);
    let has_bugs = sb.files("main").iter().any(|path| path.contains("/bug-"));
    let [turns, planned, tested] = ["turns", "planned", "tested"].map(|name| sb.noted(name));
    let at_once = sb
        .noted("at-once")
        .into_iter()
        .map(|it| it.parse().unwrap());
    let is_past_a_limit = at_once.max() > Some(PARALLEL)
        || most_repeats(&turns) > TURNS
        || most_repeats(&planned) > REPLANS
        || tested.len() > QA_ROUNDS + 1;
    Tally {
        finished: usize::from(is_merged && !has_bugs),
        landed_with_bugs: has_bugs.into(),
        turns: turns.len(),
        planner_runs: planned.len(),
        qa_runs: tested.len(),
        past_a_limit: is_past_a_limit.into(),
    }
}

fn most_repeats(lines: &[String]) -> usize {
    let mut counts = BTreeMap::new();
    for line in lines {
        *counts.entry(line).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(0)
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.finished += other.finished;
        self.landed_with_bugs += other.landed_with_bugs;
        self.turns += other.turns;
        self.planner_runs += other.planner_runs;
        self.qa_runs += other.qa_runs;
        self.past_a_limit += other.past_a_limit;
    }
}
