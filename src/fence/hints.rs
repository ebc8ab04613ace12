//! Says what the fence has refused, and how the user can allow it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::mentions;
use crate::process::Fence;
use crate::process::fence::{Refusal, is_in_any, real_paths};
use crate::text;

/// How each line of [`advice`] ends before the line to add.
const TO_ALLOW: &str = "To allow that, the user adds to .swarm/config.yaml:";

const YARN_1: &str = "Yarn 1 does not start unless it can read ~/.npmrc. To keep your token hidden, \
    move it to a variable, and write `_authToken=${NPM_TOKEN}` in that file.";

/// Whether `line` says that the system refused something.
pub fn is_denial(line: &str) -> bool {
    let denials = [
        "ermission denied",
        "peration not permitted",
        "EACCES",
        "EPERM",
        // OpenCode, Java and .NET have their own words.
        "PermissionDenied",
        "AccessDeniedException",
        "' is denied",
    ];
    denials.iter().any(|denial| line.contains(denial))
}

/// What to do about all that the fence has refused to a job, which then printed `output`. A hidden
/// file or a withheld variable shows only there, so this adds them to the job's refusals.
pub fn hint(output: &str, fence: &Fence) -> Option<String> {
    if let Some(advice) = super::unfenceable::advice(output) {
        return Some(advice.into());
    }
    let denied = denied_path(output);
    let hidden = denied.as_ref().and_then(|(path, _)| fence.what_hides(path));
    let write = denied.filter(|_| hidden.is_none());
    let write = write.and_then(|(path, is_folder)| match fence.made {
        Some(start) if fence.is_too_new(&path, start) => Some(format!(
            "{} was written after this command's fence was raised, so only the next turn or \
             check can read it.",
            path.display()
        )),
        _ => about_a_write(&path, is_folder, fence),
    });
    let is_npms = hidden.as_ref().is_some_and(|it| it.ends_with(".npmrc"));
    let other = write.or(is_npms.then(|| YARN_1.into()));
    let variables = fence.withheld.iter().filter(|name| mentions(output, name));
    let variables = variables.cloned().map(Refusal::Variable);
    let mut refusals = BTreeSet::from_iter(variables.chain(hidden.map(Refusal::File)));
    if let Some(log) = &fence.refusals {
        refusals.iter().for_each(|it| log.add(it.clone()));
        refusals.extend(log.read());
    }
    let lines = [advice(&refusals), Vec::from_iter(other)].concat();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// One line for each key of the config that would allow some of `refusals`.
pub fn advice(refusals: &BTreeSet<Refusal>) -> Vec<String> {
    let (mut hosts, mut paths, mut variables) = (Vec::new(), Vec::new(), Vec::new());
    for refusal in refusals {
        match refusal {
            Refusal::Host(host) => hosts.push(host.to_string()),
            Refusal::Socket(path) | Refusal::File(path) => paths.push(path.display().to_string()),
            Refusal::Variable(name) => variables.push(name.clone()),
        }
    }
    let in_yaml = |entry: &String| match entry
        .contains(|c: char| !c.is_alphanumeric() && !"/._-".contains(c))
    {
        true => serde_json::Value::from(&**entry).to_string(),
        false => entry.clone(),
    };
    let line = |(verb, key, entries): (&str, &str, Vec<String>)| {
        let (named, all) = (
            text::list(&entries, 5),
            Vec::from_iter(entries.iter().map(in_yaml)),
        );
        let line = format!(
            "The fence {verb} {named}, on purpose. {TO_ALLOW} `{key}: [{}]`",
            all.join(", ")
        );
        (!entries.is_empty()).then(|| text::plain(&line))
    };
    let kinds = [
        ("refused connections to", "network", hosts),
        ("hides", "readable", paths),
        ("withholds", "secrets", variables),
    ];
    kinds.into_iter().filter_map(line).collect()
}

pub fn is_advice(line: &str) -> bool {
    line.starts_with("The fence ") && line.contains(TO_ALLOW)
}

/// The real path of the last file that `output` says was denied, and whether it speaks of a folder.
fn denied_path(output: &str) -> Option<(PathBuf, bool)> {
    let lines: Vec<_> = output.lines().collect();
    let last = lines.iter().rposition(|line| {
        // A git that is started by its full path says this at a commit, which is still made.
        is_denial(line) && !line.contains("packed-refs.lock")
    })?;
    // Some tools name the path a few lines before the cause, and some after it.
    let nearby: Vec<&str> = [0, -1, -2, -3, 1, 2]
        .into_iter()
        .filter_map(|offset| lines.get(last.checked_add_signed(offset)?).copied())
        .collect();
    let path = nearby.iter().find_map(|line| last_path_in(line))?;
    // Such as the link by which a worktree reaches a folder beside the checkout.
    let through_links = |above: &Path| {
        let (real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
        Some(PathBuf::from_iter(real.iter().chain(rest)))
    };
    let is_folder = ["mkdir", "makedirs", "directory"]
        .iter()
        .any(|word| nearby.iter().any(|line| line.contains(word)));
    Some((path.ancestors().find_map(through_links)?, is_folder))
}

fn about_a_write(path: &Path, is_folder: bool, fence: &Fence) -> Option<String> {
    if is_in_any(path, &real_paths(&fence.writable))
        || fence.writable.iter().any(|it| path.starts_with(it))
    {
        return None;
    }
    let (entry, advice) = match path.ancestors().take_while(|above| !above.exists()).last() {
        None => (path, ""),
        Some(missing) if is_folder || missing != path => (missing, ""),
        Some(_) if is_in_a_home(path) => (path, " If it is to be a file, create it first."),
        // A new file cannot be allowed alone.
        Some(_) => (path.parent()?, ""),
    };
    if would_open_refs(entry) {
        return Some(format!(
            "The fence refused a write to {}, on purpose: of the repository's refs and settings, a \
             worker changes only its own branch.",
            path.display()
        ));
    }
    Some(format!(
        "The fence may have refused a write to {}. If that write is wanted, add {} to `writable` \
         in .swarm/config.yaml.{advice}",
        path.display(),
        entry.display()
    ))
}

/// Whether `entry` is a git folder, or where one keeps its refs, their logs or its settings.
fn would_open_refs(entry: &Path) -> bool {
    let is_git_dir =
        |folder: &&Path| folder.join("HEAD").is_file() && folder.join("objects").is_dir();
    let git_dir = entry.ancestors().find(is_git_dir);
    let inside = git_dir.and_then(|git_dir| entry.strip_prefix(git_dir).ok());
    let closed = ["refs", "logs", "reftable", "packed-refs", "config", "swarm"];
    inside.is_some_and(|inside| {
        (inside.iter().next()).is_none_or(|top| closed.iter().any(|name| top == *name))
    })
}

/// Whether the folder above `path` may be someone's home, or as broad. No hint opens one of those.
fn is_in_a_home(path: &Path) -> bool {
    let is_hidden = |name: &OsStr| name.as_encoded_bytes().starts_with(b".");
    let third = path.ancestors().nth(2).and_then(Path::to_str);
    path.file_name().is_some_and(is_hidden)
        || matches!(third, None | Some("/" | "/home" | "/Users"))
}

/// The last absolute path in a line of an error message. It may hold spaces.
fn last_path_in(line: &str) -> Option<&Path> {
    const QUOTES: [char; 5] = ['\'', '"', '`', '‘', '’'];
    // Between quotes of its own, as git has it, a path may hold any other sign.
    let quoted = line.rsplit_once(" '/").and_then(|(before, rest)| {
        let start = before.len() + 2;
        line.get(start..=start + rest.find("': ")?)
    });
    if let Some(path) = quoted {
        return Some(Path::new(path));
    }
    let mut phrases = line.rsplit(|c| QUOTES.contains(&c) || matches!(c, ':' | ',' | '(' | ')'));
    let path = phrases.find_map(|phrase| match phrase.rfind(" /") {
        Some(space) => phrase.get(space + 1..),
        None => Some(phrase).filter(|phrase| phrase.starts_with('/')),
    })?;
    // The rest of a URL is no path, and the program that complains was not written to.
    let is_program = || line.starts_with(path) && is_executable(Path::new(path));
    (!path.starts_with("//") && !is_program()).then(|| Path::new(path.trim_end()))
}

pub(super) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_on_a_program_comes_before_any_about_writable() {
        for (output, advice) in [
            ("need to run as root or suid", "A snap"),
            (
                "sudo: The \"no new privileges\" flag is set, which prevents sudo from running as root.",
                "`sudo`",
            ),
            ("sh: /usr/bin/sudo: Operation not permitted", "`sudo`"),
            (
                "error: Invalid manifest '/app/Package.swift'\n\
                 sandbox-exec: sandbox_apply: Operation not permitted",
                "--disable-sandbox",
            ),
        ] {
            let hint = hint(output, &Fence::default()).unwrap();
            assert!(
                hint.contains(advice) && !hint.contains("writable"),
                "{hint}"
            );
        }
    }

    #[test]
    fn no_hint_opens_the_users_refs() {
        let folder = tempfile::tempdir().unwrap();
        git2::Repository::init(folder.path()).unwrap();
        let advice = |file: &str| {
            let file = folder.path().join(".git").join(file);
            let output = format!("Unable to create '{}': Permission denied", file.display());
            hint(&output, &Fence::around(Vec::new())).unwrap()
        };
        for file in [
            "refs/stash.lock",
            "refs/tags/v1.lock",
            "logs/refs/stash",
            "config.lock",
        ] {
            assert!(!advice(file).contains("`writable`"), "{file}");
        }
        assert!(advice("hooks/pre-commit").contains(".git/hooks to `writable`"));
    }

    #[test]
    fn a_hint_names_what_to_add() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().to_str().unwrap();
        fs_err::create_dir(folder.path().join("old")).unwrap();
        fs_err::write(folder.path().join("history"), "").unwrap();
        let fence = Fence::around(vec!["/tree".into()]);
        for (output, entry) in [
            ("touch: cannot touch '~/old/x': Permission denied", "old"),
            (
                "/bin/sh: 1: cannot create ~/history: Permission denied",
                "history",
            ),
            ("PermissionError: Permission denied: '~/.tool'", ".tool"),
            ("Error: EACCES: permission denied, mkdir '~/a b'", "a b"),
            (
                "error: failed to create `~/new/x/y`\n\nCaused by:\n  Permission denied (os error 13)",
                "new",
            ),
            (
                "npm error syscall mkdir\nnpm error path ~/a b\nnpm error errno EACCES",
                "a b",
            ),
            ("java.nio.file.AccessDeniedException: ~/.tool/x", ".tool"),
            ("PermissionDenied: FileSystem.open (~/history)", "history"),
            ("Access to the path '~/.tool/x' is denied.", ".tool"),
            (
                "  code: 'EACCES',\n  syscall: 'mkdir',\n  path: '~/new'",
                "new",
            ),
        ] {
            let hint = hint(&output.replace('~', home), &fence).unwrap();
            assert!(hint.contains(&format!("add {home}/{entry} to")), "{hint}");
        }
        let shallow = hint("open /usr/no-such-file: Permission denied", &fence);
        assert!(shallow.unwrap().contains("add /usr/no-such-file to"));
        for output in [
            "using /etc/tool.conf\nopen /tree/locked: Permission denied",
            "error: Unable to create '/repo/.git/packed-refs.lock': Permission denied",
            "/bin/sh: 1: ./test.sh: Permission denied",
            "https://example.com/x: Permission denied",
            "/etc/hosts is fine",
        ] {
            assert_eq!(hint(output, &fence), None);
        }
    }
}
