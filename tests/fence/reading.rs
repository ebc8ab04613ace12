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
        ("XDG_CONFIG_HOME", "xdg"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "work/sa.json"),
    ] {
        sb.set_env(name, sb.home().join(path));
    }
    let list = format!("/none:{}", sb.home().join("work/cluster").display());
    sb.set_env("KUBECONFIG", list);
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
    for file in [".bashrc", ".bash_aliases", ".config/fish/conf.d/own.fish"] {
        sb.write(
            sb.home().join(file),
            format!("export DEPLOY_TOKEN={PLANTED}\n"),
        );
    }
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

#[test]
fn certificates_stay_readable_and_keys_beside_them_do_not() {
    let sb = project("");
    sb.commit(&[(".gitignore", "local/\n")]);
    sb.set_env("HISTFILE", "/dev/null");
    sb.set_env("AWS_CA_BUNDLE", sb.home().join(".aws/ca.pem"));
    for file in ["../home/ca.pem", "../home/.aws/ca.pem", "local/ca.pem"] {
        sb.write(file, "BEGIN CERTIFICATE\n");
    }
    for file in ["../home/key.pem", "local/key.pem", "local/.env"] {
        sb.write(file, format!("BEGIN CERTIFICATE PRIVATE KEY {PLANTED}\n"));
    }
    let seen = seen_by_a_worker(
        &sb,
        "cd; cat *.pem .aws/* ../repo/local/* ../repo/local/.env",
    );
    assert_eq!(seen.matches("BEGIN CERTIFICATE").count(), 3, "{seen}");
    assert_lacks(&seen, PLANTED);
    sb.swarm(&["doctor"]).never_says("/dev/null");
}

#[test]
fn git_goes_on_when_the_user_replaces_its_settings_in_mid_turn() {
    let sb = project("");
    sb.sh("printf '[user]\\nname = Included' >~/more; git config --global include.path more");
    let script = noting("seen", "git config user.name; cat ~/new");
    sb.agent("a", &[&format!("hold a; {script} cat ~/new || finish")]);
    sb.launch();
    sb.until_held("a");
    sb.sh("git config --global alias.st status; echo new >~/new");
    sb.release("a");
    sb.wait().ok();
    assert_eq!(sb.note("seen"), "Included");
    sb.swarm(&["logs", "a"])
        .says("only the next turn or check can read it")
        .never_says("`writable`");
}

#[test]
fn a_job_and_an_app_are_told_what_they_were_refused() {
    let sb = project("serve: cat ~/.aws/credentials");
    plant(&sb, &[".aws/credentials"]);
    let line = format!("readable: [{}]", sb.home().join(".aws").display());
    sb.run_to_end();
    sb.swarm(&["try"]).exits(1).says(&line);
    sb.agent("_job", &["cat ~/.aws/credentials || echo I have no login."]);
    let job = sb.swarm(&["delegate", "--agent", "scripted", "Look"]);
    job.ok().says(&line).never_says(PLANTED);
}
