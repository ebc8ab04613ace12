//! `--push` and `--pr`. Nothing is ever forced.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::subject;
use crate::error::Problem;
use crate::forge::{Address, push_remote};
use crate::git::{Oid, branch_ref, forget_repository};
use crate::plan::Slug;
use crate::state::{Mission, Project};
use crate::text::quote;

/// Where the commit goes.
pub struct PushTarget {
    remote: String,
    branch: String,
    pull_request: bool,
    /// The branch that the pull request is for. `None` leaves it to `gh`, which takes the default.
    into: Option<String>,
}

impl PushTarget {
    /// Refuses now, before the commit is made, what could not be done after.
    pub fn find(project: &Project, mission: &Mission, pull_request: bool) -> Result<Self> {
        let base = &mission.base;
        let remote = push_remote(&project.git, base)?;
        if pull_request && project.env.which("gh", project.git.dir()).is_none() {
            let problem = Problem::refused("a pull request needs GitHub's `gh`, which is missing");
            return Err(problem.hint("install it, then: gh auth login").into());
        }
        // A pull request cannot come from the branch that it is for.
        let needs_branch = pull_request && is_default_branch(project, &remote, base);
        Ok(Self {
            remote,
            branch: match needs_branch {
                true => format!(
                    "swarm/{}",
                    Slug::from_words(&subject(&mission.plan.mission))
                ),
                false => base.clone(),
            },
            into: needs_branch.then(|| base.clone()),
            pull_request,
        })
    }

    /// Names the commits below the mission's own that the pull request would hold too.
    pub fn caveat(&self, project: &Project, start: &Oid) -> Option<String> {
        let into = self.into.as_ref()?;
        let (name, tip) = project.repo.upstreams(into).ok()?.pop()?;
        let others = project
            .repo
            .commits_since(&tip, std::slice::from_ref(start))
            .ok()?;
        (!others.is_empty()).then(|| {
            format!(
                "the pull request will also hold {} of {into} that {} lacks. To leave those out, \
                 take the merge back with `swarm undo`, then: swarm merge --pr=mission",
                crate::text::count(others.len(), "commit"),
                name.trim_start_matches("refs/remotes/")
            )
        })
    }

    /// Such as "push it to origin/main".
    pub fn describe(&self) -> String {
        let push = format!("push it to {}/{}", self.remote, self.branch);
        match self.pull_request {
            true => format!("{push} for a pull request"),
            false => push,
        }
    }

    /// git and gh get the user's terminal, where they may ask for a password.
    pub fn publish(&self, project: &Project, commit: &Oid) -> Result<()> {
        let refspec = format!("{commit}:{}", branch_ref(&self.branch));
        let mut push = program(project, "git");
        push.args(["push", "--", &self.remote, &refspec]);
        let pushed = push
            .stdin(Stdio::inherit())
            .stderr(Stdio::piped())
            .spawn()?
            .wait_with_output()?;
        if !pushed.status.success() {
            let said = crate::text::plain(String::from_utf8_lossy(&pushed.stderr).trim());
            // GitHub says "protected branch" or "repository rule", and most hooks one of these too.
            let is_protected = ["protected", "repository rule", "hook declined"]
                .iter()
                .any(|it| said.to_lowercase().contains(it));
            if is_protected && !self.pull_request {
                let cause = format!(
                    "the commit is made, but {}/{} takes no push:\n{said}",
                    self.remote, self.branch
                );
                return Err(Problem::refused(cause)
                    .hint("open a pull request: swarm commit --pr")
                    .into());
            }
            let problem =
                Problem::refused(format!("the commit is made, but the push failed:\n{said}"));
            let again = format!("git push {} {}", quote(&self.remote), quote(&refspec));
            return Err(problem.hint(again).into());
        }
        if !self.pull_request {
            return Ok(());
        }
        let show = project.git.call("show -s --no-show-signature --format=%B");
        let message = show.arg(commit).text()?;
        let (title, body) = message.split_once('\n').unwrap_or((&message, ""));
        let mut file = tempfile::tempfile()?;
        file.write_all(body.trim_start().as_bytes())?;
        file.rewind()?;
        let mut gh = program(project, "gh");
        gh.args(["pr", "create", "--body-file=-"]).stdin(file);
        let head = match owner_of_fork(project, &self.remote) {
            Some(owner) => format!("{owner}:{}", self.branch),
            None => self.branch.clone(),
        };
        gh.args([format!("--title={title}"), format!("--head={head}")]);
        gh.args(self.into.iter().map(|into| format!("--base={into}")));
        if !gh.status()?.success() {
            let problem = Problem::refused("the commit is pushed, but gh opened no pull request");
            return Err(problem.hint("swarm commit --pr").into());
        }
        Ok(())
    }
}

fn program(project: &Project, name: &str) -> Command {
    let mut env = project.env.clone();
    forget_repository(&mut env);
    env.command(name, project.git.dir())
}

/// The owner of the repository that `remote` pushes to, unless gh opens its pull requests there.
/// It is not named needlessly, since gh does not support an organization in `--head`.
fn owner_of_fork(project: &Project, remote: &str) -> Option<String> {
    let own = Address::of_remote(&project.git, &project.env, remote, true)?;
    let target = Address::chosen_by_gh(&project.git, &project.env, Some(&own.host))?;
    (!target.owner.eq_ignore_ascii_case(&own.owner)).then_some(own.owner)
}

fn is_default_branch(project: &Project, remote: &str, branch: &str) -> bool {
    let call = project.git.call("symbolic-ref -q");
    match call.arg(format!("refs/remotes/{remote}/HEAD")).text() {
        Ok(default) => default == format!("refs/remotes/{remote}/{branch}"),
        // Only a clone records it.
        Err(_) => matches!(branch, "main" | "master"),
    }
}
