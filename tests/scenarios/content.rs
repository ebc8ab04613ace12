//! What a task's changes hold: secrets, copied files, large files and links.
//!
//! Keys and tokens are put together as the tests run, so that this file holds none.

use crate::support::*;

const SECRET: &str = "planted-1234567890";

fn random(length: usize) -> String {
    (0..length).map(|_| fastrand::alphanumeric()).collect()
}

fn token() -> String {
    format!("ghp_{}", random(36))
}

fn key() -> String {
    let label = "OPENSSH PRIVATE KEY-----";
    format!("-----BEGIN {label}\n{}\n-----END {label}", random(70))
}

/// With a task `a`, and an ignored `.env` that is copied.
fn with_dotenv() -> Sandbox {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitignore", ".env\n*.db\n")]);
    let harmless = "PORT=3000\nNODE_ENV=development\nDB_HOST=localhost\nDB_PASSWORD=postgres\n";
    sb.write(".env", format!("{harmless}export PAY_KEY='{SECRET}'\n"));
    sb.checked_config("copy: [.env, '**/*.db']");
    sb
}

/// Runs `fault` and then `fix`, which must do. Returns the refusal in between.
#[track_caller]
fn refusal(sb: &Sandbox, fault: &str, fix: &str) -> String {
    let turns = [fault, fix].map(|turn| format!("mkdir -p a\n{turn}\nfinish"));
    sb.agent("a", &[&turns[0], &turns[1]]);
    sb.run_to_end();
    assert_eq!(sb.runs("a"), 2);
    sb.feedback("a", 2)
}

#[track_caller]
fn passes_at_once(sb: &Sandbox, work: &str) {
    sb.agent(
        "a",
        &[&format!("mkdir -p a\n{work}\nfinish"), "give_up Refused"],
    );
    sb.run_to_end();
}

#[test]
fn a_known_secret_is_refused_by_its_place_and_name_until_it_is_taken_out() {
    let sb = with_dotenv();
    let plan = serde_json::json!({ "mission": MISSION, "secrets": ["BANK"] });
    sb.plan_with(plan, [task("a").create("a/named.txt")]);
    sb.checked_config("copy: [.env]\nsecrets: [POST, SHOP_TOKEN]");
    for name in ["SHOP_TOKEN", "BANK", "POST"] {
        sb.set_env(name, format!("planted-{name}-value"));
    }
    let fault = r#". ./.env
        printf 'one\n%s\n' $PAY_KEY >a/code.txt; put a/named.txt $SHOP_TOKEN
        printf '\0\1%s\0' $BANK >a/data.bin; put a/by-$POST
        echo $BANK | iconv -t UTF-16 >a/wide.txt; printf %s $POST | base64 >a/encoded.yaml"#;
    let refusal = refusal(&sb, fault, "git rm -qr a");
    for part in [
        "a/code.txt:2 holds the value of the secret PAY_KEY",
        "a/named.txt:1 holds the value of the secret SHOP_TOKEN",
        "a/data.bin holds the value of the secret BANK",
        "a/wide.txt:1 holds the value of the secret BANK",
        "a/encoded.yaml:1 holds the value of the secret POST",
        "the name of a/by-… holds the value of the secret POST",
        "the earlier commits can stay",
    ] {
        assert_has(&refusal, part);
    }
    assert_lacks(&refusal, "planted");
}

#[test]
fn keys_and_tokens_are_refused_unless_the_scope_names_the_very_file() {
    let (sb, token) = (Sandbox::new(), token());
    sb.plan([task("a").create("a/test.pem").create("a/*.js")]);
    let fault = format!(
        "put a/test.pem '{}'; put a/id '{}'; put a/x.js 'f(\"{token}\")'; put a/{token}",
        key(),
        key()
    );
    let refusal = refusal(&sb, &fault, "rm a/id a/x.js a/ghp*");
    assert_has(&refusal, "a/id:1 holds a private key");
    assert_has(&refusal, "a/x.js:1 holds a token (github-pat)");
    assert_has(&refusal, "the name of a/… holds a token");
    assert_lacks(&refusal, &token);
    assert!(sb.has_file("worker/a", "a/test.pem"));
}

#[test]
fn what_the_base_holds_may_be_edited_moved_and_copied() {
    let sb = with_dotenv();
    let code = format!("{}\n{}\n", token(), key());
    sb.commit(&[("a/old.txt", &code), ("a/moved.txt", &token())]);
    sb.commit(&[("sample.txt", &format!("{SECRET} {}", token()))]);
    sb.sh(
        "truncate -s 11M a/big; truncate -s 12M big; ln -s /usr a/link; git add a big
           git commit -qm Assets",
    );
    let work = "echo more >>a/old.txt; cat a/moved.txt README.md >a/joined.txt; rm a/moved.txt
        (echo from; cat sample.txt) >a/copy.txt
        echo more >>a/big; cp big a/twin; git mv a/link a/renamed";
    passes_at_once(&sb, work);
}

