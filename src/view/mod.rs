//! What the user sees. Text from agents and plans passes through [`crate::text`] on its way here.

pub mod attention;
pub mod changes;
pub mod dashboard;
pub mod evidence;
pub mod json;
pub mod machine;
pub mod pane;
pub mod polling;
pub mod progress;
pub mod quota;
pub mod report;
pub mod style;
pub mod table;
pub mod transcript;

use std::fmt::Display;
use std::io::Write;

use crate::error::Problem;
use crate::text;
use style::{BAD, HINT, WARN, paint};

/// A result, on stdout. A reader that has gone away is no error.
pub fn say(line: impl Display) {
    let _ = anstream::stdout().write_all(format!("{line}\n").as_bytes());
}

pub fn say_json(value: serde_json::Value) {
    say(format!("{value:#}"));
}

/// Progress, on stderr.
pub fn tell(line: impl Display) {
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(warning: &str) {
    tell(format!(
        "{} {}",
        paint(WARN, "warning:"),
        text::plain(warning)
    ));
}

pub fn complain(error: &anyhow::Error) {
    tell(format!(
        "{} {}",
        paint(BAD, "error:"),
        text::plain(&format!("{error:#}"))
    ));
    if let Some(hint) = Problem::within(error).and_then(|problem| problem.hint.as_ref()) {
        tell(format!("{} {}", paint(HINT, "hint:"), text::plain(hint)));
    }
}

/// The columns of the terminal that stdout is, if it is one.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// `text` with `margin` before each line.
pub fn indent(text: &str, margin: &str) -> String {
    let lines = text
        .lines()
        .map(|line| format!("{margin}{line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}
