//! The folder that holds a checkout's worktrees.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::store::{paths_in, write_if_changed};

const IGNORE_FILE: &str = ".gitignore";

/// Worktrees lie beside the checkout if they can, where the user's test runners do not find them.
/// For the same reason, those of a submodule lie beside its outermost parent.
pub fn place_for_worktrees(checkout: &Path) -> PathBuf {
    let is_writable = |dir: &Path| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok();
    let places = [beside_the_parent(checkout), Some(checkout.into())];
    let places = places.into_iter().flatten();
    let mut places = Vec::from_iter(places.map(|it| it.with_added_extension("worktrees")));
    places.retain(|place| place != checkout);
    let existing = places.iter().find(|place| is_writable(place));
    match existing.or_else(|| (places.iter()).find(|it| it.parent().is_some_and(is_writable))) {
        Some(place) => place.canonicalize().unwrap_or(place.clone()),
        None => checkout.join(".swarm/worktrees"),
    }
}

/// `app.vendor.lib` for the submodule `app/vendor/lib`.
fn beside_the_parent(checkout: &Path) -> Option<PathBuf> {
    let top = std::iter::successors(parent_of(checkout), |it| parent_of(it)).last()?;
    let mut name = top.file_name()?.to_owned();
    for part in checkout.strip_prefix(top).ok()? {
        name.push(".");
        name.push(part);
    }
    Some(top.with_file_name(name))
}

/// The checkout that has this one as a submodule.
fn parent_of(checkout: &Path) -> Option<&Path> {
    let parent = checkout_around(checkout)?;
    let inside = checkout.strip_prefix(parent).ok()?;
    let listing = std::fs::read_to_string(parent.join(".gitmodules")).ok()?;
    let mut settings = listing.lines().filter_map(|line| line.split_once('='));
    let is_listed = settings.any(|(key, value)| {
        key.trim() == "path" && Path::new(value.trim().trim_matches('"')) == inside
    });
    is_listed.then_some(parent)
}

fn checkout_around(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|it| it.join(".git").exists())
}

/// Makes the folder. If it lies in some repository, that one's git ignores it.
pub fn make_place(worktrees: &Path) -> Result<()> {
    fs_err::create_dir_all(worktrees)?;
    let ignore = worktrees.join(IGNORE_FILE);
    if checkout_around(worktrees).is_some() && !ignore.exists() {
        write_if_changed(&ignore, "*\n")?;
    }
    Ok(())
}

/// swarm's links are absolute, and have the name of what they lead to.
fn is_link_to_a_sibling(path: &Path) -> bool {
    (path.read_link()).is_ok_and(|it| it.is_absolute() && it.file_name() == path.file_name())
}

/// Removes the folder, unless it holds more than what swarm puts beside the worktrees.
pub fn remove_place_if_unused(worktrees: &Path) {
    let is_swarms = |path: &PathBuf| match path.ends_with(IGNORE_FILE) {
        true => std::fs::read(path).is_ok_and(|rules| rules == b"*\n"),
        false => is_link_to_a_sibling(path),
    };
    let entries = paths_in(worktrees).unwrap_or_default();
    if entries.iter().all(is_swarms) {
        for entry in entries {
            let _ = std::fs::remove_file(entry);
        }
        let _ = std::fs::remove_dir(worktrees);
        // That of a mission with a name lies in the usual one.
        let is_named = worktrees
            .file_name()
            .is_some_and(|it| it.as_encoded_bytes().starts_with(b"@"));
        if let Some(above) = worktrees.parent().filter(|_| is_named) {
            let _ = std::fs::remove_dir(above);
        }
    }
}
