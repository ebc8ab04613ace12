//! `swarm drop`.

use crate::support::*;

#[test]
fn a_dropped_task_takes_those_that_need_it_and_undo_brings_all_back() {
    let sb = Sandbox::new();
    sb.plan([task("a"), task("b"), task("c").needs("b")]);
    sb.run_to_end();
    let plan = sb.read(".swarm/plan.yaml");
    sb.swarm(&["drop", "b"])
        .exits(2)
        .says("go too: c")
        .says("swarm drop b --yes");
    sb.swarm(&["drop", "a", "b", "--yes"])
        .exits(1)
        .says("swarm clean --all");
    sb.does("drop b --yes").says("worker/b, worker/c");
    assert_eq!(sb.status().tasks.len(), 1);
    assert!(
        sb.has_file("swarm/staging", "a/work.txt") && !sb.has_file("swarm/staging", "b/work.txt")
    );

    sb.does("undo").says("Brought back b, c");
    assert_eq!(sb.read(".swarm/plan.yaml"), plan);
    sb.does("drop c --yes");
    sb.run_to_end();
    sb.merge();
    assert!(sb.has_file("main", "b/work.txt") && !sb.has_file("main", "c/work.txt"));
    assert_eq!(sb.runs("b"), 1);
    sb.swarm(&["drop", "b", "--yes"])
        .exits(1)
        .says("b is merged");
}

#[test]
fn a_task_that_is_dropped_at_work_is_saved_and_the_rest_lands() {
    let sb = Sandbox::new();
    sb.plan([task("a"), task("b")]);
    sb.agent("a", &["hold a; finish"]);
    sb.agent("b", &["put b/draft half; hold b", "finish"]);
    sb.does("launch --merge");
    let worker = sb.until_held("b");
    sb.does("drop b --yes");
    assert!(!alive(worker));
    sb.sh("echo '# A word of mine' >>.swarm/plan.yaml");
    sb.does("undo");
    assert_has(&sb.read(".swarm/plan.yaml"), "A word of mine");
    sb.release("a");
    sb.wait().exits(1);
    assert!(sb.has_file("main", "a/work.txt"));
    sb.run_to_end();
    assert_eq!(sb.show("worker/b", "b/draft"), "half");
}
