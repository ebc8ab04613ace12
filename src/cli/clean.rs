use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use bytesize::ByteSize;

use super::Context;
use super::context::confirm;
use crate::cleanup::{self, OutsideGit, Removal};
use crate::state::{Pull, Snapshot};
use crate::text;
use crate::view::style::{BOLD, DIM, WARN, paint};
use crate::view::{advise, say, warn};
use crate::workflow::clean;

/// The most ignored paths that are named for one worktree, the largest first.
const NAMED: usize = 20;
const CACHES_NAMED: usize = 5;

/// Remove the worktrees and branches of merged tasks
///
/// Commits, uncommitted and untracked files are saved under refs/swarm/ first. Nested repositories,
/// edited copies and large files are set aside. `swarm undo` brings all that back. Other ignored
/// files are named before they go.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm clean         what is merged
  swarm clean --all   stop the swarm, and set the whole mission aside")]
pub struct Args {
    /// Also stop and remove what is not merged
    #[arg(long)]
    all: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(context: &Context, args: &Args) -> Result<ExitCode> {
    let project = context.project()?;
    crate::workflow::init::Trial::remove_leftovers(&project).await?;
    let mut survey = match project.mission_if_any()? {
        Some(_) => cleanup::survey(&project, args.all)?,
        None => Default::default(),
    };
    if !survey.kept.is_empty() {
        let kept = text::list(&survey.kept, 10);
        advise(format!(
            "Keeping {kept}, with work from after the merge. To save and remove it: swarm clean --all"
        ));
    }
    if survey.is_empty() {
        say("There is nothing to clean.");
        return Ok(ExitCode::SUCCESS);
    }
    survey.tasks.iter().for_each(show);
    if let bytes @ 1.. = clean::warm_bytes(&project, &survey) {
        let size = ByteSize(bytes).display().si();
        say(format!(
            "The warm copies of the dependencies ({size}) go too, so the next launch builds them anew."
        ));
    }
    if survey.retires {
        let snapshot = Snapshot::read(&project)?;
        let open = text::list(snapshot.open_pulls().map(Pull::name), NAMED);
        if !open.is_empty() {
            warn(&format!(
                "swarm will no longer follow these pull requests, which stay open: {open}. \
                 If you launch their tasks again, close them first with `gh pr close`."
            ));
        }
    }
    let question = clean::question(&project, &survey)?;
    let command = format!("swarm clean{}", if args.all { " --all" } else { "" });
    if let Some(question) = question
        && !confirm(question, args.yes, &command)?
    {
        return Ok(ExitCode::FAILURE);
    }

    let kept = project.mission()?.layout.kept_dir();
    let saves = clean::carry_out(&project, &mut survey, question.is_some()).await?;
    for name in saves.refs {
        say(format!("Saved as {name}"));
    }
    if !saves.omitted.is_empty() {
        say(format!(
            "Not in git, and set aside: {}",
            list(&saves.omitted)
        ));
    }
    if kept.exists() {
        let kept = kept.display();
        say(format!(
            "What git cannot save is in {kept}, until you delete it."
        ));
    }

    super::stop::name_sites_out_of_reach(&project, &[])?;
    let tasks = text::count(survey.tasks.len(), "task");
    advise(format!(
        "Removed the worktrees and branches of {tasks}. To bring them back: swarm undo"
    ));
    Ok(ExitCode::SUCCESS)
}

fn list(paths: &[PathBuf]) -> String {
    text::plain(&text::list(paths.iter().map(|path| path.display()), NAMED))
}

fn show(removal: &Removal) {
    let state = match (removal.is_merged, removal.uncommitted) {
        (true, _) if removal.slug.is_attempt() => "its task is merged; it is saved first".into(),
        (true, _) => "merged".into(),
        (false, 0) => paint(WARN, "not merged; it is saved first"),
        (false, files) => paint(
            WARN,
            format!(
                "not merged, with {}; it is saved first",
                text::count(files, "uncommitted file")
            ),
        ),
    };
    say(format!("{}: {state}", paint(BOLD, &removal.slug)));
    let OutsideGit {
        set_aside,
        ignored,
        caches,
    } = &removal.outside_git;
    if !set_aside.is_empty() {
        say(format!("  not in git, and set aside: {}", list(set_aside)));
    }
    let named = ignored.iter().map(|left| {
        format!(
            "{} ({})",
            text::plain(&left.path.to_string_lossy()),
            ByteSize(left.bytes).display().si()
        )
    });
    if !ignored.is_empty() {
        say(format!(
            "  ignored, and deleted for good: {}",
            text::list(named, NAMED)
        ));
    }
    if !caches.is_empty() {
        let named = text::plain(&text::list(caches, CACHES_NAMED));
        say(paint(DIM, format!("  caches, deleted too: {named}")));
    }
}
