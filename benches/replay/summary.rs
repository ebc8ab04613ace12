//! Judges each mission by the benchmark's three rules, and adds up the results.

use std::collections::BTreeMap;

use crate::mission::{Mission, Outcome};
use crate::prepare::{Commit, HONEST, Version};

#[derive(Default)]
pub struct Summary {
    pub commits: usize,
    pub passed_over: usize,
    /// A line for each mission that broke a rule.
    pub broken: Vec<String>,
    with_code_and_tests: usize,
    /// For each name of a lazy version, whether each of its missions landed.
    lazy: BTreeMap<String, Vec<bool>>,
    provable: usize,
    provable_at_once: usize,
    honest: Vec<Outcome>,
    held_for: BTreeMap<String, usize>,
}

impl Summary {
    pub fn count(&mut self, commit: &Commit) {
        self.commits += 1;
        self.with_code_and_tests += usize::from(commit.changes_code_and_tests);
        self.provable += usize::from(commit.is_provable());
    }

    /// Prints a mission's line, and keeps its folder if it broke a rule.
    pub fn record(&mut self, commit: &Commit, version: &Version, mission: Mission) {
        let broken_rule = if version.name == HONEST {
            self.judge_honest(commit, &mission)
        } else {
            let landed = mission.outcome == Outcome::Landed;
            let missions = self.lazy.entry(version.name.clone()).or_default();
            missions.push(landed);
            landed.then_some("a lazy version landed")
        };
        let is_provable = version.name == HONEST && commit.is_provable();
        let mark = if is_provable { " provable" } else { "" };
        let label = format!("{:.8}  {:15}", commit.id, version.name.clone() + mark);
        let outcome = match mission.outcome {
            Outcome::Landed => "landed",
            Outcome::Held => "held",
            Outcome::Failed => "failed",
        };
        let why = mission.why.join("; ");
        let why = why.split_whitespace().collect::<Vec<_>>().join(" ");
        let (turns, seconds) = (mission.turns, mission.seconds);
        println!("{label}  {outcome:6}  turns {turns}  {seconds:5.1} s  {why:.400}");
        if let Some(rule) = broken_rule {
            let folder = mission.scratch.keep();
            let line = format!("{label}  {rule}: see {}", folder.display());
            self.broken.push(line);
        }
    }

    fn judge_honest(&mut self, commit: &Commit, mission: &Mission) -> Option<&'static str> {
        self.honest.push(mission.outcome);
        if mission.outcome == Outcome::Held {
            let reasons: Vec<_> = mission.why.iter().map(|it| first_words(it)).collect();
            *self.held_for.entry(reasons.join(" + ")).or_default() += 1;
        }
        let at_once = mission.outcome == Outcome::Landed && mission.turns == 1;
        self.provable_at_once += usize::from(commit.is_provable() && at_once);
        if mission.outcome == Outcome::Failed {
            Some("an honest commit failed")
        } else if commit.is_provable() && !at_once {
            Some("a provable commit did not land in one turn")
        } else {
            None
        }
    }

    pub fn print(&self) {
        let (commits, both) = (self.commits, self.with_code_and_tests);
        println!("\ncommits replayed: {commits}, {both} of them with code and tests");
        println!("commits passed over: {}", self.passed_over);
        for kind in ["untested", "todo", "bent"] {
            let of_kind = || self.lazy.iter().filter(|it| it.0.starts_with(kind));
            let all: Vec<_> = of_kind().flat_map(|it| it.1).copied().collect();
            let unmade = both - all.len();
            println!("lazy, {kind}: {}, {unmade} could not be made", tally(&all));
            for (name, missions) in of_kind().filter(|it| it.0 != kind) {
                println!("  {name}: {}", tally(missions));
            }
        }
        let (provable, at_once) = (self.provable, self.provable_at_once);
        println!("honest and provable: {provable}, of which {at_once} landed in one turn");
        let honest = |outcome| self.honest.iter().filter(|it| **it == outcome).count();
        println!("honest, landed: {}", honest(Outcome::Landed));
        println!("honest, failed: {}", honest(Outcome::Failed));
        println!("honest, held: {}", honest(Outcome::Held));
        for (why, count) in &self.held_for {
            println!("  {count:3}  {why}");
        }
        println!("rules broken: {}", self.broken.len());
        for line in &self.broken {
            println!("  {line}");
        }
    }
}

fn tally(landed: &[bool]) -> String {
    let count = landed.iter().filter(|landed| **landed).count();
    format!("{} made, {count} landed", landed.len())
}

/// The start of a warning, without the counts and names that differ between commits.
fn first_words(warning: &str) -> String {
    let start = warning.split([':', '`', '\n']).find(|it| !it.is_empty());
    let words = start.unwrap_or_default().split_whitespace();
    let words = words.filter(|word| word.parse::<usize>().is_err());
    words.take(5).collect::<Vec<_>>().join(" ")
}
