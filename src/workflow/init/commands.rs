//! Gives the planner the failures of a new config's commands, and says what came of them.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::trial::{Outcome, Trial};
use super::with_settings;
use crate::detect::Detected;
use crate::error::describe;
use crate::git::Oid;
use crate::plan::{Commands, Config, strict_object};
use crate::prompt::Templates;
use crate::spec::CONFIG_FILE;
use crate::state::Project;
use crate::text;
use crate::workflow::Reporter;
use crate::workflow::planner::{self, Question};

/// How often the planner may correct the commands.
const CORRECTIONS: usize = 3;

const OUTPUT_FOR_THE_PLANNER: usize = 6000;
const LINES_FOR_THE_USER: usize = 15;

/// One set of commands, and how it did.
pub struct Tried {
    pub settings: Detected,
    pub outcome: Outcome,
    /// Why the planner holds that no other commands would do better.
    pub diagnosis: Option<String>,
}

#[derive(Deserialize)]
struct Correction {
    #[serde(flatten)]
    commands: Commands,
    #[serde(default)]
    diagnosis: Option<String>,
}

pub struct Corrector<'a> {
    pub project: &'a Project,
    pub config: &'a Config,
    pub templates: &'a Templates,
    pub trial: &'a Trial,
    pub commit: &'a Oid,
    pub reporter: &'a dyn Reporter,
}

impl Corrector<'_> {
    /// Returns the best of `first`, the planner's corrections and swarm's own `guess`.
    pub async fn correct(&self, first: Tried, guess: &Detected) -> Result<Tried> {
        let (mut history, mut last) = (vec![first.for_planner()], first.settings.clone());
        let mut best = first;
        self.reporter.note(&best.first_line());
        while history.len() <= CORRECTIONS && best.needs_correction() {
            match self.ask(&last, &history).await {
                Ok((settings, diagnosis)) if is_among(&settings, &history) => {
                    best.diagnosis = diagnosis;
                    break;
                }
                Ok((settings, _)) => last = settings,
                Err(error) => {
                    self.reporter.warn(&describe(&error));
                    break;
                }
            }
            history.push(self.try_against(&mut best, &last).await?);
        }
        if best.needs_correction() && guess.check.is_some() && !is_among(guess, &history) {
            self.try_against(&mut best, guess).await?;
        }
        Ok(best)
    }

    /// Replaces `best` if `settings` do better, and returns what the planner is told of them.
    async fn try_against(&self, best: &mut Tried, settings: &Detected) -> Result<Value> {
        self.reporter.step(&trying(settings));
        let config = with_settings(self.project, settings)?;
        let tried = Tried {
            outcome: self.trial.run(&config, self.commit).await?,
            settings: settings.clone(),
            diagnosis: None,
        };
        let mut told = tried.for_planner();
        if tried.needs_correction() {
            self.reporter.note(&tried.first_line());
        }
        if tried.is_better_than(best) {
            *best = tried;
        } else if !tried.needs_correction() {
            let refusal = format!("{}, but an earlier try ran more", tried.first_line());
            self.reporter.note(&refusal);
            told["result"] = refusal.into();
        }
        Ok(told)
    }

    async fn ask(&self, last: &Detected, history: &[Value]) -> Result<(Detected, Option<String>)> {
        let values = json!({ "stack": last.names, "package": last.package, "copy": last.copy, "tries": history });
        let optional = |about: &str| json!({ "type": ["string", "null"], "description": about });
        let question = Question {
            brief: self.templates.render("planner-commands.md", &values)?,
            prompt: "Find the cause, and correct the commands.",
            step: "is looking into it",
            noun: "correction",
            schema: strict_object(json!({
                "setup": optional("The whole new command, or null to keep the last one."),
                "check": optional("The whole new command, or null to keep the last one."),
                "diagnosis": optional("Only if no command would help: the cause, and what the user can do."),
            })),
            fix: "correct the commands yourself",
            offers_agents: false,
        };
        let validate = |answer| {
            let Correction {
                commands,
                diagnosis,
            } = serde_json::from_value(answer)?;
            let settings = last.corrected(&commands);
            with_settings(self.project, &settings)?;
            Ok((settings, diagnosis))
        };
        planner::ask(self.project, self.config, question, validate, self.reporter).await
    }
}

fn is_among(settings: &Detected, history: &[Value]) -> bool {
    let commands = [json!(settings.setup), json!(settings.check)];
    (history.iter()).any(|it| [&it["setup"], &it["check"]] == commands.each_ref())
}

pub fn trying(settings: &Detected) -> String {
    let commands = settings.setup.iter().chain(&settings.check);
    let commands = Vec::from_iter(commands.map(|it| format!("`{}`", text::one_line(it, 60))));
    format!("trying {} in a fresh worktree", commands.join(" and "))
}

