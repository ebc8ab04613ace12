//! Two tasks each add a dependency, with the config that `init` proposes and a home folder that
//! holds no cache yet.

use serde_json::json;

use crate::support::{Sandbox, assert_has, task};

const PACKAGES: [&str; 4] = ["one", "two", "old", "older"];

/// Commits the project, removes the caches that making it left, and plans the two tasks.
fn prepare(sb: &Sandbox, one: &[&str], two: &[&str]) {
    sb.write(
        ".gitignore",
        "node_modules/\ntarget/\n.venv/\n__pycache__/\n",
    );
    sb.commit_everything();
    sb.sh("cd && rm -rf .cargo .npm .cache .local");
    sb.use_agent(&sb.scripted_agent_command());
    sb.swarm(&["init", "--no-plan"]).ok();
    sb.plan(["one", "two"].map(|slug| task(slug).create(&format!("tests/{{test_,}}{slug}.*"))));
    sb.agent("one", one);
    sb.agent("two", two);
}

/// Each script also adds a test that uses its package, so a green queue has both installed.
fn only_the_lockfile_conflicts(sb: &Sandbox, scripts: [&str; 2], regenerate: &str) {
    let [one, two] = scripts.map(|script| format!("{script}\ncommit; promise"));
    prepare(sb, &[&one], &[&two]);
    sb.run_to_end();
    assert_eq!([sb.runs("one"), sb.runs("two")], [1, 1]);
    assert!(sb.status().tasks.iter().all(|task| !task.flaky));
    sb.merge();
    assert_has(&sb.events(), &format!("regenerate: {regenerate}"));
    sb.assert_nothing_was_refused();
}

#[test]
fn cargo() {
    let sb = Sandbox::offline();
    // Cargo must not take the repository that holds the sandbox for their workspace.
    let new_crate = |dir: &Sandbox, name: &str| {
        let package =
            format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"");
        dir.write("Cargo.toml", format!("{package}\n[workspace]\n"));
        dir.write("src/lib.rs", "");
    };
    for name in PACKAGES {
        let package = sb.at(sb.tmp().join(name));
        new_crate(&package, name);
        package.commit_everything();
    }
    new_crate(&sb, "app");
    sb.sh(r#"cargo add old --git "file://$TMPDIR/old"; cargo add --dev older --git "file://$TMPDIR/older"; cargo fetch"#);
    let add = r#"put "tests/$SWARM_TASK.rs" "extern crate $SWARM_TASK;"
        cargo add "$SWARM_TASK" --git "file://$TMPDIR/$SWARM_TASK""#;
    let scripts = [
        format!("{add}; cargo test"),
        format!("{add} --dev; cargo test"),
    ];
    only_the_lockfile_conflicts(&sb, [&scripts[0], &scripts[1]], "cargo metadata");
    assert_has(&sb.sh("cargo tree --locked"), "two v1.0.0");
}

fn node_project(tool: &str) -> Sandbox {
    let sb = Sandbox::offline();
    for name in PACKAGES {
        let package = sb.at(sb.tmp().join(name));
        package.write(
            "package/package.json",
            json!({ "name": name, "version": "1.0.0" }).to_string(),
        );
        package.write("package/index.js", "");
        sb.at("vendor").sh(&format!(
            "tar -czf {name}.tgz -C \"$TMPDIR/{name}\" package"
        ));
    }
    let manifest = json!({ "name": "app", "scripts": { "test": "node --test" } });
    sb.write("package.json", format!("{manifest:#}\n"));
    sb.sh(&format!(
        "{tool} add ./vendor/old.tgz; {tool} add -D ./vendor/older.tgz"
    ));
    sb
}

fn node_add(tool: &str, flags: &str) -> String {
    format!(
        r#"put "tests/$SWARM_TASK.test.js" "require('$SWARM_TASK')"
        {tool} add {flags} "./vendor/$SWARM_TASK.tgz""#
    )
}

#[test]
fn npm() {
    let sb = node_project("npm");
    only_the_lockfile_conflicts(
        &sb,
        [&node_add("npm", ""), &node_add("npm", "-D")],
        "npm install",
    );
    assert_has(&sb.sh("npm ci && npm test"), "pass 2");
}

#[test]
fn pnpm_whose_worktrees_share_one_store() {
    let sb = node_project("pnpm");
    let scripts =
        ["", "-D"].map(|flags| node_add("pnpm", flags) + "; note store \"$(pnpm store path)\"");
    only_the_lockfile_conflicts(&sb, [&scripts[0], &scripts[1]], "pnpm install");
    let stores = sb.noted("store");
    assert_eq!(stores[0], stores[1]);
    assert_has(
        &sb.show("main", "pnpm-lock.yaml"),
        "one@file:vendor/one.tgz",
    );
    assert_has(
        &sb.show("main", "pnpm-lock.yaml"),
        "two@file:vendor/two.tgz",
    );
}

#[test]
fn uv() {
    let sb = Sandbox::offline();
    for name in PACKAGES {
        let package = sb.at(sb.tmp().join(name));
        let about = |file: &str| format!("{name}-1.dist-info/{file}");
        package.write(format!("{name}.py"), "");
        package.write(
            about("METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"),
        );
        package.write(
            about("WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        );
        package.write(about("RECORD"), "");
        package.sh(&format!(
            "python3 -m zipfile -c ../{name}-1-py3-none-any.whl *"
        ));
    }
    let wheels = crate::in_this_repository(".tools/wheels");
    sb.set_env(
        "UV_FIND_LINKS",
        format!("{},{}", wheels.display(), sb.tmp().display()),
    );
    sb.write("tests/test_old.py", "def test_old(): import old");
    sb.sh("uv init --bare --name app; uv add old; uv add --dev older");
    let add = r#"put "tests/test_$SWARM_TASK.py" "def test_it(): import $SWARM_TASK"
        uv add "$SWARM_TASK""#;
    only_the_lockfile_conflicts(&sb, [add, &format!("{add} --dev")], "uv lock");
    assert_has(
        &sb.sh("uv sync --locked && uv pip install pytest && .venv/bin/pytest"),
        "3 passed",
    );
}

#[test]
fn a_conflict_in_the_manifest_goes_back_to_one_agent() {
    let sb = node_project("npm");
    let add = node_add("npm", "") + "\ncommit; promise";
    let repair =
        format!("git merge -X theirs swarm/staging; git checkout swarm/staging -- .; {add}");
    prepare(&sb, &[&add, &repair], &[&add, &repair]);
    sb.run_to_end();
    assert_eq!(sb.runs("one") + sb.runs("two"), 3);
    sb.merge();
    assert_has(&sb.sh("npm ci && npm test"), "pass 2");
}

#[test]
fn a_cache_outside_the_fence_is_named_and_can_be_allowed() {
    let sb = node_project("npm");
    let cache = sb.home().join("my cache").display().to_string();
    sb.write(sb.home().join(".npmrc"), format!("cache={cache}\n"));
    prepare(&sb, &["finish"], &["finish"]);
    let advice = format!("add {cache} to `writable`");
    sb.swarm(&["launch"]).exits(1).says(&advice);

    sb.edit_config(|config| config + "writable: [~/my cache]\n");
    sb.run_to_end();
}
