//! Writes values as YAML that is pleasant to edit, and that reads back as the same text.
//!
//! A serializer cannot place comments or add to a file that a person laid out, so lines are put
//! together here.

use serde_json::Value as Json;
use serde_saphyr::DoubleQuoted;

use super::yaml::NO_BREAK_SPACE;

const WIDTH: usize = 100;

/// The keys whose lists have an entry a line, however short.
const SENTENCES: [&str; 2] = ["acceptance", "questions"];

/// Lines of YAML.
#[derive(Default)]
pub struct Lines(String);

impl Lines {
    pub fn line(&mut self, line: &str) {
        self.0 += line;
        self.0.push('\n');
    }

    pub fn comment(&mut self, text: &str) {
        for line in text.lines() {
            self.line(format!("# {}", line.replace(is_special, " ")).trim_end());
        }
    }

    pub fn text(&mut self, key: &str, text: &str) {
        self.value(&format!("{key}:"), text);
    }

    pub fn optional(&mut self, key: &str, text: &Option<String>) {
        text.iter().for_each(|text| self.text(key, text));
    }

    /// An empty line, a comment, and what `write` writes. Nothing, if that writes nothing.
    pub fn paragraph(&mut self, about: &str, write: impl FnOnce(&mut Lines)) {
        let mut body = Lines::default();
        write(&mut body);
        if !body.0.is_empty() {
            self.line("");
            self.comment(about);
            self.0 += &body.0;
        }
    }

    fn value(&mut self, lead: &str, text: &str) {
        let text = text.trim().replace("\r\n", "\n");
        if text.contains('\n') && !text.contains(|c| is_special(c) && !matches!(c, '\n' | '\t')) {
            self.line(&format!("{lead} |"));
            self.nested("  ", &format!("{text}\n"));
        } else {
            self.line(&format!("{lead} {}", scalar(&text)));
        }
    }

    /// A list with an entry a line. An empty one is left out.
    pub fn list(&mut self, key: &str, items: &[String]) {
        let mut entries = Lines::default();
        items.iter().for_each(|item| entries.value("-", item));
        self.section(key, entries);
    }

    /// A list of names or patterns, on one line if it fits.
    pub fn short_list(&mut self, key: &str, items: &[String]) {
        let entries = Vec::from_iter(items.iter().map(|item| flow_scalar(item)));
        let line = format!("{key}: [{}]", entries.join(", "));
        if items.is_empty() || line.len() > WIDTH - 10 {
            self.list(key, items);
        } else {
            self.line(&line);
        }
    }

    /// A key with any value.
    pub fn field(&mut self, key: &str, value: &Json) {
        let mut body = Lines::default();
        match value {
            Json::String(text) => self.text(key, text),
            Json::Array(items) if !items.is_empty() => {
                let names = items.iter().map(|item| item.as_str().map(String::from));
                match names.collect::<Option<Vec<_>>>() {
                    Some(names) if !SENTENCES.contains(&key) => self.short_list(key, &names),
                    _ => items.iter().for_each(|item| body.item(item)),
                }
            }
            Json::Object(fields) => fields.iter().for_each(|(key, it)| body.field(key, it)),
            _ => self.line(&format!("{key}: {value}")),
        }
        self.section(key, body);
    }

    /// Any value as an entry of a list.
    pub fn item(&mut self, value: &Json) {
        match value {
            Json::String(text) => self.value("-", text),
            Json::Object(fields) => {
                let mut body = Lines::default();
                fields.iter().for_each(|(key, it)| body.field(key, it));
                self.entry(body);
            }
            _ => self.line(&format!("- {}", flow(value, false))),
        }
    }

    /// An empty section is left out.
    pub fn section(&mut self, key: &str, body: Lines) {
        if !body.0.is_empty() {
            self.line(&format!("{key}:"));
            self.nested("  ", &body.0);
        }
    }

    /// A map as an entry of a list.
    pub fn entry(&mut self, body: Lines) {
        let mut indented = Lines::default();
        indented.nested("  ", &body.0);
        self.0 += &indented.0.replacen("  ", "- ", 1);
    }

    pub fn nested(&mut self, indentation: &str, text: &str) {
        for line in text.lines() {
            self.0 += if line.is_empty() { "" } else { indentation };
            self.line(line);
        }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// Characters that YAML takes only as escapes.
fn is_special(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
}

/// A value on one line, for a place inside brackets. With `as_json`, it is valid JSON too.
pub(super) fn flow(value: &Json, as_json: bool) -> String {
    match value {
        Json::String(text) if as_json => {
            let escaped = |c| match is_special(c) {
                true => format!("\\u{:04x}", u32::from(c)),
                false => c.to_string(),
            };
            let quoted = Json::from(text.trim()).to_string();
            quoted.chars().map(escaped).collect()
        }
        Json::String(text) => flow_scalar(text.trim()),
        Json::Array(items) => {
            let items = Vec::from_iter(items.iter().map(|item| flow(item, as_json)));
            format!("[{}]", items.join(", "))
        }
        Json::Object(fields) => {
            let pairs = fields.iter().map(|(key, it)| flow_pair(key, it, as_json));
            format!("{{{}}}", Vec::from_iter(pairs).join(", "))
        }
        _ => value.to_string(),
    }
}

pub(super) fn flow_pair(key: &str, value: &Json, as_json: bool) -> String {
    format!("{}: {}", flow(&key.into(), as_json), flow(value, as_json))
}

fn flow_scalar(text: &str) -> String {
    // A parser may take a `-` before a comma or a bracket for the start of a list.
    if text.contains([',', '[', ']', '{', '}', '?', ':']) || text.ends_with(" -") {
        quote(text)
    } else {
        scalar(text)
    }
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || "./_$(".contains(c))
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(NO_BREAK_SPACE)
        && !text.contains(is_special)
        && !text.eq_ignore_ascii_case("null");
    if is_plain {
        text.to_owned()
    } else {
        quote(text)
    }
}

fn quote(text: &str) -> String {
    if text.contains(['"', '\\']) && !text.contains(is_special) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    // Writing a string into a string cannot fail.
    let quoted = serde_saphyr::to_string(&DoubleQuoted(text)).unwrap_or_default();
    quoted.trim_end().to_owned()
}
