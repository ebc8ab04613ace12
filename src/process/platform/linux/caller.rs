//! What a keeper can find out about the thread whose call it has stopped.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::process::fence::AgentProcesses;

const SHELLS: [&str; 8] = ["sh", "ash", "bash", "busybox", "dash", "fish", "ksh", "zsh"];

/// The size of `sockaddr_storage`.
const LONGEST_ADDRESS: usize = 128;

/// The most messages that `sendmmsg` takes.
const MOST_MESSAGES: u64 = 1024;

#[derive(Debug, PartialEq)]
pub(super) enum Address {
    Internet(SocketAddr),
    File(PathBuf),
    /// With `@` for its first byte.
    Abstract(PathBuf),
    Kernel,
    /// `connect` takes this to end a connection. UDP sends to it as to an IPv4 address.
    Unspecified,
}

impl Address {
    pub fn parse(bytes: &[u8]) -> Result<Self, Errno> {
        fn at<const N: usize>(bytes: &[u8], start: usize) -> Result<[u8; N], Errno> {
            let rest = bytes.get(start..).and_then(<[u8]>::first_chunk);
            rest.copied().ok_or(Errno::INVAL)
        }
        let port = || at(bytes, 2).map(u16::from_be_bytes);
        let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        Ok(match u16::from_ne_bytes(at(bytes, 0)?).into() {
            libc::AF_INET => Self::Internet((at::<4>(bytes, 4)?, port()?).into()),
            libc::AF_INET6 => {
                Self::Internet(SocketAddrV6::new(at(bytes, 8)?.into(), port()?, 0, 0).into())
            }
            libc::AF_UNIX => match bytes.get(2..).unwrap_or_default() {
                [0, name @ ..] => Self::Abstract(path(&[b"@", name].concat())),
                name => Self::File(path(name.split(|it| *it == 0).next().unwrap_or(name))),
            },
            libc::AF_NETLINK => Self::Kernel,
            libc::AF_UNSPEC => Self::Unspecified,
            _ => return Err(Errno::AFNOSUPPORT),
        })
    }
}

/// The memory of a thread.
pub(super) struct Memory(File);

impl Memory {
    pub fn of(thread: u32) -> io::Result<Self> {
        File::open(format!("/proc/{thread}/mem")).map(Self)
    }

    pub fn address(&self, pointer: u64, length: u64) -> Result<Vec<u8>, Errno> {
        // The length is an `int`, and the rest of its register may hold anything.
        let mut bytes = vec![0; (length as u32 as usize).min(LONGEST_ADDRESS)];
        self.read(pointer, &mut bytes).map(|()| bytes)
    }

    /// The addresses of those of `count` messages that have one.
    pub fn destinations(&self, messages: u64, count: u64) -> Result<Vec<Vec<u8>>, Errno> {
        let mut addresses = Vec::new();
        for index in 0..u64::from(count as u32).min(MOST_MESSAGES) {
            let start = messages.wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
            let (mut pointer, mut length) = ([0; 8], [0; 4]);
            self.read(start, &mut pointer)?;
            if pointer != [0; 8] {
                self.read(start.wrapping_add(8), &mut length)?;
                let length = u32::from_ne_bytes(length).into();
                addresses.push(self.address(u64::from_ne_bytes(pointer), length)?);
            }
        }
        addresses.retain(|it| !it.is_empty());
        Ok(addresses)
    }

    fn read(&self, pointer: u64, bytes: &mut [u8]) -> Result<(), Errno> {
        (self.0.read_exact_at(bytes, pointer)).map_err(|_| Errno::FAULT)
    }
}

pub(super) struct Caller {
    thread: u32,
    process: u32,
    parent: u32,
    user: u32,
}

