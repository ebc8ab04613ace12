//! Repositories to measure on, the same for every tool and every run.

use std::fmt::Write;

use crate::support::*;

pub const FILES: usize = 2931;
pub const BYTES_A_FILE: usize = 24_000;

pub fn is_installed(program: &str) -> bool {
    which::which(program).is_ok()
}

pub fn slugs(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("t{number}")).collect()
}

/// A packed repository of text that compresses about fourfold, as source code does.
/// File sizes vary from a few bytes to several times `average`.
pub fn repository(files: usize, average: usize) -> Sandbox {
    let sb = Sandbox::new();
    let mut generator = fastrand::Rng::with_seed(1);
    let mut random = |below: usize| generator.usize(..below);
    let words: Vec<String> = (0..400)
        .map(|_| {
            (0..2 + random(11))
                .map(|_| char::from(b'a' + random(26) as u8))
                .collect()
        })
        .collect();
    for file in 0..files {
        let (size, mut text) = (average * random(200) * random(200) / 9900, String::new());
        while text.len() < size {
            let [a, b, c] = [400, 120, 30].map(|choices| &words[random(choices)]);
            writeln!(text, "    let {a} = {b}({c});").unwrap();
        }
        sb.write(
            format!("src/d{}/e{}/f{file}.rs", file / 200, file / 12),
            text,
        );
    }
    sb.sh("git add -A && git -c gc.auto=0 commit -qm Files && git gc -q");
    sb
}

/// A repository of its own for one timed run, with nothing left to be written to disk.
pub fn clone_of(source: &std::path::Path) -> Sandbox {
    let sb = Sandbox::empty();
    let clone = sb
        .command("git")
        .args(["clone", "-q"])
        .arg(source)
        .arg("repo");
    clone.deadline(DEADLINE * 10).run().ok();
    let sb = sb.at("repo");
    // A second later, git no longer has to read the files again to know that they are unchanged.
    sb.sh("git remote remove origin; sleep 1; git update-index -q --refresh; sync");
    sb
}

/// A mission whose agent is one shell command.
pub fn plan(sb: &Sandbox, config: &str, agent: &str, tasks: impl IntoIterator<Item = Task>) {
    let command = serde_json::json!(["/bin/sh", "-c", agent]);
    sb.write(
        ".swarm/config.yaml",
        format!("agent: bench\nagents:\n  bench: {{ command: {command} }}\n{config}\n"),
    );
    sb.plan(tasks);
}

/// Leaves a file to say that it runs, and then does nothing.
pub const IDLE_AGENT: &str = r#": >"$NOTES/up-$$"; exec sleep 9999"#;

pub const QUICK_AGENT: &str = r#"mkdir "$SWARM_TASK" && echo work >"$SWARM_TASK/file" && git add -f "$SWARM_TASK" && git commit -qm Work && echo "<promise>T${SWARM_TASK#t}_COMPLETE</promise>""#;

pub fn agents_up(sb: &Sandbox) -> usize {
    let notes = std::fs::read_dir(sb.notes()).unwrap().flatten();
    notes
        .filter(|note| note.file_name().to_string_lossy().starts_with("up-"))
        .count()
}

pub fn swarm(sb: &Sandbox, arguments: &str) -> Cmd {
    sb.command(SWARM).args(arguments.split(' '))
}

pub fn shell(sb: &Sandbox, script: &str) -> Cmd {
    sb.command("bash").args(["-ec", script])
}
