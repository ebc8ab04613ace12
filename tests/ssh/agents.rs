//! The real agents on a host, against a scripted model.

use std::time::Duration;

use jiff::Timestamp;

use crate::support::*;

const WORK: &str = ". $NOTES/verbs.sh; note host $HOST; work";

#[test]
fn codex_and_opencode_bring_their_providers_and_no_refresh_token() {
    let (sb, model) = (Sandbox::new(), Model::start());
    let host = sb.host("one");
    sb.use_cli(Cli::Codex, &model);
    sb.use_cli(Cli::OpenCode, &model);
    sb.write(
        sb.home().join(".local/share/opencode/auth.json"),
        r#"{ "other": { "type": "oauth", "access": "access-2718", "refresh": "refresh-2718", "expires": 1 } }"#,
    );
    sb.config("agent: codex\ncheck: sh test.sh\nreviewer: false\nrunner: { ssh: [one] }");
    sb.plan([task("a"), task("b").with("agent", "opencode")]);
    let held = format!("{WORK}; hold b");
    model.on("A_COMPLETE", [Step::shell(WORK), Step::promise("a")]);
    model.on("B_COMPLETE", [Step::shell(&held), Step::promise("b")]);
    sb.launch();
    sb.until_held("b");
    assert_ne!(host.files_with("baseURL"), "");
    let variables = host
        .folders("private")
        .into_iter()
        .map(|it| it.join("env.json"));
    let variables = variables.filter_map(|it| swarm::store::JsonFile::new(it).read().ok()?);
    let logins = variables
        .filter_map(|it: swarm::process::Env| it.get("OPENCODE_AUTH_CONTENT").map(String::from));
    let logins = String::from_iter(logins);
    assert!(
        logins.contains("access-2718") && !logins.contains("refresh-2718"),
        "{logins}"
    );
    sb.release("b");
    sb.wait().ok();
    assert_eq!(sb.noted("host"), ["one", "one"]);
}

#[test]
fn a_subscription_is_renewed_only_here_and_the_host_gets_each_new_token() {
    let (sb, model) = (Sandbox::new(), Model::start());
    let host = sb.host("one");
    sb.use_cli(Cli::Claude, &model);
    let _service = sb.store_a_login(Timestamp::now() + Duration::from_hours(1));
    sb.config("agent: claude\ncheck: sh test.sh\nreviewer: false\nrunner: { ssh: [one] }");
    sb.plan([task("a")]);
    let held = format!("{WORK}; hold a");
    model.on("", [Step::shell(&held), Step::promise("a")]);
    sb.launch();
    sb.until_held("a");
    assert_has(&model.requests()[0].headers["authorization"], "old-access");

    let file = sb.home().join(".claude/.credentials.json");
    let mut login: serde_json::Value = serde_json::from_str(&sb.read(&file)).unwrap();
    let soon = Timestamp::now() + Duration::from_mins(2);
    login["claudeAiOauth"]["expiresAt"] = soon.as_millisecond().into();
    sb.write(&file, login.to_string());
    until("the host has the new token", || {
        !host.files_with("new-access").is_empty()
    });
    assert_has(&sb.read(&file), "new-refresh");
    assert_eq!(
        host.files_with("new-refresh") + &host.files_with("old-refresh"),
        ""
    );

    sb.release("a");
    sb.wait().ok();
    assert_has(
        &model.requests().pop().unwrap().headers["authorization"],
        "new-access",
    );
    assert_eq!(host.files_with("new-access"), "");
}

#[test]
fn an_attempt_that_is_out_of_reach_keeps_to_its_share_of_the_spend_cap() {
    let (sb, model) = (Sandbox::new(), Model::start());
    let host = sb.host("one");
    sb.use_cli(Cli::Claude, &model);
    sb.config(
        "agent: claude\ncheck: sh test.sh\nreviewer: false\nrunner: { ssh: [one] }\n\
         limits: { spend: 100, parallel: 1000 }",
    );
    sb.plan([task("a")]);
    let verbs = |verb: &str| Step::shell(&format!(". $NOTES/verbs.sh; {verb}"));
    let costly = verbs("work; hold two").tokens(50_000, 10_000);
    model.on("", [verbs("hold one"), costly, Step::promise("a")]);
    sb.launch();
    sb.until_held("one");
    host.cut();
    sb.release("one");
    let tool = sb.until_held("two");
    until("the attempt has ended its agent", || !alive(tool));
    assert_eq!(model.requests().len(), 2);

    host.mend();
    sb.wait().ok();
    assert!(sb.task("a").cost_usd.unwrap() > 0.1);
}
