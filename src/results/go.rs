//! `go test`: plain, verbose and as JSON.

use super::{Outcome, Results, Runner, Tally, Test, text};
use serde::Deserialize;

#[derive(Default)]
pub struct Parser {
    /// The tests of the package whose name is still to come.
    run: Tally,
    verbose: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: Option<String>,
}

impl Parser {
    pub fn line(&mut self, line: &str, results: &mut Results) -> bool {
        if let Some(rest) = line.strip_prefix("=== ") {
            let verb = rest.split(' ').next();
            let is_progress = matches!(verb, Some("RUN" | "PAUSE" | "CONT" | "NAME"));
            self.verbose |= is_progress;
            return is_progress && !rest.ends_with('=');
        } else if let Some((outcome, name)) = verdict(line) {
            self.run.add(outcome, test(name, name));
            return outcome == Outcome::Passed;
        } else if let Some(rest) = line.strip_prefix("ok  \t") {
            self.package(rest, Outcome::Passed, results);
        } else if let Some(rest) = line.strip_prefix("FAIL\t") {
            self.package(rest, Outcome::Failed, results);
        } else if line.starts_with("?   \t") && line.ends_with("[no test files]") {
            Tally::default().report(Runner::Go, results);
        } else if line.starts_with("{\"Time\":") || line.starts_with("{\"Action\":") {
            event(line, results);
        }
        false
    }

    /// A test binary that runs by itself never names its package.
    pub fn finish(&mut self, results: &mut Results) {
        if !self.run.is_empty() {
            self.run.uncounted = !self.verbose;
            self.run.report(Runner::Go, results);
        }
    }

    fn package(&mut self, rest: &str, outcome: Outcome, results: &mut Results) {
        let package = rest.split(['\t', ' ']).next().unwrap_or(rest);
        let Self { mut run, verbose } = std::mem::take(self);
        for test in run.passing.iter_mut().chain(&mut run.failing) {
            test.name = format!("{package} {}", test.name);
        }
        let ran_none = rest.ends_with(" failed]") || rest.ends_with("[no tests to run]");
        run.uncounted = !verbose && !ran_none;
        if outcome == Outcome::Failed && run.failed == 0 {
            run.add(outcome, Test::new(package, package));
        } else if outcome == Outcome::Passed && run.uncounted {
            run.passed = run.passed.max(1);
        }
        run.report(Runner::Go, results);
    }
}

fn verdict(line: &str) -> Option<(Outcome, &str)> {
    let (word, rest) = line.trim_start().strip_prefix("--- ")?.split_once(": ")?;
    Some((outcome(word)?, text::before_duration(rest)?))
}

fn outcome(word: &str) -> Option<Outcome> {
    match word {
        "PASS" | "pass" => Some(Outcome::Passed),
        "FAIL" | "fail" => Some(Outcome::Failed),
        "SKIP" | "skip" => Some(Outcome::Skipped),
        _ => None,
    }
}

fn event(line: &str, results: &mut Results) -> Option<()> {
    let event: Event = serde_json::from_str(line).ok()?;
    let outcome = outcome(&event.action)?;
    let tally = results.entry(Runner::Go).or_default();
    let prefix = format!("{} ", event.package);
    let is_inside = |test: &Test| test.name.starts_with(&prefix);
    if let Some(name) = event.test {
        tally.add(outcome, test(&format!("{prefix}{name}"), &name));
    } else if outcome == Outcome::Failed && !tally.failing.iter().any(is_inside) {
        tally.add(outcome, Test::new(&event.package, &event.package));
    }
    Some(())
}

fn test(name: &str, path: &str) -> Test {
    Test::new(name, path.split('/').next().unwrap_or(path))
}
