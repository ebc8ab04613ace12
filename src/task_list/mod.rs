//! Reads the task lists of other tools: checklists, as spec-kit and OpenSpec write them, and the
//! JSON of Task Master and ralph.

mod json;
mod markdown;

use std::collections::HashMap;

pub use json::read as from_json;
pub use markdown::read as from_markdown;

const CLOSED: [&str; 6] = [
    "done",
    "completed",
    "closed",
    "cancelled",
    "canceled",
    "deferred",
];

#[derive(Debug, Default, PartialEq)]
pub struct TaskList {
    pub title: Option<String>,
    /// In the list's order. No two have the same id.
    pub open: Vec<Item>,
    /// How many are ticked, or put off.
    pub closed: usize,
    /// Whether the ids are the list's own, and not just the places of its items.
    pub has_ids: bool,
    /// A checklist's whole text, less the items that are ticked.
    pub text: Option<String>,
    /// How much of a checklist's text, headings aside, is neither an item nor indented under one.
    pub percent_prose: usize,
    /// The fields that a JSON list has beside its title and its items.
    pub about: String,
    /// Of a file with several lists: the name of this one, and of the others that have open items.
    pub chosen: Option<(String, Vec<String>)>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Item {
    pub id: String,
    pub title: String,
    /// All else that the list says of it.
    pub details: String,
}

/// Whether `word` says of an item that nobody is to work on it.
fn means_closed(word: &str) -> bool {
    CLOSED.iter().any(|it| it.eq_ignore_ascii_case(word))
}

impl TaskList {
    /// Lists that are numbered anew in each section repeat their ids.
    fn with_distinct_ids(mut self) -> Self {
        let mut seen = HashMap::new();
        for item in &mut self.open {
            let count = seen.entry(item.id.to_lowercase()).or_insert(0);
            *count += 1;
            if *count > 1 {
                item.id += &format!("-{count}");
            }
        }
        self
    }
}
