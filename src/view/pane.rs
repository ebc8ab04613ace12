//! What a supervisor shows in its tmux pane: the transcript, and a title with the task's state.

use std::cell::Cell;
use std::io::Write;

use rustix::termios::{self, SpecialCodeIndex};

use super::style::{self, DIM, HINT, paint};
use super::{say, table, transcript};
use crate::plan::Slug;
use crate::state::{Event, EventKind, Files, Project, Snapshot, State};

/// How much of the earlier transcript a new supervisor shows again.
const RECAP_BYTES: u64 = 16 << 10;

pub struct Pane {
    slug: Slug,
    is_repair: Cell<bool>,
}

impl Pane {
    /// tmux has cleared the screen, so this starts with what was on it.
    pub fn open(files: &Files, slug: &Slug) -> Self {
        let pane = Self {
            slug: slug.clone(),
            is_repair: Cell::new(false),
        };
        ignore_stray_keys();
        pane.set_title("working");
        let earlier = files.transcript(slug.as_str()).tail(RECAP_BYTES);
        for event in earlier.unwrap_or_default() {
            say(transcript::render(&event));
        }
        say(paint(
            DIM,
            "· type a line to send it to this worker; Ctrl-C stops it",
        ));
        pane
    }

    pub fn show(&self, event: &Event) {
        say(transcript::render(event));
        self.is_repair
            .update(|was| was || event.kind == EventKind::Repair);
        self.set_title(match event.kind {
            EventKind::Turn if self.is_repair.get() => "working · repairing",
            EventKind::Preparing | EventKind::Turn => "working",
            EventKind::Checking => "working · checking",
            EventKind::Paused => "paused",
            EventKind::Done => "done",
            _ => return,
        });
    }

    /// The pane keeps its last screen, so that says how the task ended and what can be done next.
    pub fn close(&self, project: &Project) {
        // The mission may have been cleaned away.
        let Ok(snapshot) = Snapshot::read(project) else {
            return;
        };
        let slug = &self.slug;
        let Some((task, status)) = snapshot.planned().find(|(task, _)| task.slug == *slug) else {
            return;
        };
        let standing = table::standing(&snapshot, task, status, " · ");
        self.set_title(&standing);
        say(paint(
            style::of_state(status.state),
            format!("\n── {slug}: {standing}"),
        ));
        let (what, command) = match status.state {
            State::Done => ("to ask for more", format!("swarm send {slug} \"…\"")),
            State::Blocked => ("to answer", format!("swarm send {slug} \"…\"")),
            State::Failed | State::Stopped => ("to resume", format!("swarm launch {slug}")),
            _ => return,
        };
        say(format!(
            "{} {}",
            paint(DIM, format!("{what}:")),
            paint(HINT, command)
        ));
    }

    fn set_title(&self, state: &str) {
        // Not through `say`, which drops every escape sequence under NO_COLOR.
        let mut stdout = std::io::stdout();
        let _ =
            write!(stdout, "\x1b]2;{} · {state}\x1b\\", self.slug).and_then(|()| stdout.flush());
    }
}

/// Ctrl-S would hold up the pane's output, and with that the supervisor and all its limits. Ctrl-D
/// would end its input, so that later messages were lost, and Ctrl-\ would kill it.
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
