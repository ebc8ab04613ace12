//! npm, pnpm, Yarn and Bun.

use serde_json::Value;

use super::folder::Folder;
use super::{Component, and_then};

struct Manager {
    program: &'static str,
    lockfile: &'static str,
    install: &'static str,
    /// Installs and leaves no lockfile behind, for a project that commits none.
    install_unlocked: &'static str,
    regenerate: &'static str,
    /// Runs the test script of each member that has one.
    test_members: Option<&'static str>,
    build_members: Option<&'static str>,
}

const NPM: Manager = Manager {
    program: "npm",
    lockfile: "package-lock.json",
    install: "npm ci",
    install_unlocked: "npm install --no-package-lock",
    regenerate: "npm install --package-lock-only --ignore-scripts",
    test_members: Some("npm test --workspaces --if-present"),
    build_members: Some("npm run build --workspaces --if-present"),
};
const PNPM: Manager = Manager {
    program: "pnpm",
    lockfile: "pnpm-lock.yaml",
    install: "pnpm install --frozen-lockfile",
    install_unlocked: "pnpm install --no-lockfile",
    regenerate: "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
    test_members: Some("pnpm --recursive --if-present run test"),
    build_members: Some("pnpm --recursive --if-present run build"),
};
const YARN_CLASSIC: Manager = Manager {
    program: "yarn",
    lockfile: "yarn.lock",
    install: "yarn install --frozen-lockfile",
    install_unlocked: "yarn install --no-lockfile",
    regenerate: "yarn install --ignore-scripts",
    test_members: None,
    build_members: None,
};
const YARN: Manager = Manager {
    install: "yarn install --immutable",
    // Yarn runs no script without its lockfile, so the lockfile has to stay.
    install_unlocked: "yarn install --no-immutable",
    regenerate: "yarn install --mode update-lockfile",
    ..YARN_CLASSIC
};
const BUN: Manager = Manager {
    program: "bun",
    lockfile: "bun.lock",
    install: "bun install --frozen-lockfile",
    install_unlocked: "bun install --no-save",
    regenerate: "bun install --lockfile-only",
    test_members: None,
    build_members: None,
};
const BUN_BINARY: Manager = Manager {
    lockfile: "bun.lockb",
    ..BUN
};

struct Package(Value);

impl Package {
    fn of(folder: &Folder) -> Option<Package> {
        let read = || serde_json::from_str(&folder.read("package.json")).unwrap_or_default();
        folder.has("package.json").then(|| Package(read()))
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.0
            .pointer(pointer)?
            .as_str()
            .filter(|text| !text.trim().is_empty())
    }

    fn has_placeholder_test(&self) -> bool {
        self.text("/scripts/test")
            .is_some_and(|script| script.contains("no test specified"))
    }

    fn test(&self) -> Option<&str> {
        self.text("/scripts/test")
            .filter(|_| !self.has_placeholder_test())
    }
}

pub(super) fn detect(folder: &Folder) -> Option<Component> {
    let package = Package::of(folder)?;
    let manager = manager(folder, &package);
    let is_locked = folder.has(manager.lockfile);
    let is_workspace = package.0.get("workspaces").is_some()
        || folder.read("pnpm-workspace.yaml").contains("packages:");
    let members = match is_workspace {
        true => members(folder),
        false => Vec::new(),
    };
    let mut project = Component {
        name: manager.program,
        setup: Some(
            if is_locked {
                manager.install
            } else {
                manager.install_unlocked
            }
            .into(),
        ),
        check: (test(folder, manager, &package))
            .or_else(|| test_members(folder, manager, &members))
            .map(|test| after_build(folder, manager, &members, test)),
        serve: serve(manager, &package).or_else(|| {
            members.iter().find_map(|(member, package)| {
                Some(folder.run_in(member, &serve(manager, package)?))
            })
        }),
        manifests: vec![
            if is_workspace {
                "**/package.json"
            } else {
                "package.json"
            }
            .into(),
        ],
        // Shared even where there is none yet: a worker's install writes one.
        lockfile: (!folder.ignores(manager.lockfile))
            .then_some((manager.lockfile, manager.regenerate)),
        covers_subfolders: is_workspace,
        is_workspace,
        notes: Vec::new(),
    };
    if package.test().is_some_and(|script| {
        script
            .split(' ')
            .any(|word| matches!(word, "--watch" | "--watchAll"))
    }) {
        project
            .notes
            .push("the test script watches for changes. Make `check` a command that ends.".into());
    }
    if !folder.ignores("node_modules/") && !folder.has(".pnp.cjs") {
        project
            .notes
            .push("add node_modules/ to .gitignore, or workers may commit it.".into());
    }
    Some(project)
}

/// The command that tests only `member`, as it is run in `workspace`.
pub(super) fn member_check(workspace: &Folder, member: &Folder) -> Option<String> {
    let manager = manager(workspace, &Package::of(workspace)?);
    let test = workspace.run_in(member, &test(member, manager, &Package::of(member)?)?);
    Some(after_build(workspace, manager, &members(workspace), test))
}

fn members<'a>(workspace: &Folder<'a>) -> Vec<(Folder<'a>, Package)> {
    let below = workspace.project_folders().into_iter().skip(1);
    let member = |folder| Package::of(&folder).map(|package| (folder, package));
    below.filter_map(member).collect()
}

