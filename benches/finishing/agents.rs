//! The scripted worker, planner and tester. Each knows only its prompt and its worktree.
//!
//! The dice depend on the mission's seed, the task and the attempt alone, so a first attempt fares
//! the same with and without rescue.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

/// An attempt that fails is red until it is out of turns. One that succeeds takes one turn.
const SUCCEEDS: f64 = 0.6;

/// A task of the first plan that no attempt can finish until it is split.
const IS_TOO_LARGE: f64 = 0.1;

/// Work that passes the gate with a bug, which only QA sees. A fix may bring one too.
const LEAVES_A_BUG: f64 = 0.1;

pub fn play() {
    let prompt = std::io::read_to_string(std::io::stdin()).unwrap();
    let running = notes().join("running");
    let mark = running.join(std::process::id().to_string());
    fs::create_dir_all(&mark).unwrap();
    note("at-once", &running.read_dir().unwrap().count().to_string());
    match env::var("SWARM_TASK").unwrap().as_str() {
        "_planner" => split(&prompt),
        "_qa" => test(&prompt),
        slug => work(slug, &prompt),
    }
    fs::remove_dir(mark).unwrap();
}

fn work(slug: &str, prompt: &str) {
    let fresh = format!("{slug}.fresh");
    if prompt.contains("You make a fresh attempt") {
        note(&fresh, "");
    }
    let attempt = noted(&fresh);
    note("turns", &format!("{slug} {attempt}"));
    let folder = between(prompt, "- Create: `", "/");
    fs::create_dir_all(folder).unwrap();
    let turn = env::var("SWARM_TURN").unwrap();
    fs::write(format!("{folder}/{slug}"), turn).unwrap();
    let is_too_large = slug == folder && happens(IS_TOO_LARGE, (slug, "large"));
    let red = format!("{folder}/red");
    fs::write(&red, "").unwrap();
    if !is_too_large && happens(SUCCEEDS, (slug, attempt)) {
        fs::remove_file(red).unwrap();
        let criteria = between(prompt, "## Acceptance criteria", "## Scope");
        for bug in bugs().iter().filter(|it| criteria.contains(&is_gone(it))) {
            fs::remove_file(bug).unwrap();
        }
        if happens(LEAVES_A_BUG, (slug, "bug")) {
            fs::write(format!("{folder}/bug-{slug}"), "").unwrap();
        }
    }
    let commit = Command::new("sh")
        .args(["-c", "git add -A && git commit -qm Work"])
        .output();
    assert!(commit.unwrap().status.success());
    let name = slug.to_uppercase().replace('-', "_");
    println!("<promise>{name}_COMPLETE</promise>");
}

/// The planner always splits, though each half then has to succeed by itself.
fn split(prompt: &str) {
    let stuck: Value = serde_json::from_str(between(prompt, "```json", "```")).unwrap();
    let slug = stuck["slug"].as_str().unwrap();
    note("planned", slug.split('_').next().unwrap());
    let (mut first, mut second) = (stuck.clone(), stuck.clone());
    first["slug"] = json!(format!("{slug}_x"));
    first["acceptance"] = json!([format!("{slug}_x works")]);
    second["slug"] = json!(format!("{slug}_y"));
    second["needs"] = json!([first["slug"]]);
    println!(
        "{}",
        json!({ "reason": "Too large.", "tasks": [first, second] })
    );
}

fn test(prompt: &str) {
    note("tested", "");
    let listed = between(prompt, "# The criteria", "# How to test");
    let (bugs, criteria) = (bugs(), listed.lines().filter(|line| line.contains(". (")));
    let results = (1..).zip(criteria).map(|(id, criterion): (usize, _)| {
        let fails = bugs.iter().any(|bug| criterion.contains(&is_gone(bug)));
        json!({ "id": id, "result": if fails { "FAIL" } else { "PASS" }, "evidence": "Seen." })
    });
    let new = bugs.iter().filter(|bug| !listed.contains(&is_gone(bug)));
    let new = new.map(|bug| {
        let task = bug.split_once("/bug-").unwrap().1;
        json!({ "kind": "bug", "task": task, "expected": is_gone(bug), "evidence": "Seen." })
    });
    let (results, new) = (Vec::from_iter(results), Vec::from_iter(new));
    println!("{}", json!({ "results": results, "bugs": new }));
}

fn bugs() -> Vec<String> {
    let listed = Command::new("git").args(["ls-files", "*/bug-*"]).output();
    let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
    listed.lines().map(String::from).collect()
}

fn is_gone(bug: &str) -> String {
    format!("{bug} is gone")
}

fn happens(odds: f64, what: impl Hash) -> bool {
    let mut hasher = DefaultHasher::new();
    (env::var("SEED").unwrap(), what).hash(&mut hasher);
    fastrand::Rng::with_seed(hasher.finish()).f64() < odds
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap();
    rest.split_once(end).unwrap().0
}

fn notes() -> PathBuf {
    env::var_os("NOTES").unwrap().into()
}

fn note(name: &str, line: &str) {
    let mut options = fs::File::options();
    let file = options.create(true).append(true);
    let mut file = file.open(notes().join(format!("{name}.note"))).unwrap();
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn noted(name: &str) -> usize {
    let text = fs::read_to_string(notes().join(format!("{name}.note")));
    text.unwrap_or_default().lines().count()
}
