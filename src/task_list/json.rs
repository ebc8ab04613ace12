//! A list of tasks or stories in JSON.

use serde_json::{Map, Value};

use super::{Item, TaskList, means_closed};

const LISTS: [&str; 5] = ["tasks", "userStories", "stories", "features", "items"];
const TITLES: [&str; 3] = ["title", "name", "description"];
/// Other data has empty arrays too, so only one with such a name is a list with nothing left to do.
const SURE_LISTS: [&str; 2] = ["tasks", "userStories"];

/// `None` if `file` holds no such list. Task Master keeps one list for each tag, of which the first
/// that is `wanted` is read, or else the first that has open items.
pub fn read(file: &Value, wanted: &[&str]) -> Option<TaskList> {
    if let Some(list) = list_in(file) {
        return Some(list);
    }
    let tags = file.as_object()?.iter();
    let mut tags = Vec::from_iter(tags.filter_map(|(name, tag)| Some((name, list_in(tag)?))));
    let place = (wanted.iter())
        .find_map(|wanted| tags.iter().position(|(name, _)| name == wanted))
        .or_else(|| tags.iter().position(|(_, list)| !list.open.is_empty()));
    let (name, mut list) = (!tags.is_empty()).then(|| tags.remove(place.unwrap_or(0)))?;
    let others = tags.iter().filter(|(_, list)| !list.open.is_empty());
    let others = Vec::from_iter(others.map(|(name, _)| name.to_string()));
    list.chosen = (!others.is_empty()).then(|| (name.clone(), others));
    Some(list)
}

fn list_in(value: &Value) -> Option<TaskList> {
    let array = |key: &'static str| Some((key, value[key].as_array()?));
    let arrays = LISTS.into_iter().filter_map(array);
    let mut arrays = arrays.chain(value.as_array().map(|all| ("", all)));
    let (key, entries) = (arrays.find(|(_, entries)| !entries.is_empty()))
        .or_else(|| SURE_LISTS.into_iter().find_map(array))?;
    let entries: Vec<_> = entries
        .iter()
        .map(Value::as_object)
        .collect::<Option<_>>()?;
    let title_key = (TITLES.into_iter().chain(["project"])).find(|key| value[key].is_string());
    let shown = [key, title_key.unwrap_or(key)];
    let mut list = TaskList {
        title: title_key.map(|key| written(&value[key])),
        about: (value.as_object().map(|top| details(top, &shown))).unwrap_or_default(),
        has_ids: entries.iter().all(|it| it.contains_key("id")),
        ..TaskList::default()
    };
    let mut entries = Vec::from_iter(entries.into_iter().zip(1..));
    // ralph works in the order of these numbers. Task Master's priorities are words.
    if entries
        .iter()
        .all(|(it, _)| it.get("priority").is_some_and(Value::is_u64))
    {
        entries.sort_by_key(|(it, _)| it.get("priority").and_then(Value::as_u64));
    }
    for (entry, place) in entries {
        let (key, title) =
            (TITLES.iter()).find_map(|key| Some((*key, entry.get(*key)?.as_str()?)))?;
        if is_closed(entry) {
            list.closed += 1;
            continue;
        }
        list.open.push(Item {
            id: entry.get("id").map_or(format!("#{place}"), written),
            title: title.into(),
            details: details(entry, &["id", key]),
        });
    }
    Some(list.with_distinct_ids())
}

fn is_closed(entry: &Map<String, Value>) -> bool {
    let status = entry
        .get("status")
        .and_then(Value::as_str)
        .unwrap_or_default();
    means_closed(status)
        || ["passes", "done", "completed"]
            .iter()
            .any(|key| entry.get(*key) == Some(&Value::Bool(true)))
}

/// One paragraph for each field that says something, but for those that are `shown` elsewhere.
fn details(entry: &Map<String, Value>, shown: &[&str]) -> String {
    let is_left_out =
        |key: &str| shown.contains(&key) || ["status", "passes", "updatedAt"].contains(&key);
    let fields = entry.iter().filter(|(key, _)| !is_left_out(key));
    let fields = fields.map(|(key, value)| (key, written(value)));
    let fields = fields.filter(|(_, text)| !text.trim().is_empty());
    fields
        .map(|(key, text)| format!("{key}: {text}\n"))
        .collect()
}

fn written(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        Value::Object(entry) => details(entry, &[]),
        Value::Array(items) => {
            let open = items
                .iter()
                .filter(|it| !it.as_object().is_some_and(is_closed));
            let line = |item| format!("\n- {}", written(item).trim_end().replace('\n', "\n  "));
            open.map(line).collect()
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stories_come_by_priority_without_those_that_pass() {
        let story = |id, priority, passes| json!({ "id": id, "title": "T", "priority": priority, "passes": passes, "notes": "", "criteria": ["x"] });
        let stories = [
            story("c", 3, false),
            story("a", 1, true),
            story("b", 2, false),
        ];
        let list = read(
            &json!({ "description": "Labels", "constraints": "No DB", "userStories": stories }),
            &[],
        )
        .unwrap();
        assert_eq!((list.title.unwrap().as_str(), list.closed), ("Labels", 1));
        assert_eq!(
            Vec::from_iter(list.open.iter().map(|it| &it.id)),
            ["b", "c"]
        );
        assert_eq!(list.about, "constraints: No DB\n");
        assert_eq!(list.open[0].details, "priority: 2\ncriteria: \n- x\n");
    }

    #[test]
    fn of_several_tags_the_wanted_one_is_read_without_its_finished_subtasks() {
        let subtasks = json!([{ "title": "old", "status": "done" }, { "title": "new" }]);
        let tag = |id, status| json!({ "tasks": [{ "id": id, "title": "T", "status": status, "subtasks": subtasks }] });
        let file = json!({ "a": tag(1, "done"), "b": tag(2, "pending"), "c": tag(3, "review") });
        let list = read(&file, &["missing", "c"]).unwrap();
        assert_eq!(list.chosen, Some(("c".into(), vec!["b".into()])));
        assert_eq!(list.open[0].details, "subtasks: \n- title: new\n");
        assert_eq!(read(&file, &[]).unwrap().open[0].id, "2");
        for data in [
            json!({ "paths": { "a": [1] } }),
            json!({ "name": "Shop", "items": [] }),
        ] {
            assert_eq!(read(&data, &[]), None);
        }
    }
}
