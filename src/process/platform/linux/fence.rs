//! Starts a job inside its fence, while the keeper stays outside to serve it.

use std::ffi::OsString;
use std::process::Child;
use std::thread;

use anyhow::{Context, Result, anyhow};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::files;
use super::filter::Calls;
use super::guard::{ClosedSockets, Guard};
use crate::process::Env;
use crate::process::fence::proxy::{self, Proxy};
use crate::process::fence::{Fence, Upstream};

/// Whether a process inside a fence can raise a narrower one.
pub const FENCES_NEST: bool = true;

/// Whether a path can be hidden inside a writable folder.
pub const HIDES_IN_WRITABLE_FOLDERS: bool = false;

/// With these, a job of root's could read other processes or send packets of its own making.
const DROPPED_BY_ROOT: [CapabilitySet; 8] = [
    CapabilitySet::BPF,
    CapabilitySet::NET_ADMIN,
    CapabilitySet::NET_RAW,
    CapabilitySet::PERFMON,
    CapabilitySet::SYS_ADMIN,
    CapabilitySet::SYS_MODULE,
    CapabilitySet::SYS_PTRACE,
    CapabilitySet::SYS_RAWIO,
];

/// The part of the fence that this system cannot enforce, and why.
pub fn missing_from_fence() -> Option<String> {
    let tried = thread::Builder::new().spawn(|| Calls::stop().map(drop));
    let error = tried.ok()?.join().ok()?.err()?;
    Some(format!(
        "the fence cannot close the network or any socket, since seccomp says: {error}"
    ))
}

/// Confines this thread's files, and returns the command that it should start.
pub fn enter_fence(fence: &Fence, argv: Vec<OsString>) -> Result<Vec<OsString>> {
    files::confine(fence).map(|()| argv)
}

/// `start` is given the job's arguments and environment.
pub fn start_fenced(
    fence: &Fence,
    argv: Vec<OsString>,
    env: &Env,
    start: impl FnOnce(Vec<OsString>, &Env) -> Result<Child> + Send,
) -> Result<Child> {
    let (upstream, sockets) = (Upstream::of(env), ClosedSockets::of(fence));
    let is_guarded = fence.network.is_some() || !fence.closed_sockets.is_empty();
    // Only this thread is confined, and it ends at once. The job can then reach into no thread of
    // the keeper's.
    let inside = || -> Result<_> {
        let argv = enter_fence(fence, argv).context("cannot raise the fence")?;
        if is_guarded {
            drop_capabilities()?;
        }
        // `launch` and `doctor` tell of a failure. Inside another swarm, that one's guard holds.
        let calls = is_guarded.then(Calls::stop).and_then(Result::ok);
        let has_proxy = calls.is_some() && fence.network.is_some() && upstream.is_usable();
        let mut env = env.clone();
        let listener = has_proxy.then(|| proxy::listen(&mut env)).transpose()?;
        Ok((start(argv, &env)?, calls, listener))
    };
    let (child, calls, listener) = thread::scope(|scope| {
        let started = thread::Builder::new().spawn_scoped(scope, inside)?.join();
        started.map_err(|_| anyhow!("cannot raise the fence"))?
    })?;

    let Some(calls) = calls else {
        return Ok(child);
    };
    let address = listener.as_ref().map(|it| it.local_addr()).transpose()?;
    let guard = Guard::new(calls, fence, sockets, upstream.clone(), child.id(), address);
    guard.clone().serve()?;
    if let Some((listener, network)) = listener.zip(fence.network.clone()) {
        let proxy = Proxy {
            network,
            upstream,
            refusals: fence.refusals.clone(),
            is_agent: Box::new(move |client| guard.is_agents(client)),
        };
        proxy.serve(listener)?;
    }
    Ok(child)
}

fn drop_capabilities() -> Result<()> {
    let mut sets = capabilities(None)?;
    let dropped = CapabilitySet::from_iter(DROPPED_BY_ROOT);
    if sets.permitted.intersects(dropped) {
        for set in [
            &mut sets.effective,
            &mut sets.permitted,
            &mut sets.inheritable,
        ] {
            set.remove(dropped);
        }
        set_capabilities(None, sets)?;
    }
    Ok(())
}
