//! The one list of places that agents and checks may write to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::surroundings::siblings;
use crate::git::Repo;
use crate::plan::Config;
use crate::process::{Env, Fence, platform};
use crate::stack;
use crate::store::make_private_dir;

/// For root, Yarn 1 ignores the home folder.
const YARN_CACHE_OF_ROOT: &str = "/usr/local/share/.cache/yarn";

/// Opens the temp folders, the package caches and the config's `writable`.
pub(super) fn outside_the_project(config: &Config, env: &Env, checkout: &Path) -> Fence {
    let home = env.path("HOME").unwrap_or("/nonexistent".into());
    let mut writable: Vec<PathBuf> = ["/dev", "/tmp", "/var/tmp"].map(Into::into).into();
    writable.extend(platform::CACHES.iter().map(|folder| home.join(folder)));

    let mut made = Vec::from_iter(env.folder("XDG_CACHE_HOME", ".cache"));
    made.extend(env.path("TMPDIR"));
    for stack in stack::all() {
        made.extend(
            stack
                .download_variables
                .iter()
                .filter_map(|it| env.path(it)),
        );
        for downloads in &stack.downloads {
            let root = (env.path(&downloads.variable)).unwrap_or(home.join(&downloads.home));
            let folders = downloads.folders.iter().map(|folder| root.join(folder));
            let is_installed = |program: &String| env.which(program, checkout).is_some();
            // A wrapper in a subfolder is not looked for, but its first run has left these.
            if !folders.clone().any(|it| it.exists())
                && !downloads.programs.iter().any(is_installed)
            {
                continue;
            }
            made.extend(folders);
            for file in downloads.files.iter().map(|name| root.join(name)) {
                if root.is_absolute() && make_private_dir(&root).is_ok() {
                    let _ = std::fs::File::create_new(&file);
                    writable.push(file);
                }
            }
        }
    }
    if rustix::process::getuid().is_root() && env.which("yarn", checkout).is_some() {
        made.push(YARN_CACHE_OF_ROOT.into());
    }
    for entry in &config.writable {
        let below_home = Path::new(entry)
            .strip_prefix("~")
            .map(|rest| home.join(rest));
        made.push(below_home.unwrap_or_else(|_| checkout.join(entry)));
    }
    made.retain(|path| path.is_absolute());
    for path in made.iter().filter(|path| !path.exists()) {
        // If it cannot be made, nobody could have written there anyway.
        let _ = make_private_dir(path);
    }
    writable.extend(made);
    Fence::around(writable)
}

/// What git writes for `worktree`, and if it `commits`, for the workers' branches. A hook keeps
/// each worker to its own.
pub fn git_paths(common_dir: &Path, worktree: &Path, commits: bool) -> Result<Vec<PathBuf>> {
    let mut paths = vec![common_dir.join("objects"), common_dir.join("lfs")];
    // There is none before the worktree is made.
    paths.extend(Repo::open(worktree).and_then(|repo| repo.git_dir()));
    if !commits {
        return Ok(paths);
    }
    if common_dir.join("reftable").exists() {
        // All refs share these files.
        paths.push(common_dir.join("reftable"));
        return Ok(paths);
    }
    for folder in branch_folders(common_dir) {
        // `git gc` would remove the folder once it is empty, and the rule with it.
        if !folder.join(KEEP).exists() {
            fs_err::create_dir_all(&folder)?;
            fs_err::write(folder.join(KEEP), "")?;
        }
        paths.push(folder);
    }
    Ok(paths)
}

/// git takes no file whose name starts with a dot for a ref.
const KEEP: &str = ".keep";

fn branch_folders(common_dir: &Path) -> [PathBuf; 2] {
    ["refs/heads/worker", "logs/refs/heads/worker"].map(|folder| common_dir.join(folder))
}

/// Undoes what [`git_paths`] made, which would stand in the way of a branch named `worker`.
pub fn release_branch_folders(common_dir: &Path) {
    for folder in branch_folders(common_dir) {
        let _ = std::fs::remove_file(folder.join(KEEP));
        let _ = std::fs::remove_dir(folder);
    }
}

/// Whether `line` says that the system refused something.
pub(super) fn is_denial(line: &str) -> bool {
    let denials = [
        "ermission denied",
        "peration not permitted",
        "EACCES",
        "EPERM",
        // Java and .NET have their own words.
        "AccessDeniedException",
        "' is denied",
    ];
    denials.iter().any(|denial| line.contains(denial))
}

/// If `output` shows a write or a program that the fence refused, says what to do about it.
pub fn hint(output: &str, fence: &Fence) -> Option<String> {
    if let Some(advice) = super::unfenceable::advice(output) {
        return Some(advice.into());
    }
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
    let path = &*siblings::behind_the_link(path);
    if fence.writable.iter().any(|open| path.starts_with(open)) {
        return None;
    }
    let is_folder = ["mkdir", "makedirs", "directory"]
        .iter()
        .any(|word| nearby.iter().any(|line| line.contains(word)));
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
    let mut phrases = line.rsplit(|c| QUOTES.contains(&c) || matches!(c, ':' | ',' | '('));
    let path = phrases.find_map(|phrase| match phrase.rfind(" /") {
        Some(space) => phrase.get(space + 1..),
        None => Some(phrase).filter(|phrase| phrase.starts_with('/')),
    })?;
    // The rest of a URL is no path, and the program that complains was not written to.
    let is_program = || line.starts_with(path) && is_executable(Path::new(path));
    (!path.starts_with("//") && !is_program()).then(|| Path::new(path.trim_end()))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The fence for an agent that only reads the checkout. The agent's own state is opened when it
/// starts.
pub fn reading_fence(config: &Config, env: &Env, checkout: &Path) -> Option<Fence> {
    (config.fence && platform::has_fence()).then(|| {
        let mut fence = outside_the_project(config, env, checkout);
        fence.writable.retain(|path| !path.starts_with(checkout));
        fence
    })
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
