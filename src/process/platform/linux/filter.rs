//! The seccomp filter that stops a job's connections until its keeper has judged them.
//!
//! Landlock cannot do that: it tells ports apart, and not addresses. A network namespace cannot be
//! had without root on some systems.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{seccomp_notif, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// The number of the native architecture in linux/audit.h, and those of its 32-bit twin's calls
/// that open or address a socket, or start io_uring.
const ARCHITECTURE: Option<(u32, [u32; 7])> = if cfg!(target_arch = "x86_64") {
    Some((0xC000_003E, [102, 359, 362, 369, 370, 345, 425]))
} else if cfg!(target_arch = "aarch64") {
    Some((0xC000_00B7, [102, 281, 283, 290, 296, 374, 425]))
} else {
    None
};

/// x86-64 has a second set of calls, with this bit in their numbers.
const X32: u32 = 0x4000_0000;

/// Where `seccomp_data` has the call's number, its architecture and its arguments.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const fn argument(index: u32) -> u32 {
    16 + 8 * index
}

fn instruction(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    let (code, jt, jf) = (code as u16, jt as u8, jf as u8);
    sock_filter { code, jt, jf, k }
}

fn load(place: u32) -> Vec<sock_filter> {
    vec![instruction(
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        place,
        0,
        0,
    )]
}

fn give(action: u32) -> Vec<sock_filter> {
    vec![instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0)]
}

fn fail(error: i32) -> Vec<sock_filter> {
    give(libc::SECCOMP_RET_ERRNO | error as u32)
}

/// Runs `then` if the word at `place` passes `test` against `value`, and otherwise goes on below it.
fn when(place: u32, test: u32, value: u32, then: Vec<sock_filter>) -> Vec<sock_filter> {
    let jump = instruction(libc::BPF_JMP | test | libc::BPF_K, value, 0, then.len());
    [load(place), vec![jump], then].concat()
}

fn program(native: u32, foreign_calls: [u32; 7]) -> Vec<sock_filter> {
    let is = |place, value, then| when(place, libc::BPF_JEQ, value, then);
    let call = |number: libc::c_long, then| is(NUMBER, number as u32, then);
    let (allow, ask) = (
        || give(libc::SECCOMP_RET_ALLOW),
        || give(libc::SECCOMP_RET_USER_NOTIF),
    );
    let has_no_address = is(argument(4), 0, is(argument(4) + 4, 0, allow()));
    // SCTP can connect by a socket option.
    let not_for_sctp = || {
        is(
            argument(1),
            libc::IPPROTO_SCTP as u32,
            fail(libc::ENOPROTOOPT),
        )
    };
    let own_calls = [
        when(NUMBER, libc::BPF_JGE, X32, fail(libc::ENOSYS)),
        call(libc::SYS_connect, ask()),
        call(libc::SYS_sendto, [has_no_address, ask()].concat()),
        call(libc::SYS_sendmsg, ask()),
        call(libc::SYS_sendmmsg, ask()),
        call(libc::SYS_setsockopt, not_for_sctp()),
        call(libc::SYS_getsockopt, not_for_sctp()),
        // Its requests pass no filter. Programs that use it fall back on ordinary calls.
        call(libc::SYS_io_uring_setup, fail(libc::ENOSYS)),
        call(libc::SYS_pidfd_getfd, fail(libc::EPERM)),
        // The keeper could not read the addresses of a process that did this, so it does nothing.
        call(
            libc::SYS_prctl,
            is(argument(0), libc::PR_SET_DUMPABLE as u32, fail(0)),
        ),
        allow(),
    ];
    let foreign_calls = foreign_calls.map(|number| is(NUMBER, number, fail(libc::EACCES)));
    [
        is(ARCH, native, own_calls.concat()),
        foreign_calls.concat(),
        allow(),
    ]
    .concat()
}

/// Where the stopped calls arrive.
pub(super) struct Calls(OwnedFd);

pub(super) enum Verdict {
    /// The kernel makes the call, with whatever the caller's memory holds by then.
    Proceed,
    /// The call ends with this result.
    Done(Result<(), Errno>),
}

impl Calls {
    /// Holds for this thread and all that it starts. It fails below another such filter.
    pub fn stop() -> io::Result<Self> {
        let (native, foreign_calls) = ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?;
        let mut instructions = program(native, foreign_calls);
        let program = libc::sock_fprog {
            len: instructions.len() as u16,
            filter: instructions.as_mut_ptr(),
        };
        // A signal must not repeat a call that the keeper is making. Without the last flag, older
        // kernels turn on a mitigation that slows every program down.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        rustix::thread::set_no_new_privs(true)?;
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the kernel copies the program, which outlives the call.
        match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else owns it.
            listener => Ok(Self(unsafe { OwnedFd::from_raw_fd(listener as i32) })),
        }
    }

    /// Waits for the next one. `None` once no process has the filter.
    pub fn next(&self) -> Option<seccomp_notif> {
        loop {
            // SAFETY: it holds only numbers, and the kernel wants them to be zero.
            let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
            if self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) {
                return Some(call);
            }
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            let _ = poll(&mut watched, Some(&Timespec::default()));
            if watched[0].revents().contains(PollFlags::HUP) {
                return None;
            }
        }
    }

    /// Whether the caller still waits, so that its id has not gone to another process.
    pub fn is_waiting(&self, call: &seccomp_notif) -> bool {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })
    }

    pub fn answer(&self, call: &seccomp_notif, verdict: Verdict) {
        let (error, flags) = match verdict {
            Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Verdict::Done(result) => (result.err().map_or(0, |it| -it.raw_os_error()), 0),
        };
        let (id, val) = (call.id, 0);
        let mut answer = libc::seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // It fails only if the caller has been killed.
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }

    fn control<T>(&self, request: libc::Ioctl, value: &mut T) -> bool {
        // SAFETY: each caller passes the type that its request reads or fills.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(value)) == 0 }
    }
}
