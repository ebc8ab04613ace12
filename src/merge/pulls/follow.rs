//! Learns which pull requests have been merged or closed.

use anyhow::Result;

use super::Round;
use crate::attempt::Order;
use crate::forge::RemotePull;
use crate::git::Oid;
use crate::state::{Pull, PullState, Snapshot, Version};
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
            seen.extend(remote.map(|remote| (pull.branch.clone(), remote)));
        }
        self.forge.fetch(self.queue.project)?;
        // The top of a stack comes first, since it may have been merged into what is merged next.
        seen.reverse();
        seen.sort_by_key(|(_, remote)| remote.base.branch == self.forge.remotes.branch);
        for (branch, remote) in seen {
            let Some(mut pull) = self.pull_from(&branch).cloned() else {
                continue;
            };
            pull.take_in(&remote);
            pull.other_base =
                Some(text::one_line(&remote.base.branch, 200)).filter(|it| !self.is_own_base(it));
            if remote.is_merged() {
                self.take_in_merge(&mut pull, &remote)?;
            }
            self.store(&pull)?;
            self.seen.insert(branch, remote);
        }
        // Work may also have come in by another way.
        self.queue.ledger.merged = Snapshot::read(self.queue.project)?.ledger.merged;
        self.queue.save()
    }

    /// Whether swarm, or GitHub when it deletes a merged branch, could have chosen `branch` as a base.
    pub(super) fn is_own_base(&self, branch: &str) -> bool {
        branch == self.forge.remotes.branch || self.pull_from(branch).is_some()
    }

    /// `OWNER:BRANCH`.
    pub(super) fn head_name(&self, pull: &Pull) -> String {
        format!("{}:{}", self.forge.remotes.source.owner, pull.branch)
    }

    /// Only the version that was merged counts. A push may have come just too late, and a task
    /// that came only with that push is left without a pull request.
    fn take_in_merge(&mut self, pull: &mut Pull, remote: &RemotePull) -> Result<()> {
        let (repo, head) = (&self.queue.project.repo, Oid::parse(&remote.head.sha)?);
        if !repo.has_object(&head) {
            // Without its commits, the latest version is taken for the one that was merged.
            let _ = self.forge.remotes.fetch_pull(remote.number);
        }
        let is_in = |it: &&Version| repo.holds(&head, &it.head).unwrap_or(false);
        let Some(version) = pull.versions.iter().rfind(is_in).or(pull.pushed()).cloned() else {
            return Ok(());
        };
        pull.slugs.retain(|slug| version.holds(slug));
        if remote.base.branch == self.forge.remotes.branch {
            return self.note_merged(pull, &version);
        }
        let Some(lower) = self.pull_from(&remote.base.branch).cloned() else {
            return Ok(());
        };
        pull.remark = (lower.state == PullState::Merged).then(|| {
            let tasks = text::list(&pull.slugs, 5);
            format!(
                "it was merged into {} too late, so it did not bring {tasks} to the base",
                lower.name()
            )
        });
        self.note(format!(
            "the pull request {} is merged into {}",
            pull.name(),
            lower.name()
        ));
        if lower.state != PullState::Merged {
            self.join(lower, &version, remote)?;
        }
        pull.slugs.clear();
        Ok(())
    }

    /// Makes the tasks of `upper`, which was merged into the branch of `lower`, a part of that one.
    fn join(&mut self, mut lower: Pull, upper: &Version, merged: &RemotePull) -> Result<()> {
        let (repo, git) = (&self.queue.project.repo, &self.queue.project.git);
        let Some(mut version) = lower.pushed().cloned() else {
            return Ok(());
        };
        let mut parent = &upper.onto;
        for step in &upper.steps {
            let from = std::mem::replace(&mut parent, &step.made);
            if version.holds(&step.slug) {
                continue;
            }
            // What it stood on may hold people's edits, which must not pass for swarm's own work.
            let mut step = step.clone();
            if from != version.made() {
                let tree = git.apply_in_memory(from, &step.made, version.made())?.tree;
                step.made =
                    git.private_commit(&tree, &[version.made()], &repo.message_of(&step.made)?)?;
            }
            lower.slugs.push(step.slug.clone());
            version.steps.push(step);
        }
        self.queue.worktree.keep(version.made())?;
        // The branch may have been deleted since, with a merge of its own.
        version.head = match (self.head_of(&lower)?, &merged.merge_commit_sha) {
            (Some(head), _) => head,
            (None, Some(commit)) => Oid::parse(commit)?,
            (None, None) => version.head,
        };
        lower.versions.push(version);
        self.store(&lower)
    }

    fn note_merged(&mut self, pull: &mut Pull, version: &Version) -> Result<()> {
        let project = self.queue.project;
        let (snapshot, mut later) = (Snapshot::read(project)?, Vec::new());
        for step in &version.steps {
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
