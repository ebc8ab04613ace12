//! A change to a plan file that keeps all else as the user wrote it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::document::Document;
use super::draft::{SharedDraft, TaskDraft, is_default, task_list, without_defaults};
use super::keys;
use super::layout::Step;
use super::source::Source;
use super::task::Requirement;
use super::written::{self, field, is_same, is_same_item};
use super::yaml::{Node, Value};
use crate::error::Problem;

const TASKS: Step = Step::Key("tasks");

/// What is `None` stays as the file has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanEdit {
    /// Each replaces the task of its slug, which keeps its `attempts`, and its `new_tests`, `agent`
    /// and `model` where the draft has none. Any other is added: in the place of the first task
    /// that is removed, or else at the end.
    pub tasks: Vec<TaskDraft>,
    /// Slugs. The `needs` of other tasks stay as they are.
    pub remove: Vec<String>,
    pub questions: Option<Vec<String>>,
    pub secrets: Option<Vec<String>>,
    pub shared: Option<Vec<SharedDraft>>,
    pub notes: Option<String>,
    /// With `None`, the tasks that are added take over the requirements of those that are removed.
    pub requirements: Option<Vec<Requirement>>,
}

impl PlanEdit {
    /// The text of the changed file. Only the keys whose values differ are written, so a second
    /// call changes nothing. No comment is lost. The result has yet to be checked as a plan.
    pub fn apply(&self, source: &Source) -> Result<String, Problem> {
        let before = Document::read(source)?;
        let mut after = Document::read(source)?;
        let edit = Self {
            requirements: (self.requirements.clone()).or_else(|| self.passed_on(&before)),
            ..self.clone()
        };
        if edit.change(&mut after).is_some() && edit.is_done(&before, &after) {
            return Ok(after.source.text);
        }
        let cause = format!(
            "cannot change {} as it is laid out, without changing more than was meant",
            source.name
        );
        let mut fix = "If the change touches what has an anchor (`&name`), write out its aliases \
            (`*name`) first. Or make the change yourself."
            .to_owned();
        if !self.remove.is_empty() {
            fix += &format!(" Remove: {}.", self.remove.join(", "));
        }
        if !self.tasks.is_empty() {
            fix += &format!(
                " The list under `tasks:` is to hold:\n{}",
                task_list(&self.tasks)
            );
        }
        Err(Problem::invalid(cause).hint(fix))
    }

    /// The file's requirements, with the tasks that are added in place of those that are removed.
    fn passed_on(&self, document: &Document) -> Option<Vec<Requirement>> {
        let slugs = written::slugs(&document.root);
        let added = self.tasks.iter().map(|task| &task.slug);
        let added = Vec::from_iter(added.filter(|slug| !slugs.contains(slug)).cloned());
        let had = written::value(&document.source, &document.root, "requirements");
        let mut all: Vec<Requirement> = serde_json::from_value(had).ok()?;
        for Requirement { tasks, .. } in &mut all {
            if !added.is_empty() && tasks.iter().any(|slug| self.removes(slug)) {
                tasks.retain(|slug| !self.removes(slug) && !added.contains(slug));
                tasks.extend(added.iter().cloned());
            }
        }
        Some(all)
    }

    fn change(&self, document: &mut Document) -> Option<()> {
        let order = Vec::from_iter(keys::PLAN.iter().map(|key| key.name));
        for (key, value) in self.top_level() {
            set(document, &[], &order, &key, &value)?;
        }
        let slugs = written::slugs(&document.root);
        let first_removed = slugs.iter().position(|slug| self.removes(slug));
        let mut place = first_removed.map_or(slugs.len(), |index| index + 1);
        for task in &self.tasks {
            let slugs = written::slugs(&document.root);
            match slugs.iter().position(|slug| slug == task.slug.trim()) {
                Some(index) => {
                    let wanted = self.wanted(document, task, index)?;
                    set_all(document, &[TASKS, Step::Item(index)], &wanted)?;
                }
                None if slugs.is_empty() => {
                    set(document, &[], &order, "tasks", &json!([task.written()]))?;
                    place += 1;
                }
                None => {
                    list_at(document, &[TASKS])?;
                    document.insert(&[TASKS], place, None, &task.written())?;
                    place += 1;
                }
            }
        }
        let slugs = written::slugs(&document.root);
        for (index, slug) in slugs.iter().enumerate().rev() {
            if self.removes(slug) {
                list_at(document, &[TASKS])?;
                let remark = format!("# (The task {slug} was here.)");
                document.remove(&[TASKS], Step::Item(index), Some(&remark))?;
            }
        }
        Some(())
    }

