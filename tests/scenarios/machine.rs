//! Many workers share one machine, and nobody is blamed for its load.

use crate::support::*;

fn logs(sb: &Sandbox, slug: &str) -> String {
    sb.swarm(&["logs", slug]).ok().stdout
}

#[test]
fn a_check_that_fails_beside_another_or_is_killed_runs_alone_and_costs_no_turn() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    // The first check of `a` fails while that of `b` runs. The first `setup` of `b` is killed.
    sb.commit_check(
        "note $SWARM_TASK-nice $(ps -o nice= -p $$)
         case $SWARM_TASK in
           a) if first_time a; then hold a; exit 1; fi; test -e $NOTES/b.released ;;
           b) hold b ;;
         esac",
    );
    let setup = "if [ $SWARM_TASK = b ] && mkdir $NOTES/setup; then kill -9 $$; fi";
    sb.checked_config(&format!("setup: '{setup}'"));
    sb.agent("a", &["hold start; finish"]);
    sb.launch();
    sb.until_held("b");
    sb.release("start");
    sb.until_held("a");
    sb.release("a");
    until("the retry waits", || logs(&sb, "a").contains("for a place"));
    sb.release("b");
    sb.wait().ok();

    assert_eq!((sb.runs("a"), sb.runs("b")), (1, 1));
    assert_has(&logs(&sb, "a"), "exit code 1, while 1 other check ran");
    assert_has(&logs(&sb, "b"), "was killed");
    let own: i32 = sb.sh("ps -o nice= -p $$").trim().parse().unwrap();
    let nice = [own.max(10), own.max(0)].map(|it| it.to_string());
    assert_eq!(sb.noted("a-nice")[..2], nice);
}

#[test]
fn an_agent_hears_of_its_background_processes_only_if_it_left_some() {
    let sb = Sandbox::with_tasks(&["a"]);
    let leave = "sleep 600 & until ps -o comm= -p $! | grep -q sleep; do :; done; put a/2";
    sb.agent("a", &["work", leave, "put a/3", "finish"]);
    sb.run_to_end();
    assert_lacks(&sb.prompt("a", 2), "background");
    assert_has(&sb.prompt("a", 3), "did not finish: sleep.");
    assert_has(&sb.prompt("a", 4), "in the foreground");
}

#[test]
fn status_shows_the_disk_and_a_staged_task_gives_back_only_what_can_be_made_again() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    sb.commit(&[(".gitignore", "target\ndata\nnode_modules\n.venv\n")]);
    let fill = "mkdir -p $d; dd if=/dev/null of=$d/big bs=1000000 seek=20";
    sb.checked_config(&format!(
        "setup: 'case $SWARM_TASK in a) for d in node_modules .venv; do {fill}; done; esac'"
    ));
    let build = format!("for d in target data; do {fill}; done; touch target/CACHEDIR.TAG");
    sb.agent("a", &[&format!("{build}; hold a; put .venv/patch; finish")]);
    sb.agent("b", &[&format!("{build}; give_up No")]);
    sb.launch();
    sb.until_held("a");
    until("all is shown", || {
        sb.swarm(&["status"]).stdout.contains("hold 120.0 MB")
    });
    sb.release("a");
    sb.wait().exits(1).says("hold 80.0 MB");
    let left = sb.sh("cd ../repo.worktrees; echo */*/big */.venv/big");
    assert_eq!(left, "a/data/big b/data/big b/target/big a/.venv/big");
}

#[test]
fn giving_back_caches_costs_no_file_of_the_agents() {
    let sb = Sandbox::new();
    sb.plan([task("a"), task("b").modify("requirements.txt"), task("c")]);
    sb.commit(&[(".gitignore", "target\nnode_modules\nlocal\n")]);
    let fill = |it| format!("mkdir -p {it}; dd if=/dev/null of={it}/big bs=1000000 seek=20");
    let (packages, target) = (fill("node_modules"), fill("target"));
    sb.checked_config(&format!(
        "setup: 'echo start >local; case $SWARM_TASK in b|c) {packages}; esac'"
    ));
    let build = format!("{target}; touch target/CACHEDIR.TAG; put local mine; finish");
    sb.agent("a", &[&build, "note seen $(cat local); put a/2; finish"]);
    // The gate runs `setup` again, after the patch.
    let patch = "put node_modules/patch; put requirements.txt more; finish";
    sb.agent("b", &[patch]);
    sb.agent("c", &["put local mine; finish"]);
    sb.run_to_end();
    let left = sb.sh("cd ../repo.worktrees; echo [abc]/*/big");
    assert_eq!(left, "b/node_modules/big c/node_modules/big");
    sb.swarm(&["send", "a", "One more thing"]).ok();
    until("a works again", || !sb.noted("seen").is_empty());
    assert_eq!(sb.noted("seen"), ["mine"]);
}

#[test]
fn cargo_and_the_make_of_its_build_scripts_share_a_jobserver_unless_told_otherwise() {
    let sb = Sandbox::with_tasks(&["a"]);
    let build = r#"fn main() {
        let flags = std::env::var("CARGO_MAKEFLAGS").unwrap();
        let made = std::process::Command::new("make").env("MAKEFLAGS", &flags).output().unwrap();
        assert!(made.status.success() && made.stderr.is_empty(), "{made:?}");
        println!("cargo:warning={flags}");
    }"#;
    sb.commit(&[
        (
            "Cargo.toml",
            "[package]\nname = 'x'\nedition = '2021'\n[workspace]\n",
        ),
        (".gitignore", "target\nCargo.lock\n"),
        ("Makefile", "all:\n\t@true\n"),
        ("src/lib.rs", ""),
        ("build.rs", build),
    ]);
    let runs = r#"note pool "$(cargo check 2>&1)"; note own "$(cargo check -j1 2>&1)"; finish"#;
    sb.agent("a", &[runs]);
    sb.run_to_end();
    let (pool, own) = (sb.noted("pool").concat(), sb.noted("own").concat());
    assert_has(&pool, "--jobserver-auth=100,101");
    assert_has(&own, "Finished");
    assert_lacks(&(pool + &own), "external jobserver");
}
