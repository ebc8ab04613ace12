use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::signals::{INTERRUPTED, clearing_up};
use super::{Context, exit_code};
use crate::error::Problem;
use crate::model::{EventKind, QA};
use crate::qa::{self, AppWorktree, QaReport, QaResult, QaVerdict, TestTarget};
use crate::state::{Project, Snapshot};
use crate::text;
use crate::view::progress::Progress;
use crate::view::style::{BAD, BOLD, DIM, GOOD, WARN, paint};
use crate::view::{advise, indent, say, say_json, tell, transcript, warn};
use crate::workflow::Reporter;

/// Have an agent try every acceptance criterion on the merged or staged work
///
/// With `serve` in the config, the app is started on a port of its own and tried in a real browser,
/// at desktop and phone size. Without it, the agent uses the shell. Exits 1 on NEEDS FIXES.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm test && swarm merge
  swarm test --fix   add the failures to the plan, for `swarm launch`")]
pub struct Args {
    /// Add what failed to the plan, as tasks
    #[arg(long)]
    fix: bool,
    /// Show the last results again, and test nothing
    #[arg(long)]
    last: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    let snapshot = Snapshot::read(&project)?;
    let report = if args.last {
        let none = || Problem::refused("this mission has had no QA yet");
        QaReport::latest(&project)?.ok_or_else(|| none().hint("swarm test"))?
    } else {
        let target = TestTarget::of_mission(&project, &snapshot)?;
        match round(&project, &snapshot, &target).await? {
            Some(report) => report,
            None => return Ok(INTERRUPTED.into()),
        }
    };
    if !args.json {
        show(&report);
    }
    let is_outdated = args.last && !report.is_current(&project, &snapshot)?;
    if is_outdated {
        warn("the work has changed since these results");
    }
    let has_failures = report.rows.iter().any(|row| row.result == QaResult::Fail);
    let fixes = match args.fix {
        true => qa::add_fixes(&project, &snapshot, &report)?,
        false => Vec::new(),
    };
    if args.json {
        let mut value = json!(report);
        (value["version"], value["fixes"]) = (1.into(), json!(fixes));
        say_json(value);
    } else if !fixes.is_empty() {
        let added = text::list(fixes, 10);
        advise(format!(
            "Added {added} to {}. Next: swarm launch",
            project.plan_file()
        ));
    } else if is_outdated {
        advise("Next: swarm test");
    } else if has_failures && args.fix {
        advise("The plan has a task for each failure already. Next: swarm launch");
    } else if has_failures {
        advise("To add the failures to the plan: swarm test --last --fix");
    } else if report.verdict == QaVerdict::NeedsFixes {
        advise("What was blocked is not known to work. Clear the way, then: swarm test");
    } else if snapshot.is_merged() {
        advise("Next: swarm commit");
    } else {
        advise("Next: swarm merge");
    }
    Ok(exit_code(
        report.verdict == QaVerdict::ShipIt && !is_outdated,
    ))
}

/// Runs one round of QA with live progress. Returns `None` if a signal ended it.
async fn round(
    project: &Project,
    snapshot: &Snapshot,
    target: &TestTarget,
) -> Result<Option<QaReport>> {
    target.caveat.iter().for_each(|caveat| warn(caveat));
    let progress = Progress::default();
    let resources = project.resources(QA, move |event| match event.kind {
        EventKind::Tool => progress.glimpse(&event.text),
        kind if kind.is_milestone() => progress.step(&transcript::summary(event)),
        _ => {}
    })?;
    let place = AppWorktree::open(project, &resources, "swarm test")?;
    let what = format!("QA of {} at {}", target.name, target.commit.short());
    resources.recorder.note(EventKind::Preparing, what);
    let round = clearing_up(&place, qa::test(&place, snapshot, target)).await?;
    drop(place);
    drop(resources);
    let Some((report, warnings)) = round else {
        tell("QA was stopped, with all that it had started.");
        return Ok(None);
    };
    warnings.iter().for_each(|warning| warn(warning));
    Ok(Some(report))
}

pub fn show(report: &QaReport) {
    const MARGIN: &str = "           ";
    let tasks = report.rows.chunk_by(|one, other| one.task == other.task);
    let tasks = tasks.filter_map(|rows| Some((rows.first()?.task.as_str(), rows)));
    let unrelated = Some(("Other bugs", report.unrelated.as_slice()));
    for (title, rows) in tasks.chain(unrelated.filter(|(_, rows)| !rows.is_empty())) {
        say(paint(BOLD, title));
        for row in rows {
            let style = match row.result {
                QaResult::Pass => GOOD,
                QaResult::Fail => BAD,
                QaResult::Blocked => WARN,
            };
            let result = paint(style, format!("{:7}", row.result));
            say(format!("  {result}  {}", text::one_line(&row.title(), 600)));
            say(paint(DIM, indent(&text::plain(&row.evidence), MARGIN)));
            for screenshot in &row.screenshots {
                say(paint(DIM, format!("{MARGIN}{}", screenshot.display())));
            }
        }
    }
    let style = match report.verdict {
        QaVerdict::ShipIt => GOOD,
        QaVerdict::NeedsFixes => BAD,
    };
    let cost = report.cost_usd.map(|usd| format!(", for ${usd:.2}"));
    say(format!(
        "\n{}: {} at {}{}",
        paint(style, report.verdict),
        report.tally(),
        report.commit.short(),
        cost.unwrap_or_default()
    ));
}
