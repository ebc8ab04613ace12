//! Opens a pull request, and keeps its description, its base and its state as a draft true.

use std::path::Path;

use anyhow::Result;

use super::Round;
use crate::forge::{IssueAddress, NewPull};
use crate::git::{Oid, Repo};
use crate::plan::{Requirement, Slug};
use crate::state::{Pull, Snapshot};
use crate::store::digest;
use crate::text;

/// swarm rewrites only what stands between these.
const START: &str = "<!-- swarm -->";
const END: &str = "<!-- /swarm -->";

/// GitHub takes 65,536 characters in all.
const REPORT_BYTES: usize = 45_000;
const TEMPLATE_BYTES: usize = 12_000;

/// A heading with one of these words asks what the change is.
const ASKS_WHAT: [&str; 6] = [
    "summary",
    "description",
    "what",
    "change",
    "overview",
    "purpose",
];

impl Round<'_, '_> {
    pub(super) fn present(&mut self, pull: &mut Pull) -> Result<()> {
        let (project, api, remotes) = (self.queue.project, &self.forge.api, &self.forge.remotes);
        let Some(version) = pull.pushed().cloned() else {
            return Ok(());
        };
        let below = self
            .pulls()
            .iter()
            .find(|it| Some(&it.branch) == pull.below.as_ref());
        // The base must be a branch of the repository itself, so from a fork the stack is only in the commits.
        let base = below
            .filter(|_| !remotes.is_from_a_fork())
            .map_or(&remotes.branch, |it| &it.branch)
            .clone();
        let snapshot = Snapshot::read(project)?;
        let is_held = (pull.slugs.iter()).any(|slug| {
            snapshot
                .task(slug)
                .is_some_and(|it| !it.warnings().is_empty())
        });
        let mut parts = Vec::from_iter(
            below.map(|it| format!("This builds on {}. Merge that first.", it.name())),
        );
        parts.extend(self.issues(pull));
        let described = digest(format!("{:?} {base} {is_held} {parts:?}", version.steps))?;
        if pull.opened.is_some() && pull.described == described {
            return Ok(());
        }
        parts.push(text::head(&(self.describe)(project, &pull.slugs)?, REPORT_BYTES).into());
        let part = format!("{START}\n{}\n{END}", parts.join("\n\n"));

        let head = self.head_name(pull);
        let known = match pull.number() {
            Some(number) => Some(api.pull(number)?),
            None => api.pull_from(&head)?,
        };
        match known {
            Some(remote) => {
                pull.take_in(&remote);
                if !remote.is_open() {
                    return Ok(());
                }
                // A base that a reviewer has chosen stays, unless it is in a stack that has changed.
                let is_to_move = pull.base != base && self.is_own_base(&remote.base.branch);
                api.edit_pull(
                    &remote,
                    if is_to_move {
                        &base
                    } else {
                        &remote.base.branch
                    },
                    &with_part(remote.body.as_deref().unwrap_or_default(), &part),
                )?;
                // Until the work changes its standing, that is the reviewers' to decide.
                if is_held != pull.is_held {
                    api.set_draft(&remote, is_held)?;
                    pull.is_draft = is_held;
                }
            }
            None => {
                let subject = project.repo.message_of(version.made())?;
                let title = if pull.is_for_the_mission {
                    snapshot.mission.plan.title()
                } else {
                    &subject
                };
                let is_sibling =
                    remotes.is_from_a_fork() && remotes.source.owner == remotes.target.owner;
                pull.take_in(&api.open_pull(&NewPull {
                    title: text::one_line(title.trim().lines().next().unwrap_or_default(), 200),
                    body: with_part(&template(&project.repo, &version.onto), &part),
                    head_repo: is_sibling.then(|| remotes.source.name.clone()),
                    draft: is_held,
                    head,
                    base: base.clone(),
                })?);
                self.note(format!(
                    "opened the pull request {} for {}",
                    pull.name(),
                    text::list(&pull.slugs, 5)
                ));
            }
        }
        (pull.described, pull.is_held, pull.base) = (described, is_held, base);
        Ok(())
    }

    /// A line for each issue that `pull` sees to. It closes one only if no other task of it is left.
    fn issues(&self, pull: &Pull) -> Vec<String> {
        let plan = &self.mission().plan;
        let stack = std::iter::successors(Some(pull), |it| self.pull_from(it.below.as_ref()?));
        let held = Vec::from_iter(stack.take(self.pulls().len() + 1).flat_map(|it| &it.slugs));
        let line = |requirement: &Requirement| {
            let (issue, tasks) = (IssueAddress::of(&requirement.text)?, &requirement.tasks);
            (pull.slugs.iter()).find(|slug| tasks.contains(&slug.to_string()))?;
            let is_in =
                |slug: &Slug| held.contains(&slug) || self.queue.ledger.merged.contains_key(slug);
            let is_whole = tasks
                .iter()
                .all(|name| name.parse().is_ok_and(|slug| is_in(&slug)));
            let verb = if is_whole { "Closes" } else { "Part of" };
            Some(format!(
                "{verb} {}. {}",
                issue.seen_from(&self.forge.remotes.target),
                issue.mark()
            ))
        };
        plan.requirements.iter().filter_map(line).collect()
    }
}

/// GitHub looks in these folders, and takes the name in any case.
fn template(repo: &Repo, commit: &Oid) -> String {
    let names = [
        "pull_request_template.md",
        "PULL_REQUEST_TEMPLATE.md",
        "Pull_Request_Template.md",
    ];
    let mut paths = [".github", "", "docs"]
        .into_iter()
        .flat_map(|folder| names.map(|name| Path::new(folder).join(name)));
    let text = paths.find_map(|path| repo.text_of(&repo.entry(commit, &path)?).ok()?);
    text::head(&text.unwrap_or_default(), TEMPLATE_BYTES).into()
}

/// Puts swarm's `part` in the place of the last, or under the heading that asks for it, or on top.
fn with_part(body: &str, part: &str) -> String {
    if let Some((before, rest)) = body.split_once(START)
        && let Some((_, after)) = rest.rsplit_once(END)
    {
        return format!("{before}{part}{after}");
    }
    let mut end = 0;
    let heading = body.split_inclusive('\n').find(|line| {
        end += line.len();
        line.starts_with('#')
            && ASKS_WHAT
                .iter()
                .any(|word| line.to_lowercase().contains(word))
    });
    let (before, after) = body.split_at(if heading.is_some() { end } else { 0 });
    format!("{}\n\n{part}\n\n{}", before.trim_end(), after.trim_start())
        .trim()
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_goes_where_the_template_asks_and_an_update_keeps_all_else() {
        let part = |text: &str| format!("{START}\n{text}\n{END}");
        let body = with_part(
            "Thanks!\r\n## Summary\r\n\r\n## Checklist\r\n- [ ] Docs",
            &part("old"),
        );
        let updated = with_part(&body.replace("[ ]", "[x]"), &part("new"));
        assert_eq!(
            updated,
            format!(
                "Thanks!\r\n## Summary\n\n{}\n\n## Checklist\r\n- [x] Docs",
                part("new")
            )
        );
        assert_eq!(with_part("- [ ] Docs", "part"), "part\n\n- [ ] Docs");
    }
}
