//! The project is installed or linked outside the worktree, and a check still judges the worktree.

use crate::steps::each;
use crate::support::*;

/// `a` breaks the sources by `edit`, and `b` does no harm.
fn only_the_harmless_task_lands(sb: &Sandbox, edit: &str) {
    sb.plan([task("a").modify("src/**"), task("b")]);
    sb.agent("a", &[&format!("{edit}; finish"), "give_up No"]);
    sb.run_to_failure();
    assert!(!sb.task("a").staged && sb.task("b").staged);
    assert_has(&sb.prompt("a", 2), "failed with exit code");
}

/// A project with the module `app`, and an active environment in which `install` has run.
fn with_virtualenv(install: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.commit(&[("src/app.py", "V = 1\n"), ("src/other.py", "")]);
    sb.sh(&format!(
        "python3 -m venv --without-pip ~/env; REPO=$PWD; cd ~/env/lib/python3*/site-packages\n{install}"
    ));
    sb.prepend_path(sb.home().join("env/bin"));
    sb
}

const IMPORT: &str = "python -B -c 'import app; assert app.V == 1'";
const PATH_FILE: &str = "echo $REPO/src >app.pth";
const FINDER: &str = r#"echo 'import __editable___app' >app.pth; cat >__editable___app.py <<END
import sys, importlib.util
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == 'app':
            return importlib.util.spec_from_file_location(name, '$REPO/src/app.py')
sys.meta_path.append(Finder)
END"#;
const COPY: &str = r#"cp $REPO/src/app.py .; mkdir app-1.dist-info
echo "{\"url\": \"file://$REPO\", \"dir_info\": {}}" >app-1.dist-info/direct_url.json"#;

#[test]
fn a_virtualenv_outside_the_checkout_imports_the_worktree() {
    let (change, delete) = ("put src/app.py 'V = 2'", "rm src/app.py");
    let cases = [
        (PATH_FILE, "", change),
        (PATH_FILE, "", delete),
        (PATH_FILE, "PYTHONPATH=tests ", change),
        (FINDER, "", change),
        (FINDER, "", delete),
        ("ln -s $REPO/src/app.py .", "", change),
        (COPY, "", change),
    ];
    each(cases, |(install, prefix, edit)| {
        let sb = with_virtualenv(install);
        sb.config(&format!("check: {prefix}{IMPORT}"));
        only_the_harmless_task_lands(&sb, edit);
    });
}

#[test]
fn the_projects_own_sitecustomize_still_runs() {
    let sb = with_virtualenv(PATH_FILE);
    sb.commit(&[("hooks/sitecustomize.py", "MINE = 1\n")]);
    sb.config("check: python -B -c 'from sitecustomize import MINE'\nenv: { PYTHONPATH: hooks }");
    sb.tasks(&["a"]);
    sb.lands_everything();
}

#[test]
fn a_python_that_cannot_be_redirected_is_refused() {
    let sb = with_virtualenv(PATH_FILE);
    sb.config(&format!("check: {}", IMPORT.replace("-B", "-BI")));
    sb.tasks(&["a"]);
    let refusal = sb.swarm(&["launch"]).exits(1);
    refusal.says("would import your checkout").says("app.pth");
}

fn with_program() -> Sandbox {
    let sb = Sandbox::new();
    sb.write_script("src/tool", "true");
    sb.sh("git add src; git commit -qm Tool");
    sb.commit(&[(".gitignore", "node_modules\n"), ("src/other", "")]);
    sb
}

const BREAK: &str = "echo false >>src/tool";

#[test]
fn programs_and_modules_that_are_linked_to_the_checkout_are_the_worktrees() {
    let sb = with_program();
    sb.link_program("tool", sb.path("src/tool"));
    sb.config("check: tool");
    only_the_harmless_task_lands(&sb, BREAK);

    let sb = with_program();
    sb.prepend_path(sb.path("src"));
    sb.config("check: tool");
    only_the_harmless_task_lands(&sb, "rm src/tool");

    let sb = with_program();
    sb.sh("mkdir -p ~/modules/@me; ln -s $PWD/src ~/modules/@me/app");
    sb.set_env("NODE_PATH", sb.home().join("modules"));
    sb.config("check: ${NODE_PATH%%:*}/@me/app/tool");
    only_the_harmless_task_lands(&sb, BREAK);
}

#[test]
fn a_link_that_setup_makes_to_the_checkout_leads_to_the_worktree() {
    let sb = with_program();
    sb.sh("ln -s $PWD/src ~/linked");
    sb.config("setup: mkdir -p node_modules; ln -sfn ~/linked node_modules/app\ncheck: node_modules/app/tool");
    only_the_harmless_task_lands(&sb, BREAK);
}

#[test]
fn the_checkouts_packages_may_be_linked_unless_they_lead_to_its_sources() {
    let sb = with_program();
    sb.tasks(&["a"]);
    sb.sh("mkdir node_modules; ln -s ../src node_modules/app");
    let packages = sb.path("node_modules");
    sb.config(&format!(
        "setup: ln -sfn {} .\ncheck: 'true'",
        packages.display()
    ));
    let refusal = sb.swarm(&["launch"]).exits(1);
    refusal.says("another checkout's sources");
    sb.sh("rm node_modules/app");
    sb.lands_everything();
}

#[test]
fn a_link_that_a_check_makes_into_a_workers_worktree_does_not_make_the_queue_green() {
    let sb = with_program();
    sb.tasks(&["a"]);
    sb.commit_check("[ ! -e a/test.sh ] || sh a/test.sh");
    let test = r#"put a/test.sh "mkdir -p node_modules; ln -sf $PWD/node_modules/own node_modules/data; cat node_modules/data""#;
    sb.agent(
        "a",
        &[
            &format!("put node_modules/own; {test}; finish"),
            "give_up No",
        ],
    );
    sb.run_to_failure();
    assert_has(&sb.prompt("a", 2), "node_modules/data is a link");
}
