//! One interface to every agent: a [`RunRequest`] goes in, and [`Event`]s come out of a [`Run`].
//!
//! Each agent's module builds its command line, and reads what it prints. Nothing outside this
//! module knows an agent's flags or formats. `docs/agents.md` says what each one is given.

mod acp;
mod choice;
mod claude;
mod codex;
mod command;
mod edit_hook;
mod event;
mod failure;
mod json;
mod kind;
mod opencode;
mod portable;
mod probe;
mod quota;
mod quota_watch;
mod reader;
mod request;
mod run;
mod session;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;

pub use choice::{Choice, Models, OPTION_PREFIX, Preferences, TIERS, settings};
pub use claude::{hook, transcript};
pub use event::{Edit, Event, Fault, ModelSet, Outcome, Usage};
pub use kind::Agent;
pub use opencode::server::{self, Server, ServerLease};
pub use portable::PortableLogins;
pub use probe::Probed;
pub use quota::{Quota, QuotaRules, Window};
pub use request::{Access, Hook, McpServer, RunRequest};
pub use run::Run;
pub use session::{
    AgentModel, Allowance, Answered, Asker, Followed, LONGEST_WAIT, LastAnswer, Next, NoReply,
    Observer, Obstacle, Patience, Refused, Reply, Session, Streak, follow,
};

use crate::error::Problem;
use crate::process::fence::AgentProcesses;
use crate::process::{Env, Fence, Launcher};
use crate::text;
use kind::existing;
use run::{Launch, Setup};

/// A conversation that an agent has taken over.
pub struct Imported {
    pub agent: Agent,
    pub session: String,
    pub model: String,
    /// What the user types to go on with it.
    pub command: String,
}

impl Agent {
    /// Where its program is. If it is not installed, the hint is the command that installs it.
    pub fn locate(&self, env: &Env, dir: &Path) -> Result<PathBuf, Problem> {
        let name = self.name();
        match self {
            Self::Acp { argv, .. } => command::locate(self, "acp", argv, env, dir),
            Self::Command { argv, .. } => command::locate(self, "command", argv, env, dir),
            _ => env.which(name, dir).ok_or_else(|| {
                Problem::refused(format!("{name} is not installed, or not on PATH"))
                    .hint(self.install_command())
            }),
        }
    }

    /// Whether its program is named by a path from the top of the worktree.
    pub fn is_in_the_project(&self) -> bool {
        let (Self::Acp { argv, .. } | Self::Command { argv, .. }) = self else {
            return false;
        };
        (argv.first()).is_some_and(|it| it.contains('/') && !it.starts_with('/'))
    }

