//! Turns the planner's answer into an edit of the plan file, which may have changed meanwhile.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Value as Json, json};

use super::document::Document;
use super::draft::{Proposal, SharedDraft, TaskDraft};
use super::edit::PlanEdit;
use super::source::Source;
use super::written::{self, is_same, is_same_item};
use super::yaml::Node;

/// What a proposal does to a plan file.
#[derive(Debug, Default, PartialEq)]
pub struct Revised {
    pub edit: PlanEdit,
    /// Slugs, like `changed`.
    pub added: Vec<String>,
    pub changed: Vec<String>,
    /// The tasks and keys in which an edit of the user's stands against the proposal.
    pub overruled: Vec<String>,
}

impl Source {
    /// The mission of a plan that may not be valid. It is an error if the text is not YAML.
    pub fn mission(&self) -> Result<String> {
        let mission = written::value(self, &Document::read(self)?.root, "mission");
        Ok(mission.as_str().unwrap_or_default().into())
    }
}

impl Proposal {
    /// The planner has `seen` one text of the file, which holds another `now`. What differs between
    /// the two is kept.
    pub fn revise(&self, seen: &Source, now: &Source) -> Result<Revised> {
        let (seen, now) = (Document::read(seen)?, Document::read(now)?);
        let slugs = self.slugs(&seen)?;
        let mut revised = Revised::default();
        for task in &self.tasks {
            revised.take_task(task, &seen, &now)?;
        }
        for slug in written::slugs(&seen.root) {
            let [was, is] = [&seen, &now].map(|it| find(it, &slug).map(written::data));
            if !slugs.contains(slug.as_str()) && is.is_some() {
                match was == is {
                    true => revised.edit.remove.push(slug),
                    false => revised.overruled.push(slug),
                }
            }
        }
        self.take_top_level(&mut revised, &seen, &now)?;
        Ok(revised)
    }

    /// All that are to be in the plan.
    fn slugs(&self, seen: &Document) -> Result<BTreeSet<&str>> {
        let mut slugs = BTreeSet::new();
        for slug in self.tasks.iter().map(|task| task.slug.trim()) {
            ensure!(slugs.insert(slug), "two tasks have the slug `{slug}`");
        }
        for slug in self.unchanged.iter().map(|slug| slug.trim()) {
            if slugs.insert(slug) && find(seen, slug).is_none() {
                bail!("`unchanged` names `{slug}`, but the plan has no such task");
            }
        }
        ensure!(
            !slugs.is_empty(),
            "it has no task under `tasks` or `unchanged`"
        );
        Ok(slugs)
    }

    fn take_top_level(&self, revised: &mut Revised, seen: &Document, now: &Document) -> Result<()> {
        let value = |it: &Document, key| written::value(&it.source, &it.root, key);
        let mut take = |key, proposed: Json| {
            let (was, is) = (value(seen, key), value(now, key));
            let mut is_overruled = false;
            let merged = merge(key, [&was, &proposed, &is], &mut is_overruled);
            revised.overruled.extend(is_overruled.then(|| key.into()));
            merged
        };
        let edit = &mut revised.edit;
        if let Some(questions) = &self.questions {
            edit.questions = serde_json::from_value(take("questions", json!(questions)))?;
        }
        if !self.context.trim().is_empty() {
            edit.notes = serde_json::from_value(take("notes", json!(self.context)))?;
        }
        if !self.requirements.is_empty() {
            let merged = take("requirements", json!(self.requirements));
            edit.requirements = serde_json::from_value(merged)?;
        }
        // These two lists only grow, so an answer that does not repeat an entry costs nothing.
        let extended = |key, new: Json| {
            let (was, is) = (value(seen, key), value(now, key));
            let is_new = |item: &&Json| !has(key, &was, item) && !has(key, &is, item);
            let new = Vec::from_iter(items(&new).iter().filter(is_new).cloned());
            (!new.is_empty()).then(|| [items(&is), &new].concat())
        };
        edit.secrets = serde_json::from_value(json!(extended("secrets", json!(self.secrets))))?;
        let shared = self.shared.iter().map(SharedDraft::written).collect();
        let in_full = |entry: Json| match entry.is_object() {
            true => entry,
            false => json!({ "path": entry }),
        };
        let shared =
            extended("shared", shared).map(|all| Json::from_iter(all.into_iter().map(in_full)));
        edit.shared = serde_json::from_value(json!(shared))?;
        Ok(())
    }
}

