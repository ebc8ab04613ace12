//! The state machine, with no process, no disk and no clock.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{from_value, json};
use swarm::agent::{Agent, AgentModel, Allowance, Fault, Outcome, Usage};
use swarm::attempt::{Action, Assignment, Input, Machine, Order, Setback, Step, TurnEnd, Word};
use swarm::gate::{self, Judgement};
use swarm::git::{Oid, Saved};
use swarm::model::{Phase, Record};
use swarm::plan::{Config, Plan, Source};

use crate::support::assert_has;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn oid(number: u32) -> Oid {
    from_value(json!(format!("{number:040}"))).unwrap()
}

fn assignment(config: &str) -> Assignment {
    let nothing = |_: &str| None;
    let config = Config::parse(&[Source::new("config", config)], &nothing).unwrap();
    let plan = "mission: Test\ntasks: [{ slug: a, goal: Work, scope: { create: [a/**] } }]";
    let plan = Plan::parse(&Source::new("plan", plan), &config, &nothing).unwrap();
    from_value(json!({
        "task": plan.tasks[0], "claimed": [], "round": 1, "neighbours": [],
        "brief": { "spec": "", "prompt": "", "context": "" },
        "base_run": swarm::model::BaseRun::default(),
        "revision": {
            "launch": 1, "plan": plan, "config": config, "base": "main",
            "id": "test", "checkout": "/", "worktrees": "/", "git_hooks": "/", "exe": "/",
        },
    }))
    .unwrap()
}

fn prepared() -> Input {
    Input::Prepared {
        tree: oid(0),
        setup_failure: None,
    }
}

/// A machine whose first turn is under way.
fn working(config: &str) -> Machine {
    let record = Record {
        agent: Some("claude".into()),
        round: 1,
        ..Record::default()
    };
    let mut machine = Machine::new(assignment(config), record);
    assert_eq!(machine.step(), Step::Prepare);
    assert_eq!(after(&mut machine, [prepared()]), Step::Turn);
    machine.apply(Input::TurnStarted);
    machine
}

fn after(machine: &mut Machine, inputs: impl IntoIterator<Item = Input>) -> Step {
    inputs
        .into_iter()
        .for_each(|input| drop(machine.apply(input)));
    machine.step()
}

fn replied(word: Word, tree: u32) -> Input {
    let saved = json!({ "head": oid(tree), "commit": oid(tree), "left_out": [] });
    Input::Replied(TurnEnd {
        at: NOW,
        word,
        trees: (oid(tree), oid(tree)),
        has_written_large_files: false,
        saved: from_value::<Saved>(saved).unwrap(),
    })
}

fn promised(tree: u32) -> Input {
    replied(Word::Complete { subject: None }, tree)
}

fn judged(decision: gate::Decision) -> Input {
    let observed = Default::default();
    Input::Judged(Judgement { decision, observed })
}

fn passed() -> Input {
    let verdict = json!({
        "commit": oid(1), "fork": oid(0), "from": oid(0), "warnings": [], "needs": {},
        "stat": { "files": 1, "added": 1, "removed": 0 },
    });
    judged(gate::Decision::Passed(from_value(verdict).unwrap()))
}

fn failed(outcome: Outcome) -> Input {
    Input::Failed(Setback {
        at: NOW,
        candidate: AgentModel::new(Agent::Claude, None),
        has_stand_in: true,
        saved: None,
        outcome,
    })
}

fn outage() -> Input {
    let message = String::new();
    failed(Outcome::Outage { message })
}

fn message() -> Input {
    Input::Order(Order::Message("And this".into()))
}

#[track_caller]
fn assert_ends(step: Step, because: &str) {
    let Step::End(Phase::Failed(why) | Phase::Stopped(why) | Phase::Blocked(why)) = step else {
        panic!("{step:?}");
    };
    assert_has(&why, because);
}

#[test]
fn only_the_gate_makes_a_promise_done() {
    let mut machine = working("");
    assert_eq!(after(&mut machine, [replied(Word::None, 1)]), Step::Turn);
    assert_eq!(
        after(&mut machine, [Input::TurnStarted, promised(2)]),
        Step::Gate
    );
    let refused = judged(gate::Decision::Refused("It is red".into()));
    assert_eq!(after(&mut machine, [refused]), Step::Turn);
    assert_eq!(machine.record().feedback.as_deref(), Some("It is red"));
    let step = after(&mut machine, [Input::TurnStarted, promised(3), passed()]);
    assert!(matches!(step, Step::End(Phase::Done(_))));
}

#[test]
fn a_promise_in_a_checkpoint_is_judged_without_another_turn() {
    let mut machine = working("limits: { turns: 1 }");
    machine.apply(promised(1));
    let mut next = Machine::new(assignment("limits: { turns: 1 }"), machine.record().clone());
    assert_eq!(after(&mut next, [prepared()]), Step::Gate);
}

