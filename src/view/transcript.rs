//! Events, made for reading: what the agent says, a line for each tool, and verdicts that stand out.

use anstyle::Style;
use anyhow::Result;

use super::indent;
use super::style::{ADDED, BAD, BOLD, DIM, GOOD, HINT, PLAIN, REMOVED, Styled, WARN, paint};
use crate::agent::Edit;
use crate::model::{Event, EventKind};
use crate::store::Log;
use crate::text;

/// The most lines shown of each side of an edit, and of a failed tool's output.
const SHORT: usize = 4;

/// Enough of a log's end to hold its last event.
const LAST_EVENT_BYTES: u64 = 32 << 10;

/// The sign and the words before an event's text.
fn lead(kind: EventKind) -> (Style, &'static str, &'static str) {
    match kind {
        EventKind::Said => (PLAIN, "", ""),
        EventKind::Tool => (HINT, "→", ""),
        EventKind::ToolFailed => (REMOVED, " ", ""),
        EventKind::Notice => (DIM, "·", ""),
        EventKind::Preparing | EventKind::Waiting => (DIM, "…", ""),
        EventKind::Turn => (BOLD, "──", ""),
        EventKind::Checking => (BOLD, "▸", "checking: "),
        EventKind::Paused => (WARN, "‖", "paused: "),
        EventKind::Refused => (BAD, "✗", "sent back: "),
        EventKind::Crashed => (WARN, "!", "the agent crashed; "),
        EventKind::Flaky => (WARN, "~", "flaky check: "),
        EventKind::Claim => (WARN, "+", ""),
        EventKind::Message => (WARN, "✉", "message: "),
        EventKind::Repair => (WARN, "↩", "back for repair: "),
        EventKind::Rescue => (WARN, "↻", "rescue: "),
        EventKind::Chosen => (GOOD, "✓", "chosen: "),
        EventKind::Staged => (GOOD, "✓", "staged: "),
        EventKind::Merged => (GOOD, "✓", "merged: "),
        EventKind::Done => (GOOD, "✓", "done "),
        EventKind::Blocked => (BAD, "■", "blocked: "),
        EventKind::Failed => (BAD, "✗", "failed: "),
        EventKind::Stopped => (WARN, "■", "stopped: "),
    }
}

/// One line, without colour.
pub fn summary(event: &Event) -> String {
    let (_, _, words) = lead(event.kind);
    let line = event.text.trim_start().lines().next().unwrap_or_default();
    match event.kind {
        EventKind::Stopped if line.starts_with("stopped ") => line.into(),
        _ => format!("{words}{line}"),
    }
}

/// One line, with its sign and colour.
pub fn headline(event: &Event) -> String {
    let (style, text) = first_line(event);
    paint(style, text)
}

fn first_line(event: &Event) -> Styled {
    let (style, sign, _) = lead(event.kind);
    (style, format!("{sign} {}", summary(event)))
}

pub fn render(event: &Event) -> String {
    let lines = lines(event).into_iter();
    let painted: Vec<_> = lines.map(|(style, line)| paint(style, line)).collect();
    painted.join("\n")
}

pub fn lines(event: &Event) -> Vec<Styled> {
    let rest = event.text.trim().lines().skip(1);
    let body = match (event.kind, &event.edit) {
        (EventKind::Said, _) => {
            let lines = event.text.split('\n');
            // The verdict that follows a promise is what counts.
            let style = |line: &str| {
                if line.starts_with("<promise>") {
                    DIM
                } else {
                    PLAIN
                }
            };
            return lines.map(|line| (style(line), line.into())).collect();
        }
        (EventKind::Turn, _) => return vec![(PLAIN, String::new()), first_line(event)],
        (_, Some(edit)) => diff(edit),
        (kind, None) if kind.is_milestone() => {
            rest.map(|line| (PLAIN, indent(line, "  "))).collect()
        }
        _ => excerpt(rest, DIM, ""),
    };
    [first_line(event)].into_iter().chain(body).collect()
}

/// The last event with something to say, which tells what a task or the queue is doing.
pub fn latest(log: &Log<Event>) -> Result<Option<Event>> {
    let mut events = log.tail(LAST_EVENT_BYTES)?.into_iter();
    Ok(events.rfind(|event| !event.text.trim().is_empty()))
}

/// The lines that differ, between those that both sides start and end with.
fn diff(edit: &Edit) -> Vec<Styled> {
    let (mut old, mut new): (Vec<_>, Vec<_>) =
        (edit.old.lines().collect(), edit.new.lines().collect());
    while old.last().is_some() && old.last() == new.last() {
        old.pop();
        new.pop();
    }
    let same = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    let removed = excerpt(old.into_iter().skip(same), REMOVED, "- ");
    [removed, excerpt(new.into_iter().skip(same), ADDED, "+ ")].concat()
}

fn excerpt<'a>(mut lines: impl Iterator<Item = &'a str>, style: Style, sign: &str) -> Vec<Styled> {
    let shown = lines.by_ref().take(SHORT);
    let shown = shown.map(|line| (style, format!("  {sign}{}", text::head(line, 160))));
    let mut shown: Vec<_> = shown.collect();
    let more = lines.count();
    shown
        .extend((more > 0).then(|| (DIM, format!("  {sign}… {}", text::count(more, "more line")))));
    shown
}
