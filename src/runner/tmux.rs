//! One repository's tmux session, with a titled pane for each task and a window for the dashboard.
//!
//! The session is known by an option that holds the repository's id, never by its name, so a
//! session of anyone else's is never touched.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tmux_interface::{
    AttachSession, KillSession, ListPanes, NewSession, NewWindow, RenameWindow, RespawnPane,
    SelectLayout, SelectPane, SetOption, SplitWindow, SwitchClient, TmuxCommand,
};

use crate::plan::MissionName;
use crate::process::{self, Env};

const SESSION: &str = "swarm";

/// More panes than this could not be read on a laptop.
const PANES_PER_WINDOW: usize = 4;

/// One tmux command labels all new panes, and tmux takes no command over 16 KB.
pub const STARTS_AT_ONCE: usize = 16;

const TIME_LIMIT: Duration = Duration::from_secs(20);

const OWNER_OPTION: &str = "@swarm-repository";
const TASK_OPTION: &str = "@swarm-task";
const SIDE_OPTION: &str = "@swarm-side";
const DASHBOARD_OPTION: &str = "@swarm-dashboard";

#[derive(Clone)]
pub struct Tmux {
    program: PathBuf,
    env: Env,
    repository: String,
}

struct Pane {
    id: String,
    window: String,
    session: String,
    repository: String,
    task: String,
    is_dashboard: bool,
    session_name: String,
}

impl Pane {
    fn format() -> String {
        format!(
            "#{{pane_id}} #{{window_id}} #{{session_id}} #{{{OWNER_OPTION}}} #{{{TASK_OPTION}}} \
             #{{{DASHBOARD_OPTION}}} #{{session_name}}"
        )
    }

    fn parse(line: &str) -> Result<Self> {
        let mut words = line.splitn(7, ' ').map(str::to_owned);
        let mut next = || words.next().context("tmux names no pane");
        Ok(Self {
            id: next()?,
            window: next()?,
            session: next()?,
            repository: next()?,
            task: next()?,
            is_dashboard: !next()?.is_empty(),
            session_name: next()?,
        })
    }
}

impl Tmux {
    /// `None` if tmux is not installed. `repository` is the id that marks the session.
    pub fn find(env: &Env, repository: &str) -> Option<Self> {
        Some(Self {
            program: env.which("tmux", Path::new("/"))?,
            env: env.clone(),
            repository: repository.into(),
        })
    }

    /// Such as `3.3a`.
    pub fn version(&self) -> Result<String> {
        let mut command = self.command([]);
        command.arg("-V");
        let printed = process::run(command, b"", TIME_LIMIT)?.stdout;
        let printed = String::from_utf8_lossy(&printed);
        Ok(printed.trim_start_matches("tmux").trim().into())
    }

    /// The name of this repository's session.
    pub fn session(&self) -> Option<String> {
        self.own_panes().pop().map(|pane| pane.session_name)
    }

    pub fn end_session(&self) -> Result<()> {
        if let Some(pane) = self.own_panes().first() {
            self.run([KillSession::new().target_session(&pane.session).build()])?;
        }
        Ok(())
    }

    /// Runs each task's command in its pane, and sees to the `dashboard`. `label` is the mission's
    /// name, and a word for the session's if that is taken. With several words, tmux starts no shell.
    pub fn start(
        &self,
        tasks: &[(&str, Vec<String>)],
        dashboard: &[String],
        label: (&MissionName, &str),
    ) -> Result<()> {
        let mut panes = self.own_panes();
        let started = tasks.iter().try_for_each(|(task, argv)| {
            if let Some(pane) = panes.iter().find(|pane| pane.task == *task) {
                let respawn = RespawnPane::new().kill().target_pane(&pane.id);
                return self.run([running(respawn.build(), argv)]).map(drop);
            }
            let pane = match panes.last() {
                None => self.start_session(task, argv, label)?,
                Some(last) => match self.split(&panes, argv) {
                    Some(pane) => pane,
                    None => self.add_window(&last.session, task, argv)?,
                },
            };
            let task = (*task).into();
            panes.push(Pane { task, ..pane });
            Ok(())
        });
        let is_started = |pane: &&Pane| tasks.iter().any(|(task, _)| pane.task == *task);
        let labels = panes.iter().filter(is_started).flat_map(label_commands);
        let labelled = self.run(labels.chain(dashboard_commands(&panes, dashboard)));
        started.and(labelled).map(drop)
    }

