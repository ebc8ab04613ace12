//! What an attempt does next, and what follows from each thing that happens to it.
//!
//! It reads no clock and no file, and starts no process. Nothing else changes the record while the
//! attempt runs. The texts that it is given are free of secrets already.

mod interface;
mod setback;

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

pub use interface::{Action, Input, Setback, Step, TurnEnd, Word};

use super::link::{Assignment, Order};
use crate::agent::{Allowance, Quota, Usage};
use crate::gate::{Decision, Judgement};
use crate::git::Oid;
use crate::model::{Conversation, EventKind, Phase, Record, spend_reason};
use crate::text;

/// A check that hangs gets one more turn, in case the agent's code is what hangs.
const CHECK_TIMEOUTS: u32 = 2;

/// Where a fresh attempt can follow, further turns on the very same refusal are wasted.
const SAME_REFUSALS: u32 = 3;

const MOST_ASSUMPTIONS: usize = 50;

#[derive(Debug, Clone)]
pub struct Machine {
    pub(super) assignment: Rc<Assignment>,
    record: Record,
    allowance: Allowance,
    pub(super) quotas: Vec<Quota>,
    is_prepared: bool,
    is_taken_over: bool,
    /// An ending that cuts short whatever runs.
    interruption: Option<Phase>,
    /// An ending that a step has come to.
    ending: Option<Phase>,
    retry_after: Option<Duration>,
    actions: Vec<Action>,
}

