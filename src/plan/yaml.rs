//! YAML as a tree of texts that know where they stand.
//!
//! Scalars are not given a type here: the key decides, so `1.10` as a goal and `7:00` as a time
//! stay as written. Reading a tree, unlike serde, can also report every mistake at once.

use std::collections::HashMap;
use std::rc::Rc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};

use super::source::{Mistake, Source, Span, check_size};
use crate::error::Problem;

const MAX_DEPTH: usize = 16;
/// Bounds the document with its aliases written out. A value weighs its text and a little more.
const MAX_WEIGHT: usize = 8 << 20;
const WEIGHT_OF_A_VALUE: usize = 32;

/// Comes with text copied from a web page. It looks like a space, but not to YAML or a shell.
pub(super) const NO_BREAK_SPACE: char = '\u{a0}';
pub(super) const QUOTE_IT: &str = "Put the whole value in quotes.";

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub value: Value,
    pub span: Span,
    /// Where the `*name` stands, if this is an alias. All else is that of the value that it names.
    pub alias: Option<Span>,
    /// A list or a map in brackets.
    pub is_flow: bool,
    weight: usize,
    depth: usize,
}

#[derive(Debug, Clone)]
pub(super) enum Value {
    Empty,
    /// `bare` text has no quotes and is no `|` or `>` block.
    Text {
        text: Rc<str>,
        bare: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    fn leaf(value: Value, span: Span) -> Self {
        let weight = WEIGHT_OF_A_VALUE + span.len();
        Self {
            value,
            span,
            alias: None,
            is_flow: false,
            weight,
            depth: 0,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.value, Value::Empty)
    }

    /// The key and the value that a map has under this name.
    pub fn pair(&self, name: &str) -> Option<&(Node, Node)> {
        let Value::Map(pairs) = &self.value else {
            return None;
        };
        pairs.iter().find(|(key, _)| key.is_key(name))
    }

    pub fn is_key(&self, name: &str) -> bool {
        self.as_text().is_some_and(|key| key_name(key) == name)
    }

    /// The entries of a list. One value stands for a list of one, and empty entries are left out.
    pub fn items(&self) -> impl Iterator<Item = &Node> {
        let items = match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        };
        items.iter().filter(|item| !item.is_empty())
    }
}

/// A key may be written in any case, and with `-` or a space for `_`.
pub(super) fn key_name(written: &str) -> String {
    written.to_lowercase().replace(['-', ' '], "_")
}

/// A list or map whose end has not come yet.
struct Open {
    start: usize,
    anchor: usize,
    children: Vec<Node>,
}

impl Open {
    fn close(self, is_map: bool, end: &Span) -> Node {
        // A block ends where the next thing starts, which may be far below its last value.
        let last = self.children.iter().map(|child| child.span.end).max();
        let is_flow = !end.is_empty();
        let end = last.filter(|_| !is_flow).unwrap_or(end.end);
        let weight: usize = self.children.iter().map(|child| child.weight).sum();
        let depth = self.children.iter().map(|child| child.depth).max();
        let value = if is_map {
            let mut children = self.children.into_iter();
            Value::Map(std::iter::from_fn(|| children.next().zip(children.next())).collect())
        } else {
            Value::List(self.children.into())
        };
        Node {
            value,
            span: self.start..end.max(self.start),
            alias: None,
            is_flow,
            weight: weight + WEIGHT_OF_A_VALUE,
            depth: depth.unwrap_or(0) + 1,
        }
    }
}

pub(super) fn parse(source: &Source) -> Result<Node, Problem> {
    check_size(&source.name, source.text.len())?;
    build(&source.text).map_err(|mistake| source.report(vec![mistake]))
}

