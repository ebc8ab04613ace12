//! Reads which tests ran from a test runner's own output.
//!
//! Every parser sees every line. Most hold what they read until the runner's totals confirm it,
//! since a tick or a `PASS` alone may come from any program.

mod forms;
mod go;
mod jest;
mod junit;
mod libtest;
mod mocha;
mod node;
mod pytest;
mod table;
mod tap;
#[cfg(test)]
mod tests;
mod text;
mod unittest;
mod vitest;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const MAX_LINE_BYTES: usize = 2048;
const MAX_NAMES: usize = 100_000;
const MAX_PREFIXES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// Also cargo-nextest.
    Libtest,
    Pytest,
    Unittest,
    Tap,
    Jest,
    Vitest,
    Mocha,
    /// `node:test`, with its TAP or its spec reporter.
    Node,
    Go,
    Junit,
    Rspec,
    Minitest,
    TestUnit,
    /// PHPUnit, and Pest and `artisan test`, which are built on it.
    Php,
    ExUnit,
    Ctest,
    Deno,
    Bun,
    Dotnet,
    Xctest,
    SwiftTesting,
    Prove,
    /// Its totals, where its JUnit reports are not at hand.
    Maven,
}

impl Runner {
    /// The extension of its test files, if it may name none of them and gives no totals without a
    /// failure when one does not load.
    pub fn only_extension(self) -> Option<&'static str> {
        match self {
            Self::Pytest | Self::Unittest => Some(".py"),
            Self::Rspec | Self::Minitest | Self::TestUnit => Some(".rb"),
            Self::Php => Some(".php"),
            _ => None,
        }
    }
}

/// What one runner reported, summed over all its runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub passing: Vec<Test>,
    pub failing: Vec<Test>,
    /// The test files that ran at least one passing test, as printed.
    pub files: BTreeSet<String>,
    /// A run neither counted nor named its passes, so `passed` is only a lower bound.
    #[serde(default)]
    pub uncounted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Test {
    /// For people, and stable between runs.
    pub name: String,
    /// What stays when the test moves or its parameters change. Keys are compared as a multiset.
    pub key: String,
}

/// A runner is present only if its output was recognised.
pub type Results = BTreeMap<Runner, Tally>;

pub fn failing_tests(results: &Results) -> BTreeSet<String> {
    let tests = results.values().flat_map(|tally| &tally.failing);
    tests.map(|test| test.name.clone()).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Passed,
    Failed,
    Skipped,
}

impl Test {
    fn new(name: impl Into<String>, key: &str) -> Self {
        let (name, key) = (name.into(), key.to_owned());
        Self { name, key }
    }
}

impl Tally {
    /// Whether `passing` names every passed test.
    pub fn names_all(&self) -> bool {
        !self.uncounted && self.passing.len() == self.passed
    }

    fn count(&mut self, outcome: Outcome, more: usize) {
        let count = match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed => &mut self.failed,
            Outcome::Skipped => &mut self.skipped,
        };
        *count = count.saturating_add(more);
    }

    fn add(&mut self, outcome: Outcome, test: Test) {
        self.count(outcome, 1);
        self.name(outcome, test);
    }

    fn name(&mut self, outcome: Outcome, test: Test) {
        match outcome {
            _ if self.passing.len().saturating_add(self.failing.len()) >= MAX_NAMES => {
                // A failure is worth more than the name of a pass.
                if outcome == Outcome::Failed && self.passing.pop().is_some() {
                    self.failing.push(test);
                }
            }
            Outcome::Passed => self.passing.push(test),
            Outcome::Failed => self.failing.push(test),
            Outcome::Skipped => {}
        }
    }

    fn add_file(&mut self, file: &str) {
        if self.files.len() < MAX_NAMES && !self.files.contains(file) {
            self.files.insert(file.to_owned());
        }
    }

    /// Reports a run with the runner's own totals in place of what was counted from the names.
    fn report_as(&mut self, totals: &Tally, runner: Runner, results: &mut Results) {
        (self.passed, self.failed, self.skipped) = (totals.passed, totals.failed, totals.skipped);
        self.report(runner, results);
    }

    /// For Jest and Vitest, whose totals leave out the files that failed to load.
    fn report_with_unloaded(&mut self, list: &str, runner: Runner, results: &mut Results) {
        self.dedup_failing();
        let mut totals = text::totals(list);
        let unloaded = self.failing.iter().filter(|test| test.name == test.key);
        totals.count(Outcome::Failed, unloaded.count());
        self.report_as(&totals, runner, results);
    }

    /// Some runners name a failure once for each error, or again in a summary.
    fn dedup_failing(&mut self) {
        self.failing.sort();
        self.failing.dedup();
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Moves one run into the results, and leaves `self` ready for the next.
    fn report(&mut self, runner: Runner, results: &mut Results) {
        let run = std::mem::take(self);
        let sum = results.entry(runner).or_default();
        sum.count(Outcome::Passed, run.passed);
        sum.count(Outcome::Failed, run.failed.max(run.failing.len()));
        sum.count(Outcome::Skipped, run.skipped);
        sum.uncounted |= run.uncounted;
        for test in run.failing {
            sum.name(Outcome::Failed, test);
        }
        for test in run.passing {
            sum.name(Outcome::Passed, test);
        }
        run.files.iter().for_each(|file| sum.add_file(file));
    }
}

