//! The plugin's commands, agent, skill and hooks, through the real `claude`.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::echo_review;
use crate::support::{Cli, Model, SWARM, Sandbox, Step, alive, assert_has, assert_lacks, until};

impl Sandbox {
    /// With the plugin, and with jobs going to the scripted agent if a test gives it snippets.
    pub fn with_claude() -> (Self, Model) {
        let (sb, model) = Self::with_cli(Cli::Claude);
        sb.link_program("swarm", SWARM);
        let parts = [".claude-plugin", "agents", "commands", "hooks", "skills"];
        let parts = parts.map(|part| Path::new(env!("CARGO_MANIFEST_DIR")).join(part));
        let copy = sb.at(sb.plugin());
        copy.command("cp").arg("-R").args(parts).arg(".").run().ok();
        sb.sh("claude plugin marketplace add ../plugin* && claude plugin install swarm@swarm");
        (sb, model)
    }

    fn plugin(&self) -> PathBuf {
        self.root().join("plugin with spaces")
    }

    /// All its events. It may run only what the command, skill or `--allowedTools` allows.
    #[track_caller]
    pub fn claude(&self, args: &[&str]) -> String {
        let claude = self.command("claude").arg("-p").args(args);
        let flags = [
            "--output-format=stream-json",
            "--verbose",
            "--permission-mode=dontAsk",
        ];
        claude.args(flags).run().ok().stdout
    }

    fn script_jobs(&self, snippets: &[&str]) {
        self.config("delegate: { agent: scripted }");
        self.agent("_job", snippets);
    }
}

/// Runs the first shell block of the instructions that the model was given, with `edit` applied.
fn follow_instructions(edit: impl Fn(&str) -> String + Send + Sync + 'static) -> Step {
    Step::compute(move |request| {
        let prompts = request.prompts();
        let block = prompts.split("```sh\n").nth(1).expect("a shell block");
        Step::shell(&edit(block.split("\n```").next().unwrap()))
    })
}

#[test]
fn each_command_may_run_what_it_tells_claude_to() {
    let (sb, model) = Sandbox::with_claude();
    let approve = echo_review("approve");
    sb.script_jobs(&["echo Answered", "put fixed.txt", &approve, &approve]);
    let typed = "it's \"odd\" $(touch pwned) `id`";
    for (run, command, result, brief) in [
        (1, "/swarm-delegate", "Answered", typed),
        (2, "/swarm-rescue", "A fixed.txt", typed),
        (3, "/swarm-review", "Verdict: approve", "+text"),
        (
            4,
            "/swarm-adversarial-review",
            "Verdict: approve",
            "Be adversarial",
        ),
    ] {
        let fill_in = move |block: &str| block.replace(" OPTIONS", "").replace("THE TASK", typed);
        model.on("", [follow_instructions(fill_in), Step::say("Done.")]);
        sb.claude(&[&format!("{command} {typed}")]);
        let last = model.requests().pop().unwrap();
        assert_has(&last.prompts(), typed);
        assert_has(&last.latest(), result);
        assert_has(&sb.prompt("_job", run), brief);
    }
    for (arguments, result) in [
        ("", "review  done"),
        ("result $(touch pwned)", "unexpected argument"),
    ] {
        model.on("", [Step::say("Done.")]);
        sb.claude(&[&format!("/swarm-jobs {arguments}")]);
        assert_has(&model.requests().pop().unwrap().latest(), result);
    }
    assert!(!sb.exists("pwned"));
}

#[test]
fn the_skill_and_the_worker_agent_delegate() {
    let (sb, model) = Sandbox::with_claude();
    sb.script_jobs(&["echo From the job"]);
    let delegate = || follow_instructions(|block| block.replace(" OPTIONS", ""));
    let skill = Step::tool("Skill", json!({ "skill": "swarm:swarm-delegation" }));
    model.on("", [skill, delegate(), Step::say("Done.")]);
    sb.claude(&["Read a lot", "--allowedTools=Skill"]);
    assert_has(&model.requests()[0].prompts(), "swarm-delegation");
    assert_has(&model.requests()[2].latest(), "From the job");

    let call = json!({ "description": "d", "subagent_type": "swarm:opencode-worker", "prompt": "SUBTASK", "run_in_background": false });
    model.on("SUBTASK", [delegate(), Step::say("Delivered.")]);
    model.on(
        "",
        [Step::tool("Agent", call), Step::say("Done.").forever()],
    );
    sb.claude(&["Use the worker", "--allowedTools=Bash(swarm *)"]);
    assert_has(&model.requests_for("SUBTASK")[1].latest(), "From the job");
}

