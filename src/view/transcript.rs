//! Events, made for reading: what the agent says, a line for each tool, and verdicts that stand out.

use anstyle::Style;

use super::indent;
use super::style::{ADDED, BAD, BOLD, DIM, GOOD, HINT, PLAIN, REMOVED, WARN, paint};
use crate::agent::Edit;
use crate::state::{Event, EventKind};
use crate::text;

/// The most lines shown of each side of an edit, and of a failed tool's output.
const SHORT: usize = 4;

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
    format!(
        "{words}{}",
        event.text.trim_start().lines().next().unwrap_or_default()
    )
}

/// One line, with its sign and colour.
pub fn headline(event: &Event) -> String {
    let (style, sign, _) = lead(event.kind);
    paint(style, format!("{sign} {}", summary(event)))
}

pub fn render(event: &Event) -> String {
    let rest = event
        .text
        .trim_start()
        .split_once('\n')
        .map_or("", |(_, rest)| rest);
    let body = match (event.kind, &event.edit) {
        (EventKind::Said, _) => return event.text.clone(),
        (EventKind::Turn, _) => return format!("\n{}", headline(event)),
        (_, Some(edit)) => diff(edit),
        (kind, None) if kind.is_milestone() => indent(rest, "  "),
        _ => excerpt(rest.lines(), DIM, ""),
    };
    format!("{}\n{body}", headline(event)).trim_end().into()
}

/// The lines that differ, between those that both sides start and end with.
fn diff(edit: &Edit) -> String {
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
    removed + &excerpt(new.into_iter().skip(same), ADDED, "+ ")
}

fn excerpt<'a>(mut lines: impl Iterator<Item = &'a str>, style: Style, sign: &str) -> String {
    let shown = lines.by_ref().take(SHORT);
    let shown = shown.map(|line| paint(style, format!("  {sign}{}", text::head(line, 160))) + "\n");
    let shown: String = shown.collect();
    match lines.count() {
        0 => shown,
        more => shown + &paint(DIM, format!("  {sign}… {}", text::count(more, "more line"))) + "\n",
    }
}
