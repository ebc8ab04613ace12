//! macOS. Its fence is a profile for `sandbox-exec`.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::process::Child;

use anyhow::Result;

use crate::process::Env;
use crate::process::fence::{Fence, real_paths};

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

pub const HIDES_IN_WRITABLE_FOLDERS: bool = true;

pub fn missing_from_fence() -> Option<String> {
    Some("the fence leaves the network open: it cannot tell an agent from its commands".into())
}

pub fn enter_fence(fence: &Fence, argv: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut command = vec![OsString::from(SANDBOX)];
    let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
    // No setuid program starts in a sandbox, and Claude Code needs this one. It writes no file.
    profile += "(allow process-exec* (literal \"/bin/ps\") (with no-sandbox))";
    let sockets = [&fence.closed_sockets[..], &fence.hidden].concat();
    // The last rule that matches wins.
    let rules = [
        ("(allow file-write* PATH)", &fence.writable),
        ("(deny file-write* PATH)", &fence.read_only),
        ("(deny file-read-data PATH)", &fence.hidden),
        ("(allow file-read-data PATH)", &fence.readable),
        (
            "(deny network-outbound (remote unix-socket PATH))",
            &sockets,
        ),
        (
            "(allow network-outbound (remote unix-socket PATH))",
            &fence.readable,
        ),
    ];
    let rules = rules
        .iter()
        .flat_map(|(rule, paths)| real_paths(paths).into_iter().map(move |path| (rule, path)));
    // As parameters, paths need no quoting.
    for (index, (rule, path)) in rules.enumerate() {
        profile += &rule.replace("PATH", &format!("(subpath (param \"P{index}\"))"));
        let mut parameter = OsString::from(format!("P{index}="));
        parameter.push(path);
        command.extend(["-D".into(), parameter]);
    }
    command.extend(["-p".into(), profile.into()]);
    command.extend(argv);
    Ok(command)
}

pub fn start_fenced(
    fence: &Fence,
    argv: Vec<OsString>,
    env: &Env,
    start: impl FnOnce(Vec<OsString>, &Env) -> Result<Child> + Send,
) -> Result<Child> {
    start(enter_fence(fence, argv)?, env)
}
