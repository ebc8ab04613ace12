//! Projects as they really are: real package managers, pytest and PostgreSQL, inside the fence.
//!
//! Agents are scripted, and no test reaches beyond loopback.

#[path = "../support/mod.rs"]
mod support;

mod dependencies;
mod examples;
mod postgres;
mod services;
mod warm_builds;
mod warm_packages;

use std::path::{Path, PathBuf};

use support::{Sandbox, assert_lacks, tool};

fn in_this_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Sandbox {
    /// An empty folder, on a machine whose package managers work without a registry.
    fn offline() -> Self {
        let sb = Self::empty().at("repo");
        let wheels = in_this_repository(".tools/wheels");
        assert!(wheels.is_dir(), "no wheels: tests/run downloads them");
        sb.link_program("pnpm", tool("pnpm"));
        sb.link_program("uv", in_this_repository(".tools/python/bin/uv"));
        for name in ["PIP_FIND_LINKS", "UV_FIND_LINKS"] {
            sb.set_env(name, &wheels);
        }
        for name in [
            "PIP_NO_INDEX",
            "UV_OFFLINE",
            "npm_config_offline",
            "pnpm_config_offline",
        ] {
            sb.set_env(name, "true");
        }
        for name in ["npm_config_update_notifier", "pnpm_config_update_notifier"] {
            sb.set_env(name, "false");
        }
        sb
    }

    fn commit_everything(&self) {
        self.sh("git init -q && git add -A && git commit -qm Start");
    }

    fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        self.write(".swarm/config.yaml", edit(self.read(".swarm/config.yaml")));
    }

    /// The events of every task and of the queue.
    fn events(&self) -> String {
        let entries = walkdir::WalkDir::new(self.state_dir())
            .into_iter()
            .flatten();
        let logs = entries.filter(|entry| entry.file_name() == "events.jsonl");
        let events: String = logs.map(|log| self.read(log.path())).collect();
        assert!(!events.is_empty(), "no events were found");
        events
    }

    #[track_caller]
    fn assert_nothing_was_refused(&self) {
        let events = self.events().to_lowercase();
        for trouble in [
            "permission denied",
            "not permitted",
            "eacces",
            "the fence",
            "warn",
        ] {
            assert_lacks(&events, trouble);
        }
    }
}