impl Caller {
    pub fn of(thread: u32) -> Option<Self> {
        let status = std::fs::read(format!("/proc/{thread}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name: &str, place: usize| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().nth(place)?.parse().ok()
        };
        Some(Self {
            thread,
            process: field("Tgid:", 0)?,
            parent: field("PPid:", 0)?,
            user: field("Uid:", 1)?,
        })
    }

    /// Only a job of root's can become another user.
    pub fn is_another_user(&self) -> bool {
        self.user != rustix::process::geteuid().as_raw()
    }

    /// Whether it is the agent itself, in a job that began with the process `first`.
    pub fn is_agent(&self, first: u32, which: AgentProcesses) -> bool {
        let is_shell = || {
            let program = std::fs::read_link(format!("/proc/{}/exe", self.thread));
            program.map_or(true, |it| SHELLS.iter().any(|name| it.ends_with(name)))
        };
        if which == AgentProcesses::UpToAShell && is_shell() {
            return false;
        }
        let parent = || Self::of(self.parent).filter(|it| it.process != std::process::id());
        self.process == first
            || self.has_our_output() && parent().is_some_and(|it| it.is_agent(first, which))
    }

    fn has_our_output(&self) -> bool {
        const KCMP_FILE: i32 = 0;
        let (us, them) = (std::process::id(), self.thread);
        // SAFETY: it only compares two descriptors. One that was opened anew through /proc differs.
        let order = unsafe { libc::syscall(libc::SYS_kcmp, us, them, KCMP_FILE, 1_u64, 1_u64) };
        // Containers refuse that call, and Node opens a terminal anew.
        let file =
            |of: u32| std::fs::metadata(format!("/proc/{of}/fd/1")).map(|it| (it.dev(), it.ino()));
        let is_terminal = || {
            let output = std::fs::read_link("/proc/self/fd/1").unwrap_or_default();
            output.starts_with("/dev/pts") || output.to_string_lossy().starts_with("/dev/tty")
        };
        let is_same_file = || file(us).is_ok_and(|ours| file(them).is_ok_and(|it| it == ours));
        order == 0 || (order == -1 || is_terminal()) && is_same_file()
    }

    /// A duplicate of its descriptor.
    pub fn socket(&self, descriptor: u64) -> Result<OwnedFd, Errno> {
        let process = Pid::from_raw(self.process as i32).ok_or(Errno::SRCH)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        pidfd_getfd(process, descriptor as i32, PidfdGetfdFlags::empty())
    }

    pub fn inode_of(&self, descriptor: u64) -> Option<u64> {
        let link = format!("/proc/{}/fd/{}", self.thread, descriptor as i32);
        std::fs::metadata(link).ok().map(|it| it.ino())
    }

    /// The path by which this process reaches the file that the caller knows as `path`.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        let own = PathBuf::from(format!("/proc/{}", self.thread));
        let links = [
            ("/proc/self", ""),
            ("/proc/thread-self", ""),
            ("/dev/fd", "fd"),
            ("/", "root"),
        ];
        let mut links = links.into_iter();
        let inside = links.find_map(|(start, link)| Some((link, path.strip_prefix(start).ok()?)));
        let (link, rest) = inside.unwrap_or(("cwd", path));
        own.join(link).join(rest)
    }
}

/// Containers forbid it.
pub(super) fn can_take_sockets() -> bool {
    let us = Caller::of(std::process::id());
    us.is_some_and(|us| matches!(us.socket(1), Ok(_) | Err(Errno::BADF)))
}

/// The inode of the socket that has connected from `client` to the loopback port `server`.
pub(super) fn inode_of_client(client: SocketAddr, server: u16) -> Option<u64> {
    let IpAddr::V4(address) = client.ip() else {
        return None;
    };
    // An IPv6 socket has a longer address, which ends the same.
    let from = format!(
        "{:08X}:{:04X}",
        u32::from_ne_bytes(address.octets()),
        client.port()
    );
    let to = format!(":{server:04X}");
    let find = |table: &str| {
        let sockets = std::fs::read_to_string(format!("/proc/net/{table}")).ok()?;
        sockets.lines().find_map(|line| {
            let mut fields = line.split_whitespace().skip(1);
            let is_it = fields.next()?.ends_with(&from) && fields.next()?.ends_with(&to);
            is_it.then(|| fields.nth(6)?.parse().ok().filter(|inode| *inode != 0))?
        })
    };
    // A listing may miss a line while other sockets come and go.
    ["tcp", "tcp6"].repeat(3).into_iter().find_map(find)
}
