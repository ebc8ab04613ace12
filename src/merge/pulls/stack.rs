//! Decides which pull requests there are, and what each stands on.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Round;
use crate::error::{Problem, describe};
use crate::forge::{Failure, IssueAddress};
use crate::git::Oid;
use crate::merge::{Integration, LeftOut};
use crate::plan::{Plan, Slug};
use crate::state::{Chain, DoneTask, FollowUps, Grouping, Pull, PullState};
use crate::store::digest;
use crate::worktree::Caches;

/// How many places in the stack are tried for work that clashes in the first. Each may run the checks.
const PLACES: usize = 3;

/// A pull request that others can stand on.
struct Placed {
    branch: String,
    head: Oid,
    /// Its own tasks, and those of all below it.
    holds: BTreeSet<Slug>,
}

impl Round<'_, '_> {
    /// Brings the pull requests of `tasks` up to date, and opens those that the `wanted` ones lack.
    pub(super) async fn publish(
        &mut self,
        tasks: &[DoneTask],
        wanted: &BTreeSet<Slug>,
        grouping: Grouping,
    ) -> Result<()> {
        let (mut waiting, mut placed) = (
            self.with_new_ones(tasks, wanted, grouping),
            Vec::<Placed>::new(),
        );
        while !waiting.is_empty() {
            let is_next = |pull: &Pull| {
                let needs = self.needs_of(pull);
                !waiting
                    .iter()
                    .flat_map(|it| &it.slugs)
                    .any(|it| needs.contains(it))
            };
            let mut pull = waiting.remove(waiting.iter().position(is_next).unwrap_or(0));
            let own = Vec::from_iter(tasks.iter().filter(|it| pull.slugs.contains(&it.slug)));
            // While one of its tasks is back at work, it stays as it is.
            if own.len() == pull.slugs.len() {
                match self.update(&mut pull, &own, &placed).await {
                    Err(error) if is_general(&error) => return Err(error),
                    Err(error) => {
                        pull.problem = Some(self.queue.worktree.recorder.clean(&describe(&error)))
                    }
                    Ok(()) => {}
                }
                self.store(&pull)?;
            }
            if let Some(version) = pull.pushed().filter(|_| pull.opened.is_some()) {
                let below = placed
                    .iter()
                    .find(|it| Some(&it.branch) == pull.below.as_ref());
                let holds = below.iter().flat_map(|it| &it.holds).chain(&pull.slugs);
                let (holds, head) = (holds.cloned().collect(), version.head.clone());
                placed.push(Placed {
                    branch: pull.branch,
                    head,
                    holds,
                });
            }
        }
        Ok(())
    }

    fn is_open(&self, slug: &Slug) -> bool {
        self.mission().plan.task(slug).is_some() && !self.queue.ledger.merged.contains_key(slug)
    }

    /// A pull request that someone has closed is not opened again.
    fn with_new_ones(
        &self,
        tasks: &[DoneTask],
        wanted: &BTreeSet<Slug>,
        grouping: Grouping,
    ) -> Vec<Pull> {
        let mut pulls = Vec::from_iter(
            self.pulls()
                .iter()
                .filter(|it| it.state == PullState::Open)
                .cloned(),
        );
        for pull in &mut pulls {
            pull.slugs.retain(|slug| self.is_open(slug));
        }
        pulls.retain(|it| !it.slugs.is_empty());
        // A task that `undo` has brought back returns to the pull request that had it.
        let versions = pulls.iter().filter(|it| it.is_for_the_mission);
        let steps = versions
            .flat_map(|it| &it.versions)
            .flat_map(|it| &it.steps);
        let had = BTreeSet::from_iter(steps.map(|step| step.slug.clone()));
        let is_new = |slug: &&Slug| {
            (wanted.contains(slug) || had.contains(slug))
                && self.is_open(slug)
                && self.queue.ledger.pulls.of(slug).is_none()
        };
        for slug in tasks.iter().map(|it| &it.slug).filter(is_new) {
            let is_for_the_mission = grouping == Grouping::Mission || had.contains(slug);
            match pulls
                .iter_mut()
                .find(|it| is_for_the_mission && it.is_for_the_mission)
            {
                Some(pull) => pull.slugs.push(slug.clone()),
                None => pulls.push(Pull {
                    branch: self.new_branch(slug, is_for_the_mission),
                    slugs: vec![slug.clone()],
                    is_for_the_mission,
                    ..Pull::default()
                }),
            }
        }
        pulls
    }

    /// The end of the mission's id keeps it apart from the branches of other nights and other people.
    fn new_branch(&self, slug: &Slug, is_for_the_mission: bool) -> String {
        let mission = self.mission();
        let words = match is_for_the_mission {
            true => Slug::from_words(mission.plan.title()),
            false => slug.clone(),
        };
        let mut branch = format!(
            "swarm/{words}-{}",
            mission.layout.id.rsplit('-').next().unwrap_or_default()
        );
        while self.pulls().iter().any(|it| it.branch == branch) {
            branch += "-2";
        }
        branch
    }

    /// The tasks outside `pull` that it needs and that are not merged.
    fn needs_of(&self, pull: &Pull) -> BTreeSet<Slug> {
        let all = pull
            .slugs
            .iter()
            .flat_map(|slug| self.mission().plan.all_needs(slug));
        all.filter(|need| self.is_open(need) && !pull.slugs.contains(need))
            .collect()
    }

