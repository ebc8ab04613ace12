//! A stand-in for GitHub, for the real `gh api`, with real bare repositories behind it.
//!
//! It follows GitHub's published API description, and sends only the fields that matter here.
//! It has not been compared with GitHub itself.

mod api;
mod checks;
mod controls;
mod issues;
mod pulls;
mod repository;
mod server;
mod state;

use std::sync::{Arc, Mutex, MutexGuard};

use crate::support::Sandbox;
pub use repository::Merge;
use repository::Repository;
use server::Server;
pub use state::Pull;
use state::State;

/// This is the one host to which `gh` speaks plain HTTP.
pub const HOST: &str = "github.localhost";
pub const TOKEN: &str = "token-of-the-stand-in";
const OWNER: &str = "team";
const ME: &str = "me";
const MAIN: &str = "main";

const PROTECT_MAIN: &str = r#"
grep -q ' refs/heads/main$' || exit 0
echo 'error: GH006: Protected branch update failed for refs/heads/main.' >&2
echo 'error: Changes must be made through a pull request.' >&2
exit 1"#;

const REFUSE_ALL: &str = "echo 'Permission to team/app.git denied to me.' >&2; exit 1";

pub struct GitHub {
    state: Arc<Mutex<State>>,
    server: Server,
}

impl GitHub {
    /// Makes `team/app` from the sandbox's `main`, as its `origin`, and points `gh` at it.
    pub fn start(sb: &Sandbox) -> Self {
        let folder = sb.root().join("github");
        let rewrite = format!("url.{}/.insteadOf", folder.display());
        sb.git(&["config", "--global", &rewrite, &format!("http://{HOST}/")]);
        let team = Repository::create(&folder, OWNER);
        sb.git(&["remote", "add", "origin", &team.url()]);
        sb.git(&["push", "-qu", "origin", MAIN]);
        sb.write_script(team.hook(), PROTECT_MAIN);

        let socket = sb.tmp().join("github");
        let config = format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display());
        sb.write(sb.home().join(".config/gh/config.yml"), config);
        sb.set_env("GH_TOKEN", TOKEN);
        sb.set_env("GH_NO_UPDATE_NOTIFIER", "1");

        let state = Arc::new(Mutex::new(State::new(team)));
        let server = Server::start(socket, state.clone());
        Self { state, server }
    }

    /// Makes `me/app` the `origin`, and `team/app` an `upstream` that `me` can only read.
    pub fn use_a_fork(&self, sb: &Sandbox) {
        let mut state = self.state();
        let fork = Repository::create(&sb.root().join("github"), ME);
        fork.fetch(&state.team.dir, MAIN, &format!("refs/heads/{MAIN}"));
        sb.git(&["remote", "set-url", "origin", &fork.url()]);
        sb.git(&["remote", "add", "-f", "upstream", &state.team.url()]);
        sb.write_script(state.team.hook(), REFUSE_ALL);
        state.roles.insert(ME.into(), None);
        state.fork = Some(fork);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        state.notice_pushes();
        state
    }
}
