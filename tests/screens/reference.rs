//! Keeps docs/commands.md the same as what `--help` prints.

use std::path::Path;

use crate::support::Sandbox;

const UPDATE: &str = "INSTA_UPDATE=always cargo test --test screens reference";

/// The help of `swarm WORDS`, and of each command below it.
fn sections(sb: &Sandbox, words: &[&str]) -> String {
    let help = sb.swarm(&[words, &["--help"]].concat()).ok().stdout;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let name = [&["swarm"], words].concat().join(" ");
    let mut text = format!("\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"));
    let listed = lines
        .iter()
        .skip_while(|line| **line != "Commands:")
        .skip(1);
    for line in listed.take_while(|line| !line.is_empty()) {
        // A description that wraps is indented further.
        match line.split(' ').nth(2) {
            Some("" | "help") | None => {}
            Some(command) => text += &sections(sb, &[words, &[command]].concat()),
        }
    }
    text
}

#[test]
fn the_command_reference_is_up_to_date() {
    let sections = sections(&Sandbox::empty(), &[]);
    let expected =
        format!("# Commands\n\nWhat `--help` prints. To update this page: `{UPDATE}`\n{sections}");
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&page, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(page).unwrap() == expected,
        "docs/commands.md is out of date. Run: {UPDATE}"
    );
}
