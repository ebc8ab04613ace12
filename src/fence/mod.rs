//! The one policy of what agents and commands may write, read and reach, for each role.

mod hints;
pub mod logins;
mod private_files;
mod reading;
mod registries;
mod sockets;
mod unfenceable;
mod variables;
mod writing;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use hints::{advice, hint, is_advice, is_denial};
pub use private_files::private_files;
pub use reading::stored_environments;
pub use writing::{git_paths, release_branch_folders};

use self::registries::Registries;
use crate::git::{Git, Repo};
use crate::plan::{Config, NetworkSetting};
use crate::process::fence::{Network, Upstream};
use crate::process::{Env, Fence, platform};
use crate::text;

/// An agent's own login is added to any of these when it starts: see [`logins::admit`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// `setup` and `teardown`, while all that they depend on is the user's own. Only their writes
    /// are confined.
    Setup,
    /// The same and `regenerate`, once an agent has changed a manifest or a script, and so could
    /// run any code in them. They get what [`Self::Work`] gets, and the logins for packages.
    ChangedSetup,
    /// A worker, QA and a job that writes, and the checks, hooks and servers that run their code.
    Work,
    /// A reviewer, the planner and a job that only reads. It cannot write the project.
    Reading,
}

pub struct Policy<'a> {
    pub config: &'a Config,
    /// The user's own. What a worktree holds never decides what its fence opens.
    pub checkout: &'a Path,
    /// The launching shell's, which says where the user's files and sockets are.
    pub users_env: &'a Env,
    /// The variables under `secrets`.
    pub declared: Vec<String>,
    /// See [`private_files`].
    pub private: Vec<PathBuf>,
}

impl<'a> Policy<'a> {
    /// For an agent that is no part of a mission.
    pub fn of_checkout(config: &'a Config, checkout: &'a Path, users_env: &'a Env) -> Self {
        // Outside a repository, nothing is ignored.
        let private = private_files(&Git::new(checkout, users_env), config).unwrap_or_default();
        Self {
            config,
            checkout,
            users_env,
            declared: config.secrets.clone(),
            private,
        }
    }

    /// `None` if the fence is off. `own` are the places of the role's worktree. `env` is changed
    /// so that tools do without what is hidden.
    pub fn fence(&self, role: Role, own: Vec<PathBuf>, env: &mut Env) -> Option<Fence> {
        // A launch refuses to start on such a system. The planner and jobs go on without.
        if !self.config.fence || role == Role::Reading && !platform::has_fence() {
            return None;
        }
        let tmux = own.first().cloned();
        let mut fence = Fence::around(writing::outside_the_project(self, env));
        match role {
            Role::Reading => (fence.writable).retain(|path| !path.starts_with(self.checkout)),
            _ => fence.writable.extend(own),
        }
        if role == Role::Setup {
            return Some(fence);
        }

        let installs = role == Role::ChangedSetup;
        let registries = Registries::of(self, env, installs);
        fence.readable = Vec::from_iter(self.config.readable.iter().map(|it| self.place(it)));
        fence.withheld = variables::withhold(self, &registries, installs, env);
        fence.hidden = reading::hidden(self, &fence.withheld);
        fence
            .readable
            .extend(reading::opened_by_variables(self, env));
        match installs {
            true => fence
                .readable
                .extend(registries.logins_in_use(self.users_env)),
            false => registries::give_npm_its_settings(self, &fence, env),
        }
        fence.closed_sockets = sockets::closed(self.users_env);
        sockets::give_tmux_a_folder(tmux.as_deref().unwrap_or(self.checkout), env);
        if sockets::uses_docker(self) {
            fence.readable.extend(sockets::of_docker(self.users_env));
        }
        if let NetworkSetting::Hosts(hosts) = &self.config.network {
            fence.network = Some(Network {
                registries: registries.hosts,
                hosts: hosts.clone(),
            });
        }
        (fence.checkout, fence.made) = (self.checkout.into(), Some(SystemTime::now()));
        Some(fence)
    }

    /// Whether the user has said that workers get the variable of this name.
    fn gives(&self, name: &str) -> bool {
        self.declared.iter().any(|it| it == name) || self.config.env.contains_key(name)
    }

    /// For an agent that only reads, in the checkout or a worktree.
    pub fn for_reading(&self, env: &mut Env) -> Option<Fence> {
        self.fence(Role::Reading, Vec::new(), env)
    }

