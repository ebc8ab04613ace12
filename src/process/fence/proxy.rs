//! The HTTP proxy of one fenced job. It lets hosts through by name, and reads no tunnel's content.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use http::Uri;

use super::hosts::on_loopback;
use super::{Network, Refusal, Refusals, Upstream};
use crate::process::Env;

const LONGEST_HEAD: u64 = 64 << 10;
const MOST_HEADERS: usize = 200;

/// For each address of a host, so that one which does not answer gives way to the next.
const CONNECT_TIME: Duration = Duration::from_secs(10);

const LOOPBACK: &str = "localhost,127.0.0.1,::1";

/// Tools whose own settings may name a proxy have variables that come before those.
const VARIABLES: [&str; 10] = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

pub struct Proxy {
    pub network: Network,
    pub upstream: Upstream,
    pub refusals: Option<Refusals>,
    /// Tells whether the client at an address is the agent itself.
    pub is_agent: Box<dyn Fn(SocketAddr) -> bool + Send + Sync>,
}

struct Request {
    host: String,
    port: u16,
    /// `None` for a tunnel.
    plain: Option<Plain>,
}

struct Plain {
    method: String,
    url: Uri,
    /// Whole lines, less those that are meant for this proxy.
    headers: Vec<u8>,
    /// `None` if the body comes in chunks.
    length: Option<u64>,
}

/// Listens on a free port, and points the tools that run with `env` to it.
pub fn listen(env: &mut Env) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let is_replaced = |name: &str| VARIABLES.iter().any(|it| it.eq_ignore_ascii_case(name));
    env.remove_where(|name| is_replaced(name) || name.eq_ignore_ascii_case("all_proxy"));
    for name in VARIABLES {
        env.set(name, format!("http://{address}"));
    }
    for name in ["no_proxy", "NO_PROXY"] {
        env.set(name, LOOPBACK);
    }
    // Java ignores those variables, and Maven heeds these properties only when it is told to.
    let (host, port) = (address.ip(), address.port());
    let java =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port}"));
    let maven = "-Daether.connector.http.useSystemProperties=true \
        -Daether.transport.apache.useSystemProperties=true";
    for (name, own) in [("GRADLE_OPTS", ""), ("MAVEN_OPTS", maven)] {
        let users = env.get(name).unwrap_or_default();
        env.set(name, format!("{users} {} {own}", java.join(" ")).trim());
    }
    Ok(listener)
}

impl Proxy {
    /// Serves for as long as this process lives.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        let proxy = Arc::new(self);
        let accept = move || {
            for client in listener.incoming() {
                let Ok(client) = client else {
                    // There are too many open files, until some connection ends.
                    thread::sleep(Duration::from_millis(20));
                    continue;
                };
                let proxy = proxy.clone();
                // A client that cannot be served is hung up on.
                let _ = thread::Builder::new().spawn(move || proxy.answer(&client));
            }
        };
        thread::Builder::new().spawn(accept).map(drop)
    }

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut from_client = BufReader::new(client);
        let Some(Request { host, port, plain }) = read_request(&mut from_client) else {
            return refuse(
                client,
                "400 Bad Request",
                "This is the proxy of swarm's fence.",
            );
        };
        let local = on_loopback(&host);
        let is_listed = match local {
            Some(_) => !self.upstream.is_on_loopback_at(port),
            None => self.network.lists(&host),
        };
        let is_agent = || client.peer_addr().is_ok_and(&self.is_agent);
        if !is_listed && !is_agent() {
            if let (Some(refusals), Ok(host)) = (&self.refusals, host.parse()) {
                refusals.add(Refusal::Host(host));
            }
            let why = format!(
                "swarm's fence refused {host}, on purpose. Do not work around it. Only the user \
                 can allow it, by adding it to `network` in .swarm/config.yaml."
            );
            return refuse(client, "403 Refused On Purpose By The Swarm Fence", &why);
        }

        let via = (self.upstream.server_for(&host, plain.is_none())).filter(|_| local.is_none());
        // What follows a body could be a request to another host, which that proxy would serve.
        let room = match plain.as_ref().filter(|_| via.is_some()).map(|it| it.length) {
            Some(Some(length)) => length,
            Some(None) if !is_agent() => {
                return refuse(client, "411 Length Required", "Send the body's length.");
            }
            _ => u64::MAX,
        };
        let connected = match (via, local) {
            (Some(via), _) => connect((&*via.host, via.port)),
            (None, Some(address)) => connect((address, port)),
            (None, None) => connect((host.trim_matches(['[', ']']), port)),
        };
        let mut server = match connected {
            Ok(server) => server,
            Err(error) => {
                let name = via.map_or(&host, |via| &via.host);
                let why = format!("Cannot reach {name}: {error}");
                return refuse(client, "502 Bad Gateway", &why);
            }
        };
        let login = via.map_or("", |via| &via.authorization);
        match (plain, via) {
            (None, None) => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
            // Its answer goes to the client as it is.
            (None, Some(_)) => {
                let place = format!("{host}:{port}");
                let head = format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n");
                server.write_all(head.as_bytes())?;
            }
            (Some(plain), _) => server.write_all(&plain.head(via.is_some(), login))?,
        }
        relay(client, from_client, &server, room)
    }
}