/// A member that is imported through ignored files has to be built before any test runs. That is
/// part of the check, since `setup` does not run again when the sources change.
fn after_build(
    workspace: &Folder,
    manager: &Manager,
    members: &[(Folder, Package)],
    test: String,
) -> String {
    let is_imported = |name: &str| {
        let lists = ["dependencies", "devDependencies", "peerDependencies"];
        (members.iter()).any(|(_, it)| lists.iter().any(|list| it.0[list].get(name).is_some()))
    };
    let is_built = |(folder, package): &(Folder, Package)| {
        let is_ignored = |path: &str| folder.ignores(path.trim_start_matches("./"));
        package.text("/scripts/build").is_some()
            && package.text("/name").is_some_and(is_imported)
            && ["exports", "main"]
                .iter()
                .any(|key| any_text(&package.0[key], &is_ignored))
    };
    let Some(root) = Package::of(workspace).filter(|_| members.iter().any(is_built)) else {
        return test;
    };
    // Turborepo and Nx know by themselves what a test needs built.
    let builds = |script: &str| {
        ["build", "turbo", "nx "]
            .iter()
            .any(|it| script.contains(it))
    };
    let mut scripts = ["/scripts/pretest", "/scripts/test"].into_iter();
    let is_roots = !test.contains("cd ");
    match (root.text("/scripts/build"), manager.build_members) {
        _ if is_roots && scripts.any(|it| root.text(it).is_some_and(builds)) => test,
        (Some(_), _) => format!("{} run build && {test}", manager.program),
        (None, Some(build)) => format!("{build} && {test}"),
        (None, None) => test,
    }
}

fn any_text(value: &Value, wanted: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => wanted(text),
        Value::Array(items) => items.iter().any(|it| any_text(it, wanted)),
        Value::Object(fields) => fields.values().any(|it| any_text(it, wanted)),
        _ => false,
    }
}

fn manager(folder: &Folder, package: &Package) -> &'static Manager {
    let declared = package.text("/packageManager").unwrap_or_default();
    let is_new_yarn = folder.has(".yarnrc.yml")
        || folder.read("yarn.lock").contains("__metadata:")
        || declared.starts_with("yarn@") && !declared.starts_with("yarn@1.");
    let yarn = if is_new_yarn { &YARN } else { &YARN_CLASSIC };
    let bun = if folder.has(BUN_BINARY.lockfile) {
        &BUN_BINARY
    } else {
        &BUN
    };
    let managers = [&PNPM, yarn, bun, &NPM].into_iter();
    let by_name = managers
        .clone()
        .find(|manager| declared.starts_with(manager.program));
    let by_lockfile = || {
        managers
            .clone()
            .find(|manager| folder.exists(manager.lockfile))
    };
    let otherwise = if folder.has("pnpm-workspace.yaml") {
        &PNPM
    } else {
        &NPM
    };
    by_name.or_else(by_lockfile).unwrap_or(otherwise)
}

fn test(folder: &Folder, manager: &Manager, package: &Package) -> Option<String> {
    let is_bun = manager.program == BUN.program;
    let Some(script) = package.test() else {
        return (is_bun && folder.holds(|name| name.contains(".test."))).then(|| "bun test".into());
    };
    // `bun test` is Bun's own runner, not the script.
    let verb = if is_bun { "run test" } else { "test" };
    // Elsewhere than in CI, this one waits for changes even without a terminal.
    let once = if script.contains("react-scripts") {
        "CI=true "
    } else {
        ""
    };
    Some(format!("{once}{} {verb}", manager.program))
}

fn test_members(root: &Folder, manager: &Manager, members: &[(Folder, Package)]) -> Option<String> {
    let mut each = None;
    for (member, package) in members {
        and_then(
            &mut each,
            test(member, manager, package).map(|command| root.run_in(member, &command)),
        );
    }
    let each = each?;
    let all_can_run = !each.contains("CI=true")
        && !members
            .iter()
            .any(|(_, package)| package.has_placeholder_test());
    Some(
        manager
            .test_members
            .filter(|_| all_can_run)
            .map_or(each, String::from),
    )
}

fn serve(manager: &Manager, package: &Package) -> Option<String> {
    const READ_THE_PORT_VARIABLE: &[&str] = &[
        "express",
        "fastify",
        "koa",
        "hono",
        "react-scripts",
        "@nestjs~1core",
    ];
    let program = manager.program;
    let (name, script) = ["dev", "start"]
        .into_iter()
        .find_map(|name| Some((name, package.text(&format!("/scripts/{name}"))?)))?;
    // Only npm takes options after the script's name as its own.
    let separator = if program == NPM.program { " --" } else { "" };
    let options = match script.rsplit("&&").next()?.split_whitespace().next()? {
        "vite" => "--host 127.0.0.1 --strictPort --port",
        "astro" | "nuxt" | "ng" => "--host 127.0.0.1 --port",
        "next" => "--hostname 127.0.0.1 --port",
        _ => {
            let depends_on = |name: &&str| package.text(&format!("/dependencies/{name}")).is_some();
            let is_server =
                READ_THE_PORT_VARIABLE.iter().any(depends_on) || script.contains("server.");
            return is_server.then(|| format!("PORT=$SWARM_PORT {program} run {name}"));
        }
    };
    Some(format!(
        "{program} run {name}{separator} {options} $SWARM_PORT"
    ))
}
