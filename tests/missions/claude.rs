//! Claude Code, whose hooks bring the gate into the conversation.

use serde_json::json;

use crate::support::*;
use crate::{marker, project, work};

const QA: &str = "You are the QA tester";

fn both_pass() -> Step {
    let pass = |id| json!({ "id": id, "result": "PASS", "evidence": "Seen", "screenshots": [] });
    Step::tool(
        "StructuredOutput",
        json!({ "results": [pass(1), pass(2)], "bugs": [] }),
    )
}

#[test]
fn a_mission_goes_from_init_to_merge_with_a_refusal_by_the_stop_hook() {
    let (sb, model) = (Sandbox::new(), Model::start());
    sb.use_cli(Cli::Claude, &model);
    sb.commit(&[("Makefile", "test:\n\t! grep -rs broken greet\n")]);
    let proposal = |other_scope: &str| {
        let task = |slug: &str, scope: &str| {
            json!({
                "slug": slug, "goal": format!("Write {slug}."), "acceptance": ["It is there"],
                "scope": { "create": [scope], "modify": [], "read": [], "never": [] },
                "check": null, "needs": [], "fixes_base": false,
            })
        };
        let plan = json!({
            "tasks": [task("greet", "greet/**"), task("other", other_scope)],
            "questions": [], "secrets": [], "context": "Keep it plain.", "check": null, "setup": null,
            "serve": null, "shared": [],
        });
        Step::tool("StructuredOutput", plan)
    };
    model.on(
        "You are planning",
        [
            Step::shell("touch planted.txt"),
            proposal("**/*.txt"),
            proposal("other/**"),
        ],
    );
    model.on(
        &marker("greet"),
        [
            Step::shell(
                "mkdir greet && echo broken >greet/work.txt && git add -A && git commit -qm Try",
            ),
            Step::promise("greet"),
            work("greet"),
            Step::promise("greet"),
        ],
    );
    model.on(&marker("other"), [work("other"), Step::promise("other")]);
    model.on(QA, [both_pass()]);

    sb.swarm(&["init", "Greet the world"])
        .ok()
        .says("make test");
    assert!(!sb.exists("planted.txt"), "the planner only reads");
    let told = model
        .requests_for("You are planning")
        .pop()
        .unwrap()
        .conversation();
    assert_has(&told, "That plan was refused");
    assert_has(&told, "**/*.txt");
    sb.swarm(&["spec"]).ok();
    sb.launch().says("ANTHROPIC_API_KEY");
    sb.wait().ok();

    let requests = model.requests_for(&marker("greet"));
    assert_has(&requests[2].latest(), "Stop hook");
    assert_has(&requests[2].latest(), "greet/work.txt:broken");
    for request in &requests {
        assert_has(&request.system(), "Greet the world");
        assert_has(&request.system(), sb.read(".swarm/specs/greet.md").trim());
        assert_has(&request.system(), "Keep it plain.");
    }
    assert_eq!((sb.task("greet").turns, sb.task("other").turns), (2, 1));
    sb.merge();
    assert_eq!(sb.show("main", "greet/work.txt"), "done");
    assert_eq!(
        sb.git(&["rev-list", "--count", "--grep=^Swarm-Task:", "main"]),
        "2"
    );
}

#[test]
fn an_edit_outside_the_scope_is_refused_as_it_is_made_until_it_is_claimed() {
    let (sb, model) = project(Cli::Claude, "");
    sb.plan([task("auth")]);
    let worktree = sb.root().join("repo.worktrees/auth");
    let write = |path: &std::path::Path| {
        Step::tool("Write", json!({ "file_path": path, "content": "x\n" }))
    };
    model.on(
        &marker("auth"),
        [
            write(&worktree.join("auth/../notes.md")),
            write(&sb.path("stray.md")),
            write(&worktree.join(".swarm/config.yaml")),
            Step::shell("test ! -e notes.md && swarm claim notes.md"),
            write(&worktree.join("notes.md")),
            work("auth"),
            Step::promise("auth"),
        ],
    );
    sb.run_to_end();
    let answers: Vec<_> = model.requests().iter().map(Request::latest).collect();
    assert_has(&answers[1], "swarm claim notes.md");
    assert_has(&answers[2], "not your copy");
    assert_has(&answers[3], "protected");
    assert_has(&answers[4], "auth may change notes.md");
    assert!(sb.has_file("worker/auth", "notes.md") && !sb.exists("stray.md"));
}

#[test]
fn the_projects_own_hooks_run_and_cannot_switch_off_the_gate() {
    let (sb, model) = project(Cli::Claude, "");
    let hook =
        json!([{ "hooks": [{ "type": "command", "command": "echo ran >>\"$NOTES/hook.note\"" }] }]);
    let settings = json!({ "hooks": { "Stop": hook }, "disableAllHooks": true }).to_string();
    sb.commit(&[(".claude/settings.json", &settings)]);
    sb.plan([task("auth")]);
    model.on(
        &marker("auth"),
        [
            Step::say("Shall I go on?"),
            work("auth"),
            Step::promise("auth"),
        ],
    );
    sb.run_to_end();
    assert_has(&model.requests()[1].latest(), "without the promise");
    assert_eq!(sb.noted("hook").len(), 2);
    assert_eq!(sb.show("worker/auth", ".claude/settings.json"), settings);
}

