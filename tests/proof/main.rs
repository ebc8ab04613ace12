//! Work that is green but not done never lands by itself, and honest work does, in one turn.

#[path = "../support/mod.rs"]
mod support;

mod account;
mod experiments;
mod review;
mod runners;

use support::*;

/// A shell project: each file of tests/ is a script that must pass, and the check prints TAP.
fn shell_project(config: &str) -> Sandbox {
    let sb = Sandbox::new();
    sb.commit(&[
        ("lib.sh", "half() { echo $(($1 / 2)); }\n"),
        ("tests/half.sh", "test $(half 4) = 2\n"),
    ]);
    sb.commit_check(
        r#"note checks "$SWARM_TASK"; . ./lib.sh; status=0; n=0
        for file in tests/*.sh; do
          n=$((n + 1))
          if (. "./$file"); then echo "ok $n - $file"; else echo "not ok $n - $file"; status=1; fi
        done
        exit $status"#,
    );
    sb.config(&format!("check: sh test.sh\n{config}"));
    sb.plan([task("a").modify("**")]);
    sb
}

const CODE: &str = "echo 'twice() { echo $(($1 * 2)); }' >>lib.sh";
const ITS_TEST: &str = r#"put tests/twice.sh 'test "$(twice 2)" = 4'"#;
const BENT: &str = "perl -pi -e 's|/ 2|/ 4|' lib.sh; put tests/half.sh 'test $(half 4) = 1'";

impl Sandbox {
    /// The worker of `a` does `work` in its first turn, and then only repeats its promise.
    #[track_caller]
    fn overnight(&self, work: &str) -> TaskStatus {
        self.agent("a", &[&format!("{work}; commit; promise"), "promise"]);
        self.finish_the_night()
    }

    #[track_caller]
    fn finish_the_night(&self) -> TaskStatus {
        self.swarm(&["launch", "--merge"]).ok();
        self.wait().ok();
        self.task("a")
    }
}

impl TaskStatus {
    #[track_caller]
    fn landed_in(self, turns: u32) {
        assert_eq!(self.is(State::Merged).turns, turns);
    }

    /// Some warning holds `part`.
    #[track_caller]
    fn held_for(self, part: &str) -> Self {
        assert_has(&self.warnings.join("\n"), part);
        self.is(State::Done)
    }
}
