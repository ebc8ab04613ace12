//! Looks at a project's files and proposes its config, for `swarm init`.

mod folder;
mod node;
mod python;
mod render;
mod rows;
mod services;

use std::path::Path;

use self::folder::Folder;
pub use self::services::{COMPOSE_FILES, is_database_url};
use crate::plan::{Commands, PathKind, Pattern, Proposal, Shared};
use crate::stack::{self, Reader, Stack};

const CHANGELOGS: [&str; 6] = [
    "CHANGELOG.md",
    "CHANGELOG.rst",
    "CHANGES.md",
    "CHANGES.rst",
    "HISTORY.md",
    "HISTORY.rst",
];

/// A folder that holds only such files is no package.
const DOCUMENTS: [&str; 8] = ["md", "rst", "txt", "pdf", "png", "jpg", "gif", "svg"];

/// What to put into config.yaml. Commands run from the repository root.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Detected {
    /// Such as `Cargo` or `pnpm in web/`. Empty if nothing was recognised.
    pub names: Vec<String>,
    /// The folder of a monorepo that the commands are for, if they are not for all of it.
    pub package: Option<String>,
    pub check: Option<String>,
    pub setup: Option<String>,
    /// The part of `setup` that makes the worktree's own database.
    pub database_setup: Option<String>,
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

/// One project of one stack. Its commands and paths are relative to its own folder.
#[derive(Default)]
struct Component {
    name: &'static str,
    check: Option<String>,
    setup: Option<String>,
    serve: Option<String>,
    manifests: Vec<String>,
    /// The file, and the command that brings it in line with the manifests.
    lockfile: Option<(&'static str, &'static str)>,
    /// Its commands cover the projects of the same stack below it.
    covers_subfolders: bool,
    /// Those projects cannot be set up without it.
    is_workspace: bool,
    notes: Vec<String>,
}

struct Found<'a> {
    stack: &'static Stack,
    folder: Folder<'a>,
    component: Component,
}

/// `started_in` is the user's folder, and `is_ignored` gets paths. All are relative to `root`, and
/// the path of a folder that is asked about ends in `/`.
pub fn detect(root: &Path, started_in: &Path, is_ignored: &dyn Fn(&str) -> bool) -> Detected {
    let top = Folder::root(root, is_ignored);
    let whole = propose(&top, &top, projects(&[], &top));
    let mut way = top.way_down(started_in);
    // The folder before this one on the way up. It has no project that swarm knows.
    let mut below = None::<Folder>;
    while let Some(start) = way.pop().filter(|_| !started_in.as_os_str().is_empty()) {
        let found = projects(&way, &start);
        if found.is_empty() {
            below = Some(start);
            continue;
        }
        let is_apart = |below: &Folder| !found.iter().any(|it| it.folder.contains(below));
        if let Some(unknown) = below.filter(|it| is_apart(it) && it.holds(may_be_code)) {
            return Detected {
                package: Some(unknown.path_of("")),
                ..propose(&top, &unknown, Vec::new())
            };
        }
        let part = propose(&top, &start, found);
        if (&part.check, &part.setup) == (&whole.check, &whole.setup) {
            break;
        }
        let package = Some(start.path_of(""));
        return Detected { package, ..part };
    }
    whole
}

