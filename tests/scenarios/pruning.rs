//! git has lost an object under a worker's branch.

use crate::steps::each;
use crate::support::*;

/// As `git gc --prune=now` does to an object that a commit has written and not yet named.
fn prune(object: &str) -> String {
    format!(
        r#"rm -f "$(git rev-parse --git-path objects)/$(git rev-parse {object} | sed 's,..,&/,')""#
    )
}

fn assert_sound(sb: &Sandbox) {
    sb.git(&["fsck", "--no-dangling"]);
    sb.git(&["gc", "-q"]);
}

#[test]
fn a_worker_commits_again_what_git_has_pruned() {
    let losses = [
        format!("work; {}", prune("HEAD")),
        format!("work; {}", prune("HEAD^{tree}")),
        format!("work; {}", prune("HEAD:a")),
        format!("work; {}", prune("HEAD:a/work.txt")),
        format!("git switch -qd; work; {}", prune("HEAD")),
        format!("put a/work.txt a; git add a; {}", prune(":a/work.txt")),
        r#"work; : >"$(git rev-parse --git-path refs/heads/worker/a)""#.into(),
    ];
    each(losses, |loss| {
        let sb = Sandbox::with_tasks(&["a"]);
        let loss = format!("put a/second more; {loss}; promise");
        sb.agent("a", &["put a/first; commit", &loss, "finish"]);
        sb.run_to_end();
        assert_sound(&sb);
        sb.merge();
        assert!(sb.exists("a/first") && sb.exists("a/second"));
    });
}

#[test]
fn a_pruned_branch_with_no_worktree_or_reflog_goes_on_from_the_last_saved_turn() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.agent("a", &["work; put a/draft; give_up Enough", "finish"]);
    sb.run_to_failure();
    let lose = format!("git commit -q --allow-empty -m Later; {}", prune("HEAD"));
    sb.worktree("a").sh(&lose);
    sb.sh("rm -r ../repo.worktrees/a .git/logs/refs/heads/worker/a");
    sb.lands_everything();
    assert!(sb.exists("a/draft"));
    assert_sound(&sb);
}

#[test]
fn clean_saves_the_files_of_a_pruned_commit() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.run_to_end();
    let lose = format!(
        "echo mine >late; git add late; git commit -qm Late; {}",
        prune("HEAD")
    );
    sb.worktree("a").sh(&lose);
    sb.swarm(&["clean", "--all", "--yes"]).ok();
    assert_sound(&sb);
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.worktree("a").read("late"), "mine\n");
}

#[test]
fn a_damaged_index_stops_neither_a_task_nor_the_queue_nor_clean() {
    each([": >", "echo DIRC junk >"], |damage| {
        let damage = |name: &str| {
            format!("{damage}\"$(git rev-parse --git-common-dir)/worktrees/{name}/index\"")
        };
        let sb = Sandbox::with_tasks(&["a"]);
        let first = format!("work; put a/draft; git add a; {}", damage("a"));
        sb.agent("a", &[&first, "hold a; finish"]);
        sb.launch();
        sb.until_held("a");
        sb.sh(&damage("_queue"));
        sb.release("a");
        sb.wait().ok();
        sb.merge();
        assert!(sb.exists("a/draft"));

        sb.worktree("a").write("late", "mine");
        sb.sh(&damage("a"));
        sb.swarm(&["clean", "--all", "--yes"]).ok();
        sb.swarm(&["undo"]).ok();
        assert_eq!(sb.worktree("a").read("late"), "mine");
    });
}
