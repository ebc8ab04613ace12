//! The few colours that swarm uses. They are dropped off a terminal, and with `NO_COLOR`.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::state::State;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const HINT: Style = AnsiColor::Cyan.on_default();
pub const ADDED: Style = AnsiColor::Green.on_default();
pub const REMOVED: Style = AnsiColor::Red.on_default();

/// A text, and how it is to look.
pub type Styled = (Style, String);

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn of_state(state: State) -> Style {
    match state {
        State::Pending => DIM,
        State::Working => HINT,
        State::Paused | State::Stalled | State::Stopped | State::Conflict => WARN,
        State::Blocked | State::Failed => BAD,
        State::Done | State::Merged => GOOD,
    }
}
