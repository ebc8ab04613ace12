//! The instructions and settings that the user's agents have in the checkout, and workers lack.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::text;
use crate::worktree::{Copies, Worktree, instructions};

/// Each agent's settings in a project. They may hold keys, so they are only named. Claude Code
/// reads `.claude/settings.local.json` from the main checkout by itself.
const SETTINGS: [(&str, &str); 4] = [
    ("claude", ".claude/settings.json"),
    ("codex", ".codex/config.toml"),
    ("opencode", "opencode.json"),
    ("opencode", "opencode.jsonc"),
];

impl Worktree<'_> {
    /// A warning for each of the two kinds, if some are neither committed nor copied.
    pub fn agent_files_left_out(&self) -> Result<Vec<String>> {
        let revision = &*self.revision;
        let tasks = revision.plan.with_attempts();
        let agents = BTreeSet::from_iter(tasks.flat_map(|task| revision.agents_for(task)));
        let settings = SETTINGS.iter().filter(|(agent, file)| {
            agents.contains(agent) && revision.layout.checkout.join(file).is_file()
        });
        let settings = settings.map(|(_, file)| file.into()).collect();
        let settings = instructions::not_in_the_base(revision, settings);
        let instructions = instructions::uncommitted(revision);
        if settings.is_empty() && instructions.is_empty() {
            return Ok(Vec::new());
        }
        let copies = Copies::find(&self.git, revision)?;
        let warning = |(mut files, then): (Vec<PathBuf>, &str)| {
            files.retain(|file| !copies.contains(file));
            let listed = text::list(files.iter().map(|file| file.display()), 3);
            (!files.is_empty()).then(|| {
                format!("workers will not see {listed}. Commit it, or have git ignore it{then}")
            })
        };
        let kinds = [
            (instructions, ": then swarm copies it"),
            (settings, " and add it to `copy` in .swarm/config.yaml"),
        ];
        Ok(kinds.into_iter().filter_map(warning).collect())
    }
}
