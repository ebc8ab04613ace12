//! The files on which the result of `setup` depends.

use crate::text::file_name;

/// Files that say what `setup` installs, besides the `shared` ones.
const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "package.json",
    "pnpm-workspace.yaml",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "Pipfile",
    "go.mod",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "mix.exs",
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
];

pub(super) fn is_manifest(path: &str) -> bool {
    MANIFESTS.contains(&file_name(path)) || is_lockfile(path) || is_requirements(path)
}

pub(super) fn is_lockfile(path: &str) -> bool {
    let ends = [".lock", ".lockb", ".lockfile", "-lock.json", "-lock.yaml"];
    ends.iter().any(|end| path.ends_with(end))
        || ["go.sum", "npm-shrinkwrap.json"].contains(&file_name(path))
}

pub(super) fn is_requirements(path: &str) -> bool {
    path.contains("requirements") && path.ends_with(".txt")
}

/// `setup` may fill a database from these.
pub(super) fn is_schema(path: &str) -> bool {
    let ends = [".sql", ".prisma", "schema.rb"];
    let folders = ["migrations", "migrate", "migration", "alembic"];
    ends.iter().any(|end| path.ends_with(end))
        || path.split('/').any(|part| folders.contains(&part))
}
