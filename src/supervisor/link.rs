//! The supervisor as its attempt sees it.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::Supervisor;
use crate::agent::LastAnswer;
use crate::attempt::{Answer, Delivery, Link, News, Order, Pending, Report, Request};
use crate::state::{Meter, Mission, Snapshot};
use crate::worktree::Host;

impl Link for Supervisor {
    fn report(&self, report: Report) -> Result<()> {
        let files = &self.project.files;
        match report {
            Report::Event(event) => (self.log)(&event),
            Report::Checkpoint(record) => {
                let is_current = record.starts == self.record.borrow().starts;
                ensure!(is_current, "this attempt has been replaced");
                self.store(*record)?;
            }
            Report::Evidence(evidence) => files.evidence(&self.slug).write(&evidence)?,
            Report::Quota(quota) => {
                self.project.note_quota(&*self.project.mission()?, &quota)?;
                self.knows_allowance.set(false);
            }
            Report::Answered { agent, model, at } => {
                let is_of_probe = false;
                self.project
                    .note_answer(agent, model, LastAnswer { at, is_of_probe })?;
            }
            Report::Taken(id) => files.inbox(&self.slug).remove(&id)?,
        }
        Ok(())
    }

    fn orders(&self) -> Result<Vec<Delivery>> {
        let (project, slug) = (&self.project, &self.slug);
        // The inbox is read first, so that a message never overtakes the assignment that it is about.
        let stored = project.files.inbox(slug).read()?;
        let (mission, mut orders) = (project.mission()?, Vec::new());
        let has_message = stored.iter().any(|(_, it)| matches!(it, Order::Message(_)));
        if mission.stopped {
            let (reason, round) = (Mission::STOP_REASON.into(), u32::MAX);
            orders.push(Order::Stop { reason, round });
        } else if mission.plan.task(slug).is_none() {
            let (reason, round) = ("the task is no longer in the plan".into(), u32::MAX);
            orders.push(Order::Stop { reason, round });
        } else if has_message || !self.is_assigned(&mission)? {
            orders.push(Order::Assign(self.assign()?.into()));
            self.knows_allowance.set(false);
        }
        if !self.knows_allowance.replace(true) {
            orders.push(Order::Allowance(
                Meter::new(project).allowance()?,
                project.known_quotas()?,
            ));
        }
        // The user's lock is freed however they leave, so the task never waits for one who is gone.
        let is_taken_over = project.files.takeover_lock(slug).holder()?.is_some();
        if self.is_taken_over.replace(Some(is_taken_over)) != Some(is_taken_over) {
            orders.push(Order::TakeOver(is_taken_over));
        }
        let stored = stored.into_iter().map(|(id, order)| (Some(id), order));
        let all = orders.into_iter().map(|order| (None, order)).chain(stored);
        Ok(all.map(|(id, order)| Delivery { id, order }).collect())
    }

    fn wait(&self) -> Pending<'_, Result<()>> {
        Box::pin(self.tick())
    }

    fn request(&self, request: Request) -> Pending<'_, Result<Answer>> {
        let answer = || {
            let (project, slug) = (&*self.project, &self.slug);
            Ok(match request {
                Request::Claim(paths) => Answer::Claim(self.claim(&paths)?),
                Request::News => {
                    let ledger = Snapshot::read_for(project, slug)?.ledger;
                    Answer::News(News {
                        others: project.others_work(&ledger, slug)?,
                        is_base_flaky: ledger.flaky_base,
                        answered: project.files.logins().read_or_default()?.answered,
                    })
                }
                Request::AgentsWithCredit => {
                    Answer::AgentsWithCredit(Snapshot::read(project)?.agents_with_credit(slug))
                }
                Request::Foundation { from, needs } => {
                    let snapshot = Snapshot::read_for(project, slug)?;
                    Answer::Foundation(self.foundation(&snapshot, &from, &needs)?)
                }
            })
        };
        Box::pin(std::future::ready(answer()))
    }
}

impl Supervisor {
    fn is_assigned(&self, mission: &Mission) -> Result<bool> {
        let base_run = self.project.base_run()?;
        Ok(self.assignment.borrow().as_ref().is_some_and(|last| {
            Rc::ptr_eq(&last.revision, &mission.revision) && last.base_run == base_run
        }))
    }
}
