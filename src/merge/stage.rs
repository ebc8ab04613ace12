//! Keeps `swarm/staging` at the base plus every done task that passes with the others.

use anyhow::Result;

use super::{Integration, LeftOut, Queue};
use crate::error::describe;
use crate::git::{Oid, RefEdit, branch_ref};
use crate::model::EventKind;
use crate::state::{
    Clash, DoneTask, FollowUps, QaStanding, QueueFailure, Snapshot, State, TaskStatus,
};
use crate::store::digest;
use crate::text;
use crate::worktree::Caches;

/// Names the staging that is due. `None` if there is nothing new to try.
pub fn staging_request(snapshot: &Snapshot) -> Option<String> {
    let (ledger, wanted) = (&snapshot.ledger, snapshot.stageable());
    let base = snapshot.base_tip.as_ref()?;
    let staging = ledger
        .staging
        .as_ref()
        .filter(|_| ledger.staging_launch == snapshot.mission.launch);
    let is_fresh = staging
        .and_then(|chain| chain.steps_after(base))
        .is_some_and(|steps| {
            let mut pairs = steps.iter().zip(&wanted);
            steps.len() == wanted.len() && pairs.all(|(step, task)| step.is_of(task))
        });
    let has_news = wanted
        .iter()
        .any(|task| snapshot.task(&task.slug).is_some_and(|task| !task.staged));
    let is_staged = is_fresh && !has_news;
    if wanted.is_empty() || is_staged && !(ledger.staging_is_warm && is_last(snapshot)) {
        return None;
    }
    let again = if is_staged { " from scratch" } else { "" };
    let request = request(snapshot, Some(base), &wanted)? + again;
    ledger
        .trouble
        .as_ref()
        .is_none_or(|trouble| trouble.request != request)
        .then_some(request)
}

/// Whether no task is left to run. The last staging runs from scratch, so that a merge need not
/// wait.
pub(super) fn is_last(snapshot: &Snapshot) -> bool {
    let is_left = |task: &TaskStatus| match task.state {
        State::Merged => false,
        State::Done => task.stale.is_some(),
        State::Conflict => task.clash.as_ref().is_some_and(|clash| clash.on_staging),
        state => !state.is_dead_end() && snapshot.mission.rounds.contains_key(&task.slug),
    };
    snapshot.overrun().is_some() || !snapshot.tasks.iter().any(is_left)
}

pub struct LandingRequest {
    pub name: String,
    tasks: Vec<DoneTask>,
    /// The commit that passed QA, where QA was asked for. No other files may land.
    tested: Option<Oid>,
}

/// What `launch --merge` is to land now.
pub fn landing_request(snapshot: &Snapshot) -> Option<LandingRequest> {
    let tested = match snapshot.qa_standing() {
        QaStanding::Unasked => None,
        QaStanding::Passed(commit) => Some(commit),
        QaStanding::Due | QaStanding::NotPassed(_) => return None,
    };
    let tasks = snapshot.requested();
    let name = request(snapshot, tested.as_ref(), &tasks)?;
    let is_due = snapshot.mission.merge_at_end && !tasks.is_empty();
    (is_due && snapshot.ledger.landed.as_ref() != Some(&name)).then_some(LandingRequest {
        name,
        tasks,
        tested,
    })
}

fn request(snapshot: &Snapshot, commit: Option<&Oid>, tasks: &[DoneTask]) -> Option<String> {
    let tasks: Vec<_> = tasks.iter().map(|task| (&task.commit, task.pass)).collect();
    digest(serde_json::to_vec(&(snapshot.mission.launch, commit, tasks)).ok()?).ok()
}

