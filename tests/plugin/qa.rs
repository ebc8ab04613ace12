//! `swarm test` and `swarm try`, with a scripted agent.

use serde_json::{Value, json};

use crate::support::{
    Request, Running, Sandbox, Step, Task, alive, assert_has, kill, poll, qa_results, reply, task,
    until,
};

fn auth() -> Task {
    task("auth").with("acceptance", json!(["It logs in", "It refuses"]))
}

fn results(report: &Value) -> Vec<&str> {
    let rows = report["rows"].as_array().unwrap().iter();
    rows.map(|row| row["result"].as_str().unwrap()).collect()
}

fn pass(_: &Request) -> Step {
    let row = json!({ "id": 1, "result": "PASS", "evidence": "now", "screenshots": [] });
    Step::tool("StructuredOutput", json!({ "results": [row] }))
}

fn served(command: &Running) -> String {
    let url = poll("it prints the address", || {
        Some(command.so_far().stdout).filter(|out| out.ends_with('\n'))
    });
    let page = minreq::get(url.trim()).send().unwrap();
    page.as_str().unwrap().trim().into()
}

#[test]
fn a_criterion_that_is_left_out_is_asked_for_again_and_is_no_pass() {
    let sb = Sandbox::staged([auth()]);
    sb.agent(
        "_qa",
        &[&format!("echo SHIP IT; {}", qa_results(&["PASS"]))],
    );
    let report = sb.swarm(&["test", "--json"]).exits(1).json();
    assert_eq!(results(&report), ["PASS", "BLOCKED"]);
    assert_eq!(report["commit"], sb.rev("swarm/staging"));
    assert_has(&sb.prompt("_qa", 1), "2. (auth) It refuses");
    assert_has(&sb.prompt("_qa", 2), "no result with evidence yet: 2.");
}

#[test]
fn an_unfinished_task_is_blocked_and_one_without_criteria_is_held_to_its_goal() {
    let sb = Sandbox::new();
    sb.plan([task("auth"), task("admin")]);
    sb.agent("admin", &["give_up 'no design'"]);
    sb.swarm(&["test"]).exits(1).says("swarm launch");
    sb.run_to_failure();
    sb.agent("_qa", &[&qa_results(&["PASS", "PASS"])]);
    let output = sb.swarm(&["test", "--fix"]).exits(1);
    let output = output.says("PASS     Build the auth part.");
    output.says("admin is not finished").never_says("Added");
}

#[test]
fn failures_become_tasks_once_even_where_tasks_share_files() {
    let admin = task("admin").needs("auth").modify("auth/**");
    let sb = Sandbox::staged([auth(), admin]);
    sb.agent("_qa", &[&qa_results(&["PASS", "FAIL", "FAIL"])]);
    sb.swarm(&["test"]).exits(1).says("1 passed, 2 failed");
    let fix = || sb.swarm(&["test", "--last", "--fix"]).exits(1);
    fix().says("Added fix-auth, fix-admin");
    fix().says("already");
    assert_eq!(sb.runs("_qa"), 1);

    sb.agent("fix-auth", &["put auth/fix; commit; promise"]);
    sb.agent("fix-admin", &["put admin/fix; commit; promise"]);
    sb.run_to_end();
    assert_has(
        &sb.prompt("fix-auth", 1),
        "Expected: It refuses\nQA saw: saw 2",
    );
    sb.agent("_qa", &[&qa_results(&["PASS"; 3])]);
    sb.swarm(&["test"]).ok().says("SHIP IT: 3 passed");
}

