//! An attempt on a site. Its reports wait in an outbox for as long as there is no connection.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Answer, Assignment, Delivery, Link, News, Order, Pending, Report, Request, Start};
use crate::agent::{Allowance, PortableLogins};
use crate::error::describe;
use crate::git::Oid;
use crate::model::Record;
use crate::plan::Slug;
use crate::site::SiteFolder;
use crate::site::wire::{self, Frame, Sender};
use crate::store::{JsonFile, Mailbox, write_if_changed};
use crate::worktree::Repository;

const TICK: Duration = Duration::from_secs(1);

/// A mission that takes longer than this to answer is out of reach.
const ANSWER_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum ToMission {
    /// The ids grow, so that a report which is sent again is known.
    Report(String, Report),
    Request(u64, Request),
    /// No attempt runs here, and the mission has stored every report. With the cause, if the
    /// attempt could not come to an ending.
    Idle(Option<String>),
}

#[derive(Serialize, Deserialize)]
pub enum ToAttempt {
    /// Only for a site that is idle.
    Start(Box<Start>),
    /// For the worker to look up. They come before each assignment.
    Specs(BTreeMap<Slug, String>),
    Orders(Vec<Delivery>),
    Answer(u64, Result<Answer, String>),
    /// The report with this id is stored.
    Received(String),
    /// A stored login has been renewed.
    Logins(PortableLogins),
}

pub struct RemoteAttempt {
    folder: SiteFolder,
    exe: PathBuf,
    /// As of the last report. It is stored, so that a new process can carry on.
    start: RefCell<Option<Start>>,
    /// `Err` once the attempt is idle.
    state: RefCell<Result<(), Option<String>>>,
    outbox: Mailbox<Report>,
    orders: RefCell<Vec<Delivery>>,
    /// The ids of all orders so far, since each may come twice.
    seen: RefCell<BTreeSet<String>>,
    /// The latest, with its number. An attempt makes one at a time.
    request: RefCell<Option<(u64, Request)>>,
    requests: Cell<u64>,
    answer: RefCell<Option<Result<Answer, String>>>,
    last_news: RefCell<News>,
    /// The cost at which the attempt has used up its share of the last allowance.
    end_of_share: Cell<f64>,
    /// There is something to send.
    has_mail: Notify,
    /// Something has come in, or the record has changed.
    has_news: Notify,
}

impl RemoteAttempt {
    pub fn stored_start(folder: &SiteFolder) -> JsonFile<Start> {
        JsonFile::new(folder.file("start.json"))
    }

    pub fn open(folder: &SiteFolder, exe: &Path) -> Result<Rc<Self>> {
        let (outbox, mut seen) = (Mailbox::new(folder.file("outbox")), BTreeSet::new());
        for (_, report) in outbox.read()? {
            if let Report::Taken(id) = report {
                seen.insert(id);
            }
        }
        let start = Self::stored_start(folder).read()?;
        let is_due = (start.as_ref()).is_some_and(|it| it.record.phase.is_under_way());
        Ok(Rc::new(Self {
            folder: folder.clone(),
            exe: exe.into(),
            start: start.into(),
            state: RefCell::new(is_due.then_some(()).ok_or(None)),
            outbox,
            orders: RefCell::default(),
            seen: seen.into(),
            request: RefCell::default(),
            requests: Cell::new(0),
            answer: RefCell::default(),
            last_news: RefCell::default(),
            end_of_share: Cell::new(f64::INFINITY),
            has_mail: Notify::new(),
            has_news: Notify::new(),
        }))
    }

    pub fn has_started(&self) -> bool {
        self.start.borrow().is_some()
    }

    /// Runs each attempt that the mission starts, and never returns.
    pub async fn work(self: &Rc<Self>) {
        let is_allowance = |it: &Delivery| matches!(it.order, Order::Allowance(..));
        loop {
            // Without an allowance, the attempt would take its money to be unlimited.
            let is_due =
                || self.state.borrow().is_ok() && self.orders.borrow().iter().any(is_allowance);
            self.until(|| is_due().then_some(())).await;
            let ended = tokio::select! {
                ended = self.run() => ended,
                // That ends the agent. The attempt carries on when the mission is back.
                () = self.until_the_share_is_spent() => continue,
            };
            *self.state.borrow_mut() = Err(ended.err().map(|error| describe(&error)));
            self.has_mail.notify_one();
        }
    }

    async fn run(self: &Rc<Self>) -> Result<()> {
        let start = self.start.borrow().clone().context("there is no start")?;
        let Assignment {
            revision, base_run, ..
        } = start.assignment.clone();
        let host = self.folder.host(&self.exe, revision, base_run)?;
        super::run(&host.repository, start, self.clone()).await?;
        Ok(())
    }

