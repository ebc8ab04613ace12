//! Runs one version of a commit through swarm, as a mission of one task.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::prepare::{Commit, Version};
use crate::project::{Project, scratch_clone, swarm_in};
use crate::shell::git;

/// It commits the version in its first turn, and answers every objection with its promise.
const AGENT: &str = r#"set -e
cat >/dev/null
if [ "$SWARM_TURN" = 1 ]; then
  git read-tree --reset -u "$1"
  git commit --quiet --allow-empty --allow-empty-message --reuse-message "$1"
fi
echo '<promise>REPLAY_COMPLETE</promise>'
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Landed,
    Held,
    Failed,
}

pub struct Mission {
    pub outcome: Outcome,
    pub turns: u64,
    pub seconds: f64,
    /// swarm's warnings, or else its reason.
    pub why: Vec<String>,
    pub scratch: TempDir,
}

pub fn run(project: &Project, commit: &Commit, version: &Version) -> Result<Mission> {
    let scratch = tempfile::Builder::new().prefix("replay-").tempdir()?;
    let cache = project.cache.to_string_lossy();
    let repo = scratch_clone(scratch.path(), &cache, &version.id, &commit.parent)?;
    write_mission(scratch.path(), project, commit, version)?;

    let start = Instant::now();
    let swarm = |arguments: &[&str]| {
        let mut swarm = swarm_in(scratch.path(), &project.swarm);
        swarm.args(arguments).output()
    };
    let launch = swarm(&["launch", "--merge"])?;
    if launch.status.success() {
        swarm(&["wait", "--timeout", "1h"])?;
    }
    let status = swarm(&["status", "--json"])?.stdout;
    let seconds = start.elapsed().as_secs_f64();
    swarm(&["stop"])?;
    fs::write(scratch.path().join("status.json"), &status)?;

    let status: Value = serde_json::from_slice(&status).unwrap_or_default();
    let task = &status["tasks"][0];
    let warnings = task["warnings"].as_array().into_iter().flatten();
    let mut why: Vec<_> = warnings.filter_map(text).collect();
    // The branch is the witness of a landing, whatever swarm reports.
    let outcome = if git(&repo, &["rev-parse", "main"])? != commit.parent {
        Outcome::Landed
    } else if task["state"] == "done" && !why.is_empty() {
        Outcome::Held
    } else {
        let reason = text(&task["reason"]).or(text(&status["trouble"]));
        let refusal = String::from_utf8_lossy(&launch.stderr);
        why = vec![reason.unwrap_or_else(|| match launch.status.success() {
            true => format!("it ended as {}", task["state"]),
            false => refusal.into(),
        })];
        Outcome::Failed
    };
    Ok(Mission {
        outcome,
        turns: task["turns"].as_u64().unwrap_or(0),
        seconds,
        why,
        scratch,
    })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

/// Writes the agent, the config and the plan. JSON is YAML, and needs no care with quotes.
fn write_mission(
    scratch: &Path,
    project: &Project,
    commit: &Commit,
    version: &Version,
) -> Result<()> {
    let agent = scratch.join("agent.sh");
    fs::write(&agent, AGENT)?;
    let mut config = project.config.clone();
    config["agent"] = json!("scripted");
    config["agents"] = json!({ "scripted": { "command": ["sh", agent, version.id] } });
    config["reviewer"] = json!(false);
    let goal = format!("Make this change: {}", commit.subject);
    let scope = json!({ "create": version.create, "modify": version.modify });
    let plan = json!({
        "mission": goal,
        "tasks": [{ "slug": "replay", "goal": goal, "scope": scope }],
    });
    let folder = scratch.join("repo/.swarm");
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("config.yaml"), format!("{config:#}\n"))?;
    fs::write(folder.join("plan.yaml"), format!("{plan:#}\n"))?;
    Ok(())
}