impl Machine {
    pub fn new(assignment: Assignment, record: Record) -> Self {
        Self {
            assignment: assignment.into(),
            record,
            allowance: Allowance::Unlimited,
            quotas: Vec::new(),
            is_prepared: false,
            is_taken_over: false,
            interruption: None,
            ending: None,
            retry_after: None,
            actions: Vec::new(),
        }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    /// The step that takes the place of the one under way, if any does.
    pub fn interruption(&self) -> Option<Step> {
        let Record { phase, round, .. } = &self.record;
        match &self.interruption {
            // Work that has passed the gate stays done.
            Some(_) if let Some(done @ Phase::Done(_)) = &self.ending => {
                Some(Step::End(done.clone()))
            }
            Some(ending) => Some(Step::End(ending.clone())),
            None if self.is_taken_over => (*phase != Phase::TakenOver).then_some(Step::StepAside),
            None if matches!(phase, Phase::Paused(_)) && self.assignment.round > *round => {
                Some(Step::Leave)
            }
            None => None,
        }
    }

    pub fn step(&self) -> Step {
        let record = &self.record;
        // A promise still stands after a restart or a changed need, so it costs no turn to test it.
        let promise_stands =
            record.promised && record.feedback.is_none() && record.unread_messages().is_empty();
        match () {
            () if let Some(step) = self.interruption() => step,
            () if self.is_taken_over => Step::Wait,
            () if let Some(ending) = &self.ending => Step::End(ending.clone()),
            () if !self.is_prepared => Step::Prepare,
            () if promise_stands => Step::Gate,
            () if let Some(time) = self.retry_after => Step::Sleep(time),
            () if matches!(record.phase, Phase::Paused(_)) => Step::Wait,
            () if let Some(ending) = self.limit_reached() => Step::End(ending),
            () if record.pause.is_some() => Step::Pause,
            () => Step::Turn,
        }
    }

    /// The ending, if the limits allow no further turn.
    pub fn limit_reached(&self) -> Option<Phase> {
        if let Allowance::UsedUp(reason) = &self.allowance {
            return Some(Phase::Stopped(reason.clone()));
        }
        let record = &self.record;
        let (config, budget) = (&self.assignment.revision.config, &record.budget);
        let (limits, is_competing) = (&config.limits, self.assignment.task.slug.is_attempt());
        let turns = |count: u32| text::count(count as usize, "turn");
        let limit = if budget.turns >= limits.turns {
            format!("not done after {} (limits.turns)", turns(budget.turns))
        } else if budget.stuck_turns >= limits.stuck_turns {
            let turns = turns(budget.stuck_turns);
            format!("stuck: {turns} in a row changed no file (limits.stuck_turns)")
        } else if budget.check_timeouts >= CHECK_TIMEOUTS {
            "the check keeps running out of time (limits.check_time)".into()
        } else if config.rescue && !is_competing && budget.same_refusals >= SAME_REFUSALS {
            format!("refused {SAME_REFUSALS} times in a row for the same cause")
        } else {
            return None;
        };
        let last = record.feedback.as_ref().or(record.repair.as_ref());
        Some(Phase::Failed(match last {
            Some(last) => format!("{limit}; last: {last}"),
            None => limit,
        }))
    }

    /// Every change to the record is followed by a checkpoint, but for the time worked, which goes
    /// with the next.
    pub fn apply(&mut self, input: Input) -> Vec<Action> {
        let before = (!matches!(input, Input::TimePassed(_))).then(|| self.record.clone());
        self.take(input);
        if before.is_some_and(|before| before != self.record) {
            self.actions.push(Action::Checkpoint);
        }
        std::mem::take(&mut self.actions)
    }

    fn take(&mut self, input: Input) {
        let record = &mut self.record;
        match input {
            Input::Order(order) => self.obey(order),
            Input::TimePassed(time) => self.count_time(time),
            Input::BaseSeen(tip) if record.forks.contains(&tip) => {}
            Input::BaseSeen(tip) => record.forks.push(tip),
            Input::BranchStarted(base) => {
                record.owns_branch = true;
                record.forks.push(base);
            }
            Input::BuildingOn(built_on) => {
                record.forks.push(built_on.commit.clone());
                record.built_on = Some(built_on);
            }
            Input::Feedback(text) => record.feedback = Some(text),
            Input::Prepared {
                tree,
                setup_failure,
            } => self.finish_preparing(tree, setup_failure),
            Input::WorktreeLost => self.is_prepared = false,
            Input::Paused => {
                let reason = record.pause.clone().unwrap_or_default();
                record.phase = Phase::Paused(reason.clone());
                self.note(EventKind::Paused, reason);
            }
            Input::SteppedAside => {
                (record.phase, record.review_waits_until) = (Phase::TakenOver, None);
                self.note(EventKind::Paused, "you have taken over".into());
            }
            Input::TurnStarted => {
                record.turns += 1;
                record.budget.turns += 1;
                record.promised = false;
                record.mark_messages_read();
                let title = format!("turn {} with {}", record.turns, record.agent_name());
                self.note(EventKind::Turn, title);
            }
            Input::TurnVoided => record.take_back_a_turn(),
            Input::ConversationStarted(id) => {
                record.has_had_a_conversation = true;
                let agent = record.agent_name().to_owned();
                let conversation = record.conversations.entry(agent).or_default();
                if conversation.id != id {
                    let usage = Usage::default();
                    *conversation = Conversation { id, usage };
                }
            }
            Input::Used(usage, at) => {
                let agent = record.agent_name().to_owned();
                if let Some(conversation) = record.conversations.get_mut(&agent) {
                    conversation.usage += usage;
                }
                self.note_answer(at);
                self.spend(usage);
            }
            Input::ReviewerUsed(usage) => self.spend(usage),
            Input::ReviewerWaits(until, why) => {
                let reason = format!("its reviewer waits: {why}");
                record.review_waits_until = Some(until);
                record.phase = Phase::Paused(reason.clone());
                self.note(EventKind::Paused, reason);
            }
            Input::Assumed(assumptions) => assumptions.into_iter().for_each(|it| self.assume(it)),
            Input::FenceRefused(hint) => {
                record.fence_hint = Some(hint.clone());
                self.note(EventKind::Notice, hint);
            }
            Input::MessagesGiven => record.mark_messages_read(),
            Input::Replied(reply) => self.take_reply(reply),
            Input::Failed(setback) => self.meet_setback(setback),
            Input::Slept => self.retry_after = None,
            Input::Judged(judgement) => self.take_judgement(judgement),
        }
    }

    fn obey(&mut self, order: Order) {
        let record = &mut self.record;
        match order {
            Order::Assign(new) => {
                let old = std::mem::replace(&mut self.assignment, new.into());
                if old.brief != self.assignment.brief {
                    self.actions.push(Action::WriteBrief);
                }
            }
            Order::Allowance(money, quotas) => (self.allowance, self.quotas) = (money, quotas),
            Order::Message(text) => {
                record.take_message(text.clone());
                // The agent may take seconds to exit after the turn that was judged.
                (self.ending).take_if(|it| matches!(it, Phase::Done(_) | Phase::Blocked(_)));
                self.note(EventKind::Message, text);
            }
            Order::Stop { reason, round } if round >= record.round => {
                self.interruption.get_or_insert(Phase::Stopped(reason));
            }
            Order::Pause(reason) => record.pause = Some(reason),
            Order::Resume { agent } => {
                // The worker's run may be waiting for the gate, so a review changes no agent.
                if record.review_waits_until.take().is_none() {
                    (record.agent, record.pause) = (Some(agent), None);
                }
                if matches!(record.phase, Phase::Paused(_)) {
                    record.phase = Phase::Working;
                }
            }
            Order::Repair { pass, reason } if pass == record.passed.len() => {
                (record.repair, record.promised) = (Some(reason.clone()), false);
                self.note(EventKind::Repair, reason);
            }
            Order::TakeOver(is_taken_over) => {
                self.is_taken_over = is_taken_over;
                if !is_taken_over && record.phase == Phase::TakenOver {
                    // The user may have changed anything.
                    (record.phase, record.promised) = (Phase::Preparing, false);
                    (self.is_prepared, self.ending) = (false, None);
                    self.note(EventKind::Preparing, "carrying on".into());
                }
            }
            Order::Stop { .. } | Order::Repair { .. } | Order::Dismiss(_) => {}
        }
    }

    fn note(&mut self, kind: EventKind, text: String) {
        self.actions.push(Action::Note(kind, text));
    }

    fn count_time(&mut self, time: Duration) {
        let record = &mut self.record;
        if matches!(record.phase, Phase::Paused(_) | Phase::TakenOver) {
            return;
        }
        record.worked += time;
        record.budget.worked += time;
        let limit = self.assignment.revision.config.limits.task_time;
        if record.budget.worked >= limit {
            let limit = text::duration(limit);
            let reason = format!("not done after {limit} of work (limits.task_time)");
            self.interruption.get_or_insert(Phase::Failed(reason));
        }
    }

    fn finish_preparing(&mut self, tree: Oid, setup_failure: Option<String>) {
        let has_worked = self.record.turns > 0;
        match setup_failure {
            Some(failure) if !has_worked && !self.assignment.task.fixes_base => {
                self.ending = Some(Phase::Failed(failure));
                return;
            }
            Some(failure) => {
                self.note(EventKind::Notice, failure.clone());
                // On its first turn, a task that fixes the base expects no better.
                if has_worked {
                    self.record.feedback.get_or_insert(failure);
                }
            }
            None => {}
        }
        self.record.trees.get_or_insert((tree.clone(), tree));
        (self.record.phase, self.is_prepared) = (Phase::Working, true);
    }

    /// The model has answered a request, so no earlier failure is in a row with the next.
    fn note_answer(&mut self, at: Timestamp) {
        let (record, Assignment { revision, task, .. }) = (&mut self.record, &*self.assignment);
        let agent = record.agent_name().to_owned();
        let model = revision.model_name(task, &agent).into();
        record.budget.crashes = 0;
        record.rate_limits.remove(&agent);
        self.actions.push(Action::Answered(agent, model, at));
    }

    /// The attempt keeps within its allowance by itself, in case the mission is out of reach.
    fn spend(&mut self, usage: Usage) {
        self.record.usage += usage;
        if let Allowance::Dollars(left) = self.allowance {
            let cap = self.assignment.revision.config.limits.spend;
            self.allowance = match left - usage.cost_usd.unwrap_or(0.0) {
                ..=0.0 => Allowance::UsedUp(spend_reason(cap)),
                left => Allowance::Dollars(left),
            };
        }
    }

    fn assume(&mut self, assumed: String) {
        let known = &mut self.record.assumptions;
        known.retain(|it| it.strip_suffix(Record::OUTDATED) != Some(&assumed));
        // An agent that prints line by line has so far shown only the start of this assumption.
        known.retain(|start| (assumed.strip_prefix(start)).is_none_or(|it| !it.starts_with(' ')));
        if known.len() < MOST_ASSUMPTIONS && !known.iter().any(|it| it.starts_with(&assumed)) {
            known.push(assumed);
        }
    }

    fn take_reply(&mut self, reply: TurnEnd) {
        self.note_answer(reply.at);
        let record = &mut self.record;
        let earlier = record.trees.replace(reply.trees);
        record.budget.stuck_turns = match earlier == record.trees && !reply.has_written_large_files
        {
            true => record.budget.stuck_turns + 1,
            false => 0,
        };
        (record.saved, record.feedback, record.is_fresh) = (Some(reply.saved), None, false);
        match reply.word {
            Word::Complete { subject } => {
                record.promised = true;
                record.subject = subject.unwrap_or(record.subject.take());
            }
            Word::Blocked(why) => self.end_unless_told_more(Phase::Blocked(why)),
            Word::None => self.refuse("the turn ended without the promise".into()),
        }
    }

    fn take_judgement(&mut self, judgement: Judgement) {
        let (record, Judgement { decision, observed }) = (&mut self.record, judgement);
        record.flaky |= observed.is_flaky;
        record.budget.objections += u32::from(observed.is_objected_to);
        record.budget.check_timeouts = match observed.has_timed_out {
            Some(true) => record.budget.check_timeouts + 1,
            Some(false) => 0,
            None => record.budget.check_timeouts,
        };
        match decision {
            Decision::Passed(verdict) => self.end_unless_told_more(Phase::Done(verdict)),
            Decision::MessageFirst => {}
            Decision::Refused(refusal) => {
                record.refusals += 1;
                let (budget, cause) = (&mut record.budget, cause_of(&refusal));
                budget.same_refusals = match budget.refusal == cause {
                    true => budget.same_refusals + 1,
                    false => 1,
                };
                budget.refusal = cause;
                self.refuse(refusal);
            }
        }
    }

    fn refuse(&mut self, refusal: String) {
        (self.record.feedback, self.record.promised) = (Some(refusal.clone()), false);
        self.note(EventKind::Refused, refusal);
    }

    /// A task neither finishes nor gives up while a message from the user is unread.
    fn end_unless_told_more(&mut self, ending: Phase) {
        if self.record.unread_messages().is_empty() {
            self.ending = Some(ending);
        }
    }
}

/// Times, counts and commits differ from run to run, so words with a digit are left out.
fn cause_of(refusal: &str) -> String {
    let words = refusal.split_whitespace();
    let words = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    Vec::from_iter(words).join(" ")
}
