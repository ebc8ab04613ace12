//! All that differs between Linux and macOS, and the system calls that need `unsafe`.

use std::ffi::CString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

pub use system::*;

/// Has `command` start a session of its own, without a terminal.
pub(super) fn own_session(command: &mut Command) {
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// Has `command` run as a grandchild whose parent exits at once.
pub(super) fn orphan(command: &mut Command) {
    own_session(command);
    // SAFETY: `fork` and `_exit` are async-signal-safe.
    unsafe {
        command.pre_exec(|| match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        })
    };
}

pub(super) fn ignore_termination() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
}

/// All of the machine's, also those that this process may not use.
pub(super) fn online_cores() -> Option<usize> {
    // SAFETY: it only reads a number.
    let count = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    count.try_into().ok()
}

/// glibc keeps freed memory for later, unless it is asked.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only touches memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: `path` is a C string that outlives the call.
    match unsafe { libc::mkfifo(path.as_ptr(), 0o600) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::{OsStr, OsString};
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use anyhow::Result;
    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, path_beneath_rules,
    };
    use rustix::fs::{Mode, OFlags, openat};

    use crate::process::Fence;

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

    /// The first version that can stop truncation: Linux 6.2.
    const LANDLOCK: ABI = ABI::V3;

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

    /// Whether a process inside a fence can raise a narrower one.
    pub const FENCES_NEST: bool = true;

    pub fn has_fence() -> bool {
        empty_fence().is_ok()
    }

    fn empty_fence() -> Result<RulesetCreated> {
        // Without version 2 (Linux 5.19) no file could be moved between folders.
        Ok(Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_write(LANDLOCK))?
            .create()?)
    }

    /// Fences this thread, and returns the command that it should start.
    pub fn enter_fence(fence: &Fence, argv: Vec<OsString>) -> Result<Vec<OsString>> {
        let rules = path_beneath_rules(&fence.writable, AccessFs::from_write(LANDLOCK));
        empty_fence()?.add_rules(rules)?.restrict_self()?;
        Ok(argv)
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::{OsStr, OsString};
    use std::fs::{File, Metadata};
    use std::io;
    use std::path::Path;

    use anyhow::Result;

    use crate::process::Fence;

    /// The second holds the user's temp folder, and the caches of clang and `xcrun` beside it.
    pub const CACHES: &[&str] = &["Library/Caches", "/private/var/folders"];

    pub const BUN_MAKES_HARD_LINKS: bool = false;

    pub fn config_folder(env: &crate::process::Env) -> Option<std::path::PathBuf> {
        Some(env.path("HOME")?.join("Library/Application Support"))
    }

    pub const KEEP_AWAKE: &[&str] = &["caffeinate", "-is"];

    pub const LONGEST_TYPED_LINE: usize = 1023;

    const SANDBOX: &str = "/usr/bin/sandbox-exec";

    pub struct Copier<'a>(&'a Path, &'a Path);

    impl<'a> Copier<'a> {
        pub fn between(from: &'a Path, to: &'a Path) -> io::Result<Self> {
            Ok(Self(from, to))
        }

        pub fn copy(&self, name: &OsStr) -> io::Result<(Metadata, File)> {
            let (source, target) = (self.0.join(name), self.1.join(name));
            // `fs::copy` would write through a link whose name differs only in case.
            if target.symlink_metadata().is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            std::fs::copy(&source, &target)?;
            Ok((source.metadata()?, File::open(target)?))
        }
    }

    pub fn adopt_orphans() -> Result<()> {
        Ok(())
    }

    pub const ADOPTS_ORPHANS: bool = false;

    pub fn brand(_number: u64) {}

    pub fn brand_of(_pid: u32) -> Option<u64> {
        None
    }

    pub const FENCES_NEST: bool = false;

    pub fn has_fence() -> bool {
        Path::new(SANDBOX).exists()
    }

    pub fn enter_fence(fence: &Fence, argv: Vec<OsString>) -> Result<Vec<OsString>> {
        let mut command = vec![OsString::from(SANDBOX)];
        let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
        // No setuid program starts in a sandbox, and Claude Code needs this one. It writes no file.
        profile += "(allow process-exec* (literal \"/bin/ps\") (with no-sandbox))";
        // The last rule that matches wins.
        let rules = fence.writable.iter().map(|path| ("allow", path));
        let rules = rules.chain(fence.closed.iter().map(|path| ("deny", path)));
        // The sandbox compares real paths. As parameters, they need no quoting.
        let rules = rules.filter_map(|(verb, path)| Some((verb, path.canonicalize().ok()?)));
        for (index, (verb, path)) in rules.enumerate() {
            profile += &format!("({verb} file-write* (subpath (param \"P{index}\")))");
            let mut parameter = OsString::from(format!("P{index}="));
            parameter.push(path);
            command.extend(["-D".into(), parameter]);
        }
        command.extend(["-p".into(), profile.into()]);
        command.extend(argv);
        Ok(command)
    }
}
