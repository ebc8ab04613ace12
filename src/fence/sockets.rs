//! The sockets through which a command could use the user's keys, or run code outside the fence.

use std::path::{Path, PathBuf};

use super::{Policy, all_places, mentions, settings_in};
use crate::detect::COMPOSE_FILES;
use crate::process::Env;
use crate::store::{digest, make_private_dir};

#[rustfmt::skip]
const CLOSED: &[&str] = &[
    "$SSH_AUTH_SOCK", "$XDG_RUNTIME_DIR", ".cache/git/credential", "/run/dbus", "/run/systemd/private",
    "/run/screen", ".screen", "/run/containerd", "/run/libvirt", "/run/snapd.socket",
    "/var/snap/lxd/common/lxd", "/var/lib/incus", "/run/WSL", "$NVIM", "$VSCODE_GIT_IPC_HANDLE",
    "$VSCODE_IPC_HOOK", "$VSCODE_IPC_HOOK_CLI", "$WEZTERM_UNIX_SOCKET", "$CLAUDE_CODE_MESSAGING_SOCKET",
];

#[rustfmt::skip]
const DOCKER: &[&str] = &[
    "/var/run/docker.sock", "/run/podman", "$XDG_RUNTIME_DIR/docker.sock", "$XDG_RUNTIME_DIR/podman",
    ".docker", "$DOCKER_CONFIG", ".colima", ".lima", ".orbstack/run", ".rd/docker.sock",
];

/// How the names start that agents for keys, terminals and editors take in a temp folder.
const IN_TEMP_FOLDERS: [&str; 7] = [
    "ssh-", "vscode-", "nvim.", "emacs", "kitty", "zellij-", "dbus-",
];

/// In these, a project would name a library that starts containers for its tests.
#[rustfmt::skip]
const MANIFESTS: [&str; 11] = [
    "package.json", "pyproject.toml", "requirements-dev.txt", "Cargo.toml", "go.mod", "pom.xml",
    "build.gradle", "build.gradle.kts", "gradle/libs.versions.toml", "Gemfile", "Directory.Packages.props",
];

pub(super) fn closed(env: &Env) -> Vec<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let mut temp_folders = all_places(&["/tmp", "$TMPDIR"], env);
    temp_folders.dedup();
    let mut closed = [all_places(CLOSED, env), of_docker(env)].concat();
    closed.retain(|path| !temp_folders.iter().any(|temp| temp.starts_with(path)));
    closed.push(format!("/run/user/{user}").into());

    let of_tmux = all_places(&["/tmp", "$TMUX_TMPDIR"], env).into_iter();
    closed.extend(of_tmux.map(|folder| folder.join(format!("tmux-{user}"))));
    closed.extend(
        env.get("TMUX")
            .and_then(|it| it.split(',').next())
            .map(PathBuf::from),
    );
    let entries = temp_folders
        .iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    let is_listed = |name: &str| IN_TEMP_FOLDERS.iter().any(|it| name.starts_with(it));
    let entries = entries.filter(|it| it.file_name().to_str().is_some_and(is_listed));
    closed.extend(
        entries
            .map(|it| it.path())
            .filter(|it| !it.is_file())
            .take(200),
    );

    let display = env
        .get("DISPLAY")
        .and_then(|it| it.strip_prefix(':')?.split('.').next());
    closed.extend(
        display
            .iter()
            .flat_map(|it| ["", "@"].map(|sign| format!("{sign}/tmp/.X11-unix/X{it}").into())),
    );
    for address in ["DBUS_SESSION_BUS_ADDRESS", "KITTY_LISTEN_ON"]
        .iter()
        .flat_map(|it| env.get(it))
    {
        let place = address
            .strip_prefix("unix:")
            .and_then(|it| it.split([',', ';']).next());
        closed.extend(place.map(|it| it.replace("abstract=", "@").replace("path=", "").into()));
    }
    closed
}

/// The user's folder is closed, and a project's tests may start a tmux of their own. Each `worktree`
/// has one, since a server stays in the fence that it started in.
pub(super) fn give_tmux_a_folder(worktree: &Path, env: &mut Env) {
    let temp = env.path("TMPDIR").unwrap_or("/tmp".into());
    let id = digest(worktree.as_os_str().as_encoded_bytes()).unwrap_or_default();
    let folder = temp.join(format!(
        "swarm-{}/{id:.8}",
        rustix::process::getuid().as_raw()
    ));
    if make_private_dir(&folder).is_ok() {
        env.set("TMUX_TMPDIR", folder);
    }
}

/// Its sockets and its settings.
pub(super) fn of_docker(env: &Env) -> Vec<PathBuf> {
    let named = env
        .get("DOCKER_HOST")
        .and_then(|it| it.strip_prefix("unix://"));
    [
        all_places(DOCKER, env),
        Vec::from_iter(named.map(Into::into)),
    ]
    .concat()
}

/// Docker gives all of root's rights. A Dockerfile alone is no sign that the tests need it.
pub(super) fn uses_docker(
    Policy {
        config, checkout, ..
    }: &Policy,
) -> bool {
    let commands = [
        &config.setup,
        &config.check,
        &config.merge_check,
        &config.teardown,
        &config.serve,
    ];
    let runs_it = |text: &String| ["docker", "podman"].iter().any(|it| mentions(text, it));
    let starts_containers = |file: &Path| {
        let text = settings_in(file).to_lowercase();
        ["testcontainers", "dockertest"]
            .iter()
            .any(|it| text.contains(it))
    };
    commands.into_iter().flatten().any(runs_it)
        || COMPOSE_FILES
            .iter()
            .any(|name| checkout.join(name).exists())
        || MANIFESTS
            .iter()
            .any(|name| starts_containers(&checkout.join(name)))
}
