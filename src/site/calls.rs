//! Has a site do one piece of work, such as a check, while the mission waits for the result.
//!
//! The work ends with its connection, and the mission then asks again.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::sync::{Mutex, mpsc};

use super::wire::{self, Sender};
use super::{Lost, MOST_LOSSES, Needs, Opened, Reach, SiteFolder, Waits};
use crate::agent::{self, Allowance, Observer, Quota, Usage};
use crate::error::{Kind, Problem};
use crate::git::Oid;
use crate::model::{BaseRun, Event, EventKind, Revision};
use crate::worktree::{Resources, Worktree};

#[derive(Serialize, Deserialize)]
enum ToSite<C> {
    Call {
        /// The worktree's.
        name: String,
        revision: Rc<Revision>,
        base_run: Rc<BaseRun>,
        allowance: Allowance,
        call: C,
    },
    Allowance(Allowance),
}

#[derive(Serialize, Deserialize)]
enum FromSite<R> {
    Event(Event),
    Used(Usage),
    Quota(Quota),
    Done(Result<R, Problem>),
}

/// The mission's side. It keeps its connection from one call to the next.
pub struct Caller<'a> {
    pub reach: Reach<'a>,
    needs: Needs,
    opened: Mutex<Option<Opened>>,
}

/// For work that asks no model.
pub struct Unmetered;

impl Observer for Unmetered {
    fn take(&self, _: &agent::Event) -> Result<()> {
        Ok(())
    }
}

impl<'a> Caller<'a> {
    pub fn new(reach: Reach<'a>, needs: Needs) -> Self {
        Self {
            reach,
            needs,
            opened: Mutex::default(),
        }
    }

    /// The site does `call` in its own twin of `worktree`, which need not exist here. It gets
    /// `commit` first. `meter` hears what its agent uses.
    pub async fn call<R: DeserializeOwned>(
        &self,
        worktree: &Worktree<'_>,
        (call, commit): (&impl Serialize, Option<&Oid>),
        meter: &dyn Observer,
        waits: Waits,
    ) -> Result<R> {
        let recorder = worktree.recorder;
        let tell = |why: &str| {
            recorder.note(EventKind::Waiting, why);
            Ok(())
        };
        let (mut kept, mut losses) = (self.opened.lock().await, 0);
        loop {
            let opened = match kept.take() {
                Some(opened) => Ok(opened),
                None => self.reach.open(&self.needs, waits, &tell).await?,
            };
            let cause = match opened {
                Ok(mut opened) => match opened.greeting.trouble.take() {
                    Some(trouble) => {
                        let cause = format!("on {}, {trouble}", opened.site);
                        *kept = Some(opened);
                        cause
                    }
                    None => {
                        let result = exchange(&mut opened, worktree, (call, commit), meter);
                        if let Some(result) = wire::unless_cut(result.await)? {
                            let site = &kept.insert(opened).site;
                            return Ok(result.map_err(|problem| Problem {
                                message: format!("on {site}, {}", problem.message),
                                ..problem
                            })?);
                        }
                        format!("the connection to {} was cut", opened.site)
                    }
                },
                Err(Lost(cause)) => {
                    self.reach.abandon().await?;
                    cause
                }
            };
            losses += 1;
            if losses >= MOST_LOSSES {
                let problem = Problem::refused(format!(
                    "{cause}. That has happened {losses} times in a row"
                ));
                return Err(problem.hint("swarm doctor").into());
            }
            recorder.note(EventKind::Notice, cause);
        }
    }

    /// Says in the log if the site could not be removed.
    pub async fn remove(&self, worktree: &Worktree<'_>) -> Result<()> {
        self.opened.lock().await.take();
        if let Err(why) = self.reach.remove().await? {
            worktree.recorder.note(EventKind::Notice, why);
        }
        Ok(())
    }
}

