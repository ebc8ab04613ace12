//! The mission's pull requests, as they were at the last look.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Snapshot, State, TaskCommit};
use crate::git::Oid;
use crate::plan::Slug;
use crate::text;

/// How long a swarm that has nothing else to do waits for CI, or for GitHub to answer again.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// One pull request for each task
    Task,
    /// One for all of them
    Mission,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pulls {
    /// In the order in which they were begun.
    pub all: Vec<Pull>,
    /// What the last look was for, and when the next is due even if that has not changed.
    pub request: String,
    pub next_look: Option<Timestamp>,
    /// Why the last look failed.
    pub trouble: Option<String>,
    /// Since when the looks have failed in a way that may pass.
    pub failing_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pull {
    /// On the remote.
    pub branch: String,
    pub slugs: Vec<Slug>,
    pub is_for_the_mission: bool,
    /// The branch of the pull request that it is stacked on.
    pub below: Option<String>,
    /// The base that swarm last chose for it on GitHub.
    pub base: String,
    /// The base that someone has given it, if that is a branch outside the mission.
    pub other_base: Option<String>,
    /// Oldest first. Each is written down before it is pushed, or left for a person to merge.
    pub versions: Vec<Version>,
    /// The number and the address, once it is open.
    pub opened: Option<(u64, String)>,
    pub state: PullState,
    pub is_draft: bool,
    /// Whether its work was held when it was last described.
    pub is_held: bool,
    /// A digest of all that its description and its place in the stack were made of.
    pub described: String,
    pub checks: CheckState,
    /// See `RemotePull::stamp`.
    pub stamp: String,
    /// The comments and failures that have been dealt with.
    pub heard: BTreeSet<String>,
    /// How many comments were by people without write access.
    pub ignored: usize,
    /// The run in which it last went back to a worker, and how often in that run.
    pub rounds: (u32, u32),
    /// Why it is not up to date, and a digest of what was tried if trying that again is no use.
    pub problem: Option<String>,
    pub tried: String,
    /// What the user should know besides.
    pub remark: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The tasks' commits, and what they stand on.
    pub steps: Vec<TaskCommit>,
    pub onto: Oid,
    /// The last of those commits, or else a commit that brings them onto someone else's.
    pub head: Oid,
    pub at: Timestamp,
    pub is_pushed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    #[default]
    Open,
    Merged,
    Closed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    #[default]
    None,
    Pending,
    Passed,
    Failed,
}

impl Version {
    /// The tip of swarm's own commits.
    pub fn made(&self) -> &Oid {
        self.steps.last().map_or(&self.onto, |step| &step.made)
    }

    pub fn holds(&self, slug: &Slug) -> bool {
        self.steps.iter().any(|step| step.slug == *slug)
    }

    /// Whether both were made of the same commits of the tasks, on the same commit.
    pub fn has_the_work_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|it| it.steps.iter().map(|step| &step.commit));
        self.onto == other.onto && own.eq(others)
    }
}

impl Pull {
    /// The latest that is known to have reached the remote.
    pub fn pushed(&self) -> Option<&Version> {
        self.versions.iter().rfind(|it| it.is_pushed)
    }

    /// Trying the same version again does not make the list longer.
    pub fn add_unpushed(&mut self, version: Version) {
        (self.versions).retain(|it| it.is_pushed || it.head != version.head);
        self.versions.push(version);
    }

    pub fn number(&self) -> Option<u64> {
        self.opened.as_ref().map(|(number, _)| *number)
    }

    /// "#12", or what it is for while it has no number.
    pub fn name(&self) -> String {
        match self.number() {
            Some(number) => format!("#{number}"),
            None => format!("for {}", text::list(&self.slugs, 3)),
        }
    }

    /// Such as "PR #12 open, checks failed".
    pub fn standing(&self) -> String {
        let state = match self.state {
            _ if self.opened.is_none() => return "no PR yet".into(),
            PullState::Open if self.is_draft => "draft",
            PullState::Open => "open",
            PullState::Merged => "merged",
            PullState::Closed => "closed",
        };
        let checks = match self.checks {
            _ if self.state != PullState::Open => "",
            CheckState::None => "",
            CheckState::Pending => ", checks running",
            CheckState::Passed => ", checks passed",
            CheckState::Failed => ", checks failed",
        };
        format!("PR {} {state}{checks}", self.name())
    }
}

