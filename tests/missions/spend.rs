//! The spend cap, across workers and inside one long turn.

use crate::support::*;
use crate::{marker, project};

/// A request that is sent as the cap is reached is cut off before its answer.
pub const THINKING: std::time::Duration = std::time::Duration::from_millis(500);

fn spent(sb: &Sandbox) -> f64 {
    sb.status().tasks.iter().filter_map(|it| it.cost_usd).sum()
}

/// `request` is what one request with 10,000 tokens out costs, in dollars.
fn holds_inside_a_turn(cli: Cli, request: f64) -> (Sandbox, Model) {
    let cap = request * 4.5;
    let (sb, model) = project(cli, &format!("limits: {{ spend: {cap} }}"));
    sb.plan([task("one"), task("two")]);
    for slug in ["one", "two"] {
        // Each differs, or the agent would take the calls for a loop.
        let step = |step| Step::shell(&format!("echo {step} >>\"$NOTES/answered.note\""));
        let steps = (0..40).map(|number| step(number).tokens(0, 10_000).after(THINKING));
        model.on(&marker(slug), steps);
    }
    sb.run_to_failure();
    for slug in ["one", "two"] {
        sb.task(slug).is(State::Stopped).because("limits.spend");
    }
    assert!(spent(&sb) >= cap, "${} of ${cap}", spent(&sb));
    let requests = sb.noted("answered").len();
    assert!(
        requests <= 5 + 2,
        "{requests} requests: more than one a worker past the cap"
    );
    (sb, model)
}

#[test]
fn with_claude() {
    let (sb, _model) = holds_inside_a_turn(Cli::Claude, 0.2);
    let before = spent(&sb);
    sb.launch().says("may spend another");
    sb.wait().exits(1);
    assert!(spent(&sb) >= before + 0.9);
}

#[test]
fn with_opencode() {
    holds_inside_a_turn(Cli::OpenCode, 0.05);
}

#[test]
fn a_task_that_leaves_the_plan_still_counts() {
    let (sb, model) = project(Cli::Claude, "limits: { spend: 0.3 }");
    for slug in ["one", "two"] {
        let costly = crate::work(slug).tokens(0, 10_000);
        model.on(&marker(slug), [costly, Step::promise(slug).after(THINKING)]);
    }
    sb.plan([task("one")]);
    sb.run_to_end();
    sb.plan([task("two")]);
    sb.run_to_failure();
    sb.task("two").is(State::Stopped).because("limits.spend");
}
