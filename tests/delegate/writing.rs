//! Jobs that write, and taking them back.

use serde_json::json;

use crate::support::{Cli, Sandbox, Step, assert_has, kill, task};

impl Sandbox {
    /// HEAD, the index and the files.
    pub fn checkout_state(&self) -> String {
        self.sh("git rev-parse HEAD; git ls-files -s; git status -s --ignored; find . -name .git -prune -o -type f -exec cksum {} + | sort")
    }
}

#[test]
fn opencode_edits_the_checkout_but_not_its_history_and_undo_takes_that_back() {
    let (sb, model) = Sandbox::with_cli(Cli::OpenCode);
    sb.config("check: test -f new/file.txt");
    sb.write("README.md", "Staged.\n");
    sb.git(&["add", "README.md"]);
    sb.write("README.md", "Mine.\n");
    sb.write("draft.txt", "Untracked.\n");
    let (before, head) = (sb.checkout_state(), sb.rev("HEAD"));
    let write = json!({ "filePath": "new/file.txt", "content": "New.\n" });
    let steps = [
        Step::tool("write", write),
        Step::shell("echo More. >>README.md; rm draft.txt; touch $HOME/escaped"),
        Step::shell("git commit -am Sneak"),
        Step::shell("sh -c 'git -c a.b=c -C . stash'"),
        Step::say("Edited."),
    ];
    model.on("", steps);

    let edited = sb
        .delegate(&["--mode", "accept-edits", "--check", "Edit"])
        .ok();
    assert_eq!(edited.stdout, "Edited.\n");
    let edited = edited.says("Changed 3 files:\n  M README.md\n  D draft.txt\n  A new/file.txt\n");
    edited
        .says("`test -f new/file.txt` passed")
        .says("model mock/coder")
        .never_says("warning");
    let requests = model.requests();
    assert_has(
        &requests[0].system(),
        "commit, push, reset, clean, checkout, switch, restore, stash, rebase, merge",
    );
    assert_has(&requests[3].latest(), "rule which prevents you");
    assert_has(&requests[4].latest(), "may not run git stash");
    assert!(!sb.home().join("escaped").exists());
    assert_eq!(
        (sb.rev("HEAD"), sb.read("README.md")),
        (head, "Mine.\nMore.\n".into())
    );

    sb.swarm(&["undo"]).ok().says("3 files back");
    assert_eq!(sb.checkout_state(), before);
    assert!(!sb.exists("new"));
    sb.swarm(&["undo"]).exits(1).says("nothing to undo");
}

#[test]
fn the_report_says_what_really_happened() {
    let sb = Sandbox::with_script(&[
        "git status -s; git init -q $TMPDIR/own; git -C $TMPDIR/own commit -qm Mine --allow-empty; echo I fixed it",
        "put test.sh 'echo Broken; exit 1'",
        "put a; hold meanwhile; echo Done",
        "put late; hold late",
    ]);
    sb.delegate(&["--write", "Fix"])
        .ok()
        .says("changed no file");
    sb.swarm(&["undo"]).exits(1).says("nothing to undo");
    sb.delegate(&["--write", "--check", "Fix"])
        .exits(2)
        .says("M test.sh")
        .says("Broken");
    let id = sb.delegate_in_background(&["--write", "Fix"]);
    sb.until_held("meanwhile");
    sb.sh("git add a; git commit -qm Mine");
    sb.release("meanwhile");
    sb.swarm(&["jobs", "result", "--wait", &id])
        .ok()
        .says("HEAD moved")
        .says("git reset --soft");
    sb.swarm(&["undo"]).exits(1).says("commits since");

    sb.delegate_in_background(&["--write", "Fix"]);
    sb.until_held("late");
    sb.swarm(&["undo"]).exits(1).says("still writing");
    let second = sb.delegate(&["--write", "--timeout", "0.5", "Fix"]);
    second
        .signals(12, "TIMEOUT")
        .says("waiting for another job");
    sb.swarm(&["jobs", "cancel"])
        .ok()
        .says("had changed 1 file");
    sb.swarm(&["undo"]).ok();
    assert!(!sb.exists("late"));
}

#[test]
fn undo_never_loses_what_the_user_did_since() {
    let sb = Sandbox::with_script(&["put a Job; put b Job", "put c Job; hold killed"]);
    let saved_in = |said: &str| {
        said.split(' ')
            .next_back()
            .unwrap()
            .trim()
            .trim_end_matches('.')
            .to_owned()
    };
    sb.delegate(&["--write", "Edit"]).ok();
    sb.write("a", "Mine\n");
    sb.write("unrelated", "Mine\n");
    sb.git(&["add", "b", "unrelated"]);
    sb.swarm(&["undo"])
        .exits(1)
        .says("a changed again")
        .says("--force");
    assert!(sb.exists("b"));
    let undone = sb.swarm(&["undo", "--force"]).ok();
    assert_eq!(sb.git(&["status", "-s"]), "A  unrelated");
    assert_eq!(sb.show(&saved_in(&undone.stdout), "a"), "Mine");

    let id = sb.delegate_in_background(&["--write", "Edit"]);
    sb.until_held("killed");
    kill(&[sb.holder(&format!("jobs/{id}/lock")).unwrap()]);
    sb.until_job(&id, "died");
    sb.swarm(&["undo"]).exits(1).says("was killed");
    sb.swarm(&["undo", "--force"]).ok();
    assert_eq!(sb.git(&["status", "-s"]), "A  unrelated");
}

#[test]
fn undo_copes_with_changed_ignore_rules_odd_names_and_files_that_became_folders() {
    let sb = Sandbox::with_script(&[
        "put .gitignore notes; rm README.md; put README.md/inner; put ':*\n-x'; chmod -x test.sh; ln -s gone link",
    ]);
    sb.commit(&[(".gitignore", ".env\n")]);
    sb.write(".env", "KEY=1\n");
    sb.write("notes", "Mine.\n");
    let before = sb.checkout_state();
    sb.delegate(&["--write", "Edit"]).ok();
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.checkout_state(), before);
}

#[test]
fn jobs_and_merges_are_undone_in_order() {
    let sb = Sandbox::with_script(&["put first", "put second"]);
    sb.plan([task("auth")]);
    sb.delegate(&["--write", "Edit"]).ok();
    sb.run_to_end();
    sb.merge();
    sb.delegate(&["--write", "Edit"]).ok();
    for gone in ["second", "auth/work.txt", "first"] {
        assert!(sb.exists(gone));
        sb.swarm(&["undo"]).ok();
        assert!(!sb.exists(gone));
    }
}

#[test]
fn a_session_that_swarm_does_not_know_goes_on_in_its_own_folder() {
    let (sb, model) = Sandbox::with_cli(Cli::OpenCode);
    let edit = Step::shell("touch made");
    model.on("", [Step::say("Seen."), edit, Step::say("Edited.")]);
    sb.at("inner").delegate(&["Look"]).ok();
    let session = sb.jobs()[0]["session"].take();
    std::fs::remove_dir_all(sb.state_dir().join("jobs")).unwrap();
    let resumed = sb.delegate(&["--write", "-s", session.as_str().unwrap(), "Edit"]);
    resumed.ok().says("A inner/made");
    assert_has(&model.requests()[2].conversation(), "Seen.");
}

#[test]
fn undo_keeps_a_private_file_private() {
    let sb = Sandbox::with_script(&["echo More >>diary"]);
    sb.sh("echo Mine >diary; chmod 600 diary");
    sb.delegate(&["--write", "Edit"]).ok();
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.read("diary"), "Mine\n");
    assert_has(&sb.sh("ls -l diary"), "-rw-------");
}
