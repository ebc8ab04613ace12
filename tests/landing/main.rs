//! The git that moves the base in the user's checkout may die too.

#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use support::*;

/// Every kind of change, all in paths that git writes before `z.slow`.
const WORK: &str = r#"put README.md new; put also.txt new; rm gone.txt; chmod +x tool
    rm swap; put swap/file; rm -r folder; put folder; ln -s README.md link
    put "a/$(printf 'caf\351')"; put a/dos.bat; seq 1000 >a/long; put z.slow new; finish"#;

/// Stands still in the user's checkout, once, with git's process id as the note `git`.
const PAUSE: &str = r#". $NOTES/verbs.sh
    if [ -e .git/pause ]; then rm .git/pause; note git $PPID; hold landing </dev/null; fi"#;

/// Where git stands when it is killed.
#[derive(Debug, Clone, Copy)]
enum Moment {
    AmongTheFiles,
    BeforeTheBranchMoves,
}

/// The task `a` is staged, and the user has changes of their own.
fn staged() -> Sandbox {
    staged_in(Sandbox::new())
}

fn staged_in(sb: Sandbox) -> Sandbox {
    let files = "mine.txt also.txt gone.txt tool swap folder/file z.slow".split(' ');
    sb.commit(&Vec::from_iter(files.map(|file| (file, "old\n"))));
    sb.commit(&[(".gitattributes", "*.slow filter=slow\n*.bat eol=crlf\n")]);
    sb.plan([task("a").modify("**").with("new_tests", false)]);
    // Not every file system takes a name that is not UTF-8.
    let name = if cfg!(target_os = "linux") {
        "351"
    } else {
        "145"
    };
    sb.agent("a", &[&WORK.replace("351", name)]);
    sb.run_to_end();
    sb.sh("echo 2 >mine.txt; git add mine.txt; echo 3 >mine.txt; touch untracked");
    sb
}

impl Sandbox {
    /// Starts `command`, and returns it and its git once that stands at `moment`.
    fn paused(&self, command: &[&str], moment: Moment) -> (Running, u32) {
        match moment {
            Moment::AmongTheFiles => {
                self.git(&["config", "filter.slow.smudge", &format!("{PAUSE}; cat")]);
            }
            Moment::BeforeTheBranchMoves => self.write_script(
                ".git/hooks/reference-transaction",
                &format!("[ $1 = prepared ] && grep -q refs/heads/main || exit 0\n{PAUSE}"),
            ),
        }
        self.write(".git/pause", "");
        let running = self.spawn_swarm(command);
        self.until_held("landing");
        (running, self.noted_pids("git")[0])
    }

    fn power_cut(&self, command: &[&str], moment: Moment) {
        let _running = self.paused(command, moment);
        kill(&self.processes());
        until("all is gone", || self.processes().is_empty());
        assert_ne!(self.locks(), "");
    }

    fn locks(&self) -> String {
        self.sh("find .git -name '*.lock'")
    }

    fn changes(&self) -> String {
        self.sh("git status --porcelain -uall; git diff; git diff --cached")
    }

    fn state(&self) -> (String, String, String) {
        let paths = self.sh("find . -name .git -prune -o -print | sort");
        (self.rev("main"), self.changes(), paths)
    }

    #[track_caller]
    fn assert_landed(&self, changes: &str) {
        self.task("a").is(State::Merged);
        assert_eq!(self.read("z.slow"), "new\n");
        assert_eq!((&*self.changes(), &*self.locks()), (changes, ""));
    }
}

#[test]
fn a_merge_whose_git_is_killed_leaves_the_checkout_as_it_was() {
    for moment in [Moment::AmongTheFiles, Moment::BeforeTheBranchMoves] {
        let sb = staged();
        let before = sb.state();
        let (merge, git) = sb.paused(&["merge", "--yes"], moment);
        assert_ne!(sb.state(), before);
        kill(&[git]);
        sb.release("landing");
        merge.wait().exits(1);
        assert_eq!((sb.state(), &*sb.locks()), (before.clone(), ""));
        sb.merge();
        sb.assert_landed(&before.1);
    }
}

