//! The config.yaml that `swarm init` writes.

use textwrap::{Options, WordSplitter};

use super::Detected;
use crate::plan::Lines;

const FINISHING: &str = "\
rescue: true        # a stuck task gets a fresh attempt, and then a new plan
# escalate: { agent: claude, model: opus }   # who makes that attempt
qa: true            # QA and rounds of fixes before the mission ends
# secrets: [STRIPE_TEST_KEY]   # secret variables that agents and checks get; all others are withheld
# network: [docs.rs]           # hosts that they may reach, besides package registries";

const COMMON_LIMITS: &str = "\
limits:
  reserve: 20%      # of a subscription's longest window, left for you
  # parallel: 8     # workers at once
  # until: 07:00    # the time at which work stops
  # spend: 25       # US dollars for the whole mission; no cap, and no paid extra usage, unless set";

impl Detected {
    /// A commented config that holds only what this project needs.
    pub fn config_yaml(&self) -> String {
        let mut lines = Lines::default();
        lines.comment("How swarm works on this project. Every key is optional. Commit this file.");
        let width = Options::new(96)
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        for note in &self.notes {
            lines.line("");
            lines.comment(&textwrap::fill(note, &width));
        }
        let about = "Must pass on the base, for every task and for every merge.";
        lines.paragraph(about, |body| match &self.check {
            Some(check) => body.text("check", check),
            None => body.comment(
                "No tests were found. Work that no check covers is labelled unverified.\n\
                 check: make test",
            ),
        });
        let about = "Runs in each new worktree.";
        lines.paragraph(about, |body| body.optional("setup", &self.setup));
        let about = "Runs when a worktree is done with.";
        lines.paragraph(about, |body| body.optional("teardown", &self.teardown));
        let about = "Starts the app for `swarm test` and `swarm try`.";
        lines.paragraph(about, |body| body.optional("serve", &self.serve));
        let mut env = Lines::default();
        for (name, value) in &self.env {
            env.text(name, value);
        }
        let about = "Set for each worktree. {{ id }} is unique to it.";
        lines.paragraph(about, |body| body.section("env", env));
        let about =
            "Ignored files to copy from your checkout into each worktree. Agents can read them.";
        lines.paragraph(about, |body| body.short_list("copy", &self.copy));
        let about = "Any task may change these. `regenerate` settles a conflict in its file.";
        lines.paragraph(about, |body| body.section("shared", self.shared_entries()));
        lines.line("");
        match &self.agent {
            Some(agent) => lines.text("agent", agent),
            None => lines.comment("agent: claude       # or opencode, or codex"),
        }
        self.agent_setting.iter().for_each(|line| lines.line(line));
        lines.line(FINISHING);
        lines.line(COMMON_LIMITS);
        lines.finish()
    }

    fn shared_entries(&self) -> Lines {
        let mut entries = Lines::default();
        for shared in &self.shared {
            let mut entry = Lines::default();
            entry.text("path", &shared.path.to_string());
            entry.optional("regenerate", &shared.regenerate);
            entries.entry(entry);
        }
        entries
    }
}
