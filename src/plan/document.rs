//! Changes one entry of a YAML text at a time, and leaves all other bytes as they are.
//!
//! The comments on what is replaced or removed move to lines of their own above that place. A
//! method gives `None` if there is no such entry, or if the text would no longer be YAML.

use serde_json::Value as Json;

use super::emit::{Lines, flow, flow_pair};
use super::layout::{Collection, Entry, Layout, Step};
use super::source::{Source, Span};
use super::yaml::{self, Node};
use crate::error::Problem;
use crate::text;

/// Text that takes the place of a span.
type Splice = (Span, String);

pub(super) struct Document {
    pub source: Source,
    pub root: Node,
    is_json: bool,
}

impl Document {
    pub fn read(source: &Source) -> Result<Self, Problem> {
        let text = source.text.trim_start_matches('\u{feff}');
        Ok(Self {
            root: yaml::parse(source)?,
            is_json: serde_json::from_str::<Json>(text).is_ok(),
            source: source.clone(),
        })
    }

    pub fn layout(&self) -> Layout<'_> {
        Layout {
            text: &self.source.text,
            root: &self.root,
        }
    }

    /// Gives a new value to a key of the map at `path`.
    pub fn replace(&mut self, path: &[Step], key: &str, value: &Json) -> Option<()> {
        let layout = self.layout();
        let map = layout.collection(path)?;
        let entry = map.entries.get(map.position(Step::Key(key))?)?;
        let Entry { span, .. } = entry;
        let anchor = (layout.anchor(entry.value_start))
            .filter(|anchor| anchor.end <= entry.value.span.start && entry.value.alias.is_none());
        let anchor = anchor.map(|anchor| format!(" {}", layout.slice(anchor)));
        let mut lines = Lines::default();
        lines.field(key, value);
        let was_flow = entry.value.is_flow && !layout.slice(span.clone()).ends_with("[]");
        let new = match map.node.is_flow || was_flow && !value.is_string() {
            true => format!(" {}", flow(value, self.is_json)),
            false => indented(lines, layout.column(span.start))
                .split_once(':')?
                .1
                .into(),
        };
        if span.end == entry.value_start && new.starts_with('\n') {
            let end = layout.block_end(entry);
            return self.splice(vec![(end..end, new)]);
        }
        let old = entry.value_start..match new.contains('\n') {
            true => layout.block_end(entry),
            false => span.end,
        };
        let comments = above(layout, span.start, &layout.comments(old.clone()));
        self.splice(vec![comments, (old, anchor.unwrap_or_default() + &new)])
    }

    /// Adds an entry to the list or map at `path`, so that it has this `index`.
    pub fn insert(
        &mut self,
        path: &[Step],
        index: usize,
        key: Option<&str>,
        value: &Json,
    ) -> Option<()> {
        let layout = self.layout();
        let within = layout.collection(path)?;
        if within.node.is_flow {
            let new = match key {
                Some(key) => flow_pair(key, value, self.is_json),
                None => flow(value, self.is_json),
            };
            return self.splice(flow_insertion(layout, &within, index, new));
        }
        let mut lines = Lines::default();
        match key {
            Some(key) => lines.field(key, value),
            None => lines.item(value),
        }
        let neighbour = within.entries.get(index.saturating_sub(1))?;
        let start = neighbour.span.start;
        let new = indented(lines, layout.column(start));
        let margin = " ".repeat(layout.column(start));
        // Top-level keys and tasks stand apart from one another.
        let is_apart = path.is_empty() || key.is_none() && value.get("slug").is_some();
        let gap = if is_apart { "\n\n" } else { "\n" };
        let (at, new) = match index {
            0 => (start, format!("{new}{gap}{margin}")),
            _ => (layout.block_end(neighbour), format!("{gap}{margin}{new}")),
        };
        self.splice(vec![(at..at, new)])
    }

    /// Removes an entry of the list or map at `path`. If the entry had comments, `remark` follows
    /// them as one more, so that they do not seem to be about the next entry.
    pub fn remove(&mut self, path: &[Step], step: Step, remark: Option<&str>) -> Option<()> {
        let layout = self.layout();
        let within = layout.collection(path)?;
        let index = within.position(step)?;
        let entry = within.entries.get(index)?;
        let (start, line) = (entry.span.start, layout.line_start(entry.span.start));
        let previous = index.checked_sub(1).and_then(|at| within.entries.get(at));
        let next = within.entries.get(index + 1);
        let comma = |entry: &Entry| {
            Some(layout.past(entry.span.end, ',')).filter(|&at| at > entry.span.end)
        };
        let end = match within.node.is_flow {
            true => comma(entry).unwrap_or(entry.span.end),
            false => layout.block_end(entry),
        };
        let after = layout.slice(end..layout.line_end(end)).trim_start();
        let has_own_lines =
            layout.starts_line(start) && (after.is_empty() || after.starts_with('#'));
        let mut old = match next {
            _ if has_own_lines => line..layout.next_line(end),
            Some(next) if !after.starts_with('#') => start..next.span.start,
            _ => layout.slice(0..start).trim_end_matches(' ').len().max(line)..end,
        };
        let mut comments = layout.comments(old.clone());
        let line_above = layout.line_start(line.saturating_sub(1));
        let text_above = layout.slice(line_above..line).trim();
        if !comments.is_empty() || has_own_lines && text_above.starts_with('#') {
            comments.extend(remark);
        }
        if comments.is_empty() && has_own_lines {
            let below = old.end..layout.next_line(old.end);
            if text_above.is_empty() {
                old.start = line_above;
            } else if index == 0 && layout.slice(below.clone()).trim().is_empty() {
                old.end = below.end;
            }
        }
        let mut splices = Vec::new();
        // JSON allows no comma after the last entry.
        if within.node.is_flow && comma(entry).is_none() {
            splices.extend(
                previous
                    .and_then(comma)
                    .map(|at| (at - 1..at, String::new())),
            );
        }
        splices.extend([above(layout, start, &comments), (old, String::new())]);
        self.splice(splices)
    }

    fn splice(&mut self, mut splices: Vec<Splice>) -> Option<()> {
        let old = &self.source.text;
        let line_break = if old.contains("\r\n") { "\r\n" } else { "\n" };
        splices.retain(|(span, new)| !span.is_empty() || !new.is_empty());
        for (_, new) in &mut splices {
            *new = new.replace('\n', line_break);
        }
        self.source.text = text::splice(old, splices);
        self.root = yaml::parse(&self.source).ok()?;
        Some(())
    }
}