impl Pulls {
    pub fn of(&self, slug: &Slug) -> Option<&Pull> {
        self.all.iter().rfind(|it| it.slugs.contains(slug))
    }
}

impl Snapshot {
    /// Those that are open, or about to be, and hold a task that is in the plan and not merged.
    pub fn open_pulls(&self) -> impl Iterator<Item = &Pull> {
        let is_open = |slug| self.task(slug).is_some_and(|it| it.state != State::Merged);
        let all = self.ledger.pulls.all.iter();
        all.filter(move |it| it.state == PullState::Open && it.slugs.iter().any(is_open))
    }

    /// Whether it is worth staying for an answer from CI, or from GitHub itself.
    pub fn awaits_the_forge(&self) -> bool {
        let pulls = &self.ledger.pulls;
        let is_recent = |time: Timestamp| {
            pulls
                .next_look
                .is_some_and(|next| next.duration_since(time) < LONGEST_WAIT)
        };
        if pulls.trouble.is_some() {
            return pulls.failing_since.is_some_and(is_recent);
        }
        let mut pending = self
            .open_pulls()
            .filter(|it| it.checks == CheckState::Pending);
        pending.any(|it| it.pushed().is_some_and(|version| is_recent(version.at)))
    }

    /// What keeps the pull requests from being as they should. The first line of each sums it up.
    pub fn pull_problems(&self) -> Vec<String> {
        let pulls = &self.ledger.pulls;
        let trouble = pulls.trouble.iter().filter(|_| !self.is_merged());
        let trouble = trouble.map(|why| format!("the pull requests are not up to date: {why}"));
        let own = self.open_pulls().filter_map(|it| {
            let failed = (it.checks == CheckState::Failed).then_some("its checks have failed");
            Some(format!(
                "the pull request {}: {}",
                it.name(),
                it.problem.as_deref().or(failed)?
            ))
        });
        trouble.chain(own).collect()
    }

    /// What the user should know of them, although nothing has gone wrong.
    pub fn pull_remarks(&self) -> Vec<String> {
        let remarks = self.ledger.pulls.all.iter().flat_map(|pull| {
            let all = self.remarks_on(pull).into_iter().chain(pull.remark.clone());
            all.map(|it| format!("the pull request {}: {it}", pull.name()))
        });
        remarks.collect()
    }

    fn remarks_on(&self, pull: &Pull) -> Vec<String> {
        let planned = Vec::from_iter(pull.slugs.iter().filter_map(|slug| self.task(slug)));
        let waiting = planned.iter().filter(|it| it.state != State::Merged);
        let waiting = Vec::from_iter(waiting.map(|it| it.slug.as_str()));
        let (base, mut remarks) = (&self.mission.base, Vec::new());
        match pull.state {
            PullState::Closed | PullState::Merged if waiting.is_empty() => {}
            PullState::Closed => {
                remarks.push(format!(
                    "it was closed. Reopen it, or: swarm drop {}",
                    waiting.join(" ")
                ));
            }
            PullState::Merged => {
                remarks.push(format!(
                    "it was merged, but its work has not reached {base}"
                ));
            }
            PullState::Open if planned.is_empty() => remarks
                .extend((pull.number()).map(|it| {
                    format!("its task has left the plan. To close it: gh pr close {it}")
                })),
            PullState::Open => {
                let steps = pull.pushed().into_iter().flat_map(|it| &it.steps);
                let left = steps
                    .map(|it| &it.slug)
                    .filter(|it| self.task(it).is_none());
                let left = text::list(left, 5);
                if !left.is_empty() {
                    remarks.push(format!(
                        "it still holds {left}, which has left the plan. To renew it: swarm launch"
                    ));
                }
                if let Some(other) = &pull.other_base {
                    remarks.push(format!(
                        "someone has made {other} its base, but its work is still built on {base}"
                    ));
                }
                if pull.ignored > 0 {
                    remarks.push(format!(
                        "{} came from people who are not known to have write access, and went to no worker",
                        text::count(pull.ignored, "comment")
                    ));
                }
            }
        }
        remarks
    }
}