fn build(text: &str) -> Result<Node, Mistake> {
    let mut root = Node::leaf(Value::Empty, 0..0);
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut total_weight = 0;
    let too_deep =
        |span: &Span| Mistake::new(span, format!("this is nested more than {MAX_DEPTH} deep"));
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| explain(text, &error))?;
        let tag_start = span.tag_start().and_then(|start| start.byte_offset());
        let span = span.byte_range().unwrap_or_default();
        if let Some(start) =
            tag_start.filter(|&start| !text.get(start..).is_some_and(|tag| tag.starts_with("!!")))
        {
            // YAML would drop it, and turn `! grep x` into `grep x`.
            return Err(
                Mistake::new(&(start..start + 1), "YAML reads a leading `!` as a tag").hint(
                    "Put a command in quotes. \
                    To leave paths out of a scope, list them under `never`.",
                ),
            );
        }
        let (node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let bare = matches!(style, ScalarStyle::Plain { .. });
                let value = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if bare => Value::Empty,
                    text => Value::Text {
                        text: text.into(),
                        bare,
                    },
                };
                let node = Node::leaf(value, span);
                total_weight += node.weight;
                (node, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = anchors.get(&anchor_id).cloned();
                let node =
                    node.ok_or_else(|| Mistake::new(&span, "this alias is inside what it names"))?;
                total_weight += node.weight;
                let alias = Some(span);
                (Node { alias, ..node }, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() >= MAX_DEPTH {
                    return Err(too_deep(&span));
                }
                total_weight += WEIGHT_OF_A_VALUE;
                open.push(Open {
                    start: span.start,
                    anchor: anchor_id,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(ended) = open.pop() else { continue };
                let anchor = ended.anchor;
                (
                    ended.close(matches!(event, Event::MappingEnd { .. }), &span),
                    anchor,
                )
            }
            _ => continue,
        };
        if node.depth > MAX_DEPTH {
            return Err(too_deep(&node.span));
        }
        if total_weight > MAX_WEIGHT {
            return Err(Mistake::new(
                &node.span,
                "the file holds too many values, counting those that aliases repeat",
            ));
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if node.is_empty() => {}
            None if root.is_empty() => root = node,
            None => {
                return Err(
                    Mistake::new(&node.span, "a second YAML document starts here")
                        .hint("Remove the `---` line above it."),
                );
            }
        }
    }
    Ok(root)
}

/// Says what the writer most likely did, since the parser only knows what it expected.
fn explain(text: &str, error: &ScanError) -> Mistake {
    let marker = error.marker();
    let by_chars = || text.char_indices().nth(marker.index()).map(|(at, _)| at);
    let at = marker.byte_offset().or_else(by_chars).unwrap_or(text.len());
    let (before, after) = text.split_at(text.floor_char_boundary(at));
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text
        .get(line_start..)
        .and_then(|rest| rest.lines().next())
        .unwrap_or_default();
    // The parser often notices a slip a line or two after it.
    let above = text
        .get(..line_start)
        .unwrap_or_default()
        .lines()
        .rev()
        .take(2);
    let nearby: Vec<&str> = above.chain([line]).collect();
    let has_tab = |line: &&str| line.trim_start_matches(' ').starts_with('\t');
    let span = at..at + after.chars().next().map_or(0, char::len_utf8);
    let invalid = || Mistake::new(&span, format!("this is not valid YAML: {}", error.info()));
    match error.kind() {
        ErrorKind::TabInPlainScalar => {
            invalid().hint("A tab indents a line below. Indent with spaces.")
        }
        _ if nearby.iter().any(has_tab) => {
            Mistake::new(&span, "a tab indents this line or one just above")
                .hint("Indent with spaces.")
        }
        _ if nearby.iter().any(|line| line.contains(NO_BREAK_SPACE)) => {
            invalid().hint("This line or one just above holds a no-break space. Type a plain one.")
        }
        _ if line.starts_with("```") => {
            invalid().hint("Remove the Markdown fence around the file.")
        }
        _ if ["<<<<<<<", "=======", ">>>>>>>"]
            .iter()
            .any(|mark| text.lines().any(|line| line.starts_with(mark))) =>
        {
            invalid().hint("The file holds git's conflict markers. Settle the conflict first.")
        }
        _ if after.starts_with('*') => {
            let pattern = after
                .split([' ', ',', ']', '\r', '\n'])
                .next()
                .unwrap_or_default();
            let pattern: String = pattern
                .chars()
                .take(80)
                .filter(|c| !c.is_control())
                .collect();
            Mistake::new(&span, "YAML reads a leading `*` as an alias")
                .hint(format!("Put it in quotes: \"{pattern}\""))
        }
        ErrorKind::RecursionLimitExceeded => {
            Mistake::new(&span, format!("this is nested more than {MAX_DEPTH} deep"))
        }
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            invalid().hint("Inside double quotes a backslash is special. Use single quotes.")
        }
        ErrorKind::UnclosedQuotedScalar | ErrorKind::InvalidQuotedScalarIndent => {
            invalid().hint("Close the quote that starts here or above.")
        }
        ErrorKind::MappingValueNotAllowed
            if before
                .get(line_start..)
                .is_some_and(|start| start.contains(": ")) =>
        {
            Mistake::new(&span, "YAML reads `: ` inside a text as the end of a key").hint(QUOTE_IT)
        }
        _ if line.contains(['[', '{', '`', '@', '%', '"', '\'', '!']) => invalid().hint(
            "Close every bracket. Put a value in quotes if it starts with a symbol, or if it holds \
             `,`, `[` or `{` and stands inside brackets.",
        ),
        _ => invalid().hint(
            "Check the indentation here and on the line above, \
             and that each key is followed by `: `.",
        ),
    }
}