impl Queue<'_> {
    /// Does the staging that is due, if any.
    pub async fn stage(&mut self) -> Result<()> {
        let snapshot = Snapshot::read(self.project)?;
        let (Some(request), Some(base)) = (staging_request(&snapshot), &snapshot.base_tip) else {
            return Ok(());
        };
        let caches = match is_last(&snapshot) {
            true => Caches::Drop,
            false => Caches::Keep,
        };
        let result = self.restage(caches, base, &snapshot.stageable()).await;
        self.record_trouble(request, result)
    }

    /// Stages anew after tasks have left the mission, also those that clashed with them.
    pub async fn stage_the_rest(&mut self) -> Result<()> {
        self.ledger.clashes.clear();
        self.save()?;
        let snapshot = Snapshot::read(self.project)?;
        match snapshot
            .base_tip
            .as_ref()
            .filter(|_| self.ledger.owns_staging)
        {
            Some(base) => {
                self.restage(Caches::Drop, base, &snapshot.stageable())
                    .await?
            }
            None => return Ok(()),
        }
        self.save()
    }

    /// Does the landing that `launch --merge` asked for, if it is due.
    pub async fn land_unasked(&mut self) -> Result<()> {
        let Some(request) = landing_request(&Snapshot::read(self.project)?) else {
            return Ok(());
        };
        let result = match self.mend() {
            Ok(()) => self
                .land(&request.tasks, request.tested.as_ref())
                .await
                .map(drop),
            failed => failed,
        };
        self.ledger.landed = Some(request.name.clone());
        self.record_trouble(request.name, result)
    }

    fn record_trouble(&mut self, request: String, result: Result<()>) -> Result<()> {
        let recorder = self.worktree.recorder;
        self.ledger.trouble = result.err().map(|error| {
            let reason = recorder.clean(&describe(&error));
            recorder.note(EventKind::Failed, &reason);
            QueueFailure { request, reason }
        });
        self.save()
    }

    async fn restage(&mut self, caches: Caches, base: &Oid, candidates: &[DoneTask]) -> Result<()> {
        self.mend()?;
        let integration = self
            .integrate(caches, &FollowUps::default(), base, candidates)
            .await?;
        let chain = &integration.chain;
        self.ledger.staging_is_warm = caches != Caches::Drop && {
            let trees = self.trees(chain, self.worktree.check_time()?)?;
            !self.is_green(&trees, chain.steps.len(), Caches::Drop)?
        };
        self.move_staging(chain.tip())?;
        let new = chain
            .steps
            .iter()
            .filter(|step| self.ledger.staged.get(&step.slug) != Some(&step.commit));
        let new = new.map(|step| match self.ledger.combined.get(&step.slug) {
            Some(files) => format!("{} (combined in {})", step.slug, text::list(files, 5)),
            None => step.slug.to_string(),
        });
        let new = text::list(new, 20);
        let recorder = self.worktree.recorder;
        match new.is_empty() {
            true => recorder.note(EventKind::Done, "with nothing new to stage"),
            false => recorder.note(EventKind::Staged, new),
        }
        self.ledger.staged.clear();
        self.ledger.staging = Some(chain.clone());
        self.ledger.staging_launch = self.mission.launch;
        self.record(&integration, candidates, true);
        Ok(())
    }

    pub(super) fn record(
        &mut self,
        integration: &Integration,
        candidates: &[DoneTask],
        on_staging: bool,
    ) {
        for step in &integration.chain.steps {
            self.ledger
                .staged
                .insert(step.slug.clone(), step.commit.clone());
            self.ledger.clashes.remove(&step.slug);
        }
        for DoneTask {
            slug, commit, pass, ..
        } in candidates
        {
            match integration.left_out.get(slug) {
                Some(LeftOut::AlreadyMerged) => {
                    drop(self.ledger.merged.insert(slug.clone(), commit.clone()))
                }
                Some(LeftOut::Clashed(reason)) => {
                    let (pass, reason) = (*pass, self.worktree.recorder.clean(reason));
                    self.worktree
                        .recorder
                        .note(EventKind::Refused, format!("{slug}: {reason}"));
                    let earlier = self.ledger.clashes.get(slug);
                    let goes_first = !on_staging || earlier.is_some_and(|it| it.goes_first);
                    self.ledger.clashes.insert(
                        slug.clone(),
                        Clash {
                            pass,
                            reason,
                            on_staging,
                            goes_first,
                        },
                    );
                }
                Some(LeftOut::HeldBy(_)) | None => {}
            }
        }
    }

    fn move_staging(&mut self, to: &Oid) -> Result<()> {
        if !self.ledger.owns_staging {
            self.ledger.owns_staging = true;
            self.save()?;
        }
        let (worktree, name) = (&self.worktree, branch_ref(&self.mission.layout.staging()));
        let git = worktree
            .shared_git()
            .with_limit(worktree.revision.check_time(self.ledger.check_took));
        let Some(from) = worktree.repository.repo.resolve(&name)? else {
            return git.edit_refs("stage", &[RefEdit::Create(&name, to)]);
        };
        // Someone may have committed there, or made a branch of their own from it.
        if !worktree.repository.repo.holds(to, &from)? {
            worktree.keep(&from)?;
        }
        self.move_branch(&self.mission.layout.staging(), &from, to, "stage")
    }
}