    /// What installs its newest version. It is empty for a program that swarm does not know.
    fn install_command(&self) -> &'static str {
        match self {
            Self::Claude => "npm install -g @anthropic-ai/claude-code",
            Self::OpenCode => "npm install -g opencode-ai",
            Self::Codex => "npm install -g @openai/codex",
            _ => acp::known::find(self).map_or("", |known| known.install),
        }
    }

    pub fn login_command(&self) -> String {
        match self {
            Self::Codex => "codex login".into(),
            Self::Acp { argv, .. } => match acp::known::find(self) {
                Some(known) => known.login.into(),
                None => argv.first().cloned().unwrap_or_default(),
            },
            _ => format!("{} auth login", self.name()),
        }
    }

    /// Who pays, as a short phrase, if that is known. An error means that it is surely logged out.
    pub fn account(&self, env: &Env, dir: &Path) -> Result<Option<String>, Problem> {
        match self {
            Self::Claude => claude::account(env, dir),
            Self::OpenCode => Ok(opencode::account(env)),
            Self::Codex => codex::account(env, dir),
            Self::Acp { .. } | Self::Command { .. } => Ok(None),
        }
    }

    /// An agent under `agents` has none: it might take `--version` for a prompt.
    pub fn version(&self, env: &Env, dir: &Path) -> Option<String> {
        let output = self.ask(&["--version"], env, dir)?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
        let version = printed.split_whitespace().find(is_version)?;
        output.status.success().then(|| text::one_line(version, 40))
    }

    /// One line on its program and its login, or what keeps it from working. It asks no model.
    pub async fn examine(&self, launcher: &Launcher) -> anyhow::Result<String> {
        let Launcher { env, dir, .. } = launcher;
        let program = self.locate(env, dir)?;
        let about = match self {
            Self::Command { .. } => return Ok(program.display().to_string()),
            Self::Acp { argv, .. } => acp::greet(self, program, argv, launcher).await?,
            _ => {
                let version = self.version(env, dir).ok_or_else(|| {
                    Problem::refused(format!("{} does not start", program.display()))
                        .hint(format!("see why: {} --version", self.name()))
                })?;
                self.refuse_if_too_old(launcher).await?;
                version
            }
        };
        Ok(match self.account(env, dir)? {
            Some(account) => format!("{about}, paid for by {account}"),
            None => format!("{about}; its login shows only on first use"),
        })
    }

    /// Whether it reports what it costs. `None` for an ACP agent that is not known to do either.
    pub fn reports_cost(&self) -> Option<bool> {
        match self {
            Self::Claude | Self::OpenCode => Some(true),
            Self::Codex | Self::Command { .. } => Some(false),
            Self::Acp { .. } => acp::known::find(self).and_then(|known| known.reports_cost),
        }
    }

    /// Whether it runs [`RunRequest::hook`].
    pub fn uses_hook(&self) -> bool {
        matches!(self, Self::Claude | Self::Acp { .. })
    }

    /// Whether it can be trusted with a review unasked. A command may be any script.
    pub fn can_review(&self) -> bool {
        !matches!(self, Self::Command { .. })
    }

    /// Whether it starts the servers of [`RunRequest::mcp`].
    pub fn takes_mcp(&self) -> bool {
        !matches!(self, Self::Command { .. })
    }

    /// Whether it tries a failed model request again before it reports a rate limit.
    pub fn retries_by_itself(&self) -> bool {
        !matches!(self, Self::Command { .. })
    }

    /// Whether [`Access::ReadOnly`] holds without a fence. An ACP agent need not ask to write.
    pub fn enforces_read_only(&self) -> bool {
        !matches!(self, Self::Acp { .. } | Self::Command { .. })
    }

    /// Whether a [`Server`] can take its read-only runs.
    pub fn has_warm_server(&self) -> bool {
        matches!(self, Self::OpenCode)
    }

    /// Whether [`Self::models`] lists them, as `provider/model`.
    pub fn lists_models(&self) -> bool {
        matches!(self, Self::OpenCode)
    }

    /// The models that share an account with `model`, unless all of the agent's do.
    pub fn account_of(&self, model: Option<&str>) -> Option<ModelSet> {
        let (provider, _) = model.filter(|_| self.lists_models())?.split_once('/')?;
        Some(ModelSet::Provider(provider.into()))
    }

    /// What the fence must open for it. Folders that are missing are created.
    pub fn state_paths(&self, env: &Env) -> Vec<PathBuf> {
        match self {
            Self::Claude => claude::state_paths(env),
            Self::OpenCode => opencode::state_paths(env),
            Self::Codex => codex::state_paths(env),
            _ => acp::known::find(self).map_or(Vec::new(), |known| (known.state_paths)(env)),
        }
    }

    /// Lets `fence` pass on its keys and show its stored login.
    pub fn admit_login(&self, fence: &mut Fence, model: Option<&str>, env: &Env) {
        let program = match self {
            Self::Acp { argv, .. } | Self::Command { argv, .. } => argv.first(),
            _ => None,
        };
        let program = program.map_or("", |it| crate::text::file_name(it));
        crate::fence::logins::admit(fence, &[program, self.name()], model, env);
    }

    /// Opens to the agent's own process what it needs besides its role's: its state, its login
    /// and its model.
    fn enter(&self, launcher: &mut Launcher, model: Option<&str>) {
        if let Some(fence) = &mut launcher.fence {
            fence.writable.extend(self.state_paths(&launcher.env));
            self.admit_login(fence, model, &launcher.env);
            fence.agent = Some(match self {
                Self::Command { .. } => AgentProcesses::UpToAShell,
                _ => AgentProcesses::WithItsOutput,
            });
        }
    }

    /// Paths that the agent's own program may create or rewrite in a worktree.
    pub fn byproducts(&self) -> &'static [&'static str] {
        match self {
            Self::OpenCode => opencode::BYPRODUCTS,
            _ => acp::known::find(self).map_or(&[], |known| known.byproducts),
        }
    }

    /// Starts one run in `launcher.dir`. An agent that is not installed gives a run that ends at
    /// once, as [`Fault::Missing`].
    pub fn start(&self, launcher: &Launcher, request: &RunRequest) -> anyhow::Result<Run> {
        let run = match self.launch(launcher, request)? {
            Ok(launch) => launch.start(),
            Err(outcome) => Ok(Run::ended(outcome)),
        };
        run.with_context(|| format!("cannot start {}", self.name()))
    }

    /// What [`Self::start`] would run, or how that run would end at once.
    pub fn command_line(
        &self,
        launcher: &Launcher,
        request: &RunRequest,
    ) -> anyhow::Result<Result<Vec<OsString>, Outcome>> {
        let launch = self.launch(launcher, request)?;
        Ok(launch.map(|launch| launch.setup.argv))
    }

    fn launch(
        &self,
        launcher: &Launcher,
        request: &RunRequest,
    ) -> anyhow::Result<Result<Launch, Outcome>> {
        let program = match self.locate(&launcher.env, &launcher.dir) {
            Ok(program) => program,
            Err(problem) => return Ok(Err(Outcome::unusable(Fault::Missing, problem))),
        };
        let known = (request.known_quotas.iter()).find(|quota| quota.agent == self.name());
        let (rules, model) = (request.quota_rules, request.model.as_deref());
        if let Some(outcome) = known.and_then(|quota| quota.refusal(rules, model)) {
            return Ok(Err(outcome));
        }
        let setup = Setup::new(self, program, launcher, request)?;
        match self {
            Self::Claude => claude::launch(setup, request).map(Ok),
            Self::Acp { argv, .. } => acp::launch(self, setup, argv, request).map(Ok),
            Self::Command { argv, .. } => command::launch(setup, argv, request).map(Ok),
            Self::OpenCode => opencode::launch(setup, request),
            Self::Codex => Ok(Ok(codex::launch(setup, request))),
        }
    }

    /// The folder where a session of this project began, for an agent that resumes it only there.
    pub fn session_folder(&self, session: &str, env: &Env, dir: &Path) -> Option<PathBuf> {
        (*self == Self::OpenCode).then(|| opencode::session_folder(session, env, dir))?
    }

    /// Makes a session of a conversation that was held elsewhere, with the agent that can take one.
    pub fn import_session(
        env: &Env,
        dir: &Path,
        title: &str,
        messages: &[transcript::Message],
        model: Option<String>,
    ) -> anyhow::Result<Imported> {
        let (session, model) = opencode::import::import_session(env, dir, title, messages, model)?;
        Ok(Imported {
            agent: Self::OpenCode,
            command: format!("opencode --session {session}"),
            session,
            model,
        })
    }

    /// Lets a session go on in `dir`, for an agent that resumes it only in one folder.
    /// Returns whether it was in another.
    pub fn move_session(&self, session: &str, env: &Env, dir: &Path) -> anyhow::Result<bool> {
        Ok(*self == Self::OpenCode && opencode::import::move_session(session, env, dir)?)
    }

    /// The models that it can use, if it can list them.
    pub fn models(&self, env: &Env, dir: &Path) -> anyhow::Result<Option<Vec<String>>> {
        self.lists_models()
            .then(|| opencode::models(env, dir))
            .transpose()
    }

    /// The command that opens the agent's own interface on a conversation, in the caller's
    /// terminal. `None` for an agent that has none.
    pub fn interactive(
        &self,
        launcher: &Launcher,
        session: &str,
        model: Option<&str>,
    ) -> Result<Option<std::process::Command>, Problem> {
        let mut launcher = launcher.clone();
        run::leave_claude_session(&mut launcher.env);
        let arguments = match self {
            Self::Claude => claude::interactive(&mut launcher, session),
            Self::OpenCode => vec![
                launcher.dir.clone().into(),
                "--session".into(),
                session.into(),
            ],
            Self::Codex => codex::interactive(&mut launcher, session),
            Self::Acp { .. } | Self::Command { .. } => return Ok(None),
        };
        self.enter(&mut launcher, model);
        let mut argv = vec![self.locate(&launcher.env, &launcher.dir)?.into_os_string()];
        argv.extend(arguments);
        argv.extend(model.map(|model| format!("--model={model}").into()));
        Ok(Some(launcher.command(&argv).0))
    }
}