#[test]
fn only_pictures_in_the_worktree_are_kept_and_evidence_stays_text() {
    let sb = Sandbox::staged([task("auth")]);
    sb.write("mine.png", "the user's");
    let names = json!(["a.png", "gone.png", "README.md", sb.path("mine.png")]);
    let row =
        json!({ "id": 1, "result": "PASS", "evidence": "\u{1b}[2Jfine", "screenshots": names });
    let reply = json!({ "results": [row] });
    sb.agent(
        "_qa",
        &[&format!(
            "put .swarm/qa/a.png picture; printf '%s\\n' '{reply}'"
        )],
    );
    let output = sb.swarm(&["test", "--json"]).ok();
    let row = &output.json()["rows"][0];
    assert_eq!(row["evidence"], "fine");
    assert_eq!(row["screenshots"].as_array().unwrap().len(), 1);
    assert_eq!(
        sb.read(row["screenshots"][0].as_str().unwrap()),
        "picture\n"
    );
}

#[test]
fn nothing_passes_with_a_changed_file_or_a_bug_that_cannot_be_read() {
    let sb = Sandbox::staged([auth()]);
    let changing = format!("put README.md; {}", qa_results(&["PASS", "FAIL"]));
    sb.agent("_qa", &[&changing]);
    let output = sb.swarm(&["test", "--json"]).exits(1);
    let report = output.says("README.md changed during QA").json();
    assert_eq!(results(&report), ["BLOCKED", "FAIL"]);
    assert_eq!(sb.read("README.md"), "A project.\n");

    let rows = [1, 2].map(|id| json!({ "id": id, "result": "PASS", "evidence": "Seen" }));
    let answer = reply(json!({ "results": rows, "bugs": ["It loses data"] }));
    sb.agent("_qa", &[&answer]);
    let output = sb.swarm(&["test", "--json"]).exits(1).says("It loses data");
    assert_eq!(results(&output.json()), ["PASS", "PASS", "BLOCKED"]);
}

#[test]
fn an_agent_that_edits_the_work_has_not_tested_it() {
    let sb = Sandbox::staged([task("auth")]);
    sb.config("agent: claude");
    let model = sb.with_claude();
    let file = sb.root().join("repo.worktrees/_qa/auth/work.txt");
    let edit = json!({ "file_path": file, "old_string": "auth", "new_string": "fixed" });
    let read = Step::tool("Read", json!({ "file_path": file }));
    let back = json!({ "file_path": file, "old_string": "fixed", "new_string": "auth" });
    let [edit, back] = [edit, back].map(|input| Step::tool("Edit", input));
    model.on("", [read, edit, back, Step::compute(pass)]);
    sb.swarm(&["test"])
        .exits(1)
        .says("the agent edited auth/work.txt");
}

#[test]
fn an_app_that_does_not_start_blocks_every_criterion() {
    let sb = Sandbox::staged([auth()]);
    for (config, cause) in [
        ("serve: echo no database; exit 3", "no database"),
        (
            "serve: sleep 600\nlimits: { check_time: 1s }",
            "did not answer",
        ),
    ] {
        sb.config(config);
        let output = sb.swarm(&["test", "--json"]).exits(1).says(cause);
        assert_eq!(results(&output.says("$SWARM_PORT").json()), ["BLOCKED"; 2]);
    }
    assert_eq!(sb.runs("_qa"), 0);
    assert!(!sb.has_previews());
}

#[test]
fn the_app_is_stopped_however_qa_ends() {
    let sb = Sandbox::staged([auth()]);
    sb.serve_app();
    let app_is_gone = |run: usize| !alive(sb.noted_pids("app")[run]);

    sb.agent("_qa", &["exit 75"]);
    sb.swarm(&["test"]).exits(1).says("gave no results");
    assert!(app_is_gone(0));

    sb.agent("_qa", &["hold qa"]);
    let qa = sb.spawn_swarm(&["test"]);
    sb.until_held("qa");
    sb.swarm(&["test"]).exits(1).says("running already");
    sb.swarm(&["stop"]).ok().says("Stopped QA");
    qa.wait().exits(130);
    assert!(app_is_gone(1) && !sb.has_previews());
    assert_eq!(sb.noted("teardown"), ["_qa"; 2]);

    let qa = sb.spawn_swarm(&["test"]);
    until("QA runs again", || sb.noted("qa.held").len() == 2);
    kill(&[qa.pid()]);
    until("the app is gone", || app_is_gone(2));
    sb.agent("_qa", &[&qa_results(&["PASS"; 2])]);
    sb.swarm(&["test"]).ok();
    assert!(app_is_gone(3) && !sb.has_previews());
    assert_eq!(sb.noted("teardown"), ["_qa"; 4]);
}

