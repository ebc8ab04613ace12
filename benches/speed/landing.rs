//! Landing sixteen finished branches, with a check that takes a second.

use std::time::Duration;

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

const BRANCHES: usize = 16;
const CHECK: &str = "sleep 1";

fn move_the_base(sb: &Sandbox) {
    sb.commit(&[("NEWS", "The base has moved.\n")]);
}

fn timed_and_confirmed(sb: &Sandbox, command: Cmd) -> Duration {
    sb.sh("sync");
    let took = time(command);
    assert!(
        slugs(BRANCHES)
            .iter()
            .all(|slug| sb.exists(format!("{slug}/file")))
    );
    took
}

fn with_swarm(source: &Sandbox, is_moved: bool) -> Duration {
    let sb = clone_of(&source.dir);
    plan(
        &sb,
        &format!("check: {CHECK}"),
        QUICK_AGENT,
        slugs(BRANCHES).iter().map(|slug| task(slug)),
    );
    sb.run_to_end();
    if is_moved {
        move_the_base(&sb);
    }
    timed_and_confirmed(&sb, swarm(&sb, "merge --yes"))
}

/// `land` is the command for the branch `$t`, which has the worktree `../repo.$t`.
fn with_a_loop(source: &Sandbox, land: &str) -> Duration {
    let sb = clone_of(&source.dir);
    let each = |line: &str| {
        shell(
            &sb,
            &format!("for t in {}; do {line}; done", slugs(BRANCHES).join(" ")),
        )
    };
    time(each(&format!(
        "git worktree add -q -b $t ../repo.$t; (cd ../repo.$t; SWARM_TASK=$t; {QUICK_AGENT})"
    )));
    sb.write(
        sb.home().join(".config/worktrunk/config.toml"),
        format!("pre-merge = \"{CHECK}\"\n"),
    );
    move_the_base(&sb);
    timed_and_confirmed(&sb, each(land))
}

pub fn land() {
    let source = &repository(FILES, BYTES_A_FILE);
    let git = format!("git merge -q --no-ff --no-edit $t; {CHECK}");
    let batch = format!("git merge -q --no-ff --no-edit $t; [ $t != t{BRANCHES} ] || {CHECK}");
    let mut contenders: Vec<Contender> = vec![
        ("swarm", Box::new(|| with_swarm(source, true))),
        (
            "swarm, base unmoved since staging",
            Box::new(|| with_swarm(source, false)),
        ),
        (
            "floor: git, one check at the end",
            Box::new(|| with_a_loop(source, &batch)),
        ),
        ("git loop", Box::new(|| with_a_loop(source, &git))),
    ];
    if is_installed("wt") {
        contenders.push((
            "worktrunk",
            Box::new(|| with_a_loop(source, "wt -C ../repo.$t merge --yes --no-remove")),
        ));
    }
    compare(
        &format!("land {BRANCHES} branches on a base that has moved, 1 s check"),
        3,
        contenders,
    );
}
