//! The files on which the result of `setup` depends.

use crate::detect::COMPOSE_FILES;
use crate::shell;
use crate::stack::{self, any_names};
use crate::text::file_name;

/// Whether a file says what `setup` installs or starts, besides the `shared` ones.
pub(super) fn is_manifest(path: &str) -> bool {
    any_names(path, |it| &it.manifests)
        || any_names(path, |it| &it.setup_reads)
        || COMPOSE_FILES.contains(&file_name(path))
        || is_lockfile(path)
        || is_requirements(path)
        || is_patch(path)
}

/// pnpm, Yarn, Bun and patch-package apply these to the packages that they install.
fn is_patch(path: &str) -> bool {
    path.ends_with(".patch") && path.split('/').any(|part| part == "patches")
}

pub(super) fn is_lockfile(path: &str) -> bool {
    let ends = [".lock", ".lockb", ".lockfile", "-lock.json", "-lock.yaml"];
    ends.iter().any(|end| path.ends_with(end))
        || file_name(path) == "npm-shrinkwrap.json"
        || (stack::all().iter().flat_map(|it| &it.lockfile)).any(|it| it.name == file_name(path))
}

pub(super) fn is_requirements(path: &str) -> bool {
    path.contains("requirements") && path.ends_with(".txt")
}

/// `setup` may fill a database from these.
pub(super) fn is_schema(path: &str) -> bool {
    let ends = [".sql", ".prisma", "schema.rb"];
    let folders = ["migrations", "migrate", "migration", "alembic"];
    ends.iter().any(|end| path.ends_with(end))
        || path.split('/').any(|part| folders.contains(&part)) && !is_prose(path)
}

/// Whether a `shared` file may say what to install. Prose and a program's own sources do not.
pub(super) fn may_list_packages(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let kinds = "c cpp css go h html java js jsx py rb rs svelte ts tsx vue";
    !is_prose(path) && !is_log(stem) && !kinds.split(' ').any(|it| it == extension)
}

pub(super) fn is_prose(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    ["adoc", "markdown", "md", "mdx", "rst"].contains(&extension)
        || extension == "txt" && is_log(stem)
}

fn is_log(stem: &str) -> bool {
    let logs = "authors changelog changes contributors history license news readme";
    logs.split(' ').any(|it| it == stem)
}

/// Whether `path` is in `command`, and not just as a part of a longer name.
pub(super) fn is_named_in(command: &str, path: &str) -> bool {
    let goes_on = |c: char| c.is_alphanumeric() || c == '_';
    command.match_indices(path).any(|(start, _)| {
        let (before, after) = (command.get(..start), command.get(start + path.len()..));
        // An option may have its value attached, as in `-rdeps.txt`.
        let word = before.and_then(|it| it.rsplit([' ', '\n']).next());
        word.is_some_and(|it| !it.ends_with(goes_on) || it.starts_with('-'))
            && after.is_some_and(|it| !it.starts_with(goes_on))
    })
}

/// Whether `setup` only downloads or prints, so that no file but a manifest can change its result.
pub(super) fn reads_only_manifests(setup: &str) -> bool {
    let known = [
        "cargo fetch",
        "go mod download",
        "rustup component add",
        "rustup target add",
        "echo",
    ];
    let is_known = |run: &shell::Invocation| {
        let line = format!("{} {} ", run.program, run.arguments.join(" "));
        run.folder.is_empty() && known.iter().any(|it| line.starts_with(&format!("{it} ")))
    };
    // With these signs the shell itself may read files.
    !setup.contains(['*', '?', '[', '`', '(', '<'])
        && shell::invocations(setup).iter().all(is_known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_only_where_setup_may_depend_on_it() {
        for path in ["CHANGELOG.md", "NEWS", "docs/changes.txt", "src/app.rs"] {
            assert!(!may_list_packages(path), "{path}");
        }
        for path in ["deps.txt", "Brewfile", "deps.edn", "Package.swift"] {
            assert!(may_list_packages(path), "{path}");
        }
        assert!(is_schema("db/migrations/0002.py") && !is_schema("docs/migration/v2.md"));
        assert!(is_manifest("web/patches/left-pad.patch") && !is_manifest("tests/a.patch"));
        for command in ["sh ./gen", "sh gen;", "pip install -rgen"] {
            assert!(is_named_in(command, "gen"), "{command}");
        }
        assert!(!is_named_in("npm run codegen && generate", "gen"));
    }

    #[test]
    fn a_setup_that_may_read_the_sources_is_told_from_a_download() {
        assert!(reads_only_manifests("cargo fetch --locked && echo done"));
        for setup in [
            "cargo build",
            "cargo fetch && make",
            "echo $(cat a)",
            "echo src/*",
        ] {
            assert!(!reads_only_manifests(setup), "{setup}");
        }
    }
}
