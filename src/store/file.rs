//! Versioned JSON, replaced whole so that no reader ever sees half of it.

use std::fs::Permissions;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::Problem;
use crate::text::quote_path;

/// The format of everything under `swarm/` in the git folder.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

/// A file that holds one `T`.
pub struct JsonFile<T> {
    path: PathBuf,
    holds: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> JsonFile<T> {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            holds: PhantomData,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if there is no file. One that cannot be understood is an error, never "empty".
    pub fn read(&self) -> Result<Option<T>> {
        let Some(bytes) = optional(fs_err::read(&self.path))? else {
            return Ok(None);
        };
        let cause = match serde_json::from_slice::<Versioned<T>>(&bytes) {
            Ok(file) if file.version == VERSION => return Ok(Some(file.data)),
            Ok(file) => format!("unknown version {}", file.version),
            Err(error) => error.to_string(),
        };
        let path = self.path.display();
        let problem = match serde_json::from_slice::<Versioned<Option<IgnoredAny>>>(&bytes) {
            Ok(file) if file.version > VERSION => {
                Problem::refused(format!("{path} was written by a newer swarm"))
                    .hint("update swarm; this version leaves the file as it is")
            }
            _ => Problem::refused(format!("{path} is damaged: {cause}")).hint(format!(
                "branches, worktrees and refs/swarm/ still hold the work. Restore the file, or \
                 set it aside: mv {0} {0}.damaged",
                quote_path(&self.path)
            )),
        };
        Err(problem.into())
    }

    pub fn read_or_default(&self) -> Result<T>
    where
        T: Default,
    {
        Ok(self.read()?.unwrap_or_default())
    }

    pub fn write(&self, data: &T) -> Result<()> {
        let version = VERSION;
        let bytes = serde_json::to_vec(&Versioned { version, data })?;
        write_atomically(&self.path, &bytes)
    }

    /// Reads, changes and writes. The caller holds the file's lock.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R>
    where
        T: Default,
    {
        let mut data = self.read_or_default()?;
        let result = change(&mut data);
        self.write(&data)?;
        Ok(result)
    }

    pub fn remove(&self) -> Result<()> {
        Ok(optional(fs_err::remove_file(&self.path)).map(drop)?)
    }
}

/// Replaces `path` with a file that only the user can read.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, None)
}

/// Replaces `path` with a shell script. There is no moment at which it cannot be run.
pub fn write_script(path: &Path, body: &str) -> Result<()> {
    let script = format!("#!/bin/sh\n{body}\n");
    let is_runnable = rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    if is_runnable && std::fs::read(path).is_ok_and(|old| old == script.as_bytes()) {
        return Ok(());
    }
    replace(path, script.as_bytes(), Some(Permissions::from_mode(0o700)))
}

/// Changes a file of the user's in one step. It keeps its permissions, and a link to it stays one.
pub fn rewrite(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = fs_err::canonicalize(path)?;
    replace(&path, bytes, Some(fs_err::metadata(&path)?.permissions()))
}

pub fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    match optional(fs_err::read(path))? {
        Some(old) if old == text.as_bytes() => Ok(()),
        // The file may hold edits, which a crash in mid-write must not cost.
        Some(_) => rewrite(path, text.as_bytes()),
        None => {
            fs_err::create_dir_all(path.parent().unwrap_or(path))?;
            Ok(fs_err::write(path, text)?)
        }
    }
}

fn replace(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(make_parent(path)?)?;
        file.write_all(bytes)?;
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions)?;
        }
        file.as_file().sync_data()?;
        // Linux refuses to run a file that is still open for writing, so it is closed first.
        file.into_temp_path().persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn make_private_dir(path: &Path) -> io::Result<()> {
    let mut folders = std::fs::DirBuilder::new();
    folders.recursive(true).mode(0o700).create(path)
}

pub(super) fn make_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(Path::new("."));
    make_private_dir(folder)?;
    Ok(folder)
}

/// The entries of `folder`. One that does not exist has none.
pub fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = optional(fs_err::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.path())).collect()
}

pub fn has_files(folder: &Path) -> Result<bool> {
    Ok(optional(fs_err::read_dir(folder))?.is_some_and(|mut entries| entries.next().is_some()))
}

/// On the disk that holds `path`, for a user who is not root.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A hash in hex that is the same in every release.
pub fn digest(bytes: impl AsRef<[u8]>) -> Result<String> {
    Ok(git2::Oid::hash_object(git2::ObjectType::Blob, bytes.as_ref())?.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_the_users_keeps_its_link_and_its_permissions() {
        use std::os::unix::fs::symlink;
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| folder.path().join(name));
        std::fs::write(&file, "old").unwrap();
        std::fs::set_permissions(&file, Permissions::from_mode(0o664)).unwrap();
        symlink(&file, &link).unwrap();
        rewrite(&link, b"new").unwrap();
        assert_eq!(std::fs::read(&file).unwrap(), b"new");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o664);
        assert!(link.is_symlink());
    }

    #[test]
    fn a_newer_or_damaged_file_is_named_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let file = JsonFile::<Vec<u32>>::new(folder.path().join("state.json"));
        for (text, cause) in [
            (r#"{"version":2,"data":[1]}"#, "newer swarm"),
            (r#"{"version":2,"other":true}"#, "newer swarm"),
            (r#"{"version":1,"data":[1"#, "damaged"),
            ("", "damaged"),
        ] {
            std::fs::write(file.path(), text).unwrap();
            let error = file.update(|numbers| numbers.push(2)).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
            assert_eq!(std::fs::read_to_string(file.path()).unwrap(), text);
        }
    }
}