    /// All attempts are told of the same money. While they hear nothing, each keeps to its part.
    async fn until_the_share_is_spent(&self) {
        let is_spent = || self.cost() >= self.end_of_share.get();
        loop {
            self.until(|| is_spent().then_some(())).await;
            let renewed = self.until(|| (!is_spent()).then_some(()));
            if timeout(ANSWER_TIME, renewed).await.is_err() {
                let mut orders = self.orders.borrow_mut();
                return orders.retain(|it| !matches!(it.order, Order::Allowance(..)));
            }
        }
    }

    fn cost(&self) -> f64 {
        let start = self.start.borrow();
        (start.as_ref().and_then(|it| it.record.usage.cost_usd)).unwrap_or(0.0)
    }

    async fn until<T>(&self, look: impl Fn() -> Option<T>) -> T {
        loop {
            match look() {
                Some(found) => return found,
                None => self.has_news.notified().await,
            }
        }
    }

    fn change_start<T>(&self, change: impl FnOnce(&mut Start) -> T) -> Result<T> {
        let mut start = self.start.borrow_mut();
        let start = start.as_mut().context("the attempt has no assignment")?;
        let changed = change(start);
        Self::stored_start(&self.folder).write(start)?;
        self.has_news.notify_waiters();
        Ok(changed)
    }

    fn move_here(&self, assignment: &mut Assignment) -> Result<()> {
        assignment.neighbours.clear();
        self.folder.move_here(&mut assignment.revision, &self.exe)
    }

    /// Uses one connection until it fails.
    pub async fn converse(
        &self,
        mut reader: impl AsyncBufRead + Unpin,
        sender: Sender<'_, impl AsyncWrite + Unpin>,
    ) -> Result<()> {
        let repository = sender.repository;
        let receiving = async {
            loop {
                let frame = wire::receive(&mut reader, &repository.git).await?;
                self.take(frame, repository)?;
                self.has_news.notify_waiters();
            }
        };
        tokio::select! {
            biased;
            result = receiving => result,
            result = self.keep_sending(sender) => result,
        }
    }

    async fn keep_sending(&self, mut sender: Sender<'_, impl AsyncWrite + Unpin>) -> Result<()> {
        let (mut last_report, mut last_request, mut is_idle_told) = (String::new(), 0, false);
        loop {
            let reports = self.outbox.read_after(&last_report)?;
            // A request follows the reports that came before it.
            let is_all_sent = reports.is_empty();
            for (id, report) in reports {
                let commits = match &report {
                    Report::Checkpoint(record) => commits_of(record),
                    _ => BTreeSet::new(),
                };
                sender.known.extend(self.missions_tips(sender.repository));
                let message = ToMission::Report(id.clone(), report);
                sender.send_with(message, &[], commits).await?;
                (last_report, is_idle_told) = (id, false);
            }
            let open = self.request.borrow().clone();
            let state = self.state.borrow().clone();
            match (open.filter(|(id, _)| *id > last_request), state) {
                _ if !is_all_sent => {}
                (Some((id, request)), Ok(())) => {
                    sender.send(ToMission::Request(id, request)).await?;
                    last_request = id;
                }
                (_, Err(failure))
                    if self.has_started() && !is_idle_told && self.outbox.read()?.is_empty() =>
                {
                    sender.send(ToMission::Idle(failure)).await?;
                    is_idle_told = true;
                }
                (_, state) => {
                    is_idle_told &= state.is_err();
                    self.has_mail.notified().await;
                }
            }
        }
    }

    /// Only the mission moves these branches, so it has their commits.
    fn missions_tips(&self, repository: &Repository) -> Vec<Oid> {
        let start = self.start.borrow();
        let revisions = start.iter().map(|it| &it.assignment.revision);
        let branches = revisions.flat_map(|it| [it.base.clone(), it.layout.staging()]);
        Vec::from_iter(branches.filter_map(|it| repository.repo.tip(&it).ok()?))
    }

    fn take(&self, frame: Frame<ToAttempt>, repository: &Repository) -> Result<()> {
        frame.follow_branches(repository)?;
        match frame.message {
            ToAttempt::Start(mut start) => {
                self.move_here(&mut start.assignment)?;
                Self::stored_start(&self.folder).write(&start)?;
                self.start.replace(Some(*start));
                *self.state.borrow_mut() = Ok(());
                // What the last attempt has not taken is still in the mission's inbox.
                self.orders.take();
                self.seen.take();
                self.has_mail.notify_one();
            }
            ToAttempt::Specs(specs) => {
                for (slug, spec) in specs {
                    write_if_changed(&repository.folders.spec(&slug), &spec)?;
                }
            }
            ToAttempt::Orders(deliveries) => {
                for delivery in deliveries {
                    self.take_order(delivery)?;
                }
            }
            ToAttempt::Answer(id, answer) => {
                if self.request.borrow_mut().take_if(|it| it.0 == id).is_some() {
                    self.answer.replace(Some(answer));
                }
            }
            ToAttempt::Received(id) => {
                self.outbox.remove(&id)?;
                self.has_mail.notify_one();
            }
            ToAttempt::Logins(logins) => self.folder.store_logins(&logins, &repository.env)?,
        }
        Ok(())
    }

