//! Whether the mission still owes a round of QA, and what the last one means for landing.

use std::fmt;

use jiff::Timestamp;

use super::{DoneTask, QaOutcome, QaRound, Snapshot, TaskStatus};
use crate::git::Oid;
use crate::plan::Slug;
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
        let last = self.deciding_qa_round();
        let most = mission.config.limits.qa_rounds as usize + 1 + REPEATS;
        QaStanding::NotPassed(match last.map(|round| (round, &round.outcome)) {
            Some((_, QaOutcome::Passed(commit))) => return QaStanding::Passed(commit.clone()),
            // A new launch brings new rounds.
            Some((round, QaOutcome::Fixes(fixes))) if round.run == mission.run => {
                match self.held_fixes(fixes) {
                    Some(held) => format!("{round}; {held}"),
                    None if self.is_any_under_way(fixes) => format!("{round}, not finished yet"),
                    None => format!("{round}, which cannot land"),
                }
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

    /// The newest results for the work as it is now, be they the swarm's or those of `swarm test`.
    fn deciding_qa_round(&self) -> Option<&QaRound> {
        let subject = self.qa_subject();
        // The base counts only where the work is to land, since only the tested files may.
        let is_on_base = |it: &QaRound| !self.mission.is_to_land() || it.base == self.base_tip;
        let applies = |it: &&QaRound| {
            it.subject == subject && is_on_base(it) && it.outcome != QaOutcome::Discarded
        };
        let has_passed = |it: &QaRound| matches!(it.outcome, QaOutcome::Passed(_));
        let own = self.follow_ups.qa_rounds.iter().rfind(applies);
        let manual = self.manual_qa.as_ref().filter(applies);
        let newer = manual.filter(|manual| own.is_none_or(|own| own.at < manual.at));
        // A failure in `swarm test` only takes back a pass. The swarm still owes its own round, from
        // which the fixes come.
        (newer.filter(|manual| has_passed(manual) || own.is_some_and(has_passed))).or(own)
    }

    /// The tasks that are among `fixes`, or that a new plan has made of one.
    fn parts_of<'a>(&'a self, fixes: &'a [Slug]) -> impl Iterator<Item = &'a TaskStatus> {
        let is_part =
            |slug| fixes.contains(slug) || fixes.contains(self.follow_ups.origin_of(slug));
        self.tasks.iter().filter(move |it| is_part(&it.slug))
    }

    fn is_any_under_way(&self, fixes: &[Slug]) -> bool {
        (self.parts_of(fixes)).any(|it| !it.staged && !it.state.is_dead_end())
    }

    /// Asks the user to look at those of `fixes` that are held, if any is.
    pub fn held_fixes(&self, fixes: &[Slug]) -> Option<String> {
        let held = self.parts_of(fixes).filter(|it| it.is_held());
        let held = Vec::from_iter(held.map(|it| &it.slug));
        let (first, names) = (held.first()?, text::list(&held, 10));
        let verb = if held.len() == 1 { "is" } else { "are" };
        Some(format!(
            "{names} {verb} held for your review: swarm diff {first}"
        ))
    }

    /// Why the work has not passed QA, once the swarm has nothing more to do about that.
    pub fn qa_failure(&self) -> Option<String> {
        match self.qa_standing() {
            QaStanding::NotPassed(reason) => Some(reason),
            QaStanding::Due => Some(match &self.manual_qa {
                Some(round)
                    if round.subject == self.qa_subject() && round.base == self.base_tip =>
                {
                    round.to_string()
                }
                _ => "the work as it is now has not been tested".into(),
            }),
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
            base: self.base_tip.clone(),
            tally: String::new(),
            failures: Vec::new(),
            outcome,
        }
    }

    /// Whether the work has passed, but on a base that has moved since.
    pub fn is_qa_on_an_older_base(&self) -> bool {
        matches!(self.qa_standing(), QaStanding::Passed(_))
            && self
                .deciding_qa_round()
                .is_some_and(|it| it.base != self.base_tip)
    }

    pub fn qa_subject(&self) -> String {
        let (plan, mut tasks) = (&self.mission.plan, self.tasks_for_qa());
        tasks.sort_by(|one, other| one.slug.cmp(&other.slug));
        let tasks = tasks.iter().map(|it| {
            let criteria = plan.task(&it.slug).map(|task| task.criteria());
            (&it.slug, &it.commit, criteria)
        });
        let subject = serde_json::json!([plan.mission, Vec::from_iter(tasks)]);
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
            QaOutcome::Discarded => "the work, the plan or the base changed meanwhile".into(),
        };
        formatter.write_str(format!("{}; {what}", self.tally).trim_matches([';', ' ']))
    }
}
