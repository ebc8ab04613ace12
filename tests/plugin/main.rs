//! The plugin, installing, QA, and the commands that finish a mission.

mod browser;
mod commit;
mod fork;
mod hook;
mod install;
mod qa;
mod run;
mod slash;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};

use support::{Cli, Model, Running, SWARM, Sandbox, Task};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// An app that says what `auth` wrote, and leaves its process id for the test.
const SERVER: &str = r#"
const fs = require("fs");
fs.appendFileSync(process.env.NOTES + "/app.note", process.pid + "\n");
require("http")
  .createServer((_, response) => response.end(fs.readFileSync("auth/work.txt")))
  .listen(process.env.SWARM_PORT, "127.0.0.1");
"#;

impl Sandbox {
    fn staged(tasks: impl IntoIterator<Item = Task>) -> Self {
        let sb = Self::new();
        sb.plan(tasks);
        sb.run_to_end();
        sb
    }

    fn serve_app(&self) {
        self.write(self.notes().join("server.cjs"), SERVER);
        self.config("check: sh test.sh\nserve: node $NOTES/server.cjs\nteardown: echo $SWARM_TASK >>$NOTES/teardown.note");
    }

    /// The files that make the plugin, without the build's output beside them.
    fn copy_of_plugin(&self) -> PathBuf {
        let copy = self.at(self.root().join("the plugin"));
        let parts = [".claude-plugin", "agents", "commands", "hooks", "skills"];
        let parts = parts.map(|part| Path::new(REPOSITORY).join(part));
        copy.command("cp").arg("-R").args(parts).arg(".").run().ok();
        copy.dir
    }

    /// The real `claude`, with a scripted model and swarm on its PATH.
    fn with_claude(&self) -> Model {
        let model = Model::start();
        self.use_cli(Cli::Claude, &model);
        self.link_program("swarm", SWARM);
        model
    }

    fn interrupt(&self, command: &Running) {
        self.sh(&format!("kill -INT {}", command.pid()));
    }

    fn has_previews(&self) -> bool {
        let worktrees = self.git(&["worktree", "list"]);
        worktrees.contains("/_qa") || worktrees.contains("/_try")
    }
}
