//! Cargo's compiled dependencies are built once for all worktrees, and never change a verdict.

use std::ops::Range;

use crate::support::{Sandbox, State, assert_has, assert_lacks, task};

/// Each build script notes that it has run, and for whom.
const BUILD_SCRIPT: &str = r#"
use std::{env, fs, io::Write, path::PathBuf};
fn main() {
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    let note = format!("{}/{}.note", env::var("NOTES").unwrap(), env!("CARGO_PKG_NAME"));
    let mut note = fs::File::options().create(true).append(true).open(note).unwrap();
    writeln!(note, "{}", env::var("SWARM_TASK").unwrap()).unwrap();
    MORE
}"#;

/// The name, the rest of the build script, and the library.
const DEPENDENCIES: [(&str, &str, &str); 5] = [
    (
        "plain",
        r#"fs::write(out.join("made.rs"), "pub fn one(n: u8) -> u8 { assert!(n > 0); 1 }").unwrap();"#,
        r#"include!(concat!(env!("OUT_DIR"), "/made.rs"));"#,
    ),
    (
        "knows_its_place",
        "drop(out);",
        r#"#[inline(never)] pub fn place() -> &'static str { env!("OUT_DIR") }"#,
    ),
    (
        "reads_the_project",
        r#"let file = out.ancestors().nth(5).unwrap().join("setting");
        println!("cargo:rerun-if-changed={}", file.display());
        println!("cargo:rustc-env=SETTING={}", fs::read_to_string(file).unwrap());"#,
        r#"pub const SETTING: &str = env!("SETTING");"#,
    ),
    (
        "stores_a_secret",
        r#"fs::write(out.join("token"), env::var("DEPLOY_TOKEN").unwrap()).unwrap();"#,
        "",
    ),
    (
        "hides_what_it_reads",
        r#"fs::copy(env::var("LIMIT_FILE").unwrap(), out.join("limit")).unwrap();"#,
        r#"pub const LIMIT: u8 = include!(concat!(env!("OUT_DIR"), "/limit"));"#,
    ),
];

const SECRET: &str = "k9Zr4-planted-7Qx2";

const APP: &str = r#"#[test] fn holds() {
    assert_eq!(plain::one(1), member::inner::VALUE);
    assert_eq!(reads_the_project::SETTING, "on");
    assert!(knows_its_place::place().starts_with(env!("CARGO_MANIFEST_DIR")));
}"#;

fn write_crate(dir: &Sandbox, name: &str, more: &str, library: &str) {
    let package = format!("[package]\nname = \"{name}\"\nversion = \"1.0.0\"\nedition = \"2021\"");
    dir.write(
        "Cargo.toml",
        format!("{package}\n[lib]\ndoctest = false\n{more}"),
    );
    dir.write("src/lib.rs", library);
}

/// A project with some of the dependencies, each from a git repository.
fn project(some: Range<usize>, app: &str) -> Sandbox {
    let sb = Sandbox::offline();
    let mut manifest = "[workspace]\n[dependencies]\nmember.path = \"member\"\n".to_owned();
    for (name, more, library) in &DEPENDENCIES[some] {
        let package = sb.at(sb.tmp().join(name));
        write_crate(&package, name, "", library);
        package.write("build.rs", BUILD_SCRIPT.replace("MORE", more));
        package.commit_everything();
        manifest += &format!("{name}.git = \"file://{}\"\n", package.dir.display());
    }
    write_crate(&sb, "app", &manifest, app);
    write_crate(&sb.at("member"), "member", "", "pub mod inner;");
    sb.write("member/src/inner.rs", "pub const VALUE: u8 = 1;");
    sb.write("setting", "on");
    sb.write(".gitignore", "target/\n");
    sb.sh("cargo fetch");
    sb.commit_everything();
    sb.set_env("DEPLOY_TOKEN", SECRET);
    sb.config("check: cargo test\nsecrets: [DEPLOY_TOKEN]");
    sb
}