    fn removes(&self, slug: &str) -> bool {
        self.remove.iter().any(|it| it == slug) && self.draft(slug).is_none()
    }

    fn draft(&self, slug: &str) -> Option<&TaskDraft> {
        self.tasks.iter().find(|task| task.slug.trim() == slug)
    }

    fn top_level(&self) -> Map<String, Json> {
        let shared =
            (self.shared.as_ref()).map(|all| Vec::from_iter(all.iter().map(SharedDraft::written)));
        let all = [
            ("questions", json!(self.questions)),
            ("secrets", json!(self.secrets)),
            ("shared", json!(shared)),
            ("notes", json!(self.notes)),
            ("requirements", json!(self.requirements)),
        ];
        let given = all.into_iter().filter(|(_, value)| !value.is_null());
        given.map(|(key, value)| (key.into(), value)).collect()
    }

    /// The keys that the task at `index` is to have.
    fn wanted(&self, document: &Document, draft: &TaskDraft, index: usize) -> Option<Json> {
        let (source, tasks) = (&document.source, written::tasks(&document.root));
        let node = tasks.get(index)?;
        let value = |node, key| written::value(source, node, key);
        // Every task needs the one that fixes the base, whether or not the file says so.
        let is_fixer = |slug: &String| match self.draft(slug) {
            Some(task) => task.fixes_base,
            None => (tasks.iter())
                .any(|task| value(task, "slug") == **slug && value(task, "fixes_base") == true),
        };
        // The order of needs means nothing, so the file's stays.
        let had: Vec<String> = serde_json::from_value(value(node, "needs")).ok()?;
        let stays =
            |slug: &&String| draft.needs.contains(slug) || is_fixer(slug) && !self.removes(slug);
        let is_new = |slug: &&String| !had.contains(slug) && !is_fixer(slug);
        let needs = had
            .iter()
            .filter(stays)
            .chain(draft.needs.iter().filter(is_new));
        let mut wanted = draft.fields();
        wanted["needs"] = json!(Vec::from_iter(needs));
        // A single attempt names the task's agent and model in place of these keys.
        let attempts = field(node, "attempts").filter(|it| it.items().count() == 1);
        let is_count = |it: &Node| it.as_text().is_some_and(|text| text.parse::<u8>().is_ok());
        let has_one_attempt = attempts.is_some_and(|it| !is_count(it));
        wanted
            .as_object_mut()?
            .retain(|key, value| match key.as_str() {
                "agent" | "model" => !value.is_null() && !has_one_attempt,
                "new_tests" => !value.is_null(),
                _ => true,
            });
        Some(wanted)
    }

    /// Whether the text that was written reads as this change and as no other.
    fn is_done(&self, before: &Document, after: &Document) -> bool {
        let has_changed = |old: Option<&Node>, new: &Node, wanted: &Map<String, Json>| {
            let rest = |node| written::data_without(node, wanted);
            let is_set = |(key, value): (&String, &Json)| {
                is_same(key, &written::value(&after.source, new, key), value)
            };
            wanted.iter().all(is_set) && old.is_none_or(|old| rest(old) == rest(new))
        };
        let mut top_level = self.top_level();
        top_level.insert("tasks".into(), Json::Null);
        let [old, new] = [before, after].map(|it| {
            Vec::from_iter(
                written::slugs(&it.root)
                    .into_iter()
                    .zip(written::tasks(&it.root)),
            )
        });
        let find = |slug: &String| old.iter().find(|it| it.0 == *slug).map(|it| it.1);
        let is_right = |(index, (slug, node)): (usize, &(String, &Node))| match self.draft(slug) {
            Some(draft) => (self.wanted(after, draft, index)).is_some_and(|it| {
                it.as_object()
                    .is_some_and(|it| has_changed(find(slug), node, it))
            }),
            None => find(slug).is_some_and(|old| written::data(old) == written::data(node)),
        };
        let kept = old
            .iter()
            .map(|it| it.0.as_str())
            .filter(|slug| !self.removes(slug));
        let mut expected = kept.chain(self.tasks.iter().map(|task| task.slug.trim()));
        has_changed(Some(&before.root), &after.root, &top_level)
            && new.iter().enumerate().all(is_right)
            && expected.all(|slug| new.iter().any(|it| it.0 == slug))
            && !new.iter().any(|it| self.removes(&it.0))
    }
}