fn may_be_code(name: &str) -> bool {
    (Path::new(name).extension())
        .is_some_and(|own| !DOCUMENTS.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

fn propose(top: &Folder, start: &Folder, found: Vec<Found>) -> Detected {
    let mut detected = Detected::default();
    for Found {
        stack,
        folder,
        component,
    } in found
    {
        detected.add(&folder, component);
        for place in top.way_down(Path::new(&folder.path_of(""))) {
            let is_left_out = |name: &&str| place.exists(name) && place.ignores(name);
            let files = stack.needs.iter().filter(is_left_out);
            detected.copy.extend(files.map(|name| place.path_of(name)));
        }
    }
    if detected.names.is_empty() && top.has("index.html") {
        detected.serve = Some("python3 -m http.server --bind 127.0.0.1 $SWARM_PORT".into());
    }
    let mut folders = top.way_down(Path::new(&start.path_of("")));
    for folder in &folders {
        for name in CHANGELOGS.into_iter().filter(|name| folder.has(name)) {
            detected.share(&folder.path_of(name), None);
        }
    }
    folders.extend(start.project_folders().into_iter().skip(1));
    services::propose(&mut detected, top, &folders);
    detected.copy.sort();
    detected.copy.dedup();
    detected
}

/// The projects at and below `start`. `above` are the folders from the root down to it.
fn projects<'a>(above: &[Folder<'a>], start: &Folder<'a>) -> Vec<Found<'a>> {
    let (folders, mut found) = (start.project_folders(), Vec::<Found>::new());
    for stack in stack::all() {
        let has_check = found.iter().any(|it| it.component.check.is_some());
        let candidates = match stack.is_fallback {
            true if has_check => continue,
            true => std::slice::from_ref(start),
            false if stack.has_test_projects => &start.folders_for(stack),
            false => folders.as_slice(),
        };
        let mut own = Vec::<Found>::new();
        for folder in candidates {
            let is_covered =
                |it: &Found| it.component.covers_subfolders && it.folder.contains(folder);
            let is_replaced =
                |it: &Found| it.stack.replaces.as_ref() == Some(&stack.name) && is_covered(it);
            if !own.iter().any(is_covered) && !found.iter().any(is_replaced) {
                own.extend(read(stack, folder));
            }
        }
        let mut workspaces = above.iter().filter_map(|folder| read(stack, folder));
        match workspaces.find(|it| it.component.is_workspace) {
            Some(workspace) if !own.is_empty() => found.push(narrowed(workspace, &own)),
            _ => found.extend(own),
        }
    }
    without_strays(found, start)
}

fn read<'a>(stack: &'static Stack, folder: &Folder<'a>) -> Option<Found<'a>> {
    let component = match stack.reader {
        Some(Reader::Node) => node::detect(folder),
        Some(Reader::Python) => python::detect(folder),
        None => rows::detect(stack, folder),
    }?;
    let folder = folder.clone();
    (folder.find(&stack.unless).is_none()).then_some(Found {
        stack,
        folder,
        component,
    })
}

/// `workspace`, with a check for only these `members` if each has one.
fn narrowed<'a>(mut workspace: Found<'a>, members: &[Found]) -> Found<'a> {
    let (stack, folder) = (workspace.stack, &workspace.folder);
    let checks = members.iter().map(|member| match stack.reader {
        Some(Reader::Node) => node::member_check(folder, &member.folder),
        Some(Reader::Python) => python::member_check(folder, &member.folder),
        None => rows::member_check(stack, folder, &member.folder),
    });
    if let Some(checks) = checks.collect::<Option<Vec<_>>>() {
        workspace.component.check = Some(checks.join(" && "));
    }
    workspace
}

/// Leaves out what is likely a tool or a template of another project, such as a site's Gemfile.
fn without_strays<'a>(mut found: Vec<Found<'a>>, start: &Folder) -> Vec<Found<'a>> {
    let tested = found.iter().filter(|it| it.component.check.is_some());
    let tested = Vec::from_iter(tested.map(|it| (it.stack, it.folder.clone())));
    found.retain(
        |Found {
             stack,
             folder,
             component,
         }| {
            let is_inside_another = tested.iter().any(|(other, outer)| {
                other.name != stack.name && outer.contains(folder) && !folder.contains(outer)
            });
            match component.check {
                Some(_) => !(start.is_far_above(folder) && is_inside_another),
                // The tests of another stack may need the assets that these two install.
                None if stack.reader.is_some() => !start.is_far_above(folder),
                None => tested.is_empty(),
            }
        },
    );
    found
}

impl Detected {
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
        let path = Pattern::parse(pattern, &|_: &str| None::<PathKind>).ok();
        let path = path.filter(|path| self.shared.iter().all(|it| it.path != *path));
        self.shared
            .extend(path.map(|path| Shared { path, regenerate }));
    }

    /// Takes the planner's commands, and its shared files for a project with no known stack.
    pub fn adopt(&mut self, proposal: &Proposal) {
        *self = self.corrected(&proposal.commands);
        let is_unknown = self.names.iter().all(|name| name == services::COMPOSE);
        let lasting = proposal
            .shared
            .iter()
            .filter(|it| is_unknown && !it.central);
        for shared in lasting {
            self.share(&shared.path, shared.regenerate.clone());
        }
    }

    /// With the `commands` that are given. A `setup` of `true` stands for none.
    #[must_use]
    pub fn corrected(&self, commands: &Commands) -> Self {
        let mut corrected = self.clone();
        if let Some(setup) = &commands.setup {
            // Without its own database, a worktree would have none.
            corrected.setup = (self.database_setup.clone()).filter(|it| !setup.contains(it));
            and_then(
                &mut corrected.setup,
                Some(setup.clone()).filter(|it| it.trim() != "true"),
            );
        }
        corrected.check = commands.check.clone().or(corrected.check);
        corrected.serve = commands.serve.clone().or(corrected.serve);
        corrected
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
