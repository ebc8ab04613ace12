//! The hidden commands of the coordinator and the supervisors.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::plan::Slug;
use crate::state::{Letter, Project};
use crate::view::{self, transcript};
use crate::{coordinator, worker};

#[derive(clap::Args)]
pub struct CoordinateArgs {
    common_dir: PathBuf,
}

#[derive(clap::Args)]
pub struct SuperviseArgs {
    slug: Slug,
    common_dir: PathBuf,
}

pub async fn coordinate(args: &CoordinateArgs) -> Result<ExitCode> {
    coordinator::coordinate(&args.common_dir, view::complain).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn supervise(SuperviseArgs { slug, common_dir }: &SuperviseArgs) -> Result<ExitCode> {
    let Some(project) = Project::of_launch(common_dir)? else {
        return Ok(ExitCode::SUCCESS);
    };
    // Ctrl-C in a pane stops the task. Any other death gets it a new supervisor.
    let (mut interrupts, inbox) = (signal(SignalKind::interrupt())?, project.files.inbox(slug));
    let round = project.mission()?.launch;
    tokio::spawn(async move {
        while interrupts.recv().await.is_some() {
            let reason = "stopped by Ctrl-C in its pane".into();
            let _ = inbox.post(&Letter::Stop { reason, round });
        }
    });
    let in_a_pane = std::io::stdout().is_terminal();
    let show = move |event: &_| {
        if in_a_pane {
            view::say(transcript::render(event));
        }
    };
    worker::supervise(&project, slug, show).await?;
    Ok(ExitCode::SUCCESS)
}
