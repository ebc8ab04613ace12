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
use std::sync::OnceLock;

use crate::error::Problem;
use crate::plan::MissionName;
use crate::text;
use style::{BAD, HINT, WARN, paint};

static MISSION: OnceLock<MissionName> = OnceLock::new();

/// Names the one mission that this process is about.
pub fn advise_on(name: MissionName) {
    let _ = MISSION.set(name);
}

/// swarm's own words, with the commands and files in them made right for that mission.
pub fn advice(text: impl Display) -> String {
    let name = MISSION.get().cloned().unwrap_or_default();
    name.adapt(&text.to_string())
}

/// Says a line of [`advice`].
pub fn advise(line: impl Display) {
    say(advice(line));
}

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
        advice(text::plain(warning))
    ));
}

pub fn complain(error: &anyhow::Error) {
    tell(format!(
        "{} {}",
        paint(BAD, "error:"),
        text::plain(&format!("{error:#}"))
    ));
    if let Some(hint) = Problem::within(error).and_then(|problem| problem.hint.as_ref()) {
        tell(format!(
            "{} {}",
            paint(HINT, "hint:"),
            advice(text::plain(hint))
        ));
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
