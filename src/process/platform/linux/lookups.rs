//! Answers the name lookups of a job that may make none, to learn which hosts it wanted.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::thread;

use crate::process::fence::{Host, Refusal, Refusals};

pub(super) const PORT: u16 = 53;

/// systemd's resolver takes questions here too. Without it, programs ask by DNS.
pub(super) const RESOLVER_SOCKETS: &str = "/run/systemd/resolve";

const HEADER_BYTES: usize = 12;
const IS_ANSWER: u8 = 0x80;
const REFUSED: u8 = 5;

pub(super) fn is_name_server(address: IpAddr) -> bool {
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let servers = settings.lines().filter_map(|line| {
        let server = line.strip_prefix("nameserver")?.split('%').next()?;
        server.trim().parse::<IpAddr>().ok()
    });
    let servers = Vec::from_iter(servers);
    servers.contains(&address) || servers.is_empty() && address == Ipv4Addr::LOCALHOST
}

/// Refuses each question that arrives at the address that it returns.
pub(super) fn refuse_all(refusals: Option<Refusals>) -> io::Result<SocketAddr> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = socket.local_addr()?;
    thread::Builder::new().spawn(move || {
        let mut message = [0; 1500];
        while let Ok((length, client)) = socket.recv_from(&mut message) {
            if let Some((refusals, host)) = refusals.as_ref().zip(asked_for(&message[..length])) {
                refusals.add(Refusal::Host(host));
            }
            (message[2], message[3]) = (message[2] | IS_ANSWER, REFUSED);
            let _ = socket.send_to(&message[..length], client);
        }
    })?;
    Ok(address)
}

/// The name in a question is a row of labels, each after its length.
fn asked_for(message: &[u8]) -> Option<Host> {
    let (mut rest, mut labels) = (message.get(HEADER_BYTES..)?, Vec::new());
    while let Some((length @ 1.., after)) = rest.split_first() {
        let (label, after) = after.split_at_checked(usize::from(*length))?;
        labels.push(str::from_utf8(label).ok()?);
        rest = after;
    }
    // Such a question is for the name of an address.
    (labels.last() != Some(&"arpa")).then(|| labels.join(".").parse().ok())?
}
