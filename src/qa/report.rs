//! What a round of QA found. The verdict is worked out here, never taken from the agent.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::TestTarget;
use super::criteria::{Criterion, criteria};
use crate::git::Oid;
use crate::plan::Slug;
use crate::state::{Project, Snapshot};
use crate::store::{JsonFile, digest};

/// Its texts are the agent's own: bounded, but not made safe for a terminal or a page.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QaReport {
    /// The commit that was tested.
    pub commit: Oid,
    pub time: Timestamp,
    pub verdict: QaVerdict,
    /// One for each acceptance criterion of the plan, and one for each other fault of the work.
    pub rows: Vec<QaRow>,
    /// The bugs that are not the mission's. They keep nothing from landing.
    #[serde(default)]
    pub unrelated: Vec<QaRow>,
    /// Of the mission's text, to which the work was held too.
    #[serde(default)]
    pub mission_digest: String,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct QaRow {
    pub task: Slug,
    #[serde(default)]
    pub kind: QaKind,
    pub criterion: String,
    pub result: QaResult,
    pub evidence: String,
    /// Absolute paths.
    pub screenshots: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QaKind {
    #[default]
    Criterion,
    /// The mission asks for it, and no criterion does.
    Missing,
    /// A fault of the work that no criterion covers.
    Bug,
    /// A fault that the work did not bring, and that the mission does not ask to mend.
    Unrelated,
}

impl QaRow {
    /// The criterion, with a word on where it comes from if that is not the plan.
    pub fn title(&self) -> String {
        let origin = match self.kind {
            QaKind::Criterion => "",
            QaKind::Missing => " (asked for by the mission)",
            QaKind::Bug => " (found by QA)",
            QaKind::Unrelated => " (not this mission's)",
        };
        format!("{}{origin}", self.criterion)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QaResult {
    Pass,
    Fail,
    /// The criterion could not be tried, or the agent left it out.
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum QaVerdict {
    #[serde(rename = "SHIP IT")]
    ShipIt,
    #[serde(rename = "NEEDS FIXES")]
    NeedsFixes,
}

impl QaReport {
    pub fn new(commit: Oid, mission: &str, rows: Vec<QaRow>, cost_usd: Option<f64>) -> Self {
        let (unrelated, rows): (Vec<_>, Vec<_>) =
            (rows.into_iter()).partition(|row| row.kind == QaKind::Unrelated);
        let all_pass = !rows.is_empty() && rows.iter().all(|row| row.result == QaResult::Pass);
        Self {
            commit,
            time: Timestamp::now(),
            verdict: match all_pass {
                true => QaVerdict::ShipIt,
                false => QaVerdict::NeedsFixes,
            },
            rows,
            unrelated,
            mission_digest: digest(mission).unwrap_or_default(),
            cost_usd,
        }
    }

    /// The current mission's last finished round, if it has had one.
    pub fn latest(project: &Project) -> Result<Option<Self>> {
        Self::file(project).read()
    }

    pub fn file(project: &Project) -> JsonFile<Self> {
        JsonFile::new(project.files.mission_dir().join("qa/report.json"))
    }

    /// Whether all that was tested passed. Unlike the verdict, this ignores untested tasks.
    pub fn passes(&self, target: &TestTarget) -> bool {
        let is_fine =
            |row: &QaRow| row.result == QaResult::Pass || !target.tasks.contains(&row.task);
        self.rows.iter().all(is_fine)
    }

    /// Whether these very files have passed all that `target` is held to.
    pub fn has_passed_already(
        &self,
        project: &Project,
        snapshot: &Snapshot,
        target: &TestTarget,
    ) -> Result<bool> {
        let plan = &snapshot.mission.plan;
        let has_row = |it: &Criterion| {
            let is_its = |row: &QaRow| row.task == it.task && row.criterion == it.text;
            !target.tasks.contains(&it.task) || self.rows.iter().any(is_its)
        };
        Ok(self.passes(target)
            && self.mission_digest == digest(&plan.mission)?
            && criteria(plan, &snapshot.follow_ups).iter().all(has_row)
            && self.speaks_for(project, &target.commit)?)
    }

    /// Whether what failed in an earlier round now passes. A bug has become a criterion by its fix.
    pub fn has_mended(&self, task: &Slug, criterion: &str) -> bool {
        let is_it = |row: &&QaRow| row.task == *task && row.criterion == criterion;
        let rows = Vec::from_iter(self.rows.iter().filter(is_it));
        !rows.is_empty() && rows.iter().all(|row| row.result == QaResult::Pass)
    }

    /// Whether `commit` has the very files that were tested.
    pub fn speaks_for(&self, project: &Project, commit: &Oid) -> Result<bool> {
        // git may have pruned the tested commit.
        let tested = project.repo.tree_of(&self.commit).ok();
        Ok(tested == Some(project.repo.tree_of(commit)?))
    }

    /// Whether a new round would test the same files.
    pub fn is_current(&self, project: &Project, snapshot: &Snapshot) -> Result<bool> {
        // There is no target once nothing is staged any more.
        let target = TestTarget::of_mission(project, snapshot);
        target.map_or(Ok(false), |target| self.speaks_for(project, &target.commit))
    }

    /// Such as "3 passed, 1 failed".
    pub fn tally(&self) -> String {
        let kinds = [
            (QaResult::Pass, "passed"),
            (QaResult::Fail, "failed"),
            (QaResult::Blocked, "blocked"),
        ];
        let counts = kinds.into_iter().filter_map(|(mark, word)| {
            let count = self.rows.iter().filter(|row| row.result == mark).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        counts.collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for QaResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Blocked => "BLOCKED",
        })
    }
}

impl fmt::Display for QaVerdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::ShipIt => "SHIP IT",
            Self::NeedsFixes => "NEEDS FIXES",
        })
    }
}
