//! Steps that many scenarios share.

use crate::support::*;

impl Sandbox {
    /// A repository whose plan holds these tasks, each owning the folder of its name.
    pub fn with_tasks(slugs: &[&str]) -> Self {
        let sb = Self::new();
        sb.tasks(slugs);
        sb
    }

    pub fn tasks(&self, slugs: &[&str]) {
        self.plan(slugs.iter().map(|slug| task(slug)));
    }

    /// Writes a config that checks with test.sh, and holds `yaml` besides.
    pub fn checked_config(&self, yaml: &str) {
        self.config(&format!("check: sh test.sh\n{yaml}"));
    }

    /// Runs the mission and merges it. Each task's `work` must end up on the checked-out branch.
    #[track_caller]
    pub fn lands_everything(&self) {
        self.run_to_end();
        self.merge();
        self.assert_all_merged();
    }

    #[track_caller]
    pub fn assert_all_merged(&self) {
        for task in self.status().tasks {
            let TaskStatus { slug, .. } = task.is(State::Merged);
            assert!(self.has_file("HEAD", &format!("{slug}/work.txt")));
        }
    }

    /// What the agent was told on its nth run, after the standing instructions.
    #[track_caller]
    pub fn feedback(&self, slug: &str, run: usize) -> String {
        let prompt = self.prompt(slug, run);
        let (_, news) = prompt.split_once("You are not done: ").expect(&prompt);
        news.into()
    }

    /// The user's branch, index, changes, stash and untracked files.
    pub fn checkout_state(&self) -> String {
        self.sh(
            "git status --porcelain=v2 --branch -uall -- . ':!.swarm'; git diff; git stash list",
        )
    }

    #[track_caller]
    pub fn until_nothing_runs(&self) {
        until("no process is left", || self.processes().is_empty());
    }
}

/// Runs `body` for each case, and names the case in the output of a test that fails.
pub fn each<T: std::fmt::Debug>(cases: impl IntoIterator<Item = T>, body: impl Fn(T)) {
    for case in cases {
        eprintln!("case: {case:?}");
        body(case);
    }
}

#[track_caller]
pub fn until_gone(pids: &[u32]) {
    until("the processes are gone", || {
        !pids.iter().copied().any(alive)
    });
}
