//! Judges each connection of a fenced job.
//!
//! A caller could change an address after it has been judged. So the keeper makes the connection
//! itself, on the caller's socket, wherever the system lets it.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4, ToSocketAddrs};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use libc::seccomp_notif;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{SocketAddrUnix, SocketType, sockopt};

use super::caller::{Address, Caller, Memory, can_take_sockets, inode_of_client};
use super::filter::{Calls, Verdict};
use super::lookups;
use crate::process::fence::{
    Fence, Host, Refusal, Upstream, is_in_any, is_loopback, real_path, real_paths,
};

/// What is sent to this port is thrown away.
const DISCARD: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9);

pub(super) struct Guard {
    calls: Calls,
    fence: Fence,
    sockets: ClosedSockets,
    upstream: Upstream,
    /// The job's first process.
    first: u32,
    proxy: Option<SocketAddr>,
    takes_sockets: bool,
    /// The inodes of the agent's own connections to the proxy.
    agents_sockets: Mutex<HashSet<u64>>,
    /// All that the user's hosts have been seen to resolve to.
    addresses: Mutex<HashSet<IpAddr>>,
    name_server: OnceLock<Option<SocketAddr>>,
}

pub(super) struct ClosedSockets {
    closed: BTreeSet<PathBuf>,
    open: BTreeSet<PathBuf>,
    /// A socket in a temp folder could be given another name.
    files: HashSet<(u64, u64)>,
}

impl ClosedSockets {
    /// It must be made before the job starts.
    pub fn of(fence: &Fence) -> Self {
        let closed = fence.closed_sockets.iter().chain(&fence.hidden);
        let mut closed = BTreeSet::from_iter(closed.map(|it| real_path(it)));
        if fence
            .network
            .as_ref()
            .is_some_and(|it| !it.allows_lookups())
        {
            closed.insert(lookups::RESOLVER_SOCKETS.into());
        }
        let open = real_paths(&fence.readable);
        let folders = fence.closed_sockets.iter().filter(|it| it.is_absolute());
        let inside = folders
            .clone()
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten();
        let paths = inside.map(|it| it.path()).chain(folders.cloned());
        let files = paths.filter(|it| !is_in_any(&real_path(it), &open));
        let files = files
            .flat_map(|it| it.metadata())
            .map(|it| (it.dev(), it.ino()));
        let files = files.collect();
        Self {
            closed,
            open,
            files,
        }
    }

    fn closes(&self, path: &Path) -> bool {
        is_in_any(path, &self.closed) && !is_in_any(path, &self.open)
    }
}

impl Guard {
    pub fn new(
        calls: Calls,
        fence: &Fence,
        sockets: ClosedSockets,
        upstream: Upstream,
        first: u32,
        proxy: Option<SocketAddr>,
    ) -> Arc<Self> {
        Arc::new(Self {
            calls,
            fence: fence.clone(),
            sockets,
            upstream,
            first,
            proxy,
            takes_sockets: can_take_sockets(),
            agents_sockets: Mutex::default(),
            addresses: Mutex::default(),
            name_server: OnceLock::new(),
        })
    }

    /// Answers calls for as long as any process of the job lives.
    pub fn serve(self: Arc<Self>) -> io::Result<()> {
        let serve = move || {
            while let Some(call) = self.calls.next() {
                if libc::c_long::from(call.data.nr) != libc::SYS_connect {
                    self.answer(&call);
                    continue;
                }
                // A connection may take long to come about.
                let guard = self.clone();
                if thread::Builder::new()
                    .spawn(move || guard.answer(&call))
                    .is_err()
                {
                    self.calls.answer(&call, Verdict::Done(Err(Errno::AGAIN)));
                }
            }
        };
        thread::Builder::new().spawn(serve).map(drop)
    }

    /// Whether the proxy's client at this address is the agent itself.
    pub fn is_agents(&self, client: SocketAddr) -> bool {
        let proxy = self.proxy.filter(|_| self.fence.agent.is_some());
        let inode = proxy.and_then(|proxy| inode_of_client(client, proxy.port()));
        inode.is_some_and(|inode| {
            self.agents_sockets
                .lock()
                .is_ok_and(|it| it.contains(&inode))
        })
    }

