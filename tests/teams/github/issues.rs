//! The answers about issues, among which GitHub counts pull requests.

use serde_json::{Value, json};

use super::OWNER;
use super::api::{parameter, repository_json, select};
use super::state::{Item, State, user_json};
use crate::support::http::Incoming;

/// Gives the fields that issues and pull requests share.
pub fn common_json(state: &State, item: &Item) -> Value {
    json!({
        "number": item.number,
        "html_url": item.url(),
        "state": item.state(),
        "title": item.title,
        "body": (!item.body.is_empty()).then_some(&item.body),
        "user": user_json(&item.author),
        "author_association": state.association(&item.author),
        "labels": Vec::from_iter(item.labels.iter().map(|name| json!({ "name": name }))),
        "created_at": item.created_at,
        "updated_at": item.updated_at,
        "closed_at": item.closed_at,
    })
}

pub fn to_json(state: &State, item: &Item) -> Value {
    let mut issue = common_json(state, item);
    issue["comments"] = json!(item.comments.len());
    if let Some(change) = &item.change {
        let merged_at = item.closed_at.as_ref().filter(|_| change.merged);
        issue["draft"] = json!(change.draft);
        issue["pull_request"] = json!({ "html_url": item.url(), "merged_at": merged_at });
    }
    issue
}

pub fn list(state: &State, request: &Incoming) -> Vec<Value> {
    let labels = parameter(request, "labels").unwrap_or_default();
    let mut items = select(state, request);
    for wanted in labels.split_terminator(',') {
        items.retain(|item| item.labels.iter().any(|it| it.eq_ignore_ascii_case(wanted)));
    }
    items.iter().map(|item| to_json(state, item)).collect()
}

pub fn timeline(state: &State, item: &Item) -> Vec<Value> {
    let event = |source: &Item| {
        let mut issue = to_json(state, source);
        issue["repository"] = repository_json(OWNER);
        json!({
            "event": "cross-referenced",
            "actor": user_json(&source.author),
            "created_at": source.created_at,
            "updated_at": source.created_at,
            "source": { "type": "issue", "issue": issue },
        })
    };
    let names_it = |it: &&Item| it.number != item.number && !item.mentions(&it.body).is_empty();
    state.items.iter().filter(names_it).map(event).collect()
}