/// The parsers for the lines of one prefix, since a monorepo tool interleaves its packages.
#[derive(Default)]
struct Stream {
    go: go::Parser,
    jest: jest::Parser,
    junit: junit::Parser,
    libtest: libtest::Parser,
    mocha: mocha::Parser,
    node: node::Parser,
    pytest: pytest::Parser,
    table: table::Parser,
    tap: tap::Parser,
    unittest: unittest::Parser,
    vitest: vitest::Parser,
}

impl Stream {
    fn line(&mut self, line: &str, results: &mut Results) -> bool {
        self.junit.line(line, results);
        if line.len() > MAX_LINE_BYTES {
            return false;
        }
        self.libtest.line(line, results);
        self.unittest.line(line, results);
        self.tap.line(line, results);
        self.table.line(line, results);
        // These four print much the same lines, which belong to the one whose totals follow.
        if self.mocha.line(line, results)
            | self.jest.line(line, results)
            | self.vitest.line(line, results)
            | self.node.line(line, results)
        {
            self.mocha.forget_unconfirmed();
            (self.jest, self.vitest, self.node) = Default::default();
        }
        self.pytest.line(line, results) | self.go.line(line, results)
    }

    fn finish(mut self, results: &mut Results) {
        self.go.finish(results);
        self.libtest.finish(results);
        self.mocha.finish(results);
        self.pytest.finish(results);
        self.tap.finish(results);
    }
}

#[derive(Default)]
pub struct Reader {
    plain: Stream,
    prefixed: BTreeMap<String, Box<Stream>>,
    results: Results,
}

impl Reader {
    /// Reads one line of merged stdout and stderr, free of colour codes. Returns true if it only
    /// says that a test started, paused, went on or passed, in a form that swarm itself turns on.
    pub fn line(&mut self, line: &str) -> bool {
        let line = line.trim_end();
        let (stream, line) = match self.split_prefix(line) {
            Some((prefix, rest)) => {
                if self.prefixed.len() < MAX_PREFIXES && !self.prefixed.contains_key(prefix) {
                    self.prefixed.insert(prefix.to_owned(), Box::default());
                }
                let stream = self.prefixed.get_mut(prefix);
                (stream.map_or(&mut self.plain, Box::as_mut), rest)
            }
            None => (&mut self.plain, line),
        };
        stream.line(line, &mut self.results)
    }

    /// Reads the text of a JUnit XML file. Text that is no JUnit report adds nothing.
    pub fn junit(&mut self, xml: &str) {
        junit::read(xml, &mut self.results);
    }

    pub fn finish(mut self) -> Results {
        self.plain.finish(&mut self.results);
        for stream in self.prefixed.into_values() {
            stream.finish(&mut self.results);
        }
        self.results
    }

    /// Splits off turbo's `db:test: ` or pnpm's `packages/db test: `.
    fn split_prefix<'a>(&self, line: &'a str) -> Option<(&'a str, &'a str)> {
        let is_word = |word: &str| {
            let is_allowed = |c: char| c.is_alphanumeric() || "@/.:_-".contains(c);
            (1..200).contains(&word.len()) && word.chars().all(is_allowed) && !word.contains("::")
        };
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        if let Some(prefix) = first.strip_suffix(':') {
            // A compiler's `file.c:3: ` has a number in place of the task.
            let (_, task) = prefix.split_once(':')?;
            let is_turbo = is_word(prefix) && task.starts_with(char::is_alphabetic);
            return is_turbo.then_some((prefix, rest));
        }
        let (second, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        let script = second.strip_suffix([':', '$'])?;
        let prefix = line.get(..first.len().saturating_add(second.len()))?;
        // Two words and a colon are common, so it takes pnpm's `dir script$ command` or a path.
        let is_pnpm = second.ends_with('$')
            || self.prefixed.contains_key(prefix)
            || first.contains('/') && script.starts_with("test");
        (is_pnpm && is_word(first) && is_word(script)).then_some((prefix, rest))
    }
}
