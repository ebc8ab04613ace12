//! Finds the user's own instructions for agents, which git does not carry to a worktree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::normalized;
use crate::git::Repo;
use crate::model::Revision;
use crate::plan::Pattern;
use crate::secrets::is_dotenv;
use crate::stack::any_names;

/// The files and folders that the agents in the manual read their instructions from.
const INSTRUCTIONS: [&str; 11] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    "QWEN.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".cursor/rules",
    ".github/copilot-instructions.md",
    ".github/instructions",
];

/// The instruction files that the base lacks, at the root and on the way to each task's scope.
/// A search of the whole checkout would take too long.
pub(super) fn uncommitted(revision: &Revision) -> Vec<PathBuf> {
    let checkout = &revision.layout.checkout;
    let patterns = (revision.plan.tasks.iter()).flat_map(|task| task.scope.writable());
    let roots = patterns.flat_map(Pattern::roots);
    let folders = roots.flat_map(|root| Path::new(root.path).ancestors());
    let folders = BTreeSet::from_iter(folders.chain([Path::new("")]));
    let folders = folders.into_iter().map(|folder| checkout.join(folder));
    let places = folders
        .filter(|folder| folder.is_dir())
        .flat_map(|folder| INSTRUCTIONS.map(|name| folder.join(name)));
    let entries = places.flat_map(|place| WalkDir::new(place).follow_root_links(false));
    let files = entries.flatten().filter(|it| !it.file_type().is_dir());
    let files = with_imports(files.map(walkdir::DirEntry::into_path).collect(), checkout);
    // git answers no question about a path in a submodule or behind a link.
    let is_plain = |folder: &Path| !folder.is_symlink() && !folder.join(".git").exists();
    let files = files.iter().filter_map(|file| {
        let above = file.ancestors().skip(1);
        let is_own = above.take_while(|it| it != checkout).all(is_plain);
        let inside = file.strip_prefix(checkout).ok()?;
        is_own.then(|| inside.to_owned())
    });
    not_in_the_base(revision, files.collect())
}

/// `files`, and those of the checkout that they import with `@path`, directly or in turn.
fn with_imports(mut files: Vec<PathBuf>, checkout: &Path) -> BTreeSet<PathBuf> {
    // Only the user's `copy` hands a secret to the workers.
    let may_be_copied = |path: &PathBuf| {
        let is_secret = |inside: &Path| {
            is_dotenv(inside) || any_names(&inside.to_string_lossy(), |it| &it.private)
        };
        path.strip_prefix(checkout).is_ok_and(|it| !is_secret(it)) && path.is_file()
    };
    let mut all = BTreeSet::new();
    while let Some(file) = files.pop() {
        if all.insert(file.clone()) && file.is_file() {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let imports = text
                .split_whitespace()
                .filter_map(|it| it.strip_prefix('@'));
            let imports = imports.map(|it| it.trim_end_matches(['.', ',', ';', ':', ')']));
            let imports = imports.map(|it| normalized(&file.with_file_name(it)));
            files.extend(imports.filter(may_be_copied));
        }
    }
    all
}

pub(super) fn not_in_the_base(revision: &Revision, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    if !files.is_empty()
        && let Ok(repo) = Repo::open(&revision.layout.checkout)
        && let Ok(Some(base)) = repo.base(&revision.base)
    {
        files.retain(|file| repo.entry(&base, file).is_none());
    }
    files
}
