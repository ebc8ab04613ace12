//! A check that is green in the user's checkout is green in a worktree, or swarm says why not.

use serde_json::json;

use crate::support::*;

/// The advice that `launch` gives when it refuses `config`.
#[track_caller]
fn hint_for(sb: &Sandbox, config: serde_json::Value) -> String {
    sb.config(&config.to_string());
    let said = sb.swarm(&["launch"]).exits(1).text();
    sb.wait();
    said.rsplit_once("hint:").unwrap().1.into()
}

#[test]
fn a_file_that_only_the_checkout_has_is_named_and_the_base_is_not_blamed() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", ".env\n*.key\ngen/\ngo.work\nnode_modules/\n")]);
    for (file, key, command, advice) in [
        ("go.work", "check", "false", "add go.work to `copy`"),
        (
            "config/master.key",
            "check",
            "false",
            "master.key to `copy`",
        ),
        (
            ".env",
            "check",
            "echo API_URL unset; false",
            ".env to `copy`",
        ),
        (
            "gen/api.js",
            "check",
            "cat gen/api.js",
            "have `setup` make it",
        ),
        (
            "data.csv",
            "setup",
            "cat data.csv",
            "not committed data.csv",
        ),
        (
            "node_modules/.bin/jest",
            "check",
            "no-such-jest",
            "install the packages",
        ),
    ] {
        sb.write(file, "API_URL=x");
        let hint = hint_for(&sb, json!({ key: command }));
        assert_has(&hint, advice);
        assert_lacks(&hint, "--fix-base");
        sb.sh(&format!("rm -r {}", file.split('/').next().unwrap()));
    }
}

#[test]
fn a_difference_that_git_status_does_not_list_is_named() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("run.sh", "true"), ("app.ini", "bad")]);
    sb.sh("git config core.fileMode false; chmod +x run.sh; mkdir out
        git update-index --skip-worktree app.ini; echo good > app.ini");
    for (check, advice) in [
        ("./run.sh", "--chmod=+x -- run.sh"),
        ("echo 1 > out/x", "Worktrees lack out/"),
        (
            "grep -q good app.ini",
            "app.ini, which is marked skip-worktree",
        ),
    ] {
        let hint = hint_for(&sb, json!({ "check": check }));
        assert_has(&hint, advice);
        assert_lacks(&hint, "--fix-base");
    }
}

#[test]
fn a_difference_that_the_failure_does_not_name_leaves_the_base_in_doubt() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", ".env\n.npmrc\ndist/\n")]);
    sb.sh("echo A=1 > .env; mkdir dist; touch dist/a .npmrc; echo more >> README.md");
    let check = "printf 'TAP version 13\\nnot ok 1 - a\\n1..1\\n'; false";
    let hint = hint_for(&sb, json!({ "check": check }));
    for part in [".env", "not committed README.md", "--fix-base"] {
        assert_has(&hint, part);
    }
    assert_lacks(&hint, "dist");
}

#[test]
fn a_sibling_folder_can_be_read_but_not_written() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write("../lib/go.mod", "module lib\nreplace util => ../util\n");
    sb.write("../util/go.mod", "module util\n");
    sb.commit(&[("api/go.mod", "module api\nreplace lib => ../../lib\n")]);
    sb.write("../linked/x", "");
    sb.sh("ln -s ../linked linked; git add linked; git commit -qm Link");
    sb.commit_check("cat ../lib/go.mod ../util/go.mod linked/x");
    sb.agent("a", &["touch ../lib/new || true; finish"]);
    sb.lands_everything();
    sb.swarm(&["clean"]).ok();
    assert_eq!(sb.sh("ls ../lib"), "go.mod");
    assert!(!sb.exists("../repo.worktrees"));
}

#[test]
fn a_sibling_folder_that_gets_no_link_is_named() {
    let sb = Sandbox::with_tasks(&["lib"]);
    sb.write("../lib/x", "");
    sb.write("../other/x", "");
    sb.commit(&[("said", "# Error: Cannot find module '../../other/x'")]);
    for (config, advice) in [
        (json!({ "check": "cat said; false" }), "test -e ../other"),
        (json!({ "check": "cat ../lib/x" }), "rename that task"),
        (
            json!({ "check": "cat ../repo/README.md" }),
            "back into your checkout",
        ),
        (json!({ "check": "cat .\\./other/x" }), "test -e ../other"),
        (json!({ "check": "touch ../other/y" }), "../other read-only"),
    ] {
        let hint = hint_for(&sb, config);
        assert_has(&hint, advice);
        assert_lacks(&hint, "--fix-base");
    }
}

