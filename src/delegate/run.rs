//! Carries out one job, within its time limit, and records how that went.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::jobs::{POLL, SessionLink};
use super::limits::JobLimits;
use super::orchestrate::orchestrate;
use super::write::{JobWorktree, into_checkout, into_worktree};
use super::{Ending, Job, JobContext, JobFailure, JobRequest, Status, Work};
use crate::agent::{
    self, Access, Agent, AgentModel, Asker, NoReply, Patience, QuotaRules, RunRequest, Session,
    settings,
};
use crate::fence;
use crate::model::{Event, EventKind, Recorder};
use crate::process::fence::Refusals;
use crate::process::start_detached;
use crate::review;
use crate::secrets::Secrets;
use crate::text;
use crate::worktree::{CheckKind, place_for_worktrees};

/// The hidden subcommand that calls [`run_stored`].
pub const SUBCOMMAND: &str = "__job";

const START_TIME: Duration = Duration::from_secs(60);
const LONG_ANSWER_CHARS: usize = 8000;

/// Does the job in this process, and returns it with its ending. `watcher` sees each event.
pub async fn run(
    place: &JobContext,
    wanted: &JobRequest,
    watcher: impl Fn(&Event) + 'static,
) -> Result<Job> {
    // A broken template is refused before there is a job.
    let request = wanted.for_agent(place)?;
    run_as(place.jobs().create()?, place, wanted, request, watcher).await
}

/// Returns the job's id once its own process is at work.
pub fn start_in_background(place: &JobContext, wanted: &JobRequest) -> Result<String> {
    wanted.for_agent(place)?;
    let jobs = place.jobs();
    let id = jobs.create()?;
    let folder = jobs.folder(&id);
    folder.request().write(wanted)?;
    let (exe, dir) = (place.exe.to_string_lossy(), place.dir.to_string_lossy());
    let argv = [&exe, "-C", &dir, SUBCOMMAND, &id].map(String::from);
    let log = folder.0.join("stderr.log");
    start_detached(&argv, &place.env, &log)?;
    let started = Instant::now();
    while !folder.record().path().exists() {
        let complaint = fs_err::read_to_string(&log)?;
        ensure!(
            complaint.is_empty() && started.elapsed() < START_TIME,
            "the job did not start: {complaint}"
        );
        std::thread::sleep(POLL / 10);
    }
    Ok(id)
}

/// Does the job that [`start_in_background`] has stored.
pub async fn run_stored(place: &JobContext, id: &str) -> Result<()> {
    let file = place.jobs().folder(id).request();
    let wanted = file.read()?.context("the job has no stored request")?;
    file.remove()?;
    let request = wanted.for_agent(place)?;
    run_as(id.into(), place, &wanted, request, |_| {}).await?;
    Ok(())
}

/// The command that does the job where no warm server does.
pub async fn command_line(
    place: &JobContext,
    wanted: &JobRequest,
) -> Result<Vec<OsString>, JobFailure> {
    let agent = wanted
        .choice
        .agent(&place.config)
        .map_err(anyhow::Error::from)?;
    let scratch = tempfile::tempdir().context("no temp folder")?;
    let mut request = wanted.for_agent(place)?;
    let launcher = place.launcher();
    let (first, _) = (wanted.choice.models.candidates(&agent, &launcher, None)).await;
    (request.model, request.scratch) = (first.model, scratch.path().into());
    let argv = agent.command_line(&launcher, &request)?;
    argv.map_err(|outcome| NoReply::Failed(outcome).into())
}

