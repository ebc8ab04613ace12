//! Takes values out of a YAML tree as people write them, and collects what is wrong.
//!
//! A method that gives `None` has either found no value or noted a mistake, and reading goes on.

use std::collections::HashMap;

use super::keys::{Key, hint_for};
use super::pattern::{Pattern, Tree};
use super::source::{MAX_FILE_SIZE, Mistake, Source, Span, quoted};
use super::yaml::{NO_BREAK_SPACE, Node, QUOTE_IT, Value, key_name};
use crate::error::Problem;
use crate::shell;

const MAX_LIST: usize = 1000;
/// Reading stops noting mistakes here, which bounds the work on a file that is not a plan at all.
const MAX_MISTAKES: usize = 100;

/// A value, and where the user wrote it.
#[derive(Debug, Clone)]
pub(super) struct Placed<T> {
    pub value: T,
    pub span: Span,
}

pub(super) fn unplaced<T>(list: Vec<Placed<T>>) -> Vec<T> {
    list.into_iter().map(|item| item.value).collect()
}

/// One `name: value` of a map.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub name: &'a str,
    pub key: &'a Node,
    pub value: &'a Node,
}

/// The known keys of a map.
#[derive(Default)]
pub(super) struct Fields<'a>(HashMap<&'static str, &'a Node>);

impl<'a> Fields<'a> {
    /// A key with an empty value counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.0.get(name).copied().filter(|node| !node.is_empty())
    }
}