#[test]
fn after_a_power_cut_the_next_launch_puts_the_checkout_back() {
    for moment in [Moment::AmongTheFiles, Moment::BeforeTheBranchMoves] {
        let sb = staged();
        let before = sb.state();
        sb.power_cut(&["merge", "--yes"], moment);
        sb.run_to_end();
        assert_eq!((sb.state(), &*sb.locks()), (before, ""));
    }
}

#[test]
fn a_merge_is_mended_with_reftable_and_with_the_base_not_checked_out() {
    let reftable = Sandbox::empty().new_repo_with("repo", &["--ref-format=reftable"]);
    for (sb, prepare) in [(reftable, ""), (Sandbox::new(), "git switch -qc other")] {
        let sb = staged_in(sb);
        sb.sh(prepare);
        let changes = sb.changes();
        sb.power_cut(&["merge", "--yes"], Moment::BeforeTheBranchMoves);
        sb.merge();
        assert_eq!(sb.show("main", "z.slow"), "new");
        assert_eq!((sb.changes(), &*sb.locks()), (changes, ""));
    }
}

#[test]
fn the_next_merge_lands_over_files_that_were_cut_short() {
    let sb = staged();
    let (start, changes) = (sb.rev("main"), sb.changes());
    sb.power_cut(&["merge", "--yes"], Moment::AmongTheFiles);
    sb.sh(": >z.slow; seq 1000 | head -c 1024 >a/long");
    sb.merge();
    sb.assert_landed(&changes);
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.rev("main"), start);
}

#[test]
fn a_git_that_outlives_swarm_is_ended_before_its_work_is_taken_back() {
    let sb = staged();
    let changes = sb.changes();
    let (merge, git) = sb.paused(&["merge", "--yes"], Moment::AmongTheFiles);
    kill(&[merge.pid()]);
    sb.merge();
    assert!(!alive(git));
    sb.assert_landed(&changes);
}

#[test]
fn an_undo_is_mended_like_a_merge() {
    let sb = staged();
    let before = sb.state();
    sb.merge();
    sb.power_cut(&["undo"], Moment::AmongTheFiles);
    sb.swarm(&["undo"]).ok();
    assert_eq!((sb.state(), &*sb.locks()), (before, ""));
}

#[test]
fn a_file_that_git_cannot_write_leaves_none_of_the_others() {
    let sb = staged();
    let before = sb.state();
    // As on a full disk: git gives up by itself, halfway.
    sb.git(&["config", "filter.slow.smudge", "grep old"]);
    sb.git(&["config", "filter.slow.clean", "cat"]);
    sb.git(&["config", "filter.slow.required", "true"]);
    sb.swarm(&["merge", "--yes"]).exits(1).says("z.slow");
    assert_eq!(sb.state(), before);
}

#[test]
fn what_the_user_edits_or_stages_afterwards_stays() {
    let sb = staged();
    sb.power_cut(&["merge", "--yes"], Moment::AmongTheFiles);
    sb.sh("rm .git/index.lock; echo mine >>README.md; echo mine >a/work.txt; git add also.txt");
    sb.swarm(&["merge", "--yes"]).exits(1).says("README.md");
    assert_eq!(sb.read("README.md"), "new\nmine\n");
    assert_eq!(sb.read("a/work.txt"), "mine\n");
    assert_eq!(sb.show("", "also.txt"), "new");
    assert_eq!([sb.read("gone.txt"), sb.read("z.slow")], ["old\n"; 2]);
}

#[test]
fn a_refused_merge_takes_nothing_back() {
    let sb = staged();
    sb.sh("echo mine >README.md; echo new >also.txt; rm gone.txt; : >z.slow");
    let before = sb.state();
    sb.swarm(&["merge", "--yes"]).exits(1).says("README.md");
    assert_eq!(sb.state(), before);
}

#[test]
fn a_lock_that_was_taken_after_swarms_git_died_stays() {
    let sb = staged();
    sb.power_cut(&["merge", "--yes"], Moment::AmongTheFiles);
    sb.sh("rm .git/index.lock");
    let nobody_cleans_up = || sb.read("README.md") == "new\n";
    stays("nothing happens", Duration::from_secs(4), nobody_cleans_up);
    sb.write(".git/index.lock", "");
    sb.swarm(&["merge", "--yes"]).exits(1).says("index.lock");
    assert_eq!(sb.locks(), ".git/index.lock");
}