    /// Runs `argv` in a first window of the session, unless that is open already.
    pub fn open_dashboard(&self, argv: &[String]) -> Result<()> {
        self.run(dashboard_commands(&self.own_panes(), argv))
            .map(drop)
    }

    /// The command that shows the session in the caller's terminal, if there is a session.
    pub fn attach_command(&self) -> Option<Command> {
        let session = self.own_panes().pop()?.session;
        Some(self.command([match self.env.get("TMUX") {
            // tmux refuses to run inside itself.
            Some(_) => SwitchClient::new().target_session(&session).build(),
            None => AttachSession::new().target_session(&session).build(),
        }]))
    }

    /// Runs `argv` to the right of the user's `pane`, unless that window shows it already.
    pub fn open_beside(&self, pane: &str, argv: &[String]) -> Result<()> {
        let list = ListPanes::new().target(pane);
        let shown = self.run([list.format(format!("#{{{SIDE_OPTION}}}")).build()])?;
        if shown.lines().any(|line| line == self.repository) {
            return Ok(());
        }
        let split = SplitWindow::new().detached().horizontal().target_pane(pane);
        let new = self.run([running(split.print().format("#{pane_id}").build(), argv)])?;
        let mark = SetOption::new()
            .pane()
            .target_pane(&new)
            .option(SIDE_OPTION);
        self.run([mark.value(&self.repository).build()]).map(drop)
    }

    fn start_session(
        &self,
        task: &str,
        argv: &[String],
        (name, label): (&MissionName, &str),
    ) -> Result<Pane> {
        let first = name
            .as_str()
            .map_or(SESSION.into(), |name| format!("{SESSION}-{name}"));
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let second = format!("{first}-{}", label.chars().map(safe).collect::<String>());
        let third = format!("{second}-{}", self.repository);
        let mut failure = anyhow::anyhow!("no name was tried");
        // tmux refuses a name that is taken, which also settles a race with another swarm.
        for name in [first, second, third] {
            let target = format!("={name}:");
            let session = NewSession::new()
                .detached()
                .session_name(&name)
                .window_name(task);
            let session = session.width(200).height(50).print().format(Pane::format());
            let option = |name, value| {
                SetOption::new()
                    .target_pane(&target)
                    .option(name)
                    .value(value)
            };
            let mut commands = vec![
                running(session.build(), argv),
                option(OWNER_OPTION, self.repository.as_str()).build(),
                option("destroy-unattached", "off").build(),
            ];
            commands.extend(window_options(&target));
            match self.run(commands) {
                Ok(pane) => return Pane::parse(&pane),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// A new pane in the last window of workers, if that has room.
    fn split(&self, panes: &[Pane], argv: &[String]) -> Option<Pane> {
        let window = &panes.iter().rfind(|pane| !pane.task.is_empty())?.window;
        let neighbours: Vec<_> = panes.iter().filter(|pane| pane.window == *window).collect();
        if neighbours.len() >= PANES_PER_WINDOW {
            return None;
        }
        let split = SplitWindow::new()
            .detached()
            .target_pane(&neighbours.last()?.id);
        let split = running(split.print().format(Pane::format()).build(), argv);
        let tile = SelectLayout::new().target_pane(window).layout_name("tiled");
        // Such as "auth+3". Four whole slugs a window would soon fill the status line.
        let first = neighbours.iter().find(|pane| !pane.task.is_empty())?;
        let name = format!("{}+{}", first.task, neighbours.len());
        let rename = RenameWindow::new().target_window(window).new_name(name);
        Pane::parse(&self.run([split, tile.build(), rename.build()]).ok()?).ok()
    }

    fn add_window(&self, session: &str, task: &str, argv: &[String]) -> Result<Pane> {
        let last = format!("{session}:{{end}}");
        let window = NewWindow::new().detached().after().target_window(&last);
        let window = window.window_name(task).print().format(Pane::format());
        let commands = [running(window.build(), argv)];
        Pane::parse(&self.run(commands.into_iter().chain(window_options(&last)))?)
    }

    /// The panes of this repository's session. There are none if no server is running.
    fn own_panes(&self) -> Vec<Pane> {
        let listing = self.run([ListPanes::new().all().format(Pane::format()).build()]);
        let listing = listing.unwrap_or_default();
        let panes = listing.lines().flat_map(Pane::parse);
        panes
            .filter(|pane| pane.repository == self.repository)
            .collect()
    }

    fn command<'a>(&self, commands: impl IntoIterator<Item = TmuxCommand<'a>>) -> Command {
        let home = self.env.path("HOME").filter(|home| home.is_dir());
        let mut tmux = self.env.command(&self.program, &home.unwrap_or("/".into()));
        tmux.arg("-u");
        for (index, command) in commands.into_iter().enumerate() {
            tmux.args((index > 0).then_some(";"));
            tmux.args(
                command
                    .to_vec()
                    .iter()
                    .map(|word| escape(word).into_owned()),
            );
        }
        tmux
    }

    /// Runs the commands in one go, before tmux notices that a new pane's program has ended.
    fn run<'a>(&self, commands: impl IntoIterator<Item = TmuxCommand<'a>>) -> Result<String> {
        let mut commands = commands.into_iter().peekable();
        // Given no command, tmux would start a session.
        if commands.peek().is_none() {
            return Ok(String::new());
        }
        let output =
            process::run(self.command(commands), b"", TIME_LIMIT).context("cannot run tmux")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "tmux failed: {}", said.trim());
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }
}