pub(super) struct Reader<'a> {
    source: &'a Source,
    tree: &'a dyn Tree,
    mistakes: Vec<Mistake>,
    /// Of all the patterns read so far. Aliases and alternatives multiply what a file holds.
    pattern_bytes: u64,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, tree: &'a dyn Tree) -> Self {
        Self {
            source,
            tree,
            mistakes: Vec::new(),
            pattern_bytes: 0,
        }
    }

    pub fn note(&mut self, mistake: Mistake) {
        if !self.has_enough() {
            self.mistakes.push(mistake);
        }
    }

    pub fn refuse(&mut self, node: &Node, message: &str, hint: &str) {
        self.note(Mistake::new(&node.span, message).hint(hint));
    }

    pub fn has_enough(&self) -> bool {
        self.mistakes.len() >= MAX_MISTAKES || self.pattern_bytes > MAX_FILE_SIZE.as_u64()
    }

    pub fn mistake_count(&self) -> usize {
        self.mistakes.len()
    }

    pub fn finish(self) -> Result<(), Problem> {
        if self.mistakes.is_empty() {
            return Ok(());
        }
        Err(self.source.report(self.mistakes))
    }

    /// The entries of a map, with those that `<<` merges in.
    pub fn entries<'n>(&mut self, node: &'n Node, what: &str) -> Vec<Field<'n>> {
        let pairs = match &node.value {
            Value::Map(pairs) => pairs,
            Value::Empty => return Vec::new(),
            _ => {
                let hint = "Put a space after each colon, and indent the keys alike.";
                let message = format!("{what} must be written as `key: value` lines");
                self.refuse(node, &message, hint);
                return Vec::new();
            }
        };
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut seen: HashMap<&str, &Span> = HashMap::new();
        for (key, value) in pairs.iter() {
            match key.as_text() {
                None => self.refuse(key, "a key must be a name", QUOTE_IT),
                Some("<<") => merged.extend(
                    value
                        .items()
                        .flat_map(|map| self.entries(map, "what `<<` merges")),
                ),
                Some(name) => match seen.insert(name, &key.span) {
                    Some(first) => self.note(twice(name, &key.span, first)),
                    None => entries.push(Field { name, key, value }),
                },
            }
        }
        entries.extend(
            merged
                .into_iter()
                .filter(|field| seen.insert(field.name, &field.key.span).is_none()),
        );
        entries
    }

    /// The entries of a map with fixed keys. Notes those that are unknown or missing.
    pub fn fields<'n>(&mut self, node: &'n Node, what: &str, keys: &[Key]) -> Fields<'n> {
        let before = self.mistake_count();
        let mut fields = Fields::default();
        for field in self.entries(node, what) {
            let name = key_name(field.name);
            match keys.iter().find(|key| key.name == name) {
                Some(key) => {
                    if let Some(first) = fields.0.insert(key.name, field.value) {
                        self.note(twice(key.name, &field.key.span, &first.span));
                    }
                }
                // Room for anchors, and for an editor's pointer to the schema.
                None if field.name.starts_with("x-") || field.name == "$schema" => {}
                None if self.has_enough() => {}
                None => {
                    let message = format!("{what} has no key {}", quoted(field.name));
                    self.refuse(field.key, &message, &hint_for(&name, keys));
                }
            }
        }
        // A missing key is most likely the misspelt one, which is noted already.
        if self.mistake_count() == before {
            let is_blank = |node: &Node| node.as_text().is_some_and(|text| text.trim().is_empty());
            for key in keys.iter().filter(|key| key.required) {
                if fields.get(key.name).is_none_or(is_blank) {
                    let mistake = Mistake::new(&node.span, format!("{what} needs `{}`", key.name));
                    self.note(mistake.hint(format!("Add `{}:`. {}", key.name, key.about)));
                }
            }
        }
        fields
    }

    /// A command, a name or a path. Blank text counts as absent.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        if matches!(&node.value, Value::Text { text, bare: true } if text.trim().contains(NO_BREAK_SPACE))
        {
            let mistake = Mistake::new(&node.span, "this holds a no-break space");
            self.note(mistake.hint("Type a plain space. If you mean it, put the value in quotes."));
            return None;
        }
        self.trimmed_text(node)
    }

    /// A shell command, or a list of them as one command.
    pub fn commands(&mut self, node: &Node) -> Option<String> {
        let commands = self.list(Some(node), Self::text);
        let is_test = commands.first().is_some_and(|it| it.value.starts_with('-'));
        if is_test && matches!(node.value, Value::List(_)) {
            let mistake = Mistake::new(&node.span, "YAML reads this as a list of commands");
            self.note(mistake.hint("Put it in quotes if it is one command that starts with `[`."));
            return None;
        }
        // Joined, the brackets of one could be closed by the next.
        for Placed { value, span } in commands.iter().filter(|_| commands.len() > 1) {
            if let Some(error) = shell::syntax_error(value) {
                let mistake = Mistake::new(span, error);
                self.note(mistake.hint("Each entry of the list is a whole shell command."));
            }
        }
        shell::joined(&Vec::from_iter(commands.into_iter().map(|it| it.value)))
    }

    fn trimmed_text(&mut self, node: &Node) -> Option<String> {
        let text = self.exact_text(node)?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn exact_text(&mut self, node: &Node) -> Option<String> {
        let mistake = match &node.value {
            Value::Empty => return None,
            Value::Text { text, .. } if text.contains('\0') => {
                Mistake::new(&node.span, "this text holds a NUL character")
            }
            Value::Text { text, .. } => return Some(text.to_string()),
            Value::List(_) => Mistake::new(
                &node.span,
                "one text belongs here, but YAML reads this as a list",
            )
            .hint("Put it in quotes if it starts with `[`. Join several commands with `&&`."),
            Value::Map(_) => Mistake::new(
                &node.span,
                "a text belongs here, but YAML reads this as keys and values",
            )
            .hint(QUOTE_IT),
        };
        self.note(mistake);
        None
    }

    /// Text for people to read, where YAML's punctuation is likely to be meant as punctuation.
    pub fn prose(&mut self, node: &Node) -> Option<String> {
        let written = self.source.text.get(node.span.clone()).unwrap_or_default();
        let after = self.source.text.get(node.span.end..).unwrap_or_default();
        let comment = after.trim_start_matches([' ', '\t']).strip_prefix('#');
        let is_bare = matches!(node.value, Value::Text { bare: true, .. } | Value::Map(_));
        if is_bare && comment.is_some_and(is_number_or_colour) {
            self.refuse(
                node,
                "YAML ends this text at the `#`, and drops the rest of the line",
                "Put the whole text in quotes. If it is a comment, put a space after the `#`.",
            );
            return None;
        }
        match &node.value {
            // `- GET /users: gives 200` is a sentence.
            Value::Map(pairs)
                if pairs.len() == 1 && !written.contains('\n') && !written.starts_with('{') =>
            {
                Some(written.trim().to_owned())
            }
            _ => self.trimmed_text(node),
        }
    }

    /// Text that `parse` turns into a value.
    pub fn parsed<T>(
        &mut self,
        node: &Node,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        let parsed = parse(&self.text(node)?);
        parsed
            .map_err(|problem| self.note(Mistake::of(&node.span, problem)))
            .ok()
    }

    pub fn list<T>(
        &mut self,
        node: Option<&Node>,
        mut read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> Vec<Placed<T>> {
        let Some(node) = node else { return Vec::new() };
        if node.items().count() > MAX_LIST {
            self.note(Mistake::of(&node.span, too_long()));
            return Vec::new();
        }
        let mut list = Vec::new();
        for item in node.items() {
            if !self.has_enough()
                && let Some(value) = read(self, item)
            {
                let span = item.span.clone();
                list.push(Placed { value, span });
            }
        }
        list
    }

    /// A list of names. Since no name holds a comma or a space, `a, b` is two.
    pub fn names<T>(
        &mut self,
        node: Option<&Node>,
        parse: impl Fn(&str) -> Result<T, Problem>,
    ) -> Vec<Placed<T>> {
        let mut counted = 0;
        let mut split = |text: &str| -> Result<Vec<T>, Problem> {
            let names = text.split([',', ' ', '\n']).filter(|name| !name.is_empty());
            counted += names.clone().count();
            if counted > MAX_LIST {
                return Err(too_long());
            }
            names.map(&parse).collect()
        };
        let groups = self.list(node, |reader, item| reader.parsed(item, &mut split));
        let spread = |Placed { value, span }: Placed<Vec<T>>| {
            value.into_iter().map(move |value| Placed {
                value,
                span: span.clone(),
            })
        };
        groups.into_iter().flat_map(spread).collect()
    }

    pub fn pattern(&mut self, node: &Node) -> Option<Pattern> {
        let tree = self.tree;
        let pattern = self.parsed(node, |text| Pattern::parse(text, tree))?;
        let bytes = self.pattern_bytes + pattern.size() as u64;
        if bytes > MAX_FILE_SIZE.as_u64() {
            let message =
                format!("written out, the patterns are over the limit of {MAX_FILE_SIZE}");
            self.refuse(node, &message, "Name folders instead of their files.");
        }
        self.pattern_bytes = bytes;
        Some(pattern)
    }
}

fn too_long() -> Problem {
    Problem::invalid(format!(
        "this list is longer than the limit of {MAX_LIST} entries"
    ))
}

fn twice(name: &str, span: &Span, first: &Span) -> Mistake {
    Mistake::new(span, format!("{} is given twice", quoted(name)))
        .related(first)
        .hint("Keep one. If a new entry of a list starts here, put `- ` before its first key.")
}

/// Whether what follows a `#` reads like the rest of `#12` or `#fff`.
fn is_number_or_colour(text: &str) -> bool {
    let word = text
        .split(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    word.starts_with(|c: char| c.is_ascii_digit())
        || matches!(word.len(), 3 | 6) && word.chars().all(|c| c.is_ascii_hexdigit())
}