#[test]
fn an_unread_message_comes_before_any_ending_and_its_turn_is_free() {
    let blocked = replied(Word::Blocked("No key".into()), 1);
    for inputs in [
        vec![message(), blocked],
        vec![promised(1), message(), passed()],
        vec![promised(1), passed(), message()],
    ] {
        assert_eq!(
            after(&mut working("limits: { turns: 1 }"), inputs),
            Step::Turn
        );
    }
}

#[test]
fn each_limit_ends_it_with_its_name() {
    let dollar = Usage {
        cost_usd: Some(1.0),
        ..Usage::default()
    };
    let allowance = Input::Order(Order::Allowance(Allowance::Dollars(1.0), Vec::new()));
    for (limit, inputs) in [
        ("turns: 1", vec![replied(Word::None, 1)]),
        ("stuck_turns: 1", vec![replied(Word::None, 0)]),
        (
            "task_time: 1h",
            vec![Input::TimePassed(Duration::from_hours(1))],
        ),
        ("spend: 5", vec![allowance, Input::Used(dollar, NOW)]),
    ] {
        let step = after(&mut working(&format!("limits: {{ {limit} }}")), inputs);
        assert_ends(
            step,
            &format!("(limits.{})", limit.split(':').next().unwrap()),
        );
    }
}

#[test]
fn an_outage_costs_no_turn_and_no_time() {
    let mut machine = working("limits: { turns: 1, task_time: 1h }");
    assert_eq!(after(&mut machine, [outage()]), Step::Pause);
    let night = Input::TimePassed(Duration::from_hours(8));
    assert_eq!(after(&mut machine, [Input::Paused, night]), Step::Wait);
    let agent = "codex".into();
    assert_eq!(
        after(&mut machine, [Input::Order(Order::Resume { agent })]),
        Step::Turn
    );
    assert_eq!(machine.record().agent_name(), "codex");
}

#[test]
fn a_model_that_the_subscription_does_not_cover_spares_the_others() {
    let (mut machine, fault, message) = (working(""), Fault::NotCovered, String::new());
    machine.apply(failed(Outcome::Unusable { fault, message }));
    let only = machine.record().rate_limits["claude"].only.clone().unwrap();
    assert!(only.holds("") && !only.holds("haiku"));
}

#[test]
fn a_paused_attempt_makes_way_for_a_new_launch() {
    let mut machine = working("");
    let renewed = Assignment {
        round: 2,
        ..assignment("")
    };
    machine.apply(Input::Order(Order::Assign(renewed.into())));
    assert_eq!(machine.interruption(), None);
    assert_eq!(after(&mut machine, [outage(), Input::Paused]), Step::Leave);
}

#[test]
fn a_stop_holds_only_for_its_own_round() {
    let stop = |round| {
        let reason = "Enough".into();
        Input::Order(Order::Stop { reason, round })
    };
    let mut machine = working("");
    machine.apply(stop(0));
    assert_eq!(machine.interruption(), None);
    assert_ends(after(&mut machine, [stop(1)]), "Enough");
    let late = after(&mut working(""), [promised(1), stop(1), passed()]);
    assert!(matches!(late, Step::End(Phase::Done(_))));
}

#[test]
fn after_a_takeover_the_worktree_is_prepared_again_and_no_promise_stands() {
    let (mut machine, take_over) = (working(""), |it| Input::Order(Order::TakeOver(it)));
    assert_eq!(
        after(&mut machine, [promised(1), take_over(true)]),
        Step::StepAside
    );
    assert_eq!(after(&mut machine, [Input::SteppedAside]), Step::Wait);
    assert_eq!(after(&mut machine, [take_over(false)]), Step::Prepare);
    assert_eq!(after(&mut machine, [prepared()]), Step::Turn);
}

#[test]
fn every_change_to_the_record_is_followed_by_a_checkpoint() {
    let mut machine = working("");
    for input in [
        Input::Assumed(vec!["It is blue".into()]),
        Input::FenceRefused("Open it".into()),
        Input::ConversationStarted("id".into()),
        Input::BaseSeen(oid(7)),
        message(),
        Input::MessagesGiven,
        promised(1),
    ] {
        assert_eq!(machine.apply(input).last(), Some(&Action::Checkpoint));
    }
    assert_eq!(machine.apply(Input::BaseSeen(oid(7))), []);
}

#[test]
fn an_edited_spec_is_written_to_the_worktree() {
    let (mut machine, mut edited) = (working(""), assignment(""));
    edited.brief.spec = "Now in blue".into();
    let assign = || Input::Order(Order::Assign(edited.clone().into()));
    assert_eq!(machine.apply(assign()), [Action::WriteBrief]);
    assert_eq!(machine.apply(assign()), []);
}