#[test]
fn a_warm_worktree_gives_the_verdict_of_a_cold_one() {
    let sb = project(0..4, APP);
    // Each edit is in place before the worktree's first build, and looks older than the base's.
    let edits = [
        ("untouched", "true", "test result: ok. 1 passed"),
        (
            "changed",
            "put member/src/inner.rs 'pub const VALUE: u8 = 2;'",
            "right: 2",
        ),
        (
            "renamed",
            "mv member/src/inner.rs member/src/other.rs",
            "file not found for module",
        ),
        ("deleted", "rm setting", "No such file or directory"),
    ];
    sb.plan(edits.map(|(slug, ..)| task(slug)));
    for (slug, edit, _) in edits {
        let script = format!(
            r#"{edit}; find member Cargo.* src -exec touch -t 200001010000 {{}} +
            cargo test >"$NOTES/{slug}.log" 2>&1 || true; give_up Done"#
        );
        sb.agent(slug, &[&script]);
    }
    sb.run_to_failure();
    for (slug, _, outcome) in edits {
        let log = sb.read(sb.notes().join(format!("{slug}.log")));
        assert_has(&log, outcome);
        assert_lacks(&log, "Compiling plain");
    }
    assert_eq!(sb.noted("plain"), ["_queue"]);
    assert!(sb.noted("stores_a_secret").contains(&"untouched".into()));
    let store = sb.at(sb.state_dir().join("warm"));
    assert_has(&store.sh("find . -name '*.rlib'"), "libplain");
    assert_lacks(&store.sh("find ."), "member");
    store.try_sh(&format!("grep -r {SECRET} .")).exits(1);
    assert_eq!(store.sh("find . -type f -links +1"), "");
}

#[test]
fn a_dependency_is_built_again_for_a_file_that_it_reads_and_does_not_declare() {
    let sb = project(
        4..5,
        "#[test] fn a() { assert!(hides_what_it_reads::LIMIT < 9); }",
    );
    let config = "[env]\nLIMIT_FILE = { value = 'limit.txt', relative = true }";
    sb.commit(&[(".cargo/config.toml", config), ("limit.txt", "1")]);
    sb.plan([task("a").modify("limit.txt")]);
    sb.agent("a", &["put limit.txt 99; commit; promise", "give_up No"]);
    sb.run_to_failure();
    assert_has(&sb.prompt("a", 2), "LIMIT < 9");
    assert_eq!(sb.noted("hides_what_it_reads"), ["_queue", "a"]);

    // Neither the copy nor the queue's own build vouches for a base with another such file.
    sb.commit(&[("limit.txt", "99")]);
    sb.swarm(&["launch"]).exits(1).says("LIMIT < 9");
}

#[test]
fn one_build_serves_the_gate_the_landing_and_the_next_mission() {
    let sb = project(0..1, "");
    let store = sb.state_dir().join("warm");
    sb.plan([task("a").modify("src/lib.rs").create("tests/a.rs")]);
    let work = format!(
        "put src/lib.rs 'pub use plain::one;'; put tests/a.rs '#[test] fn a() {{ app::one(1); }}'
        if touch '{}/written'; then note broke_in; fi; commit; promise",
        store.display()
    );
    sb.agent("a", &[&work]);
    sb.run_to_end();
    sb.merge();
    assert!(sb.exists("../repo.worktrees/_proof1/target"));
    assert!(sb.noted("broke_in").is_empty());

    // A kill has left half a copy in the store, and half of one beside the next worktree.
    sb.write(store.join("half/files/target/junk"), "");
    sb.write("../repo.worktrees/_warming-b/target/junk", "");
    sb.plan_with(serde_json::json!({ "mission": "Next" }), [task("b")]);
    sb.agent("b", &["cargo build; [ ! -e target/junk ]; finish"]);
    sb.run_to_end();
    sb.task("b").is(State::Done);
    assert_eq!(sb.noted("plain"), ["_queue"]);
    sb.merge();

    // A power cut has emptied a file. The copy is not used, and the base's build replaces it.
    sb.at(&store)
        .sh("for file in $(find . -name '*.rlib'); do : >$file; done");
    sb.plan_with(serde_json::json!({ "mission": "Last" }), [task("c")]);
    sb.agent("c", &["cargo build; give_up Done"]);
    sb.run_to_failure();
    assert_eq!(sb.noted("plain"), ["_queue", "_queue"]);
    assert!(!sb.status().tasks[0].flaky && !store.join("half").exists());

    let cleaned = sb.swarm(&["clean", "--all", "--yes"]).ok();
    cleaned.says("The warm copies of the dependencies (");
    assert!(!store.exists() && !sb.exists("../repo.worktrees"));
}
