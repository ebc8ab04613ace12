//! Starts a seed with files from the user's checkout, which are cheaper to copy than to inflate.
//!
//! A file is taken only if it is sure to hold its blob's very bytes, and git would write just those.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use git2::{Index, IndexEntry};

use super::entry::{copy_all, path_of, time};
use crate::git::{Git, Oid, Repo};

/// The paths whose attributes leave a blob as it is. Settings that change line ends are ruled out.
const UNCONVERTED: [&str; 2] = [
    ":(attr:!filter !ident !working-tree-encoding)",
    ":(exclude,attr:eol=crlf)",
];

/// `git` works in an empty folder, with the new index file `index`. That then lists all of `tree`,
/// and describes the files that were copied. Returns whether those are all.
pub fn borrow_files(git: &Git, index: &Path, tree: &Oid, users: &Repo) -> Result<bool> {
    let (format, objects) = (users.raw().object_format(), users.raw().odb()?);
    let (checkout, their_file) = (users.checkout()?, users.git_dir()?.join("index"));
    // Before it is read, so that a newer index cannot vouch for an older one's entries.
    let written = fs_err::metadata(&their_file)?;
    let written = time(written.mtime(), written.mtime_nsec());
    let theirs = Index::open_ext(&their_file, format)?;

    git.call("read-tree").arg(tree).run()?;
    let unconverted = git.call("ls-files -z --").args(UNCONVERTED).paths()?;
    let unconverted: HashSet<_> = unconverted.into_iter().collect();
    let mut ours = Index::open_ext(index, format)?;

    let checkout = &checkout.unwrap_or_default();
    let allowed = fs_err::metadata(git.dir())?.mode() & 0o777;
    let is_untouched = |entry: &IndexEntry| is_as_indexed(entry, checkout, allowed);
    let twin_of = |wanted: IndexEntry| {
        let twin = theirs.get_path(path_of(&wanted), 0)?;
        let is_right = (twin.id, twin.mode) == (wanted.id, wanted.mode)
            && unconverted.contains(path_of(&wanted))
            // An edit in the very moment that the index was written might not show.
            && twin.mtime < written
            && is_untouched(&twin)
            // `git add` may have changed its line ends.
            && objects.read_header(twin.id).ok()?.0 == twin.file_size as usize;
        is_right.then_some(IndexEntry {
            flags: wanted.flags,
            flags_extended: wanted.flags_extended,
            ..twin
        })
    };
    let mut twins: Vec<_> = ours.iter().filter_map(twin_of).collect();
    copy_all(&mut twins, checkout, git.dir())?;
    for copy in &twins {
        let twin = theirs.get_path(path_of(copy), 0);
        ensure!(twin.as_ref().is_some_and(is_untouched), "a file was edited");
        ours.add(copy)?;
    }
    ours.write()?;
    Ok(twins.len() == ours.len())
}

/// Whether the file is a plain one that nothing has changed since git looked at it, with the
/// permissions that git would give it where the umask has `allowed` them.
fn is_as_indexed(entry: &IndexEntry, checkout: &Path, allowed: u32) -> bool {
    let wanted = if entry.mode & 0o100 == 0 {
        0o666
    } else {
        0o777
    };
    let about = checkout.join(path_of(entry)).symlink_metadata();
    about.is_ok_and(|file| {
        file.is_file()
            && file.mode() & 0o7777 == wanted & allowed
            && (file.len(), file.ino() as u32) == (entry.file_size.into(), entry.ino)
            && time(file.mtime(), file.mtime_nsec()) == entry.mtime
            && time(file.ctime(), file.ctime_nsec()) == entry.ctime
    })
}
