use std::process::ExitCode;

use anyhow::Result;

use super::context::{ask, confirm, is_yes};
use super::{Context, drop, exit_code, pull_requests};
use crate::error::Problem;
use crate::follow_up;
use crate::git::Oid;
use crate::merge::{Forge, Queue};
use crate::model::{EventKind, QUEUE, Verdict};
use crate::plan::Slug;
use crate::state::{Mission, Project, Snapshot};
use crate::store::side_by_side;
use crate::text;
use crate::view::evidence::TaskEvidence;
use crate::view::progress::Progress;
use crate::view::style::{BAD, BOLD, DIM, GOOD, WARN, paint};
use crate::view::{advise, indent, json, report, say, say_json, table, transcript};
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
  swarm merge --pr        a pull request for each, and the local base stays
  swarm merge --dry-run   the order, the changes and the conflicts")]
pub struct Args {
    /// Only these tasks, with what they need
    #[arg(value_name = "SLUG")]
    pub slugs: Vec<String>,
    #[command(flatten)]
    pub flag: pull_requests::Flag,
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
    let own_base = project.mission()?.base.clone();
    let forge = (args.flag.pr.map(|_| Forge::find(&project, &own_base))).transpose()?;
    if let Some(forge) = forge.as_ref().filter(|_| !args.dry_run) {
        forge.fetch(&project)?;
    }
    // Work that is merged into the local base alone still needs its pull request.
    let base = &forge.as_ref().map_or(own_base, |it| it.remotes.base());
    let snapshot = Snapshot::read_on(&project, base)?;
    if snapshot.mission.is_base_remote && forge.is_none() && !args.dry_run && !snapshot.is_merged()
    {
        return Err(Mission::only_by_pull_request(base).into());
    }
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
    if snapshot.is_qa_on_an_older_base() {
        let why =
            format!("{base} has moved since. To test it again first: swarm launch --test --merge");
        say(table::detail("QA has not seen what would land", WARN, &why));
    }
    let tasks = text::count(candidates.len(), "task");
    if args.dry_run && forge.is_some() {
        say(format!("Would push {tasks}, as pull requests for {base}."));
        return Ok(ExitCode::SUCCESS);
    }
    if args.dry_run || candidates.is_empty() {
        let result = selection.preview(&project, &snapshot)?;
        show_result(base, &result, args.dry_run);
        return Ok(exit_code(result.refused.is_empty() || args.dry_run));
    }
    if !args.yes {
        let command = format!(
            "swarm merge{} {}",
            args.flag.as_typed(),
            args.slugs.join(" ")
        );
        let question = match forge {
            Some(_) => format!("Push {tasks}, as pull requests for {base}?"),
            None => format!("Merge {tasks} into {base}?"),
        };
        let answer = ask(&question, "y/N/drop SLUG", command.trim_end())?;
        if let Some(names) = answer.strip_prefix("drop ") {
            let names = Vec::from_iter(
                names
                    .split([' ', ','])
                    .filter(|it| !it.is_empty())
                    .map(String::from),
            );
            return Box::pin(ask_again_without(context, &project, args, &names)).await;
        }
        if !is_yes(&answer) {
            return Ok(ExitCode::FAILURE);
        }
    }
    let resources = queue_resources(&project)?;
    if let Some((forge, grouping)) = forge.zip(args.flag.pr) {
        selection
            .offer(
                &project,
                resources,
                &forge,
                grouping,
                report::for_a_pull_request,
            )
            .await?;
        let slugs = Vec::from_iter(candidates.iter().map(|it| it.slug.clone()));
        let is_all_offered = pull_requests::show(&Snapshot::read(&project)?, &slugs);
        for (slug, why) in refused {
            say(table::detail(&format!("{slug} was not pushed"), BAD, why));
        }
        advise(
            "To pass on CI's failures and review comments, and to see what is merged: swarm launch",
        );
        return Ok(exit_code(is_all_offered && refused.is_empty()));
    }
    let result = selection
        .land(&project, resources, args.tested.as_ref())
        .await?;
    show_result(base, &result, false);
    Ok(exit_code(result.refused.is_empty()))
}

async fn ask_again_without(
    context: &Context,
    project: &Project,
    args: &Args,
    names: &[String],
) -> Result<ExitCode> {
    drop::ask_and_drop(project, names, false).await?;
    let mission = project.mission()?;
    let slugs = Vec::from_iter(
        args.slugs
            .iter()
            .filter(|it| mission.plan.find(it).is_ok())
            .cloned(),
    );
    if slugs.is_empty() && !args.slugs.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let flag = pull_requests::Flag { pr: args.flag.pr };
    say("");
    run(
        context,
        &Args {
            slugs,
            flag,
            ..Args::default()
        },
    )
    .await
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
