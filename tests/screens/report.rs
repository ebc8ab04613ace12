//! `swarm report` and `swarm status`, after a mission that ended in every way.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::assert_screen;
use crate::sample_missions::MARKUP;
use crate::support::{Sandbox, assert_has, assert_lacks, task};

const ONE_PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// Measures the report in a frame, since the page itself allows no script.
const PROBE: &str = r#"<iframe src="report.html" width="1000" onload="
  const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
  document.body.textContent = 'FOUND' + btoa(unescape(encodeURIComponent(JSON.stringify({
    title: page.title,
    text: page.body.textContent,
    scripts: all('script').length,
    pictures: all('img').map((picture) => picture.naturalWidth),
    bars: all('.lane .bar.working').filter((bar) => bar.offsetWidth > 0).length,
    edges: all('.edge').filter((edge) => edge.getTotalLength() > 0).length,
    loaded: this.contentWindow.performance.getEntriesByType('resource').length,
    overflows: page.documentElement.scrollWidth > 1000,
  })))) + 'FOUND'"></iframe>"#;

fn add_qa_round(sb: &Sandbox) {
    let (picture, secret) = (sb.tmp().join("login.png"), sb.tmp().join("secret.png"));
    sb.write(&picture, BASE64_STANDARD.decode(ONE_PIXEL).unwrap());
    sb.write(&secret, "not a picture");
    let row = |criterion: &str, result, evidence: &str, screenshot| swarm::qa::QaRow {
        kind: Default::default(),
        task: "auth".parse().unwrap(),
        criterion: criterion.into(),
        evidence: evidence.into(),
        screenshots: vec![screenshot],
        result,
    };
    let rows = vec![
        row(
            "The form shows",
            swarm::qa::QaResult::Pass,
            "It has two fields.",
            picture,
        ),
        row(
            "A wrong password gives 401",
            swarm::qa::QaResult::Fail,
            MARKUP,
            secret,
        ),
    ];
    let commit = serde_json::from_value(json!(sb.rev("swarm/staging"))).unwrap();
    let (env, exe, name) = Default::default();
    let project = swarm::state::Project::find(&sb.dir, env, exe, &name);
    let file = swarm::qa::QaReport::file(&project.unwrap());
    file.write(&swarm::qa::QaReport::new(commit, "", rows, None))
        .unwrap();
}

fn open_in_chromium(sb: &Sandbox) -> Value {
    sb.write(sb.tmp().join("probe.html"), PROBE);
    let flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        "--dump-dom",
    ];
    let probe = sb.tmp().join("probe.html");
    let page = sb.command("chromium").args(flags).arg(probe).run().ok();
    let found = page.stdout.split("FOUND").nth(1).unwrap();
    serde_json::from_slice(&BASE64_STANDARD.decode(found).unwrap()).unwrap()
}

#[test]
fn the_report_opens_with_what_needs_the_user_in_every_form() {
    let sb = Sandbox::after_a_night();
    add_qa_round(&sb);
    assert_screen("status", &sb.swarm(&["status"]).ok().stdout);
    assert_screen("logs", &sb.swarm(&["logs", "auth"]).ok().stdout);
    assert_screen("report", &sb.swarm(&["report"]).ok().stdout);

    let report = sb.swarm(&["report", "--json"]).ok().json();
    assert_eq!(report["needs_you"][0]["tasks"], json!(["billing"]));
    assert_eq!(report["tasks"][0]["claims"], json!(["notes.txt"]));

    let file = sb.tmp().join("report.html");
    sb.swarm(&["report", "--html", file.to_str().unwrap()]).ok();
    let mut page = open_in_chromium(&sb);
    let text = page["text"].take();
    // In the goal, the diff and QA's evidence.
    assert_eq!(text.as_str().unwrap().matches(MARKUP).count(), 3);
    assert_has(text.as_str().unwrap(), "Which currency? <b>EUR</b>");
    let expected = json!({
        "title": "swarm: Build the test project", "text": null, "scripts": 0, "pictures": [1],
        "bars": 4, "edges": 1, "loaded": 0, "overflows": false,
    });
    assert_eq!(page, expected);
    assert_lacks(&sb.read(file), &BASE64_STANDARD.encode("not a picture"));
}

#[test]
fn unverified_work_flaky_checks_and_warnings_are_named() {
    let sb = Sandbox::new();
    sb.commit(&[("tests/test_old.py", "def test_old():\n    assert True\n")]);
    sb.config("");
    let flaky = r#"test ! -e shaky || ! mkdir "$NOTES/failed-once""#;
    sb.plan([task("docs").modify("tests/**"), task("shaky").check(flaky)]);
    sb.agent("docs", &["git rm -q tests/test_old.py; finish", "promise"]);
    sb.run_to_end();
    let report = sb.swarm(&["report"]).ok().says("No check covers docs,");
    sb.swarm(&["diff", "docs"]).ok().says("unverified");
    let report = report.says("### docs (done, staged, held, unverified)");
    let report = report.says("failed and then passed on the work of shaky");
    report
        .says("Look at docs before merging")
        .says("`swarm diff docs && swarm merge docs`");
}

#[test]
fn a_secret_in_a_diff_is_hidden_and_an_unread_message_is_named() {
    let sb = Sandbox::new();
    sb.give_secret("SHOP_API_KEY", "a-secret-of-the-shop");
    sb.plan([task("auth"), task("later")]);
    sb.agent("auth", &[r#"put auth/settings "$SHOP_API_KEY"; finish"#]);
    sb.swarm(&["launch", "auth"]).ok();
    sb.wait();
    sb.swarm(&["send", "later", "Use a-secret-of-the-shop"])
        .ok();
    let file = sb.tmp().join("report.html");
    sb.swarm(&["report", "--html", file.to_str().unwrap()]).ok();
    assert_has(&sb.read(&file), "+[SHOP_API_KEY]");
    assert_lacks(&sb.read(&file), "a-secret-of-the-shop");
    sb.swarm(&["report"])
        .says("Not read yet: Use \\[SHOP_API_KEY");

    let token = ["ghp_", "Zq8Xk2Lm9Vb4Nc7Rt1Yw6Hs3Jd5Fg0PaUe2K"].concat();
    sb.worktree("auth").write("auth/token", &token);
    sb.swarm(&["report", "--html", file.to_str().unwrap()]).ok();
    assert_has(&sb.read(&file), "looks like a secret");
    assert_lacks(&sb.read(&file), &token);
}

#[test]
fn the_dashboard_knows_of_a_failed_qa() {
    let sb = Sandbox::new();
    sb.plan([task("auth")]);
    sb.run_to_end();
    let terminal = sb.terminal("watch");
    terminal.shows(&["READY"]);
    add_qa_round(&sb);
    terminal.shows(&["NEEDS YOU", "QA says"]);
}
