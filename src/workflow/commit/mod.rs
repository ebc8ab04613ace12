//! `swarm commit`: the message of the one commit that takes the place of the mission's. It tells
//! of the mission, each task with its files, the checks and QA.

mod publish;

use anyhow::Result;

pub use publish::PushTarget;

use crate::git::ChangeKind;
use crate::merge::{LandedTask, MissionCommits};
use crate::qa::{QaReport, QaResult};
use crate::state::{Project, Snapshot};
use crate::text;

const SUBJECT_WIDTH: usize = 72;
const MISSION_BYTES: usize = 2000;
const FILES_SHOWN: usize = 30;

/// The commits that are to be folded, and the message of the one that takes their place. `None`
/// if they are folded already. `opening` replaces the subject that is made from the mission.
pub fn prepare(
    project: &Project,
    snapshot: &Snapshot,
    opening: Option<&str>,
) -> Result<Option<(MissionCommits, String)>> {
    let Some(commits) = MissionCommits::find(project, snapshot)? else {
        return Ok(None);
    };

    let mission = snapshot.mission.plan.mission.trim();
    let opening = opening.map_or_else(|| subject(mission), |own| own.trim().into());
    let mut parts = vec![opening.clone()];
    if opening != mission.trim_end_matches('.') {
        parts.push(format!("Mission: {}", text::head(mission, MISSION_BYTES)));
    }
    let tasks = commits
        .tasks
        .iter()
        .map(|it| task(project, snapshot, &commits, it));
    let tasks = tasks.collect::<Result<Vec<_>>>()?;
    parts.push(format!("Tasks:\n{}", tasks.join("\n")));
    let mut results: Vec<_> = commits.checks.iter().map(|check| passed(check)).collect();
    if results.is_empty() {
        results.push("Check: the project has none".into());
    }
    results.push(qa(project, &commits)?);
    parts.push(results.join("\n"));
    parts.push(commits.trailers(project)?.join("\n"));
    Ok(Some((commits, text::plain(&parts.join("\n\n")) + "\n")))
}

/// The mission's first line, which may be a heading.
fn subject(mission: &str) -> String {
    let mut lines = mission
        .lines()
        .map(|line| line.trim_matches(['#', ' ', '.']));
    let first = lines.find(|line| line.contains(char::is_alphanumeric));
    text::one_line(first.unwrap_or("Complete the mission"), SUBJECT_WIDTH)
}

fn task(
    project: &Project,
    snapshot: &Snapshot,
    commits: &MissionCommits,
    landed: &LandedTask,
) -> Result<String> {
    let task = snapshot.mission.plan.task(&landed.slug);
    let goal = task.and_then(|task| task.goal.trim().lines().next());
    let goal = text::one_line(goal.unwrap_or_default(), 200);
    let mut lines = vec![format!("- {}: {goal}", landed.slug)];
    let changes = project.git.changes(&landed.before, &landed.after)?;
    for change in changes.iter().take(FILES_SHOWN) {
        let letter = match change.kind {
            ChangeKind::Added => 'A',
            ChangeKind::Modified => 'M',
            ChangeKind::Deleted => 'D',
        };
        lines.push(format!("  {letter} {}", text::one_line(&change.path, 200)));
    }
    if let Some(more @ 1..) = changes.len().checked_sub(FILES_SHOWN) {
        lines.push(format!("  and {}", text::count(more, "more file")));
    }
    match &landed.check {
        Some(check) => lines.push(format!("  {}", passed(check))),
        None if commits.checks.is_empty() => {
            lines.push("  Unverified: no check covers this work".into())
        }
        None => {}
    }
    if (snapshot.task(&landed.slug)).is_some_and(|status| snapshot.is_flaky(status)) {
        lines.push("  Flaky: a check passed only on its second run".into());
    }
    Ok(lines.join("\n"))
}

/// The base moves only to a tree that passed.
fn passed(check: &str) -> String {
    format!("Check: `{}` passed", text::one_line(check, 200))
}

fn qa(project: &Project, commits: &MissionCommits) -> Result<String> {
    let Some(report) = QaReport::latest(project)? else {
        return Ok("QA: not run".into());
    };
    if !report.speaks_for(project, &commits.tip)? {
        return Ok("QA: not run on this tree".into());
    }
    let mut lines = vec![format!("QA: {} ({})", report.verdict, report.tally())];
    for row in report
        .rows
        .iter()
        .filter(|row| row.result != QaResult::Pass)
    {
        let criterion = text::one_line(&row.criterion, 200);
        lines.push(format!("  {} {}: {criterion}", row.result, row.task));
    }
    Ok(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_the_first_line_with_words() {
        assert_eq!(subject("Add accounts."), "Add accounts");
        assert_eq!(subject("---\n# A shop\n\nIt sells."), "A shop");
        assert_eq!(subject("?"), "Complete the mission");
        assert!(subject(&"word ".repeat(50)).chars().count() <= SUBJECT_WIDTH);
    }
}
