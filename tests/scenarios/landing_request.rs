//! `launch --merge` lands only what the user still wants, and each launch says what will land.

use crate::steps::each;
use crate::support::*;

fn landed(sb: &Sandbox) -> Vec<String> {
    let files = sb.files("main");
    let slugs = files.iter().filter_map(|it| it.strip_suffix("/work.txt"));
    slugs.map(String::from).collect()
}

/// Task `a` keeps the swarm running until it is released.
fn running(tasks: impl IntoIterator<Item = Task>, launch: &[&str]) -> Sandbox {
    let sb = Sandbox::new();
    sb.plan([task("a")].into_iter().chain(tasks));
    sb.agent("a", &["hold a; finish"]);
    sb.agent("slow", &["hold slow; finish"]);
    sb.swarm(launch).ok().says("will land on main");
    sb.until_held("a");
    sb
}

fn finish(sb: &Sandbox) {
    sb.release("a");
    sb.release("slow");
    sb.wait().ok();
}

#[test]
fn a_stopped_task_and_its_dependants_stay_staged_after_they_are_resumed() {
    let sb = running(
        [task("slow"), task("c").needs("slow")],
        &["launch", "--merge"],
    );
    sb.until_held("slow");
    sb.swarm(&["stop", "slow"]).ok().says("will not land slow");
    sb.launch().says("will land on main").says("but not slow");
    finish(&sb);
    assert_eq!(landed(&sb), ["a"]);
    sb.merge();
    sb.assert_all_merged();
}

#[test]
fn a_task_that_is_stopped_when_it_is_done_is_not_landed() {
    let sb = running([task("b")], &["launch", "--merge"]);
    sb.until_staged("b");
    sb.swarm(&["stop", "b"]).ok().says("will not land b");
    sb.swarm(&["report"]).ok().says("swarm merge b");
    finish(&sb);
    assert_eq!(landed(&sb), ["a"]);
}

#[test]
fn a_task_that_either_launch_leaves_out_is_not_landed() {
    for (first, second) in [
        (&["launch", "a", "--merge"][..], &["launch"][..]),
        (&["launch", "--merge"], &["launch", "a"]),
    ] {
        let sb = running([task("b")], first);
        sb.swarm(second).ok().says("but not b");
        finish(&sb);
        assert_eq!(landed(&sb), ["a"]);
    }
}

#[test]
fn a_new_request_covers_a_stopped_task_and_a_plain_launch_keeps_it() {
    let sb = running([task("slow")], &["launch", "--merge"]);
    sb.swarm(&["stop", "slow"]).ok();
    sb.swarm(&["launch", "--merge"]).ok().never_says("but not");
    sb.tasks(&["a", "slow", "new"]);
    sb.launch().says("will land on main").never_says("but not");
    finish(&sb);
    sb.assert_all_merged();
}

#[test]
fn stopping_the_swarm_ends_the_request() {
    let sb = running([], &["launch", "--merge"]);
    sb.swarm(&["stop"]).ok();
    sb.launch().says("main stays as it is");
    finish(&sb);
    assert_eq!(landed(&sb), [""; 0]);
}

#[test]
fn run_does_not_land_a_task_that_was_stopped_meanwhile() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.agent("a", &["hold a; finish"]);
    let run = sb.spawn_swarm(&["run", "--yes"]);
    sb.until_held("a");
    sb.until_staged("b");
    sb.swarm(&["stop", "b"]).ok();
    sb.release("a");
    run.wait().exits(1).says("will land on main");
    assert_eq!(landed(&sb), ["a"]);
}

#[test]
fn a_commit_that_the_user_dropped_does_not_come_back_unasked() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("a/key.pem", "secret\n")]);
    sb.run_to_end();
    sb.git(&["reset", "-q", "--hard", "HEAD~1"]);
    sb.swarm(&["launch", "--merge"]).ok();
    sb.wait().ok();
    assert_eq!(sb.sh("ls a"), "work.txt");
}

#[test]
fn an_undone_merge_does_not_land_again_unasked() {
    each([true, false], |is_running| {
        let sb = Sandbox::with_tasks(&["a", "b"]);
        sb.agent(
            "b",
            &[
                if is_running {
                    "hold b; finish"
                } else {
                    "give_up Why?"
                },
                "finish",
            ],
        );
        let start = sb.rev("main");
        sb.swarm(&["launch", "--merge"]).ok();
        if is_running {
            sb.until_staged("a");
            sb.merge();
        } else {
            sb.wait().exits(1);
        }
        sb.swarm(&["undo"]).ok();
        sb.swarm(&["send", "b", "Go on"]).ok();
        sb.release("b");
        sb.wait().ok();
        assert_eq!(sb.rev("main"), start);
    });
}
