//! Makes a task list of the issues that `--from` names.

use std::collections::HashSet;

use anyhow::{Context, Result};

use crate::error::Problem;
use crate::forge::{Address, Api, Issue, IssueAddress, IssueSelection};
use crate::state::{Files, Project};
use crate::task_list::{Item, TaskList};
use crate::text;

/// Of a label, one night takes this many, and leaves the rest to the next.
const MOST: usize = 20;

const TEXT_BYTES: usize = 20_000;

/// `closed` counts the issues of a label that swarm has taken before.
pub(super) fn read(project: &Project, selections: &[IssueSelection]) -> Result<TaskList> {
    let (git, env) = (&project.git, &project.env);
    let api_of = |named: Option<&Address>| {
        let problem = || {
            Problem::refused("no remote of this repository is on GitHub")
                .hint("give the issue's whole address")
        };
        let own = || Address::chosen_by_gh(git, env, None).ok_or_else(problem);
        Api::new(named.cloned().map_or_else(own, Ok)?, env, git.dir())
    };
    let mut list = TaskList {
        has_ids: true,
        ..TaskList::default()
    };
    for selection in selections {
        match selection {
            IssueSelection::One(repository, number) => {
                let api = api_of(repository.as_ref())?;
                let issue = api
                    .issue(*number)
                    .with_context(|| format!("cannot read issue {number}"))?;
                let is_fit = issue.is_open() && !issue.is_a_pull_request();
                anyhow::ensure!(
                    is_fit,
                    Problem::invalid(format!("{number} is no open issue of {}", api.repository))
                );
                let item = item_of(&api, &issue)?;
                list.open.retain(|it| it.id != item.id);
                list.open.push(item);
            }
            IssueSelection::Label(label) => {
                let (api, taken) = (api_of(None)?, taken_here(project));
                for issue in api.issues_with(label)? {
                    let address = IssueAddress(api.repository.clone(), issue.number);
                    if list.open.len() == MOST {
                        break;
                    } else if taken.contains(&address.mark()) || api.has_pull_for(&address)? {
                        list.closed += 1;
                    } else {
                        list.open.push(item_of(&api, &issue)?);
                    }
                }
            }
        }
    }
    // Every prompt opens with the title, so it holds no word of a stranger's.
    let addresses = list
        .open
        .iter()
        .filter_map(|it| IssueAddress::parse(&it.id));
    let own = Address::chosen_by_gh(git, env, None);
    let names = addresses.map(|it| it.seen_from(own.as_ref().unwrap_or(&it.0)));
    let noun = if list.open.len() == 1 {
        "issue"
    } else {
        "issues"
    };
    list.title = Some(format!("Resolve {noun} {}", text::list(names, 5)));
    Ok(list)
}

/// The marks of the issues in any mission of this repository, past ones too.
fn taken_here(project: &Project) -> HashSet<String> {
    let all = project.files.of_all_missions().into_iter().map(Files);
    let all = all.flat_map(|files| [files.past(), vec![files]].concat());
    let missions = all.filter_map(|files| files.mission().read().ok()?);
    let requirements = missions.flat_map(|it| it.plan.requirements.clone());
    let issues = requirements.filter_map(|it| IssueAddress::of(&it.text));
    issues.map(|it| it.mark()).collect()
}

/// Every line is quoted, so that none can pass for a part of the prompt around it.
fn item_of(api: &Api, issue: &Issue) -> Result<Item> {
    let shown = |it: &str| text::plain(&text::without_html_comments(&it.replace("\r\n", "\n")));
    let mut parts = Vec::from_iter(issue.body.as_deref().map(shown));
    for remark in api.remarks_on(issue)? {
        let author = text::one_line(remark.author(), 100);
        parts.push(format!("{author} has added: {}", shown(remark.text())));
    }
    let whole = parts.join("\n\n");
    let kept = text::ends(whole.trim(), TEXT_BYTES);
    let mut lines = Vec::from_iter(kept.lines().map(|line| format!("> {line}")));
    if kept != whole.trim() {
        lines.push("\nswarm has left out the middle of this issue, for its length. Say in your reply that you have not read all of it.".into());
    }
    Ok(Item {
        id: IssueAddress(api.repository.clone(), issue.number).to_string(),
        title: text::one_line(&issue.title, 200),
        details: lines.join("\n"),
    })
}
