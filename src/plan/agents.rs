//! The agents that a config may name.

use serde::{Deserialize, Serialize};

pub const BUILT_IN_AGENTS: [&str; 3] = ["claude", "opencode", "codex"];

/// Common programs, each with the arguments that make it speak the Agent Client Protocol.
pub const COMMON_ACP_AGENTS: [(&str, &[&str]); 5] = [
    ("gemini", &["--acp"]),
    ("qwen", &["--acp"]),
    ("copilot", &["--acp", "--stdio"]),
    ("cursor-agent", &["acp"]),
    ("kimi", &["acp"]),
];

/// An entry under `agents`: a program and its arguments, never empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OwnAgent {
    Command(Vec<String>),
    Acp { acp: Vec<String> },
}

impl OwnAgent {
    /// The entry for one of [`COMMON_ACP_AGENTS`].
    pub fn common(name: &str) -> Option<Self> {
        let (program, arguments) = COMMON_ACP_AGENTS.iter().find(|known| known.0 == name)?;
        let words = [program].into_iter().chain(*arguments);
        let acp = words.map(|&word| word.into()).collect();
        Some(Self::Acp { acp })
    }

    /// The line of config.yaml that defines one of [`COMMON_ACP_AGENTS`].
    pub fn common_setting(name: &str) -> Option<String> {
        let words = Self::common(name)?.argv_mut().join(", ");
        Some(format!("agents: {{ {name}: {{ acp: [{words}] }} }}"))
    }

    pub fn argv_mut(&mut self) -> &mut Vec<String> {
        match self {
            Self::Command(argv) | Self::Acp { acp: argv } => argv,
        }
    }
}
