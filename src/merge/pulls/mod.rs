//! Lands work by pull requests: opens them, keeps them up to date, and takes in what comes back.
//!
//! Every step can be made again, so a kill at any moment leaves no duplicate.

mod body;
mod feedback;
mod follow;
mod push;
mod stack;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::Queue;
use super::stage::is_last;
use crate::forge::{Api, Failure, RemotePull, Remotes};
use crate::model::EventKind;
use crate::plan::Slug;
use crate::state::{DoneTask, Grouping, Mission, Project, Pull, Snapshot, TaskStatus};
use crate::store::digest;

/// Gives the part of the report that is about these tasks, as Markdown.
pub type Describe = fn(&Project, &[Slug]) -> Result<String>;

const SOONEST: SignedDuration = SignedDuration::from_secs(2);
const LATEST: SignedDuration = SignedDuration::from_mins(2);

pub struct Forge {
    pub remotes: Remotes,
    api: Api,
}

impl Forge {
    pub fn find(project: &Project, base: &str) -> Result<Self> {
        let remotes = Remotes::find(&project.git, &project.repo, &project.env, base)?;
        let api = Api::new(remotes.target.clone(), &project.env, project.git.dir())?;
        Ok(Self { remotes, api })
    }

    /// Refuses now what would fail once there is work to push, and fetches the base.
    pub fn prepare(&self, project: &Project) -> Result<()> {
        self.api.require_access()?;
        self.fetch(project)?;
        self.remotes
            .try_push(&project.base_tip(&self.remotes.base())?)
    }

    pub fn fetch(&self, project: &Project) -> Result<()> {
        Remotes::fetch_base(&project.git, &project.repo, &self.remotes.base())
    }
}

/// One round of work on the pull requests.
struct Round<'a, 'q> {
    queue: &'a mut Queue<'q>,
    forge: &'a Forge,
    describe: Describe,
    /// What GitHub has said in this round, by branch.
    seen: BTreeMap<String, RemotePull>,
}

/// Names the look at the pull requests that is due, and the part of that name which says what for.
pub fn forge_request(snapshot: &Snapshot) -> Option<(String, String)> {
    let (mission, pulls) = (&snapshot.mission, &snapshot.ledger.pulls);
    if mission.opens_pulls.is_none() && snapshot.open_pulls().next().is_none() {
        return None;
    }
    let tasks = Vec::from_iter(ready(snapshot).into_iter().map(|it| (it.commit, it.pass)));
    let request =
        digest(serde_json::to_vec(&(mission.launch, tasks, is_last(snapshot))).ok()?).ok()?;
    let is_due = pulls.request != request || pulls.next_look.is_some_and(|it| it <= snapshot.at);
    is_due.then(|| (format!("{request} {:?}", pulls.next_look), request))
}

fn ready(snapshot: &Snapshot) -> Vec<DoneTask> {
    let staged = snapshot.tasks.iter().filter(|task| task.staged);
    snapshot.in_merge_order(staged.filter_map(TaskStatus::as_done).collect())
}

