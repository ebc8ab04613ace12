//! The less travelled sides of what the other scenarios show.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::steps::each;
use crate::support::*;

#[test]
fn a_weakened_check_is_named_in_the_status_and_the_report() {
    let sb = Sandbox::new();
    sb.commit(&[("Makefile", "test:\n\tsh test.sh\n"), ("tests/one.sh", "")]);
    sb.config("check: make test");
    sb.plan([task("a").modify("Makefile").modify("tests/**")]);
    let weaken = r"printf 'test:\n\ttrue\n' >Makefile; rm tests/one.sh; finish";
    sb.agent("a", &[weaken, "promise"]);
    sb.run_to_end();
    each(["status", "report"], |command| {
        let said = sb.swarm(&[command]).ok().says("in Makefile");
        said.says("tests/one.sh");
    });
}

#[test]
fn no_screen_passes_on_an_agents_escapes() {
    let sb = Sandbox::with_tasks(&["a"]);
    let noise = r"printf 'ASSUMPTION: \033]2;title\007\033[2J\377\302\233 plain\n'";
    sb.agent("a", &[&format!("mkdir a; {noise} | tee a/noise; finish")]);
    sb.run_to_end();
    each([&["logs", "a"][..], &["report"]], |command| {
        let text = sb.swarm(command).ok().says("plain").text();
        let is_control = |c: char| c.is_control() && c != '\n';
        assert!(!text.contains(is_control), "{text:?}");
    });
}

#[test]
fn a_new_file_in_a_folder_that_the_base_renamed_is_treated_as_git_merge_would() {
    let sb = Sandbox::new();
    sb.commit(&[("old/file", "1\n2\n3\n")]);
    sb.plan([task("a").modify("old/**")]);
    sb.agent("a", &["put old/added; finish"]);
    sb.run_to_end();
    sb.sh("git mv old new; git commit -qm Rename");
    sb.swarm(&["merge", "--yes"]).exits(1).says("new/added");
    sb.git(&["config", "merge.directoryRenames", "true"]);
    sb.merge();
    assert!(sb.exists("new/added") && !sb.exists("old"));
}

#[test]
fn clean_keeps_an_untracked_file_though_git_status_hides_it() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.git(&["config", "status.showUntrackedFiles", "no"]);
    sb.lands_everything();
    sb.worktree("a").write("late.txt", "After the merge.");
    sb.swarm(&["clean"]).ok().says("Keeping a");
    assert!(sb.worktree("a").exists("late.txt"));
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
    sb.config(&(sb.read(".swarm/config.yaml") + "check: docker compose up\n"));
    sb.tasks(&["a", "b"]);
    sb.run_to_end();
    let [up, down] = ["up", "down"].map(|verb| BTreeSet::from_iter(sb.noted(verb)));
    assert!(up.len() == 3 && !up.contains("mine"), "{up:?}");
    assert_eq!(up, down);
}

#[test]
fn the_limit_on_a_check_follows_its_run_on_the_base() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit_check("[ -e a ] || sleep 0.3");
    sb.run_to_end();
    let project = swarm::state::Project::find(&sb.dir, Default::default(), Default::default());
    let snapshot = swarm::state::Snapshot::read(&project.unwrap()).unwrap();
    assert!(snapshot.ledger.check_took >= Duration::from_millis(300));
    let limit = snapshot.mission.check_time(Duration::from_mins(20));
    assert_eq!(limit, Duration::from_hours(1));
}

#[test]
fn a_check_that_is_flaky_in_the_queue_or_on_the_base_is_named_in_the_report() {
    for (tree, place) in [("-e a", "the work of a"), ("! -e a", "main")] {
        let sb = Sandbox::with_tasks(&["a"]);
        let flake = format!("[ $SWARM_TASK = _queue -a {tree} ] && first_time f");
        sb.commit_check(&format!("if {flake}; then exit 1; fi"));
        sb.run_to_end();
        let report = sb.swarm(&["report"]).ok();
        report.says(&format!("failed and then passed on {place}."));
    }
}
