//! The dashboard's loop. Each action runs the `swarm` command that a user would type.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek, Write, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context as _, Result, bail};
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::execute;

use super::Context;
use super::signals::outlive_interrupts;
use crate::error::{Problem, describe};
use crate::plan::Slug;
use crate::process::Env;
use crate::state::{Files, Project};
use crate::view::dashboard::{Dashboard, KeyAction};
use crate::view::style::{BAD, DIM, GOOD, WARN, paint};
use crate::view::tell;
use crate::worktree::Folders;

/// How often the dashboard looks for news while a command of the user's runs.
const WHILE_ACTING: Duration = Duration::from_millis(50);

/// The pause after a refresh is this many times as long as the refresh took, so that a large
/// mission costs no larger share of the processor.
const REST_PER_LOOK: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// Open the dashboard
///
/// It shows what needs you, every task, the merge queue, the spend, and one task's transcript or
/// diff. Keys send a message, take over, stop, resume and merge: press ? for them all.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm watch
  swarm -C ~/src/shop watch")]
pub struct Args {
    /// The git folder, when this is the window of the swarm's tmux session.
    #[arg(long, hide = true)]
    session_of: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let mut context = context.clone();
    if let Some(common_dir) = &args.session_of {
        let mission = Files(Folders::of(common_dir, context.mission.clone()))
            .mission()
            .read()?;
        context.dir = mission
            .context("the mission is over")?
            .layout
            .checkout
            .clone();
    }
    let project = context.project()?;
    let dashboard = Dashboard::open(&project)?;
    if !stdin().is_terminal() || !stdout().is_terminal() {
        let problem = Problem::invalid("the dashboard needs a terminal");
        return Err(problem.hint("swarm status").into());
    }
    outlive_interrupts()?;
    let mut watch = Watch {
        env: context.env,
        is_in_session: args.session_of.is_some(),
        running: Vec::new(),
        project,
        dashboard,
    };
    // The screen is given back before each command that needs it.
    while let Some(command) = watch.show()? {
        watch.hand_over(command)?;
    }
    Ok(())
}

struct Watch {
    project: Project,
    dashboard: Dashboard,
    /// The environment of the commands that keys start.
    env: Env,
    is_in_session: bool,
    running: Vec<BackgroundCommand>,
}

impl Watch {
    /// Returns the command that is to have the terminal, or `None` when the user quits.
    fn show(&mut self) -> Result<Option<Command>> {
        let mut screen = Screen::enter()?;
        let in_colour = AutoStream::choice(&stdout()) != ColorChoice::Never;
        let (mut next_look, mut must_draw) = (Instant::now(), true);
        loop {
            if Instant::now() >= next_look {
                let started = Instant::now();
                if self.project.mission_if_any()?.is_none() {
                    drop(screen);
                    tell("The mission has been cleaned away.");
                    return Ok(None);
                }
                must_draw |= self.look();
                next_look = Instant::now()
                    + self
                        .pause()
                        .max(started.elapsed() * REST_PER_LOOK)
                        .min(LONGEST_REST);
            }
            if std::mem::take(&mut must_draw) {
                let (dashboard, project) = (&mut self.dashboard, &self.project);
                screen
                    .0
                    .draw(|frame| dashboard.draw(project, frame, in_colour))?;
            }
            if !event::poll(next_look.saturating_duration_since(Instant::now()))? {
                continue;
            }
            must_draw = true;
            let action = match event::read()? {
                Event::Key(key) => self.dashboard.press(key),
                Event::Paste(text) => {
                    self.dashboard.paste(&text);
                    None
                }
                _ => None,
            };
            match action {
                None => continue,
                Some(KeyAction::Quit) => return Ok(None),
                Some(KeyAction::TakeOver(slug)) => {
                    return Ok(Some(self.swarm("attach", Some(&slug))));
                }
                Some(KeyAction::Merge(slug)) => {
                    let mut merge = self.swarm("merge", slug.as_ref());
                    merge.args(self.project.mission()?.is_base_remote.then_some("--pr"));
                    return Ok(Some(merge));
                }
                Some(KeyAction::Drop(slug)) => return Ok(Some(self.swarm("drop", Some(&slug)))),
                Some(KeyAction::Stop(slug)) => self.start("stop", Some(slug), None),
                Some(KeyAction::Resume(slug)) => self.start("launch", slug, None),
                Some(KeyAction::Send(slug, text)) => self.start("send", Some(slug), Some(text)),
            }
            next_look = Instant::now() + WHILE_ACTING;
        }
    }

    fn pause(&self) -> Duration {
        match self.running.is_empty() {
            false => WHILE_ACTING,
            true => self.dashboard.pause(),
        }
    }