/// The number of items, if there is a list at `path` whose items can be changed one by one.
fn list_at(document: &Document, path: &[Step]) -> Option<usize> {
    let list = document.layout().collection(path)?;
    (matches!(list.node.value, Value::List(_)) && list.node.alias.is_none())
        .then_some(list.entries.len())
}

fn set_all(document: &mut Document, path: &[Step], wanted: &Json) -> Option<()> {
    let wanted = wanted.as_object()?;
    let order = Vec::from_iter(wanted.keys().map(String::as_str));
    // Keys are removed last, so that the map is never empty.
    let (absent, present): (Vec<_>, Vec<_>) = wanted.iter().partition(|it| is_default(it.0, it.1));
    (present.into_iter().chain(absent)).try_for_each(|it| set(document, path, &order, it.0, it.1))
}

/// Gives a key of the map at `path` its value. A new key follows those that precede it in `order`.
fn set(
    document: &mut Document,
    path: &[Step],
    order: &[&str],
    key: &str,
    wanted: &Json,
) -> Option<()> {
    let map = document.layout().collection(path)?;
    let had = written::value(&document.source, map.node, key);
    if is_same(key, &had, wanted) {
        return Some(());
    }
    let whole = without_defaults(wanted.clone());
    let Some(own) = map
        .position(Step::Key(key))
        .and_then(|at| map.entries.get(at))
    else {
        let earlier = order.iter().take_while(|&&other| other != key);
        let last = earlier
            .filter_map(|other| map.position(Step::Key(other)))
            .max();
        let index = last.map_or(map.entries.len(), |last| last + 1);
        return document.insert(path, index, Some(key), &whole);
    };
    let inside = [path, &[Step::Key(key)]].concat();
    let is_own_map = matches!(own.value.value, Value::Map(_)) && own.value.alias.is_none();
    match (had.as_array(), wanted.as_array()) {
        // Without the key, the value that `<<` merges in would count.
        _ if is_default(key, wanted) && map.node.pair("<<").is_none() => {
            document.remove(path, Step::Key(key), None)
        }
        _ if wanted.is_object() && is_own_map => set_all(document, &inside, wanted),
        (Some(had), Some(wanted))
            if !had.is_empty()
                && !wanted.is_empty()
                && list_at(document, &inside) == Some(had.len()) =>
        {
            set_items(document, &inside, key, had, wanted)
        }
        _ => document.replace(path, key, &whole),
    }
}

/// Adds and removes items, so that those which stay keep their quotes and comments.
fn set_items(
    document: &mut Document,
    path: &[Step],
    key: &str,
    had: &[Json],
    wanted: &[Json],
) -> Option<()> {
    let (mut had, mut index, mut gone) = (had, 0, Vec::new());
    for item in wanted {
        match had.iter().position(|old| is_same_item(key, old, item)) {
            Some(skipped) => {
                gone.extend(index..index + skipped);
                had = had.get(skipped + 1..)?;
                index += skipped;
            }
            None => {
                // It goes below the item that it replaces, and so below the comments on that.
                let is_wanted = |old| wanted.iter().any(|new| is_same_item(key, old, new));
                if let Some((_, rest)) = had.split_first().filter(|(old, _)| !is_wanted(old)) {
                    gone.push(index);
                    (had, index) = (rest, index + 1);
                }
                document.insert(path, index, None, item)?;
            }
        }
        index += 1;
    }
    gone.extend(index..index + had.len());
    (gone.into_iter().rev()).try_for_each(|index| document.remove(path, Step::Item(index), None))
}
