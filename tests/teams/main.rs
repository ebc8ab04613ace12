//! Work in a team: several missions, and issues in and pull requests out against a stand-in for GitHub.

#[path = "../support/mod.rs"]
mod support;

mod dropping;
mod feedback;
mod github;
mod issues;
mod missions;
mod pull_requests;
mod stand_in;

use github::{GitHub, Pull};
use serde_json::Value;
use support::*;

/// A repository on the stand-in, with a plan of `tasks`.
fn on_github(tasks: impl IntoIterator<Item = Task>) -> (Sandbox, GitHub) {
    let sb = Sandbox::new();
    let hub = GitHub::start(&sb);
    hub.user("ann", "write");
    sb.plan(tasks);
    (sb, hub)
}

impl Sandbox {
    /// Runs `swarm` with these words, which must succeed.
    #[track_caller]
    fn does(&self, words: &str) -> Output {
        self.swarm(&Vec::from_iter(words.split(' '))).ok()
    }

    /// Launches with `flags`, and waits. All must go well.
    #[track_caller]
    fn night(&self, flags: &str) -> Output {
        self.does(format!("launch {flags}").trim());
        self.wait().ok()
    }

    /// What `status --json` says of the pull request of the task at this place in the plan.
    fn pull_status(&self, place: usize) -> Value {
        self.does("status --json").json()["tasks"][place]["pull_request"].take()
    }
}

impl GitHub {
    #[track_caller]
    fn of(&self, slug: &str) -> Pull {
        self.pull_of(&format!("swarm/{slug}-")).unwrap()
    }

    /// The files that a pull request changes against its base.
    fn changes(&self, slug: &str) -> String {
        let pull = self.of(slug);
        let range = format!("{}...{}", pull.base, pull.head_sha);
        self.git(&["diff", "--name-only", &range])
            .replace('\n', " ")
    }
}
