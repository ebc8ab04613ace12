use std::io::{IsTerminal, Write};
use std::process::Stdio;

use anstream::AutoStream;
use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::Context;
use crate::error::Problem;
use crate::state::{Project, Snapshot};
use crate::view::changes::{Changes, patch_lines};
use crate::view::style::paint;
use crate::view::{say, say_json, tell};

/// Show what a task has changed, uncommitted work included
///
/// Only the task's own changes are shown, not those of the base or of the tasks that it needs. On a
/// terminal they go through git's pager. Anywhere else they are a plain patch.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm diff auth
  swarm diff auth --stat
  swarm diff auth > auth.patch")]
pub struct Args {
    /// The task
    slug: String,
    /// Only the files, with how much each changed
    #[arg(long)]
    stat: bool,
    /// Print JSON: the commits, the files and the patch
    #[arg(long, conflicts_with = "stat")]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let (git, slug) = (&project.git, project.slug(&args.slug)?);
    let snapshot = Snapshot::read(&project)?;
    let task = snapshot.task(&slug).context("the plan has just changed")?;
    let changes = Changes::latest(&project, &snapshot, task)?.ok_or_else(|| {
        Problem::refused(format!("{slug} has no branch yet: it is {}", task.state))
            .hint("swarm status")
    })?;
    let to = changes.with_uncommitted()?;
    let patch = changes.patch(git, &to)?;
    let mission = &snapshot.mission;
    let unverified = !mission.verifies(mission.plan.find(&args.slug)?);
    if args.json {
        say_json(json!({
            "version": 1,
            "slug": slug,
            "from": changes.from,
            "commit": changes.head,
            "uncommitted": to != changes.head,
            "unverified": unverified,
            "files": changes.files(git, &to)?,
            "patch": String::from_utf8_lossy(&patch),
        }));
        return Ok(());
    }
    if patch.is_empty() {
        tell(format!("{slug} has changed nothing yet."));
        return Ok(());
    }
    if args.stat {
        // To git, 0 is no limit.
        say(git.diff_table(&changes.from, &to, 0)?);
    } else if std::io::stdout().is_terminal() {
        let shown = project.secrets()?.hide(&String::from_utf8_lossy(&patch));
        page(&project, shown.as_bytes())?;
    } else {
        // A reader that has gone away is no error.
        let _ = std::io::stdout().write_all(&patch);
    }
    if to != changes.head {
        tell("Some of this is not committed yet.");
    }
    if unverified {
        tell("This work is unverified: no check covers it.");
    }
    Ok(())
}

/// git's own `diff` would hand the terminal whatever escape sequences an agent put in a file.
fn page(project: &Project, patch: &[u8]) -> Result<()> {
    let pager = project.git.call("var GIT_PAGER").text()?;
    let mut command = project.env.command("sh", project.git.dir());
    // These are git's defaults: keep colours, and quit if the diff fits on the screen.
    command.env("LESS", project.env.get("LESS").unwrap_or("FRX"));
    let mut child = command.args(["-c", &pager]).stdin(Stdio::piped()).spawn()?;
    super::signals::outlive_interrupts()?;

    let mut shown = AutoStream::new(Vec::new(), AutoStream::choice(&std::io::stdout()));
    for (part, line) in patch_lines(patch) {
        writeln!(shown, "{}", paint(part.style(), line))?;
    }
    if let Some(mut input) = child.stdin.take() {
        // The user may quit before the end.
        let _ = input.write_all(&shown.into_inner());
    }
    ensure!(
        child.wait()?.code() != Some(127),
        Problem::refused(format!("cannot run the pager `{pager}`"))
            .hint("install it, or name another in GIT_PAGER")
    );
    Ok(())
}
