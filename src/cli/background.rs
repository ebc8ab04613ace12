//! The hidden commands that the background processes are started with.
//!
//! They have a parser of their own, so that these many processes never load the rest of the CLI.

use std::ffi::OsString;
use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::attempt::Order;
use crate::plan::{MissionName, Slug};
use crate::process::platform::LONGEST_TYPED_LINE;
use crate::process::{Env, block_on, jobserver, keeper};
use crate::runner::{COORDINATE, FOLLOW_UP, SUPERVISE};
use crate::state::{Files, Project};
use crate::view::pane::Pane;
use crate::worktree::Folders;
use crate::{coordinator, follow_up, supervisor, text, view};

#[derive(Parser)]
pub enum Command {
    #[command(name = COORDINATE)]
    Coordinate(Place),
    #[command(name = FOLLOW_UP)]
    FollowUp(Place),
    #[command(name = SUPERVISE)]
    Supervise {
        #[arg(value_parser = Slug::of_task_or_attempt)]
        slug: Slug,
        #[command(flatten)]
        place: Place,
    },
    #[command(name = keeper::SUBCOMMAND)]
    Keep {
        /// Without these two, the keeper only raises the fence
        #[arg(requires = "mark")]
        parent: Option<i32>,
        mark: Option<String>,
        #[arg(last = true)]
        argv: Vec<OsString>,
    },
    #[command(name = jobserver::SUBCOMMAND)]
    Cargo {
        script: PathBuf,
        pool: PathBuf,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    #[command(flatten)]
    Site(super::site::Command),
}

#[derive(clap::Args)]
pub struct Place {
    common_dir: PathBuf,
    #[arg(long)]
    mission: Option<Slug>,
}

impl Place {
    fn files(self) -> Files {
        let name = MissionName(self.mission);
        view::advise_on(name.clone());
        Files(Folders::of(&self.common_dir, name))
    }
}

impl Command {
    pub fn if_called() -> Option<Self> {
        let name = std::env::args_os().nth(1)?;
        Self::has_subcommand(name.to_str()?).then(Self::parse)
    }

    pub fn run(self) -> Result<ExitCode> {
        let env = || Env::from(std::env::vars_os().collect::<Vec<_>>());
        match self {
            Self::Cargo {
                script,
                pool,
                arguments,
            } => {
                jobserver::become_cargo(&env(), [&script, &pool], &arguments)?;
                Ok(ExitCode::FAILURE)
            }
            Self::Site(command) => command.run(env()).map(|()| ExitCode::SUCCESS),
            Self::Coordinate(place) => {
                block_on(coordinator::coordinate(
                    &place.files(),
                    view::complain,
                    view::report::for_a_pull_request,
                ))?;
                Ok(ExitCode::SUCCESS)
            }
            Self::FollowUp(place) => {
                block_on(follow_up::run(&place.files()))?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Supervise { slug, place } => block_on(supervise(&slug, &place.files())),
            Self::Keep { parent, mark, argv } => {
                let code = match parent.zip(mark) {
                    Some((parent, mark)) => keeper::keep(parent, &mark, env(), argv),
                    None => keeper::pass_on(env(), argv),
                };
                let code = code.inspect_err(|error| anstream::eprintln!("swarm: {error:#}"));
                Ok(code.unwrap_or(keeper::CANNOT_START).into())
            }
        }
    }
}

async fn supervise(slug: &Slug, files: &Files) -> Result<ExitCode> {
    let Some(project) = Project::of_launch(files)? else {
        return Ok(ExitCode::SUCCESS);
    };
    let project = Rc::new(project);
    // Ctrl-C in a pane stops the task. Any other death gets it a new supervisor.
    let (mut interrupts, inbox) = (signal(SignalKind::interrupt())?, project.files.inbox(slug));
    let round = project.mission()?.launch;
    tokio::spawn(async move {
        while interrupts.recv().await.is_some() {
            let reason = "stopped by Ctrl-C in its pane".into();
            let _ = inbox.post(&Order::Stop { reason, round });
        }
    });
    if !std::io::stdout().is_terminal() {
        supervisor::supervise(&project, slug, |_| {}).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let pane = Rc::new(Pane::open(&project.files, slug));
    let (files, name) = (project.files.clone(), slug.clone());
    std::thread::Builder::new().spawn(move || deliver_typed_lines(&files, &name))?;
    let watching = pane.clone();
    let result = supervisor::supervise(&project, slug, move |event| watching.show(event)).await;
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
        match files.inbox(slug).post(&Order::Message(line)) {
            // This supervisor may be on its way out.
            Ok(()) => files.coordinator_pipe().wake(),
            Err(error) => view::complain(&error.context("the message was not sent")),
        }
    }
}
