//! Serves an attempt at the other end of a pipe.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::sync::mpsc;

use super::Supervisor;
use crate::attempt::remote::commits_of;
use crate::attempt::remote::wire::{self, Frame, Sender, ToAttempt, ToMission};
use crate::attempt::{Answer, Link, Order, Report, Start};
use crate::error::describe;
use crate::git::{Oid, RefEdit, branch_ref};
use crate::model::Phase;

/// It outlasts any one pipe.
pub struct Relay<'a> {
    supervisor: &'a Supervisor,
    start: Start,
    last_report: String,
}

impl<'a> Relay<'a> {
    /// `start` comes from [`Supervisor::begin`].
    pub fn new(supervisor: &'a Supervisor, start: Start) -> Self {
        let last_report = String::new();
        Self {
            supervisor,
            start,
            last_report,
        }
    }

    /// Returns when the pipe is gone.
    pub async fn serve(
        &mut self,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let (project, mut reader) = (&*self.supervisor.project, BufReader::new(reader));
        // Reading goes on during a long write, so that the two sides never wait for each other.
        let (inlet, frames) = mpsc::unbounded_channel();
        let receiving = async {
            loop {
                let _ = inlet.send(wire::receive(&mut reader, project).await?);
            }
        };
        let sender = Sender {
            pipe: writer,
            repository: project,
            known: BTreeSet::new(),
        };
        let result: Result<()> = tokio::select! {
            biased;
            result = self.converse(sender, frames) => result,
            result = receiving => result,
        };
        result.or_else(|error| wire::is_cut(&error).then_some(()).ok_or(error))
    }

    async fn converse(
        &mut self,
        mut sender: Sender<'_, impl AsyncWrite + Unpin>,
        mut frames: mpsc::UnboundedReceiver<Frame<ToMission>>,
    ) -> Result<()> {
        let (supervisor, none) = (self.supervisor, BTreeSet::new);
        let (base, own) = (
            self.start.assignment.revision.base.clone(),
            self.start
                .assignment
                .revision
                .layout
                .branch(&supervisor.slug),
        );
        let staging = self.start.assignment.revision.layout.staging();
        let shared = [&*base, &staging];
        let Some(ToMission::Hello {
            version,
            epoch,
            has,
        }) = frames.recv().await.map(|it| it.message)
        else {
            bail!("the attempt did not say hello");
        };
        sender.known = has;
        let refusal = match epoch {
            _ if version != wire::VERSION => Some("it runs another version of swarm"),
            Some(epoch) if epoch != self.start.record.starts => Some("it has been replaced"),
            Some(_) => None,
            // Only the first attempt to report in has this epoch.
            None if !self.last_report.is_empty() => Some("the task has an attempt already"),
            None => {
                let (start, all) = (self.start.clone(), [&*base, &staging, &own]);
                let commits = commits_of(&start.record);
                sender.send(self.specs()?, &[], none()).await?;
                sender
                    .send(ToAttempt::Start(start.into()), &all, commits)
                    .await?;
                None
            }
        };
        if let Some(reason) = refusal {
            return sender
                .send(ToAttempt::Refused(reason.into()), &[], none())
                .await;
        }
        // What was sent through an earlier pipe may not have arrived.
        supervisor.assignment.take();
        supervisor.is_taken_over.set(None);
        loop {
            let orders = supervisor.orders()?;
            if orders.iter().any(|it| matches!(it.order, Order::Assign(_))) {
                sender.send(self.specs()?, &[], none()).await?;
            }
            if !orders.is_empty() {
                sender
                    .send(ToAttempt::Orders(orders), &shared, none())
                    .await?;
            }
            let frame = tokio::select! {
                biased;
                Some(frame) = frames.recv() => frame,
                woken = supervisor.tick() => {
                    woken?;
                    continue;
                }
            };
            match frame.message {
                ToMission::Report(id, report) => {
                    if id > self.last_report {
                        self.store(report, frame.branches.get(&own))?;
                        self.last_report.clone_from(&id);
                    }
                    sender.send(ToAttempt::Received(id), &[], none()).await?;
                }
                ToMission::Request(id, request) => {
                    let (answer, mut commits) = (supervisor.request(request).await, none());
                    if let Ok(Answer::Foundation(Some(built_on))) = &answer {
                        commits.insert(built_on.commit.clone());
                    }
                    let answer = ToAttempt::Answer(id, answer.map_err(|error| describe(&error)));
                    sender.send(answer, &shared, commits).await?;
                }
                ToMission::Hello { .. } => bail!("the attempt said hello twice"),
            }
        }
    }

    fn specs(&self) -> Result<ToAttempt> {
        let (files, mission) = (
            &self.supervisor.project.files,
            self.supervisor.project.mission()?,
        );
        let slugs = mission.plan.tasks.iter().map(|task| &task.slug);
        let specs = slugs.map(|slug| Ok((slug.clone(), files.brief(slug).read_or_default()?.spec)));
        Ok(ToAttempt::Specs(specs.collect::<Result<_>>()?))
    }

    /// Of all refs, only the task's branch and its saved work follow the attempt's.
    fn store(&self, mut report: Report, tip: Option<&Oid>) -> Result<()> {
        let Supervisor { project, slug, .. } = self.supervisor;
        if let Report::Checkpoint(record) = &mut report {
            let (layout, branch) = (
                &self.start.assignment.revision.layout,
                self.start.assignment.revision.layout.branch(slug),
            );
            let kept = record.saved.iter().map(|saved| &saved.commit).chain(tip);
            let kept = kept.chain(record.verdict().map(|verdict| &verdict.from));
            let name = |it: &Oid| layout.saved_ref(&format!("{slug}/{}", it.short()));
            let mut refs = Vec::from_iter(kept.map(|commit| (name(commit), commit)));
            refs.extend(tip.map(|tip| (branch_ref(&branch), tip)));
            refs.retain(|(name, commit)| {
                project.repo.resolve(name).ok().flatten().as_ref() != Some(commit)
            });
            for (name, commit) in &refs {
                (project.git).edit_refs("take an attempt's work", &[RefEdit::Set(name, commit)])?;
            }
            // A verdict from elsewhere is only a claim, so the queue inspects the changes again.
            if let Phase::Done(verdict) = &mut record.phase {
                verdict.is_inspected = false;
            }
        }
        self.supervisor.report(report)
    }
}
