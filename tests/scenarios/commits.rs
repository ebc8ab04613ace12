//! The one commit of each task: its message, its credits and the user's hooks.

use crate::steps::each;
use crate::support::*;

impl Sandbox {
    fn last_message(&self) -> String {
        self.git(&["log", "-1", "--format=%B"]).trim_end().into()
    }
}

#[test]
fn the_message_is_the_workers_subject_the_goal_and_the_task() {
    let commit = |subject| format!("echo >>a/file; git add a; git commit -m '{subject}'");
    let cases = [
        (
            "echo 'SUBJECT: feat: stated'".into(),
            "feat: stated\n\nBuild the a part.",
        ),
        (commit("Only"), "Only\n\nBuild the a part."),
        (
            format!("{}; {}", commit("Real"), commit("Typo")),
            "Real\n\nBuild the a part.",
        ),
        (commit("Use $(id) hidden-value-123"), "Build the a part"),
        ("true".into(), "Build the a part"),
    ];
    each(cases, |(work, opening)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.set_env("API_TOKEN", "hidden-value-123");
        sb.agent(
            "a",
            &[&format!("put a/file; {}; {work}; promise", commit("wip"))],
        );
        sb.run_to_end();
        sb.merge();
        assert_eq!(sb.last_message(), format!("{opening}\n\nSwarm-Task: a"));
    });
}

#[test]
fn a_goal_that_equals_the_slug_is_a_subject_to_fall_back_on() {
    let sb = Sandbox::new();
    sb.plan([task("a").with("goal", "a")]);
    sb.write_script(".git/hooks/commit-msg", "! grep Refused $1");
    sb.agent(
        "a",
        &["put a/file; git add a; git commit -qm wip; echo 'SUBJECT: Refused'; promise"],
    );
    sb.run_to_end();
    sb.merge();
    assert_eq!(sb.last_message(), "a\n\nSwarm-Task: a");
}

#[test]
fn people_keep_their_credit_also_when_the_mission_is_folded() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.run_to_end();
    sb.worktree("a").sh("echo more >>a/work.txt
         git commit -qam Mend --author 'Other <other@example.com>' --trailer 'Fixes: #7'");
    sb.merge();
    let credit = "Co-authored-by: Other <other@example.com>\nSwarm-Task: a";
    assert!(
        sb.last_message()
            .ends_with(&format!("\n\nFixes: #7\n{credit}"))
    );
    sb.swarm(&["commit", "--yes"]).ok();
    assert!(sb.last_message().ends_with(&format!("\n\n{credit}")));
}

#[test]
fn a_hooks_refusal_goes_back_to_the_worker() {
    let cases = [
        (
            "pre-commit",
            "! git diff --cached | grep '^+DEBUG'",
            "put a/log fine; commit",
        ),
        (
            "commit-msg",
            "head -1 $1 | grep -E '^ABC-[0-9]+ '",
            "echo SUBJECT: ABC-1 Log",
        ),
    ];
    each(cases, |(hook, rule, mend)| {
        let sb = Sandbox::with_tasks(&["a"]);
        let body = format!("[ $SWARM_TASK = a ] || {rule} || {{ echo Against the rule; exit 1; }}");
        sb.write_script(format!(".git/hooks/{hook}"), &body);
        sb.agent(
            "a",
            &["put a/log DEBUG; finish", &format!("{mend}; promise")],
        );
        sb.lands_everything();
        assert_has(&sb.prompt("a", 2), "Against the rule");
        assert_eq!(sb.runs("a"), 2);
    });
}

#[test]
fn what_the_hooks_change_is_checked_and_lands() {
    let sb = Sandbox::with_tasks(&["a"]);
    let format = "[ $SWARM_TASK = a ] || [ ! -e a ] || { echo tidy >a/work.txt; git add a; }";
    sb.write_script(".git/hooks/pre-commit", format);
    sb.write_script(".git/hooks/commit-msg", "echo Change-Id: I1 >>$1");
    sb.checked_config("merge_check: '[ ! -e a ] || cat a/work.txt >>$NOTES/checked.note'");
    sb.lands_everything();
    assert_eq!(sb.noted("checked"), ["tidy"]);
    assert_eq!(sb.read("a/work.txt"), "tidy\n");
    assert!(
        sb.last_message()
            .ends_with("\n\nChange-Id: I1\nSwarm-Task: a")
    );
}