#[test]
fn a_new_secret_is_refused_in_a_file_that_holds_an_old_one() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[("a/keys.txt", &format!("{}\n", key()))]);
    let fault = format!("git mv a/keys.txt a/all.txt; echo '{}' >>a/all.txt", key());
    let refusal = refusal(&sb, &fault, "git show main:a/keys.txt >a/all.txt");
    assert_has(&refusal, "a/all.txt:4 holds a private key");
    assert_lacks(&refusal, "a/all.txt:1");
}

#[test]
fn the_harmless_values_of_a_dotenv_refuse_no_work_and_garble_no_log() {
    let sb = with_dotenv();
    let line = "development at localhost:3000 with postgres";
    let work = format!("grep -v PAY_KEY .env >a/.env.example; put a/notes '{line}'; echo {line}");
    passes_at_once(&sb, &work);
    sb.swarm(&["logs", "a"]).ok().says(line);
}

#[test]
fn a_copied_file_is_refused_under_its_own_name_and_under_another() {
    let sb = with_dotenv();
    sb.write("a/dev.db", format!("\0{}", random(100)));
    let fault = "cp a/dev.db a/fixture; echo row >>a/dev.db; git add -f a/dev.db";
    let refusal = refusal(&sb, fault, "git rm -q --cached a/dev.db; rm a/fixture");
    assert_has(&refusal, "a/dev.db is a file that swarm copies");
    assert_has(&refusal, "a/fixture is the user's ignored file a/dev.db");
}

#[test]
fn a_large_file_is_refused_unless_the_scope_names_it() {
    let sb = Sandbox::new();
    sb.plan([task("a").create("a/model.bin")]);
    let fault = "truncate -s 10M a/fits; truncate -s 11M a/dump; truncate -s 12M a/model.bin";
    let refusal = refusal(&sb, fault, "rm a/dump");
    assert_has(&refusal, "a/dump is 11.0 MiB, over the limit");
}

#[test]
fn a_file_in_lfs_may_be_large_and_may_hold_no_secret() {
    let sb = with_dotenv();
    sb.sh(
        "git lfs install --local; git lfs track '*.txt'; git add .gitattributes
           git commit -qm LFS",
    );
    let fault = "truncate -s 11M a/large.txt; cat .env >a/small.txt";
    let refusal = refusal(&sb, fault, "rm a/small.txt");
    assert_has(&refusal, "a/small.txt:5 holds the value of the secret");
}

#[test]
fn a_link_may_not_leave_the_repository() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.sh("mkdir -p a/deep; ln -s ../../README.md a/deep/moved; git add a; git commit -qm Link");
    let fault = "ln -s .. a/top; ln -s top/README.md a/fine; ln -s loop a/loop; ln -s none a/dead
        ln -s $PWD/README.md a/absolute; ln -s ../../b a/up; ln -s top/.. a/through
        ln -s ../.git/config a/git; git mv a/deep/moved a/moved";
    let refusal = refusal(&sb, fault, "rm a/absolute a/up a/through a/git a/moved");
    for link in ["absolute", "up", "through", "git", "moved"] {
        assert_has(&refusal, &format!("a/{link} is a link that leads out"));
    }
}

#[test]
fn values_from_copied_files_are_hidden_also_after_the_user_changes_them() {
    let sb = with_dotenv();
    sb.commit_check(". ./.env; test ! -e a || { echo bad key $PAY_KEY; exit 1; }");
    let leak = "cat .env; . ./.env; echo ASSUMPTION: $PAY_KEY";
    let last = r#". ./.env; put a/key $PAY_KEY; commit; give_up "Bad key $PAY_KEY""#;
    sb.agent("a", &[&format!("{leak}; hold a; finish"), last]);
    sb.launch();
    sb.until_held("a");
    sb.write(".env", "PAY_KEY=planted-corrected\n");
    sb.release("a");
    sb.wait().exits(1).never_says("planted");
    assert_has(&sb.feedback("a", 2), "bad key [PAY_KEY]");
    assert_eq!(sb.show("worker/a", "a/key").trim(), "planted-corrected");
    sb.swarm(&["report", "--html", "report.html"]).ok();
    assert_has(&sb.read("report.html"), "[PAY_KEY]");
    let search = "grep -rl --exclude-dir=bin -D skip planted .git/swarm report.html";
    sb.try_sh(search).exits(1);
}

#[test]
fn conflict_markers_are_found_in_a_file_that_git_does_not_diff() {
    let sb = Sandbox::with_tasks(&["a"]);
    sb.commit(&[(".gitattributes", "*.lock -diff\n")]);
    sb.agent(
        "a",
        &[
            "put a/x.lock '<<<<<<< HEAD'; finish",
            "put a/x.lock; finish",
        ],
    );
    sb.run_to_end();
    assert_has(
        &sb.feedback("a", 2),
        "conflict markers are committed in a/x.lock",
    );
}
