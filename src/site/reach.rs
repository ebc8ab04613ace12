//! Gets the mission a connection to a site: makes the site, waits for it, or finds that it is lost.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::kubernetes::{Job, pin};
use super::removal::Keeping;
use super::supplies::{Needs, Opening, Purpose};
use super::wire::{self, Greeting, Sender};
use super::{Location, Obstacle, Site, SiteFolder, patience, ssh};
use crate::error::Problem;
use crate::git::Oid;
use crate::model::Revision;
use crate::plan::{Runner, SshHost};
use crate::store::{JsonFile, Lock, digest, optional};
use crate::text;
use crate::worktree::Repository;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// A shorter wait is not worth a line in the log.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

/// A host that is silent for this long, while another answers, counts as lost.
const HOST_GRACE: Duration = Duration::from_mins(2);

/// Why a site is gone.
pub struct Lost(pub String);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waits {
    /// Whatever is in the way may mend during the night.
    ForAnything,
    /// A person is watching, who should hear at once of what needs them.
    ForRoom,
    /// The site is only wanted for what it has not delivered.
    Never,
}

pub struct Reach<'a> {
    repository: &'a Repository,
    revision: Rc<Revision>,
    name: &'a str,
    file: JsonFile<Site>,
    /// The host must be this one.
    host: Option<String>,
    /// The site ends after this long without a connection, or after its [`patience`].
    longest_absence: Duration,
    /// An attempt holds one of its host's places.
    place: RefCell<Option<Lock>>,
    /// Those that did not answer when they were last tried.
    silent_hosts: RefCell<BTreeSet<String>>,
}

/// A connection over which the site has been supplied.
pub struct Opened {
    pub site: Site,
    pub connection: Connection,
    pub greeting: Greeting,
    /// The commits that the site has.
    pub known: BTreeSet<Oid>,
}

impl<'a> Reach<'a> {
    /// `name` is as for [`Site::file`].
    pub fn new(repository: &'a Repository, revision: Rc<Revision>, name: &'a str) -> Self {
        Self {
            file: Site::file(&repository.folders, name),
            host: None,
            longest_absence: Duration::MAX,
            place: RefCell::default(),
            silent_hosts: RefCell::default(),
            repository,
            revision,
            name,
        }
    }

    pub fn on_host(self, host: &str) -> Self {
        let host = Some(host.into());
        Self { host, ..self }
    }

    /// For a command that the user may interrupt, after which nobody would remove the site.
    pub fn for_one_command(mut self) -> Self {
        self.longest_absence = Duration::from_mins(5);
        self
    }

    pub fn site(&self) -> Result<Option<Site>> {
        self.file.read()
    }

    /// Whether the last try found a host that did not answer.
    pub fn has_met_silence(&self) -> bool {
        !self.silent_hosts.borrow().is_empty()
    }