impl Tried {
    pub fn needs_correction(&self) -> bool {
        !matches!(
            self.outcome,
            Outcome::NoCheck
                | Outcome::Passed {
                    tests: Some(1..),
                    ..
                }
        )
    }

    pub fn has_failing_tests(&self) -> bool {
        matches!(self.outcome, Outcome::Red { failed: 1.., .. })
    }

    fn is_better_than(&self, other: &Self) -> bool {
        match (&self.outcome, &other.outcome) {
            // Where no test is seen, another check may pass by testing nothing, as `true` does.
            (Outcome::Passed { tests: None, .. }, Outcome::Red { .. })
                if self.settings.check != other.settings.check =>
            {
                false
            }
            _ => self.rank() > other.rank(),
        }
    }

    /// A check that turns green by running fewer tests is no better than the red one.
    fn rank(&self) -> (usize, u8) {
        let among_equals = match self.outcome {
            Outcome::SetupFailed(_) => 0,
            Outcome::Passed { tests: Some(0), .. } | Outcome::NoCheck => 1,
            Outcome::HidesFailures { .. } => 2,
            Outcome::Red { .. } => 3,
            Outcome::Passed { .. } => 4,
        };
        (self.outcome.counts().0, among_equals)
    }

    fn for_planner(&self) -> Value {
        let result = match &self.outcome {
            Outcome::SetupFailed(ran) | Outcome::Red { ran, .. } => {
                format!(
                    "{}\n{}",
                    self.first_line(),
                    text::ends(ran.output.trim(), OUTPUT_FOR_THE_PLANNER)
                )
            }
            _ => self.first_line(),
        };
        json!({ "setup": self.settings.setup, "check": self.settings.check, "result": result })
    }

    fn first_line(&self) -> String {
        let how = |failure: String| failure.lines().take(1).collect::<String>();
        match &self.outcome {
            Outcome::SetupFailed(ran) => format!(
                "setup does not work in a fresh worktree: {}",
                how(ran.failure())
            ),
            Outcome::Red {
                failed: failed @ 1..,
                tests,
                ..
            } => {
                format!(
                    "the check is red in a fresh worktree: {failed} of {} failed",
                    text::count(*tests, "test")
                )
            }
            Outcome::Red { ran, .. } => format!(
                "the check is red in a fresh worktree: {}",
                how(ran.failure())
            ),
            Outcome::HidesFailures { tests, failed } => format!(
                "the check exits with 0, although {failed} of {} failed",
                text::count(*tests, "test")
            ),
            Outcome::NoCheck => "setup works in a fresh worktree".into(),
            Outcome::Passed { tests: Some(0), .. } => "the check passes, but it ran no test".into(),
            Outcome::Passed { tests: None, .. } => {
                "the check passes, but its output shows no test that ran".into()
            }
            Outcome::Passed {
                tests: Some(tests),
                took,
            } => {
                format!(
                    "{} passed in a fresh worktree, in {}",
                    text::count(*tests, "test"),
                    text::duration(*took)
                )
            }
        }
    }

    /// What to tell the user. It is a warning if the commands need correction.
    pub fn verdict(&self) -> String {
        let mut lines = vec![self.first_line()];
        if let Outcome::SetupFailed(ran) | Outcome::Red { ran, .. } = &self.outcome {
            let output = Vec::from_iter(ran.output.trim().lines().rev().take(LINES_FOR_THE_USER));
            lines.extend(
                output
                    .iter()
                    .rev()
                    .map(|line| format!("  {}", text::head(line, 1000))),
            );
        }
        lines.extend(
            self.diagnosis
                .iter()
                .map(|it| format!("The planner says: {}", text::head(it.trim(), 1000))),
        );
        lines.extend(match self.outcome {
            Outcome::SetupFailed(_) => Some(format!("`swarm launch` will refuse to start until that works. The command is in {CONFIG_FILE}")),
            Outcome::Red { .. } => Some(format!("`swarm launch` will refuse to start until it passes, unless a task has `fixes_base`. The commands are in {CONFIG_FILE}")),
            Outcome::HidesFailures { .. } => Some(format!("Broken work could pass it. Have `check` in {CONFIG_FILE} fail when a test does: look for `|| true`, a pipe, or a `-` before a line of a Makefile")),
            Outcome::Passed { tests: Some(0), .. } => Some(format!("It proves nothing about the code that is there. If the project has tests, correct `check` in {CONFIG_FILE}")),
            Outcome::Passed { tests: None, .. } => Some(format!("Make sure that `check` in {CONFIG_FILE} runs the tests. If it prints TAP or writes JUnit XML, swarm can count them and notice one that is lost")),
            _ => None,
        });
        lines.join("\n")
    }
}
