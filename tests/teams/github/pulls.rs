//! Lists, opens and edits pull requests. An `Err` is the one entry of a failed validation.

use serde_json::{Value, json};

use super::api::{error, ok, parameter, repository_json, select};
use super::issues::common_json;
use super::state::{Change, Item, State, user_json};
use super::{ME, OWNER};
use crate::support::http::{Incoming, Response};

const LONGEST_BODY: usize = 65_536;

fn node_id(pull: &Item) -> String {
    format!("PR_node{}", pull.number)
}

fn label(change: &Change) -> String {
    format!("{}:{}", change.source.owner, change.head)
}

/// A list leaves out `merged`, `mergeable` and the counts of comments.
fn in_brief(state: &State, item: &Item) -> Value {
    let end = |owner: &str, branch: &str, sha: &str| {
        json!({
            "label": format!("{owner}:{branch}"), "ref": branch, "sha": sha,
            "user": user_json(owner), "repo": repository_json(owner),
        })
    };
    let (mut pull, change) = (common_json(state, item), item.change());
    pull["node_id"] = json!(node_id(item));
    pull["draft"] = json!(change.draft);
    pull["head"] = end(change.source.owner, &change.head, &change.head_sha);
    pull["base"] = end(OWNER, &change.base, &change.base_sha);
    pull["merged_at"] = json!(item.closed_at.as_ref().filter(|_| change.merged));
    pull["merge_commit_sha"] = json!(change.merge_sha);
    pull
}

pub fn in_full(state: &State, item: &Item) -> Value {
    let (mut pull, change) = (in_brief(state, item), item.change());
    pull["merged"] = json!(change.merged);
    pull["mergeable"] = json!(item.is_open().then_some(change.merge_sha.is_some()));
    pull["comments"] = json!(item.comments.len());
    pull["review_comments"] = json!(item.review_comments.len());
    pull
}

pub fn list(state: &State, request: &Incoming) -> Vec<Value> {
    // GitHub ignores a head that lacks its owner.
    let head = parameter(request, "head").filter(|head| head.contains(':'));
    let base = parameter(request, "base");
    let fits = |change: &Change| {
        head.iter().all(|it| *it == label(change)) && base.iter().all(|it| *it == change.base)
    };
    let mut items = select(state, request);
    items.retain(|item| item.change.as_ref().is_some_and(fits));
    items.iter().map(|item| in_brief(state, item)).collect()
}

fn bad_field(field: &str, code: &str) -> Value {
    json!({ "resource": "PullRequest", "field": field, "code": code })
}

fn problem(message: &str) -> Value {
    json!({ "resource": "PullRequest", "code": "custom", "message": message })
}

fn body_of(input: &Value) -> Result<Option<&str>, Value> {
    match input["body"].as_str() {
        Some(body) if body.chars().count() > LONGEST_BODY => Err(json!({
            "resource": "Issue", "field": "body", "code": "custom",
            "message": "body is too long (maximum is 65536 characters)",
        })),
        body => Ok(body),
    }
}

/// Checks that the change can be open as this number, and reads its branches afresh.
fn validate(state: &State, number: u64, mut change: Change) -> Result<Change, Value> {
    let base = state.team.branches().remove(&change.base);
    change.base_sha = base.ok_or_else(|| bad_field("base", "invalid"))?;
    let head = change.source.branches().remove(&change.head);
    change.head_sha = head.ok_or_else(|| bad_field("head", "invalid"))?;
    let (
        name,
        Change {
            base,
            base_sha,
            head,
            head_sha,
            ..
        },
    ) = (label(&change), &change);
    // One branch may have several open pull requests, if their bases differ.
    let is_same =
        |(other, it): &(u64, Change)| *other != number && label(it) == name && it.base == *base;
    if state.open_changes().iter().any(is_same) {
        return Err(problem(&format!(
            "A pull request already exists for {name}."
        )));
    }
    if state.team.is_ancestor(head_sha, base_sha) {
        return Err(problem(&format!("No commits between {base} and {head}")));
    }
    state.team.fetch(
        &change.source.dir,
        head_sha,
        &format!("refs/pull/{number}/head"),
    );
    change.merge_sha = state.team.test_merge(base_sha, head_sha);
    Ok(change)
}

pub fn create(state: &mut State, input: &Value) -> Result<Response, Value> {
    let required = |field| {
        let text = input[field].as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| bad_field(field, "missing_field"))
    };
    let (title, head, base) = (required("title")?, required("head")?, required("base")?);
    let body = body_of(input)?.unwrap_or_default();
    let (owner, head) = head.split_once(':').unwrap_or((OWNER, head));
    let source = state
        .repository(owner)
        .ok_or_else(|| bad_field("head", "invalid"))?;
    let change = Change {
        source: source.clone(),
        head: head.into(),
        head_sha: String::new(),
        base: base.into(),
        base_sha: String::new(),
        draft: input["draft"] == true,
        merged: false,
        merge_sha: None,
    };
    let number = state.items.len() as u64 + 1;
    let change = validate(state, number, change)?;
    state.add(ME, title, body).change = Some(change);
    Ok(Response::json(201, &in_full(state, state.item(number))))
}

pub fn update(state: &mut State, number: u64, input: &Value) -> Result<Response, Value> {
    let (body, old) = (body_of(input)?, state.item(number));
    let mut change = old.change().clone();
    let is_open = match input["state"].as_str().unwrap_or(old.state()) {
        "open" if !change.merged => true,
        "closed" => false,
        _ => return Err(bad_field("state", "invalid")),
    };
    let new_base = input["base"].as_str().filter(|base| *base != change.base);
    if let Some(base) = new_base {
        if !old.is_open() {
            return Err(problem(
                "Cannot change the base branch of a closed pull request.",
            ));
        }
        change.base = base.into();
    }
    if new_base.is_some() || (is_open && !old.is_open()) {
        change = validate(state, number, change)?;
    }
    let pull = state.edit(number);
    pull.change = Some(change);
    if let Some(title) = input["title"].as_str() {
        pull.title = title.into();
    }
    if let Some(body) = body {
        pull.body = body.into();
    }
    if is_open {
        pull.closed_at = None;
    } else {
        pull.close();
    }
    Ok(ok(in_full(state, state.item(number))))
}

/// Only GraphQL turns a draft on or off. It reports its errors with status 200.
pub fn mutate(state: &mut State, input: &Value) -> Response {
    let query = input["query"].as_str().unwrap_or_default();
    let mutations = [
        ("convertPullRequestToDraft", true),
        ("markPullRequestReadyForReview", false),
    ];
    let Some((name, draft)) = mutations.into_iter().find(|it| query.contains(it.0)) else {
        return error(404, "Not Found");
    };
    let failure = |kind: &str, message: &str| {
        ok(json!({ "data": { name: null }, "errors": [{ "type": kind, "message": message }] }))
    };
    let id = input["variables"]["id"].as_str().unwrap_or_default();
    match state
        .items
        .iter()
        .find(|it| it.change.is_some() && node_id(it) == id)
    {
        None => failure(
            "NOT_FOUND",
            &format!("Could not resolve to a node with the global id of '{id}'"),
        ),
        Some(pull) if !pull.is_open() => failure("UNPROCESSABLE", "Pull request is closed"),
        Some(&Item { number, .. }) => {
            state.edit(number).change_mut().draft = draft;
            ok(json!({ "data": { name: { "pullRequest": { "id": id, "isDraft": draft } } } }))
        }
    }
}
