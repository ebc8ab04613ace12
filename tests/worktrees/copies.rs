//! `copy` may cover a whole node_modules, so it is listed no more often than it must be.

use crate::support::*;

fn with_copy(more: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", ".env\n")]);
    sb.write(".env", "KEY=1\n");
    sb.config(&format!("check: test -e .env\ncopy: [.env]\n{more}"));
    sb
}

#[test]
fn a_worker_lists_the_copies_once_though_it_merges_its_needs_and_passes_the_gate() {
    let sb = with_copy("shared: [{ path: lock, regenerate: 'true' }]");
    let git = sb.sh("command -v git");
    let count = format!(
        r#"case "$*" in *ls-files*--ignored*) env | grep ^SWARM_OWNER_c_ >>$NOTES/listed.note;; esac
           exec {git} "$@""#
    );
    sb.write_script(sb.bin().join("git"), &count);
    sb.plan([task("a"), task("b"), task("c").needs("a").needs("b")]);
    sb.run_to_end();
    assert_eq!(sb.noted("listed").len(), 1);
}

#[test]
fn a_copy_that_the_agent_deleted_comes_back_for_the_check() {
    let sb = with_copy("");
    sb.plan([task("a")]);
    sb.agent("a", &["rm .env; finish"]);
    sb.run_to_end();
    assert_eq!(sb.runs("a"), 1);
}

#[test]
fn an_edited_copy_is_set_aside_when_a_newer_one_takes_its_place() {
    let sb = with_copy("");
    sb.plan([task("a"), task("b")]);
    sb.agent("a", &["put .env mine; give_up Stuck", "finish"]);
    sb.agent("b", &["give_up Stuck", "finish"]);
    sb.run_to_failure();
    sb.write(".env", "KEY=2\n");
    sb.run_to_end();
    assert_eq!(sb.worktree("a").read(".env"), "KEY=2\n");
    assert_eq!(sb.sh("cat ../repo.worktrees/_kept/*/*/.env"), "mine");
}

#[test]
fn a_folder_that_takes_several_threads_arrives_whole() {
    let sb = Sandbox::new();
    sb.commit(&[(".gitignore", "packages/\n")]);
    for number in 0..5100 {
        sb.write(
            format!("packages/{}/{number}", number % 7),
            number.to_string(),
        );
    }
    sb.config("check: diff -r packages ~/../repo/packages\ncopy: [packages/]");
    sb.plan([task("a")]);
    sb.run_to_end();
    assert_eq!(sb.runs("a"), 1);
}
