//! What the keys of a plan file hold, in the form of a draft, with nothing checked.

use serde_json::{Map, Value as Json, json};

use super::draft::{is_default, without_defaults};
use super::form::Form;
use super::pattern::{PathKind, Pattern};
use super::reader::{Reader, unplaced};
use super::requirement::read_requirement;
use super::source::Source;
use super::units;
use super::yaml::{Node, Value, key_name};

const SCOPE: [&str; 4] = ["create", "modify", "read", "never"];

fn no_files(_: &str) -> Option<PathKind> {
    None
}

/// The value of a key of `map`, or of a map that `<<` merges into it.
pub(super) fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    let merged = || map.pair("<<")?.1.items().find_map(|map| field(map, key));
    map.pair(key).map(|(_, value)| value).or_else(merged)
}

/// Every entry under `tasks`, empty ones too.
pub(super) fn tasks(root: &Node) -> Vec<&Node> {
    match root.pair("tasks").map(|(_, tasks)| (tasks, &tasks.value)) {
        Some((_, Value::List(items))) => items.iter().collect(),
        Some((single, _)) => single.items().collect(),
        None => Vec::new(),
    }
}

/// One for each of [`tasks`].
pub(super) fn slugs(root: &Node) -> Vec<String> {
    let slug = |task| Some(field(task, "slug")?.as_text()?.trim().to_owned());
    Vec::from_iter(
        tasks(root)
            .into_iter()
            .map(|task| slug(task).unwrap_or_default()),
    )
}

/// What `map` says under `key`, read as [`super::Plan::parse`] reads it.
pub(super) fn value(source: &Source, map: &Node, key: &str) -> Json {
    let (node, reader) = (field(map, key), &mut Reader::new(source, &no_files));
    let object = |node: &Node, keys: &[&str]| -> Json {
        keys.iter()
            .map(|&key| (key, value(source, node, key)))
            .collect()
    };
    let items = || node.into_iter().flat_map(Node::items);
    match key {
        "tasks" => Json::Null,
        "mission" | "goal" | "notes" => json!(node.and_then(|node| reader.prose(node))),
        "check" => json!(node.and_then(|node| reader.commands(node))),
        "fixes_base" | "new_tests" => json!(node.and_then(|it| reader.parsed(it, units::flag))),
        "needs" | "secrets" => json!(unplaced(reader.names(node, |it| Ok(it.to_owned())))),
        "acceptance" | "questions" => json!(unplaced(reader.list(node, Reader::prose))),
        "requirements" => json!(unplaced(reader.list(node, read_requirement))),
        "scope" => json!(node.map(|node| object(node, &SCOPE))),
        "shared" => Json::from_iter(items().map(|item| match item.as_text() {
            Some(path) => path.trim().into(),
            None => match without_defaults(object(item, &["path", "regenerate"])) {
                both if both.get("regenerate").is_some() => both,
                _ => value(source, item, "path"),
            },
        })),
        _ if SCOPE.contains(&key) => json!(unplaced(reader.list(node, Reader::text))),
        _ => json!(node.and_then(|node| reader.text(node))),
    }
}

/// Whether `had`, the [`value`] of `key`, means what is `wanted`.
pub(super) fn is_same(key: &str, had: &Json, wanted: &Json) -> bool {
    match (had, wanted) {
        (Json::Array(had), Json::Array(wanted)) => {
            let wanted = Vec::from_iter(wanted.iter().filter(|item| !is_default(key, item)));
            had.len() == wanted.len()
                && (had.iter().zip(wanted)).all(|(had, wanted)| is_same_item(key, had, wanted))
        }
        _ => is_default(key, had) && is_default(key, wanted) || is_same_item(key, had, wanted),
    }
}

/// Like [`is_same`], for one item of the list under `key`.
pub(super) fn is_same_item(key: &str, had: &Json, wanted: &Json) -> bool {
    match (had, wanted) {
        (Json::String(had), Json::String(wanted)) => {
            let is_pattern = SCOPE.contains(&key) || matches!(key, "shared" | "path");
            had.replace("\r\n", "\n") == wanted.trim().replace("\r\n", "\n")
                || is_pattern && is_same_pattern(had, wanted)
        }
        (_, Json::Object(fields)) => {
            let mut keys = fields
                .keys()
                .chain(had.as_object().into_iter().flat_map(Map::keys));
            (had.is_object() || had.is_null())
                && keys.all(|key| is_same(key, &had[key], &wanted[key]))
        }
        _ => had == wanted,
    }
}

/// A checked plan shows `./src` as `src/`, if that is a folder.
fn is_same_pattern(had: &str, wanted: &str) -> bool {
    let [Ok(had), Ok(wanted)] = [had, wanted].map(|text| Pattern::parse(text, &no_files)) else {
        return false;
    };
    match (had.forms(), wanted.forms()) {
        ([Form::FileOrFolder(had)], [Form::Folder(wanted)]) => had == wanted,
        (had, wanted) => had == wanted,
    }
}

/// All that a node holds, with its aliases written out.
pub(super) fn data(node: &Node) -> Json {
    data_without(node, &Map::new())
}

/// [`data`] without those keys of a map that `keys` has.
pub(super) fn data_without(node: &Node, keys: &Map<String, Json>) -> Json {
    match &node.value {
        Value::Empty => Json::Null,
        Value::Text { text, .. } => text.trim().into(),
        Value::List(items) => items.iter().map(data).collect(),
        Value::Map(pairs) => {
            let is_left_out = |key: &Node| {
                key.as_text()
                    .is_some_and(|it| keys.contains_key(&key_name(it)))
            };
            let pairs = pairs.iter().filter(|(key, _)| !is_left_out(key));
            pairs
                .map(|(key, value)| json!([data(key), data(value)]))
                .collect()
        }
    }
}
