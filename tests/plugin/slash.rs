//! Each slash command, through the real `claude` with a scripted model. The model has only the
//! permissions that the command gives it.

use std::path::PathBuf;

use serde_json::json;

use crate::support::{Model, Sandbox, State, Step, assert_has, assert_lacks, qa_results, task};

const AWKWARD: &str =
    "it's \"quoted\" $(touch expanded) `touch expanded`; touch expanded\ntouch expanded";

struct Session {
    sb: Sandbox,
    model: Model,
    plugin: PathBuf,
}

impl Session {
    fn new(sb: &Sandbox) -> Self {
        Self {
            model: sb.with_claude(),
            plugin: sb.copy_of_plugin(),
            sb: sb.clone(),
        }
    }

    /// Gives all that the model was told. `approved` is what the user would say yes to.
    #[track_caller]
    fn approving(&self, approved: &str, prompt: &str, mut steps: Vec<Step>) -> String {
        steps.push(Step::say("That is all."));
        self.model.on("", steps);
        let claude = self
            .sb
            .command("claude")
            .args(["-p", prompt, "--output-format=json"]);
        let claude = claude.args(["--permission-mode=dontAsk", "--allowedTools", approved]);
        let result = claude
            .arg("--plugin-dir")
            .arg(&self.plugin)
            .run()
            .ok()
            .json();
        assert_eq!(result["result"], "That is all.", "{result:#}");
        assert_eq!(result["permission_denials"], json!([]));
        assert!(!self.sb.exists("expanded"));
        self.model.requests().last().unwrap().conversation()
    }

    #[track_caller]
    fn send(&self, prompt: &str, steps: Vec<Step>) -> String {
        self.approving("Read", prompt, steps)
    }

    fn rewrite(&self, path: &str, content: &str) -> [Step; 2] {
        let path = self.sb.path(path);
        [
            Step::tool("Read", json!({ "file_path": path })),
            Step::tool("Write", json!({ "file_path": path, "content": content })),
        ]
    }
}

#[test]
fn init_and_spec_let_claude_write_the_plan_and_deepen_it() {
    let sb = Sandbox::new();
    let claude = Session::new(&sb);
    let plan =
        "mission: Log in\ntasks: [{ slug: auth, goal: Log in., scope: { create: [auth/] } }]";
    let mut steps = vec![Step::shell("swarm init --no-plan")];
    steps.extend(claude.rewrite(".swarm/plan.yaml", plan));
    steps.push(Step::shell("swarm spec"));
    let mission = format!("{AWKWARD}\n```sh\ntouch expanded\n```");
    let told = claude.send(&format!("/swarm-init {mission}"), steps);
    for part in [&mission, "wrote .swarm/AGENT.md", "The plan is valid"] {
        assert_has(&told, part);
    }

    let deeper = sb.read(".swarm/specs/auth.md") + "\nUse `login(name)`.\n";
    let mut steps = Vec::from(claude.rewrite(".swarm/specs/auth.md", &deeper));
    steps.push(Step::shell("swarm spec"));
    assert_has(
        &claude.send("/swarm-spec auth", steps),
        "Your edits are kept in the specs of auth",
    );
}

#[test]
fn launch_status_and_stop_drive_a_swarm_that_outlives_the_session() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin")]);
    sb.agent("auth", &["hold auth"]);
    let claude = Session::new(&sb);
    let told = claude.send(&format!("/swarm-launch {AWKWARD}"), vec![]);
    assert_has(&told, "the plan has no task");
    assert_has(&told, "ended with exit code 2");

    assert_has(
        &claude.send("/swarm-launch auth", vec![]),
        "ended with exit code 0",
    );
    sb.until_held("auth");
    sb.task("admin").is(State::Pending);
    assert_has(&claude.send("/swarm-status", vec![]), "1 working");
    assert_has(&claude.send("/swarm-stop", vec![]), "Stopped auth");
    sb.task("auth").is(State::Stopped);

    let yes = Step::shell("swarm __slash --for 9m drop --yes auth");
    let told = claude.approving("Bash(swarm *)", "/swarm-drop auth", vec![yes]);
    assert_has(&told, "Dropped auth");
    assert_has(
        &claude.send("/swarm-launch --mission night", vec![]),
        "no .swarm/plans/night.yaml",
    );
}

#[test]
fn merge_test_and_commit_finish_a_mission() {
    let sb = Sandbox::staged([task("auth")]);
    let (claude, start) = (Session::new(&sb), sb.rev("main"));
    let told = claude.send("/swarm-merge auth", vec![Step::shell("swarm diff auth")]);
    assert_has(&told, "Would merge into main");
    assert_has(&told, "+auth");
    assert_eq!(sb.rev("main"), start);
    let land = Step::shell("swarm __slash --for 9m merge --yes auth");
    claude.approving("Bash(swarm *)", "/swarm-merge", vec![land]);
    sb.task("auth").is(State::Merged);

    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    assert_has(&claude.send("/swarm-test", vec![]), "SHIP IT: 1 passed");

    let commit = Step::shell("swarm __slash --for 9m commit --yes -m 'It'\\''s $(all) done'");
    let told = claude.approving(
        "Bash(swarm *)",
        &format!("/swarm-commit {AWKWARD}"),
        vec![commit],
    );
    assert_has(&told, "QA: SHIP IT (1 passed)");
    assert_eq!(
        sb.git(&["log", "-1", "--format=%P %s"]),
        format!("{start} It's $(all) done")
    );
}

#[test]
fn commit_loads_the_skill_and_may_commit() {
    let sb = Sandbox::new();
    sb.write("README.md", "More.\n");
    let steps = vec![
        Step::tool("Skill", json!({ "skill": "swarm:commit-msg" })),
        Step::shell("git add README.md"),
        Step::shell("git commit -F - <<'END'\nSay more\n\nTested: not run\nEND"),
    ];
    let told = Session::new(&sb).send("/swarm:commit", steps);
    assert_has(&told, " M README.md");
    assert_has(&told, "Write one commit for one change");
    assert_eq!(sb.git(&["log", "-1", "--format=%s"]), "Say more");
}

#[test]
fn a_long_command_outlasts_the_wait_and_is_not_started_twice() {
    let sb = Sandbox::staged([task("auth")]);
    sb.agent("_qa", &[&format!("hold qa; {}", qa_results(&["FAIL"]))]);
    let start = || sb.swarm(&["__slash", "--for", "1s", "test"]).ok();
    start().says("To wait on: swarm __slash --for 9m --resume test");
    sb.until_held("qa");
    start().says("was not started");
    sb.release("qa");
    let ended = sb
        .swarm(&["__slash", "--for", "9m", "--resume", "test"])
        .ok();
    assert_lacks(
        &ended.says("NEEDS FIXES").says("exit code 1").stdout,
        "still running",
    );
    assert_eq!(sb.runs("_qa"), 1);
}
