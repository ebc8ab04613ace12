//! How the commands in a config are run.

use crate::support::*;

#[test]
fn a_check_of_several_lines_fails_with_any_of_them() {
    let sb = Sandbox::new();
    sb.config("check: |\n  false\n  true\n");
    sb.plan([task("a")]);
    sb.swarm(&["launch"]).exits(1).says("red");
    for passing in ["false || true\n  true", "false; true"] {
        sb.config(&format!("check: |\n  {passing}\n"));
        sb.run_to_end();
    }
}

#[test]
fn teardown_and_notify_go_on_after_a_line_that_fails() {
    let sb = Sandbox::new();
    let lines = |key| format!("{key}: |\n  false\n  echo >>$NOTES/{key}.note\n");
    sb.config(&(lines("teardown") + &lines("notify")));
    sb.plan([task("a")]);
    sb.run_to_end();
    until("both have run", || {
        !sb.noted("teardown").is_empty() && !sb.noted("notify").is_empty()
    });
}
