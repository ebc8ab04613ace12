//! The projects in examples/, each from `init` to `merge` as its README says.

use crate::in_this_repository;
use crate::postgres::Postgres;
use crate::support::{Sandbox, assert_has, assert_lacks};

/// A copy of the example's project, with its script as the agent.
fn example(sb: Sandbox, name: &str) -> Sandbox {
    let path = |path: &str| {
        in_this_repository("examples")
            .join(path)
            .display()
            .to_string()
    };
    let project = path(&format!("{name}/project/."));
    sb.command("cp").args(["-R", &project, "."]).run().ok();
    sb.use_agent(&[
        "sh".into(),
        path("scripted-agent.sh"),
        path(&format!("{name}/script")),
    ]);
    sb
}

#[test]
fn a_pnpm_monorepo_with_postgres_and_a_flaky_suite() {
    let sb = example(Sandbox::offline(), "monorepo");
    sb.commit_everything();
    let postgres = Postgres::start(&sb);
    let init = sb.swarm(&["init", "--from", "MISSION.md"]).ok();
    init.says("found pnpm").says(".env is not copied");
    sb.edit_config(|config| {
        let config = config.replace("\n\n# Runs when a", " && pnpm migrate\n\n# Runs when a");
        config.replace(
            "\nlimits:\n",
            "\nmerge_check: pnpm test:slow\nlimits:\n  checks: 2\n",
        )
    });

    sb.run_to_end();
    for slug in ["orders", "queue"] {
        assert_eq!(sb.task(slug).turns, 1);
        assert!(!sb.worktree(slug).exists(".env"));
    }
    sb.swarm(&["report"]).ok().says("flaky");
    sb.merge();

    let lockfile = sb.show("main", "pnpm-lock.yaml");
    assert_has(&lockfile, "packages/orders:");
    assert_has(&lockfile, "packages/queue:");
    assert_has(&sb.events(), "regenerate: pnpm install");
    sb.assert_nothing_was_refused();
    postgres.assert_as_it_was_found();
}

#[test]
fn a_python_project_without_tests() {
    let sb = example(Sandbox::offline(), "python-app");
    sb.commit_everything();
    sb.swarm(&["init", "--from", "MISSION.md"])
        .ok()
        .says("no check yet");
    sb.launch().says("no check covers manual");
    sb.wait().ok().says("unverified");

    let unverified = ["amounts", "totals", "manual"].map(|slug| sb.task(slug).unverified);
    assert_eq!(unverified, [false, false, true]);
    sb.swarm(&["status"]).ok().says("unverified");
    sb.swarm(&["report"]).ok().says("unverified");
    sb.swarm(&["merge", "--dry-run"]).ok().says("unverified");
    sb.merge().says("unverified");

    let python = sb.path("../repo.worktrees/_queue/.venv/bin/python");
    sb.command(python)
        .args(["-m", "pytest"])
        .run()
        .ok()
        .says("2 passed");
    sb.assert_nothing_was_refused();
}

#[test]
fn without_tests_the_planner_is_told_to_add_them_and_how_to_run_them() {
    let sb = example(Sandbox::offline(), "python-app");
    sb.commit_everything();
    sb.use_agent(&sb.scripted_agent_command());
    let plan = in_this_repository("examples/python-app/script/plan.json");
    sb.agent("_planner", &[&format!("cat '{}'", plan.display())]);
    sb.swarm(&["init", "--from", "MISSION.md"]).ok();
    let prompt = sb.prompt("_planner", 1);
    assert_has(&prompt, "Put tests in each task's scope");
    assert_has(&prompt, "`. .venv/bin/activate && python -m pytest`");
}

#[test]
fn an_empty_folder_and_a_prd() {
    // The temp folder has no repository above it.
    let sb = Sandbox::offline();
    let sb = example(sb.at(sb.tmp().join("new")), "from-prd");
    sb.swarm(&["init", "--from", "PRD.md"])
        .refused()
        .says("--yes");
    assert!(!sb.exists(".git"));
    let init = sb.swarm(&["init", "--from", "PRD.md", "--yes"]).ok();
    init.says("made the repository");
    let config = sb.read(".swarm/config.yaml");
    for line in [
        "setup: npm ci",
        "check: npm test",
        "serve: PORT",
        "regenerate: npm",
    ] {
        assert_has(&config, line);
    }

    sb.launch().says("Who pays the odd cents?");
    sb.wait().ok();
    let status = sb.status();
    let commit = |slug| status.task(slug).commit.as_deref().unwrap();
    assert_eq!(
        sb.git(&[
            "diff",
            "--diff-filter=D",
            commit("scaffold"),
            commit("shares")
        ]),
        ""
    );
    assert!(
        status
            .tasks
            .iter()
            .all(|task| task.turns == 1 && !task.unverified && !task.flaky)
    );
    assert_eq!(
        status.task("shares").assumptions,
        ["the first people pay the odd cents"]
    );
    sb.merge();

    assert_has(&sb.sh("npm ci && npm test"), "pass 3");
    assert_lacks(&sb.git(&["ls-files"]), "node_modules");
}
