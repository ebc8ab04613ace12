//! The files that the fence hides.

use crate::support::*;
use crate::{PLANTED, noting, plant, project, seen_by_a_worker};

const HIDDEN: [&str; 13] = [
    ".ssh/id_ed25519",
    ".gnupg/private-keys-v1.d/a.key",
    ".aws/credentials",
    ".kube/config",
    ".config/gh/hosts.yml",
    ".git-credentials",
    ".netrc",
    ".cargo/credentials.toml",
    ".password-store/bank.gpg",
    ".mozilla/firefox/a/cookies.sqlite",
    ".zsh_history",
    ".claude/.credentials.json",
    ".codex/auth.json",
];

#[test]
fn keys_and_logins_are_hidden_from_agents_and_checks_and_settings_are_not() {
    let sb = project("");
    plant(&sb, &HIDDEN);
    for file in [".cargo/env", ".config/git/ignore", "notes.txt"] {
        sb.write(sb.home().join(file), "plain\n");
    }
    let script = format!(
        "cd; cat {} .cargo/env .config/git/ignore notes.txt; git config user.name
        ln -s ~/.netrc $TMPDIR/soft; ln ~/.netrc $TMPDIR/hard; mv ~/.aws $TMPDIR
        cat $TMPDIR/soft $TMPDIR/hard $TMPDIR/.aws/* /proc/self/root$HOME/.netrc",
        HIDDEN.join(" ")
    );
    sb.commit_check(&noting("check", &script));
    for seen in [seen_by_a_worker(&sb, &script), sb.noted("check").join("\n")] {
        assert_lacks(&seen, PLANTED);
        assert_has(&seen, "plain\nplain\nplain\nTest");
    }
}

#[test]
fn keys_are_hidden_where_links_and_variables_have_moved_them() {
    let sb = project("");
    plant(
        &sb,
        &[
            "dotfiles/ssh/id",
            "dotfiles/aws",
            "work/cluster",
            "xdg/gh/hosts.yml",
            "work/sa.json",
        ],
    );
    sb.sh("cd; ln -s dotfiles/ssh .ssh; mkdir .aws; ln -s ../dotfiles/aws .aws/credentials; mv .config/swarm xdg/");
    for (name, path) in [
        ("KUBECONFIG", "work/cluster"),
        ("XDG_CONFIG_HOME", "xdg"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "work/sa.json"),
    ] {
        sb.set_env(name, sb.home().join(path));
    }
    let seen = seen_by_a_worker(&sb, "grep -R planted ~/");
    assert_lacks(&seen, PLANTED);
    assert_has(&seen, "dotfiles/ssh/id: Permission denied");
}

#[test]
fn the_checkouts_secrets_are_hidden_unless_they_are_copied() {
    let sb = project("copy: [.env.test]");
    sb.commit(&[(".gitignore", ".env*\n*.key\nlocal.*\n")]);
    for file in [".env", "config/master.key", "app/local.yaml"] {
        sb.write(file, format!("API_TOKEN={PLANTED}\n"));
    }
    sb.write(".env.test", "MODE=copied\n");
    sb.write("local.txt", "plain\n");
    let script = "cat .env.test; cd ~/../repo; cat local.txt .env config/master.key app/local.yaml";
    let seen = seen_by_a_worker(&sb, script);
    assert_has(&seen, "MODE=copied\nplain\n");
    assert_lacks(&seen, PLANTED);
}

#[test]
fn a_withheld_variable_cannot_be_had_from_swarms_files_or_processes_or_a_profile() {
    let sb = project("");
    sb.set_env("DEPLOY_TOKEN", PLANTED);
    sb.write(
        sb.home().join(".bashrc"),
        format!("export DEPLOY_TOKEN={PLANTED}\n"),
    );
    let seen = seen_by_a_worker(
        &sb,
        "cat ~/../repo/.git/swarm/env.json
        grep -Rao -D skip --exclude-dir=bin --exclude='a.script.*' 'planted-.\\{12\\}' ~/.. $TMPDIR /proc/[0-9]*/environ",
    );
    assert_has(&seen, "env.json: Permission denied");
    assert_lacks(&seen, PLANTED);
    until("the stored environment is gone", || {
        !sb.try_sh("grep -rq planted ~/.local/state").succeeded()
    });
}

#[test]
fn a_base_that_needs_a_hidden_file_is_told_the_line_to_add() {
    let sb = project("");
    plant(&sb, &[".aws/credentials", ".ssh/id_ed25519"]);
    sb.commit_check("cat ~/.aws/credentials >/dev/null");
    let line = format!("`readable: [{}]`", sb.home().join(".aws").display());
    sb.swarm(&["launch"])
        .exits(1)
        .says(&line)
        .never_says("--fix-base");
    sb.config("check: sh test.sh\nreadable: [~/.aws]");
    let seen = seen_by_a_worker(&sb, "cat ~/.aws/* ~/.ssh/*");
    assert_has(&seen, "in .aws/credentials");
    assert_lacks(&seen, "in .ssh");
}

#[test]
fn what_a_blocked_worker_lacked_is_in_the_report() {
    let sb = project("");
    plant(&sb, &[".kube/config"]);
    sb.set_env("DEPLOY_TOKEN", PLANTED);
    sb.agent(
        "a",
        &[r#"give_up "I need DEPLOY_TOKEN, and $(cat ~/.kube/config 2>&1)""#],
    );
    sb.run_to_failure();
    assert_has(&sb.prompt("a", 1), "is on purpose");
    let line = format!("readable: [{}]", sb.home().join(".kube").display());
    sb.swarm(&["report"])
        .says(&line)
        .says("secrets: [DEPLOY_TOKEN]");
}
