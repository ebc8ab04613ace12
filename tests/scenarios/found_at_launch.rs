//! What would fail a task hours later is said, or refused, before any agent starts.

use crate::steps::each;
use crate::support::*;

#[test]
fn what_the_plan_names_and_a_worktree_lacks_is_said_and_nothing_else() {
    let sb = Sandbox::new();
    sb.commit(&[
        (".gitignore", "notes/\ngen/\ndist/\n.env\nnode_modules/\n"),
        ("src/app.py", ""),
        ("docs/guide.md", ""),
        ("old.md", ""),
    ]);
    sb.sh("git branch stale; git rm -q old.md; git commit -qm Remove; git switch -qc design");
    sb.commit(&[("api.yaml", "")]);
    sb.sh(
        "git switch -q main; mkdir notes dist drafts node_modules; echo edit >docs/guide.md
        touch SPEC.md notes/design.md dist/app.js drafts/one.md .env test node_modules/x.js",
    );
    sb.config("copy: [.env]");
    sb.write("../up.md", "");
    sb.write("src/PLAN.md", "");
    sb.at("src").swarm(&["init", "--no-plan", "Build it"]).ok();
    let absolute = format!(
        "Follow {}/SPEC.md",
        sb.git(&["rev-parse", "--show-toplevel"]).trim()
    );
    let a = || task("a");
    let goal = |text: &str| a().with("goal", text);
    let criterion = a().with("acceptance", vec!["It follows `./docs/guide.md`."]);
    for (task, warning) in [
        (goal("Build what SPEC.md says."), "checkout: SPEC.md. "),
        (goal(&absolute), "checkout: SPEC.md. "),
        (goal("Follow PLAN.md"), "checkout: src/PLAN.md. "),
        (
            goal("Follow ../up.md"),
            "outside the repository: ../up.md. ",
        ),
        (goal("Never commit notes/design.md"), ""),
        (goal("Follow drafts/."), "checkout: drafts/one.md. "),
        (criterion, "checkout: docs/guide.md. "),
        (goal("See notes/design.md."), "gets them: notes/design.md. "),
        (a().read("notes/"), "gets them: notes. "),
        (goal("Serve api.yaml"), "api.yaml (on design)"),
        (a().read("api.yaml"), "not on main. It is on design"),
        (a().modify("src/ap.py"), "Did you mean src/app.py?"),
        (a().modify("SRC/**"), "Did you mean src?"),
        (a().read("app.py"), "Did you mean src/app.py?"),
        (a().modify("src/billing.py"), "list it under `create`"),
        (
            a().read("b/api.py"),
            "b creates it, so put that under `needs`",
        ),
        (a().create("gen/"), "a is to write gen/, which git ignores"),
        (a().modify("b/api.py").needs("b"), ""),
        (a().modify("a/new.py").modify("billing/"), ""),
        (a().modify("src/app.{py,pyi}"), ""),
        (a().create("gen/").modify(".gitignore"), ""),
        (a().read(".env").read("node_modules/x.js"), ""),
        (goal("A test in docs/ reads .env, e.g. for dist/app.js"), ""),
        (goal("Add new.md in the place of old.md"), ""),
    ] {
        sb.plan([task, self::task("b")]);
        let said = sb.swarm(&["spec"]).ok().stderr;
        let count = usize::from(!warning.is_empty());
        assert_eq!(said.matches("warning").count(), count, "{warning}: {said}");
        assert_has(&said, warning);
    }
}

#[test]
fn launch_says_that_the_base_is_behind_its_remote() {
    let origin = Sandbox::new();
    origin.sh("git clone -q . ../clone");
    let sb = origin.at(origin.root().join("clone"));
    sb.plan([task("a").modify("READNE.md")]);
    origin.commit(&[("new", "")]);
    sb.swarm(&["spec"]).ok().never_says("behind");
    sb.git(&["fetch"]);
    let launched = sb.launch().says("main is 1 commit behind origin/main");
    launched.says("Did you mean README.md?");
    sb.wait().ok();
}

#[test]
fn a_scope_outside_the_sparse_checkout_works() {
    each(["--cone --sparse-index in", "--no-cone /in"], |patterns| {
        let sb = Sandbox::new();
        sb.commit(&[("in/x", ""), ("o ut/y", ""), ("ref/z", ""), ("far/w", "")]);
        sb.sh(&format!("git sparse-checkout set {patterns}"));
        sb.config("check: test -e ref/z && test ! -e far");
        let task = task("a").modify("o ut/y").read("ref/");
        sb.plan([task.with("goal", "Do as far/w and ref/z say")]);
        sb.agent("a", &["test -e 'o ut/y' && put 'o ut/y' new; finish"]);
        sb.launch().says("outside your sparse checkout: far/w. ");
        sb.wait().ok();
        sb.merge().ok();
        assert_has(&sb.show("main", "o ut/y"), "new");
        assert!(sb.has_file("main", "a/work.txt") && !sb.exists("ref"));
    });
}