    async fn update(
        &mut self,
        pull: &mut Pull,
        tasks: &[&DoneTask],
        placed: &[Placed],
    ) -> Result<()> {
        let (project, needs) = (self.queue.project, self.needs_of(pull));
        if let Some(need) = needs
            .iter()
            .find(|need| !placed.iter().any(|it| it.holds.contains(need)))
        {
            anyhow::bail!("it needs {need}, which has no open pull request");
        }
        let fellows = fellows(&self.mission().plan, &pull.slugs, |slug| self.is_open(slug));
        let below = placed
            .iter()
            .flat_map(|it| &it.holds)
            .filter(|it| needs.contains(it) || fellows.contains(it));
        let below = BTreeSet::from_iter(below.cloned());
        let mut places = Vec::from_iter(
            placed
                .iter()
                .filter(|it| it.holds.is_superset(&below))
                .map(Some),
        );
        // It stays where it is. Otherwise the lowest place that will do comes first.
        if below.is_empty() {
            places.insert(0, None);
        }
        places.sort_by_key(|it| {
            it.map(|it| &it.branch) != pull.below.as_ref() || pull.pushed().is_none()
        });
        let base = project.base_tip(&self.forge.remotes.base())?;
        let onto = |place: Option<&Placed>| place.map_or(base.clone(), |it| it.head.clone());
        let first = *places
            .first()
            .ok_or_else(|| Problem::refused("no one pull request holds all that it needs"))?;
        if self.is_current(pull, tasks, &onto(first))? {
            (pull.below, pull.problem) = (first.map(|it| it.branch.clone()), None);
            return self.present(pull);
        }

        let tried = (
            tasks.iter().map(|it| (&it.commit, it.pass)),
            places.iter().map(|it| onto(*it)),
        );
        let tried = digest(format!(
            "{} {:?} {:?}",
            self.mission().launch,
            Vec::from_iter(tried.0),
            Vec::from_iter(tried.1)
        ))?;
        if pull.tried == tried {
            return Ok(());
        }
        let mut clash = None;
        for place in places.into_iter().take(PLACES) {
            match self.build(tasks, &onto(place)).await? {
                Ok(chain) => {
                    self.push(pull, chain)?;
                    (pull.below, pull.problem) = (place.map(|it| it.branch.clone()), None);
                    return self.present(pull);
                }
                Err(why) => drop(clash.get_or_insert(why)),
            }
        }
        pull.tried = tried;
        let cause = format!(
            "on {}, {}",
            self.forge.remotes.base(),
            clash.unwrap_or_default()
        );
        Err(Problem::refused(cause)
            .hint("to send it back to its worker: swarm launch")
            .into())
    }

    /// A base that has merely moved is no reason for a push, which would cost a run of CI and
    /// perhaps an approval.
    fn is_current(&self, pull: &Pull, tasks: &[&DoneTask], onto: &Oid) -> Result<bool> {
        let (project, Some(version)) = (self.queue.project, pull.pushed()) else {
            return Ok(false);
        };
        let is_in = |task: &&DoneTask| version.steps.iter().any(|step| step.is_of(task));
        Ok(version.steps.len() == tasks.len()
            && tasks.iter().all(is_in)
            && project.repo.holds(onto, &version.onto)?
            && (*onto == version.onto
                || project
                    .git
                    .merge_in_memory(onto, &version.head)?
                    .conflicts
                    .is_empty()))
    }

    /// The commits of `tasks` on `onto`, if they pass there from scratch, and else why not.
    async fn build(&mut self, tasks: &[&DoneTask], onto: &Oid) -> Result<Result<Chain, String>> {
        let is_inside = |need: &Slug| tasks.iter().any(|it| it.slug == *need);
        let alone = tasks.iter().map(|&task| DoneTask {
            needs: task
                .needs
                .iter()
                .filter(|it| is_inside(it))
                .cloned()
                .collect(),
            ..task.clone()
        });
        let alone = Vec::from_iter(alone);
        let Integration { chain, left_out } = self
            .queue
            .integrate(Caches::Drop, &FollowUps::default(), onto, &alone)
            .await?;
        let clash = left_out.into_iter().find_map(|(slug, why)| match why {
            LeftOut::Clashed(why) => Some(format!("{slug} does not go in: {why}")),
            LeftOut::AlreadyMerged if chain.steps.is_empty() => {
                Some(format!("{slug} changes nothing"))
            }
            _ => None,
        });
        Ok(clash.map_or(Ok(chain), Err))
    }
}

/// Whether the next pull request would fare no better.
fn is_general(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(Failure::RateLimit(_) | Failure::Unavailable(_))
    )
}

/// A pull request has one base. So tasks that any task needs together must form one line, whether
/// or not they need each other. So must those of one issue, which the top one closes. These are the
/// ones in a line with `slugs`.
fn fellows(plan: &Plan, slugs: &[Slug], is_open: impl Fn(&Slug) -> bool) -> BTreeSet<Slug> {
    let tasks = plan.tasks.iter().filter(|it| is_open(&it.slug));
    let issues = (plan.requirements.iter()).filter(|it| IssueAddress::of(&it.text).is_some());
    let of_issues = issues.map(|it| it.tasks.iter().flat_map(|name| name.parse()).collect());
    let groups = tasks.map(|it| it.needs.clone()).chain(of_issues);
    let line = |mut group: Vec<Slug>| {
        group.retain(&is_open);
        let needs = group.iter().flat_map(|slug| plan.all_needs(slug));
        let all = needs.filter(&is_open).chain(group.iter().cloned());
        (group.len() > 1).then(|| BTreeSet::from_iter(all))
    };
    let mut lines = Vec::from_iter(groups.filter_map(line));
    let mut found = BTreeSet::from_iter(slugs.iter().cloned());
    while let Some(index) = lines.iter().position(|line| !line.is_disjoint(&found)) {
        found.extend(lines.swap_remove(index));
    }
    found
}
