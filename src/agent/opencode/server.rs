//! The warm `opencode serve`: started on demand, shared by read-only jobs, and gone when idle.
//!
//! A background process hosts it. Whoever uses it holds a lease, which is a file lock, so the host
//! can tell when nobody is left, and can end the turn of a job that was killed.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::warm::{Address, Place, Turn};
use super::{configure, data};
use crate::agent::{Agent, Run, RunRequest};
use crate::process::{Env, Fence, Launcher, Output, Owner, start_detached};
use crate::store::{JsonFile, Lock, LockFile, digest, optional};

/// The hidden subcommand that calls [`host`].
pub const SUBCOMMAND: &str = "__serve";

const START_TIME: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(250);

/// The starts of variables that differ from shell to shell, and mean nothing to OpenCode.
const INCIDENTAL: &str = "_ AI_AGENT CLAUDE COLUMNS GIT_ LINES OLDPWD OPENCODE_WORKER_ PATH PWD \
    SHLVL SSH_ SWARM_ TERM TMUX WINDOWID";

/// The server of one repository, whether it runs or not.
#[derive(Clone)]
pub struct Server {
    /// A private folder for its address, locks and log.
    pub folder: PathBuf,
    /// How it is started.
    pub launcher: Launcher,
    /// The job's. The server gets their keys, and those of the usual providers.
    pub models: Vec<String>,
    /// How long it outlives its last job.
    pub idle: Duration,
}

/// What a host is told, besides its environment.
#[derive(Serialize, Deserialize)]
struct Hosting {
    dir: PathBuf,
    fence: Option<Fence>,
    idle: Duration,
    fingerprint: String,
}

/// The files in a server's folder.
struct Folder<'a>(&'a Path);

impl Folder<'_> {
    /// Held while anyone starts, joins or ends the server.
    fn door(&self) -> LockFile {
        LockFile(self.0.join("door.lock"))
    }

    /// Held by the host for as long as it lives.
    fn host(&self) -> LockFile {
        LockFile(self.0.join("host.lock"))
    }

    fn hosting(&self) -> JsonFile<Hosting> {
        JsonFile::new(self.0.join("hosting.json"))
    }

    /// There while the server listens. Removing it tells the host to leave.
    fn address(&self) -> JsonFile<Address> {
        JsonFile::new(self.0.join("address.json"))
    }

    fn leases(&self) -> PathBuf {
        self.0.join("leases")
    }

    /// Whether any lease is held. Those of the dead go, with their turns. Needs the door.
    fn is_in_use(&self, address: &Address) -> Result<bool> {
        let mut is_in_use = false;
        for entry in optional(fs_err::read_dir(self.leases()))?
            .into_iter()
            .flatten()
        {
            let lease = entry?.path();
            if lease_lock(&lease).holder()?.is_some() {
                is_in_use = true;
                continue;
            }
            for turn in fs_err::read_dir(&lease)? {
                if let Ok(Some(place)) = JsonFile::<Place>::new(turn?.path()).read() {
                    address.abort(&place);
                }
            }
            fs_err::remove_dir_all(lease)?;
        }
        Ok(is_in_use)
    }
}

/// A lease is a folder, with this lock and a note of each turn that is under way.
fn lease_lock(lease: &Path) -> LockFile {
    LockFile(lease.join("lock"))
}

/// The use of a running server, which stays for as long as any copy of this lives.
#[derive(Clone)]
pub struct ServerLease {
    address: Address,
    lease: PathBuf,
    _lock: Arc<Lock>,
}

impl Server {
    /// Starts the server if need be. `dir` is where the jobs will work.
    pub async fn join(mut self, dir: &Path) -> Result<ServerLease> {
        let launcher = &mut self.launcher;
        Agent::OpenCode.enter(launcher, None);
        if let Some(fence) = &mut launcher.fence {
            for model in &self.models {
                Agent::OpenCode.admit_login(fence, Some(model), &launcher.env);
            }
            (launcher.env).remove_where(|name| fence.withheld.contains(name));
        }
        let fingerprint = self.fingerprint(dir)?;
        off_thread(move || self.enter(fingerprint)).await
    }

    fn enter(&self, fingerprint: String) -> Result<ServerLease> {
        let folder = Folder(&self.folder);
        let _door = folder.door().take()?;
        let is_hosted = folder.host().holder()?.is_some();
        let hosted = folder.hosting().read().ok().flatten();
        let fits = hosted.is_some_and(|hosted| hosted.fingerprint == fingerprint);
        let address = match folder.address().read()?.filter(|_| is_hosted) {
            Some(address) if fits => address,
            Some(address) if folder.is_in_use(&address)? => {
                bail!("it is at work with other settings")
            }
            _ => self.start(fingerprint)?,
        };
        let lease = folder.leases().join(uuid::Uuid::new_v4().to_string());
        Ok(ServerLease {
            _lock: lease_lock(&lease).take()?.into(),
            address,
            lease,
        })
    }

    fn start(&self, fingerprint: String) -> Result<Address> {
        let (folder, launcher) = (Folder(&self.folder), &self.launcher);
        let started = Instant::now();
        let pause = || {
            std::thread::sleep(Duration::from_millis(20));
            ensure!(started.elapsed() < START_TIME, "it did not start in time");
            Ok(())
        };
        // Again and again, since a host that is still starting has yet to write its address.
        while folder.host().holder()?.is_some() {
            folder.address().remove()?;
            pause()?;
        }
        folder.address().remove()?;
        folder.hosting().write(&Hosting {
            dir: launcher.dir.clone(),
            fence: launcher.fence.clone(),
            idle: self.idle,
            fingerprint,
        })?;
        let log = self.folder.join("host.log");
        optional(fs_err::remove_file(&log))?;
        let argv = [&launcher.keeper, Path::new(SUBCOMMAND), &self.folder];
        let argv = argv.map(|word| word.to_string_lossy().into_owned());
        start_detached(&argv, &launcher.env, &log)?;
        loop {
            if let Some(address) = folder.address().read()? {
                return Ok(address);
            }
            let complaint = fs_err::read_to_string(&log)?;
            ensure!(complaint.is_empty(), "see {}", log.display());
            pause()?;
        }
    }