#[test]
fn a_cache_that_the_fence_closes_is_named_though_its_tool_is_silent() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write(sb.home().join(".builder/lock"), "");
    sb.write_script(sb.bin().join("builder"), "touch ~/.builder/new 2>/dev/null");
    sb.commit_check("builder test");
    let refusal = sb.swarm(&["launch"]).exits(1).never_says("--fix-base");
    refusal.says("add ~/.builder to `writable`");
    sb.wait();
    sb.config("writable: [~/.builder]");
    sb.lands_everything();
}

#[test]
fn the_fence_is_not_blamed_for_a_tool_whose_cache_it_opens() {
    let sb = Sandbox::with_tasks(&["a"]);
    for (tool, folder) in [("composer", ".local/share/composer"), ("deno", ".deno")] {
        sb.write(sb.home().join(folder).join("file"), "");
        sb.write_script(sb.bin().join(tool), "exit 1");
        let hint = hint_for(&sb, json!({ "check": format!("{tool} test") }));
        assert_lacks(&hint, "writable");
    }
}

#[test]
fn a_go_work_above_the_repository_lists_the_worktree_in_its_place() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.write("../go.work", "go 1.18\nuse ./repo\nuse ./lib\n");
    sb.write("../lib/go.mod", "module x/lib\n");
    sb.commit(&[("go.mod", "module x/app\n")]);
    sb.commit_check(r#"grep -Fx "use \"$PWD\"" "$GOWORK" && touch "$GOWORK.sum""#);
    sb.lands_everything();
}

#[test]
fn a_config_is_trusted_only_as_far_as_its_twin_in_the_checkout() {
    let sb = Sandbox::with_tasks(&["a"]);
    let configs = ["mise.toml", "other/mise.toml", ".envrc", "other/.envrc"];
    sb.commit(&configs.map(|file| (file, "")));
    sb.write(sb.home().join(".config/direnv/direnvrc"), "mine");
    sb.write_script(
        sb.bin().join("mise"),
        r#"case $1$PWD in settings*) echo '["/mine"]';; */other) echo "$PWD: untrusted";;
            *) echo "$PWD: trusted";; esac"#,
    );
    sb.write_script(
        sb.bin().join("direnv"),
        "case $PWD in */other) echo Found RC allowed 1;; *) echo Found RC allowed 0;; esac",
    );
    sb.commit_check(
        r#"test "$MISE_TRUSTED_CONFIG_PATHS" = "/mine:$PWD/mise.toml" &&
        grep -Fx "exact = [\"$PWD/.envrc\"]" "$DIRENV_CONFIG/direnv.toml" &&
        grep mine "$DIRENV_CONFIG/direnvrc""#,
    );
    let hook = r#"test "$MISE_TRUSTED_CONFIG_PATHS" = "/mine:$PWD/mise.toml""#;
    sb.write_script(".git/hooks/post-checkout", hook);
    sb.run_to_end();
    // What the user has allowed is no longer what the worktrees have.
    sb.write(".envrc", "export A=1");
    let check = r#"test -n "$DIRENV_CONFIG" || { echo direnv: error .envrc is blocked; false; }"#;
    assert_has(&hint_for(&sb, json!({ "check": check })), "direnv allow");
}

#[test]
fn ignored_instructions_reach_the_worker_and_never_land() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", "CLAUDE.local.md\n.claude/\nmy/\n.env\n")]);
    let files = "CLAUDE.local.md a/CLAUDE.local.md .claude/rules/style.md";
    for file in files
        .split(' ')
        .chain([".claude/settings.local.json", "AGENTS.override.md"])
    {
        sb.write(file, "mine\n");
    }
    sb.write(
        "a/CLAUDE.local.md",
        "Follow @../my/rules.md, and see @../.env",
    );
    sb.write("my/rules.md", "@../a/CLAUDE.local.md\n");
    sb.write(".env", "A=1");
    let look = format!(
        "cat {files} my/rules.md && ! test -e .env && ! test -e .claude/settings.local.json && finish"
    );
    sb.agent("a", &[&look]);
    sb.launch().says("workers will not see AGENTS.override.md");
    sb.wait().ok();
    sb.merge();
    assert_eq!(
        sb.files("main"),
        [".gitignore", "README.md", "a/work.txt", "test.sh"]
    );
}

#[test]
fn worktrees_litter_no_repository_around_the_checkout() {
    let outer = Sandbox::new();
    outer.at("..").new_repo("source");
    outer.sh("git -c protocol.file.allow=always submodule -q add ../source vendor/lib");
    outer.sh("git commit -qm Add");
    for (inner, place) in [
        (outer.at("vendor/lib"), "../repo.vendor.lib.worktrees"),
        (outer.new_repo("repo/nested"), "nested.worktrees"),
    ] {
        inner.plan([task("a")]);
        inner.run_to_end();
        assert!(outer.exists(format!("{place}/a/a/work.txt")));
        assert_lacks(&outer.sh("git status --porcelain"), "worktrees");
        inner.merge();
        inner.swarm(&["clean"]).ok();
        assert!(!outer.exists(place));
    }
}
