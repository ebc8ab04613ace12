use anyhow::Result;

use super::Context;
use crate::cleanup::undo;
use crate::error::Problem;
use crate::view::advise;

/// Take back the last merge, commit, drop, clean or writing job
///
/// Run again, it takes back the one before.
#[derive(clap::Args)]
pub struct Args {
    /// Take back a job even where later changes conflict. They are saved under a ref first
    #[arg(long)]
    force: bool,
}

/// If this command `has_wound_up` a killed job, the user may mean that job and not the last merge.
pub fn run(context: &Context, args: &Args, has_wound_up: bool) -> Result<()> {
    let problem = Problem::refused("a job was killed, as above, so nothing was undone");
    anyhow::ensure!(
        !has_wound_up,
        problem.hint("to take back the last change: swarm undo")
    );
    let project = context.project()?;
    let lock = project.files.command_lock().take()?;
    advise(undo(&project, args.force, &lock)?);
    Ok(())
}
