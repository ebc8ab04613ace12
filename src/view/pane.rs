//! What a supervisor shows in its tmux pane: the transcript, and a title with the task's state.
//!
//! A thread of its own does the writing. A tmux that has stopped reading would otherwise hold up
//! the supervisor, and with it every limit.

use std::cell::Cell;
use std::io::Write;
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use rustix::termios::{self, SpecialCodeIndex};

use super::style::{self, DIM, HINT, paint};
use super::{say, table, transcript};
use crate::model::{Event, EventKind};
use crate::plan::Slug;
use crate::state::{Files, Project, Snapshot, State};

/// How much of the earlier transcript a new supervisor shows again.
const RECAP_BYTES: u64 = 16 << 10;

/// The most updates that wait to be written. Further ones are only in the log. Room for all of
/// them is taken at once, in every supervisor.
const BACKLOG: usize = 1000;

const CLOSING_TIME: Duration = Duration::from_secs(5);

pub struct Pane {
    slug: Slug,
    is_repair: Cell<bool>,
    updates: SyncSender<Update>,
}

#[derive(Default)]
struct Update {
    text: String,
    title: Option<String>,
    /// This is dropped once the update is written, which wakes whoever waits for that.
    _receipt: Option<mpsc::Sender<()>>,
}

impl Pane {
    /// tmux has cleared the screen, so this starts with what was on it.
    pub fn open(files: &Files, slug: &Slug) -> Self {
        ignore_stray_keys();
        let (updates, waiting) = mpsc::sync_channel(BACKLOG);
        // The work can go on without a pane.
        let _ = thread::Builder::new().spawn(|| waiting.into_iter().for_each(Update::write));
        let pane = Self {
            slug: slug.clone(),
            is_repair: Cell::new(false),
            updates,
        };
        let earlier = files.transcript(slug.as_str()).tail(RECAP_BYTES);
        let mut lines = Vec::from_iter(earlier.iter().flatten().map(transcript::render));
        lines.push(paint(
            DIM,
            "· type a line to send it to this worker; Ctrl-C stops it",
        ));
        let _ = pane
            .updates
            .try_send(pane.update(lines.join("\n"), Some("working")));
        pane
    }

    pub fn show(&self, event: &Event) {
        self.is_repair
            .update(|was| was || event.kind == EventKind::Repair);
        let state = match event.kind {
            EventKind::Turn if self.is_repair.get() => Some("working · repairing"),
            EventKind::Preparing | EventKind::Turn => Some("working"),
            EventKind::Checking => Some("working · checking"),
            EventKind::Paused => Some("paused"),
            EventKind::Done => Some("done"),
            _ => None,
        };
        let _ = self
            .updates
            .try_send(self.update(transcript::render(event), state));
    }

    /// Says how the task ended, and waits a little for all to be written.
    pub fn close(&self, project: &Project) {
        let (receipt, written) = mpsc::channel();
        let last = Update {
            _receipt: Some(receipt),
            ..self.ending(project).unwrap_or_default()
        };
        let updates = self.updates.clone();
        let _ = thread::Builder::new().spawn(move || updates.send(last).is_ok());
        let _ = written.recv_timeout(CLOSING_TIME);
    }

    /// The pane keeps its last screen, so that says how the task ended and what can be done next.
    /// `None` if the mission has been cleaned away.
    fn ending(&self, project: &Project) -> Option<Update> {
        let (snapshot, slug) = (Snapshot::read_for(project, &self.slug).ok()?, &self.slug);
        let (task, status) = snapshot.worker(slug)?;
        let standing = table::standing(&snapshot, task, status, " · ");
        let mut text = paint(
            style::of_state(status.state),
            format!("\n── {slug}: {standing}"),
        );
        let next = match status.state {
            _ if slug.is_attempt() => Some(("to see it:", format!("swarm diff {slug}"))),
            State::Done => Some(("to ask for more:", format!("swarm send {slug} \"…\""))),
            State::Blocked => Some(("to answer:", format!("swarm send {slug} \"…\""))),
            State::Failed | State::Stopped => Some(("to resume:", format!("swarm launch {slug}"))),
            _ => None,
        };
        if let Some((what, command)) = next {
            text += &format!(
                "\n{} {}",
                paint(DIM, what),
                paint(HINT, super::advice(command))
            );
        }
        Some(self.update(text, Some(&standing)))
    }

    fn update(&self, text: String, state: Option<&str>) -> Update {
        Update {
            text,
            title: state.map(|state| format!("{} · {state}", self.slug)),
            _receipt: None,
        }
    }
}

impl Update {
    fn write(self) {
        say(&self.text);
        if let Some(title) = &self.title {
            // `say` is not used, since it drops every escape sequence under NO_COLOR.
            let mut stdout = std::io::stdout();
            let _ = write!(stdout, "\x1b]2;{title}\x1b\\").and_then(|()| stdout.flush());
        }
    }
}

/// Ctrl-S would hold up the pane's output. Ctrl-D would end its input, so that later messages were
/// lost, and Ctrl-\ would kill the supervisor.
fn ignore_stray_keys() {
    if let Ok(mut settings) = termios::tcgetattr(std::io::stdout()) {
        settings.input_modes.remove(termios::InputModes::IXON);
        for key in [
            SpecialCodeIndex::VEOF,
            SpecialCodeIndex::VQUIT,
            SpecialCodeIndex::VSUSP,
        ] {
            settings.special_codes[key] = libc::_POSIX_VDISABLE;
        }
        let _ = termios::tcsetattr(std::io::stdout(), termios::OptionalActions::Now, &settings);
    }
}
