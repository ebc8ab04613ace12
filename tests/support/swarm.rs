//! Sets up a mission and drives the real `swarm` binary.

use serde_json::{Value, json};

use super::{Output, Running, Sandbox, State, Status, Task, TaskStatus, poll};

/// The binary under test. It is not on the sandbox's PATH unless a test links it there.
pub const SWARM: &str = env!("CARGO_BIN_EXE_swarm");
pub const MISSION: &str = "Build the test project";

impl Sandbox {
    /// Writes `.swarm/config.yaml`, uncommitted. It adds the agent `scripted`, and chooses it
    /// unless `yaml` names another.
    #[track_caller]
    pub fn config(&self, yaml: &str) {
        let mut config = json!({});
        if !yaml.is_empty() {
            config = serde_saphyr::from_str(yaml).unwrap();
        }
        config["agents"]["scripted"] = json!({ "command": self.scripted_agent_command() });
        if config["agent"].is_null() {
            config["agent"] = "scripted".into();
        }
        self.write_yaml(".swarm/config.yaml", &config);
    }

    /// Chooses the agent in the personal config, so that the project's is the one `init` writes.
    pub fn use_agent(&self, command: &[String]) {
        let config = json!({
            "agent": "scripted",
            "agents": { "scripted": { "command": command } },
            "limits": { "free_disk": "1MB", "turns": 3 },
        });
        self.write(
            self.home().join(".config/swarm/config.yaml"),
            config.to_string(),
        );
    }

    /// Writes `.swarm/plan.yaml`, uncommitted, and a config that checks with test.sh if there is none.
    pub fn plan(&self, tasks: impl IntoIterator<Item = Task>) {
        self.plan_with(json!({ "mission": MISSION }), tasks);
    }

    /// Like `plan`, with the keys above `tasks` given.
    pub fn plan_with(&self, mut plan: Value, tasks: impl IntoIterator<Item = Task>) {
        plan["tasks"] = tasks.into_iter().map(|task| task.0).collect();
        self.write_yaml(".swarm/plan.yaml", &plan);
        if !self.exists(".swarm/config.yaml") {
            self.config("check: sh test.sh");
        }
    }

    /// JSON is YAML, and leaves no doubt about quoting.
    fn write_yaml(&self, path: &str, value: &Value) {
        self.write(path, format!("{value:#}\n"));
    }

    #[track_caller]
    pub fn swarm(&self, args: &[&str]) -> Output {
        self.spawn_swarm(args).wait()
    }

    #[track_caller]
    pub fn spawn_swarm(&self, args: &[&str]) -> Running {
        self.command(SWARM).args(args).spawn()
    }

    /// `swarm launch`, which must succeed.
    #[track_caller]
    pub fn launch(&self) -> Output {
        self.swarm(&["launch"]).ok()
    }

    /// `swarm wait`, however it ends.
    #[track_caller]
    pub fn wait(&self) -> Output {
        self.swarm(&["wait"])
    }

    /// `swarm merge --yes`, which must succeed.
    #[track_caller]
    pub fn merge(&self) -> Output {
        self.swarm(&["merge", "--yes"]).ok()
    }

    /// Launches and waits. Every task must end up staged.
    #[track_caller]
    pub fn run_to_end(&self) {
        self.launch();
        self.wait().ok();
    }

    /// Launches and waits. Some task must fall short.
    #[track_caller]
    pub fn run_to_failure(&self) {
        self.launch();
        self.wait().exits(1);
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        serde_json::from_value(self.swarm(&["status", "--json"]).ok().json()).unwrap()
    }

    #[track_caller]
    pub fn task(&self, slug: &str) -> TaskStatus {
        self.status().task(slug).clone()
    }

    #[track_caller]
    pub fn until_state(&self, slug: &str, state: State) -> TaskStatus {
        let what = format!("{slug} is {state:?}");
        poll(&what, || {
            Some(self.task(slug)).filter(|task| task.state == state)
        })
    }

    #[track_caller]
    pub fn until_staged(&self, slug: &str) -> TaskStatus {
        poll(&format!("{slug} is staged"), || {
            Some(self.task(slug)).filter(|task| task.staged)
        })
    }

    /// The sandbox, seen from a task's worktree.
    #[track_caller]
    pub fn worktree(&self, slug: &str) -> Sandbox {
        let dir = self.task(slug).worktree.expect("the task has a worktree");
        assert!(dir.is_dir(), "{} is missing", dir.display());
        self.at(dir)
    }
}