fn flow_insertion(layout: Layout, within: &Collection, index: usize, new: String) -> Vec<Splice> {
    let break_like = |entry: &Entry| {
        let start = entry.span.start;
        match layout.starts_line(start) {
            true => format!("\n{}", layout.slice(layout.line_start(start)..start)),
            false => " ".into(),
        }
    };
    let at = |at: usize, new: String| (at..at, new);
    if let Some(next) = within.entries.get(index) {
        return vec![at(next.span.start, format!("{new},{}", break_like(next)))];
    }
    let Some(last) = within.entries.last() else {
        return vec![at(within.node.span.start + 1, new)];
    };
    let (end, line_end) = (last.span.end, layout.line_end(last.span.end));
    let after = layout.slice(end..line_end).trim_start_matches([' ', ',']);
    if !after.starts_with('#') || !layout.starts_line(last.span.start) {
        return vec![at(end, format!(",{}{new}", break_like(last)))];
    }
    // The comment stays beside the entry that it is about.
    let (before, after) = match layout.past(end, ',') > end {
        true => ("", ","),
        false => (",", ""),
    };
    let new = format!("{}{new}{after}", break_like(last));
    vec![at(end, before.into()), at(line_end, new)]
}

/// Puts `comments` above the line that holds `at`.
fn above(layout: Layout, at: usize, comments: &[&str]) -> Splice {
    let (line, margin) = (layout.line_start(at), " ".repeat(layout.indentation(at)));
    let lines = comments
        .iter()
        .map(|comment| format!("{margin}{comment}\n"));
    (line..line, lines.collect())
}

/// `lines` for a place that is `column` characters into a line, without a break at the end.
fn indented(lines: Lines, column: usize) -> String {
    let mut all = Lines::default();
    all.nested(&" ".repeat(column), &lines.finish());
    all.finish().trim_matches([' ', '\n']).into()
}