impl Queue<'_> {
    /// For `swarm merge --pr`.
    pub async fn open_pulls(
        &mut self,
        forge: &Forge,
        tasks: &[DoneTask],
        grouping: Grouping,
        describe: Describe,
    ) -> Result<()> {
        let mut round = Round::new(self, forge, describe);
        round.follow()?;
        let wanted = BTreeSet::from_iter(tasks.iter().map(|it| it.slug.clone()));
        for pull in &mut round.queue.ledger.pulls.all {
            pull.tried.clear();
        }
        let result = round.publish(tasks, &wanted, grouping).await;
        self.ledger.pulls.trouble.take_if(|_| result.is_ok());
        self.save().and(result)
    }

    /// Work that was edited and then merged on GitHub would seem to conflict with the new base.
    pub fn learn_of_merges(&mut self, describe: Describe) -> Result<()> {
        let snapshot = Snapshot::read(self.project)?;
        let staged_on = snapshot.ledger.staging.as_ref().map(|chain| &chain.base);
        if snapshot.open_pulls().next().is_none() || staged_on == snapshot.base_tip.as_ref() {
            return Ok(());
        }
        let forge = Forge::find(self.project, &self.mission.base)?;
        Round::new(self, &forge, describe).follow()
    }

    /// Does what is due while the swarm runs.
    pub async fn tend_pulls(&mut self, describe: Describe) -> Result<()> {
        let Some((_, request)) = forge_request(&Snapshot::read(self.project)?) else {
            return Ok(());
        };
        let result = self.try_to_tend(describe).await;
        let (now, recorder, pulls) = (
            Timestamp::now(),
            self.worktree.recorder,
            &mut self.ledger.pulls,
        );
        let failure = result.as_ref().err().and_then(|it| it.downcast_ref());
        let may_pass = matches!(
            failure,
            Some(Failure::RateLimit(_) | Failure::Unavailable(_))
        );
        pulls.failing_since = may_pass.then(|| pulls.failing_since.unwrap_or(now));
        // News is likeliest just after a push, and rare hours later.
        let pushes = pulls.all.iter().filter_map(|it| Some(it.pushed()?.at));
        let age = pulls
            .failing_since
            .or(pushes.max())
            .map(|it| now.duration_since(it));
        let next = now.checked_add(age.map_or(LATEST, |it| (it / 3).clamp(SOONEST, LATEST)))?;
        pulls.next_look = Some(match failure {
            Some(Failure::RateLimit(until)) => next.max(*until),
            _ => next,
        });
        let trouble = result
            .err()
            .map(|error| recorder.clean(&crate::error::describe(&error)));
        if let Some(why) = trouble
            .as_ref()
            .filter(|it| pulls.trouble.as_ref() != Some(it))
        {
            recorder.note(EventKind::Notice, why);
        }
        (pulls.trouble, pulls.request) = (trouble, request);
        self.save()
    }

    async fn try_to_tend(&mut self, describe: Describe) -> Result<()> {
        self.mend()?;
        let (project, forge) = (
            self.project,
            &Forge::find(self.project, &self.mission.base)?,
        );
        let mut round = Round::new(self, forge, describe);
        round.follow()?;
        round.pass_on_feedback()?;
        let snapshot = Snapshot::read(project)?;
        let (tasks, mission) = (ready(&snapshot), &snapshot.mission);
        let grouping = mission
            .opens_pulls
            .filter(|it| *it == Grouping::Task || is_last(&snapshot));
        let slugs = tasks.iter().map(|it| it.slug.clone());
        let wanted = slugs.filter(|slug| grouping.is_some() && !mission.left_out.contains(slug));
        round
            .publish(
                &tasks,
                &wanted.collect(),
                grouping.unwrap_or(Grouping::Task),
            )
            .await
    }
}

impl<'a, 'q> Round<'a, 'q> {
    fn new(queue: &'a mut Queue<'q>, forge: &'a Forge, describe: Describe) -> Self {
        let seen = BTreeMap::new();
        Self {
            queue,
            forge,
            describe,
            seen,
        }
    }

    fn pulls(&self) -> &[Pull] {
        &self.queue.ledger.pulls.all
    }

    fn pull_from(&self, branch: &str) -> Option<&Pull> {
        self.pulls().iter().find(|it| it.branch == branch)
    }

    /// Writes `pull` down, in the place of the one with its branch.
    fn store(&mut self, pull: &Pull) -> Result<()> {
        let all = &mut self.queue.ledger.pulls.all;
        match all.iter_mut().find(|it| it.branch == pull.branch) {
            Some(known) if known == pull => return Ok(()),
            Some(known) => known.clone_from(pull),
            None => all.push(pull.clone()),
        }
        self.queue.save()
    }

    fn note(&self, text: String) {
        self.queue.worktree.recorder.note(EventKind::Notice, text);
    }

    fn mission(&self) -> &Mission {
        &self.queue.mission
    }
}
