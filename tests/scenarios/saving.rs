//! What swarm's own saves keep out of git, without losing it.

use crate::steps::each;
use crate::support::*;

/// How many versions of `path` the refs hold.
fn versions(sb: &Sandbox, path: &str) -> usize {
    let objects = sb.git(&["rev-list", "--objects", "--all"]);
    let is_it = |line: &&str| line.ends_with(&format!(" {path}"));
    objects.lines().filter(is_it).count()
}

#[test]
fn a_copied_file_is_in_no_save_whatever_the_worker_does_to_it() {
    let ways = [
        ("put .gitignore other", ".env"),
        (
            "put .gitignore other; git add .gitignore; git commit -qm Rules",
            ".env",
        ),
        ("git add -f .env", ".env"),
        ("put .gitignore other; echo MORE=1 >>.env", ".env"),
        ("cp .env env.bak", "env.bak"),
    ];
    each(ways, |(way, file)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.commit(&[(".gitignore", ".env\n")]);
        sb.write(".env", "KEY=planted\n");
        sb.checked_config("copy: [.env]");
        sb.agent("a", &[&format!("put a/draft; {way}; give_up Enough")]);
        sb.run_to_failure();
        let before = sb.worktree("a").read(file);
        sb.swarm(&["diff", "a"]).ok().never_says("b/.env");
        sb.swarm(&["clean", "--all", "--yes"]).ok();
        assert_eq!((versions(&sb, file), versions(&sb, "a/draft")), (0, 1));
        sb.swarm(&["undo"]).ok();
        assert_eq!(sb.worktree("a").read(file), before);
    });
}

#[test]
fn a_growing_log_is_saved_once_and_its_last_state_outlives_the_worktree() {
    let sb = Sandbox::with_tasks(&["a"]);
    let grow = "mkdir -p a; head -c 1100000 /dev/zero >>a/debug.log";
    let last = format!("{grow}; head -c 11000000 /dev/zero >a/dump; give_up Enough");
    sb.agent("a", &[grow, grow, grow, grow, &last, "give_up Again"]);
    let sizes = || {
        let size = |path| sb.worktree("a").read(path).len();
        (size("a/debug.log"), size("a/dump"))
    };
    sb.run_to_failure();
    // The turns that changed only the log did not count as stuck.
    sb.task("a").is(State::Blocked);

    sb.sh("rm -r ../repo.worktrees/a");
    sb.run_to_failure();
    assert_eq!(sizes(), (5_500_000, 11_000_000));

    sb.swarm(&["clean", "--all", "--yes"]).ok().says("a/a/dump");
    assert_eq!(
        (versions(&sb, "a/debug.log"), versions(&sb, "a/dump")),
        (1, 0)
    );
    sb.swarm(&["undo"]).ok();
    assert_eq!(sizes(), (5_500_000, 11_000_000));
}

#[test]
fn a_file_that_git_refuses_to_name_fails_no_task_and_is_not_lost() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["put a/draft; put git~1/x precious; give_up Enough"]);
    sb.run_to_failure();
    sb.task("a").is(State::Blocked);
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.worktree("a").sh("cat a/draft git~1/x"), "text\nprecious");
}

#[test]
fn an_edit_in_the_worktree_of_a_try_is_saved_when_that_goes() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.run_to_end();
    sb.checked_config("serve: echo precious >README.md; exit 1");
    sb.swarm(&["try"]).exits(1);
    assert!(!sb.exists("../repo.worktrees/_try"));
    assert_ne!(sb.sh("git log --glob=refs/swarm -Sprecious"), "");
}

#[test]
fn an_edit_outlasts_a_later_setup_and_the_name_of_a_cache() {
    let cases = [
        ("dev.db", "copy: [dev.db]\nsetup: echo migrated >>dev.db"),
        ("data/notes", "setup: mkdir -p data && chmod -R u+w data"),
        (".cache/dev.db", "copy: [.cache/dev.db]"),
        (
            ".cache/dev.db",
            "copy: ['.cache/*.db']\nsetup: echo migrated >>.cache/dev.db",
        ),
    ];
    crate::steps::each(cases, |(file, config)| {
        let sb = Sandbox::new();
        sb.plan([task("a").modify("package.json")]);
        sb.commit(&[
            (".gitignore", "*.db\ndata\n.cache\n"),
            ("package.json", "{}"),
        ]);
        sb.write(file, "rows\n");
        sb.checked_config(config);
        let edit = format!("echo precious >>{file}; put package.json '{{ }}'; finish");
        sb.agent("a", &[&edit]);
        sb.lands_everything();
        sb.plan_with(serde_json::json!({ "mission": "Another" }), [task("b")]);
        sb.run_to_end();
        assert_has(
            &sb.sh(&format!("cat ../repo.worktrees/_kept/*/a/{file}")),
            "precious",
        );
    });
}
