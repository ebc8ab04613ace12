//! Any program that speaks version 1 of the Agent Client Protocol on stdin and stdout.
//!
//! swarm offers it no files and no terminal, so it works with its own tools, inside the fence.

mod errors;
pub(super) mod events;
mod greeting;
mod home;
pub(super) mod known;
mod permission;
mod prompt;
mod rpc;
#[cfg(test)]
mod tests;
mod tools;
mod updates;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::json::Loose;
use super::kind::QUESTION_TIME;
use super::reader::{Reader, ReaderOutput};
use super::run::{Launch, Setup};
use super::{Access, Agent, Event, Outcome, RunRequest};
use crate::process::Launcher;
use crate::text;

pub(super) fn launch(
    agent: &Agent,
    mut setup: Setup,
    argv: &[String],
    request: &RunRequest,
) -> Result<Launch> {
    prepare(agent, &mut setup, argv, request)?;
    let confinement = permission::Confinement::by(setup.launcher.fence.as_ref());
    let events = events::Events::new(agent, request, &setup.launcher.dir, confinement);
    Ok(setup.converse(&rpc::opening(), events))
}

/// What the program says that it is, and what it can do. No session is opened.
pub(super) async fn greet(
    agent: &Agent,
    program: PathBuf,
    argv: &[String],
    launcher: &Launcher,
) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let request = RunRequest {
        scratch: scratch.path().into(),
        ..RunRequest::default()
    };
    let mut setup = Setup::new(agent, program, launcher, &request)?;
    prepare(agent, &mut setup, argv, &request)?;
    let reader = Greeting(agent.clone(), greeting::Wait::since(Instant::now()));
    let mut run = setup.converse(&rpc::opening(), reader).start()?;
    loop {
        match run.next().await {
            Event::Ended(Outcome::Replied { text, .. }) => return Ok(text),
            Event::Ended(outcome) => bail!(text::plain(outcome.message())),
            _ => {}
        }
    }
}

fn prepare(agent: &Agent, setup: &mut Setup, argv: &[String], request: &RunRequest) -> Result<()> {
    if request.access == Access::ReadOnly {
        let state = agent.state_paths(&setup.launcher.env);
        setup.close_folder(&state)?;
    }
    if let Some(known) = known::find(agent) {
        (known.prepare)(setup, request)?;
    }
    setup.args(argv.iter().skip(1));
    Ok(())
}

struct Greeting(Agent, greeting::Wait);

impl Reader for Greeting {
    fn stdout(&mut self, line: &str, out: &mut ReaderOutput) {
        let Some(message) = out.parse(line).filter(|it| it["id"] == rpc::GREET.id) else {
            out.outcome = self.1.heard_stray(&self.0, line, Instant::now());
            return;
        };
        let about = &message["result"];
        out.outcome = errors::of_greeting(&self.0, &message).or_else(|| {
            let info = &about["agentInfo"];
            let name = info.first_text(&["title", "name"]);
            let program = text::one_line(&format!("{name} {}", info["version"].text()), 60);
            let resumes = match rpc::way_to_resume(about) {
                Some(_) => "resumes conversations",
                None => "starts a new conversation each turn",
            };
            Some(Outcome::Replied {
                text: format!("{program} speaks ACP, and {resumes}").trim().into(),
                structured: None,
            })
        });
    }

    fn stderr(&mut self, line: &str, out: &mut ReaderOutput) {
        out.stray(line);
        out.outcome = self.1.heard(&self.0, Instant::now());
    }

    fn patience(&self) -> Option<(Duration, Outcome)> {
        Some((QUESTION_TIME, errors::no_greeting(&self.0, None)))
    }

    fn exit(&mut self, code: i32) -> Outcome {
        errors::no_greeting(&self.0, Some(code))
    }
}
