//! A database for each worker and for the queue, as `init` proposes it.

use std::collections::BTreeSet;

use crate::postgres::Postgres;
use crate::support::{Sandbox, State, kill, task, until};

const PSQL: &str = r#"psql -XqAt -v ON_ERROR_STOP=1 "$DATABASE_URL""#;

/// Its `setup` applies the files in migrations/, and its check needs the table that they make.
fn project() -> (Sandbox, Postgres) {
    let sb = Sandbox::new();
    sb.commit(&[
        (".gitignore", ".env\n"),
        ("migrations/1.sql", "create table one ();"),
    ]);
    let postgres = Postgres::start(&sb);
    sb.use_agent(&sb.scripted_agent_command());
    sb.swarm(&["init", "--no-plan"]).ok();
    sb.edit_config(|config| {
        let migrate = format!(" && cat migrations/* | {PSQL}\n\n# Runs when a");
        config.replace("\n\n# Runs when a", &migrate) + &format!("check: {PSQL} -c 'table one'\n")
    });
    (sb, postgres)
}

#[test]
fn no_two_worktrees_share_a_database() {
    let (sb, postgres) = project();
    // These differ only beyond the length that PostgreSQL allows a name.
    let long = ["a", "b"].map(|end| format!("{}{end}", "x".repeat(63)));
    let slugs = ["queue", &long[0], &long[1]];
    sb.plan(slugs.map(task));
    for slug in slugs {
        let script =
            format!("note used \"$({PSQL} -c 'select current_database()')\"; hold all; finish");
        sb.agent(slug, &[&script]);
    }
    sb.launch();
    until("all three are at work", || sb.noted("used").len() == 3);
    let used = BTreeSet::from_iter(sb.noted("used"));
    let all = BTreeSet::from_iter(postgres.databases());
    assert_eq!((used.len(), all.len()), (3, 4), "{used:?} of {all:?}");
    assert!(used.is_subset(&all));

    sb.release("all");
    sb.wait().ok();
    postgres.assert_as_it_was_found();
}

#[test]
fn a_new_migration_reaches_the_gate_and_the_queue() {
    let (sb, postgres) = project();
    let check = format!("{PSQL} -c 'table two'");
    sb.plan([task("two").create("migrations/2.sql").check(&check)]);
    sb.agent(
        "two",
        &["put migrations/2.sql 'create table two ();'; finish"],
    );
    sb.run_to_end();
    let two = sb.task("two");
    assert_eq!((two.turns, two.flaky), (1, false));
    postgres.assert_as_it_was_found();
}

#[test]
fn databases_are_dropped_after_everything_was_killed() {
    for recovery in ["stop", "launch"] {
        let (sb, postgres) = project();
        sb.plan([task("one")]);
        sb.agent("one", &["hold one", "finish"]);
        sb.launch();
        sb.until_held("one");
        kill(&sb.processes());
        sb.until_state("one", State::Stalled);
        assert_eq!(postgres.databases().len(), 2);

        sb.swarm(&[recovery]).ok();
        sb.wait().exits(if recovery == "stop" { 1 } else { 0 });
        postgres.assert_as_it_was_found();
    }
}

#[test]
fn a_database_in_the_launching_shell_is_replaced_or_warned_of() {
    let (sb, postgres) = project();
    for name in ["DATABASE_URL", "REPORTS_URL"] {
        sb.set_env(name, postgres.url("precious"));
    }
    sb.plan([task("one")]);
    let launch = sb
        .launch()
        .says("REPORTS_URL in this shell names a database");
    launch.never_says("DATABASE_URL in this shell");
    sb.wait().ok();
    postgres.assert_as_it_was_found();
}
