//! Decides whether a file means the same in another worktree, and holds no secret.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

use super::store::Entry;
use crate::secrets::Secrets;
use crate::worktree::Worktree;

/// The end of the queue's path, which reads the same however a tool quotes or escapes the rest.
const USUAL_END: &str = "worktrees/_queue";

/// What a file may do with the path of the worktree that it comes from.
#[derive(Clone, Copy)]
pub(super) enum OwnPath<'a> {
    Forbidden,
    /// The file is text that each worktree gets with its own path.
    Replaced,
    /// Whoever reads the file does not go by the path.
    Unused,
    /// The file may be compiled code that tells where it came from: in its debug information, or
    /// by naming one of these sources, as for the message of a panic.
    InCompiled(&'a [PathBuf]),
}

pub(super) struct Inspector {
    /// The worktree's path.
    pub origin: String,
    secrets: Secrets,
}

impl Inspector {
    pub fn new(worktree: &Worktree) -> Result<Self> {
        Ok(Self {
            origin: worktree.real_path()?,
            secrets: worktree.repository.secrets(&worktree.revision),
        })
    }

    pub fn whole(&self, path: impl AsRef<Path>) -> PathBuf {
        Path::new(&self.origin).join(path)
    }

    /// The entry for `path` in a warm copy, or why there can be none.
    pub fn entry(&self, path: &Path, own_path: OwnPath) -> Result<Entry> {
        let (whole, name) = (self.whole(path), path.display());
        let about = fs_err::symlink_metadata(&whole)?;
        if about.is_dir() {
            return Ok(Entry::Folder(path.into()));
        }
        if about.is_symlink() {
            let target = fs_err::read_link(&whole)?;
            let is_tied = self.places(target.as_os_str().as_encoded_bytes()).count() > 0;
            ensure!(!is_tied, "{name} links to its worktree");
            return Ok(Entry::Link(path.into(), target));
        }
        ensure!(about.is_file(), "{name} is no plain file");
        let bytes = fs_err::read(&whole)?;
        if let Some(secret) = self.secrets.found_in(&bytes) {
            bail!("{name} holds the value of {secret}");
        }
        let count = self.places(&bytes).count();
        let is_portable = count == 0
            || match own_path {
                OwnPath::Forbidden => false,
                OwnPath::Replaced => {
                    str::from_utf8(&bytes).is_ok_and(|it| it.matches(&self.origin).count() == count)
                }
                OwnPath::Unused => true,
                OwnPath::InCompiled(sources) => {
                    bytes.contains(&0) && self.only_tells_its_sources(&bytes, sources)
                }
            };
        ensure!(is_portable, "{name} names its worktree");
        let names_origin = count > 0 && matches!(own_path, OwnPath::Replaced);
        Entry::file(path, &about, names_origin)
    }

    fn mark(&self) -> &str {
        match self.origin.ends_with(USUAL_END) {
            true => USUAL_END,
            false => &self.origin,
        }
    }

    /// Where each mention of the worktree's path ends.
    fn places(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let mark = self.mark();
        memmem::find_iter(bytes, mark).map(move |start| start + mark.len())
    }

    fn only_tells_its_sources(&self, bytes: &[u8], sources: &[PathBuf]) -> bool {
        let is_clear = |part: &[u8]| {
            self.places(part).all(|end| {
                let rest = part.get(end..).and_then(|rest| rest.strip_prefix(b"/"));
                let is_next = |source: &PathBuf| {
                    rest.is_some_and(|it| it.starts_with(source.as_os_str().as_encoded_bytes()))
                };
                sources.iter().any(is_next)
            })
        };
        if let Ok(archive) = ArchiveFile::parse(bytes) {
            return archive.members().all(|member| {
                let data = member.and_then(|member| member.data(bytes));
                data.is_ok_and(|data| self.only_tells_its_sources(data, sources))
            });
        }
        let Ok(file) = object::File::parse(bytes) else {
            return is_clear(bytes);
        };
        file.sections().all(|section| {
            let name = section.name().unwrap_or_default();
            name.trim_start_matches(['.', '_']).starts_with("debug_")
                || section.data().is_ok_and(is_clear)
        })
    }
}
