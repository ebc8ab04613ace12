//! A scripted model on loopback, for the real agent CLIs. It speaks Anthropic's Messages API
//! (Claude Code), OpenAI's chat completions (OpenCode) and responses (Codex), and Gemini's API.
//!
//! ```ignore
//! let model = Model::start();
//! model.on("AUTH_COMPLETE", [Step::shell("git commit …"), Step::promise("auth")]);
//! sb.use_cli(Cli::Claude, &model);
//! ```

mod anthropic;
mod gemini;
mod openai;
mod request;
mod step;

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::http::{self, Response};
pub use request::{Api, Request};
pub use step::Step;

/// Only the request with which `launch` tests a login holds this.
const PROBE: &str = "This is a test of the connection";

pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    script: Mutex<Script>,
    closed: AtomicBool,
}

#[derive(Default)]
struct Script {
    routes: Vec<Route>,
    log: Vec<Request>,
    probes: Vec<Request>,
}

struct Route {
    name: String,
    matches: Box<dyn Fn(&Request) -> bool + Send>,
    steps: VecDeque<Step>,
}

impl Model {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1")
    }

    /// Any other address than loopback must be in a network that the test has made.
    pub fn start_at(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let model = Self {
            address: listener.local_addr().unwrap(),
            shared: Arc::default(),
        };
        let shared = model.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if shared.closed.load(Ordering::SeqCst) {
                    break;
                }
                let shared = shared.clone();
                // An error means that the client went away, which tests cause on purpose.
                thread::spawn(move || shared.serve(stream));
            }
        });
        model
    }

    /// Answers the requests whose prompts hold `marker` with these steps, one a request.
    ///
    /// The first route that matches and has steps left answers, so a restarted agent carries on
    /// where the script stopped. `""` matches every request. A worker's own promise, such as
    /// `AUTH_COMPLETE`, is a marker that no other worker's prompt holds.
    pub fn on(&self, marker: &str, steps: impl IntoIterator<Item = Step>) -> &Self {
        let wanted = marker.to_owned();
        self.when(
            marker,
            move |request| request.prompts().contains(&wanted),
            steps,
        )
    }

    /// Like `on`, for any condition. `name` stands for the marker in the log.
    pub fn when(
        &self,
        name: &str,
        matches: impl Fn(&Request) -> bool + Send + 'static,
        steps: impl IntoIterator<Item = Step>,
    ) -> &Self {
        let steps = steps.into_iter().collect();
        let route = Route {
            name: name.into(),
            matches: Box::new(matches),
            steps,
        };
        self.shared.script.lock().unwrap().routes.push(route);
        self
    }

    /// Answers those probes of `launch` that match. No other route sees a probe, and one without
    /// a step is answered well.
    pub fn on_probe(
        &self,
        matches: impl Fn(&Request) -> bool + Send + 'static,
        steps: impl IntoIterator<Item = Step>,
    ) -> &Self {
        let is_it = move |request: &Request| request.prompts().contains(PROBE) && matches(request);
        self.when(PROBE, is_it, steps)
    }

    pub fn probes(&self) -> Vec<Request> {
        self.shared.script.lock().unwrap().probes.clone()
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, but for the CLIs' own errands (titles, summaries) and probes.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.script.lock().unwrap().log.clone()
    }

    /// The requests that the steps under `marker` answered.
    pub fn requests_for(&self, marker: &str) -> Vec<Request> {
        let mut requests = self.requests();
        requests.retain(|request| request.marker.as_deref() == Some(marker));
        requests
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        // Wakes the listener, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
        if thread::panicking() {
            for request in self.requests() {
                eprintln!(
                    "===== request for {:?}\n{:.1500}",
                    request.marker,
                    request.latest()
                );
            }
        }
    }
}

impl Shared {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let incoming = http::read(&stream)?;
        if incoming.path == "/v1/messages/count_tokens" {
            return Response::json(200, &json!({ "input_tokens": 100 })).send(&mut stream);
        }
        if incoming.path.ends_with(":countTokens") {
            return Response::json(200, &json!({ "totalTokens": 100 })).send(&mut stream);
        }
        let Some(request) = Request::parse(incoming) else {
            return Response::json(404, &json!({ "error": "no such route" })).send(&mut stream);
        };
        let step = self.script.lock().unwrap().next_step(&request);
        match step.answer(&request) {
            Some(response) => response.send(&mut stream),
            // Silence, until the client hangs up.
            None => io::copy(&mut stream, &mut io::sink()).map(drop),
        }
    }
}

impl Script {
    fn next_step(&mut self, request: &Request) -> Step {
        let mut routes = self
            .routes
            .iter_mut()
            .filter(|route| (route.matches)(request));
        if request.prompts().contains(PROBE) {
            self.probes.push(request.clone());
            let step = routes.filter(|it| it.name == PROBE).find_map(Route::take);
            return step.unwrap_or_else(|| Step::say("ok"));
        }
        if request.is_errand() {
            // A summary replaces the conversation, so it has to carry the markers on.
            let markers: Vec<_> = routes.map(|route| route.name.as_str()).collect();
            return Step::say(&format!(
                "<summary>Scripted. {}</summary>",
                markers.join(" ")
            ));
        }
        let taken = routes.find_map(|route| Some((route.name.clone(), route.take()?)));
        let (marker, step) = taken.unzip();
        self.log.push(Request {
            marker,
            ..request.clone()
        });
        step.unwrap_or_else(|| Step::say("The script has no step for this request."))
    }
}

impl Route {
    fn take(&mut self) -> Option<Step> {
        let step = self.steps.front_mut()?;
        step.times -= 1;
        if step.times == 0 {
            self.steps.pop_front()
        } else {
            Some(step.clone())
        }
    }
}