    /// Changes with all that OpenCode reads only once: its program, keys and settings.
    fn fingerprint(&self, dir: &Path) -> Result<String> {
        let Launcher { env, fence, .. } = &self.launcher;
        let matters = |name: &str| !INCIDENTAL.split(' ').any(|start| name.starts_with(start));
        let variables: Vec<_> = env.iter().filter(|(name, _)| matters(name)).collect();

        let personal = env
            .folder("XDG_CONFIG_HOME", ".config")
            .map(|root| root.join("opencode"));
        let above = dir.ancestors();
        let folders = above.flat_map(|dir| [dir.into(), dir.join(".opencode")]);
        let names = ["opencode.json", "opencode.jsonc"];
        let settings = folders.chain(personal);
        let files = settings
            .flat_map(|folder| names.map(|name| folder.join(name)))
            .chain(env.path("OPENCODE_CONFIG"))
            .chain(data(env).map(|data| data.join("opencode/auth.json")));
        let contents: Vec<_> = files.flat_map(fs_err::read_to_string).collect();
        let program = fs_err::metadata(Agent::OpenCode.locate(env, dir)?)?;
        let program = (program.len(), program.mtime());
        // A file that appears beside a hidden one is closed to a server that is already running.
        let hidden = fence.iter().flat_map(Fence::hidden_paths);
        let above =
            hidden.flat_map(|path| Vec::from_iter(path.ancestors().skip(1).map(PathBuf::from)));
        let above = BTreeSet::from_iter(above.filter(|it| it.starts_with(&self.launcher.dir)));
        let beside = above.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let beside = BTreeSet::from_iter(beside.map(|it| (it.path(), it.ino())));
        let fence = fence
            .as_ref()
            .map(|it| (&it.writable, it.hidden_paths(), &it.network, beside));
        digest(format!("{:?}", (variables, contents, program, fence)))
    }
}

impl ServerLease {
    /// Like [`Agent::models`].
    pub async fn models(&self, dir: &Path) -> Result<Vec<String>> {
        let (address, dir) = (self.address.clone(), dir.to_owned());
        off_thread(move || address.models(&dir)).await
    }

    /// Like [`Agent::start`], for a request that only reads.
    pub async fn start(&self, dir: &Path, request: &RunRequest) -> Result<Run> {
        let note = JsonFile::new(self.lease.join(uuid::Uuid::new_v4().to_string()));
        let (address, dir, request) = (self.address.clone(), dir.to_owned(), request.clone());
        off_thread(move || {
            Ok(match Turn::begin(address, &dir, &request, note) {
                Ok(turn) => Run::served(turn.session().into(), turn, &dir, &request),
                Err(outcome) => Run::ended(outcome),
            })
        })
        .await
    }
}

/// Not tokio's own pool, for which a job that is cancelled would have to wait.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    result.await?
}

/// Runs the server of `folder` until it has been idle for long enough, or is told to leave.
pub async fn host(folder: &Path, env: Env, keeper: PathBuf) -> Result<()> {
    let folder = Folder(folder);
    let Some(_lock) = folder.host().try_take()? else {
        return Ok(());
    };
    let hosting = folder.hosting().read()?.context("no settings")?;
    let mut launcher = Launcher {
        owner: Owner::new("_server"),
        fence: hosting.fence,
        dir: hosting.dir,
        keeper,
        env,
    };
    let Ok(agent) = configure(&mut launcher, None, &RunRequest::default()) else {
        bail!("opencode's settings are broken");
    };
    let password = uuid::Uuid::new_v4().simple().to_string();
    launcher.env.set("OPENCODE_SERVER_PASSWORD", &password);
    launcher.env.remove("OPENCODE_SERVER_USERNAME");
    let argv = "opencode serve --pure --hostname=127.0.0.1 --port=0";
    let (mut server, _) = launcher.start(&Vec::from_iter(argv.split(' ')))?;
    let listening = async {
        loop {
            match server.next().await {
                Output::Exit(code) => bail!("opencode serve exited with code {code}"),
                Output::Stdout(line) | Output::Stderr(line) => {
                    if let Some((_, url)) = line.split_once("listening on ") {
                        return Ok(url.trim().to_owned());
                    }
                }
            }
        }
    };
    let url = timeout(START_TIME, listening).await??;
    let address = Address {
        url,
        password,
        agent,
    };
    folder.address().write(&address)?;

    let mut used = Instant::now();
    while folder.address().path().exists() {
        if let Ok(Output::Exit(_)) = timeout(TICK, server.next()).await {
            break;
        }
        // Not after the repository was deleted, since taking a lock makes its folder.
        if folder.0.exists()
            && let Some(_door) = folder.door().try_take()?
        {
            // A job may come and go between two looks, but its lease stays behind.
            let had_leases =
                fs_err::read_dir(folder.leases()).is_ok_and(|mut all| all.next().is_some());
            if folder.is_in_use(&address)? || had_leases {
                used = Instant::now();
            } else if used.elapsed() >= hosting.idle {
                folder.address().remove()?;
            }
        }
    }
    folder.address().remove()
}