impl Plain {
    fn head(&self, is_for_a_proxy: bool, login: &str) -> Vec<u8> {
        let target = match is_for_a_proxy {
            true => self.url.to_string(),
            false => (self.url.path_and_query()).map_or("/".into(), ToString::to_string),
        };
        // Each request has a connection of its own, since the next may be for another host.
        let (method, close) = (&self.method, "Connection: close");
        let start = format!("{method} {target} HTTP/1.1\r\n{login}{close}\r\n");
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}

fn read_request(client: &mut impl BufRead) -> Option<Request> {
    let (mut head, mut client) = (Vec::new(), client.take(LONGEST_HEAD));
    while client.read_until(b'\n', &mut head).ok()? > 2 {}
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).ok().filter(|it| it.is_complete())?;
    let (method, url) = (request.method?, request.path?.parse::<Uri>().ok()?);
    let (host, port) = (url.host()?.to_owned(), url.port_u16());
    if method == "CONNECT" {
        let (port, plain) = (port?, None);
        return Some(Request { host, port, plain });
    }
    if url.scheme_str() != Some("http") {
        return None;
    }
    let (mut kept, mut length) = (Vec::new(), Some(0));
    for header in request.headers {
        match &*header.name.to_ascii_lowercase() {
            // A WebSocket keeps its connection, and makes no second request.
            "connection" if header.value.eq_ignore_ascii_case(b"upgrade") => {}
            "connection" | "keep-alive" | "proxy-connection" | "proxy-authorization" => continue,
            "transfer-encoding" => length = None,
            "content-length" => {
                length = length.and(Some(str::from_utf8(header.value).ok()?.parse().ok()?));
            }
            _ => {}
        }
        kept.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
    }
    let plain = Some(Plain {
        method: method.into(),
        url,
        headers: kept,
        length,
    });
    let port = port.unwrap_or(80);
    Some(Request { host, port, plain })
}

fn connect(place: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::HostUnreachable.into());
    for address in place.to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIME));
    }
    result
}

fn refuse(mut client: &TcpStream, status: &str, why: &str) -> io::Result<()> {
    let length = why.len() + 1;
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}");
    client.write_all(format!("{head}\r\nContent-Type: text/plain\r\n\r\n{why}\n").as_bytes())?;
    // A socket that is closed with unread data is reset, and the client may lose the answer.
    client.shutdown(Shutdown::Write)?;
    io::copy(&mut client, &mut io::sink()).map(drop)
}

/// Passes on all that the server sends, and up to `room` bytes from the client.
fn relay(
    client: &TcpStream,
    mut from_client: BufReader<&TcpStream>,
    server: &TcpStream,
    room: u64,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            let _ = io::copy(&mut from_client.by_ref().take(room), &mut { server });
            let _ = io::copy(&mut from_client, &mut io::sink());
            server.shutdown(Shutdown::Write)
        })?;
        let _ = io::copy(&mut { server }, &mut { client });
        client.shutdown(Shutdown::Write)
    })
}
