//! Reads the runners whose lines are listed in `forms.rs`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;

use super::forms::FORMS;
use super::{Outcome, Results, Runner, Tally, Test};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It gives one test's outcome.
    Name(Outcome),
    /// It names a failure of the run that has just ended.
    LateFailure,
    /// It ends a run. If no line has given counts, the named tests are counted.
    End,
    /// The next two are too common to be believed unless a line of this kind came before.
    Start,
    /// It gives some of a run's counts.
    Part,
    EndOfParts,
}

#[derive(Default)]
pub struct Parser {
    named: BTreeMap<Runner, Tally>,
    started: BTreeMap<Runner, Counts>,
}

#[derive(Default, PartialEq)]
struct Counts {
    tally: Tally,
    total: Option<usize>,
}

impl Parser {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        // Compiled only once a line may match, since most runs need none of them.
        static COMPILED: [OnceLock<Option<Regex>>; FORMS.len()] =
            [const { OnceLock::new() }; FORMS.len()];
        for (&(runner, kind, sign, pattern), regex) in FORMS.iter().zip(&COMPILED) {
            let is_due = !matches!(kind, Kind::Part | Kind::EndOfParts)
                || self.started.contains_key(&runner);
            if is_due
                && line.contains(sign)
                && let Some(regex) = regex.get_or_init(|| compile(pattern))
                && let Some(found) = regex.captures_iter(line).next()
            {
                return self.take(runner, kind, &Match { line, found }, results);
            }
        }
    }

    fn take(&mut self, runner: Runner, kind: Kind, line: &Match, results: &mut Results) {
        match kind {
            Kind::Name(outcome) => {
                (self.named.entry(runner).or_default()).add(outcome, line.test())
            }
            Kind::LateFailure => {
                if let Some(sum) = results
                    .get_mut(&runner)
                    .filter(|it| it.failing.len() < it.failed)
                {
                    sum.name(Outcome::Failed, line.test());
                }
            }
            Kind::Start => drop(self.started.insert(runner, Counts::default())),
            Kind::Part => self.started.entry(runner).or_default().read(line),
            Kind::End | Kind::EndOfParts => {
                let mut counts = self.started.remove(&runner).unwrap_or_default();
                let mut run = self.named.remove(&runner).unwrap_or_default();
                counts.read(line);
                if counts == Counts::default() {
                    return run.report(runner, results);
                }
                let Counts { mut tally, total } = counts;
                if let Some(total) = total {
                    tally.passed =
                        (total.saturating_sub(tally.failed)).saturating_sub(tally.skipped);
                }
                // After its failures, a runner may list other tests in the same form.
                run.failing.truncate(tally.failed);
                run.dedup_failing();
                run.report_as(&tally, runner, results);
            }
        }
    }
}

/// Unicode's digits would take long to compile.
fn compile(pattern: &str) -> Option<Regex> {
    Regex::new(&pattern.replace(r"\d", "[0-9]")).ok()
}

struct Match<'a> {
    line: &'a str,
    found: Captures,
}

impl Match<'_> {
    fn group(&self, name: &str) -> Option<&str> {
        self.line.get(self.found.get_group_by_name(name)?.range())
    }

    fn test(&self) -> Test {
        let name = self.group("name").unwrap_or_default();
        Test::new(name, self.group("key").unwrap_or(name))
    }
}

impl Counts {
    fn read(&mut self, line: &Match) {
        let number = |name: &str| line.group(name)?.parse::<usize>().ok();
        for (_, _, name) in line.found.group_info().all_names() {
            if let Some(name) = name
                && let Some(count) = number(name)
            {
                self.add(name.split('_').next().unwrap_or(name), count);
            }
        }
        if let Some((ran, passed)) = number("ran").zip(number("passed")) {
            self.add("failed", ran.saturating_sub(passed));
        }
        for part in line.group("list").unwrap_or_default().split(',') {
            let mut words = part.split(|c: char| !c.is_alphanumeric());
            let count = words.clone().find_map(|word| word.parse().ok());
            let word = words.find(|word| word.starts_with(char::is_alphabetic));
            if let Some((word, count)) = word.zip(count) {
                self.add(&word.to_lowercase(), count);
            }
        }
    }

    fn add(&mut self, word: &str, count: usize) {
        let outcome = match word {
            "total" | "test" | "tests" | "example" | "examples" | "runs" | "doctest"
            | "doctests" | "feature" | "features" | "property" | "properties" => {
                self.total = Some(self.total.unwrap_or(0).saturating_add(count));
                return;
            }
            // Pest has words of its own for a test that passes with a remark.
            "pass" | "passed" | "warning" | "warnings" | "deprecated" | "notice" | "notices"
            | "risky" => Outcome::Passed,
            "fail" | "failed" | "failure" | "failures" | "error" | "errors" | "invalid" => {
                Outcome::Failed
            }
            "skip" | "skips" | "skipped" | "pending" | "pendings" | "omissions" | "incomplete"
            | "excluded" | "todo" | "todos" => Outcome::Skipped,
            _ => return,
        };
        self.tally.count(outcome, count);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_compiles() {
        for (_, _, _, pattern) in super::FORMS {
            assert!(super::compile(pattern).is_some(), "{pattern}");
        }
    }
}
