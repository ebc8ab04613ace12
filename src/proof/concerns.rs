//! A proof in words: what speaks against the task, and what was found in all.

use super::{NewTests, Proof};
use crate::text;

/// The most tests or files that one sentence names.
const NAMED: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    OldTests,
    NewTests,
}

/// Something that may be right, and that a person or a reviewer must agree to.
pub struct Concern {
    pub topic: Topic,
    /// Goes on from "it", as in "it deletes tests: a.sh".
    pub warning: String,
    /// The tests or files that it is about. The worker hears of each of them once.
    pub subjects: Vec<String>,
    /// The output of the check that shows it.
    pub output: Option<String>,
}

impl Proof {
    pub fn concerns(&self) -> Vec<Concern> {
        let old = &self.old_tests;
        let about_old = |warning, subjects: &[String]| Concern {
            topic: Topic::OldTests,
            subjects: subjects.into(),
            output: None,
            warning,
        };
        let mut concerns = Vec::from_iter(old.failure.iter().map(|failure| {
            let files = text::list(&failure.files, NAMED);
            let (what, subjects) = match failure.tests.as_slice() {
                [] => ("the check fails".into(), &failure.files),
                [test] => (format!("`{test}` fails"), &failure.tests),
                tests => (
                    format!(
                        "{} fail",
                        text::list(tests.iter().map(|it| format!("`{it}`")), NAMED)
                    ),
                    &failure.tests,
                ),
            };
            let warning = format!("breaks old tests: {what} without its changes to {files}");
            Concern {
                output: Some(failure.output.clone()),
                ..about_old(warning, subjects)
            }
        }));
        for (verb, subjects) in [
            ("removes or skips old tests", &old.lost),
            ("deletes tests", &old.deleted),
        ] {
            let warning = format!("{verb}: {}", text::list(subjects, NAMED));
            concerns.extend((!subjects.is_empty()).then(|| about_old(warning, subjects)));
        }
        for recipe in &self.weakened {
            let warning = format!("changes {recipe}, which a check runs");
            concerns.push(about_old(warning, std::slice::from_ref(recipe)));
        }
        let code =
            |which: &str, files| format!("changes code {which}: {}", text::list(files, NAMED));
        let untested = match &self.new_tests {
            NewTests::Unneeded { files } => Some((code("that no test needs", files), true)),
            NewTests::Skipped { tests } => {
                let tests = text::list(tests, NAMED);
                Some((format!("adds only tests that are skipped: {tests}"), true))
            }
            // The worker is not asked, since it can mend neither a missing check nor `setup`.
            NewTests::Unchecked { files, why } => Some((
                code(&format!("that is unproven, since {why}"), files),
                false,
            )),
            NewTests::Needed { .. } | NewTests::NoCode | NewTests::NotAsked => None,
        };
        concerns.extend(untested.map(|(warning, goes_back)| Concern {
            topic: Topic::NewTests,
            subjects: Vec::from_iter(goes_back.then(|| "a test for its code".into())),
            output: None,
            warning,
        }));
        concerns
    }

    /// Each a title and a sentence, for the report and the reviewer.
    pub fn findings(&self) -> Vec<(&'static str, String)> {
        let tests = &self.tests;
        let lists = [
            ("Tests added", &tests.added),
            ("Tests changed", &tests.changed),
            ("Tests removed", &tests.removed),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let mut findings: Vec<_> = lists
            .map(|(title, names)| (title, text::list(names, 3 * NAMED)))
            .collect();
        findings.push(("Old tests, new code", self.on_old_tests()));
        findings.push(("New tests, old code", self.on_new_tests()));
        findings
    }

    pub fn on_old_tests(&self) -> String {
        let concerns = self
            .concerns()
            .into_iter()
            .filter(|it| it.topic == Topic::OldTests);
        let warnings: Vec<_> = concerns.map(|concern| concern.warning).collect();
        match self.old_tests.passed {
            _ if !warnings.is_empty() => format!("the task {}", warnings.join("; it ")),
            _ if !self.old_tests.were_run => "no check of the project runs them".into(),
            _ if self.old_tests.gave_no_result => {
                "no result, since the check fails before it gets to them".into()
            }
            Some(1) => "the one test passes".into(),
            Some(count @ 2..) => format!("all {count} pass"),
            _ => "they pass".into(),
        }
    }

    pub fn on_new_tests(&self) -> String {
        match &self.new_tests {
            NewTests::Needed { command, tests } => match tests.as_slice() {
                [] => format!(
                    "`{}` fails, so it needs the work",
                    text::one_line(command, 200)
                ),
                [test] => format!("{test} fails, so it needs the work"),
                _ => format!("{} fail, so they need the work", text::list(tests, NAMED)),
            },
            NewTests::NoCode => "not run, since the task changes no code".into(),
            NewTests::NotAsked => "not run, since the task has `new_tests: false`".into(),
            NewTests::Unneeded { .. } => "no test fails, so none needs the work".into(),
            NewTests::Skipped { .. } => "the new tests are skipped, so none needs the work".into(),
            NewTests::Unchecked { why, .. } => format!("not run, since {why}"),
        }
    }
}