async fn run_as(
    id: String,
    place: &JobContext,
    wanted: &JobRequest,
    mut request: RunRequest,
    watcher: impl Fn(&Event) + 'static,
) -> Result<Job> {
    let folder = place.jobs().folder(&id);
    let agent = wanted.choice.agent(&place.config)?;
    let _lock = folder.lock().take()?;
    // If the link cannot be made, the job still ends at its time limit.
    let link = |session: &String| SessionLink::new(&place.env, session, &id, &folder.0).ok();
    let _link = wanted.parent.as_ref().and_then(link);
    let recorder = {
        let log = RefCell::new(folder.log().writer());
        let secrets = Secrets::within(&place.env, &[]);
        Recorder::new(Rc::new(secrets.into()), move |event| {
            // A full disk costs lines of the log, and not the job.
            let _ = log.borrow_mut().append(event);
            watcher(event);
        })
    };
    let mut limits = JobLimits::start(&folder, wanted.choice.timeout)?;
    let title = text::one_line(&recorder.clean(wanted.title()), 200);
    let job = RefCell::new(Job {
        session: request.session.clone(),
        spent: request.spent,
        parent: wanted.parent.clone(),
        ..Job::new(id.clone(), wanted.kind(), title, &place.dir, &agent)
    });
    folder.record().write(&job.borrow())?;

    request.scratch = folder.scratch();
    let mut launcher = place.launcher();
    let refusals = Refusals::from_now(folder.refusals(), &id);
    launcher.log_refusals(&refusals);
    let mut ending = Ending::default();
    if request.access == Access::ReadOnly && launcher.fence.is_none() && !agent.enforces_read_only()
    {
        let name = agent.name();
        let warning = format!("there is no fence, so nothing kept {name} from writing");
        ending.warnings.push(warning);
    }
    let mut fence = launcher.fence.clone();
    if let Some(fence) = &mut fence {
        agent.admit_login(fence, None, &launcher.env);
    }
    if let (Some(fence), Access::Write) = (&mut fence, request.access) {
        // No hint may tell the user to open the checkout or the worktree to a job.
        let worktrees = place_for_worktrees(&place.root);
        fence.writable.extend([place.root.clone(), worktrees]);
    }
    let on_event = |event: &agent::Event| {
        recorder.note_agent(event);
        let mut job = job.borrow_mut();
        match (event, &fence) {
            (agent::Event::Session(id), _) => job.session = Some(id.clone()),
            (agent::Event::Used(usage), _) => job.usage += *usage,
            (agent::Event::ToolFailed(why) | agent::Event::Notice(why), Some(fence)) => {
                let hint = fence::hint(why, fence).into_iter();
                return hint.for_each(|hint| recorder.note(EventKind::Notice, hint));
            }
            _ => return,
        }
        // The ending is written later, and will say so if the disk is full.
        let _ = folder.record().write(&job);
    };
    // The models are settled later, within the job's time.
    let first = AgentModel::new(agent.clone(), None);
    let session = Session::new(first, Vec::new(), Patience::Brief);
    let mut runner = JobRun {
        asker: &Asker::new(session, launcher, place.config.limits.idle, &on_event)
            .under(QuotaRules::by_hand(&place.config.limits)),
        recorder: &recorder,
        refusals: &refusals,
        agent: &agent,
        ending,
        request,
        place,
        wanted,
    };
    let result = runner.work(&id, &mut limits).await;

    let (status, reason) = match result {
        Ok(()) => (Status::Done, None),
        Err(failure) => (failure.status, Some(recorder.clean(&failure.reason))),
    };
    let advice = fence::advice(&refusals.read());
    (runner.ending.warnings).extend(advice.iter().map(|it| recorder.clean(it)));
    let mut job = job.borrow().clone();
    (job.model, job.spent) = (runner.asker.model(), runner.request.spent);
    // Forget a session that does not exist, or `--continue` would go on with a mistyped id.
    job.session
        .take_if(|_| runner.asker.has_lost_the_conversation());
    job.ending = Some(Ending {
        took: Some(limits.started.elapsed()),
        status,
        reason,
        ..runner.ending
    });
    folder.record().write(&job)?;
    let _ = fs_err::remove_dir_all(folder.scratch());
    Ok(job)
}

struct JobRun<'a> {
    place: &'a JobContext,
    wanted: &'a JobRequest,
    agent: &'a Agent,
    asker: &'a Asker<'a>,
    recorder: &'a Recorder,
    refusals: &'a Refusals,
    request: RunRequest,
    /// Filled in along the way, since a job that fails may still have changed files.
    ending: Ending,
}

