//! What an agent starts is ended, however it hides.

// Only Linux has a mark that outlasts the environment.
#![cfg(target_os = "linux")]

use crate::support::*;

const DAEMON: &str = r#"env -i PATH="$PATH" perl -MPOSIX -e 'fork and exit; setsid; fork and exit;
    $| = 1; print "$$\n"; sleep 600' >>$NOTES/$SWARM_TASK.daemon.note"#;

#[test]
fn a_daemon_with_no_environment_is_ended_though_its_keeper_was_killed() {
    for with_supervisor in [false, true] {
        let sb = Sandbox::new();
        sb.plan([task("a"), task("b")]);
        for slug in ["a", "b"] {
            let script = format!("{DAEMON}; note {slug}.keeper $PPID; hold {slug}; finish");
            sb.agent(slug, &[&script, "finish"]);
        }
        sb.launch();
        let [ours, others] = ["a.daemon", "b.daemon"].map(|name| sb.noted_pids(name)[0]);
        let mut killed = sb.noted_pids("a.keeper");
        killed.extend(sb.task("a").pid.filter(|_| with_supervisor));
        kill(&killed);
        sb.until_staged("a");
        let survivors = [ours, others].map(alive);
        kill(&Vec::from_iter(
            [ours, others].into_iter().filter(|&pid| alive(pid)),
        ));
        assert_eq!(survivors, [false, true]);
    }
}
