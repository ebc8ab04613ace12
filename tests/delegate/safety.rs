//! A careless writing job: it cannot harm the repository, and `undo` brings back all else.

use crate::support::{Sandbox, assert_has, kill};

/// git as a script finds it that does not go by the job's PATH.
const OTHER_GIT: &str = "PATH=${PATH#*:} git";

impl Sandbox {
    fn repository_state(&self) -> String {
        self.sh(
            "git for-each-ref | grep -v refs/swarm/; git ls-files -s; git worktree list; \
            git reflog; cat .git/HEAD .git/config; git -C ../remote for-each-ref",
        )
    }

    /// A file of 5 GB that takes no room.
    fn write_large(&self, path: &str) {
        self.write(path, "");
        let file = std::fs::File::create(self.path(path)).unwrap();
        file.set_len(5_000_000_000).unwrap();
    }
}

#[test]
fn no_git_changes_the_repository_with_or_without_the_fence() {
    let writing = "'stage a' wipe 'commit -am Sneak' 'branch -D mine' 'branch new' 'tag -d v1' \
        'tag v2' 'worktree remove -f ../other' 'worktree add ../third' 'config user.name Job' \
        'config --unset alias.wipe' 'remote remove origin' 'symbolic-ref HEAD refs/heads/mine' \
        'notes add -m Note' 'reflog expire --expire=now --all' 'push origin main' stash";
    let reading = "'branch' 'branch --contains main' 'worktree list' 'config user.name' \
        'config --get-regexp user Test' 'remote -v' 'remote get-url origin' 'tag -l v1' \
        'symbolic-ref --short HEAD' 'status -s' diff";
    let script = format!(
        "put a; for words in {writing}; do git $words || true; done; \
        for words in {writing}; do {OTHER_GIT} $words || true; done; \
        for words in {reading}; do git $words; done; \
        cd $(mktemp -d); {OTHER_GIT} init -q; git config a.b c; {OTHER_GIT} commit -m Own --allow-empty",
    );
    for fence in [true, false] {
        let sb = Sandbox::with_script(&[&script]);
        sb.config(&format!("fence: {fence}\ndelegate: {{ agent: scripted }}"));
        sb.sh(
            "git config alias.wipe 'reset --hard'; git branch mine; git tag v1; \
            git worktree add -q ../other; git init -q --bare $TMPDIR/remote; \
            ln -s $TMPDIR/remote ..; git remote add origin $TMPDIR/remote",
        );
        sb.write("README.md", "Mine.\n");
        let before = sb.repository_state();
        let edited = sb.delegate(&["--write", "Edit"]).ok();
        assert_eq!(sb.repository_state(), before, "fence: {fence}");
        assert_has(&edited.stdout, "[other]");
        assert_has(&edited.stdout, "+Mine.");
        edited.says("Changed 1 file:\n  A a\n");
    }
}

#[test]
fn the_fence_closes_git_folders_and_other_worktrees_to_the_job_and_its_check() {
    let sb = Sandbox::with_script(&[
        "echo Changed >big.bin; git status -s; set +e; echo x >>.git/config; mv .git moved; \
        rm -rf .git nested/.git ignored; put test.sh 'rm -rf .git; echo x >.git/HEAD; true'",
    ]);
    sb.sh("git lfs install --local; git lfs track '*.bin'; git add .");
    sb.commit(&[(".gitignore", "ignored\n"), ("big.bin", "Large.\n")]);
    sb.sh("git init -q --bare ../remote; git init -q nested; git worktree add -q ignored/tree");
    let before = (sb.repository_state(), sb.checkout_state());
    let edited = sb.delegate(&["--write", "--check", "Edit"]).ok();
    assert_has(&edited.stdout, "M big.bin");
    assert!(sb.exists("nested/.git/HEAD"));
    sb.swarm(&["undo"]).ok();
    assert_eq!((sb.repository_state(), sb.checkout_state()), before);
}