#[test]
fn a_hook_that_refuses_only_workers_stops_the_launch() {
    let on_a_branch = "case $(git branch --show-current) in worker/*) echo Refused; exit 1; esac";
    let by_setup = "setup: mkdir -p .hooks; cp $NOTES/refuse .hooks/commit-msg";
    each([".git/hooks/pre-commit", by_setup], |place| {
        let sb = Sandbox::new();
        if place == by_setup {
            sb.write_script(sb.notes().join("refuse"), on_a_branch);
            sb.commit(&[(".gitignore", ".hooks\n")]);
            sb.git(&["config", "core.hooksPath", ".hooks"]);
            sb.config(by_setup);
        } else {
            sb.write_script(place, on_a_branch);
        }
        sb.plan([task("a")]);
        let launched = sb.swarm(&["launch"]).refused();
        launched.says("no worker could commit").says("Refused");
        assert_eq!((sb.runs("a"), sb.refs("refs/heads/worker").len()), (0, 0));
    });
}

#[test]
fn a_hook_that_wants_a_ticket_gets_it_from_the_goal() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write_script(".git/hooks/commit-msg", "grep -q PROJ-1 $1");
    let refusal = sb.swarm(&["launch"]).refused();
    refusal.says("start each goal").never_says("`writable`");
    sb.wait();
    sb.plan([task("a").with("goal", "PROJ-1 Do it")]);
    sb.agent(
        "a",
        &["put a/x; git add a; git commit -m 'PROJ-1 Add x'; finish"],
    );
    sb.launch();
    sb.wait();
}

#[test]
fn the_trial_is_on_a_free_branch_that_is_named_like_a_workers() {
    let sb = Sandbox::new();
    let hook = "git branch --show-current | grep -v '^worker/ABC-1[a-z0-9-]*$' && exit 1; exit 0";
    sb.write_script(".git/hooks/pre-commit", hook);
    sb.git(&["branch", "worker/ABC-1-trial"]);
    let before = sb.rev("main");
    sb.plan([task("ABC-1")]);
    sb.run_to_end();
    assert_eq!(sb.rev("worker/ABC-1-trial"), before);
    assert_eq!(sb.refs("refs/heads/worker").len(), 2);
}

#[test]
fn a_hook_that_lacks_a_program_for_the_files_in_scope_is_named() {
    each(
        [("no-such-linter", true), ("false", false)],
        |(linter, is_said)| {
            let sb = Sandbox::new();
            sb.commit(&[("a/app.py", "")]);
            let hook = format!("if git diff --cached --name-only | grep -q py$; then {linter}; fi");
            sb.write_script(".git/hooks/pre-commit", &hook);
            sb.plan([task("a")]);
            let said = sb.launch().text();
            assert_eq!(said.contains("unable to commit"), is_said, "{said}");
            sb.wait().ok();
        },
    );
}

#[test]
fn hooks_are_tried_when_a_task_fixes_the_base() {
    let sb = Sandbox::new();
    sb.write_script(".git/hooks/pre-commit", "test -e a/work.txt");
    sb.plan([task("a").with("fixes_base", true)]);
    sb.swarm(&["launch"]).refused().says("a git hook refuses");
    sb.config("check: test -e a/work.txt");
    sb.write_script(".git/hooks/pre-commit", "no-such-linter");
    sb.swarm(&["launch"]).refused().says("no-such-linter");
    sb.write_script(".git/hooks/pre-commit", "test -e a/work.txt");
    sb.launch()
        .says("unless the fix of the base cures this too");
    sb.wait().ok();
}

#[test]
fn a_workers_git_neither_complains_of_the_fence_nor_leaves_its_marks_behind() {
    each([false, true], |is_systems_git| {
        let sb = Sandbox::new();
        if is_systems_git {
            sb.use_system_git();
        }
        // The process that this hook leaves running holds git's output open.
        let hook = "[ $SWARM_TASK != a ] || ! mkdir $NOTES/once || { echo Hello; sleep 600 & }";
        sb.write_script(".git/hooks/post-commit", hook);
        sb.plan([task("a")]);
        let script = r#"g() { git "$@" >>$NOTES/said.note 2>&1 || note failed "$1 $?"; }
            put a/x 1; git add a; g commit -m One; put a/x 2; g commit -am Two
            g rebase -f main; g cherry-pick HEAD~; g cherry-pick --abort
            g revert --no-edit HEAD; g reset --hard HEAD~; g cherry-pick ORIG_HEAD
            g checkout --detach main; put a/y; git add a; g commit -m Side; side=$(git rev-parse HEAD)
            g switch worker/a; g merge --no-edit $side; g commit -m Nothing
            note left "$(ls "$(git rev-parse --git-dir)" | grep -E 'AUTO_|[^G]_HEAD')"; finish"#;
        sb.agent("a", &[script]);
        sb.run_to_end();
        let said = sb.noted("said").join("\n");
        assert_lacks(&said, "packed-refs");
        assert_has(&said, "Hello");
        assert_has(&said, "could not apply");
        assert_eq!(sb.noted("failed"), ["cherry-pick 1", "commit 1"], "{said}");
        assert_eq!(sb.noted("left").concat(), "");
    });
}
