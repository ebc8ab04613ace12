//! The launching shell's environment, changed so that a command sees only its own worktree.

use std::path::{Path, PathBuf};

use crate::git::forget_repository;
use crate::process::Env;

/// These variables would lead to the user's terminal, or have all worktrees build into one folder.
const DROPPED: [&str; 7] = [
    "TMUX",
    "TMUX_PANE",
    "OLDPWD",
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "UV_PROJECT_ENVIRONMENT",
];

/// Nothing may wait for a person.
const UNATTENDED: [(&str, &str); 2] = [("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")];

/// Kotlin's compiler has a daemon of its own.
const NO_GRADLE_DAEMONS: &str =
    "-Dorg.gradle.daemon=false -Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process";

/// Where Cargo builds if its config names a folder that all worktrees would share.
pub(super) const OWN_CARGO_FOLDER: &str = ".swarm-target";

/// `port` is the first of the worktree's ten.
pub fn for_worktree(launch: &Env, checkout: &Path, worktree: &Path, port: u16) -> Env {
    let mut env = launch.clone();
    let virtual_env = launch.path("VIRTUAL_ENV");
    for (name, value) in launch.iter().filter(|(name, _)| !belongs_to_the_user(name)) {
        let moved = |entry: &str| twin(entry, checkout, worktree);
        if !value.split(':').any(|entry| moved(entry).is_some()) {
            continue;
        }
        let entries = value
            .split(':')
            .map(|entry| moved(entry).unwrap_or(entry.into()));
        let mut entries: Vec<PathBuf> = entries.collect();
        if name == "PATH" {
            // The checkout's ignored tools still help, but its Python would import its sources.
            let in_venv = |entry: &Path| {
                virtual_env
                    .as_ref()
                    .is_some_and(|venv| entry.starts_with(venv))
            };
            let originals = value.split(':').filter(|entry| moved(entry).is_some());
            entries.extend(originals.map(PathBuf::from).filter(|entry| !in_venv(entry)));
        }
        let entries: Vec<_> = entries.into_iter().map(PathBuf::into_os_string).collect();
        env.set(name, entries.join(":".as_ref()));
    }
    forget_repository(&mut env);
    env.remove_where(|name| DROPPED.contains(&name));
    for (name, key) in [
        ("CARGO_BUILD_TARGET_DIR", "target-dir"),
        ("CARGO_BUILD_BUILD_DIR", "build-dir"),
    ] {
        if cargo_builds_outside(launch, worktree, key) == Some(true) {
            env.set(name, worktree.join(OWN_CARGO_FOLDER));
        }
    }
    for (name, value) in UNATTENDED {
        env.set(name, value);
    }
    for (name, value) in crate::stack::all().iter().flat_map(|stack| &stack.env) {
        env.set(name, value);
    }
    let gradle = launch.get("GRADLE_OPTS").unwrap_or_default();
    env.set(
        "GRADLE_OPTS",
        format!("{gradle} {NO_GRADLE_DAEMONS}").trim(),
    );
    // pnpm shares a store only if it may write to its home, and the user's holds their programs.
    // Besides, an edit in a worktree's node_modules would reach the user's own through hard links.
    if let Some(cache) = launch.folder("XDG_CACHE_HOME", ".cache") {
        env.set("PNPM_HOME", cache.join("swarm/pnpm"));
    }
    env.set("SCCACHE_SERVER_PORT", (port + 9).to_string());
    env.set("SWARM_PORT", port.to_string());
    env
}

/// Whether the nearest Cargo config that has this `key` names a folder outside the worktree.
fn cargo_builds_outside(launch: &Env, worktree: &Path, key: &str) -> Option<bool> {
    let folders = worktree.ancestors().map(|folder| folder.join(".cargo"));
    let folders = folders.chain(launch.folder("CARGO_HOME", ".cargo"));
    let mut files = folders.flat_map(|it| ["config", "config.toml"].map(|name| it.join(name)));
    files.find_map(|file| {
        let config: toml::Table = std::fs::read_to_string(&file).ok()?.parse().ok()?;
        let value = config.get("build")?.get(key)?.as_str()?;
        let is_relative = file.parent()?.parent()? == worktree && !value.starts_with(['/', '{']);
        Some(value.contains("..") || !is_relative && !value.starts_with("{workspace-root}"))
    })
}