impl JobRun<'_> {
    async fn work(&mut self, id: &str, limits: &mut JobLimits<'_>) -> Result<(), JobFailure> {
        limits.bound(self.prepare()).await?;
        let (asker, request) = (self.asker, &mut self.request);
        self.ending.answer = match &self.wanted.work {
            Work::Ask | Work::Plan => limits.bound(asker.ask(request)).await?.text,
            Work::Orchestrate => {
                let (templates, warnings) = (self.place.templates()?, &mut self.ending.warnings);
                limits
                    .bound(orchestrate(asker, &templates, request, warnings))
                    .await?
            }
            Work::Write { check } => return self.write(id, check.as_deref(), limits).await,
            Work::Review { subject, .. } => {
                self.ending.warnings.extend(subject.warnings());
                return match limits.bound(review::ask(asker, request)).await? {
                    Ok(review) => {
                        self.ending.review = Some(review);
                        Ok(())
                    }
                    Err(refused) => {
                        self.ending.answer = refused.text;
                        Err(JobFailure::new(
                            Status::Failed,
                            review::invalid(&refused.mistake),
                        ))
                    }
                };
            }
        };
        self.weigh_answer()
    }

    async fn prepare(&self) -> Result<(), JobFailure> {
        let place = self.place;
        if let Err(problem) = self.agent.locate(&place.env, &place.dir) {
            let reason = crate::error::describe(&problem.into());
            return Err(JobFailure::new(Status::AgentMissing, reason));
        }
        if self.request.access == Access::ReadOnly
            && let Some(session) = &self.request.session
            && place.jobs().has_written_in(session)?
        {
            self.move_session(&place.dir)?;
        }
        let mut lease = None;
        if self.request.access == Access::ReadOnly
            && let Some(server) = place.server(self.agent, &self.wanted.choice.models)?
        {
            match server.join(&place.dir).await {
                Ok(joined) => lease = Some(joined),
                Err(why) => self
                    .asker
                    .tell(format!("not using the warm server: {why:#}")),
            }
        }
        let (models, launcher) = (&self.wanted.choice.models, self.asker.launcher());
        let (first, others) = (models.candidates(self.agent, &launcher, lease.as_ref())).await;
        (self.asker).use_session(Session::new(first, others, Patience::Brief));
        if let Some(lease) = lease {
            self.asker.use_server(lease);
        }
        Ok(())
    }

    async fn write(
        &mut self,
        id: &str,
        check: Option<&str>,
        limits: &mut JobLimits<'_>,
    ) -> Result<(), JobFailure> {
        let (place, recorder) = (self.place, self.recorder);
        let worktree = limits.bound(JobWorktree::take(place, recorder)).await?;
        let mut has_moved_session = false;
        let editing = self.edit(&worktree, id, check, &mut has_moved_session);
        let edited = limits.bound(editing).await;
        // The patch is applied after a failure too: it may be wanted, and `undo` takes it back.
        let refusal = worktree.finish(&mut self.ending, false).await?;
        if has_moved_session {
            self.move_session(&place.dir)?;
        }
        match refusal {
            Some(refusal) if edited.is_ok() => {
                return Err(JobFailure::new(Status::Failed, refusal));
            }
            Some(refusal) => self.ending.warnings.push(refusal),
            None if self.ending.changed.is_empty() => {
                self.ending.warnings.push("the job changed no file".into());
            }
            None => {}
        }
        edited?;
        self.weigh_answer()
    }

    /// Runs `setup`, the agent and the check in the worktree.
    async fn edit(
        &mut self,
        worktree: &JobWorktree,
        id: &str,
        check: Option<&str>,
        has_moved_session: &mut bool,
    ) -> Result<(), JobFailure> {
        let (place, ending) = (self.place, &mut self.ending);
        if let Some(setup) = worktree.begin(place, id, self.recorder, ending).await? {
            let reason = format!("setup {}", setup.failure());
            match check {
                Some(_) => return Err(JobFailure::new(Status::Failed, reason)),
                None => ending.warnings.push(reason),
            }
        }
        let worktree = worktree.worktree()?.reporting_to(self.recorder);
        let (checkout, path) = (&place.root, worktree.path());
        let mut launcher = worktree.launcher()?;
        launcher.log_refusals(self.refusals);
        launcher
            .dir
            .extend(place.dir.strip_prefix(checkout).into_iter().flatten());
        fs_err::create_dir_all(&launcher.dir).context("cannot make the job's folder")?;
        *has_moved_session = self.move_session(&launcher.dir)?;
        self.asker.use_launcher(launcher);
        self.request.prompt = into_worktree(&self.request.prompt, checkout, path);
        let answer = self.asker.ask(&mut self.request).await?.text;
        self.ending.answer = into_checkout(&answer, checkout, path);

        let Some(check) = check else { return Ok(()) };
        let limit = self.wanted.choice.timeout;
        let mut checked = worktree.check(&[check], limit, CheckKind::First).await?;
        if checked.was_killed || checked.had_company {
            checked = worktree.check(&[check], limit, CheckKind::Retry).await?;
        }
        if let Some(ran) = checked.failure {
            let reason = format!("the check {}", ran.failure());
            let reason = into_checkout(&reason, checkout, path);
            return Err(JobFailure::new(Status::Failed, reason));
        }
        let note = format!("The check `{}` passed.", text::one_line(check, 200));
        self.ending.notes.push(note);
        Ok(())
    }

    fn move_session(&self, dir: &Path) -> Result<bool> {
        match &self.request.session {
            Some(session) => self.agent.move_session(session, &self.place.env, dir),
            None => Ok(false),
        }
    }

    fn weigh_answer(&mut self) -> Result<(), JobFailure> {
        let (ending, place) = (&mut self.ending, self.place);
        if ending.answer.trim().is_empty() && ending.changed.is_empty() {
            let reason = "the model gave an empty answer\ntry again, or with a stronger --tier";
            return Err(JobFailure::new(Status::Empty, reason));
        }
        let most = settings(&place.config, &place.env)?.digest_warn_chars;
        let (length, most) = (
            ending.answer.chars().count(),
            most.unwrap_or(LONG_ANSWER_CHARS),
        );
        if length > most {
            let fix = if self.wanted.digest {
                "a narrower task"
            } else {
                "--digest"
            };
            ending.warnings.push(format!(
                "the answer has {length} characters, more than digest_warn_chars ({most}); {fix} gets a shorter one"
            ));
        }
        Ok(())
    }
}