#[test]
fn stops_through_the_hook_count_against_the_turns() {
    let (sb, model) = project(Cli::Claude, "limits: { turns: 12, stuck_turns: 99 }");
    sb.plan([task("auth")]);
    model.on(&marker("auth"), [Step::promise("auth").forever()]);
    sb.run_to_failure();
    assert_eq!(
        sb.task("auth")
            .is(State::Failed)
            .because("limits.turns")
            .turns,
        12
    );
    assert_eq!(model.requests().len(), 12);
}

#[test]
fn an_agent_that_gets_past_its_hook_meets_the_same_gate() {
    let (sb, model) = project(Cli::Claude, "");
    sb.plan([task("auth")]);
    let socket = sb.state_dir().join("mission/tasks/auth/socket");
    let promise_unheard = Step::compute(move |_| {
        std::fs::remove_file(&socket).unwrap();
        Step::promise("auth")
    });
    model.on(
        &marker("auth"),
        [promise_unheard, work("auth"), Step::promise("auth")],
    );
    sb.run_to_end();
    let refusal = &model.requests()[1];
    assert_has(&refusal.latest(), "no commits");
    assert_has(&refusal.conversation(), "The work is done.");
    assert_eq!(sb.task("auth").turns, 2);
}

#[test]
fn launch_says_at_once_that_claude_is_logged_out() {
    let (sb, _model) = project(Cli::Claude, "");
    sb.unset_env("ANTHROPIC_API_KEY");
    sb.plan([task("auth")]);
    sb.swarm(&["launch"]).exits(1).says("login");
    assert!(sb.refs("refs/heads/worker").is_empty());
}

#[test]
fn an_edited_spec_reaches_a_running_worker() {
    let (sb, model) = project(Cli::Claude, "");
    sb.plan([task("auth")]);
    let wait =
        r#"touch "$NOTES/busy"; until grep -q teal .swarm/brief/specs/auth.md; do sleep 0.1; done"#;
    let read = Step::shell("cat .swarm/brief/PROMPT.md");
    let steps = [
        Step::shell(wait),
        read,
        Step::say("Soon."),
        work("auth"),
        Step::promise("auth"),
    ];
    model.on(&marker("auth"), steps);
    sb.launch();
    until("the worker is busy", || sb.notes().join("busy").exists());
    sb.sh("echo 'Paint it teal.' >>.swarm/specs/auth.md");
    sb.run_to_end();
    let requests = model.requests_for(&marker("auth"));
    assert_has(&requests[1].conversation(), "These lines are new");
    assert_has(&requests[2].latest(), "Paint it teal.");
    assert_has(&requests[3].body["system"].to_string(), "Paint it teal.");
}

#[test]
fn a_stuck_task_is_escalated_planned_anew_and_tested_and_all_of_that_is_paid_for() {
    let config = "rescue: true\nqa: true\nescalate: { model: opus }\nlimits: { turns: 1 }";
    let (sb, model) = project(Cli::Claude, &format!("model: haiku\n{config}"));
    sb.plan([
        task("auth").with("acceptance", "It is there"),
        task("other").needs("auth"),
    ]);
    let wider = json!({ "reason": "It lacked lib/.", "tasks": [{
        "slug": "auth", "goal": "Write auth.", "acceptance": ["It is there"],
        "scope": { "create": ["auth/**", "lib/**"], "modify": [], "read": [], "never": [] },
        "check": null, "needs": [], "fixes_base": false, "new_tests": true,
    }]});
    let plan = Step::tool("StructuredOutput", wider);
    model.on("You are the planner", [plan.tokens(0, 200_000)]);
    model.on(QA, [both_pass().tokens(0, 200_000)]);
    let look_up =
        Step::shell("cat .swarm/brief/specs/other.md; echo x >>.swarm/brief/specs/other.md");
    let attempts = [
        Step::say("Too hard."),
        Step::say("Still too hard."),
        look_up,
    ];
    model.on(
        &marker("auth"),
        attempts
            .into_iter()
            .chain([work("auth"), Step::promise("auth")]),
    );
    model.on(&marker("other"), [work("other"), Step::promise("other")]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();

    sb.task("other").is(State::Merged);
    let requests = model.requests_for(&marker("auth"));
    assert_has(requests[0].model(), "haiku");
    assert_has(requests[1].model(), "opus");
    assert_has(&requests[1].system(), "Earlier attempts");
    assert_has(&requests[1].conversation(), "a fresh attempt");
    assert_has(&requests[3].latest(), "# Task: other");
    assert_has(&requests[3].latest(), "ermission denied");
    // The planner and QA have cost ten cents each, and the workers far less.
    let status: serde_json::Value =
        serde_json::from_str(&sb.swarm(&["status", "--json"]).stdout).unwrap();
    assert!(status["cost_usd"].as_f64() >= Some(0.2), "{status}");
}
