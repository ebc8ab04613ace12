//! Runs a task's attempt on a site: takes up the one that is there, or starts one, and replaces a
//! site that is lost.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until, timeout};

use super::relay::Idle;
use super::{Supervisor, TICK};
use crate::attempt::{Order, Start};
use crate::error::{Problem, describe};
use crate::model::{Event, EventKind, Phase, Record};
use crate::site::{Lost, MOST_LOSSES, Needs, Opened, Reach, Site, Waits};
use crate::state::Mission;
use crate::worktree::{Host, Worktree};

/// How long a site gets to hand in its work when its task is ended from outside.
const RECALL_TIME: Duration = Duration::from_secs(12);

/// What came of one connection.
enum Contact {
    Cut,
    /// The site has handed in all that it has, and no attempt runs there.
    Idle,
    /// The site is still there, but has met trouble.
    Troubled(String),
    Lost(String),
}

impl Supervisor {
    /// A task stays where its work is, also if the config has changed since.
    pub(super) fn runs_on_a_site(&self) -> Result<bool> {
        let project = &*self.project;
        if Site::file(&project.folders, self.slug.as_str())
            .path()
            .exists()
        {
            return Ok(true);
        }
        let resources = project.resources(self.slug.as_str(), |_| {})?;
        Ok(project.mission()?.config.runner.is_some()
            && !Worktree::new(project, &resources)?.exists()?)
    }

    fn reach(&self) -> Result<(Reach<'_>, Needs)> {
        let (project, mission) = (&*self.project, self.project.mission()?);
        let follow_ups = project.files.follow_ups().read_or_default()?;
        let planned = mission.plan.task(&self.slug);
        let reassigned =
            planned.and_then(|it| mission.reassign(it, &self.record.borrow(), &follow_ups));
        let needs = Needs::of_attempt(&mission, reassigned.as_ref().or(planned));
        Ok((
            Reach::new(project, project.revision()?, self.slug.as_str()),
            needs,
        ))
    }

    /// Returns once the task has an ending, or has made way for a supervisor of a later launch.
    pub(super) async fn run_on_a_site(&self) -> Result<()> {
        let (launch, (reach, mut needs)) = (self.project.mission()?.launch, self.reach()?);
        let (mut has_begun, mut losses, mut saved) = (false, 0, None);
        // The start that the site has yet to get.
        let mut start = None;
        let mut opened = None;
        let mut contact = match reach.site()? {
            Some(_) => self.take_up(launch).map(|()| Contact::Cut)?,
            None => Contact::Idle,
        };
        loop {
            let record = self.record.borrow().clone();
            if std::mem::replace(&mut saved, record.saved.clone()) != record.saved {
                losses = 0;
            }
            if let Contact::Troubled(cause) | Contact::Lost(cause) = &contact {
                losses += 1;
                self.note(EventKind::Crashed, cause)?;
                if losses >= MOST_LOSSES {
                    drop(opened);
                    reach.abandon().await?;
                    let why = format!("{cause}. That has happened {losses} times in a row");
                    return self.end_here(Phase::Failed(why));
                }
            }
            let is_lost = matches!(contact, Contact::Lost(_));
            if is_lost {
                opened = None;
                reach.abandon().await?;
                self.last_report.take();
            }
            if is_lost || matches!(contact, Contact::Idle) {
                let is_under_way = record.phase.is_under_way();
                if is_under_way && !is_lost && self.project.mission()?.launch != launch {
                    return Ok(());
                }
                // The user may have committed to the branch of a task that is done.
                if has_begun && !is_under_way || record.verdict().is_some() {
                    opened = None;
                    self.remove_site(&reach).await?;
                }
                if has_begun && !is_under_way {
                    return Ok(());
                }
                (start, has_begun) = (self.begin()?, true);
                if start.is_none() {
                    drop(opened);
                    return self.remove_site(&reach).await;
                }
                // A fresh attempt may be another agent's.
                needs = self.reach()?.1;
            }
            let next_try = Instant::now() + TICK;
            let opening = async {
                match opened.take() {
                    Some(opened) => Ok(Ok(opened)),
                    None => self.open(&reach, &needs).await,
                }
            };
            let result = tokio::select! {
                biased;
                result = opening => result,
                reason = self.until_stopped() => {
                    self.recall().await?;
                    return self.end_here(Phase::Stopped(reason?));
                }
            };
            contact = match result {
                Ok(Ok(mut fresh)) => {
                    let contact = self.serve(&mut fresh, &needs, &mut start).await?;
                    opened = (!matches!(contact, Contact::Cut)).then_some(fresh);
                    contact
                }
                Ok(Err(Lost(cause))) => Contact::Lost(cause),
                Err(error) if Problem::within(&error).is_some() => {
                    // The cause may lie here, so a site with work stays until that is fetched.
                    if !reach.site()?.is_some_and(|it| it.may_hold_work()) {
                        reach.abandon().await?;
                    }
                    return self.end_here(Phase::Failed(describe(&error)));
                }
                Err(error) => return Err(error),
            };
            if matches!(contact, Contact::Cut) {
                sleep_until(next_try).await;
            }
        }
    }