    /// Whether there is anything new to draw. A failure is shown, and tried again.
    fn look(&mut self) -> bool {
        self.try_look().unwrap_or_else(|error| {
            self.dashboard.notice = Some((BAD, describe(&error)));
            true
        })
    }

    fn try_look(&mut self) -> Result<bool> {
        // tmux gives its windows no keys to any model, and the launch's are gone from disk once
        // the swarm has ended. So they are kept here, for a resume or a message after that.
        if self.is_in_session
            && let Some(env) = self.project.env_of_launch()?
        {
            self.env = env;
        }
        let mut has_news = false;
        for mut command in std::mem::take(&mut self.running) {
            let Some(status) = command.child.try_wait()? else {
                self.running.push(command);
                continue;
            };
            self.conclude(command.request, printed(command.output, status));
            has_news = true;
        }
        Ok(self.dashboard.refresh(&self.project)? || has_news)
    }

    /// Tells the user how a command ended. A message that was not sent is kept for editing.
    fn conclude(&mut self, request: Request, outcome: Result<String>) {
        self.dashboard.expire();
        self.dashboard.notice = Some(match (outcome, request.slug.zip(request.message)) {
            (Ok(said), _) => match said.lines().find(|line| line.starts_with("warning: ")) {
                Some(warning) => (WARN, warning.into()),
                None if said.lines().count() == 1 => (GOOD, said),
                None => (GOOD, format!("{}: done", request.typed)),
            },
            (Err(error), Some((slug, message))) => {
                self.dashboard.keep_unsent(slug, message);
                (BAD, format!("(s edits it) {}", describe(&error)))
            }
            (Err(error), None) => (BAD, describe(&error)),
        });
    }

    fn swarm(&self, subcommand: &str, slug: Option<&Slug>) -> Command {
        // In the session, this program is a copy that a later launch may have replaced.
        let mission = self.project.mission().ok().filter(|_| self.is_in_session);
        let exe = mission
            .as_ref()
            .map_or(&self.project.exe, |mission| &mission.layout.exe);
        let mut command = self.env.command(exe, self.project.git.dir());
        command.args(self.project.files.name().arguments());
        command.arg(subcommand).args(slug.map(Slug::as_str));
        command
    }

    fn start(&mut self, subcommand: &str, slug: Option<Slug>, message: Option<String>) {
        let command = self.swarm(subcommand, slug.as_ref());
        let typed = format!(
            "swarm {subcommand} {}",
            slug.as_ref().map_or("", Slug::as_str)
        );
        let request = Request {
            typed: typed.trim_end().into(),
            slug,
            message,
        };
        match spawn(command, request.message.as_deref()) {
            Ok((child, output)) => {
                self.dashboard.notice = Some((DIM, format!("{}…", request.typed)));
                self.running.push(BackgroundCommand {
                    request,
                    child,
                    output,
                });
            }
            Err(error) => self.conclude(request, Err(error)),
        }
    }

    /// What the command printed stays in sight until the user has read it.
    fn hand_over(&mut self, mut command: Command) -> Result<()> {
        command.status().context("cannot run swarm")?;
        tell(paint(DIM, "\nPress Enter for the dashboard."));
        stdin().read_line(&mut String::new())?;
        self.dashboard.expire();
        Ok(())
    }
}

/// What the user asked for with a key.
struct Request {
    /// The command as the user would type it.
    typed: String,
    slug: Option<Slug>,
    message: Option<String>,
}

/// A command that runs while the dashboard goes on, and finishes even if that is closed.
struct BackgroundCommand {
    request: Request,
    child: Child,
    output: File,
}

/// A message goes through stdin, where `ps` does not show it.
fn spawn(mut command: Command, message: Option<&str>) -> Result<(Child, File)> {
    let (mut input, output) = (tempfile::tempfile()?, tempfile::tempfile()?);
    input.write_all(message.unwrap_or_default().as_bytes())?;
    input.rewind()?;
    command
        .args(message.map(|_| "-"))
        .stdin(input)
        .process_group(0);
    command
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    Ok((command.spawn().context("cannot run swarm")?, output))
}

/// What a command that has ended printed, or its error.
fn printed(mut output: File, status: ExitStatus) -> Result<String> {
    let mut said = String::new();
    output.rewind()?;
    output.read_to_string(&mut said)?;
    match (status.success(), said.split_once("error: ")) {
        (true, _) => Ok(said),
        (false, Some((_, error))) => bail!("{error}"),
        (false, None) => bail!("swarm ended with {status}"),
    }
}

/// The whole terminal, which is given back as it was however the dashboard ends.
struct Screen(ratatui::DefaultTerminal);

impl Screen {
    fn enter() -> Result<Self> {
        let screen = Self(ratatui::try_init().context("cannot use this terminal")?);
        execute!(stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}
