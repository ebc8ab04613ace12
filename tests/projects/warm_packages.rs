//! Packages are installed once for all worktrees, and no worktree shares a file with another.

use serde_json::{Value, json};

use crate::support::{Sandbox, State, assert_has, task};

/// Has `program` note the words that it is started with, in a worktree of swarm's.
fn watch(sb: &Sandbox, program: &str) {
    let real = sb.sh(&format!("command -v {program}"));
    let note =
        format!(r#"[ -z "$SWARM_TASK" ] || echo "$SWARM_TASK $*" >>"$NOTES/{program}.note""#);
    sb.write_script(
        sb.bin().join(program),
        &format!("{note}\nexec {real} \"$@\""),
    );
}

/// The worktrees in which `program` was started with `words`.
fn callers(sb: &Sandbox, program: &str, words: &str) -> Vec<String> {
    let calls = sb.noted(program).into_iter();
    let callers = calls.filter_map(|it| Some(it.strip_suffix(&format!(" {words}"))?.to_owned()));
    callers.collect()
}

/// A project in `folder` with one package, `dep`, that has these `scripts`.
fn node_project(folder: &str, tool: &str, scripts: Value) -> Sandbox {
    let sb = Sandbox::offline();
    let (package, app) = (sb.at(sb.tmp().join("package")), sb.at(folder));
    let manifest = json!({ "name": "dep", "version": "1.0.0", "scripts": scripts });
    package.write("package.json", manifest.to_string());
    package.write("index.js", "module.exports = 1");
    app.sh("tar -czf dep.tgz -C \"$TMPDIR\" package");
    app.write("package.json", json!({ "name": "app" }).to_string());
    app.sh(&format!(
        "{tool} add --ignore-scripts ./dep.tgz && rm -r node_modules"
    ));
    sb.write(".gitignore", "node_modules/\n");
    sb
}

#[test]
fn npm_installs_once_and_again_only_for_another_lockfile() {
    let sb = node_project("web", "npm", json!({}));
    sb.write("web/.gitignore", "log\n");
    sb.commit_everything();
    watch(&sb, "npm");
    // A step that has no copy comes first.
    sb.config(
        "setup: echo ran >>web/log && (cd ./web && npm ci) && test -s web/log
check: cd web && node -e 'require(\"dep\")'",
    );
    sb.plan([task("a"), task("b").modify("web/").needs("a")]);
    // An edit to its own copy of a package reaches nobody else.
    sb.agent(
        "a",
        &["echo '// Edited' >>web/node_modules/dep/index.js; finish"],
    );
    let remove = "(cd web && npm remove --package-lock-only dep); commit; promise";
    let look = r#"note seen "$(cat web/node_modules/dep/index.js)""#;
    sb.agent("b", &[&format!("{look}; {remove}"), "give_up No"]);
    sb.run_to_failure();
    assert_eq!(sb.noted("seen"), ["module.exports = 1"]);
    assert_has(&sb.prompt("b", 2), "Cannot find module 'dep'");
    assert_eq!(callers(&sb, "npm", "ci --ignore-scripts"), ["_queue"]);
    assert_eq!(callers(&sb, "npm", "ci"), ["b"]);
    assert!(sb.task("a").staged);
    assert_eq!(sb.worktree("a").read("web/log"), "ran\n");
}

#[test]
fn a_step_that_fails_before_an_install_runs_once_and_fails_setup() {
    let sb = node_project("", "npm", json!({}));
    sb.commit_everything();
    watch(&sb, "cp");
    sb.config("setup: cp missing there && npm ci");
    sb.plan([task("a")]);
    let launch = sb.swarm(&["launch"]).exits(1);
    launch
        .says("`setup: cp missing there && npm ci` failed")
        .says("No such file");
    assert_eq!(callers(&sb, "cp", "missing there"), ["_queue"]);
}

#[test]
fn install_scripts_run_on_each_worktrees_own_files() {
    let script = json!({ "postinstall": "cp \"$INIT_CWD/schema\" client" });
    let sb = node_project("", "npm", script);
    sb.write("schema", "old\n");
    sb.sh("npm pkg set scripts.prepare='pwd >node_modules/place'");
    sb.sh("npm pkg set --json allowScripts='{\"file:dep.tgz\": true}'");
    sb.commit_everything();
    watch(&sb, "npm");
    sb.config("setup: npm ci\ncheck: test -f node_modules/dep/client");
    sb.plan([task("a").modify("schema"), task("b").needs("a")]);
    sb.agent("a", &["put schema new; finish"]);
    sb.agent(
        "b",
        &["note seen $(cat node_modules/dep/client); note seen $(cat node_modules/place); finish"],
    );
    sb.run_to_end();
    let place = sb.worktree("b").dir.canonicalize().unwrap();
    assert_eq!(sb.noted("seen"), ["new", place.to_str().unwrap()]);
    assert_eq!(callers(&sb, "npm", "ci --ignore-scripts"), ["_queue"]);
    // Only the real command can vouch for a landing.
    assert_eq!(callers(&sb, "npm", "ci"), ["_queue"]);
}

/// A build backend that needs no other package. It installs a copy of each module in `src`.
const BACKEND: &str = r#"
import os, zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/app-1-py3-none-any.whl", "w") as wheel:
        for name in os.listdir("src"):
            wheel.write(f"src/{name}", f"app/{name}")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1\n" + open("needs").read())
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
"#;

#[test]
fn a_virtualenv_is_each_worktrees_own_and_holds_its_own_code() {
    let sb = Sandbox::offline();
    sb.write("backend.py", BACKEND);
    sb.write(
        "pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    sb.write("requirements.txt", "iniconfig\n");
    sb.write("src/old.py", "");
    sb.write("needs", "Requires-Dist: pluggy\n");
    sb.write(".gitignore", ".venv/\n__pycache__/\n");
    sb.commit_everything();
    watch(&sb, "python3");
    sb.config(
        "setup: python3 -m venv .venv && .venv/bin/python -m pip install -q -r requirements.txt .
check: .venv/bin/python -c 'import app, iniconfig'",
    );
    // The task has renamed a file by the time that its worktree is first set up.
    let hook = r#"case $PWD in */a) git mv src/old.py src/new.py ;; esac"#;
    sb.write_script(".git/hooks/post-checkout", hook);
    sb.plan([task("a").modify("src/")]);
    let look = r#". .venv/bin/activate; note seen "$VIRTUAL_ENV"; note seen "$(head -1 .venv/bin/pip)"
        note seen "$(cd .venv/lib/*/site-packages/app && echo *.py)"; give_up Done"#;
    sb.agent("a", &[look]);
    sb.run_to_failure();
    let venv = sb.worktree("a").path(".venv").canonicalize().unwrap();
    let seen = sb.noted("seen");
    assert_eq!(seen[0], venv.to_str().unwrap());
    assert_has(&seen[1], &format!("#!{}/bin/python", venv.display()));
    assert_eq!(seen[2], "new.py");
    assert_eq!(callers(&sb, "python3", "-m venv .venv"), ["_queue"]);

    // A base that has dropped a dependency gets a new copy.
    sb.commit(&[("needs", "")]);
    sb.sh("rm -rf ../repo.worktrees/_queue");
    sb.run_to_failure();
    let store = sb
        .at(sb.state_dir().join("warm"))
        .sh("find . -name '*.dist-info'");
    assert!(
        store.contains("iniconfig") && !store.contains("pluggy"),
        "{store}"
    );
}

#[test]
fn pnpm_and_uv_link_no_file_to_their_caches() {
    let sb = node_project("", "pnpm", json!({}));
    sb.commit_everything();
    sb.config("setup: pnpm install && uv venv -q && uv pip install -q iniconfig");
    sb.plan([task("a")]);
    let count = "note linked $(find node_modules .venv -type f -links +1 | wc -l)";
    sb.agent(
        "a",
        &[&format!(
            "test -f node_modules/dep/index.js; {count}; give_up Done"
        )],
    );
    sb.run_to_failure();
    assert_eq!(sb.noted("linked"), ["0"]);
}

#[test]
fn setup_runs_again_only_for_a_shared_file_that_it_may_read() {
    let sb = Sandbox::new();
    sb.commit(&[("CHANGELOG.md", ""), ("deps.txt", "")]);
    sb.config(
        "shared: [CHANGELOG.md, deps.txt]
setup: echo $SWARM_TASK >>$NOTES/setup.note
teardown: 'true'",
    );
    sb.plan([task("a"), task("b")]);
    sb.agent("a", &["put CHANGELOG.md more; finish"]);
    sb.agent("b", &["put deps.txt more; finish"]);
    sb.run_to_end();
    sb.task("a").is(State::Done);
    let runs = |name| sb.noted("setup").iter().filter(|it| *it == name).count();
    assert_eq!([runs("a"), runs("b")], [1, 2]);
}