    /// Tells the coordinator that this supervisor is there. After a launch, the attempt that is still
    /// running has to start again, with the new limits and logins.
    fn take_up(&self, launch: u32) -> Result<()> {
        let mut record = self.record.borrow().clone();
        record.starts += 1;
        if self.project.mission()?.rounds.get(&self.slug) > Some(&record.round) {
            let (reason, round) = (format!("launch {launch} starts it again"), record.round);
            let inbox = self.project.files.inbox(&self.slug);
            inbox.post(&Order::Stop { reason, round })?;
        }
        self.store(record)
    }

    async fn open(&self, reach: &Reach<'_>, needs: &Needs) -> Result<Result<Opened, Lost>> {
        let tell = |why: &str| {
            self.note(EventKind::Waiting, why)?;
            self.change_record(|record| record.delay = Some(why.into()))
        };
        let opened = reach.open(needs, Waits::ForAnything, &tell).await?;
        if let Ok(Opened { site, .. }) = &opened {
            let (name, known) = (site.to_string(), self.record.borrow().clone());
            if known.site.as_ref() != Some(&name) || known.delay.is_some() {
                self.note(EventKind::Preparing, &format!("running on {name}"))?;
            }
            self.change_record(|record| (record.site, record.delay) = (Some(name), None))?;
        }
        Ok(opened)
    }

    async fn serve(
        &self,
        opened: &mut Opened,
        needs: &Needs,
        start: &mut Option<Start>,
    ) -> Result<Contact> {
        let site = opened.site.to_string();
        if let Some(trouble) = opened.greeting.trouble.take() {
            return Ok(Contact::Troubled(format!("on {site}, {trouble}")));
        }
        let mut start = start.take();
        if !opened.greeting.has_started {
            // Each agent's conversation lies on the site where it was held.
            self.change_record(|record| record.conversations.clear())?;
            let Some(start) = &mut start else {
                return Ok(Contact::Idle);
            };
            start.record.conversations.clear();
        }
        Ok(match self.relay(opened, needs, start).await? {
            None => Contact::Cut,
            Some(Idle { failure: None }) => Contact::Idle,
            Some(Idle { failure: Some(why) }) => Contact::Lost(format!("{site} has failed: {why}")),
        })
    }

    /// For the time in which no attempt can take the order. It returns the reason.
    async fn until_stopped(&self) -> Result<String> {
        // A site that answers gets the order itself, and then saves its turn.
        self.tick().await?;
        loop {
            let mission = self.project.mission()?;
            if mission.stopped || mission.plan.task(&self.slug).is_none() {
                return Ok(Mission::STOP_REASON.into());
            }
            let latest = mission.rounds.get(&self.slug).copied().unwrap_or_default();
            for (_, order) in self.project.files.inbox(&self.slug).read()? {
                match order {
                    Order::Stop { reason, round } if round >= latest => return Ok(reason),
                    _ => {}
                }
            }
            self.tick().await?;
        }
    }

    /// Stops the attempt on the task's site, takes in its work, and removes the site. One that is out
    /// of reach stays on file, so that the next launch can fetch its work.
    pub(super) async fn recall(&self) -> Result<()> {
        let (reach, mut needs) = self.reach()?;
        needs.is_recall = true;
        let Some(site) = reach.site()? else {
            return Ok(());
        };
        let inbox = self.project.files.inbox(&self.slug);
        let (reason, round) = (Mission::STOP_REASON.into(), self.record.borrow().round);
        let stop = Order::Stop { reason, round };
        let recalled = async {
            match reach.open(&needs, Waits::Never, &|_| Ok(())).await? {
                Err(Lost(_)) => reach.abandon().await.map(|()| true),
                Ok(mut opened) if opened.greeting.has_started => {
                    inbox.post(&stop)?;
                    anyhow::Ok(self.relay(&mut opened, &needs, None).await?.is_some())
                }
                _ => Ok(true),
            }
        };
        let is_empty =
            !site.may_hold_work() || matches!(timeout(RECALL_TIME, recalled).await, Ok(Ok(true)));
        for (id, _) in inbox.read()?.iter().filter(|(_, order)| *order == stop) {
            inbox.remove(id)?;
        }
        if is_empty {
            return self.remove_site(&reach).await;
        }
        let news = format!("{site} is out of reach. `swarm launch` fetches what it has done since");
        self.note(EventKind::Waiting, &news)
    }

    /// The work of a task that is done is all in its verdict.
    async fn remove_site(&self, reach: &Reach<'_>) -> Result<()> {
        let is_done = self.record.borrow().verdict().is_some();
        if let Some(site) = reach.site()?.filter(|_| !is_done)
            && let Err(error) = self.take_remains(&site).await
        {
            let why = format!("{site} stays, since it has not handed in all its work: {error:#}");
            return self.note(EventKind::Notice, &why);
        }
        if let Err(why) = reach.remove().await? {
            return self.note(EventKind::Notice, &why);
        }
        self.last_report.take();
        Ok(())
    }

    pub(super) fn note(&self, kind: EventKind, text: &str) -> Result<()> {
        (self.log)(&Event::now(kind, &self.project.secrets()?.hide(text)));
        Ok(())
    }

    fn change_record(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.borrow().clone();
        change(&mut record);
        if record == *self.record.borrow() {
            return Ok(());
        }
        self.store(record)
    }
}
