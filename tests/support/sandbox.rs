//! A sealed machine for one test: its own environment, home, temp folder and tmux server.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;
use walkdir::WalkDir;

use super::command::{Cmd, Output, read_lossy};
use super::processes::{kill, processes_with};
use super::swarm::SWARM;

const GIT_CONFIG: &str = "\
[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[protocol \"file\"]
allow = always
";

/// A place on a sealed machine: commands run in `dir`, and relative paths start there.
///
/// When the last handle is dropped, everything that the test started is ended. A failed test
/// first prints swarm's status and logs. Set `KEEP_SANDBOX=1` to keep the files.
#[derive(Clone)]
pub struct Sandbox {
    machine: Arc<Machine>,
    pub dir: PathBuf,
}

struct Machine {
    root: TempDir,
    tmp: TempDir,
    env: Mutex<BTreeMap<String, OsString>>,
    /// Where swarm has run, and so where it may have to be stopped.
    swarm_dirs: Mutex<BTreeSet<PathBuf>>,
}

impl Sandbox {
    /// In `<root>/repo`, a repository with one commit on `main`: README.md and a passing test.sh.
    pub fn new() -> Self {
        Self::empty().new_repo("repo")
    }

    /// In `<root>`, with no repository.
    pub fn empty() -> Self {
        let machine = Arc::new(Machine::new());
        let sb = Self {
            dir: machine.root.path().into(),
            machine,
        };
        for folder in [sb.home(), sb.bin(), sb.notes()] {
            fs::create_dir(folder).unwrap();
        }
        let real_home = env::home_dir().unwrap_or_default();
        let rustup = env::var_os("RUSTUP_HOME").unwrap_or(real_home.join(".rustup").into());
        sb.set_env("RUSTUP_HOME", rustup);
        sb.set_env("PATH", env::var_os("PATH").unwrap());
        sb.prepend_path(sb.bin());
        sb.set_env("HOME", sb.home());
        sb.set_env("TMPDIR", sb.tmp());
        sb.set_env("TMUX_TMPDIR", sb.tmp());
        sb.set_env("NOTES", sb.notes());
        sb.set_env("SHELL", "/bin/sh");
        sb.set_env("TERM", "xterm-256color");
        sb.set_env("LANG", "C.UTF-8");
        sb.set_env("TZ", "UTC");
        sb.set_env("GIT_CONFIG_NOSYSTEM", "1");
        // Otherwise git would find this project's own repository above the sandbox.
        sb.set_env("GIT_CEILING_DIRECTORIES", sb.root().parent().unwrap());
        sb.write(sb.home().join(".gitconfig"), GIT_CONFIG);
        sb.write(
            sb.home().join(".config/swarm/config.yaml"),
            "limits:\n  free_disk: 1MB\n",
        );
        sb.install_scripted_agent();
        sb
    }

    /// The same machine, seen from another folder, which is made if it is missing.
    pub fn at(&self, dir: impl AsRef<Path>) -> Self {
        let dir = self.path(dir);
        fs::create_dir_all(&dir).unwrap();
        Self {
            machine: self.machine.clone(),
            dir,
        }
    }

    /// Holds the repositories and the home folder, outside the fence.
    pub fn root(&self) -> &Path {
        self.machine.root.path()
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    /// `$TMPDIR`: inside the fence, and with no repository or manifest above it.
    pub fn tmp(&self) -> &Path {
        self.machine.tmp.path()
    }

    /// `$NOTES`: where agents and checks leave word for the test.
    pub fn notes(&self) -> PathBuf {
        self.tmp().join("notes")
    }

    /// A folder on the sandbox's PATH, ahead of the machine's programs.
    pub fn bin(&self) -> PathBuf {
        self.root().join("bin")
    }

    pub fn set_env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.machine
            .env
            .lock()
            .unwrap()
            .insert(name.into(), value.as_ref().into());
    }

    /// Sets a variable, and lets it through the fence by the personal config. Once for each sandbox.
    pub fn give_secret(&self, name: &str, value: &str) {
        self.set_env(name, value);
        let file = self.home().join(".config/swarm/config.yaml");
        self.write(&file, format!("{}secrets: [{name}]\n", self.read(&file)));
    }

    pub fn unset_env(&self, name: &str) {
        self.machine.env.lock().unwrap().remove(name);
    }

    fn search_path(&self) -> Vec<PathBuf> {
        env::split_paths(&self.machine.env.lock().unwrap()["PATH"]).collect()
    }

    pub fn prepend_path(&self, folder: impl Into<PathBuf>) {
        let folders = std::iter::once(folder.into()).chain(self.search_path());
        self.set_env("PATH", env::join_paths(folders).unwrap());
    }

    /// Makes `name` mean `program` on the sandbox's PATH.
    pub fn link_program(&self, name: &str, program: impl AsRef<Path>) {
        let link = self.bin().join(name);
        let _ = fs::remove_file(&link);
        symlink(program, link).unwrap();
    }