    fn answer(&self, call: &seccomp_notif) {
        let verdict = match Memory::of(call.pid) {
            Ok(memory) if libc::c_long::from(call.data.nr) == libc::SYS_connect => {
                self.connect(call, &memory)
            }
            Ok(memory) => self.send(call, &memory).map(|()| Verdict::Proceed),
            // In a container, root cannot look into the processes of the user of a database.
            Err(_) if Caller::of(call.pid).is_some_and(|it| it.is_another_user()) => {
                Ok(Verdict::Proceed)
            }
            Err(_) => Err(Errno::ACCESS),
        };
        let verdict = verdict.unwrap_or_else(|error| Verdict::Done(Err(error)));
        self.calls.answer(call, verdict);
    }

    fn connect(&self, call: &seccomp_notif, memory: &Memory) -> Result<Verdict, Errno> {
        let [descriptor, pointer, length, ..] = call.data.args;
        let caller = Caller::of(call.pid).ok_or(Errno::SRCH)?;
        let bytes = memory.address(pointer, length)?;
        // A server must see the user that the caller really is.
        let takes_it = self.takes_sockets && !caller.is_another_user();
        let socket = takes_it.then(|| caller.socket(descriptor)).transpose()?;
        if !self.calls.is_waiting(call) {
            return Err(Errno::SRCH);
        }
        let mut file = None;
        match Address::parse(&bytes)? {
            Address::Internet(address) => {
                if Some(address.port()) == self.proxy.map(|it| it.port())
                    && self.is_agent(&caller)
                    && let Ok(mut sockets) = self.agents_sockets.lock()
                {
                    sockets.extend(caller.inode_of(descriptor));
                }
                if !self.allows(address) && !self.is_agent(&caller) {
                    return self
                        .refuse_connection(address, socket)
                        .map(|()| Verdict::Done(Ok(())));
                }
            }
            Address::File(path) => file = Some(self.open_socket(&caller, &path)?),
            Address::Abstract(name) => self.refuse_if_closed(&caller, &name, false)?,
            Address::Kernel | Address::Unspecified => {}
        }
        Ok(match (socket, file) {
            (None, _) => Verdict::Proceed,
            (Some(socket), None) => Verdict::Done(connect_to_bytes(&socket, &bytes)),
            (Some(socket), Some(file)) => {
                let address = SocketAddrUnix::new(link_to(&file))?;
                Verdict::Done(rustix::net::connect(socket, &address))
            }
        })
    }

    /// A lookup is led to a server of the keeper's, which notes the name before it refuses.
    fn refuse_connection(&self, address: SocketAddr, socket: Option<OwnedFd>) -> Result<(), Errno> {
        let is_for_datagrams = |it: &OwnedFd| sockopt::socket_type(it) == Ok(SocketType::DGRAM);
        match socket.filter(is_for_datagrams) {
            Some(socket) if address.port() == lookups::PORT => {
                let start = || lookups::refuse_all(self.fence.refusals.clone()).ok();
                let server = self.name_server.get_or_init(start).ok_or(Errno::ACCESS)?;
                // An IPv6 socket takes an IPv4 address too.
                rustix::net::connect(socket, &server)
            }
            // Programs do this to learn their own address. In here, that is loopback.
            Some(socket) => rustix::net::connect(socket, &DISCARD),
            None => Err(self.refuse_address(address)),
        }
    }

    fn send(&self, call: &seccomp_notif, memory: &Memory) -> Result<(), Errno> {
        let [_, second, third, fourth, fifth, sixth] = call.data.args;
        let (flags, destinations) = match call.data.nr.into() {
            libc::SYS_sendto => (fourth, vec![memory.address(fifth, sixth)?]),
            libc::SYS_sendmsg => (third, memory.destinations(second, 1)?),
            _ => (fourth, memory.destinations(second, third)?),
        };
        // That would make a connection which the keeper has not made.
        if flags & libc::MSG_FASTOPEN as u64 != 0 {
            return Err(Errno::OPNOTSUPP);
        }
        let caller = || Caller::of(call.pid).ok_or(Errno::SRCH);
        for bytes in destinations {
            match Address::parse(&bytes)? {
                Address::Internet(to) if self.allows(to) || self.is_agent(&caller()?) => {}
                Address::Internet(to) => return Err(self.refuse_address(to)),
                Address::File(path) => drop(self.open_socket(&caller()?, &path)?),
                Address::Abstract(name) => self.refuse_if_closed(&caller()?, &name, false)?,
                Address::Kernel => {}
                Address::Unspecified => return Err(Errno::AFNOSUPPORT),
            }
        }
        Ok(())
    }

