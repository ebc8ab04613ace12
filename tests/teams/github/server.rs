//! The socket, the token, the rate limit, and the faults that a test orders.

use std::collections::VecDeque;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use jiff::Timestamp;

use super::api::{self, error};
use super::checks::{self, DOWNLOADS};
use super::state::State;
use super::{GitHub, TOKEN};
use crate::support::DEADLINE;
use crate::support::http::{self, Incoming, Response};

const LIMIT: usize = 5000;

pub struct Server {
    socket: PathBuf,
    door: Arc<Mutex<Door>>,
}

/// Every request passes this before it reaches the API.
#[derive(Default)]
struct Door {
    log: Vec<String>,
    limited_until: i64,
    failures: VecDeque<u16>,
    traps: Vec<Trap>,
    closed: bool,
}

struct Trap {
    method: String,
    path_part: String,
    arrived: Sender<()>,
    released: Receiver<()>,
}

/// Withholds one answer until it is dropped.
#[must_use]
pub struct Hold {
    arrived: Receiver<()>,
    _release: Sender<()>,
}

impl Hold {
    /// Waits until the request has been carried out.
    #[track_caller]
    pub fn wait(&self) {
        self.arrived
            .recv_timeout(DEADLINE)
            .expect("the held request should arrive");
    }
}

impl GitHub {
    /// Refuses every request for at least this long. Zero lifts the limit.
    pub fn rate_limit(&self, seconds: i64) {
        let until = Timestamp::now().as_second() + seconds + seconds.signum();
        self.server.door.lock().unwrap().limited_until = until;
    }

    /// Answers the next requests with this status, and does not carry them out.
    pub fn fail_next(&self, count: usize, status: u16) {
        self.server
            .door
            .lock()
            .unwrap()
            .failures
            .extend(vec![status; count]);
    }

    /// Carries out the next such request, but withholds its answer.
    pub fn hold_next(&self, method: &str, path_part: &str) -> Hold {
        let ((tell, arrived), (_release, released)) = (mpsc::channel(), mpsc::channel());
        self.server.door.lock().unwrap().traps.push(Trap {
            method: method.into(),
            path_part: path_part.into(),
            arrived: tell,
            released,
        });
        Hold { arrived, _release }
    }

    /// Gives every request so far, in the form `GET /repos/team/app/pulls?page=2`.
    pub fn requests(&self) -> Vec<String> {
        self.server.door.lock().unwrap().log.clone()
    }
}

impl Server {
    pub fn start(socket: PathBuf, state: Arc<Mutex<State>>) -> Self {
        let listener = UnixListener::bind(&socket).unwrap();
        let server = Self {
            socket,
            door: Arc::default(),
        };
        let door = server.door.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if door.lock().unwrap().closed {
                    break;
                }
                let (door, state) = (door.clone(), state.clone());
                // An error means that the client went away, which tests cause on purpose.
                thread::spawn(move || serve(stream, &door, &state));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut door = self.door.lock().unwrap();
        door.closed = true;
        // This wakes the listener, so that it sees the flag.
        let _ = UnixStream::connect(&self.socket);
        if thread::panicking() {
            let last = &door.log[door.log.len().saturating_sub(40)..];
            eprintln!("===== the last requests to GitHub\n{}", last.join("\n"));
        }
    }
}

fn serve(mut stream: UnixStream, door: &Mutex<Door>, state: &Mutex<State>) -> io::Result<()> {
    let request = http::read(&stream)?;
    if request.method.is_empty() {
        return Ok(());
    }
    let trap = door.lock().unwrap().note(&request);
    let response = match request.path.strip_prefix(DOWNLOADS) {
        // Logs come from a file store, which knows no token and no rate limit.
        Some(id) => checks::download(&state.lock().unwrap(), id),
        None => {
            let (refusal, limits) = door.lock().unwrap().admit(&request);
            let mut response =
                refusal.unwrap_or_else(|| api::answer(&mut state.lock().unwrap(), &request));
            response.headers.extend(limits);
            response
        }
    };
    if let Some(trap) = trap {
        let _ = trap.arrived.send(());
        let _ = trap.released.recv();
    }
    response.send(&mut stream)
}

impl Door {
    fn note(&mut self, request: &Incoming) -> Option<Trap> {
        let line = format!("{} {}?{}", request.method, request.path, request.query);
        self.log.push(line.trim_end_matches('?').into());
        let fits = |trap: &Trap| trap.method == request.method && line.contains(&trap.path_part);
        let index = self.traps.iter().position(fits)?;
        Some(self.traps.remove(index))
    }

    /// Gives the refusal, if there is one, and the headers about the rate limit.
    fn admit(&mut self, request: &Incoming) -> (Option<Response>, [(String, String); 5]) {
        let now = Timestamp::now().as_second();
        let is_limited = now < self.limited_until;
        let credentials = request.headers.get("authorization");
        let refusal = match credentials.and_then(|it| it.split(' ').nth(1)) {
            None => Some(error(401, "Requires authentication")),
            Some(token) if token != TOKEN => Some(error(401, "Bad credentials")),
            _ if is_limited => Some(error(403, "API rate limit exceeded for user ID 1.")),
            _ => self
                .failures
                .pop_front()
                .map(|status| error(status, "Server Error")),
        };
        let (used, reset) = if is_limited {
            (LIMIT, self.limited_until)
        } else {
            (self.log.len() % LIMIT, now + 3600)
        };
        let resource = if request.path == "/graphql" {
            "graphql"
        } else {
            "core"
        };
        let limits = [
            ("limit", LIMIT.to_string()),
            ("remaining", (LIMIT - used).to_string()),
            ("used", used.to_string()),
            ("reset", reset.to_string()),
            ("resource", resource.into()),
        ];
        (
            refusal,
            limits.map(|(name, value)| (format!("x-ratelimit-{name}"), value)),
        )
    }
}
