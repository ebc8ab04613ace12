//! The same night for each of the three agents.

use std::sync::mpsc;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::*;
use crate::{marker, project, work};

/// Kills the agent's own program, and nothing of swarm's: the process that the keeper started.
const KILL_THE_AGENT: &str = r#"
    agent=$$
    while parent=$(ps -o ppid= -p "$agent" | tr -d ' ') && ! ps -o args= -p "$parent" | grep -q '/swarm __kee[p]'; do
        agent=$parent
        [ "$agent" -gt 1 ] || exit 1
    done
    kill -9 "$agent"; sleep 60"#;

fn rate_limit(cli: Cli, until: Timestamp) -> Step {
    match cli {
        Cli::Claude => Step::fail(429, "Limit reached")
            .header("anthropic-ratelimit-unified-status", "rejected")
            .header("anthropic-ratelimit-unified-reset", until.as_second())
            .header(
                "anthropic-ratelimit-unified-representative-claim",
                "five_hour",
            ),
        Cli::OpenCode => Step::fail(429, "Rate limit reached").header("retry-after", 7200),
        Cli::Codex => Step::fail_with(
            429,
            json!({ "type": "usage_limit_reached", "resets_at": until.as_second() }),
        ),
    }
}

fn use_a_subscription(sb: &Sandbox) {
    sb.unset_env("ANTHROPIC_API_KEY");
    sb.set_env("CLAUDE_CODE_OAUTH_TOKEN", "dummy");
}

