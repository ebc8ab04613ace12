//! The hidden commands of the coordinator and the supervisors.

use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::plan::Slug;
use crate::process::platform::LONGEST_TYPED_LINE;
use crate::state::{Files, Letter, Project};
use crate::view::pane::Pane;
use crate::{coordinator, text, view, worker};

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
    if !std::io::stdout().is_terminal() {
        worker::supervise(&project, slug, |_| {}).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let pane = Rc::new(Pane::open(&project.files, slug));
    let (files, name) = (project.files.clone(), slug.clone());
    std::thread::Builder::new().spawn(move || deliver_typed_lines(&files, &name))?;
    let watching = pane.clone();
    let result = worker::supervise(&project, slug, move |event| watching.show(event)).await;
    pane.close(&project);
    result.map(|()| ExitCode::SUCCESS)
}

fn deliver_typed_lines(files: &Files, slug: &Slug) {
    for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
        if line.len() >= LONGEST_TYPED_LINE {
            view::warn(&format!(
                "that line is too long for a terminal, and was not sent. Use: swarm send {slug} - < FILE"
            ));
            continue;
        }
        // Arrow keys arrive as escape sequences.
        let line = text::plain(&String::from_utf8_lossy(&line));
        if line.trim().is_empty() {
            continue;
        }
        match files.inbox(slug).post(&Letter::Message(line)) {
            // This supervisor may be on its way out.
            Ok(()) => files.coordinator_bell().ring(),
            Err(error) => view::complain(&error.context("the message was not sent")),
        }
    }
}