    /// Uses the system's git, which is often older than the first one on PATH.
    pub fn use_system_git(&self) {
        self.link_program("git", "/usr/bin/git");
    }

    /// As if these programs were not installed: PATH becomes links to all the others.
    pub fn hide_programs(&self, hidden: &[&str]) {
        let links = TempDir::with_prefix_in("path", self.root()).unwrap().keep();
        let folders = self
            .search_path()
            .into_iter()
            .filter(|folder| *folder != self.bin());
        for program in folders.flat_map(fs::read_dir).flatten().flatten() {
            // A name that is taken came earlier on PATH.
            let _ = symlink(program.path(), links.join(program.file_name()));
        }
        for name in hidden {
            let _ = fs::remove_file(links.join(name));
            let _ = fs::remove_file(self.bin().join(name));
        }
        self.set_env("PATH", env::join_paths([self.bin(), links]).unwrap());
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        if program.as_ref() == SWARM {
            self.machine
                .swarm_dirs
                .lock()
                .unwrap()
                .insert(self.dir.clone());
        }
        self.machine.command(program, &self.dir)
    }

    /// Runs a shell snippet that must succeed, and gives its trimmed stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ok().stdout.trim().into()
    }

    #[track_caller]
    pub fn try_sh(&self, script: &str) -> Output {
        self.command("sh").args(["-ec", script]).run()
    }

    /// Talks to the sandbox's own tmux server.
    #[track_caller]
    pub fn tmux(&self, args: &[&str]) -> Output {
        self.command("tmux").args(args).run()
    }

    pub fn tmux_sessions(&self) -> Vec<String> {
        let listed = self.tmux(&["list-sessions", "-F", "#{session_name}"]);
        listed.stdout.lines().map(String::from).collect()
    }

    /// Every live process that this sandbox started, directly or not.
    pub fn processes(&self) -> Vec<u32> {
        self.machine.processes()
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.join(path)
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    /// Makes the folders above the file too.
    #[track_caller]
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
    }

    /// Writes an executable `sh` script.
    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) {
        self.write(&path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

impl Machine {
    fn new() -> Self {
        let keep = env::var_os("KEEP_SANDBOX").is_some();
        let folder_in = |parent: &Path| {
            fs_err::create_dir_all(parent).unwrap();
            let mut builder = tempfile::Builder::new();
            builder.prefix("sw").disable_cleanup(keep);
            builder.tempdir_in(parent.canonicalize().unwrap()).unwrap()
        };
        Self {
            root: folder_in(&outside_the_fence()),
            // Short, because a socket's path holds only about 100 bytes.
            tmp: folder_in(Path::new("/tmp")),
            env: Mutex::default(),
            swarm_dirs: Mutex::default(),
        }
    }

    fn command(&self, program: impl AsRef<OsStr>, dir: &Path) -> Cmd {
        let mut command = Command::new(program);
        command.current_dir(dir).env_clear().env("PWD", dir);
        command.envs(self.env.lock().unwrap().iter());
        Cmd::new(command)
    }

    fn processes(&self) -> Vec<u32> {
        processes_with(&format!(
            "NOTES={}",
            self.tmp.path().join("notes").display()
        ))
    }

    /// Never panics on a hang, because it runs while a failed test unwinds.
    fn try_swarm(&self, dir: &Path, args: &[&str]) -> Option<Output> {
        let command = self.command(SWARM, dir).args(args);
        command
            .deadline(Duration::from_secs(20))
            .spawn()
            .try_finish()
    }

    fn print_logs(&self) {
        for entry in WalkDir::new(self.root.path()).into_iter().flatten() {
            let path = entry.path();
            if path.ends_with("coordinator.log") || path.ends_with("events.jsonl") {
                eprintln!("===== the end of {}", path.display());
                let log = read_lossy(path);
                for line in log.lines().skip(log.lines().count().saturating_sub(40)) {
                    eprintln!("{line:.600}");
                }
            }
        }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let mut dirs = std::mem::take(self.swarm_dirs.get_mut().unwrap());
        dirs.retain(|dir| dir.exists());
        if std::thread::panicking() {
            for status in dirs
                .iter()
                .filter_map(|dir| self.try_swarm(dir, &["status", "--json"]))
            {
                eprintln!("===== {status}");
            }
            self.print_logs();
        }
        for dir in &dirs {
            self.try_swarm(dir, &["stop"]);
        }
        // The tmux server is among them.
        kill(&self.processes());
    }
}

/// The fence leaves temp folders writable, so a project that is built in one tests elsewhere.
fn outside_the_fence() -> PathBuf {
    let target = PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let temp_folders = ["/tmp", "/var/tmp", "/private"];
    match env::home_dir() {
        Some(home) if temp_folders.iter().any(|temp| target.starts_with(temp)) => {
            home.join(".cache/swarm-tests")
        }
        _ => target,
    }
}