async fn exchange<R: DeserializeOwned>(
    opened: &mut Opened,
    worktree: &Worktree<'_>,
    (call, commit): (&impl Serialize, Option<&Oid>),
    meter: &dyn Observer,
) -> Result<Result<R, Problem>> {
    let (repository, revision) = (worktree.repository, &worktree.revision);
    let mut sender = Sender {
        pipe: &mut opened.connection.writer,
        repository,
        known: &mut opened.known,
    };
    let message = ToSite::Call {
        name: worktree.name.into(),
        revision: revision.clone(),
        base_run: worktree.base_run()?,
        allowance: meter.allowance()?,
        call,
    };
    let commits = commit.into_iter().cloned().collect();
    sender
        .send_with(message, &[&revision.base], commits)
        .await?;
    loop {
        let frame = wire::receive(&mut opened.connection.reader, &repository.git);
        match frame.await?.message {
            FromSite::Event(event) => worktree.recorder.pass_on(&event),
            FromSite::Used(usage) => {
                meter.take(&agent::Event::Used(usage))?;
                let allowance = ToSite::<()>::Allowance(meter.allowance()?);
                sender.send(allowance).await?;
            }
            FromSite::Quota(quota) => meter.take(&agent::Event::Quota(quota))?,
            FromSite::Done(result) => return Ok(result),
        }
    }
}

/// The site's stand-in for the mission's meter.
struct Meter<R> {
    outbox: mpsc::UnboundedSender<FromSite<R>>,
    allowance: Rc<RefCell<Allowance>>,
}

impl<R> Observer for Meter<R> {
    fn take(&self, event: &agent::Event) -> Result<()> {
        let _ = match event {
            agent::Event::Used(usage) => self.outbox.send(FromSite::Used(*usage)),
            agent::Event::Quota(quota) => self.outbox.send(FromSite::Quota(quota.clone())),
            _ => Ok(()),
        };
        Ok(())
    }

    fn allowance(&self) -> Result<Allowance> {
        Ok(self.allowance.borrow().clone())
    }
}

/// The site's side: has `work` do each call, until the pipe is gone.
pub async fn serve<C: DeserializeOwned, R: Serialize + 'static>(
    folder: &SiteFolder,
    mut reader: impl AsyncBufRead + Unpin,
    mut sender: Sender<'_, impl AsyncWrite + Unpin>,
    work: impl AsyncFn(&Worktree, C, &dyn Observer) -> Result<R>,
) -> Result<()> {
    let repository = sender.repository;
    let allowance = Rc::new(RefCell::new(Allowance::Unlimited));
    let ((inlet, mut calls), (outbox, mut replies)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let receiving = async {
        loop {
            let frame = wire::receive(&mut reader, &repository.git).await?;
            frame.follow_branches(repository)?;
            match frame.message {
                ToSite::Allowance(left) => drop(allowance.replace(left)),
                ToSite::Call {
                    name,
                    revision,
                    base_run,
                    allowance: left,
                    call,
                } => {
                    allowance.replace(left);
                    let _ = inlet.send((name, revision, base_run, call));
                }
            }
        }
    };
    let sending = async {
        while let Some(reply) = replies.recv().await {
            sender.send(reply).await?;
        }
        Ok(())
    };
    let meter = Meter {
        outbox: outbox.clone(),
        allowance: allowance.clone(),
    };
    let working = async {
        while let Some((name, mut revision, base_run, call)) = calls.recv().await {
            folder.move_here(&mut revision, &repository.exe)?;
            let (host, log) = (
                folder.host(&repository.exe, revision, base_run)?,
                outbox.clone(),
            );
            let sink = move |event: &Event| drop(log.send(FromSite::Event(event.clone())));
            let recorder = host.repository.recorder(&host.revision, sink);
            let resources = Resources::new(&host.repository, &name, recorder);
            let worktree = Worktree::new(&host, &resources)?;
            worktree.take_over(&host.revision.layout.staging())?;
            let result = work(&worktree, call, &meter).await.map_err(|error| {
                let problem = Problem::within(&error);
                Problem {
                    kind: problem.map_or(Kind::Refused, |it| it.kind),
                    message: resources.recorder.clean(&format!("{error:#}")),
                    hint: problem.and_then(|it| it.hint.clone()),
                }
            });
            let _ = outbox.send(FromSite::Done(result));
        }
        Ok(())
    };
    tokio::select! {
        biased;
        result = receiving => result,
        result = sending => result,
        result = working => result,
    }
}
