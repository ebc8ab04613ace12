//! Keeps docs/commands.md the same as what `--help` prints.

use std::path::Path;

use crate::support::{Sandbox, task};

const UPDATE: &str = "INSTA_UPDATE=always cargo test --test screens reference";

/// The help of `swarm WORDS`, and of each command below it.
fn sections(sb: &Sandbox, words: &[&str]) -> String {
    let help = sb.swarm(&[words, &["--help"]].concat()).ok().stdout;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let name = [&["swarm"], words].concat().join(" ");
    let mut text = format!("\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"));
    let is_heading = |line: &str| line.ends_with(':') && !line.starts_with(' ');
    let mut lists_commands = false;
    for line in lines {
        if is_heading(line) {
            lists_commands = line == "Commands:"
                || words.is_empty() && !["Options:", "Examples:"].contains(&line);
        }
        // A description that wraps is indented further.
        match line.strip_prefix("  ").and_then(|it| it.split(' ').next()) {
            Some(command) if lists_commands && !["", "help"].contains(&command) => {
                text += &sections(sb, &[words, &[command]].concat());
            }
            _ => {}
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

#[test]
fn swarm_alone_says_what_to_do_next() {
    let outside = Sandbox::empty().swarm(&[]).ok();
    outside.says("swarm demo").says("swarm --help");
    let sb = Sandbox::new();
    sb.swarm(&[]).ok().says("Start with: swarm init");
    sb.plan([task("a")]);
    sb.swarm(&[]).ok().says("To start it: swarm launch");
    sb.run_to_end();
    sb.swarm(&[]).ok().says("swarm merge");
}
