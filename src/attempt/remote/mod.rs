//! An attempt that shares no disk with its mission. It works in a repository of its own, and its
//! reports wait in an outbox for as long as there is no pipe.

pub mod wire;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::Notify;

use super::{Answer, Assignment, Delivery, Link, Order, Pending, Report, Request, Start};
use crate::git::{Git, Oid, RefEdit, Repo, branch_ref};
use crate::model::{Layout, Record};
use crate::plan::MissionName;
use crate::process::Env;
use crate::store::{JsonFile, Mailbox, write_if_changed};
use crate::worktree::{Repository, write_git_settings};
use wire::{Frame, Sender, ToAttempt, ToMission};

const TICK: Duration = Duration::from_secs(1);

/// Runs one attempt in `folder`, and returns once the mission has all of its reports. `connect`
/// waits for the next pipe. After a kill, the same call carries on.
pub async fn work<R: AsyncRead + Unpin, W: AsyncWrite + Unpin>(
    folder: &Path,
    env: Env,
    exe: &Path,
    mut connect: impl AsyncFnMut() -> Result<(R, W)>,
) -> Result<()> {
    let checkout = folder.join("repository");
    fs_err::create_dir_all(&checkout)?;
    // No branch of the mission's may be the one that is checked out.
    (Git::new(&checkout, &env).call("init -q --initial-branch=swarm/none")).run()?;
    let repository = Repository::new(Repo::open(&checkout)?, env, exe.into())?;
    let start = JsonFile::new(folder.join("start.json"));
    let outbox = Mailbox::new(folder.join("outbox"));
    let taken = outbox
        .read()?
        .into_iter()
        .filter_map(|(_, report)| match report {
            Report::Taken(id) => Some(id),
            _ => None,
        });
    let link = Rc::new(Remote {
        start: start.read()?.into(),
        stored_start: start,
        outbox,
        layout: Layout {
            id: String::new(),
            name: MissionName::default(),
            worktrees: folder.join("worktrees"),
            git_hooks: repository.git.git_path("hooks")?,
            exe: exe.into(),
            checkout,
        },
        orders: RefCell::default(),
        seen: RefCell::new(taken.collect()),
        request: RefCell::default(),
        answer: RefCell::default(),
        has_mail: Notify::new(),
        has_news: Notify::new(),
    });
    let stay_in_touch = async {
        loop {
            let (reader, writer) = connect().await?;
            match link.converse(&repository, reader, writer).await {
                Err(error) if !wire::is_cut(&error) => return Err(error),
                _ => {}
            }
        }
    };
    let attempt = async {
        let start = link.until(|| Ok(link.start.borrow().clone())).await?;
        if start.record.phase.is_under_way() {
            let Assignment {
                revision, base_run, ..
            } = &start.assignment;
            write_git_settings(&repository, revision, &base_run.byproducts)?;
            super::run(&repository, start, link.clone()).await?;
        }
        (link.until(|| Ok(link.outbox.read()?.is_empty().then_some(())))).await
    };
    tokio::select! {
        biased;
        result = attempt => result,
        result = stay_in_touch => result,
    }
}

struct Remote {
    /// As of the last report. It is stored, so that a new process can carry on.
    start: RefCell<Option<Start>>,
    stored_start: JsonFile<Start>,
    outbox: Mailbox<Report>,
    layout: Layout,
    orders: RefCell<Vec<Delivery>>,
    /// The ids of all orders so far, since each may come twice.
    seen: RefCell<BTreeSet<String>>,
    /// The latest, with its number. An attempt makes one at a time.
    request: RefCell<Option<(u64, Request)>>,
    answer: RefCell<Option<Result<Answer, String>>>,
    /// There is something to send.
    has_mail: Notify,
    /// Something has come in.
    has_news: Notify,
}