#[test]
fn advice_comes_only_where_it_helps_and_options_reach_the_jobs() {
    let (sb, model) = Sandbox::with_claude();
    let told = |prompt: &str| {
        model.on("", [Step::say("Done.")]);
        sb.claude(&[prompt]);
        let all = model.requests().pop().unwrap().conversation();
        ["A cheaper model can take work", "looks like bulk work"].map(|part| all.contains(part))
    };
    let bulk = "Add a licence header to every source file";
    sb.hide_programs(&["opencode"]);
    assert_eq!(told(bulk), [false, false]);
    sb.script_jobs(&["echo Asked $SWARM_MODEL"]);
    assert_eq!(told(bulk), [true, true]);
    assert_eq!(told("Fix the typo"), [true, false]);
    sb.set_env("SWARM_TASK", "auth");
    assert_eq!(told(bulk), [false, false]);
    sb.unset_env("SWARM_TASK");

    sb.sh("claude plugin uninstall swarm@swarm; claude plugin install swarm@swarm --config routing_policy=false --config nudge=false --config \"tier_flash=it's/one, two\"");
    assert_eq!(told(bulk), [false, false]);
    told("/swarm-setup");
    assert_has(
        &model.requests().pop().unwrap().latest(),
        "it's/one, then two",
    );
    model.on(
        "",
        [Step::shell("swarm delegate Hello"), Step::say("Done.")],
    );
    sb.claude(&["Delegate", "--allowedTools=Bash"]);
    assert_has(&model.requests().pop().unwrap().latest(), "Asked it's/one");
}

#[test]
fn the_hooks_are_silent_without_the_program_or_with_another_of_its_name() {
    let sb = Sandbox::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("hooks/delegate.sh");
    sb.hide_programs(&["swarm"]);
    for _ in ["missing", "another"] {
        for event in ["start", "prompt", "stop", "end"] {
            assert_eq!(
                sb.command("sh").arg(&script).arg(event).run().ok().text(),
                ""
            );
        }
        sb.write_script(sb.bin().join("swarm"), "echo Usage; echo Usage >&2; exit 2");
    }
}

#[test]
fn the_review_gate_is_bounded_and_a_reviewer_that_cannot_run_lets_claude_stop() {
    let (sb, model) = Sandbox::with_claude();
    let (object, approve) = (echo_review("needs-attention"), echo_review("approve"));
    sb.script_jobs(&[&object, &approve, &object, &object, "echo Nonsense"]);
    sb.write("earlier.txt", "Not from this turn.\n");
    let turn = |prompt: &str, edits: usize| {
        let edit = [Step::shell("echo more >>mean.py"), Step::say("Done.")];
        match edits {
            0 => model.on("", [Step::say("Done.")]),
            _ => model.on("", edit.into_iter().cycle().take(2 * edits)),
        };
        sb.claude(&[prompt, "--allowedTools=Bash"])
    };
    turn("Edit", 1);
    turn("/swarm-setup --enable-review-gate", 0);
    assert_has(
        &model.requests().pop().unwrap().latest(),
        "review gate is on",
    );
    turn("Only talk", 0);
    assert_eq!(sb.runs("_job"), 0);

    assert_has(&turn("Edit", 2), "review gate: approved");
    assert_has(
        &model.requests().pop().unwrap().conversation(),
        "Divides by zero",
    );
    assert_lacks(&sb.prompt("_job", 1), "earlier.txt");
    assert_has(&turn("Edit", 3), "after 2 rounds");
    assert_eq!(sb.runs("_job"), 4);
    assert_has(&turn("Edit", 1), "this turn is not reviewed");

    turn("/swarm-setup --disable-review-gate", 0);
    assert_lacks(&turn("Edit", 1), "review gate");
    assert!(
        model
            .requests()
            .iter()
            .all(|request| request.marker.is_some())
    );
}

#[test]
fn a_sessions_jobs_end_with_it_and_no_others() {
    let (sb, model) = Sandbox::with_claude();
    let other = sb.new_repo("other");
    other.script_jobs(&["hold users", "hold claudes"]);
    let users = other.delegate_in_background(&["Mine"]);
    sb.until_held("users");
    let start = "swarm delegate -d ../other --background Slow; until [ -e $NOTES/claudes.held.note ]; do sleep 0.1; done";
    model.on("", [Step::shell(start), Step::say("Done.")]);
    sb.claude(&["Delegate", "--allowedTools=Bash"]);
    let agent = sb.until_held("claudes");
    until("the session's job has ended", || !alive(agent));
    other
        .swarm(&["jobs", "result", "--wait"])
        .exits(2)
        .says("session that started the job has ended");
    other.until_job(&users, "running");
}

#[test]
fn inside_tmux_setup_opens_one_side_pane() {
    let (sb, model) = Sandbox::with_claude();
    sb.script_jobs(&["echo Visible"]);
    let new = sb.tmux(&["new-session", "-d", "-x", "200", "-P", "-F", "#{pane_id}"]);
    sb.set_env("TMUX_PANE", new.ok().stdout.trim());
    model.on("", [Step::say("Done.").forever()]);
    sb.claude(&["/swarm-setup"]);
    assert_has(&model.requests()[0].latest(), "Delegation is ready");
    sb.claude(&["/swarm-jobs watch"]);
    assert_eq!(sb.tmux(&["list-panes"]).stdout.lines().count(), 2);
    let shows = |text| {
        sb.tmux(&["capture-pane", "-p", "-t", "{right}"])
            .stdout
            .contains(text)
    };
    until("the pane is watching", || shows("Watching"));
    sb.delegate(&["Hello"]).ok();
    until("the pane shows the job", || shows("Visible"));
}