    /// The fence of a worker as yet without a worktree, for what `launch` and `doctor` say of it.
    pub fn sample(&self) -> Option<Fence> {
        self.fence(Role::Work, Vec::new(), &mut self.users_env.clone())
    }

    /// What this machine leaves open of `fence`, each with what the user can do.
    pub fn shortfalls(&self, fence: &Fence) -> Vec<String> {
        let missing = platform::missing_from_fence().filter(|_| fence.network.is_some());
        let mut all = Vec::from_iter(missing.map(|it| format!("on this system {it}")));
        if all.is_empty() && fence.network.is_some() && !Upstream::of(self.users_env).is_usable() {
            all.push(
                "agents and checks cannot reach a package registry, since the fence can only use \
                 a proxy whose address starts with http://. Set HTTPS_PROXY and HTTP_PROXY to \
                 one, or add `network: open` to .swarm/config.yaml"
                    .into(),
            );
        }
        let (_, mut exposed) = fence.hidden_and_exposed();
        let opened = self.config.writable.iter().map(|it| self.place(it));
        let opened = Vec::from_iter(opened.flat_map(|it| it.canonicalize()));
        exposed.retain(|path| !opened.contains(path));
        if !exposed.is_empty() && !platform::HIDES_IN_WRITABLE_FOLDERS {
            all.push(format!(
                "agents can read {}, since the fence hides nothing in a folder that they may \
                 write to. Move what is secret out of it",
                text::list(exposed.iter().map(|it| it.display()), 5)
            ));
        }
        let repo = Repo::open(self.checkout).and_then(|repo| repo.common_dir());
        let settings = repo.map(|it| it.join("config")).into_iter();
        for file in settings.chain(all_places(
            &[".gitconfig", ".config/git/config"],
            self.users_env,
        )) {
            if settings_in(&file).lines().any(variables::is_git_login) {
                all.push(format!(
                    "agents can read a login in {}, since git needs that file. Move it to a \
                     credential helper, such as with: gh auth setup-git",
                    file.display()
                ));
            }
        }
        all
    }

    /// An entry of `writable` or `readable`.
    fn place(&self, entry: &str) -> PathBuf {
        match Path::new(entry).strip_prefix("~") {
            Ok(rest) => home(self.users_env).join(rest),
            Err(_) => self.checkout.join(entry),
        }
    }
}

fn home(env: &Env) -> PathBuf {
    env.path("HOME").unwrap_or("/nonexistent".into())
}

/// The places of an entry in one of this module's lists. It starts at the home folder, at `/`, or
/// at a variable, as `$NAME/rest` does. XDG's variables move what is below `.config` and its kin.
fn places(entry: &str, env: &Env) -> Vec<PathBuf> {
    const MOVED: [(&str, &str); 4] = [
        (".config/", "XDG_CONFIG_HOME"),
        (".local/share/", "XDG_DATA_HOME"),
        (".local/state/", "XDG_STATE_HOME"),
        (".cache/", "XDG_CACHE_HOME"),
    ];
    if let Some(entry) = entry.strip_prefix('$') {
        return match entry.split_once('/') {
            Some((name, rest)) => Vec::from_iter(env.path(name).map(|it| it.join(rest))),
            // `KUBECONFIG` holds a list.
            None => Vec::from_iter(env.get(entry).iter().flat_map(std::env::split_paths)),
        };
    }
    let moved = MOVED
        .iter()
        .filter_map(|(start, name)| Some(env.path(name)?.join(entry.strip_prefix(start)?)));
    moved.chain([home(env).join(entry)]).collect()
}

fn all_places<'a>(entries: impl IntoIterator<Item = &'a &'a str>, env: &Env) -> Vec<PathBuf> {
    let all = entries.into_iter().flat_map(|entry| places(entry, env));
    all.filter(|path| path.is_absolute()).collect()
}

/// Nothing, unless it is a text file of a size that settings have.
fn settings_in(file: &Path) -> String {
    let is_settings = file
        .metadata()
        .is_ok_and(|it| it.is_file() && it.len() < 1 << 20);
    let text = is_settings.then(|| std::fs::read_to_string(file).ok());
    text.flatten().unwrap_or_default()
}

/// Whether `name` is in `text`, and not just as a part of a longer name.
fn mentions(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.any(|word| word == name)
}