fn survives_a_refusal_a_crash_and_a_rate_limit(cli: Cli) {
    let (sb, model) = project(cli, "");
    use_a_subscription(&sb);
    sb.plan([task("auth")]);
    let escape = format!("echo x >'{}'", sb.path("escaped.txt").display());
    model.on(
        &marker("auth"),
        [
            Step::shell(&escape).saying("I remember the number 4711."),
            Step::promise("auth"),
            Step::shell(&format!(
                "mkdir auth && echo half >auth/draft.txt; {KILL_THE_AGENT}"
            )),
            Step::compute(move |_| {
                rate_limit(cli, Timestamp::now() + SignedDuration::from_secs(2))
            }),
            work("auth"),
            Step::promise("auth"),
        ],
    );
    sb.run_to_end();

    let requests = model.requests();
    assert_eq!(requests.len(), 6);
    assert_has(&requests[2].latest(), "no commits");
    assert_has(&requests[5].conversation(), "I remember the number 4711.");
    assert!(!sb.exists("escaped.txt"), "the fence holds");
    assert_eq!(sb.show("worker/auth", "auth/draft.txt"), "half");
    assert_eq!(sb.task("auth").turns, 3, "the rate limit costs no turn");
    let milestones = sb.read(sb.state_dir().join("mission/tasks/auth/milestones.jsonl"));
    for kind in ["refused", "crashed", "paused"] {
        assert_has(&milestones, &format!(r#""kind":"{kind}""#));
    }
}

fn fails_at_once_on_a_bad_key(cli: Cli) {
    let (sb, model) = project(cli, "");
    sb.plan([task("auth")]);
    model.on_probe(|_| true, [Step::fail(400, "No clear answer").forever()]);
    model.on("", [Step::fail(401, "Invalid key").forever()]);
    sb.run_to_failure();
    assert_eq!(sb.task("auth").is(State::Failed).because("login").turns, 0);
    assert!(model.requests().len() <= 6, "no retry loop of swarm's own");
}

macro_rules! for_each_cli {
    ($($test:ident),*) => {$(
        mod $test {
            use crate::support::Cli;

            #[test]
            fn claude() {
                super::$test(Cli::Claude);
            }

            #[test]
            fn opencode() {
                super::$test(Cli::OpenCode);
            }

            #[test]
            fn codex() {
                super::$test(Cli::Codex);
            }
        }
    )*};
}

for_each_cli!(
    survives_a_refusal_a_crash_and_a_rate_limit,
    fails_at_once_on_a_bad_key
);

#[test]
fn one_mission_mixes_all_three_each_with_its_model() {
    let (sb, model) = project(Cli::Claude, "limits: { spend: 5 }");
    let chosen = [
        ("front", "claude", "claude-haiku-4-5"),
        ("back", "opencode", "mock/reviewer"),
        ("glue", "codex", "other"),
    ];
    for (slug, ..) in chosen {
        model.on(&marker(slug), [work(slug), Step::promise(slug)]);
    }
    sb.use_cli(Cli::OpenCode, &model);
    sb.use_cli(Cli::Codex, &model);
    let [front, back, glue] =
        chosen.map(|(slug, agent, name)| task(slug).with("agent", agent).with("model", name));
    sb.plan([front, back, glue.needs("front").needs("back")]);
    sb.swarm(&["launch", "--merge"])
        .ok()
        .says("codex reports no cost");
    sb.wait().ok().says("240 tok");

    for (slug, _, name) in chosen {
        assert!(sb.has_file("main", &format!("{slug}/work.txt")));
        assert_has(
            model.requests_for(&marker(slug))[0].model(),
            name.trim_start_matches("mock/"),
        );
        assert_eq!(sb.task(slug).cost_usd.is_some(), slug != "glue");
    }
}

#[test]
fn a_fallback_takes_over_during_a_quota_window_and_starts_from_the_commits() {
    let (sb, model) = project(Cli::Claude, "fallback: [codex]");
    use_a_subscription(&sb);
    sb.use_cli(Cli::Codex, &model);
    sb.plan([
        task("auth").with("model", "claude-haiku-4-5"),
        task("later").needs("auth"),
    ]);
    let tonight = Timestamp::now() + SignedDuration::from_hours(5);
    model.on(
        &marker("auth"),
        [
            work("auth"),
            rate_limit(Cli::Claude, tonight),
            Step::promise("auth"),
        ],
    );
    model.on(&marker("later"), [work("later"), Step::promise("later")]);
    sb.run_to_end();

    let models: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.model() == "coder")
        .collect();
    assert_eq!(models, [false, false, true, true, true]);
    assert_has(&model.requests()[2].latest(), "git log");
}

#[test]
fn a_reset_that_is_days_away_stops_the_swarm() {
    let (sb, model) = project(Cli::Claude, "limits: { parallel: 1 }");
    use_a_subscription(&sb);
    sb.plan([task("auth"), task("next")]);
    model.on(
        "",
        [rate_limit(
            Cli::Claude,
            Timestamp::now() + SignedDuration::from_hours(72),
        )],
    );
    model.on(&marker("auth"), [work("auth"), Step::promise("auth")]);
    model.on(&marker("next"), [work("next"), Step::promise("next")]);
    sb.run_to_failure();
    for slug in ["auth", "next"] {
        sb.task(slug).is(State::Stopped).because("too long to wait");
    }
}

#[test]
fn a_lost_conversation_is_replaced_by_a_new_one() {
    let (sb, model) = project(Cli::Claude, "");
    sb.plan([task("auth")]);
    let (arrived, waiting) = mpsc::sync_channel(1);
    let hang = Step::compute(move |_| {
        arrived.send(()).unwrap();
        Step::hang()
    });
    model.on(
        &marker("auth"),
        [
            work("auth").saying("Old news."),
            hang,
            Step::promise("auth"),
        ],
    );
    sb.launch();
    waiting.recv_timeout(DEADLINE).unwrap();
    sb.swarm(&["stop"]).ok();
    std::fs::remove_dir_all(sb.home().join(".claude/projects")).unwrap();
    sb.run_to_end();
    let last = model.requests().pop().unwrap();
    assert_lacks(&last.conversation(), "Old news.");
    assert_has(&last.system(), "Build the auth part.");
}

#[test]
fn codex_hears_of_a_command_that_it_left_running() {
    let (sb, model) = project(Cli::Codex, "");
    sb.plan([task("auth")]);
    let command = serde_json::json!({ "cmd": "sleep 600", "yield_time_ms": 500 });
    model.on(
        &marker("auth"),
        [
            Step::tool("exec_command", command),
            Step::say("I will wait for that."),
            work("auth"),
            Step::say("<promise>AUTH_COMPLETE</promise>"),
        ],
    );
    sb.run_to_end();
    assert_has(&model.requests()[2].latest(), "did not finish: sleep.");
}
