//! Takes in what an attempt on a site reports. Code that an agent wrote runs there, so a verdict is
//! only a claim, and of all refs only the task's own follow the site's.

use anyhow::Result;

use super::Supervisor;
use crate::attempt::remote::commits_of;
use crate::attempt::{Link, Report};
use crate::git::{Oid, RefEdit, branch_ref};
use crate::model::{Event, EventKind, Phase, Record, Verdict};
use crate::site::Site;
use crate::state::Snapshot;
use crate::text;
use crate::worktree::Host;

impl Supervisor {
    pub(super) fn take_from_site(&self, report: Report) -> Result<()> {
        match report {
            Report::Checkpoint(record) => self.take_checkpoint(*record),
            Report::Event(event) => self.report(Report::Event(event.made_plain())),
            report => self.report(report),
        }
    }

    fn take_checkpoint(&self, mut record: Record) -> Result<()> {
        let earlier = self.record.borrow().clone();
        (record.starts, record.site) = (earlier.starts, earlier.site.clone());
        (record.delay, record.disk_bytes) = (None, 0);
        // The user may have sent these to a task that was stopped while its site was out of reach.
        let unknown = earlier.messages.iter().skip(record.messages.len());
        let has_missed = unknown.len() > 0;
        record.messages.extend(unknown.cloned());

        let claim = record.verdict().cloned();
        let saved = record
            .saved
            .clone()
            .filter(|_| record.saved != earlier.saved);
        if let Some(saved) = &saved {
            self.keep(&saved.commit)?;
        }
        // The branch moves only with a save, so that it always fits the saved files.
        let tip = claim.as_ref().map(|it| &it.commit);
        if let Some(tip) = tip.or(saved.as_ref().map(|it| &it.head)) {
            self.move_branch(tip)?;
        }
        if let Some(claim) = claim {
            record.phase = match earlier.verdict().filter(|it| it.commit == claim.commit) {
                Some(known) => Phase::Done(known.clone()),
                None if has_missed => Phase::Stopped("it has yet to read your message".into()),
                None => self.inspect(&record, claim)?,
            };
            if record.verdict().is_none() {
                record.passed.pop();
            }
        }
        let first = record.forks.first().filter(|_| record.owns_branch).cloned();
        self.store(record)?;
        // Until the record says that the branch is the task's, it would pass for someone else's.
        match (first, self.project.repo.tip(&self.branch()?)?) {
            (Some(fork), None) => self.move_branch(&fork),
            _ => Ok(()),
        }
    }

    /// Fetches what no checkpoint has held, before `site` is removed.
    pub(super) async fn take_remains(&self, site: &Site) -> Result<()> {
        let (project, record) = (&*self.project, self.record.borrow().clone());
        let known = Vec::from_iter(commits_of(&record));
        let remains = site.fetch_remains(project, &known).await?;
        if let Some(tip) = remains
            .tip
            .filter(|_| record.owns_branch && record.saved.is_some())
        {
            self.move_branch(&tip)?;
        }
        if let Some(archive) = site.archive().filter(|_| remains.archive_bytes > 0) {
            let files = text::plain(&text::list(remains.files.iter().map(|it| it.display()), 5));
            let news = format!(
                "git cannot save {files}. That is kept in {}",
                archive.display()
            );
            self.note(EventKind::Notice, &news)?;
        }
        Ok(())
    }

    /// Scope and content are judged here again, and the queue runs the checks on a site of its own.
    fn inspect(&self, record: &Record, claim: Verdict) -> Result<Phase> {
        let (project, slug) = (&*self.project, &self.slug);
        let snapshot = Snapshot::read_for(project, slug)?;
        let Ok(mut branch) = snapshot.branch(project, slug) else {
            return Ok(Phase::Stopped("the task is no longer in the plan".into()));
        };
        branch.record = record;
        let (claimed, base_run) = (project.claimed_by(slug)?, project.base_run()?);
        Ok(
            match branch.inspect(&claim.commit, &claimed, &base_run.byproducts)? {
                Ok(mut verdict) => {
                    verdict.warnings.retain(|it| !claim.warnings.contains(it));
                    (verdict.warnings).extend(claim.warnings.iter().map(|it| text::plain(it)));
                    Phase::Done(verdict)
                }
                Err(refusal) => {
                    let site = record.site.as_deref().unwrap_or_default();
                    let why = format!("it passed its gate on {site}, but not here: {refusal}");
                    let why = project.secrets()?.hide(&why);
                    (self.log)(&Event::now(EventKind::Failed, &why));
                    Phase::Failed(why)
                }
            },
        )
    }

    pub(super) fn branch(&self) -> Result<String> {
        Ok(self.project.mission()?.layout.branch(&self.slug))
    }

    fn keep(&self, commit: &Oid) -> Result<()> {
        let what = format!("{}/{}", self.slug, commit.short());
        self.set_ref(&self.project.mission()?.layout.saved_ref(&what), commit)
    }

    fn move_branch(&self, tip: &Oid) -> Result<()> {
        let (project, branch) = (&*self.project, self.branch()?);
        let old = project.repo.tip(&branch)?;
        // The user may have committed there meanwhile.
        if let Some(old) = old.filter(|old| !project.repo.holds(tip, old).unwrap_or(false)) {
            self.keep(&old)?;
        }
        self.set_ref(&branch_ref(&branch), tip)
    }

    fn set_ref(&self, name: &str, commit: &Oid) -> Result<()> {
        let project = &self.project;
        if project.repo.resolve(name)?.as_ref() == Some(commit) {
            return Ok(());
        }
        (project.git).edit_refs("take an attempt's work", &[RefEdit::Set(name, commit)])
    }
}
