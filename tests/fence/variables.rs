//! The variables that each role gets.

use crate::support::*;
use crate::{PLANTED, noting, plant, project, seen_by_a_worker};

#[test]
fn secret_variables_are_withheld_unless_they_are_listed() {
    let sb = project("secrets: [TEST_API_KEY]\nenv: { APP_SECRET: from-the-config }");
    sb.set_env("DEPLOY_TOKEN", PLANTED);
    sb.set_env("ANTHROPIC_API_KEY", PLANTED);
    sb.set_env("QUEUE", format!("amqp://me:{PLANTED}@queue.test/"));
    sb.set_env("TEST_API_KEY", "listed-0123456789");
    sb.set_env("COLOUR", "green");
    sb.commit_check(&noting("check", "env"));
    sb.agent("a", &[&format!("{}finish", noting("worker", "env"))]);
    sb.launch()
        .says("do not get ANTHROPIC_API_KEY, DEPLOY_TOKEN");
    sb.wait().ok();
    for seen in ["worker", "check"].map(|name| sb.noted(name).join("\n")) {
        assert_lacks(&seen, PLANTED);
        for value in ["listed-0123456789", "green", "from-the-config"] {
            assert_has(&seen, value);
        }
    }
}

#[test]
fn a_base_that_needs_a_variable_is_told_the_line_to_add() {
    let sb = project("");
    sb.set_env("DEPLOY_TOKEN", PLANTED);
    sb.commit_check(": \"${DEPLOY_TOKEN:?}\"");
    let refusal = sb.swarm(&["launch"]).exits(1);
    refusal
        .says("`secrets: [DEPLOY_TOKEN]`")
        .never_says("--fix-base");
    sb.config("check: sh test.sh\nfence: false");
    assert_eq!(seen_by_a_worker(&sb, "echo $DEPLOY_TOKEN"), PLANTED);
}

#[test]
fn setup_keeps_only_the_logins_for_packages_once_an_agent_has_changed_it() {
    let sb = project("setup: sh setup.sh");
    plant(&sb, &[".ssh/id"]);
    sb.write(
        sb.home().join(".git-credentials"),
        format!("https://me:{PLANTED}@forge.test\n"),
    );
    sb.write(
        sb.home().join(".netrc"),
        "machine pypi.org password for-pip\n",
    );
    sb.set_env("DEPLOY_TOKEN", PLANTED);
    sb.set_env("NPM_TOKEN", "for-packages-0123456789");
    let script = |name| {
        format!(
            ". \"$NOTES/verbs.sh\"\n{}",
            noting(name, "env; cat ~/.ssh/id ~/.git-credentials ~/.netrc")
        )
    };
    sb.commit(&[("setup.sh", &script("users"))]);
    sb.write(sb.notes().join("changed.sh"), script("changed"));
    sb.plan([task("a").modify("setup.sh"), task("b").needs("a")]);
    sb.agent("a", &["cp $NOTES/changed.sh setup.sh; finish"]);
    sb.run_to_end();

    let [users, changed] = ["users", "changed"].map(|name| sb.noted(name).join("\n"));
    assert_has(&users, &format!("DEPLOY_TOKEN={PLANTED}"));
    assert_has(&users, "in .ssh/id");
    assert_has(&changed, "NPM_TOKEN=for-packages");
    assert_has(&changed, "for-pip");
    assert_lacks(&changed, PLANTED);
}

#[test]
fn logins_are_taken_out_of_settings_unless_the_user_gives_them() {
    let sb = project("secrets: [UV_INDEX_URL]\nreadable: [~/.npmrc]");
    let address = |password| format!("https://me:{password}@index.test/");
    sb.set_env("PIP_INDEX_URL", address(PLANTED));
    sb.set_env("UV_INDEX_URL", address("given"));
    sb.set_env("NPM_TOKEN", PLANTED);
    sb.set_env("GIT_CONFIG_COUNT", "1");
    sb.set_env(
        "GIT_CONFIG_KEY_0",
        format!("url.{}.insteadOf", address(PLANTED)),
    );
    sb.set_env("GIT_CONFIG_VALUE_0", "https://index.test/");
    sb.write(
        sb.home().join(".npmrc"),
        "//a.test/:_authToken=given\n//b.test/:_authToken=${NPM_TOKEN}\n",
    );
    let seen = seen_by_a_worker(&sb, "env");
    assert_lacks(&seen, PLANTED);
    assert_lacks(&seen, "USERCONFIG");
    for line in [
        "PIP_INDEX_URL=https://index.test/",
        "me:given@",
        "NPM_TOKEN=\n",
    ] {
        assert_has(&format!("{seen}\n"), line);
    }
    sb.git(&["remote", "add", "origin", &address(PLANTED)]);
    sb.swarm(&["doctor"])
        .says("agents can read a login in")
        .never_says(PLANTED);
}
