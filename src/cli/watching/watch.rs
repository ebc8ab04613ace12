//! The dashboard's loop. Each action runs the `swarm` command that a user would type.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek, stdin, stdout};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use anyhow::{Context as _, Result};
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::execute;

use super::{Context, env_of_launch, outlive_interrupts};
use crate::error::{Problem, describe};
use crate::plan::Slug;
use crate::process::Env;
use crate::state::{Files, Project};
use crate::view::dashboard::{Action, Dashboard};
use crate::view::style::{BAD, DIM, GOOD, Styled, paint};
use crate::view::tell;

/// How often it looks for news.
const WHILE_ACTING: Duration = Duration::from_millis(50);
const WHILE_RUNNING: Duration = Duration::from_millis(500);
const AT_REST: Duration = Duration::from_secs(1);

/// It rests this many times as long as the last look took, however large the mission.
const REST_PER_LOOK: u32 = 20;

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
        let mission = Files::new(common_dir).mission().read()?;
        context.dir = mission.context("the mission is over")?.checkout;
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
        errands: Vec::new(),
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
    /// For the commands that it runs.
    env: Env,
    is_in_session: bool,
    errands: Vec<Errand>,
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
                    return Ok(None);
                }
                must_draw |= self.look();
                next_look = Instant::now()
                    + self
                        .pause()
                        .max(started.elapsed() * REST_PER_LOOK)
                        .min(AT_REST * 3);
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
                Some(Action::Quit) => return Ok(None),
                Some(Action::TakeOver(slug)) => return Ok(Some(self.swarm("attach", Some(&slug)))),
                Some(Action::Merge(slug)) => return Ok(Some(self.swarm("merge", slug.as_ref()))),
                Some(Action::Stop(slug)) => self.start("stop", Some(&slug), None),
                Some(Action::Resume(slug)) => self.start("launch", slug.as_ref(), None),
                Some(Action::Send(slug, text)) => self.start("send", Some(&slug), Some(&text)),
            }
            next_look = Instant::now() + WHILE_ACTING;
        }
    }

    fn pause(&self) -> Duration {
        match self.errands.is_empty() {
            false => WHILE_ACTING,
            true if self.dashboard.is_running() => WHILE_RUNNING,
            true => AT_REST,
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
            && let Some(env) = env_of_launch(&self.project)?
        {
            self.env = env;
        }
        let mut has_news = self.dashboard.refresh(&self.project)?;
        for mut errand in std::mem::take(&mut self.errands) {
            match errand.outcome()? {
                Some(outcome) => (self.dashboard.notice, has_news) = (Some(outcome), true),
                None => self.errands.push(errand),
            }
        }
        Ok(has_news)
    }

    fn swarm(&self, subcommand: &str, slug: Option<&Slug>) -> Command {
        // In the session, this program is a copy that a later launch may have replaced.
        let mission = self.project.mission().ok().filter(|_| self.is_in_session);
        let exe = mission
            .as_ref()
            .map_or(&self.project.exe, |mission| &mission.exe);
        let mut command = self.env.command(exe, self.project.git.dir());
        command.arg(subcommand).args(slug.map(Slug::as_str));
        command
    }

    fn start(&mut self, subcommand: &str, slug: Option<&Slug>, text: Option<&str>) {
        let mut command = self.swarm(subcommand, slug);
        command.arg("--").args(text);
        let typed = format!("swarm {subcommand} {}", slug.map_or("", Slug::as_str));
        self.dashboard.notice = Some(match Errand::start(command, typed.trim_end()) {
            Ok(errand) => {
                self.errands.push(errand);
                (DIM, format!("{typed}…"))
            }
            Err(error) => (BAD, describe(&error)),
        });
    }

    /// What the command printed stays in sight until the user has read it.
    fn hand_over(&self, mut command: Command) -> Result<()> {
        command.status().context("cannot run swarm")?;
        tell(paint(DIM, "\nPress Enter for the dashboard."));
        stdin().read_line(&mut String::new())?;
        Ok(())
    }
}

/// A command that runs while the dashboard goes on, and finishes even if that is closed.
struct Errand {
    child: Child,
    typed: String,
    output: File,
}

impl Errand {
    fn start(mut command: Command, typed: &str) -> Result<Self> {
        let output = tempfile::tempfile()?;
        command.stdin(Stdio::null()).process_group(0);
        command
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        Ok(Self {
            child: command.spawn().context("cannot run swarm")?,
            typed: typed.into(),
            output,
        })
    }

    /// What to tell the user, once it has ended.
    fn outcome(&mut self) -> Result<Option<Styled>> {
        let Some(status) = self.child.try_wait()? else {
            return Ok(None);
        };
        let mut said = String::new();
        self.output.rewind()?;
        self.output.read_to_string(&mut said)?;
        Ok(Some(match (status.success(), said.split_once("error: ")) {
            (false, Some((_, error))) => (BAD, error.into()),
            (false, None) => (BAD, format!("{} failed", self.typed)),
            (true, _) if said.lines().count() == 1 => (GOOD, said),
            (true, _) => (GOOD, format!("{}: done", self.typed)),
        }))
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
