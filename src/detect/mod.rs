//! Looks at a project's files and proposes its config, for `swarm init`.

mod compiled;
mod folder;
mod node;
mod python;
mod render;
mod services;

use std::path::Path;

use self::folder::Folder;
pub use self::services::is_database_url;
use super::config::Shared;
use super::draft::Proposal;
use super::pattern::{PathKind, Pattern};

const CHANGELOGS: [&str; 6] = [
    "CHANGELOG.md",
    "CHANGELOG.rst",
    "CHANGES.md",
    "CHANGES.rst",
    "HISTORY.md",
    "HISTORY.rst",
];

/// What to put into config.yaml. Commands run from the repository root.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Stack {
    /// Such as `Cargo` or `pnpm in web/`. Empty if nothing was recognised.
    pub names: Vec<String>,
    pub check: Option<String>,
    pub setup: Option<String>,
    pub teardown: Option<String>,
    pub serve: Option<String>,
    pub shared: Vec<Shared>,
    pub copy: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The user's choice: no agent is detected.
    pub agent: Option<String>,
    /// The line that defines that agent, if no config does yet.
    pub agent_setting: Option<String>,
    /// Things to tell the user. The config repeats them as comments.
    pub notes: Vec<String>,
}

/// One project of one toolchain. Its commands and paths are relative to its own folder.
#[derive(Default)]
struct Component {
    name: &'static str,
    check: Option<String>,
    setup: Option<String>,
    serve: Option<String>,
    manifests: Vec<String>,
    /// The file, and the command that brings it in line with the manifests.
    lockfile: Option<(&'static str, &'static str)>,
    /// Projects of the same toolchain below it are its members.
    covers_subfolders: bool,
    notes: Vec<String>,
}

/// `is_ignored` gets paths relative to `root`; a folder's ends in `/`.
pub fn detect(root: &Path, is_ignored: &dyn Fn(&str) -> bool) -> Stack {
    let top = Folder::root(root, is_ignored);
    let folders = top.project_folders();
    let mut stack = Stack::default();
    for toolchain in [compiled::cargo, compiled::go, node::detect, python::detect] {
        let mut covering: Vec<&Folder> = Vec::new();
        for folder in &folders {
            if covering.iter().any(|outer| outer.contains(folder)) {
                continue;
            }
            if let Some(project) = toolchain(folder) {
                covering.extend(project.covers_subfolders.then_some(folder));
                stack.add(folder, project);
            }
        }
    }
    // A Makefile mostly wraps the commands above, and knows nothing of a worktree's virtualenv.
    if let Some(make) = compiled::make(&top).filter(|_| stack.check.is_none()) {
        stack.add(&top, make);
    }
    if stack.names.is_empty() && top.has("index.html") {
        stack.serve = Some("python3 -m http.server --bind 127.0.0.1 $SWARM_PORT".into());
    }
    for name in CHANGELOGS.into_iter().filter(|name| top.has(name)) {
        stack.share(name, None);
    }
    services::propose(&mut stack, &top, &folders);
    stack
}

impl Stack {
    /// Takes the planner's word for a project of which nothing was recognised, such as a new one.
    pub fn adopt(&mut self, proposal: &Proposal) {
        if !self.names.is_empty() {
            return;
        }
        self.check = proposal.check.clone();
        and_then(&mut self.setup, proposal.setup.clone());
        self.serve = proposal.serve.clone().or(self.serve.take());
        for shared in proposal.shared.iter().filter(|shared| !shared.central) {
            self.share(&shared.path, shared.regenerate.clone());
        }
    }

    fn add(&mut self, folder: &Folder, project: Component) {
        let name = match folder.path_of("").as_str() {
            "" => project.name.to_owned(),
            path => format!("{} in {path}", project.name),
        };
        self.notes
            .extend(project.notes.iter().map(|note| format!("{name}: {note}")));
        self.names.push(name);
        let from_root = |command: Option<String>| command.map(|command| folder.run_here(&command));
        and_then(&mut self.check, from_root(project.check));
        and_then(&mut self.setup, from_root(project.setup));
        self.serve = self.serve.take().or(from_root(project.serve));
        for manifest in &project.manifests {
            self.share(&folder.path_of(manifest), None);
        }
        if let Some((lockfile, regenerate)) = project.lockfile {
            self.share(&folder.path_of(lockfile), Some(folder.run_here(regenerate)));
        }
    }

    fn share(&mut self, pattern: &str, regenerate: Option<String>) {
        let path = Pattern::parse(pattern, &|_: &str| None::<PathKind>);
        self.shared
            .extend(path.ok().map(|path| Shared { path, regenerate }));
    }
}

/// Adds `next` to `command` with `&&`.
fn and_then(command: &mut Option<String>, next: Option<String>) {
    *command = command
        .take()
        .into_iter()
        .chain(next)
        .reduce(|first, next| format!("{first} && {next}"));
}
