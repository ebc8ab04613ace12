//! What swarm knows of each language and its tools. A stack is a row of `stacks.toml`.

mod names;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub use names::Names;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stack {
    pub name: String,
    /// Any of these files makes a folder a project.
    pub markers: Names,
    /// A folder that also has one of these is no such project.
    pub unless: Names,
    /// A marker that matches this regular expression is part of another stack's app, and no check
    /// is proposed for it.
    pub is_part_with: Option<String>,
    /// Its tests are projects of their own, so a folder such as `tests` is searched too.
    pub has_test_projects: bool,
    /// The name of a later stack, whose markers then do not count in the same folder.
    pub replaces: Option<String>,
    /// It counts only where no earlier stack has given a check.
    pub is_fallback: bool,
    /// Stands for the commands and the lockfile, where they take more than a rule to work out.
    pub reader: Option<Reader>,

    /// Of each list, the first command that applies is proposed.
    pub setup: Vec<Command>,
    pub check: Vec<Command>,
    pub serve: Vec<Command>,
    /// Tests only the member at `{member}`. It runs in the folder of the whole project.
    pub member_check: Vec<Command>,
    /// Projects of the same stack below one are its members, and its commands cover them.
    pub has_members: bool,
    /// A member is set up and tested in its own folder, unless a `member_check` applies.
    pub members_stand_alone: bool,

    /// They list the dependencies, so any task may change them.
    pub manifests: Names,
    pub lockfile: Option<Lockfile>,
    /// The other files that say what `setup` installs.
    pub setup_reads: Names,
    /// The folders that a build writes, which git should ignore.
    pub outputs: Vec<String>,
    /// Files that are often ignored, though a worktree needs them. `init` has them copied.
    pub needs: Names,
    /// The same, but they may hold a secret or name the user's database, so they are only named.
    pub private: Names,

    /// Test files and folders, beside those that have the names usual in any language.
    pub tests: Names,
    /// Files that tell a runner which tests to run, and how.
    pub test_settings: Names,
    /// Config that is written in a programming language, and needs no test.
    pub config_programs: Names,
    pub reports: Option<Reports>,

    /// The folders that `setup` installs packages into.
    pub packages: Names,
    /// The same, for names that mean something else in a folder without a marker.
    pub packages_beside_marker: Names,
    /// Caches in the project whose tools notice every change to the sources, a deletion too.
    pub sound_caches: Names,
    /// What the fence opens outside the project.
    pub downloads: Vec<Downloads>,
    /// Variables that name such a folder outright.
    pub download_variables: Vec<String>,
    pub own_home: Option<OwnHome>,
    /// Set in each worktree, mostly because a daemon inside one fence could not serve another.
    pub env: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reader {
    Node,
    Python,
}

/// A command, and what a project must be like for it to apply.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// `{marker}` is the name of the marker that was found.
    pub run: String,
    /// It applies only to these of the markers.
    pub on: Option<Names>,
    /// A file or folder of the project.
    pub has: Option<String>,
    /// A regular expression that this file matches. Where `has` names no file, the marker does.
    pub with: Option<String>,
    /// One that it does not match.
    pub without: Option<String>,
    /// The name of a file anywhere in the project.
    pub holds: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lockfile {
    pub name: String,
    /// Brings it in line with the manifests.
    pub regenerate: String,
    /// The tool writes one even for a project without dependencies.
    #[serde(default)]
    pub is_always_written: bool,
}

/// Where a tool keeps what it downloads. Its programs and settings are not among them.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Downloads {
    /// If one of these is installed, the folders are made, since a fence opens only what exists.
    pub programs: Vec<String>,
    /// It moves the tool's own folder, which is otherwise `home` below the home folder.
    #[serde(default)]
    pub variable: String,
    pub home: String,
    pub folders: Vec<String>,
    #[serde(default)]
    pub files: Vec<String>,
}

/// For a tool that must write beside its settings or programs, which the fence keeps closed. It
/// gets a folder in swarm's cache, with links to the user's files.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnHome {
    pub program: String,
    /// It moves the tool's own folder, which is otherwise `home` below the home folder.
    pub variable: String,
    pub home: String,
    pub links: Vec<String>,
    /// With this variable set, the tool keeps its downloads apart by itself.
    pub unless_set: Option<String>,
}

/// JUnit reports that outlast their tests, so they are removed before a check that names `program`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reports {
    pub program: String,
    pub files: Names,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    stack: Vec<Stack>,
}

const TABLE: &str = include_str!("stacks.toml");

/// Every stack, in the table's order.
pub fn all() -> &'static [Stack] {
    // The text is fixed, and a test reads it.
    static STACKS: LazyLock<Table> = LazyLock::new(|| toml::from_str(TABLE).unwrap_or_default());
    &STACKS.stack
}

/// Whether `path` is among the names that some stack has in this `column`.
pub fn any_names(path: &str, column: fn(&Stack) -> &Names) -> bool {
    all().iter().any(|stack| column(stack).matches(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_whole() {
        let stacks = toml::from_str::<Table>(TABLE).unwrap().stack;
        for (place, stack) in stacks.iter().enumerate() {
            let name = &stack.name;
            assert!(stack.markers.iter().next().is_some(), "{name}");
            assert_eq!(stack.reader.is_some(), stack.check.is_empty(), "{name}");
            let is_later = |other: &String| stacks[place..].iter().any(|it| it.name == *other);
            assert!(stack.replaces.iter().all(is_later), "{name}");
            let lists = [&stack.setup, &stack.check, &stack.serve];
            let commands = lists.into_iter().flatten().chain(&stack.member_check);
            let patterns = commands.flat_map(|it| it.with.iter().chain(&it.without));
            for pattern in patterns.chain(&stack.is_part_with) {
                regex_automata::meta::Regex::new(pattern).unwrap();
            }
        }
    }
}