/// Such folders are not the project's, even where the repository is the home folder.
fn belongs_to_the_user(name: &str) -> bool {
    let ends = ["HOME", "TMPDIR", "CONFIG_DIR"];
    ends.iter().any(|end| name.ends_with(end))
        || name.starts_with("XDG_")
        || name.starts_with("GIT_")
}

/// The same place in the worktree, for a folder in the checkout. A file, such as a key, stays.
fn twin(entry: &str, checkout: &Path, worktree: &Path) -> Option<PathBuf> {
    let path = Path::new(entry);
    if !path.is_absolute() || path.is_file() {
        return None;
    }
    let real = path.canonicalize().unwrap_or(path.into());
    let inside = path
        .strip_prefix(checkout)
        .or(real.strip_prefix(checkout))
        .ok()?;
    Some(worktree.components().chain(inside.components()).collect())
}

/// The environment of an agent that works in the user's checkout as `role`.
pub fn agent_env(users: &Env, role: &str) -> Env {
    let mut env = users.clone();
    forget_repository(&mut env);
    env.remove_where(|name| name == "TMUX" || name == "TMUX_PANE");
    // Among other things, that keeps the plugin's hooks quiet inside the agent.
    env.set("SWARM_TASK", role);
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cargo_config_cannot_have_worktrees_share_a_build_folder() {
        let folder = tempfile::tempdir().unwrap();
        let (home, worktree) = (folder.path().join("home"), folder.path().join("tree"));
        let mut launch = Env::default();
        launch.set("HOME", &home);
        for (place, setting, expected) in [
            (&home, "jobs = 2", [false, false]),
            (&home, "target-dir = 'shared'", [true, false]),
            (
                &home,
                "build-dir = '{workspace-root}/build'",
                [false, false],
            ),
            (&home, "build-dir = '{cargo-cache-home}/all'", [false, true]),
            (&worktree, "build-dir = 'out'", [false, false]),
            (&worktree, "target-dir = '../out'", [true, true]),
        ] {
            fs_err::create_dir_all(place.join(".cargo")).unwrap();
            fs_err::write(place.join(".cargo/config.toml"), format!("build.{setting}")).unwrap();
            let env = for_worktree(&launch, Path::new("/repo"), &worktree, 20_000);
            let is_own = |name| env.path(name) == Some(worktree.join(OWN_CARGO_FOLDER));
            let found = ["CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(is_own);
            assert_eq!(found, expected, "{setting}");
        }
    }

    #[test]
    fn just_keeps_its_scripts_out_of_the_closed_runtime_folder() {
        let env = for_worktree(&Env::default(), "/repo".as_ref(), "/tree".as_ref(), 20_000);
        assert_eq!(env.get("JUST_TEMPDIR"), Some("/tmp"));
    }

    #[test]
    fn paths_into_the_checkout_lead_into_the_worktree() {
        let mut env = Env::default();
        env.set("PATH", "/repo/.venv/bin:/repo/node_modules/.bin:/no/bin");
        env.set("VIRTUAL_ENV", "/repo/.venv");
        env.set("PYTHONPATH", "/repo:/repository/lib");
        env.set("GIT_DIR", "/repo/.git");
        env.set("CARGO_TARGET_DIR", "/shared/target");
        let env = for_worktree(&env, Path::new("/repo"), Path::new("/tree"), 20_000);
        assert_eq!(
            env.get("PATH"),
            Some("/tree/.venv/bin:/tree/node_modules/.bin:/no/bin:/repo/node_modules/.bin")
        );
        assert_eq!(env.get("VIRTUAL_ENV"), Some("/tree/.venv"));
        assert_eq!(env.get("PYTHONPATH"), Some("/tree:/repository/lib"));
        assert_eq!(env.get("GIT_DIR").or(env.get("CARGO_TARGET_DIR")), None);
    }
}
