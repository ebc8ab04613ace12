//! Whether the mission still owes a round of QA, and what the last one means for landing.

use std::fmt;

use jiff::Timestamp;

use super::{DoneTask, QaOutcome, QaRound, Snapshot, TaskStatus};
use crate::git::Oid;
use crate::store::digest;
use crate::text;

/// Rounds beyond the one that follows the last fixes. They are for work or a base that has changed
/// since it was tested.
const REPEATS: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub enum QaStanding {
    /// Nobody has asked for QA, or there is nothing to test.
    Unasked,
    Due,
    /// This commit's very files may land.
    Passed(Oid),
    /// It says why.
    NotPassed(String),
}

impl Snapshot {
    pub fn qa_standing(&self) -> QaStanding {
        let mission = &self.mission;
        if !(mission.config.qa || mission.asks_for_qa) || self.tasks_for_qa().is_empty() {
            return QaStanding::Unasked;
        }
        let subject = self.qa_subject();
        let rounds = self.follow_ups.qa_rounds.iter();
        let last = rounds.rev().find(|round| round.subject == subject);
        let most = mission.config.limits.qa_rounds as usize + 1 + REPEATS;
        QaStanding::NotPassed(match last.map(|round| (round, &round.outcome)) {
            Some((_, QaOutcome::Passed(commit))) => return QaStanding::Passed(commit.clone()),
            // A new launch brings new rounds.
            Some((round, QaOutcome::Fixes(_))) if round.run == mission.run => {
                format!("{round}, which cannot land")
            }
            Some((round, _)) if round.run == mission.run => round.to_string(),
            _ if let Some(reason) = self.overrun() => reason,
            _ if self.qa_rounds_of_this_run().count() >= most => {
                format!(
                    "the work or {} keeps changing after it is tested",
                    mission.base
                )
            }
            _ => return QaStanding::Due,
        })
    }

    /// Why the work has not passed QA, once the swarm has nothing more to do about that.
    pub fn qa_failure(&self) -> Option<String> {
        match self.qa_standing() {
            QaStanding::NotPassed(reason) => Some(reason),
            QaStanding::Due => Some("the work as it is now has not been tested".into()),
            QaStanding::Unasked | QaStanding::Passed(_) => None,
        }
    }

    pub fn qa_rounds_of_this_run(&self) -> impl DoubleEndedIterator<Item = &QaRound> {
        let rounds = self.follow_ups.qa_rounds.iter();
        rounds.filter(|round| round.run == self.mission.run)
    }

    /// What is to land, where that was asked. Otherwise, or if all is held, all that is staged.
    pub fn tasks_for_qa(&self) -> Vec<DoneTask> {
        if self.mission.is_to_land() {
            let requested = self.requested();
            if !requested.is_empty() || !self.ledger.merged.is_empty() {
                return requested;
            }
        }
        let staged = self.tasks.iter().filter(|task| task.staged);
        staged.filter_map(TaskStatus::as_done).collect()
    }

    /// A round of QA with no results.
    pub fn qa_round(&self, outcome: QaOutcome) -> QaRound {
        QaRound {
            at: Timestamp::now(),
            run: self.mission.run,
            subject: self.qa_subject(),
            tally: String::new(),
            failures: Vec::new(),
            outcome,
        }
    }

    /// The base counts only where the work is to land, since only the tested files may.
    fn qa_subject(&self) -> String {
        let (plan, mut tasks) = (&self.mission.plan, self.tasks_for_qa());
        tasks.sort_by(|one, other| one.slug.cmp(&other.slug));
        let tasks = tasks.iter().map(|it| {
            let criteria = plan.task(&it.slug).map(|task| task.criteria());
            (&it.slug, &it.commit, criteria)
        });
        let base = self.base_tip.as_ref().filter(|_| self.mission.is_to_land());
        let subject = serde_json::json!([plan.mission, base, Vec::from_iter(tasks)]);
        digest(subject.to_string()).unwrap_or_default()
    }
}

/// Such as "3 passed, 1 failed; added fix-auth".
impl fmt::Display for QaRound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match &self.outcome {
            QaOutcome::Passed(_) => String::new(),
            QaOutcome::Fixes(fixes) => format!("added {}", text::list(fixes, 10)),
            QaOutcome::Ended(reason) => reason.clone(),
        };
        formatter.write_str(format!("{}; {what}", self.tally).trim_matches([';', ' ']))
    }
}
