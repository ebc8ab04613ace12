//! Where the entries of a list or a map stand in a YAML text, and the comments among them.

use super::source::Span;
use super::yaml::{Node, Value};

/// A step from a list or a map to one of its values.
#[derive(Debug, Clone, Copy)]
pub(super) enum Step<'a> {
    Key(&'a str),
    Item(usize),
}

/// An item of a list, or a key with its value.
pub(super) struct Entry<'a> {
    /// From the `-` or the key to the end of the value.
    pub span: Span,
    /// Just after the `-` or the `:`.
    pub value_start: usize,
    pub key: Option<&'a Node>,
    pub value: &'a Node,
}

/// A list or a map. Any other value has no entries, and neither has an alias.
pub(super) struct Collection<'a> {
    pub node: &'a Node,
    pub entries: Vec<Entry<'a>>,
}

impl Collection<'_> {
    pub fn position(&self, step: Step) -> Option<usize> {
        match step {
            Step::Key(name) => (self.entries.iter())
                .position(|entry| entry.key.is_some_and(|key| key.is_key(name))),
            Step::Item(index) => Some(index).filter(|&index| index < self.entries.len()),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub text: &'a str,
    pub root: &'a Node,
}

impl<'a> Layout<'a> {
    pub fn collection(self, path: &[Step]) -> Option<Collection<'a>> {
        path.iter().try_fold(self.open(self.root, 0), |it, &step| {
            let entry = it.entries.get(it.position(step)?)?;
            Some(self.open(entry.value, entry.value_start))
        })
    }

    /// The parser does not say where a `-` stands, so the text is read on from `start`.
    fn open(self, node: &'a Node, start: usize) -> Collection<'a> {
        let mut entries = Vec::new();
        let mut add = |start, value_start, key, value| {
            let end = self.end_of(value, value_start);
            entries.push(Entry {
                span: start..end,
                value_start,
                key,
                value,
            });
            end
        };
        match &node.value {
            _ if node.alias.is_some() => {}
            Value::Map(pairs) => {
                for (key, value) in pairs.iter() {
                    let span = key.alias.as_ref().unwrap_or(&key.span);
                    add(span.start, self.past(span.end, ':'), Some(key), value);
                }
            }
            Value::List(items) if node.is_flow => {
                let mut at = node.span.start + 1;
                for item in items.iter() {
                    let start = self.next_token(at);
                    at = self.past(add(start, start, None, item), ',');
                }
            }
            Value::List(items) => {
                let mut at = self.anchor(start).map_or(start, |anchor| anchor.end);
                for item in items.iter() {
                    let start = self.next_token(at);
                    at = add(start, start + 1, None, item);
                }
            }
            _ => {}
        }
        Collection { node, entries }
    }

    fn end_of(self, node: &'a Node, start: usize) -> usize {
        let written = self.slice(node.span.clone()).trim_end_matches(BLANK);
        match &node.value {
            _ if node.alias.is_some() => node.alias.as_ref().map_or(start, |alias| alias.end),
            Value::Empty if !["~", "null", "Null", "NULL"].contains(&written) => start,
            Value::List(_) | Value::Map(_) if !node.is_flow => {
                let last = self.open(node, start).entries.pop();
                last.map_or(start, |last| last.span.end)
            }
            _ => node.span.start + written.len(),
        }
    }

    pub fn slice(self, span: Span) -> &'a str {
        self.text.get(span).unwrap_or_default()
    }

    fn rest(self, at: usize) -> &'a str {
        self.slice(at..self.text.len())
    }

    /// Skips space and comments.
    fn next_token(self, mut at: usize) -> usize {
        loop {
            at = self.text.len() - self.rest(at).trim_start_matches(BLANK).len();
            if !self.rest(at).starts_with('#') {
                return at;
            }
            at = self.line_end(at);
        }
    }

    /// Just after `mark`, if that comes next, and otherwise `at`.
    pub fn past(self, at: usize, mark: char) -> usize {
        let next = self.next_token(at);
        match self.rest(next).starts_with(mark) {
            true => next + 1,
            false => at,
        }
    }

    /// The `&name` that comes next, if one does.
    pub fn anchor(self, at: usize) -> Option<Span> {
        let start = self.next_token(at);
        let name = self.rest(start).strip_prefix('&')?.split(BLANK).next()?;
        Some(start..start + 1 + name.len())
    }

    pub fn line_start(self, at: usize) -> usize {
        let before = self.slice(0..at).trim_start_matches('\u{feff}');
        at - before.rsplit('\n').next().map_or(0, str::len)
    }

    /// Before the line break.
    pub fn line_end(self, at: usize) -> usize {
        at + self.rest(at).lines().next().map_or(0, str::len)
    }

    pub fn next_line(self, at: usize) -> usize {
        let line = self.rest(at).split_inclusive('\n').next();
        at + line.map_or(0, str::len)
    }

    pub fn column(self, at: usize) -> usize {
        self.slice(self.line_start(at)..at).chars().count()
    }

    pub fn indentation(self, at: usize) -> usize {
        let line = self.rest(self.line_start(at));
        line.len() - line.trim_start_matches([' ', '\t']).len()
    }

    pub fn starts_line(self, at: usize) -> bool {
        self.column(at) == self.indentation(at)
    }

    /// The end of the last line of an entry outside brackets. The comments that follow are part
    /// of it if they are indented further than it is.
    pub fn block_end(self, entry: &Entry) -> usize {
        let mut end = self.line_end(entry.span.end);
        let mut line = self.next_line(end);
        while line < self.text.len() {
            let text = self.slice(line..self.line_end(line)).trim_matches(BLANK);
            if text.starts_with('#') && self.indentation(line) > self.column(entry.span.start) {
                end = self.line_end(line);
            } else if !text.is_empty() {
                break;
            }
            line = self.next_line(line);
        }
        end
    }

    /// The comments that start in `span`. A `#` starts one anywhere but in a text.
    pub fn comments(self, span: Span) -> Vec<&'a str> {
        let (mut comments, mut at) = (Vec::new(), span.start);
        while let Some(start) = self.slice(at..span.end).find('#').map(|found| at + found) {
            at = start + 1;
            if !is_in_text(self.root, start) {
                at = self.line_end(start);
                comments.push(self.slice(start..at));
            }
        }
        comments
    }
}

const BLANK: [char; 4] = [' ', '\t', '\r', '\n'];

fn is_in_text(node: &Node, at: usize) -> bool {
    match &node.value {
        _ if node.alias.is_some() => false,
        Value::Empty => false,
        Value::Text { .. } => node.span.contains(&at),
        Value::List(items) => items.iter().any(|item| is_in_text(item, at)),
        Value::Map(pairs) => {
            (pairs.iter()).any(|(key, it)| is_in_text(key, at) || is_in_text(it, at))
        }
    }
}
