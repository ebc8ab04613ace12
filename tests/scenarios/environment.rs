//! What agents and checks find in their worktree and their environment.

use std::collections::BTreeSet;

use crate::steps::each;
use crate::support::*;

#[test]
fn tracked_files_with_names_that_swarm_also_uses_stay_as_they_are() {
    let sb = Sandbox::with_tasks(&["a"]);
    let files = [
        (".claude/settings.json", "{\"hooks\": {}}\n"),
        (".gitignore", "*.log\n"),
        ("AGENT.md", "Ours.\n"),
        ("PROMPT.md", "Ours too.\n"),
    ];
    sb.git(&["add", ".swarm"]);
    let start = sb.commit(&files);
    sb.agent("a", &[r#"note dirt "$(git status --porcelain)"; finish"#]);
    sb.lands_everything();
    assert_eq!(sb.noted("dirt"), [""]);
    for (path, text) in files {
        assert_eq!(sb.worktree("a").read(path), text);
    }
    assert_eq!(sb.git(&["diff", "--name-only", &start]), "a/work.txt");
}

#[test]
fn copy_setup_and_ports_supply_each_worktree_and_the_queue() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit(&[
        (".gitignore", ".env*\npackages/\n"),
        (".worktreeinclude", ".env.local\n"),
    ]);
    for name in [".env", ".env.local", ".env.production"] {
        sb.write(name, "A=1");
    }
    sb.commit_check(
        "ls .env .env.local packages/$SWARM_TASK; test ! -e .env.production
         test $SWARM_PORT -gt 1024; note checked $SWARM_TASK",
    );
    sb.checked_config("copy: [.env]\nsetup: test -e .env && mkdir -p packages/$SWARM_TASK");
    let agent = r#"sh test.sh; cmp "$PROMPT" "$SWARM_PROMPT_FILE"
        note ports $SWARM_PORT; hold both; finish"#;
    sb.agent("a", &[agent]);
    sb.agent("b", &[agent]);
    sb.launch();
    until("both run", || sb.noted("ports").len() == 2);
    sb.release("both");
    sb.wait().ok();

    let ports = sb.noted_pids("ports");
    assert!(ports[0].abs_diff(ports[1]) >= 10);
    let checked = BTreeSet::from_iter(sb.noted("checked"));
    assert_eq!(Vec::from_iter(checked), ["_queue", "a", "b"]);
}

#[test]
fn a_failing_setup_is_reported_as_that() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.checked_config("setup: echo no network; false");
    let refusal = sb.swarm(&["launch"]).exits(1).says("setup");
    refusal.says("no network").never_says("check is red");

    sb.checked_config("setup: echo no room; test $SWARM_TASK = _queue");
    sb.run_to_failure();
    let task = sb.task("a").is(State::Failed);
    task.because("setup").because("no room");
    assert_eq!(sb.runs("a"), 0);
}

#[test]
fn variables_that_point_at_the_users_checkout_do_not_lead_a_check_there() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check(
        r#"note seen "$CARGO_TARGET_DIR:$VIRTUAL_ENV:$PYTHONPATH:$GIT_DIR:$GIT_WORK_TREE:$PWD:"
        test "$(git rev-parse --show-toplevel)" = "$PWD"; test "$PYTHONPATH" = "$PWD/src""#,
    );
    let mut launch = sb.command(SWARM).arg("launch");
    for (name, path) in [
        ("CARGO_TARGET_DIR", "target"),
        ("VIRTUAL_ENV", ".venv"),
        ("PYTHONPATH", "src"),
        ("GIT_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_INDEX_FILE", ".git/index"),
    ] {
        launch = launch.env(name, sb.path(path));
    }
    let before = sb.checkout_state();
    launch.run().ok();
    sb.wait().ok();
    assert_eq!(sb.checkout_state(), before);
    each(["/", ":"], |end| {
        let checkout = format!("{}{end}", sb.dir.display());
        assert_lacks(&sb.noted("seen").join("\n"), &checkout);
    });
}

#[test]
fn watching_the_status_never_locks_an_agent_out_of_its_index() {
    let sb = Sandbox::with_tasks(&["a"]);
    let commits = "for n in $(seq 40); do put a/$n; commit; done; finish";
    sb.agent("a", &[commits]);
    sb.launch();
    while sb.status().running {
        sb.swarm(&["status"]).ok();
    }
    assert!(sb.task("a").staged);
    assert_eq!(sb.runs("a"), 1);
}

#[test]
fn each_worker_and_the_queue_get_a_compose_project_that_is_torn_down() {
    let sb = Sandbox::new();
    sb.commit(&[("compose.yaml", "services:\n  db:\n    image: postgres\n")]);
    let docker = r#"for word; do
        case $word in up | down) echo "$COMPOSE_PROJECT_NAME" >>"$NOTES/$word.note" ;; esac
    done"#;
    sb.write_script("../bin/docker", docker);
    sb.set_env("COMPOSE_PROJECT_NAME", "mine");
    sb.swarm(&["init", "--no-plan"]).ok();
    let written = sb.read(".swarm/config.yaml").replace("qa: true", "");
    sb.config(&(written + "check: docker compose up\n"));
    sb.tasks(&["a", "b"]);
    sb.run_to_end();
    let [up, down] = ["up", "down"].map(|verb| BTreeSet::from_iter(sb.noted(verb)));
    assert!(up.len() == 3 && !up.contains("mine"), "{up:?}");
    assert_eq!(up, down);
}
