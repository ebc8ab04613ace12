//! Python's unittest.

use super::{Outcome, Results, Runner, Tally, Test, text};

#[derive(Default)]
pub struct Parser {
    run: Tally,
    /// A docstring or the test's own output may come between its name and its outcome.
    started: Option<Test>,
    ran: Option<usize>,
}

impl Parser {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        if let Some((count, rest)) = line.strip_prefix("Ran ").and_then(text::numbered)
            && (rest.starts_with("tests in ") || rest.starts_with("test in "))
        {
            self.ran = Some(count);
        } else if let Some(ran) = self.ran
            && let (verdict, list) = line.split_once(" (").unwrap_or((line, ""))
            && matches!(verdict, "OK" | "FAILED" | "NO TESTS RAN")
        {
            self.count(ran, list.trim_end_matches(')'));
            self.run.report(Runner::Unittest, results);
            *self = Self::default();
        } else if let Some(("FAIL" | "ERROR" | "UNEXPECTED SUCCESS", rest)) = line.split_once(": ")
        {
            if let Some(test) = test(rest) {
                self.run.name(Outcome::Failed, test);
            }
        } else {
            self.started = test(line).or(self.started.take());
            if (line == "ok" || line.ends_with(" ... ok"))
                && let Some(test) = self.started.take()
            {
                self.run.name(Outcome::Passed, test);
            }
        }
    }

    fn count(&mut self, ran: usize, list: &str) {
        let run = &mut self.run;
        for (what, count) in list.split(", ").filter_map(|part| part.split_once('=')) {
            let outcome = match what {
                "skipped" | "expected failures" => Outcome::Skipped,
                _ => Outcome::Failed,
            };
            run.count(outcome, count.parse().unwrap_or(0));
        }
        // The failures include each subtest and each fixture, while `Ran` includes neither.
        run.dedup_failing();
        let is_fixture =
            |test: &&Test| test.key.starts_with("setUp") || test.key.starts_with("tearDown");
        let failed = match run.failing.len() {
            0 => run.failed,
            named => named.saturating_sub(run.failing.iter().filter(is_fixture).count()),
        };
        let passed = ran.saturating_sub(failed).saturating_sub(run.skipped);
        run.passed = passed.max(run.passing.len());
    }
}

/// Reads `f (module.Class.f)`, which was `f (module.Class)` before Python 3.11.
fn test(text: &str) -> Option<Test> {
    let (function, rest) = text.split_once(' ')?;
    let (path, _) = rest.strip_prefix('(')?.split_once(')')?;
    let is_path = |it: &str| it.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    if function.is_empty() || !is_path(function) || !is_path(path) {
        return None;
    }
    let name = if path.starts_with("unittest.loader.") {
        function.to_owned()
    } else if path.rsplit('.').next() == Some(function) {
        path.to_owned()
    } else {
        format!("{path}.{function}")
    };
    Some(Test::new(name, function))
}
