//! Speaks for the mission over one connection to an attempt's site.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Supervisor;
use crate::attempt::remote::{ToAttempt, ToMission, commits_of};
use crate::attempt::{Answer, Link, Order, Start};
use crate::error::describe;
use crate::site::wire::{self, Frame, Sender};
use crate::site::{Needs, Opened};

/// How often the logins are read again.
const LOGIN_POLL: Duration = Duration::from_secs(15);

/// Besides its own and its needs', a worker on a site can look up so many specs.
const OTHER_SPECS: usize = 100;
const OTHER_BRANCHES: usize = 50;

/// How a conversation has ended, short of a cut.
pub(super) struct Idle {
    pub failure: Option<String>,
}

impl Supervisor {
    /// Sends `start` if there is one, and serves the attempt until it is idle. `None` if the
    /// connection was cut.
    pub(super) async fn relay(
        &self,
        opened: &mut Opened,
        needs: &Needs,
        start: Option<Start>,
    ) -> Result<Option<Idle>> {
        let (project, connection) = (&*self.project, &mut opened.connection);
        // Reading goes on during a long write, so that the two sides never wait for each other.
        let (inlet, frames) = mpsc::unbounded_channel();
        let receiving = async {
            loop {
                let frame = wire::receive(&mut connection.reader, &project.git).await;
                let has_failed = frame.is_err();
                let _ = inlet.send(frame);
                if has_failed {
                    std::future::pending::<()>().await;
                }
            }
        };
        let mut sender = Sender {
            pipe: &mut connection.writer,
            repository: project,
            known: &mut opened.known,
        };
        let is_first = !opened.greeting.has_started;
        opened.greeting.has_started = true;
        let conversation = async {
            if let Some(start) = start {
                self.send_start(&mut sender, start, is_first).await?;
            } else {
                // What was sent through an earlier connection may not have arrived.
                self.assignment.take();
            }
            self.is_taken_over.set(None);
            self.knows_allowance.set(false);
            self.converse(&mut sender, needs, frames).await
        };
        wire::unless_cut(tokio::select! {
            biased;
            result = conversation => result,
            never = receiving => never,
        })
    }

    /// A site that has had an attempt holds the task's branch, and its worktree.
    async fn send_start(
        &self,
        sender: &mut Sender<'_, impl AsyncWrite + Unpin>,
        start: Start,
        is_first: bool,
    ) -> Result<()> {
        let revision = start.assignment.revision.clone();
        let (staging, own) = (
            revision.layout.staging(),
            revision.layout.branch(&self.slug),
        );
        let mut branches = vec![revision.base.as_str(), &staging];
        branches.extend(is_first.then_some(own.as_str()));
        let named = self.branches_named_in(&(&start.assignment.brief, &start.record.messages))?;
        branches.extend(named.iter().map(String::as_str));
        sender.send(self.specs()?).await?;
        let commits = commits_of(&start.record);
        (sender.send_with(ToAttempt::Start(start.into()), &branches, commits)).await
    }

    async fn converse(
        &self,
        sender: &mut Sender<'_, impl AsyncWrite + Unpin>,
        needs: &Needs,
        mut frames: mpsc::UnboundedReceiver<Result<Frame<ToMission>>>,
    ) -> Result<Idle> {
        let (project, none) = (&*self.project, BTreeSet::new);
        let revision = project.mission()?.revision.clone();
        let shared = [revision.base.as_str(), &revision.layout.staging()];
        let (mut logins, mut logins_read) = (None, Instant::now());
        loop {
            let orders = self.orders()?;
            if orders.iter().any(|it| matches!(it.order, Order::Assign(_))) {
                sender.send(self.specs()?).await?;
            }
            if !orders.is_empty() {
                let named = self.branches_named_in(&orders)?;
                let branches = Vec::from_iter(named.iter().map(String::as_str).chain(shared));
                (sender.send_with(ToAttempt::Orders(orders), &branches, none())).await?;
            }
            if logins_read.elapsed() > LOGIN_POLL {
                let latest = needs.logins(project, &revision)?;
                if logins.as_ref() != Some(&latest) && !latest.files.is_empty() {
                    sender.send(ToAttempt::Logins(latest.clone())).await?;
                }
                (logins, logins_read) = (Some(latest), Instant::now());
            }
            let frame = tokio::select! {
                biased;
                Some(frame) = frames.recv() => frame?,
                woken = self.tick() => {
                    woken?;
                    continue;
                }
            };
            match frame.message {
                ToMission::Report(id, report) => {
                    if id > *self.last_report.borrow() {
                        self.take_from_site(report)?;
                        self.last_report.replace(id.clone());
                    }
                    sender.send(ToAttempt::Received(id)).await?;
                }
                ToMission::Request(id, request) => {
                    let (answer, mut commits) = (self.request(request).await, none());
                    if let Ok(Answer::Foundation(Some(built_on))) = &answer {
                        commits.insert(built_on.commit.clone());
                    }
                    let answer = ToAttempt::Answer(id, answer.map_err(|error| describe(&error)));
                    sender.send_with(answer, &shared, commits).await?;
                }
                ToMission::Idle(failure) => return Ok(Idle { failure }),
            }
        }
    }

    /// The other workers' branches that the agent is told of, and so may want to look at.
    fn branches_named_in(&self, told: &impl Serialize) -> Result<BTreeSet<String>> {
        let (text, own) = (serde_json::to_string(told)?, self.branch()?);
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"/@-.".contains(c));
        let names = words.map(|it| it.trim_end_matches('.'));
        let names = names.filter(|it| it.starts_with("worker/") && *it != own);
        let exists = |name: &&str| matches!(self.project.repo.tip(name), Ok(Some(_)));
        Ok(names
            .filter(exists)
            .take(OTHER_BRANCHES)
            .map(Into::into)
            .collect())
    }

    /// All specs for each task would grow with the square of the plan.
    fn specs(&self) -> Result<ToAttempt> {
        let (mission, own) = (self.project.mission()?, self.slug.task());
        let plan = &mission.plan;
        let needs = plan.task(&own).into_iter().flat_map(|task| &task.needs);
        let others = plan.tasks.iter().take(OTHER_SPECS).map(|task| &task.slug);
        let mut specs = BTreeMap::new();
        for slug in needs.chain(others).chain([&own]) {
            let spec = std::fs::read_to_string(self.project.files.spec(slug));
            specs.insert(slug.clone(), spec.unwrap_or_default());
        }
        Ok(ToAttempt::Specs(specs))
    }
}