#[test]
fn try_serves_the_staged_work_or_one_tasks_until_it_is_interrupted() {
    let sb = Sandbox::new();
    sb.plan([auth(), task("admin").needs("auth").modify("auth/**")]);
    sb.agent("admin", &["put auth/work.txt both; finish"]);
    sb.run_to_end();
    sb.swarm(&["try"]).exits(2).says("serve:");
    sb.serve_app();
    sb.swarm(&["try", "auht"]).exits(2).says("auth");

    let (all, one) = (sb.spawn_swarm(&["try"]), sb.spawn_swarm(&["try", "auth"]));
    assert_eq!([served(&all), served(&one)], ["both", "auth"]);
    assert!(!sb.exists("auth"));
    sb.swarm(&["clean", "--all", "--yes"])
        .exits(1)
        .says("still running");
    sb.interrupt(&all);
    all.wait().ok();
    drop(one);
    until("both apps are gone", || {
        !sb.noted_pids("app").into_iter().any(alive)
    });
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    assert!(!sb.has_previews());
}

#[test]
fn what_a_person_does_in_the_worktree_of_try_outlasts_it() {
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", ".env\n*.db\n")]);
    sb.write(".env", "A=1\n");
    sb.write(".worktreeinclude", ".env\n");
    sb.plan([auth()]);
    sb.run_to_end();
    sb.serve_app();
    let untouched = sb.spawn_swarm(&["try"]);
    served(&untouched);
    sb.interrupt(&untouched);
    untouched
        .wait()
        .ok()
        .never_says("saved")
        .never_says("_kept");

    let app = sb.spawn_swarm(&["try"]);
    served(&app);
    sb.at(sb.path("../repo.worktrees/_try"))
        .sh("git commit -q --allow-empty -m Dropped; git reset -q HEAD^
         git commit -q --allow-empty -m Mine; echo B=2 >>.env; echo rows >new.db");
    sb.interrupt(&app);
    app.wait().ok().says("refs/swarm/").says("_kept");
    assert!(!sb.has_previews());
    let saved = sb.git(&["log", "--format=%s", "--glob=refs/swarm"]);
    assert_has(&saved, "Mine");
    assert_has(&saved, "Dropped");
    let kept = sb.sh("cd ../repo.worktrees/_kept/*/_try; cat .env new.db");
    assert_eq!(kept, "A=1\nB=2\nrows");
}

#[test]
fn a_fallback_takes_over_from_an_agent_that_is_out_of_quota() {
    let sb = Sandbox::staged([task("auth")]);
    sb.config("agent: spent\nfallback: [scripted]\nagents: { spent: [sh, -c, exit 75] }");
    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    sb.swarm(&["test"]).ok().says("scripted takes over");
}

#[test]
fn staged_work_that_the_base_has_left_behind_is_said_to_be_so() {
    let sb = Sandbox::staged([task("auth")]);
    sb.commit(&[("mine.txt", "mine")]);
    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    sb.swarm(&["test"]).ok().says("main has moved since");
    sb.run_to_end();
    sb.swarm(&["test"]).ok().never_says("has moved");
}

#[test]
fn the_same_words_in_another_task_are_a_criterion_of_their_own() {
    let guarded = |slug| task(slug).with("acceptance", json!(["A stranger gets 401"]));
    let sb = Sandbox::staged([guarded("auth"), guarded("admin").needs("auth")]);
    sb.agent("_qa", &[&qa_results(&["PASS", "FAIL"])]);
    let report = sb.swarm(&["test", "--fix", "--json"]).exits(1).json();
    assert_eq!(results(&report), ["PASS", "FAIL"]);
    assert_eq!(report["fixes"], json!(["fix-admin"]));
}

#[test]
fn a_fix_keeps_the_agent_and_the_model_of_its_task() {
    let auth = task("auth").with("agent", json!("scripted"));
    let sb = Sandbox::staged([auth.with("model", json!("large"))]);
    sb.agent("_qa", &[&qa_results(&["FAIL"])]);
    sb.swarm(&["test", "--fix"]).exits(1).says("Added fix-auth");
    let plan = sb.read(".swarm/plan.yaml");
    let (_, fix) = plan.split_once("fix-auth").unwrap();
    assert_has(fix, "scripted");
    assert_has(fix, "large");
}

#[test]
fn the_last_results_do_not_speak_for_work_that_has_changed() {
    let sb = Sandbox::staged([task("auth")]);
    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    sb.swarm(&["test"]).ok();
    sb.merge();
    sb.swarm(&["test", "--last"]).ok();
    sb.commit(&[("auth/work.txt", "broken")]);
    let last = sb.swarm(&["test", "--last"]).exits(1);
    last.says("has changed since").says("Next: swarm test");
}

#[test]
fn a_file_that_the_agent_adds_is_warned_of() {
    let sb = Sandbox::staged([task("auth")]);
    sb.config("agent: claude");
    let model = sb.with_claude();
    let write = |path| {
        let file = sb.root().join("repo.worktrees/_qa").join(path);
        Step::tool("Write", json!({ "file_path": file, "content": "new" }))
    };
    let [scratch, missing] = [".swarm/qa/input.txt", "auth/missing.css"].map(write);
    model.on("", [scratch, missing, Step::compute(pass)]);
    let output = sb.swarm(&["test"]).ok();
    output
        .says("auth/missing.css changed during QA")
        .never_says("input.txt changed");
}

#[test]
fn every_round_counts_against_the_spend_cap() {
    let sb = Sandbox::staged([task("auth")]);
    sb.config("agent: claude\nlimits: { spend: 0.000001 }");
    let model = sb.with_claude();
    let look = Step::tool("Bash", json!({ "command": "true" }));
    model.on("", [look, Step::compute(pass)]);
    sb.swarm(&["test"]).exits(1).says("reached (limits.spend)");
    assert!(!sb.has_previews());
    let requests = model.requests().len();
    sb.swarm(&["test"]).exits(1).says("raise that limit");
    assert_eq!(model.requests().len(), requests);

    sb.config("agent: claude\nlimits: { spend: 5 }");
    sb.swarm(&["test"]).ok().says(", for $");
}

#[test]
fn no_pass_counts_once_the_app_has_gone_down() {
    let sb = Sandbox::staged([auth()]);
    sb.serve_app();
    let crash = r#"kill -9 "$(tail -n 1 $NOTES/app.note)""#;
    sb.agent(
        "_qa",
        &[&format!("{crash}; {}", qa_results(&["PASS", "FAIL"]))],
    );
    let went_down = |how| {
        let report = sb.swarm(&["test", "--json"]).exits(1).json();
        assert_eq!(results(&report), ["BLOCKED", "FAIL"]);
        assert_has(report["rows"][0]["evidence"].as_str().unwrap(), how);
    };
    went_down("exited with code");
    // A watcher outlives the server that it has started.
    sb.config("serve: node $NOTES/server.cjs; sleep 600\nlimits: { check_time: 10s }");
    went_down("within 10s during QA");
}

#[test]
fn an_app_that_prints_without_a_break_is_tested_like_any_other() {
    let sb = Sandbox::staged([task("auth")]);
    sb.serve_app();
    sb.config("serve: yes & node $NOTES/server.cjs");
    sb.agent("_qa", &[&qa_results(&["PASS"])]);
    sb.swarm(&["test"]).ok();
}
