//! Gives the owner back the access that a tool took away, as Go and Bazel do with their output.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Lets the owner read a file, or do anything in a folder. Returns whether that changed it.
/// Links and other people's files stay as they are.
pub fn give_access(path: &Path) -> bool {
    let Ok(about) = path.symlink_metadata() else {
        return false;
    };
    let mode = about.permissions().mode();
    let wanted = mode | if about.is_dir() { 0o700 } else { 0o400 };
    wanted != mode
        && !about.is_symlink()
        && std::fs::set_permissions(path, Permissions::from_mode(wanted)).is_ok()
}

/// [`give_access`] for each folder at or below `top`.
pub fn open_folders(top: &Path) -> bool {
    // A walker from a library reads a folder before it hands it over, which is too late.
    let mut waiting = Vec::from_iter((!top.is_symlink()).then(|| top.to_owned()));
    let mut has_changed = false;
    while let Some(folder) = waiting.pop() {
        has_changed |= give_access(&folder);
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(folders.map(|entry| entry.path()));
    }
    has_changed
}
