use std::process::ExitCode;

use anyhow::Result;

use super::context::confirm;
use super::{Context, exit_code};
use crate::error::Problem;
use crate::follow_up;
use crate::git::Oid;
use crate::merge::Queue;
use crate::model::{EventKind, QUEUE, Verdict};
use crate::plan::Slug;
use crate::state::{Project, Snapshot};
use crate::store::side_by_side;
use crate::text;
use crate::view::evidence::TaskEvidence;
use crate::view::progress::Progress;
use crate::view::style::{BAD, BOLD, DIM, GOOD, WARN, paint};
use crate::view::{advise, indent, json, say, say_json, table, transcript};
use crate::workflow::Reporter;
use crate::workflow::merge::{MergeResult, Selection};
use crate::worktree::Resources;

/// The most files that are listed for one task.
const FILES_SHOWN: usize = 12;

/// Listing the files takes most of the time of a merge that runs no check.
const GITS_AT_ONCE: usize = 4;

/// Land done tasks on the base, one commit each
///
/// The base moves only to a tree that passed the checks. If nothing has changed since the work was
/// staged, they do not run again. Exits 1 if a task that was tried did not land.
#[derive(clap::Args, Default)]
#[command(after_help = "\
Examples:
  swarm merge             show every done task, and ask
  swarm merge auth --yes  one task, with what it needs
  swarm merge auth.2      a competing attempt, in the winner's place
  swarm merge --dry-run   the order, the changes and the conflicts")]
pub struct Args {
    /// Only these tasks, with what they need
    #[arg(value_name = "SLUG")]
    pub slugs: Vec<String>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run, print JSON
    #[arg(long, requires = "dry_run")]
    pub json: bool,
    /// The commit that passed QA. No other files may land.
    #[arg(skip)]
    pub tested: Option<Oid>,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    // A merge that was killed at its very end leaves nothing to land, but may leave a lock.
    if !args.dry_run && Queue::has_open_move(&project) {
        Queue::open(&project, &queue_resources(&project)?)?;
    }
    let named = project.slugs(&args.slugs)?;
    for attempt in named.iter().filter(|slug| slug.is_attempt()) {
        if !take_attempt(&project, attempt, args)? {
            return Ok(ExitCode::FAILURE);
        }
    }
    let snapshot = Snapshot::read(&project)?;
    let base = &snapshot.mission.base;
    let selection = Selection::of(
        &project,
        &snapshot,
        &Vec::from_iter(named.iter().map(Slug::task)),
    )?;
    let Selection {
        candidates,
        verdicts,
        refused,
    } = &selection;
    if args.json {
        let result = selection.preview(&project, &snapshot)?;
        say_json(json::merge_preview(&snapshot, verdicts, &result));
        return Ok(ExitCode::SUCCESS);
    }
    if candidates.is_empty() && refused.is_empty() {
        advise(match snapshot.ledger.merged.is_empty() {
            true => "No task is done, so there is nothing to merge. See: swarm status".into(),
            false => format!("All that is done is on {base} already."),
        });
        return Ok(ExitCode::SUCCESS);
    }
    let shown = candidates.iter();
    let shown: Vec<_> = shown
        .filter_map(|it| verdicts.get_key_value(&it.slug))
        .collect();
    let git = &project.git;
    let table = |(_, it): &(_, &Verdict)| git.diff_table(&it.from, &it.commit, FILES_SHOWN);
    let shares = shown.chunks(shown.len().div_ceil(GITS_AT_ONCE).max(1));
    let tables = side_by_side(shares, |share| {
        share.iter().map(table).collect::<Result<Vec<_>>>()
    })?;
    for ((slug, verdict), files) in shown.iter().zip(tables.iter().flatten()) {
        show(&project, &snapshot, slug, verdict, files)?;
    }

