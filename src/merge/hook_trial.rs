//! Finds at launch a git hook that would refuse every task.

use anyhow::Result;

use super::Queue;
use super::commit_trial::lacks_a_program;
use super::message::Message;
use crate::error::Problem;
use crate::git::{Commit, Oid};
use crate::model::TASK_TRAILER;
use crate::plan::Slug;
use crate::process::Ran;
use crate::worktree::{Checked, CommitHooks};

/// How many of the base's last commits lend their subjects.
const EXAMPLES: usize = 8;

/// These are tried too, since a repository's history may be older than its hook.
const USUAL_SUBJECTS: [&str; 6] = [
    "feat: add a check of the hooks",
    "fix(core): check the hooks",
    "Check the hooks of this repository",
    "ABC-123: Check the hooks",
    "ABC-123 Check the hooks",
    "[ABC-123] Check the hooks",
];

impl Queue<'_> {
    /// Tries the hooks as the queue will run them, and then as a worker will.
    pub(super) async fn try_hooks(&mut self, base: &Oid) -> Result<()> {
        if let Some(warning) = self.try_both_ways(base).await? {
            self.warn_at_launch(&warning);
        }
        Ok(())
    }

    /// For a base that a task is to fix. A refusal that this fix may cure is only a warning.
    pub(super) async fn try_hooks_before_a_fix(
        &mut self,
        base: &Oid,
        checked: &Checked,
    ) -> Result<()> {
        let Err(error) = self.try_hooks(base).await else {
            return Ok(());
        };
        let refusal = format!("{error:#}");
        // A hook that lacks a program which the check does not miss has a fault of its own.
        let may_share_its_cause = |check: &Ran| {
            checked.setup_failed || !lacks_a_program(&refusal) || lacks_a_program(&check.output)
        };
        let mut tasks = self.mission.plan.tasks.iter();
        let may_be_cured = checked.failure.as_ref().is_some_and(may_share_its_cause)
            || tasks.any(|task| task.fixes_base && task.check.is_some());
        if !may_be_cured || Problem::within(&error).is_none() {
            return Err(error);
        }
        self.warn_at_launch(&format!(
            "unless the fix of the base cures this too, {refusal}"
        ));
        Ok(())
    }

    fn warn_at_launch(&mut self, warning: &str) {
        let warning = self.worktree.recorder.clean(warning);
        self.ledger.launch_warnings.push(warning);
    }

    async fn try_both_ways(&mut self, base: &Oid) -> Result<Option<String>> {
        let hooks = self.worktree.commit_hooks()?;
        // Inside the fence, signing has been tried already.
        let tries_signing = !self.mission.config.fence && self.project.git.signs_commits()?;
        let tries_a_commit =
            self.site.is_none() && (tries_signing || self.worktree.has_hooks_for_workers()?);
        if hooks.is_none() && !tries_a_commit {
            return Ok(None);
        }
        let mut messages = self.messages(base)?;
        if let Some(hooks) = hooks {
            if let Some(refusal) = self.try_on_the_base(&hooks, base).await? {
                return Err(self.never_passes(&refusal).into());
            }
            let accepted = self.try_messages(&hooks, &messages).await?;
            messages.rotate_left(accepted);
        }
        if !tries_a_commit {
            return Ok(None);
        }
        // A hook may demand a body or forbid one, so the likeliest message is tried both ways.
        let with_body = messages.iter().take(1).map(|it| (it, it.1.goal.as_str()));
        let drafts = with_body.chain(messages.iter().map(|it| (it, "")));
        let texts = drafts.map(|((subject, message), body)| {
            format!("{subject}\n\n{body}\n\n{}", message.trailers.join("\n"))
        });
        self.commit_as_a_worker(base, &Vec::from_iter(texts)).await
    }

    fn never_passes(&self, ran: &Ran) -> Problem {
        let mission = &self.mission;
        let cause = format!(
            "no task could land, since a git hook refuses even what is on {}: {}",
            mission.base,
            ran.failure()
        );
        let fix = "make the hook pass unattended in a fresh worktree, with `setup`, `copy` or \
            `writable` in .swarm/config.yaml if need be, then: swarm launch";
        Problem::refused(cause).hint(fix)
    }

    pub(super) fn empty_commit(&self) -> Result<Oid> {
        let git = self.worktree.shared_git();
        git.private_commit(&git.call("mktree").oid()?, &[], "Nothing")
    }

    /// Runs `pre-commit` with nothing staged. Some hooks fail over just that, so a refusal counts
    /// only if they also refuse the last commit's changes.
    async fn try_on_the_base(&self, hooks: &CommitHooks<'_>, base: &Oid) -> Result<Option<Ran>> {
        let repo = &self.project.repo;
        let tree = repo.tree_of(base)?;
        let Err(refusal) = hooks.on_tree(base, &tree).await? else {
            return Ok(None);
        };
        let parent = match repo.parents(base)?.into_iter().next() {
            Some(parent) => parent,
            None => self.empty_commit()?,
        };
        Ok(hooks.on_tree(&parent, &tree).await?.err().map(|_| refusal))
    }

    /// The place of the first of `messages` that the hooks accept.
    async fn try_messages(
        &self,
        hooks: &CommitHooks<'_>,
        messages: &[(String, Message)],
    ) -> Result<usize> {
        let (slug, mut refusal) = (Slug::from_words("trial"), None);
        for (place, (subject, message)) in messages.iter().enumerate() {
            match message.through(Some(hooks), subject, &slug).await? {
                Ok(_) => return Ok(place),
                Err(ran) => refusal = refusal.or(Some(ran)),
            }
        }
        refusal.map_or(Ok(0), |ran| Err(self.accepts_no_message(&ran).into()))
    }

    fn accepts_no_message(&self, ran: &Ran) -> Problem {
        if ran.code.is_none() || lacks_a_program(&ran.output) {
            return self.never_passes(ran);
        }
        let cause = format!(
            "no task could land, since a git hook refuses every commit message that swarm tried: {}",
            ran.failure()
        );
        let fix = "if it wants a ticket id or a form of its own, start each goal in \
            .swarm/plan.yaml with a subject that it accepts. If not, make it pass unattended in a \
            fresh worktree. Then: swarm launch";
        Problem::refused(cause).hint(fix)
    }

    /// Messages that a hook might accept, each after its subject.
    fn messages(&self, base: &Oid) -> Result<Vec<(String, Message)>> {
        let (repo, plan) = (&self.project.repo, &self.mission.plan);
        let (mut examples, mut next) = (Vec::<Commit>::new(), Some(base.clone()));
        while let Some(id) = next.filter(|_| examples.len() < EXAMPLES) {
            examples.push(repo.commit(&id)?);
            next = repo.parents(&id)?.pop();
        }
        let signature = format!(
            "Signed-off-by: swarm <{}>",
            self.worktree.shared_git().user_email()?
        );
        let own = examples.iter().filter(|it| !it.is_merge()).map(|commit| {
            let trailers = commit.trailers.iter().filter(|it| it.0 != TASK_TRAILER);
            let trailers = trailers.map(|(key, value)| format!("{key}: {value}"));
            (commit.subject.as_str(), trailers.collect())
        });
        // A goal may open with the number of a ticket, which the hook asks for.
        let goals = plan
            .tasks
            .iter()
            .take(1)
            .filter_map(|it| it.goal.lines().next());
        let usual = USUAL_SUBJECTS.into_iter().chain(goals);
        let usual = usual.map(|subject| (subject, vec![signature.clone()]));
        let messages = own.chain(usual).map(|(subject, trailers)| {
            let goal = "This is a trial of the hooks.".into();
            (subject.to_owned(), Message { goal, trailers })
        });
        Ok(messages.collect())
    }
}