impl Remote {
    async fn until<T>(&self, look: impl Fn() -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(found) = look()? {
                return Ok(found);
            }
            self.has_news.notified().await;
        }
    }

    fn change_start(&self, change: impl FnOnce(&mut Start)) -> Result<()> {
        let mut start = self.start.borrow_mut();
        let start = start.as_mut().context("the attempt has no assignment")?;
        change(start);
        self.stored_start.write(start)
    }

    /// The mission's paths mean nothing here.
    fn move_here(&self, assignment: &mut Assignment) {
        let layout = &mut Rc::make_mut(&mut assignment.revision).layout;
        let id = std::mem::take(&mut layout.id);
        *layout = Layout {
            name: layout.name.clone(),
            id,
            ..self.layout.clone()
        };
        assignment.neighbours.clear();
    }

    /// Uses one pipe until it fails.
    async fn converse(
        &self,
        repository: &Repository,
        reader: impl AsyncRead + Unpin,
        pipe: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let mut reader = BufReader::new(reader);
        let receiving = async {
            loop {
                self.take(wire::receive(&mut reader, repository).await?, repository)?;
                self.has_news.notify_waiters();
            }
        };
        let known = BTreeSet::new();
        let sender = Sender {
            pipe,
            repository,
            known,
        };
        tokio::select! {
            biased;
            result = receiving => result,
            result = self.keep_sending(sender) => result,
        }
    }

    async fn keep_sending(&self, mut sender: Sender<'_, impl AsyncWrite + Unpin>) -> Result<()> {
        let (repo, none) = (&sender.repository.repo, BTreeSet::new);
        let missions_tips = || match &*self.start.borrow() {
            Some(start) => {
                let branches = [
                    &start.assignment.revision.base,
                    &start.assignment.revision.layout.staging(),
                ];
                branches
                    .iter()
                    .filter_map(|it| repo.base(it).ok()?)
                    .collect()
            }
            None => none(),
        };
        let hello = ToMission::Hello {
            version: wire::VERSION,
            epoch: self.start.borrow().as_ref().map(|it| it.record.starts),
            has: missions_tips(),
        };
        sender.send(hello, &[], none()).await?;
        let (mut last_report, mut last_request) = (String::new(), 0);
        loop {
            sender.known.extend(missions_tips());
            for (id, report) in self.outbox.read_after(&last_report)? {
                let (mut branch, mut commits) = (None, none());
                if let (Report::Checkpoint(record), Some(start)) = (&report, &*self.start.borrow())
                {
                    branch = Some(
                        start
                            .assignment
                            .revision
                            .layout
                            .branch(&start.assignment.task.slug),
                    );
                    commits = commits_of(record);
                }
                let (message, branch) = (ToMission::Report(id.clone(), report), branch.as_deref());
                sender.send(message, branch.as_slice(), commits).await?;
                last_report = id;
            }
            // A request follows the reports that came before it.
            let open = self.request.borrow().clone();
            match open.filter(|(id, _)| *id > last_request && self.answer.borrow().is_none()) {
                Some(_) if !self.outbox.read_after(&last_report)?.is_empty() => {}
                Some((id, request)) => {
                    sender
                        .send(ToMission::Request(id, request), &[], none())
                        .await?;
                    last_request = id;
                }
                None => self.has_mail.notified().await,
            }
        }
    }

    fn take(&self, frame: Frame<ToAttempt>, repository: &Repository) -> Result<()> {
        for (branch, tip) in &frame.branches {
            if repository.repo.tip(branch)?.as_ref() != Some(tip) {
                let name = branch_ref(branch);
                (repository.git).edit_refs("follow the mission", &[RefEdit::Set(&name, tip)])?;
            }
        }
        match frame.message {
            ToAttempt::Start(mut start) => {
                self.move_here(&mut start.assignment);
                self.stored_start.write(&start)?;
                self.start.replace(Some(*start));
            }
            ToAttempt::Specs(specs) => {
                for (slug, spec) in specs {
                    write_if_changed(&repository.folders.spec(&slug), &spec)?;
                }
            }
            ToAttempt::Orders(deliveries) => {
                for mut delivery in deliveries {
                    if let Order::Assign(assignment) = &mut delivery.order {
                        self.move_here(assignment);
                        self.change_start(|start| start.assignment = (**assignment).clone())?;
                    }
                    if (delivery.id.clone()).is_none_or(|id| self.seen.borrow_mut().insert(id)) {
                        self.orders.borrow_mut().push(delivery);
                    }
                }
            }
            ToAttempt::Answer(id, answer) => {
                if self.request.borrow().as_ref().is_some_and(|it| it.0 == id) {
                    self.answer.replace(Some(answer));
                }
            }
            ToAttempt::Received(id) => self.outbox.remove(&id)?,
            ToAttempt::Refused(reason) => bail!("the mission refuses this attempt: {reason}"),
        }
        Ok(())
    }
}

impl Link for Remote {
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
        Ok(self.orders.take())
    }

    fn wait(&self) -> Pending<'_, Result<()>> {
        let has_orders = self.until(|| Ok((!self.orders.borrow().is_empty()).then_some(())));
        Box::pin(async {
            tokio::time::timeout(TICK, has_orders)
                .await
                .unwrap_or(Ok(()))
        })
    }

    fn request(&self, request: Request) -> Pending<'_, Result<Answer>> {
        let id = self.request.take().map_or(1, |(last, _)| last + 1);
        self.request.replace(Some((id, request)));
        self.answer.take();
        self.has_mail.notify_one();
        let answer = self.until(|| Ok(self.answer.borrow().clone()));
        Box::pin(async { answer.await?.map_err(|why| anyhow!(why)) })
    }
}

/// The commits that a record names, and that both sides need.
pub fn commits_of(record: &Record) -> BTreeSet<Oid> {
    let saved = record.saved.iter().map(|saved| &saved.commit);
    let verdict = record
        .verdict()
        .into_iter()
        .flat_map(|it| [&it.commit, &it.from]);
    let all = record.forks.iter().chain(saved).chain(verdict);
    all.cloned().collect()
}
