//! The routes, and what their answers share: errors, parameters and pages.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::state::{Item, State, user_json};
use super::{HOST, MAIN, ME, OWNER, checks, issues, pulls};
use crate::support::http::{Incoming, Response};

/// Pages are tiny, so that every test exercises paging.
const PAGE: usize = 2;
const DOCUMENTATION: &str = "https://docs.github.com/rest";

pub fn answer(state: &mut State, request: &Incoming) -> Response {
    state.notice_pushes();
    route(state, request).unwrap_or_else(|| error(404, "Not Found"))
}

fn route(state: &mut State, request: &Incoming) -> Option<Response> {
    let path = percent_decode_str(&request.path).decode_utf8_lossy();
    let parts: Vec<_> = path.split('/').skip(1).collect();
    let input = match serde_json::from_slice(&request.body) {
        Ok(input) => input,
        Err(_) if request.body.is_empty() => Value::Null,
        Err(_) => return Some(error(400, "Problems parsing JSON")),
    };
    let method = request.method.as_str();
    let rest = match (method, parts.as_slice()) {
        ("GET", ["user"]) => return Some(ok(user_json(ME))),
        ("POST", ["graphql"]) => return Some(pulls::mutate(state, &input)),
        ("GET", ["repos", owner, "app"]) => return repository(state, owner).map(ok),
        (_, ["repos", OWNER, "app", rest @ ..]) => rest,
        _ => return None,
    };
    let item = |number: &str| {
        state
            .items
            .iter()
            .find(|it| it.number.to_string() == number)
    };
    let pull = |number| item(number).filter(|it| it.change.is_some());
    Some(match (method, rest) {
        ("GET", ["pulls"]) => page(request, &pulls::list(state, request)),
        ("POST", ["pulls"]) => pulls::create(state, &input).unwrap_or_else(invalid),
        ("GET", ["pulls", n]) => ok(pulls::in_full(state, pull(n)?)),
        ("PATCH", ["pulls", n]) => {
            let number = pull(n)?.number;
            pulls::update(state, number, &input).unwrap_or_else(invalid)
        }
        ("GET", ["pulls", n, "reviews"]) => page(request, &pull(n)?.reviews),
        ("GET", ["pulls", n, "comments"]) => page(request, &pull(n)?.review_comments),
        ("GET", ["issues"]) => page(request, &issues::list(state, request)),
        ("GET", ["issues", n]) => ok(issues::to_json(state, item(n)?)),
        ("GET", ["issues", n, "comments"]) => page(request, &item(n)?.comments),
        ("GET", ["issues", n, "timeline"]) => page(request, &issues::timeline(state, item(n)?)),
        ("GET", ["collaborators", login, "permission"]) => permission(state, login),
        ("GET", ["commits", name @ .., "check-runs"]) => {
            checks::runs(state, request, &name.join("/"))?
        }
        ("GET", ["commits", name @ .., "status"]) => {
            checks::status(state, request, &name.join("/"))?
        }
        ("GET", ["actions", "jobs", id, "logs"]) => checks::redirect(state, id)?,
        _ => return None,
    })
}

pub fn repository_json(owner: &str) -> Value {
    json!({
        "name": "app",
        "full_name": format!("{owner}/app"),
        "owner": user_json(owner),
        "html_url": format!("http://{HOST}/{owner}/app"),
        "private": false,
        "fork": owner != OWNER,
        "default_branch": MAIN,
    })
}

fn repository(state: &State, owner: &str) -> Option<Value> {
    let mut found = repository_json(state.repository(owner)?.owner);
    let admin = owner == ME || state.role(ME) == Some("admin");
    found["permissions"] =
        json!({ "admin": admin, "push": admin || state.can_push(ME), "pull": true });
    if owner != OWNER {
        found["parent"] = repository_json(OWNER);
    }
    Some(found)
}

fn permission(state: &State, login: &str) -> Response {
    if !state.can_push(ME) {
        return error(
            403,
            "Must have push access to view collaborator permission.",
        );
    }
    if !state.roles.contains_key(login) {
        return error(404, &format!("{login} is not a user"));
    }
    let role = state.role(login).unwrap_or("read");
    let permission = match role {
        "maintain" => "write",
        "triage" => "read",
        other => other,
    };
    ok(json!({ "permission": permission, "role_name": role, "user": user_json(login) }))
}

pub fn ok(body: Value) -> Response {
    Response::json(200, &body)
}

pub fn error(status: u16, message: &str) -> Response {
    Response::json(
        status,
        &json!({ "message": message, "documentation_url": DOCUMENTATION }),
    )
}

fn invalid(problem: Value) -> Response {
    let body = json!({
        "message": "Validation Failed", "errors": [problem], "documentation_url": DOCUMENTATION,
    });
    Response::json(422, &body)
}

pub fn parameter(request: &Incoming, name: &str) -> Option<String> {
    let mut pairs = request.query.split('&').filter_map(|it| it.split_once('='));
    let value = pairs.rfind(|pair| pair.0 == name)?.1.replace('+', " ");
    Some(percent_decode_str(&value).decode_utf8_lossy().into())
}

/// Applies `state`, `sort` and `direction`. By default the newest open item comes first.
pub fn select<'a>(state: &'a State, request: &Incoming) -> Vec<&'a Item> {
    let wanted = parameter(request, "state").unwrap_or("open".into());
    let mut items = Vec::from_iter(&state.items);
    items.retain(|item| wanted == "all" || wanted == item.state());
    match parameter(request, "sort").as_deref() {
        Some("updated") => items.sort_by_key(|item| &item.updated_at),
        Some("comments") => items.sort_by_key(|item| item.comments.len()),
        _ => {}
    }
    if parameter(request, "direction").as_deref() != Some("asc") {
        items.reverse();
    }
    items
}

fn page(request: &Incoming, all: &[Value]) -> Response {
    page_within(request, all, |part| json!(part))
}

/// Answers with the page that was asked for, inside whatever `wrap` puts around it.
pub fn page_within(
    request: &Incoming,
    all: &[Value],
    wrap: impl Fn(&[Value]) -> Value,
) -> Response {
    let number = |name| {
        parameter(request, name)?
            .parse()
            .ok()
            .filter(|&it: &usize| it > 0)
    };
    let size = number("per_page").unwrap_or(PAGE).min(PAGE);
    let (page, last) = (number("page").unwrap_or(1), all.len().div_ceil(size));
    let mut response = ok(wrap(all.chunks(size).nth(page - 1).unwrap_or_default()));
    let kept = request
        .query
        .split('&')
        .filter(|it| !it.is_empty() && !it.starts_with("page="));
    let query: String = kept.flat_map(|pair| [pair, "&"]).collect();
    let address = format!("http://api.{HOST}{}?{query}", request.path);
    let links: Vec<_> = [
        (page > 1, page - 1, "prev"),
        (page < last, page + 1, "next"),
        (page < last, last, "last"),
        (page > 1, 1, "first"),
    ]
    .iter()
    .filter(|(applies, ..)| *applies)
    .map(|(_, page, name)| format!("<{address}page={page}>; rel=\"{name}\""))
    .collect();
    if !links.is_empty() {
        response.headers.push(("link".into(), links.join(", ")));
    }
    response
}
