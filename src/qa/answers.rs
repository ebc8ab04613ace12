//! What the QA agent answers, and how much of it counts.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{QaKind, QaResult};
use crate::plan::strict_object;

/// More would be noise, and each may become work.
const MOST_BUGS: usize = 20;

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct TesterAnswer {
    id: usize,
    pub result: QaResult,
    pub evidence: String,
    #[serde(default)]
    pub screenshots: Vec<String>,
}

/// What the agent found besides the criteria.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Bug {
    pub kind: QaKind,
    /// The slug of the task that it is nearest to.
    #[serde(default)]
    pub task: Option<String>,
    pub expected: String,
    pub evidence: String,
    #[serde(default)]
    pub screenshots: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Answers {
    /// By the criterion's number, from 1.
    results: BTreeMap<usize, TesterAnswer>,
    pub bugs: Vec<Bug>,
}

pub fn schema() -> Value {
    let text = |about: &str| json!({ "type": "string", "description": about });
    let evidence = text("What you did, and what you saw.");
    let screenshots = json!({ "type": "array", "items": { "type": "string" }, "description": "Their file names." });
    let row = strict_object(json!({
        "id": { "type": "integer", "description": "The number of the criterion." },
        "result": { "type": "string", "enum": ["PASS", "FAIL", "BLOCKED"] },
        "evidence": evidence,
        "screenshots": screenshots,
    }));
    let bug = strict_object(json!({
        "kind": { "type": "string", "enum": ["missing", "bug", "unrelated"] },
        "task": text("The task whose work is nearest to it."),
        "expected": text("What should hold, as one criterion that can be tried."),
        "evidence": evidence,
        "screenshots": screenshots,
    }));
    let mut schema = strict_object(json!({
        "results": { "type": "array", "items": row },
        "bugs": { "type": "array", "items": bug, "description": "What no criterion covers." },
    }));
    schema["required"] = json!(["results"]);
    schema
}

impl Answers {
    /// Takes the rows that are well formed. A pass needs evidence, and of two rows for one
    /// criterion the worse one stands.
    pub fn add(&mut self, reply: &Value) {
        let rows = reply["results"].as_array().into_iter().flatten();
        for answer in rows.filter_map(|row| TesterAnswer::deserialize(row).ok()) {
            let is_bare = answer.result == QaResult::Pass && answer.evidence.trim().is_empty();
            let is_worse = match self.results.get(&answer.id).map(|known| known.result) {
                None | Some(QaResult::Pass) => true,
                Some(QaResult::Blocked) => answer.result == QaResult::Fail,
                Some(QaResult::Fail) => false,
            };
            if is_worse && !is_bare {
                self.results.insert(answer.id, answer);
            }
        }
        let bugs = reply["bugs"].as_array().into_iter().flatten();
        for bug in bugs.filter_map(|bug| Bug::deserialize(bug).ok()) {
            let is_bare = bug.expected.trim().is_empty() || bug.evidence.trim().is_empty();
            let is_known = self.bugs.iter().any(|it| it.expected == bug.expected);
            if !is_bare && !is_known && self.bugs.len() < MOST_BUGS {
                self.bugs.push(bug);
            }
        }
    }

    pub fn withdraw_passes(&mut self) {
        self.results
            .retain(|_, answer| answer.result != QaResult::Pass);
    }

    pub fn get(&self, id: usize) -> Option<&TesterAnswer> {
        self.results.get(&id)
    }

    pub fn missing(&self, criteria: usize) -> Vec<usize> {
        (1..=criteria)
            .filter(|id| self.get(*id).is_none())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_pass_with_evidence_and_no_contradiction_counts() {
        let row =
            |id, result, evidence| json!({ "id": id, "result": result, "evidence": evidence });
        let mut answers = Answers::default();
        answers.add(&json!("SHIP IT"));
        answers.add(&json!({ "results": [
            row(1, "PASS", "saw it"),
            row(2, "PASS", " "),
            row(3, "OK", "saw it"),
            row(4, "FAIL", "not on a phone"),
            row(4, "PASS", "on a desktop"),
            row(5, "PASS", "on a desktop"),
            row(5, "BLOCKED", "no phone"),
        ] }));
        let results: Vec<_> = (1..=5).map(|id| Some(answers.get(id)?.result)).collect();
        let [pass, fail, blocked] = [QaResult::Pass, QaResult::Fail, QaResult::Blocked].map(Some);
        assert_eq!(results, [pass, None, None, fail, blocked]);
        assert_eq!(answers.missing(6), [2, 3, 6]);
    }
}
