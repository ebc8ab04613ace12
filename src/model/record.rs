//! All that an attempt knows about its task, so that another can take over at any moment.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::{ModelSet, Obstacle, Usage};
use crate::git::{DiffStat, Oid, Saved};
use crate::plan::Slug;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub phase: Phase,
    /// The launch whose limits `budget` counts against.
    pub round: u32,
    pub budget: Budget,
    /// How many supervisors the task has had.
    pub starts: u32,
    /// Set before the branch is made: without it, a branch of that name is someone else's.
    pub owns_branch: bool,
    pub turns: u32,
    pub worked: Duration,
    pub usage: Usage,
    /// The agent that is, or last was, at work.
    pub agent: Option<String>,
    pub conversations: BTreeMap<String, Conversation>,
    pub has_had_a_conversation: bool,
    /// By agent.
    pub rate_limits: BTreeMap<String, RateLimit>,
    /// Until when the reviewer waits for its provider, while the task is paused for that.
    pub review_waits_until: Option<Timestamp>,
    /// Why no further turn may start, until the coordinator says otherwise.
    pub pause: Option<String>,
    /// What the agent is told at its next turn.
    pub feedback: Option<String>,
    /// Why the merge queue sent the task back, until it is done again.
    pub repair: Option<String>,
    /// From the user. All of them stay in the brief.
    pub messages: Vec<String>,
    /// How many of `messages` the agent has been given.
    pub messages_read: usize,
    /// The agent's last word was its promise, and that has not been refused.
    pub promised: bool,
    /// The commit of each verdict so far.
    pub passed: Vec<Oid>,
    /// Commits that the branch may have built on: of the base, and with others' work.
    pub forks: Vec<Oid>,
    pub built_on: Option<BuiltOn>,
    /// For the task's commit, from the last reply that gave one.
    pub subject: Option<String>,
    pub refusals: u32,
    /// The worktree as it was last saved.
    pub saved: Option<Saved>,
    /// The committed tree and the tree on disk at the last turn's end.
    pub trees: Option<(Oid, Oid)>,
    pub assumptions: Vec<String>,
    /// A check failed and then passed on the same tree.
    pub flaky: bool,
    /// How to allow the last write that the fence seems to have refused.
    pub fence_hint: Option<String>,
    /// The size of the worktree when the task last ended.
    pub disk_bytes: u64,
    /// Each attempt that ended where another attempt, or another plan, might get further.
    pub dead_ends: Vec<DeadEnd>,
    /// The task's present ending is the last of `dead_ends`.
    pub is_at_a_dead_end: bool,
    /// This attempt follows a dead end, and has not replied yet.
    pub is_fresh: bool,
    /// Where the attempt runs or last ran, if not on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Why the mission has no connection to that site.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<String>,
}

/// What one attempt tried, and why it failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeadEnd {
    pub round: u32,
    /// The agent, with its model if one was named.
    pub worker: String,
    pub turns: u32,
    /// The worker gave up on its spec. Otherwise it ran into a limit.
    pub is_blocked: bool,
    pub reason: String,
    /// The worker's last account of its work.
    pub said: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    New,
    /// Making the worktree. No agent has been started by this supervisor yet.
    Preparing,
    Working,
    Paused(String),
    /// The user is at the agent's own interface.
    TakenOver,
    Done(Verdict),
    Blocked(String),
    Failed(String),
    Stopped(String),
}

impl Phase {
    /// Whether a supervisor should be alive.
    pub fn is_under_way(&self) -> bool {
        matches!(
            self,
            Self::Preparing | Self::Working | Self::Paused(_) | Self::TakenOver
        )
    }
}

/// The commit onto which swarm last put the branch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BuiltOn {
    pub commit: Oid,
    /// The verdict of each direct need whose work it holds.
    pub needs: BTreeMap<Slug, Oid>,
}

/// What has been used of the limits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub turns: u32,
    pub worked: Duration,
    /// Reviews that ended with findings.
    pub objections: u32,
    /// The gate's last refusal, without what differs from run to run.
    pub refusal: String,
    // These count in a row.
    pub same_refusals: u32,
    pub stuck_turns: u32,
    pub crashes: u32,
    pub check_timeouts: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub usage: Usage,
}