    fn is_agent(&self, caller: &Caller) -> bool {
        (self.fence.agent).is_some_and(|which| caller.is_agent(self.first, which))
    }

    fn allows(&self, to: SocketAddr) -> bool {
        let Some(network) = &self.fence.network else {
            return true;
        };
        let (address, port) = (to.ip().to_canonical(), to.port());
        if port == lookups::PORT && lookups::is_name_server(address) {
            return network.allows_lookups();
        }
        if is_loopback(address) {
            return !self.upstream.is_on_loopback_at(port);
        }
        network.lists(&address.to_string()) || self.is_address_of(&network.hosts, address)
    }

    fn is_address_of(&self, hosts: &[Host], address: IpAddr) -> bool {
        let is_known = || self.addresses.lock().is_ok_and(|it| it.contains(&address));
        let resolves_to_it = |host: &Host| {
            let Host::Name(name) = host else {
                return false;
            };
            let found = (&**name, 0).to_socket_addrs().into_iter().flatten();
            let found = Vec::from_iter(found.map(|it| it.ip()));
            if let Ok(mut known) = self.addresses.lock() {
                known.extend(&found);
            }
            found.contains(&address)
        };
        is_known() || hosts.iter().any(resolves_to_it)
    }

    /// Holds on to the socket's file, so that no other can take its name once it has been judged.
    fn open_socket(&self, caller: &Caller, path: &Path) -> Result<File, Errno> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(
            caller.place_of(path),
            flags,
            Mode::empty(),
        )?);
        let real = std::fs::read_link(link_to(&file)).map_err(|_| Errno::ACCESS)?;
        let about = file.metadata().map_err(|_| Errno::ACCESS)?;
        let is_renamed = self.sockets.files.contains(&(about.dev(), about.ino()));
        self.refuse_if_closed(caller, &real, is_renamed)
            .map(|()| file)
    }

    /// An agent may keep its own login in the desktop's keyring, which is behind a socket.
    fn refuse_if_closed(
        &self,
        caller: &Caller,
        path: &Path,
        is_renamed: bool,
    ) -> Result<(), Errno> {
        match (is_renamed || self.sockets.closes(path)) && !self.is_agent(caller) {
            true if path.starts_with(lookups::RESOLVER_SOCKETS) => Err(Errno::NOENT),
            // Browsers and many libraries look for D-Bus, and do without.
            true if path.ends_with("bus") || path.to_string_lossy().contains("/dbus") => {
                Err(Errno::ACCESS)
            }
            true => Err(self.refuse(Refusal::Socket(path.into()))),
            false => Ok(()),
        }
    }

    fn refuse_address(&self, to: SocketAddr) -> Errno {
        let address = to.ip().to_canonical();
        // No entry under `network` is the fix for a name server or the user's proxy.
        match to.port() == lookups::PORT || is_loopback(address) {
            true => Errno::ACCESS,
            false => self.refuse(Refusal::Host(Host::Addresses(address.into()))),
        }
    }

    fn refuse(&self, refusal: Refusal) -> Errno {
        if let Some(refusals) = &self.fence.refusals {
            refusals.add(refusal);
        }
        Errno::ACCESS
    }
}

fn link_to(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn connect_to_bytes(socket: &OwnedFd, address: &[u8]) -> Result<(), Errno> {
    let (start, length) = (address.as_ptr().cast(), address.len() as libc::socklen_t);
    // SAFETY: the kernel only reads that many bytes.
    match unsafe { libc::connect(socket.as_raw_fd(), start, length) } {
        0 => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}
