//! What a mission asks for, and which of those things no task sees to.

use super::keys;
use super::reader::{Reader, unplaced};
use super::task::{Plan, Requirement};
use super::yaml::{Node, Value};
use crate::text;

pub(super) fn read_requirement(reader: &mut Reader, node: &Node) -> Option<Requirement> {
    let is_sentence = match &node.value {
        Value::Map(pairs) => pairs.len() == 1 && node.pair("text").is_none(),
        _ => true,
    };
    if is_sentence {
        let (text, tasks) = (reader.prose(node)?, Vec::new());
        return Some(Requirement { text, tasks });
    }
    let fields = reader.fields(node, "a requirement", keys::REQUIREMENT);
    Some(Requirement {
        tasks: unplaced(reader.names(fields.get("tasks"), |slug| Ok(slug.to_owned()))),
        text: reader.prose(fields.get("text")?)?,
    })
}

impl Plan {
    /// A line for each requirement that has no task, or that names one which the plan lacks.
    pub fn unmet_requirements(&self) -> Vec<String> {
        let describe = |Requirement { text, tasks }: &Requirement| {
            let unknown = text::list(tasks.iter().filter(|slug| self.find(slug).is_err()), 5);
            let text = text::one_line(text, 300);
            match (tasks.is_empty(), unknown.is_empty()) {
                (true, _) => Some(format!("no task sees to \"{text}\"")),
                (_, false) => Some(format!(
                    "\"{text}\" is left to {unknown}, which the plan lacks"
                )),
                _ => None,
            }
        };
        self.requirements.iter().filter_map(describe).collect()
    }
}