fn label_commands(Pane { id, task, .. }: &Pane) -> [TmuxCommand<'_>; 2] {
    let option = SetOption::new().pane().target_pane(id).option(TASK_OPTION);
    // The supervisor adds the state, and may have been quicker.
    let title = format!("#{{?#{{m:{task} *,#{{pane_title}}}},#{{pane_title}},{task}}}");
    let title = SelectPane::new().target_pane(id).title(title);
    [option.value(task).build(), title.build()]
}

/// Opens the dashboard, unless it is open already. Its window closes when the program ends. The
/// workers stay in front.
fn dashboard_commands<'a>(panes: &[Pane], argv: &'a [String]) -> Vec<TmuxCommand<'a>> {
    let is_open = panes.iter().any(|pane| pane.is_dashboard);
    let Some(pane) = panes.first().filter(|_| !is_open) else {
        return Vec::new();
    };
    let first = || format!("{}:{{start}}", pane.session);
    let window = NewWindow::new().detached().before().target_window(first());
    let option = |name, value| {
        let option = SetOption::new().window().target_pane(first());
        option.option(name).value(value).build()
    };
    let title = SelectPane::new().target_pane(first()).title("dashboard");
    vec![
        running(window.window_name("dashboard").build(), argv),
        option(DASHBOARD_OPTION, "yes"),
        option("remain-on-exit", "off"),
        title.build(),
    ]
}

fn running<'a>(mut command: TmuxCommand<'a>, argv: &'a [String]) -> TmuxCommand<'a> {
    for word in argv {
        command.push_param(word);
    }
    command
}

/// Set on swarm's own windows only, so the user's tmux stays as it is.
fn window_options(window: &str) -> impl Iterator<Item = TmuxCommand<'_>> {
    let options = [
        ("remain-on-exit", "on"),
        // This hides "Pane is dead", which reads like a crash. tmux has had the option since 3.3.
        ("remain-on-exit-format", ""),
        ("pane-border-status", "top"),
        ("pane-border-format", " #{pane_title} "),
    ];
    options.into_iter().map(move |(name, value)| {
        let option = SetOption::new().quiet().window().target_pane(window);
        option.option(name).value(value).build()
    })
}

/// tmux ends a command at an argument that ends in `;`.
fn escape(word: &str) -> Cow<'_, str> {
    match word.strip_suffix(';') {
        Some(start) => format!("{start}\\;").into(),
        None => word.into(),
    }
}