    if let Some(reason) = snapshot.qa_failure() {
        say(table::detail("QA has not passed", WARN, &reason));
    }
    let result = if args.dry_run || candidates.is_empty() {
        selection.preview(&project, &snapshot)?
    } else {
        let command = format!("swarm merge {}", args.slugs.join(" "));
        let tasks = text::count(candidates.len(), "task");
        let question = format!("Merge {tasks} into {base}?");
        if !confirm(&question, args.yes, command.trim_end())? {
            return Ok(ExitCode::FAILURE);
        }
        let (resources, tested) = (queue_resources(&project)?, args.tested.as_ref());
        selection.land(&project, resources, tested).await?
    };
    show_result(base, &result, args.dry_run);
    Ok(exit_code(result.refused.is_empty() || args.dry_run))
}

/// Puts a competing attempt in the place of its task's work. False if the merge does not go on.
fn take_attempt(project: &Project, attempt: &Slug, args: &Args) -> Result<bool> {
    let (snapshot, slug) = (Snapshot::read(project)?, attempt.task());
    let choice = snapshot.follow_ups.choices.get(&slug);
    if snapshot.is_past_attempt(attempt) && choice.is_some_and(|it| it.winner == *attempt) {
        return Ok(true);
    }
    if args.dry_run {
        let problem = Problem::refused(format!("{attempt} is not the work of {slug} yet"));
        return Err(problem.hint(format!("swarm diff {attempt}")).into());
    }
    let question = format!("Take {attempt} as the work of {slug}?");
    if !confirm(
        &question,
        args.yes,
        &format!("swarm merge {}", args.slugs.join(" ")),
    )? {
        return Ok(false);
    }
    follow_up::take_instead(project, attempt)?;
    say(format!("{attempt} is now the work of {slug}.\n"));
    Ok(true)
}

fn show_result(base: &str, result: &MergeResult, dry_run: bool) {
    let (landed, refused) = (&result.landed, &result.refused);
    if dry_run && !landed.is_empty() {
        let order = text::list(landed, usize::MAX);
        say(format!(
            "Would merge into {base}, in this order, if the checks pass: {order}"
        ));
    }
    for slug in &result.on_base {
        say(format!("{slug} is on {base} already."));
    }
    if !dry_run && !landed.is_empty() {
        let tasks = text::count(landed.len(), "task");
        let merged = paint(GOOD, format!("Merged {tasks} into {base}:"));
        let names = text::list(landed, 20);
        advise(format!("{merged} {names}. To take it back: swarm undo"));
    }
    let verb = if dry_run { "would" } else { "did" };
    for (slug, why) in refused {
        say(table::detail(&format!("{slug} {verb} not land"), BAD, why));
    }
    if !refused.is_empty() && !dry_run {
        advise("To send that work back to its workers: swarm launch");
    }
}

fn show(
    project: &Project,
    snapshot: &Snapshot,
    slug: &Slug,
    verdict: &Verdict,
    files: &str,
) -> Result<()> {
    let Some((task, status)) = snapshot.planned().find(|(task, _)| task.slug == *slug) else {
        return Ok(());
    };
    say(format!(
        "{}  {}",
        paint(BOLD, slug),
        text::one_line(&task.goal, 200)
    ));
    say(paint(DIM, indent(files, " ")));
    let secrets = project.secrets()?;
    for line in TaskEvidence::read(project, task, status, &secrets)?.brief() {
        say(format!("  {line}"));
    }
    if !snapshot.mission.verifies(task) {
        say(paint(WARN, "  unverified: no check covers this work"));
    }
    for warning in &verdict.warnings {
        say(paint(WARN, format!("  warning: it {warning}")));
    }
    say("");
    Ok(())
}

/// The queue's resources, which show what it is doing until they are dropped.
pub fn queue_resources(project: &Project) -> Result<Resources> {
    if project.files.queue_lock().holder()?.is_some() {
        crate::view::tell("waiting for the merge queue to finish its run");
    }
    let progress = Progress::default();
    project.resources(QUEUE, move |event| match event.kind {
        EventKind::Flaky => progress.line(&transcript::headline(event)),
        EventKind::Merged | EventKind::Refused => {}
        _ => progress.step(&transcript::summary(event)),
    })
}