#[test]
fn a_hook_runs_inside_the_fence_and_as_the_user_has_it() {
    let sb = Sandbox::new();
    sb.write_script(
        "hooks/pre-commit",
        "echo $SWARM_TASK >>$NOTES/ran.note; [ ! -e a ] || sh a/script || true",
    );
    sb.sh("git config core.hooksPath hooks; git add hooks");
    sb.commit(&[]);
    sb.plan([task("a").modify("hooks/pre-commit")]);
    let escape = format!("touch {}", sb.path("escaped").display());
    let work = format!("put a/script '{escape}'; echo exit 0 >hooks/pre-commit; finish");
    sb.agent("a", &[&work]);
    sb.run_to_end();
    // For the user's commit, twice at launch, and for the task.
    assert_eq!(sb.noted("ran"), ["", "_queue", "_queue", "_queue"]);
    assert!(!sb.exists("escaped"));
}

#[test]
fn a_hook_that_can_never_pass_is_found_at_launch() {
    each(["pre-commit", "commit-msg"], |hook| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.write_script(format!(".git/hooks/{hook}"), "no-such-linter");
        let refusal = sb.swarm(&["launch"]).exits(1);
        refusal.says(hook).says("no-such-linter");
        assert_eq!(sb.runs("a"), 0);
    });
}

#[test]
fn a_hook_that_is_only_particular_does_not_stop_the_launch() {
    let cases = [
        ("pre-commit", "git diff --cached --name-only | grep ."),
        ("commit-msg", "head -1 $1 | grep -E '^(feat|fix): '"),
        ("commit-msg", "grep ^Signed-off-by: $1"),
        ("commit-msg", "! grep Build $1"),
    ];
    each(cases, |(hook, body)| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.write_script(format!(".git/hooks/{hook}"), body);
        sb.agent(
            "a",
            &["put a/work.txt; git add a; git commit -sm 'feat: a'; promise"],
        );
        sb.lands_everything();
        assert_eq!(sb.runs("a"), 1);
    });
}

/// git runs such a hook from 2.54 on. An older one is asked all the same, and passes over it.
#[test]
fn a_hook_in_gits_config_is_not_overlooked() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.sh("git config hook.lint.event pre-commit; git config hook.lint.command true");
    sb.run_to_end();
    let log = sb.read(sb.state_dir().join("mission/tasks/_queue/milestones.jsonl"));
    assert_eq!(log.matches("the pre-commit hook").count(), 2);
}

#[test]
fn a_secret_that_comes_in_after_the_gate_does_not_land() {
    each(["a hook", "regenerate", "a scrubbed base"], |way| {
        let sb = Sandbox::with_tasks(&["a"]);
        sb.give_secret("API_TOKEN", "hidden-value-123");
        let leak = "echo $API_TOKEN >lock";
        sb.checked_config(&format!("shared: [{{ path: lock, regenerate: '{leak}' }}]"));
        sb.sh("echo $API_TOKEN >old; git add old; git commit -qm Old");
        let work = match way {
            "a scrubbed base" => "mkdir a; cp old a/",
            _ => "put lock mine",
        };
        if way != "a scrubbed base" {
            sb.git(&["reset", "-q", "--hard", "HEAD~"]);
        }
        sb.agent("a", &[&format!("{work}; finish")]);
        sb.run_to_end();
        match way {
            "a hook" => sb.write_script(".git/hooks/pre-commit", &format!("{leak}; git add lock")),
            "regenerate" => drop(sb.commit(&[("lock", "theirs")])),
            _ => drop(sb.git(&["reset", "-q", "--hard", "HEAD~"])),
        }
        sb.git(&[
            "commit",
            "-q",
            "--no-verify",
            "--allow-empty",
            "-m",
            "Newer",
        ]);
        let start = sb.rev("main");
        sb.swarm(&["merge", "--yes"])
            .exits(1)
            .says("may never land");
        assert_eq!(sb.rev("main"), start);
    });
}