    /// `tell` hears why it has to wait, each time that the reason changes. An error is sure to last.
    pub async fn open(
        &self,
        needs: &Needs,
        waits: Waits,
        tell: &dyn Fn(&str) -> Result<()>,
    ) -> Result<Result<Opened, Lost>> {
        let (started, mut told) = (Instant::now(), String::new());
        loop {
            let waited = started.elapsed();
            let (site, obstacle) = match self.try_once(needs, waits, waited).await? {
                Ok(opened) => return Ok(Ok(opened)),
                Err(in_the_way) => in_the_way,
            };
            let (why, fix) = match obstacle {
                Obstacle::Lost(cause) => return Ok(Err(Lost(format!("{site} is lost: {cause}")))),
                Obstacle::Waiting(what) => (format!("{site} waits for {what}"), None),
                Obstacle::Stuck(cause, fix) => (format!("{site}: {cause}"), Some(fix)),
            };
            let has_choice = self.hosts().len() > self.silent_hosts.borrow().len();
            let gives_up = match waits {
                Waits::ForAnything => false,
                Waits::ForRoom => fix.is_some() && !(has_choice && self.site()?.is_none()),
                Waits::Never => true,
            };
            if gives_up || waited > patience(&self.revision) {
                if !gives_up {
                    self.abandon().await?;
                }
                let since = (!gives_up).then(|| format!("after {}, ", text::duration(waited)));
                let problem = Problem::refused(since.unwrap_or_default() + &why);
                return Err(problem.hint(fix.unwrap_or("swarm doctor".into())).into());
            }
            if waited > NOTABLE_WAIT && told != why {
                tell(&why)?;
                told = why;
            }
            sleep((waited / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    /// An obstacle comes with the name of what it is in the way of.
    async fn try_once(
        &self,
        needs: &Needs,
        waits: Waits,
        waited: Duration,
    ) -> Result<Result<Opened, (String, Obstacle)>> {
        // An attempt stays with its work. A check must run where the config now says.
        let runner = self.runner()?;
        if needs.purpose != Purpose::Attempt && self.site()?.is_some_and(|it| it.runner != runner) {
            self.abandon().await?;
        }
        let Some(mut site) = self.stored_or_new(needs.purpose)? else {
            let names = text::list(self.hosts().iter().map(|it| &it.host), 5);
            let obstacle = Obstacle::Waiting(format!("a free place on {names}"));
            return Ok(Err((self.name.into(), obstacle)));
        };
        let has_run = !matches!(&site.location, Location::Job(job) if !job.has_run());
        if !has_run && let Some(obstacle) = self.advance(&mut site, waited).await? {
            return Ok(Err((site.to_string(), obstacle)));
        }
        let why = match self.connect(&mut site, needs).await? {
            Ok(opened) => {
                self.silent_hosts.take();
                return Ok(Ok(opened));
            }
            Err(why) => why,
        };
        let obstacle = match &site.location {
            Location::Host(host) => {
                // The site of a check holds no work, so nobody is kept waiting for it.
                let grace = HOST_GRACE.min(patience(&self.revision) / 16);
                let is_late = waited > grace || waits == Waits::ForRoom;
                self.meet_silence(&site, host, &why, is_late).await?
            }
            Location::Job(_) => self.advance(&mut site, waited).await?,
        };
        let fix = match &site.location {
            Location::Host(host) => format!("make this work without a prompt: ssh {host} true"),
            Location::Job(_) if why.contains("forbidden") => {
                "see the Role in docs/runners.md".into()
            }
            // A node takes a moment to let `exec` into a new container.
            Location::Job(_) if waited < NOTABLE_WAIT * 5 => {
                let waiting = Obstacle::Waiting("its pod to answer".into());
                return Ok(Err((site.to_string(), obstacle.unwrap_or(waiting))));
            }
            Location::Job(_) => format!("see why: kubectl describe {site}"),
        };
        let stuck = Obstacle::Stuck(format!("it is out of reach: {why}"), fix);
        Ok(Err((site.to_string(), obstacle.unwrap_or(stuck))))
    }

    fn runner(&self) -> Result<String> {
        digest(serde_json::to_vec(&self.revision.config.runner)?)
    }

    fn hosts(&self) -> Vec<&SshHost> {
        let Some(Runner::Ssh(hosts)) = &self.revision.config.runner else {
            return Vec::new();
        };
        let is_wanted = |it: &&SshHost| self.host.as_ref().is_none_or(|host| *host == it.host);
        hosts.iter().filter(is_wanted).collect()
    }

    /// `None` while no host has a free place.
    fn stored_or_new(&self, purpose: Purpose) -> Result<Option<Site>> {
        let (env, mut hosts) = (&self.repository.env, self.hosts());
        let needs_a_place = purpose == Purpose::Attempt;
        if let Some(site) = self.site()? {
            if needs_a_place && self.place.borrow().is_none() {
                hosts.retain(|it| site.location == Location::Host(it.host.clone()));
                self.place
                    .replace(ssh::take_place(env, &hosts)?.map(|it| it.1));
            }
            return Ok(Some(site));
        }
        let location = match &self.revision.config.runner {
            None => anyhow::bail!("the config has no `runner` any more"),
            Some(Runner::Kubernetes(cluster)) => {
                let mut cluster = cluster.clone();
                pin(&mut cluster, env, &self.revision.layout.checkout)?;
                Location::Job(Job::on(&cluster))
            }
            Some(Runner::Ssh(_)) => {
                let mut silent = self.silent_hosts.borrow_mut();
                if hosts.iter().all(|it| silent.contains(&it.host)) {
                    silent.clear();
                }
                hosts.retain(|it| !silent.contains(&it.host));
                let chosen = match needs_a_place {
                    true => ssh::take_place(env, &hosts)?.map(|(host, lock)| (host, Some(lock))),
                    false => hosts.first().map(|host| (*host, None)),
                };
                let Some((host, lock)) = chosen else {
                    silent.clear();
                    return Ok(None);
                };
                self.place.replace(lock);
                Location::Host(host.host.clone())
            }
        };
        let word = self.name.to_lowercase().replace(['_', '.'], "-");
        let unique = uuid::Uuid::new_v4().as_fields().0;
        let name = format!("swarm-{:.36}-{unique:08x}", word.trim_matches('-'));
        let layout = &self.revision.layout;
        let site = Site {
            keeping: needs_a_place.then(|| Keeping {
                refs: layout.saved_ref(self.name),
                archive: layout.kept_dir().join(format!("{name}.tar")),
            }),
            has_teardown: self.revision.config.teardown.is_some(),
            runner: self.runner()?,
            program: None,
            location,
            name,
        };
        self.file.write(&site)?;
        Ok(Some(site))
    }

    async fn advance(&self, site: &mut Site, waited: Duration) -> Result<Option<Obstacle>> {
        let (env, before) = (&self.repository.env, site.clone());
        let Location::Job(job) = &mut site.location else {
            return Ok(None);
        };
        let mut cluster = match &self.revision.config.runner {
            Some(Runner::Kubernetes(cluster)) => Some(cluster.clone()),
            _ => None,
        };
        if let Some(cluster) = &mut cluster {
            pin(cluster, env, &self.revision.layout.checkout)?;
        }
        let times = [patience(&self.revision), waited];
        let obstacle = job.advance(env, &site.name, cluster.as_ref(), times);
        let obstacle = obstacle.await?;
        if *site != before {
            self.file.write(site)?;
        }
        Ok(obstacle)
    }

    /// If no host answers, the fault may be this machine's, and the site may be well.
    async fn meet_silence(
        &self,
        site: &Site,
        host: &str,
        why: &str,
        is_late: bool,
    ) -> Result<Option<Obstacle>> {
        self.silent_hosts.borrow_mut().insert(host.into());
        if site.program.is_none() {
            // Nothing has been sent there, so the next try may take another host.
            self.forget()?;
        } else if is_late && self.hosts().iter().all(|it| it.host != host) {
            return Ok(Some(Obstacle::Lost(format!(
                "it has left the config: {why}"
            ))));
        } else if is_late {
            for other in self.hosts().iter().filter(|it| it.host != host) {
                if ssh::answers(&self.repository.env, &other.host).await? {
                    return Ok(Some(Obstacle::Lost(format!("it no longer answers: {why}"))));
                }
            }
        }
        Ok(None)
    }

    async fn connect(&self, site: &mut Site, needs: &Needs) -> Result<Result<Opened, String>> {
        let (repository, before) = (self.repository, site.clone());
        // A mirror of a shallow clone could not serve a deeper one.
        let shallow = optional(fs_err::read(repository.common_dir.join("shallow")))?;
        let folder = SiteFolder {
            root: site.root().into(),
            name: site.name.clone(),
            repository: digest(format!("{:?} {shallow:?}", repository.common_dir))?,
            is_host: matches!(site.location, Location::Host(_)),
            patience: patience(&self.revision).min(self.longest_absence),
        };
        let connected = site.connect(repository, &folder).await?;
        if *site != before {
            self.file.write(site)?;
        }
        let mut connection = match connected {
            Ok(connection) => connection,
            Err(why) => return Ok(Err(why)),
        };
        let supplied = async {
            let frame = wire::receive(&mut connection.reader, &repository.git).await?;
            let greeting: Greeting = frame.message;
            let (has, mut known) = (greeting.copies.as_deref(), greeting.mirrored.clone());
            let opening = Opening::gather(repository, &self.revision, needs, has)?;
            let mut sender = Sender {
                pipe: &mut connection.writer,
                repository,
                known: &mut known,
            };
            let base = [self.revision.base.as_str()];
            let tags = opening.tags.values().cloned().collect();
            sender.send_with(opening, &base, tags).await?;
            known.extend(greeting.has.iter().cloned());
            Ok((greeting, known))
        };
        Ok(match wire::unless_cut(supplied.await)? {
            None => Err(connection.first_line().await.err().unwrap_or_default()),
            Some((greeting, known)) => Ok(Opened {
                site: site.clone(),
                connection,
                greeting,
                known,
            }),
        })
    }

    /// Removes the site, if there is one, with all that it holds. If it cannot be reached, it stays
    /// on file for another try, and the reason is returned.
    pub async fn remove(&self) -> Result<Result<(), String>> {
        let Some(site) = self.site()? else {
            return Ok(Ok(()));
        };
        let removed = site.remove(&self.repository.env).await?;
        if removed.is_ok() {
            self.forget()?;
        }
        Ok(removed.map_err(|why| format!("{site} could not be removed yet: {why}")))
    }

    /// For a site that is lost, or no longer wanted. What cannot be removed now is tried again later.
    pub async fn abandon(&self) -> Result<()> {
        if let Some(site) = self.site()? {
            let is_gone = match &site.location {
                Location::Job(job) => job.delete(&self.repository.env, &site.name).await?.is_ok(),
                Location::Host(host) if self.silent_hosts.borrow().contains(host) => false,
                Location::Host(_) => site.empty_and_remove(self.repository).await.is_ok(),
            };
            if !is_gone {
                site.put_off_removal(&self.repository.folders)?;
            }
        }
        self.forget()
    }

    fn forget(&self) -> Result<()> {
        self.place.take();
        self.file.remove()
    }
}