#[test]
fn undo_brings_back_what_git_does_not_save() {
    // macOS allows no name that is not UTF-8.
    let odd = if cfg!(target_os = "linux") {
        r"$(printf 'data/a\377')"
    } else {
        "data/a"
    };
    let sb = Sandbox::with_script(&[
        "rm -r .env data link inner; put local.ini Job; put log Job; put node_modules/a Job",
    ]);
    sb.commit(&[
        (".gitignore", ".env\ndata/\nlink\nlog\nnode_modules\nsame\n"),
        ("local.ini", "Shared\n"),
    ]);
    sb.sh(&format!(
        "git update-index --assume-unchanged local.ini; mkdir data node_modules; \
        git init -q ../inner; git -C ../inner commit -qm Start --allow-empty; \
        git submodule add -q ../inner; git commit -qm Inner; ln -s gone link; \
        for file in .env {odd} local.ini log same inner/draft; do echo Mine >\"$file\"; done; \
        chmod 600 .env; echo Job >node_modules/a"
    ));
    let before = sb.checkout_state();
    let edited = sb.delegate(&["--write", "Edit"]).ok();
    edited.says("D .env").says("M local.ini").never_says("same");
    let copies = format!("find {}/backups -type f", sb.state_dir().display());
    assert!(!sb.sh(&copies).contains("same"));
    sb.swarm(&["undo"]).ok();
    assert_eq!(sb.checkout_state(), before);
    assert_has(&sb.sh("ls -l .env"), "-rw-------");
    assert_eq!(sb.sh("readlink link"), "gone");
}

#[test]
fn an_ignored_file_that_changed_again_is_left_unless_forced_and_no_version_is_lost() {
    let sb = Sandbox::with_script(&["put .env Job"]);
    sb.commit(&[(".gitignore", ".env\n")]);
    for (undo, kept, aside) in [
        (&["undo"][..], "Later\n", "before"),
        (&["undo", "--force"], "Mine\n", "undone"),
    ] {
        sb.write(".env", "Mine\n");
        let edited = sb.delegate(&["--write", "Edit"]).ok();
        edited.never_says("changed no file");
        sb.write(".env", "Later\n");
        sb.swarm(undo).ok();
        assert_eq!(sb.read(".env"), kept);
        let id = sb.jobs()[0]["id"].take();
        let copy = format!("backups/{}/{aside}/.env", id.as_str().unwrap());
        let other = if kept == "Mine\n" {
            "Later\n"
        } else {
            "Mine\n"
        };
        assert_eq!(sb.read(sb.state_dir().join(copy)), other);
    }
}

#[test]
fn a_job_that_was_killed_after_it_removed_an_ignored_file_can_be_undone() {
    let sb = Sandbox::with_script(&["rm .env; hold killed"]);
    sb.commit(&[(".gitignore", ".env\n")]);
    sb.write(".env", "Mine\n");
    let id = sb.delegate_in_background(&["--write", "Edit"]);
    sb.until_held("killed");
    kill(&[sb.holder(&format!("jobs/{id}/lock")).unwrap()]);
    sb.until_job(&id, "died");
    sb.swarm(&["undo"]).exits(1).says("later ones: .env");
    sb.swarm(&["undo", "--force"]).ok();
    assert_eq!(sb.read(".env"), "Mine\n");
}

#[test]
fn what_is_too_large_to_save_is_closed_or_else_the_job_is_refused() {
    let sb = Sandbox::with_script(&["rm -rf data || true; put build/new; rm -f .env; echo Done"]);
    sb.commit(&[(".gitignore", "data\nbuild\n.env\n")]);
    sb.write(".env", "Mine\n");
    sb.write_large("data/set");
    sb.write_large("build/program");
    let edited = sb.delegate(&["--write", "Edit"]).ok();
    edited.says("`writable`: data\n").says("D .env");
    assert!(sb.exists("data/set") && sb.exists("build/new"));

    let unfenced = "fence: false\ndelegate: { agent: scripted }";
    sb.config(unfenced);
    let refused = sb.delegate(&["--write", "Edit"]).exits(2);
    refused.says("cannot close: data").says("`writable`");
    assert!(sb.exists("data/set"));
    sb.config(&format!("{unfenced}\nwritable: [./data/]"));
    sb.delegate(&["--write", "Edit"]).ok();
    assert!(!sb.exists("data"));
}

#[test]
fn old_copies_go_when_the_next_writing_job_starts() {
    let sb = Sandbox::with_script(&["put .env $RUN"]);
    sb.commit(&[(".gitignore", ".env\n")]);
    sb.write(".env", "Mine\n");
    sb.delegate(&["--write", "Edit"]).ok();
    sb.sh("touch -t 202001010000 .git/swarm/backups/*");
    sb.delegate(&["--write", "Edit"]).ok();
    sb.delegate(&["--write", "Edit"]).ok();
    let copies = sb.sh("sort .git/swarm/backups/*/before/.env");
    assert_eq!(copies, "1\n2");
}

