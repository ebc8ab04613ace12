//! What runs on a site: its one process, which outlasts any connection.

pub mod pipe;
pub mod remains;
pub mod visit;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::attempt::remote::RemoteAttempt;
use crate::error::describe;
use crate::process::{Env, memory_kills};
use crate::site::wire::{self, Greeting, Sender};
use crate::site::{Purpose, SiteFolder, calls};
use crate::store::{JsonFile, make_private_dir, optional, write_atomically};
use crate::worktree::Repository;
use crate::{merge, qa};

/// Both lie in the site's private folder. A socket's path holds only about 100 bytes, so each side
/// goes there first.
const SOCKET: &str = "socket";
/// Not every fence can close a socket. So a caller must first say what this file holds.
const KEY: &str = "key";

const KEY_TIME: Duration = Duration::from_secs(10);
const MIRROR_POLL: Duration = Duration::from_millis(50);

/// Another site may hold the mirror's lock while its connection hangs.
const MIRROR_TIME: Duration = Duration::from_mins(5);

struct Server {
    folder: SiteFolder,
    /// With the site's own environment.
    repository: Repository,
    attempt: Rc<RemoteAttempt>,
    /// What the mission has not been told yet.
    trouble: RefCell<Option<String>>,
}

/// Serves until the mission has stayed away for too long, or returns at once if the site has its
/// process already.
pub async fn serve(folder: SiteFolder, mut env: Env, exe: &Path) -> Result<()> {
    let Some(_lock) = folder.lock().try_take()? else {
        return Ok(());
    };
    let is_writable = |home: &Path| rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_ok();
    if !env.path("HOME").is_some_and(|home| is_writable(&home)) {
        // The image may know no user of the pod's number.
        make_private_dir(&folder.file("home"))?;
        env.set("HOME", folder.file("home"));
    }
    env.remove_where(|name| name.starts_with("SSH_"));
    // Another site may be going at this moment.
    let _ = folder.remove_unused(exe).await;
    // It holds the count of kills for want of memory, from when this process began.
    let life = JsonFile::<Option<u64>>::new(folder.file("life.json"));
    let trouble = life.read()?.map(|kills| match memory_kills() > kills {
        true => "swarm's process was killed, since the system ran out of memory".into(),
        false => "swarm's process was killed".into(),
    });
    life.write(&memory_kills())?;
    let server = Server {
        repository: folder.make_repository(&env, exe)?,
        attempt: RemoteAttempt::open(&folder, exe)?,
        trouble: trouble.into(),
        folder,
    };
    let callers = listen(&server.folder)?;
    tokio::select! {
        () = server.attempt.work() => {}
        () = server.stay_in_touch(callers) => {}
    }
    life.remove()?;
    server.folder.close(exe).await?;
    if !server.folder.is_host {
        // That ends the pod's main process.
        write_atomically(&server.folder.root.join("ended"), b"")?;
    }
    Ok(())
}

fn listen(folder: &SiteFolder) -> Result<mpsc::Receiver<BufReader<UnixStream>>> {
    let key = format!("{}\n", uuid::Uuid::new_v4());
    std::env::set_current_dir(folder.private())?;
    optional(fs_err::remove_file(SOCKET))?;
    write_atomically(&folder.private().join(KEY), key.as_bytes())?;
    let (listener, (admit, callers)) = (UnixListener::bind(SOCKET)?, mpsc::channel(1));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (key, admit) = (key.clone(), admit.clone());
            tokio::spawn(async move {
                let (mut stream, mut said) = (BufReader::new(stream), String::new());
                let mut first = (&mut stream).take(key.len() as u64);
                let _ = timeout(KEY_TIME, first.read_line(&mut said)).await;
                if said == key {
                    let _ = admit.send(stream).await;
                }
            });
        }
    });
    Ok(callers)
}

impl Server {
    /// A new connection replaces the last, which may have gone silent.
    async fn stay_in_touch(&self, mut callers: mpsc::Receiver<BufReader<UnixStream>>) {
        let mut next = None;
        loop {
            let caller = match next.take() {
                Some(caller) => caller,
                None => match timeout(self.folder.patience, callers.recv()).await {
                    Ok(Some(caller)) => caller,
                    _ => return,
                },
            };
            tokio::select! {
                biased;
                caller = callers.recv() => next = caller,
                ended = self.converse(caller) => {
                    if let Err(error) = wire::unless_cut(ended) {
                        self.trouble.replace(Some(describe(&error)));
                    }
                }
            }
        }
    }

    async fn converse(&self, caller: BufReader<UnixStream>) -> Result<()> {
        let (folder, repository) = (&self.folder, &self.repository);
        let (reader, pipe) = tokio::io::split(caller);
        let mut reader = BufReader::new(reader);
        let lock = async {
            loop {
                match folder.mirror_lock().try_take()? {
                    Some(lock) => return anyhow::Ok(lock),
                    None => sleep(MIRROR_POLL).await,
                }
            }
        };
        let lock = timeout(MIRROR_TIME, lock).await.ok().transpose()?;
        let [mirrored, has] = folder.known_commits(repository)?;
        let greeting = Greeting {
            has,
            mirrored,
            copies: folder.copies().read()?,
            has_started: self.attempt.has_started(),
            trouble: self.trouble.take(),
        };
        let mut sender = Sender {
            pipe,
            repository,
            known: &mut Default::default(),
        };
        sender.send(greeting).await?;
        let opening = wire::receive(&mut reader, &folder.mirror(&repository.env)).await?;
        folder.supply(&opening, repository)?;
        drop(lock);
        match opening.message.purpose {
            Purpose::Attempt => self.attempt.converse(reader, sender).await,
            Purpose::Checks => calls::serve(folder, reader, sender, merge::answer).await,
            Purpose::Qa => calls::serve(folder, reader, sender, qa::try_criteria).await,
        }
    }
}
