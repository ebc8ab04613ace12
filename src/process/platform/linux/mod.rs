//! Linux.

mod caller;
mod fence;
mod files;
mod filter;
mod guard;
mod lookups;

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rustix::fs::{Mode, OFlags, openat};

pub use self::fence::*;
pub use self::files::has_fence;

/// Cache folders that only this system has. Relative ones are below the home folder.
pub const CACHES: &[&str] = &[];

/// Whether Bun installs by hard links to its cache, and not by clones.
pub const BUN_MAKES_HARD_LINKS: bool = true;

/// Where Go and others keep the user's settings.
pub fn config_folder(env: &crate::process::Env) -> Option<std::path::PathBuf> {
    env.folder("XDG_CONFIG_HOME", ".config")
}

/// Keeps the machine awake while the command that follows runs.
pub const KEEP_AWAKE: &[&str] = &[
    "systemd-inhibit",
    "--what=idle:sleep",
    "--who=swarm",
    "--why=Agents are at work",
];

/// A terminal drops what goes beyond this, without a word.
pub const LONGEST_TYPED_LINE: usize = 4095;

/// Copies files from one folder to another, sharing their blocks where the file system can.
/// It takes half the system calls of `fs::copy`, and walks no path.
pub struct Copier(File, File);

impl Copier {
    pub fn between(from: &Path, to: &Path) -> io::Result<Self> {
        Ok(Self(File::open(from)?, File::open(to)?))
    }

    /// Returns the source's metadata and the open copy. It overwrites nothing.
    pub fn copy(&self, name: &OsStr) -> io::Result<(Metadata, File)> {
        let source = File::from(openat(&self.0, name, OFlags::CLOEXEC, Mode::empty())?);
        let about = source.metadata()?;
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let copy = openat(&self.1, name, new, Mode::from_raw_mode(about.mode()))?;
        let mut left = about.len() as usize;
        while left > 0 {
            match rustix::fs::copy_file_range(&source, None, &copy, None, left)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                copied => left -= copied,
            }
        }
        Ok((about, copy.into()))
    }
}

/// Makes orphaned descendants children of this process, so that none gets away.
pub fn adopt_orphans() -> Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(
        rustix::process::getpid(),
    ))?)
}

/// Whether every descendant stays below a process that called [`adopt_orphans`].
pub const ADOPTS_ORPHANS: bool = true;

/// Has this process and all that descend from it carry `number`, whatever they do to their
/// environment. It is the soft limit on file locks, which Linux has not enforced since 2.4.
pub fn brand(number: u64) {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Locks);
    limit.current = Some(number);
    // Under a lower hard limit there is no brand.
    let _ = setrlimit(Resource::Locks, limit);
}

pub fn brand_of(pid: u32) -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    let (pid, unchanged) = (pid.try_into().ok()?, std::ptr::null());
    // SAFETY: `limit` outlives the call, and with no new limit it only reads.
    let status = unsafe { libc::prlimit64(pid, libc::RLIMIT_LOCKS, unchanged, &mut limit) };
    (status == 0).then_some(limit.rlim_cur)
}