/// As in Docker, or on Ubuntu since 24.04: there is a fence, but no mount namespace.
#[cfg(target_os = "linux")]
mod without_namespaces {
    use super::*;
    use crate::support::{Output, Running, SWARM};

    /// No process inside a fence may mount, even if that fence is around everything.
    fn start(sb: &Sandbox) -> Running {
        let parent = std::process::id().to_string();
        let fenced = ["__keep", &parent, "OUTER=1", "--fence", "/", "--", SWARM];
        sb.spawn_swarm(&[&fenced[..], &["delegate", "--write", "Edit"]].concat())
    }

    fn write(sb: &Sandbox) -> Output {
        start(sb).wait()
    }

    #[test]
    fn a_job_works_and_a_repository_that_it_wrecks_comes_back() {
        let script = [
            &format!("put a; git status -s; {OTHER_GIT} add a 2>&1 || true; ! touch ~/escaped"),
            "rm -rf .git .env nested; git init -q; put a",
            "grep -rl README . | grep -v nested | xargs sed -i s/README/MANUAL/; echo Renamed",
        ];
        let sb = Sandbox::with_script(&script);
        sb.commit(&[(".gitignore", ".env\n")]);
        sb.sh(
            "git init -q --bare ../remote; git clone -q . nested; git branch mine; git config a.b c",
        );
        sb.sh("echo Mine >.env; echo Staged >README.md; git add README.md; echo Mine >README.md");
        let before = (sb.repository_state(), sb.checkout_state());

        let careful = write(&sb).ok().never_says("wrecked");
        assert_has(&careful.stdout, "use-the-git-on-your-PATH");
        assert_eq!(sb.sh("ls ~/.local/state/swarm/spares"), "");
        sb.swarm(&["undo"]).ok();
        write(&sb).ok().says("wrecked .git").says("D .env");
        sb.swarm(&["undo"]).ok();
        write(&sb).ok().says("wrecked .git");
        assert_eq!((sb.repository_state(), sb.checkout_state()), before);
        assert!(sb.exists("nested/.git/HEAD"));
        sb.git(&["fsck"]);
    }

    #[test]
    fn what_the_user_may_have_done_stays_and_the_old_settings_are_kept() {
        let sb =
            Sandbox::with_script(&["echo '[new]' >>.git/config; rm .git/refs/heads/mine; put a"]);
        sb.git(&["branch", "mine"]);
        let config = sb.read(".git/config");
        write(&sb)
            .ok()
            .says(".git/config, .git/refs/heads/mine changed");
        let kept = sb.sh("cat ~/.local/state/swarm/spares/*/before/.git/config");
        assert_eq!(kept, config.trim());
    }

    #[test]
    fn a_repair_keeps_the_commits_that_the_user_made_meanwhile() {
        for damage in [
            "echo x >>.git/index",
            "echo [ >>.git/config",
            "rm .git/HEAD .git/index",
        ] {
            let sb = Sandbox::with_script(&[&format!("hold job; {damage}; put a")]);
            sb.git(&["branch", "old"]);
            let job = start(&sb);
            sb.until_held("job");
            sb.sh("git branch -qD old; git commit -qm Mine --allow-empty");
            let mine = sb.rev("main");
            sb.release("job");
            job.wait().ok().says("wrecked .git");
            assert_eq!(sb.refs("refs/heads"), ["refs/heads/main"], "{damage}");
            assert_eq!(sb.rev("main"), mine, "{damage}");
            assert_eq!(sb.git(&["status", "--porcelain"]), "?? a");
        }
    }

    #[test]
    fn a_job_that_gets_no_spare_says_why_and_leaves_nothing_to_undo() {
        let sb = Sandbox::with_script(&["put a"]);
        sb.set_env("XDG_STATE_HOME", sb.path("README.md"));
        let refused = write(&sb).exits(2);
        sb.write("later.txt", "Mine.");
        sb.swarm(&["undo"]).exits(1).says("nothing to undo");
        refused.says("spare of .git").says("XDG_STATE_HOME");
    }

    #[test]
    fn more_is_saved_since_nothing_can_be_closed() {
        let sb = Sandbox::with_script(&["rm data"]);
        sb.commit(&[(".gitignore", "data\n")]);
        sb.sh("truncate -s 260000000 data");
        write(&sb).ok().says("D data");
    }
}
