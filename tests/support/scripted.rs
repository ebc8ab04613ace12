//! The scripted `command` agent: a shell snippet per task and run, written with the verbs of
//! verbs.sh. A task with no script runs `finish`.

use serde_json::{Value, json};

use super::command::read_lossy;
use super::{Sandbox, poll};

impl Sandbox {
    pub(super) fn install_scripted_agent(&self) {
        self.write(self.notes().join("agent.sh"), include_str!("agent.sh"));
        self.write(self.notes().join("verbs.sh"), include_str!("verbs.sh"));
    }

    pub fn scripted_agent_command(&self) -> [String; 2] {
        [
            "/bin/sh".into(),
            self.notes().join("agent.sh").display().to_string(),
        ]
    }

    /// The agent's nth run for `slug` runs the nth snippet, and the last one repeats.
    ///
    /// Runs are counted, not turns, so a run that crashed or was rate-limited counts too.
    pub fn agent(&self, slug: &str, snippets: &[&str]) {
        let script = |run: &str| self.notes().join(format!("{slug}.script.{run}"));
        for (index, snippet) in snippets.iter().enumerate() {
            self.write(script(&(index + 1).to_string()), snippet);
        }
        self.write(script("last"), snippets.last().unwrap());
    }

    /// Commits a test.sh that may use the verbs.
    pub fn commit_check(&self, body: &str) {
        self.write_script("test.sh", &format!("set -e\n. \"$NOTES/verbs.sh\"\n{body}"));
        self.git(&["add", "test.sh"]);
        self.commit(&[]);
    }

    /// How often the agent has been started for `slug`.
    pub fn runs(&self, slug: &str) -> usize {
        self.turns(slug).len()
    }

    /// The `SWARM_TURN` of each run.
    pub fn turns(&self, slug: &str) -> Vec<u32> {
        self.noted(&format!("{slug}.turns"))
            .iter()
            .map(|turn| turn.parse().unwrap())
            .collect()
    }

    /// What the agent read on stdin in its nth run, from 1.
    #[track_caller]
    pub fn prompt(&self, slug: &str, run: usize) -> String {
        self.read(self.notes().join(format!("{slug}.prompt.{run}")))
    }

    /// The lines that `note NAME TEXT` has added so far.
    pub fn noted(&self, name: &str) -> Vec<String> {
        let text = read_lossy(&self.notes().join(format!("{name}.note")));
        text.lines().map(String::from).collect()
    }

    /// Waits for the first line of a note.
    #[track_caller]
    pub fn note(&self, name: &str) -> String {
        poll(&format!("there is a note {name}"), || {
            self.noted(name).into_iter().next()
        })
    }

    /// The process ids under a note's name, once there is one.
    #[track_caller]
    pub fn noted_pids(&self, name: &str) -> Vec<u32> {
        self.note(name);
        self.noted(name)
            .iter()
            .map(|pid| pid.parse().unwrap())
            .collect()
    }

    /// Waits until a script stands at `hold NAME`, and gives its process id.
    #[track_caller]
    pub fn until_held(&self, name: &str) -> u32 {
        self.noted_pids(&format!("{name}.held"))[0]
    }

    /// Lets every `hold NAME` go on, now and later.
    pub fn release(&self, name: &str) {
        self.write(self.notes().join(format!("{name}.released")), "");
    }
}

/// A snippet that replies with `value`.
pub fn reply(value: Value) -> String {
    let text = value.to_string();
    format!("printf '%s\\n' {}", shlex::try_quote(&text).unwrap())
}

/// A snippet in which QA gives these results, for the criteria from 1 on.
pub fn qa_results(results: &[&str]) -> String {
    let row = |(id, result)| json!({ "id": id, "result": result, "evidence": format!("saw {id}") });
    let rows: Vec<_> = (1..).zip(results).map(row).collect();
    reply(json!({ "results": rows }))
}
