//! What the QA agent answers, and how much of it counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::{QaKind, QaResult};
use crate::plan::strict_object;

/// Of the work, and as many again that are unrelated. More would be noise, and each may become work.
const MOST_BUGS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TesterAnswer {
    id: usize,
    pub result: QaResult,
    pub evidence: String,
    #[serde(default, deserialize_with = "or_default")]
    pub screenshots: Vec<String>,
}

/// What the agent found besides the criteria.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bug {
    #[serde(default, deserialize_with = "or_default")]
    pub kind: QaKind,
    /// The slug of the task that it is nearest to.
    #[serde(default, deserialize_with = "or_default")]
    pub task: Option<String>,
    pub expected: String,
    pub evidence: String,
    #[serde(default, deserialize_with = "or_default")]
    pub screenshots: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answers {
    /// By the criterion's number, from 1.
    results: BTreeMap<usize, TesterAnswer>,
    pub bugs: Vec<Bug>,
    /// The first entry under `bugs` that may be a fault of the work, and cannot be read.
    pub unreadable: Option<String>,
}

/// A finding must not be lost for a detail such as `"screenshots": null`.
fn or_default<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + for<'any> Deserialize<'any>,
{
    Ok(T::deserialize(Value::deserialize(from)?).unwrap_or_default())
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
    pub fn screenshots(&self) -> impl Iterator<Item = &String> {
        let of_results = self.results.values().flat_map(|it| &it.screenshots);
        of_results.chain(self.bugs.iter().flat_map(|it| &it.screenshots))
    }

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
        match &reply["bugs"] {
            Value::Null => {}
            Value::Array(entries) => entries.iter().for_each(|entry| self.add_bug(entry)),
            entry => self.add_bug(entry),
        }
    }

    /// Whatever is not called `unrelated` counts against the work.
    fn add_bug(&mut self, entry: &Value) {
        let is_whole = |it: &Bug| !it.expected.trim().is_empty() && !it.evidence.trim().is_empty();
        let Some(mut bug) = Bug::deserialize(entry).ok().filter(is_whole) else {
            if entry["kind"] != "unrelated" {
                self.unreadable.get_or_insert_with(|| entry.to_string());
            }
            return;
        };
        if bug.kind == QaKind::Criterion {
            bug.kind = QaKind::Bug;
        }
        let is_unrelated = |it: &Bug| it.kind == QaKind::Unrelated;
        let alike = (self.bugs.iter()).filter(|it| is_unrelated(it) == is_unrelated(&bug));
        let known = Vec::from_iter(alike.map(|it| &it.expected));
        if !known.contains(&&bug.expected) && known.len() < MOST_BUGS {
            self.bugs.push(bug);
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

    fn with_bugs(bugs: &Value) -> Answers {
        let mut answers = Answers::default();
        answers.add(&json!({ "bugs": bugs }));
        answers
    }

    #[test]
    fn a_bug_outlasts_odd_details_and_any_number_of_unrelated_ones() {
        let bug = |kind: &str, expected: usize| json!({ "kind": kind, "task": 1, "expected": expected.to_string(), "evidence": "Seen", "screenshots": null });
        let unrelated = (0..30).map(|number| bug("unrelated", number));
        let answers = with_bugs(&unrelated.chain([bug("bug", 0), bug("crash", 1)]).collect());
        let count = |kind| answers.bugs.iter().filter(|it| it.kind == kind).count();
        assert_eq!([QaKind::Unrelated, QaKind::Bug].map(count), [MOST_BUGS, 2]);
        assert_eq!(answers.unreadable, None);
    }

    #[test]
    fn a_bug_that_cannot_be_read_is_noted_unless_it_is_unrelated() {
        for (bugs, is_noted) in [
            (json!(null), false),
            (json!([{ "kind": "unrelated" }]), false),
            (
                json!([{ "kind": "bug", "expected": "It saves", "evidence": " " }]),
                true,
            ),
            (json!(["It loses data"]), true),
            (json!("It loses data"), true),
        ] {
            assert_eq!(with_bugs(&bugs).unreadable.is_some(), is_noted, "{bugs}");
        }
    }
}