#[test]
fn the_lock_of_a_commit_that_is_being_written_stays() {
    let sb = staged();
    sb.power_cut(&["merge", "--yes"], Moment::AmongTheFiles);
    sb.sh("rm .git/index.lock");
    let editor = ". $NOTES/verbs.sh; hold editor; echo Mine >";
    let commit = sb.command("git").args(["commit", "-q", "mine.txt"]);
    let commit = commit.env("GIT_EDITOR", editor).spawn();
    sb.until_held("editor");
    sb.swarm(&["merge", "--yes"]).exits(1).says(".lock");
    sb.release("editor");
    commit.wait().ok();
    sb.merge();
    sb.task("a").is(State::Merged);
    assert_eq!(sb.show("main", "mine.txt"), "3");
}

#[test]
fn a_lock_on_all_refs_is_kept_only_by_a_git_in_the_same_repository() {
    let sb = Sandbox::new();
    let other = sb.new_repo("other");
    sb.git(&["worktree", "add", "-q", "../linked"]);
    let common_dir = sb.path(".git");
    let cases: [(&Sandbox, &[&str], bool); 3] = [
        (&other, &[], false),
        (&sb.at("../linked"), &[], true),
        (&other, &["--git-dir", "../repo/.git"], true),
    ];
    for (number, (place, options, stays)) in cases.into_iter().enumerate() {
        let alias = format!("alias.wait=!. $NOTES/verbs.sh; hold {number}");
        let git = place.command("git").args(options);
        let _git = git.args(["-c", &alias, "wait"]).spawn();
        sb.until_held(&number.to_string());
        sb.write(".git/packed-refs.lock", "");
        swarm::git::remove_dead_ref_locks(&common_dir).unwrap();
        assert_eq!(sb.exists(".git/packed-refs.lock"), stays, "{options:?}");
    }
}

#[test]
fn a_landing_that_the_user_has_reset_since_is_theirs() {
    for reset in ["--soft", "--mixed"] {
        let sb = staged();
        sb.write_script(".git/hooks/post-merge", ". $NOTES/verbs.sh; hold hook");
        let merge = sb.spawn_swarm(&["merge", "--yes"]);
        sb.until_held("hook");
        kill(&[merge.pid()]);
        sb.release("hook");
        sb.git(&["reset", "-q", reset, "HEAD~"]);
        let before = sb.state();
        sb.run_to_end();
        assert_eq!(sb.state(), before, "{reset}");
    }
}

#[test]
fn what_the_user_deletes_or_empties_days_later_stays_so() {
    let sb = staged();
    sb.power_cut(&["merge", "--yes"], Moment::AmongTheFiles);
    sb.sh("rm -r .git/index.lock folder swap a link; git restore README.md also.txt gone.txt");
    sb.sh("touch -t 202001010000 $(find .git/swarm -name 'move.*')");
    sb.sh("rm gone.txt; : >README.md; echo new >also.txt");
    let before = sb.state();
    sb.run_to_end();
    assert_eq!(sb.state(), before);
}

#[test]
fn the_lock_of_a_commit_that_began_long_before_the_merge_stays() {
    let sb = staged();
    let editor = ". $NOTES/verbs.sh; hold editor; echo Mine >";
    let commit = sb.command("git").args(["commit", "-qa"]);
    let commit = commit.env("GIT_EDITOR", editor).spawn();
    sb.until_held("editor");
    let is_locked = || sb.exists(".git/index.lock");
    stays("the commit waits", Duration::from_secs(3), is_locked);
    // As a `pre-commit` hook that stages files does, just as the merge is under way.
    let rewrite = "! grep -q ORIG_HEAD || touch -c .git/index.lock";
    sb.write_script(".git/hooks/reference-transaction", rewrite);
    sb.swarm(&["merge", "--yes"]).exits(1).says("index.lock");
    sb.release("editor");
    commit.wait().ok();
}