impl Revised {
    fn take_task(&mut self, task: &TaskDraft, seen: &Document, now: &Document) -> Result<()> {
        let slug = task.slug.trim().to_owned();
        let mut proposed = task.fields();
        if let Some(fields) = proposed.as_object_mut() {
            fields.retain(|key, value| !value.is_null() || key == "check");
        }
        let values = |document: &Document| {
            let node = find(document, &slug)?;
            let keys = proposed.as_object()?.keys();
            Some(Json::from_iter(keys.map(|key| {
                (key, written::value(&document.source, node, key))
            })))
        };
        let mut is_overruled = false;
        match (values(seen), values(now)) {
            (None, None) => {
                self.edit.tasks.push(task.clone());
                self.added.push(slug.clone());
            }
            (Some(was), Some(is)) => {
                let merged = merge("", [&was, &proposed, &is], &mut is_overruled);
                let alone = PlanEdit {
                    tasks: vec![TaskDraft::from_answer(merged)?],
                    ..PlanEdit::default()
                };
                if alone.apply(&now.source).ok().as_ref() != Some(&now.source.text) {
                    self.edit.tasks.extend(alone.tasks);
                    self.changed.push(slug.clone());
                }
            }
            // The user has removed the task, or added one of this name.
            (Some(other), None) | (None, Some(other)) => {
                is_overruled = !is_same("", &other, &proposed)
            }
        }
        self.overruled.extend(is_overruled.then_some(slug));
        Ok(())
    }
}

fn find<'a>(document: &'a Document, slug: &str) -> Option<&'a Node> {
    let index = written::slugs(&document.root)
        .iter()
        .position(|it| it == slug)?;
    written::tasks(&document.root).get(index).copied()
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has(key: &str, list: &Json, item: &Json) -> bool {
    items(list).iter().any(|had| is_same_item(key, had, item))
}

/// Whether both lists lack an item that `was` there, and they differ in what is new. Nothing tells
/// which of the new items takes its place, so the whole list then counts as one value.
fn rewrite_one_item(key: &str, [was, proposed, is]: [&Json; 3]) -> bool {
    let is_in_proposed = |had: &Json| items(proposed).iter().any(|it| is_same_item(key, had, it));
    let is_gone = |item: &Json| !is_in_proposed(item) && !has(key, is, item);
    let is_planners = |item: &Json| !has(key, was, item) && !has(key, is, item);
    let is_users = |item: &Json| !has(key, was, item) && !is_in_proposed(item);
    items(was).iter().any(is_gone)
        && (items(proposed).iter().any(is_planners) || items(is).iter().any(is_users))
}

/// Both changes to what `was` under `key`. Where they clash, what the file `is` now wins.
fn merge(key: &str, [was, proposed, is]: [&Json; 3], is_overruled: &mut bool) -> Json {
    match proposed {
        _ if is_same(key, was, proposed) || is_same(key, is, proposed) => is.clone(),
        _ if was == is => proposed.clone(),
        Json::Object(fields) => Json::from_iter(fields.iter().map(|(key, proposed)| {
            (
                key,
                merge(key, [&was[key], proposed, &is[key]], is_overruled),
            )
        })),
        Json::Array(all) if !rewrite_one_item(key, [was, proposed, is]) => {
            let kept = all
                .iter()
                .filter(|item| has(key, is, item) || !has(key, was, item));
            let is_users = |item: &&Json| !has(key, was, item) && !has(key, proposed, item);
            kept.chain(items(is).iter().filter(is_users))
                .cloned()
                .collect()
        }
        _ => {
            *is_overruled = true;
            is.clone()
        }
    }
}