/// Why an agent cannot work for now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    #[serde(default)]
    pub obstacle: Obstacle,
    /// Set where it spares some of the agent's models.
    #[serde(default)]
    pub only: Option<ModelSet>,
    /// Set where swarm holds back before the provider does. It names the way to go on.
    #[serde(default)]
    pub reason: Option<String>,
    /// When this run of refusals began, how many it has had, and when the last came.
    pub since: Timestamp,
    pub strikes: u32,
    pub failed_at: Option<Timestamp>,
    pub until: Timestamp,
}

impl RateLimit {
    pub fn describe(&self, agent: &str) -> String {
        if let Some(reason) = &self.reason {
            return reason.clone();
        }
        let clock = crate::text::clock;
        let only = match self.only.as_ref().map(ModelSet::name) {
            None => String::new(),
            Some("") => " for its default model".into(),
            Some(name) => format!(" for {name}"),
        };
        match self.obstacle {
            Obstacle::RateLimit => {
                format!(
                    "{agent} has hit its rate limit{only}, until {}",
                    clock(self.until)
                )
            }
            Obstacle::NoCredit => format!("{agent} is out of credit{only}"),
            Obstacle::Outage => format!(
                "{agent} has had no answer from its provider{only} since {}",
                clock(self.since)
            ),
        }
    }
}

/// The gate passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub commit: Oid,
    /// The newest commit of the base that it holds.
    pub fork: Oid,
    /// The verdict of each direct need whose work it holds.
    pub needs: BTreeMap<Slug, Oid>,
    /// All that it holds of others' work. The task's own changes lead from here to `commit`.
    pub from: Oid,
    pub stat: DiffStat,
    /// The gate has searched those changes for secrets. Not in every stored verdict.
    #[serde(default)]
    pub is_inspected: bool,
    /// Why the task is held: it lands only by the user's own `merge`. Each goes on from "it".
    pub warnings: Vec<String>,
}

impl Verdict {
    /// How the warning begins that a review could not be made.
    pub const NOT_REVIEWED: &str = "is not reviewed";

    pub fn lacks_its_review(&self) -> bool {
        (self.warnings.iter()).any(|warning| warning.starts_with(Self::NOT_REVIEWED))
    }
}

impl Record {
    /// Ends an assumption that a message may have settled, until the agent states it again.
    pub const OUTDATED: &str = " (assumed before a later message)";

    pub fn verdict(&self) -> Option<&Verdict> {
        match &self.phase {
            Phase::Done(verdict) => Some(verdict),
            _ => None,
        }
    }

    /// Empty until a supervisor has chosen one.
    pub fn agent_name(&self) -> &str {
        self.agent.as_deref().unwrap_or_default()
    }

    /// A message from the user. The turn that answers it is not the agent's to pay for.
    pub fn take_message(&mut self, text: String) {
        self.messages.push(text);
        self.budget.turns = self.budget.turns.saturating_sub(1);
        (self.budget.stuck_turns, self.budget.same_refusals) = (0, 0);
    }

    /// The agent has been given all messages.
    pub fn mark_messages_read(&mut self) {
        if self.messages_read < self.messages.len() {
            let open = self.assumptions.iter_mut();
            (open.filter(|it| !it.ends_with(Self::OUTDATED))).for_each(|it| *it += Self::OUTDATED);
        }
        self.messages_read = self.messages.len();
    }

    /// The dead ends since a launch last gave the task fresh limits.
    pub fn dead_ends_of(&self, round: u32) -> impl Iterator<Item = &DeadEnd> {
        self.dead_ends.iter().filter(move |it| it.round == round)
    }

    /// Begins another attempt, with new turns and no conversation. The task's clock runs on.
    pub fn start_afresh(&mut self) {
        self.budget = Budget {
            worked: self.budget.worked,
            ..Budget::default()
        };
        self.conversations.clear();
        self.rate_limits.clear();
        (self.has_had_a_conversation, self.promised) = (false, false);
        (self.feedback, self.is_fresh) = (None, true);
    }

    pub fn take_back_a_turn(&mut self) {
        self.turns = self.turns.saturating_sub(1);
        self.budget.turns = self.budget.turns.saturating_sub(1);
    }

    pub fn unread_messages(&self) -> &[String] {
        self.messages.get(self.messages_read..).unwrap_or_default()
    }
}