    fn take_order(&self, mut delivery: Delivery) -> Result<()> {
        match &mut delivery.order {
            Order::Assign(assignment) => {
                self.move_here(assignment)?;
                self.change_start(|start| start.assignment = (**assignment).clone())?;
            }
            Order::Allowance(allowance, _) => {
                let start = self.start.borrow();
                let config = start.as_ref().map(|it| &it.assignment.revision.config);
                let parts = config.map_or(1, |it| it.limits.parallel) as f64;
                self.end_of_share.set(match allowance {
                    Allowance::Dollars(left) => self.cost() + *left / parts,
                    Allowance::Unlimited | Allowance::UsedUp(_) => f64::INFINITY,
                });
            }
            _ => {}
        }
        if (delivery.id.clone()).is_none_or(|id| self.seen.borrow_mut().insert(id)) {
            self.orders.borrow_mut().push(delivery);
        }
        Ok(())
    }

    /// The coordinator ends the attempt at the deadline, unless it is out of reach.
    fn stop_if_overdue(&self) -> Option<Delivery> {
        let deadline = self.start.borrow().as_ref()?.assignment.deadline?;
        let is_overdue = deadline.checked_add(ANSWER_TIME).ok()? < Timestamp::now();
        let (reason, round) = ("the deadline has passed (limits.until)".into(), u32::MAX);
        let order = Order::Stop { reason, round };
        is_overdue.then_some(Delivery { id: None, order })
    }
}

impl Link for RemoteAttempt {
    fn report(&self, report: Report) -> Result<()> {
        self.outbox.post(&report)?;
        self.has_mail.notify_one();
        match report {
            Report::Checkpoint(record) => self.change_start(|start| start.record = *record),
            Report::Evidence(evidence) => self.change_start(|start| start.evidence = *evidence),
            Report::Event(_) | Report::Quota(_) | Report::Answered { .. } | Report::Taken(_) => {
                Ok(())
            }
        }
    }

    fn orders(&self) -> Result<Vec<Delivery>> {
        let orders = self.orders.take().into_iter();
        Ok(orders.chain(self.stop_if_overdue()).collect())
    }

    fn wait(&self) -> Pending<'_, Result<()>> {
        let has_orders = self.until(|| (!self.orders.borrow().is_empty()).then_some(()));
        Box::pin(async {
            let _ = timeout(TICK, has_orders).await;
            Ok(())
        })
    }

    fn request(&self, request: Request) -> Pending<'_, Result<Answer>> {
        // No commit can come while the mission is out of reach, so its last news still holds.
        let stand_in = match request {
            Request::News => Some(Answer::News(self.last_news.borrow().clone())),
            Request::AgentsWithCredit => Some(Answer::AgentsWithCredit(Vec::new())),
            Request::Claim(_) | Request::Foundation { .. } => None,
        };
        self.requests.update(|count| count + 1);
        self.request.replace(Some((self.requests.get(), request)));
        self.answer.take();
        self.has_mail.notify_one();
        Box::pin(async {
            let answer = self.until(|| self.answer.take());
            let answer = match stand_in {
                Some(stand_in) => timeout(ANSWER_TIME, answer).await.unwrap_or(Ok(stand_in)),
                None => answer.await,
            };
            if let Ok(Answer::News(news)) = &answer {
                self.last_news.replace(news.clone());
            }
            answer.map_err(|why| anyhow!(why))
        })
    }
}

/// The objects that a record names, and that both sides need.
pub fn commits_of(record: &Record) -> BTreeSet<Oid> {
    let saved = (record.saved.iter())
        .flat_map(|it| it.staged.iter().chain(&it.merging).chain([&it.commit]));
    let verdict = record.verdict().into_iter();
    let verdict = verdict.flat_map(|it| [&it.commit, &it.from]);
    let all = record.forks.iter().chain(saved).chain(verdict);
    all.cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Git;
    use crate::model::{Event, EventKind};
    use crate::site::wire::{receive, without_commits};

    #[test]
    fn a_damaged_frame_is_an_error_or_a_message_that_can_be_sent_again() {
        let report = |report| ToMission::Report("1".into(), report);
        let samples = [
            report(Report::Checkpoint(Box::default())),
            report(Report::Evidence(Box::default())),
            report(Report::Event(Event::now(EventKind::Notice, "text"))),
            ToMission::Request(1, Request::Claim(vec!["a/b".into()])),
            ToMission::Idle(None),
        ];
        let samples = samples.map(|message| without_commits(message).unwrap());
        let folder = tempfile::tempdir().unwrap();
        let git = Git::new(folder.path(), &Default::default());
        let read_all = async {
            for bytes in crate::fuzz::damaged(&samples) {
                if let Ok(frame) = receive::<ToMission>(&mut bytes.as_bytes(), &git).await {
                    let again = without_commits(frame.message)?;
                    receive::<ToMission>(&mut again.as_bytes(), &git).await?;
                }
            }
            Ok(())
        };
        crate::process::block_on(read_all).unwrap();
    }
}
