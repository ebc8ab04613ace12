//! Learns which pull requests have been merged or closed.

use anyhow::Result;

use super::Round;
use crate::attempt::Order;
use crate::forge::RemotePull;
use crate::git::Oid;
use crate::state::{Pull, PullState, Snapshot};
use crate::text;

impl Round<'_, '_> {
    /// The base is fetched last, so that it holds whatever is seen to be merged.
    pub(super) fn follow(&mut self) -> Result<()> {
        let mut seen = Vec::new();
        for pull in self
            .pulls()
            .iter()
            .filter(|it| it.state != PullState::Merged)
        {
            let remote = match pull.number() {
                Some(number) => Some(self.forge.api.pull(number)?),
                // A kill may have cut off the answer that had its number.
                None if pull.pushed().is_some() => {
                    self.forge.api.pull_from(&self.head_name(pull))?
                }
                None => None,
            };
            seen.extend(remote.map(|remote| (pull.clone(), remote)));
        }
        self.forge.fetch(self.queue.project)?;
        for (mut pull, remote) in seen {
            pull.take_in(&remote);
            if remote.is_merged() && remote.base.branch == self.forge.remotes.branch {
                self.note_merged(&mut pull, &remote)?;
            }
            self.store(&pull)?;
            self.seen.insert(pull.branch, remote);
        }
        // Work may also have come in by another way.
        self.queue.ledger.merged = Snapshot::read(self.queue.project)?.ledger.merged;
        self.queue.save()
    }

    /// `OWNER:BRANCH`.
    pub(super) fn head_name(&self, pull: &Pull) -> String {
        format!("{}:{}", self.forge.remotes.source.owner, pull.branch)
    }

    /// Only the version that was merged counts. A push may have come just too late.
    fn note_merged(&mut self, pull: &mut Pull, remote: &RemotePull) -> Result<()> {
        let (project, head) = (self.queue.project, Oid::parse(&remote.head.sha)?);
        let is_in = |commit: &Oid| project.repo.holds(&head, commit).unwrap_or(false);
        let version = pull
            .versions
            .iter()
            .rfind(|it| is_in(&it.head))
            .or(pull.pushed());
        let (snapshot, mut later) = (Snapshot::read(project)?, Vec::new());
        for step in version.iter().flat_map(|it| &it.steps) {
            self.queue
                .ledger
                .merged
                .insert(step.slug.clone(), step.commit.clone());
            let Some(task) = snapshot.task(&step.slug) else {
                continue;
            };
            let branch = self.mission().layout.branch(&step.slug);
            if task.pid.is_some() && task.record.verdict().is_none() {
                let (reason, round) = ("its pull request was merged".into(), self.mission().launch);
                project
                    .files
                    .inbox(&step.slug)
                    .post(&Order::Stop { reason, round })?;
                later.push(branch);
            } else if project
                .repo
                .tip(&branch)?
                .is_some_and(|tip| tip != step.commit)
            {
                later.push(branch);
            }
        }
        let later = text::list(later, 5);
        pull.remark = (!later.is_empty())
            .then(|| format!("it was merged before the latest work, which stays on {later}"));
        self.note(format!("the pull request {} is merged", pull.name()));
        Ok(())
    }
}

impl Pull {
    pub(super) fn take_in(&mut self, remote: &RemotePull) {
        self.opened = Some((remote.number, text::one_line(&remote.html_url, 300)));
        self.is_draft = remote.draft;
        self.state = match () {
            () if remote.is_merged() => PullState::Merged,
            () if remote.is_open() => PullState::Open,
            () => PullState::Closed,
        };
    }
}
