//! What the worker says of its criteria, and how that reaches the user.

use serde_json::json;

use crate::support::*;

fn with_criteria() -> Sandbox {
    let sb = Sandbox::new();
    sb.plan([task("a").with("acceptance", json!(["Logs in", "Logs out"]))]);
    sb
}

#[test]
fn a_criterion_that_the_worker_calls_unmet_is_not_done() {
    let sb = with_criteria();
    let first = "echo 'CRITERION 1: MET - test_in'; echo '2. Not met: no time'; finish";
    let second = "echo 'Keys may clash.'; echo 'CRITERION 2: MET - test_out'; promise";
    sb.agent("a", &[first, second]);
    sb.run_to_end();
    assert_has(&sb.prompt("a", 1), "2. Logs out");
    assert_has(&sb.prompt("a", 2), "does not meet criterion 2 (Logs out)");
    let page = sb.tmp().join("report.html");
    sb.swarm(&["report", "--html", page.to_str().unwrap()]).ok();
    let screens = [
        &["report"][..],
        &["report", "--json"],
        &["merge", "--dry-run"],
    ];
    for text in screens
        .map(|args| sb.swarm(args).ok().stdout)
        .into_iter()
        .chain([sb.read(page)])
    {
        for part in ["Keys may clash.", "Logs in", "test_in", "test_out"] {
            assert_has(&text, part);
        }
    }
}

#[test]
fn a_worker_that_stays_short_of_a_criterion_fails() {
    let sb = with_criteria();
    sb.agent("a", &["echo 'CRITERION 1: NOT MET - too hard'; finish"]);
    sb.run_to_failure();
    sb.task("a").is(State::Failed).because("criterion 1");
}

#[test]
fn an_agent_that_echoes_its_prompt_gives_no_account_and_still_works() {
    let sb = with_criteria();
    sb.agent("a", &["cat $PROMPT; finish"]);
    let task = sb.finish_the_night();
    assert_eq!(task.assumptions, [""; 0]);
    task.landed_in(1);
    sb.swarm(&["report"]).says("Nobody has answered for it.");
}

#[test]
fn an_assumption_over_several_lines_is_listed_once_and_whole() {
    let sb = with_criteria();
    sb.agent(
        "a",
        &[r"printf '1. Assumption: euros, as\n   in the PRD.\n\nAssumptions:\n- UTC\n'; finish"],
    );
    assert_eq!(
        sb.finish_the_night().assumptions,
        ["euros, as in the PRD.", "UTC"]
    );
}

#[test]
fn the_account_is_stored_without_secrets_or_escapes() {
    let sb = with_criteria();
    sb.give_secret("SHOP_API_KEY", "a-secret-of-the-shop");
    sb.agent(
        "a",
        &[r#"printf 'CRITERION 1: MET - \033[2J<b>%s\n' "$SHOP_API_KEY"; finish"#],
    );
    sb.run_to_end();
    let stored = sb.read(sb.state_dir().join("mission/tasks/a/evidence.json"));
    assert_has(&stored, r#""evidence":"<b>[SHOP_API_KEY]""#);
    sb.swarm(&["report"]).says(r"\<b>");
}

#[test]
fn an_unmet_criterion_is_not_met_by_silence() {
    let sb = with_criteria();
    let met = "echo 'CRITERION 1: MET - now it is'; promise";
    sb.agent(
        "a",
        &[
            "echo 'CRITERION 1: NOT MET - later'; finish",
            "promise",
            met,
        ],
    );
    sb.finish_the_night().landed_in(3);
}
