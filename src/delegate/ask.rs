//! Gets one answer from an agent: again after a passing failure, then from the next model.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Models, Status};
use crate::agent::{
    Agent, Event, Fault, Guest, Obstacle, Outcome, Remedy, Request, Situation, Streak, Usage,
};
use crate::error::describe;
use crate::process::Launcher;
use crate::text;

/// For each model. The agent's own retries count.
const TRIES: u32 = 3;

const CARRY_ON: &str = "Your last attempt at this was cut off. Carry on from where it stopped.";

/// Why there is no answer.
#[derive(Debug, Clone)]
pub struct Failure {
    pub status: Status,
    /// The cause, and on the following lines the fix or the agent's last output.
    pub reason: String,
}

impl Failure {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { status, reason }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::new(Status::Failed, describe(&error))
    }
}

pub struct Reply {
    pub text: String,
    pub structured: Option<Value>,
}

/// The last of a row of replies that were all refused.
pub struct Refused {
    pub text: String,
    pub mistake: String,
}

pub struct Asker<'a> {
    agent: &'a Agent,
    launcher: RefCell<Launcher>,
    idle: Duration,
    watcher: &'a dyn Fn(&Event),
    tries: u32,
    /// Up to when it waits out an outage or a limit.
    patience: Option<Timestamp>,
    answered_at: Cell<Option<Timestamp>>,
    guest: RefCell<Option<Guest>>,
    /// The first is the one to ask. None at all means the agent's own default.
    models: RefCell<Vec<String>>,
    last_model: RefCell<Option<String>>,
    runs: Cell<u32>,
    /// Whether the agent turned out not to have the session that it was asked to resume.
    pub(super) lost_session: Cell<bool>,
}

impl<'a> Asker<'a> {
    /// Silence for `idle` is a crash.
    pub fn new(
        agent: &'a Agent,
        launcher: Launcher,
        idle: Duration,
        watcher: &'a dyn Fn(&Event),
    ) -> Self {
        Self {
            agent,
            launcher: launcher.into(),
            idle,
            watcher,
            tries: TRIES,
            patience: None,
            answered_at: Cell::new(None),
            guest: RefCell::default(),
            models: RefCell::default(),
            last_model: RefCell::default(),
            runs: Cell::new(0),
            lost_session: Cell::new(false),
        }
    }

    /// For work that a person is waiting for, who would rather hear of a failure at once.
    pub(super) fn without_retries(self) -> Self {
        Self { tries: 1, ..self }
    }

    /// For work that nobody waits for. It sits out an outage or a limit that ends before `latest`.
    /// `answered_at` is when its login and model are known to have worked.
    pub fn patient_until(self, latest: Timestamp, answered_at: Option<Timestamp>) -> Self {
        self.answered_at.set(answered_at);
        let patience = Some(latest);
        Self { patience, ..self }
    }

    /// From now on it asks through the warm server.
    pub(super) fn use_server(&self, guest: Guest) {
        self.guest.replace(Some(guest));
    }

    pub(super) fn launcher(&self) -> Launcher {
        self.launcher.borrow().clone()
    }

    pub(super) fn use_launcher(&self, launcher: Launcher) {
        self.launcher.replace(launcher);
    }

    pub async fn use_models(&self, models: &Models) {
        let (guest, Launcher { env, dir, .. }) = (self.guest.borrow().clone(), &self.launcher());
        // If it cannot list them, the run itself will say what is wrong.
        let available = async || match guest {
            Some(guest) => guest.models(dir).await.unwrap_or_default(),
            None => Vec::from_iter(self.agent.models(env, dir).into_iter().flatten().flatten()),
        };
        self.models.replace(models.settle(available).await);
    }

    /// The model that was asked last, or that will be asked first.
    pub(super) fn model(&self) -> Option<String> {
        let last = self.last_model.borrow().clone();
        last.or_else(|| self.models.borrow().first().cloned())
    }

    pub(super) fn tell(&self, notice: String) {
        (self.watcher)(&Event::Notice(notice));
    }

    /// Afterwards `request` names the session, so that the next question can go on with it.
    pub async fn ask(&self, request: &mut Request) -> Result<Reply, Failure> {
        let (prompt, mut tries) = (request.prompt.clone(), 0);
        let (mut streak, mut worst) = (Streak::default(), None::<Failure>);
        request.gives_up = self.tries > 1;
        loop {
            request.model = self.models.borrow().first().cloned();
            let (session, answered_at) = (request.session.clone(), self.answered_at.get());
            let (outcome, attempts) = self.run(request).await?;
            self.lost_session.set(outcome == Outcome::SessionLost);
            let failure = match judge(outcome.clone(), request) {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            // A new conversation is only worth keeping if the model got anywhere in it.
            if self.answered_at.get() == answered_at {
                request.session = session;
            } else {
                streak.note_answer();
                tries = 0;
                if request.session.is_some() {
                    request.prompt = format!("{CARRY_ON}\n\n{prompt}");
                }
            }
            let situation = Situation {
                now: Timestamp::now(),
                answered_at: self.answered_at.get(),
                // The caller chose the conversation.
                may_start_afresh: false,
                has_stand_in: self.models.borrow().len() > 1,
            };
            let remedy = streak.remedy(&outcome, &situation);
            let (wait, is_patient) = self.wait_for(remedy, &outcome, &situation);
            let is_passing = wait.is_some();
            let cause = text::one_line(failure.reason.lines().next().unwrap_or_default(), 200);
            tries += attempts.max(1);
            // Failures of different kinds back off together.
            let wait = wait.map(|wait| wait.max(Duration::from_secs(1 << (tries - 1).min(2))));
            if let Some(wait) = wait.filter(|_| is_patient || tries < self.tries) {
                self.tell(format!("{cause}; trying again in {}", text::duration(wait)));
                tokio::time::sleep(wait).await;
                continue;
            }
            let is_the_models =
                is_passing || !matches!(failure.status, Status::Failed | Status::AgentMissing);
            // That a stand-in does not exist says less than why it was needed.
            let failure = match worst.take() {
                Some(earlier) if failure.status == Status::ModelUnavailable => earlier,
                _ => failure,
            };
            let Some(next) = is_the_models.then(|| self.next_model(request)).flatten() else {
                return Err(failure);
            };
            self.tell(format!("{cause}; trying {next}"));
            (worst, tries, streak) = (Some(failure), 0, Streak::default());
            self.answered_at.take();
        }
    }

    /// Asks up to `attempts` times for a reply that `validate` accepts, given its JSON and its text.
    pub async fn insist<T>(
        &self,
        request: &mut Request,
        noun: &str,
        attempts: u32,
        validate: impl Fn(Value, &str) -> anyhow::Result<T>,
    ) -> Result<Result<T, Refused>, Failure> {
        let (question, mut attempt) = (request.prompt.clone(), 1);
        loop {
            let Reply { text, structured } = self.ask(request).await?;
            let said = structured.as_ref().filter(|_| text.trim().is_empty());
            let text = said.map_or(text, Value::to_string);
            let mistake = match structured.map(|answer| validate(answer, &text)) {
                Some(Ok(accepted)) => return Ok(Ok(accepted)),
                Some(Err(error)) => describe(&error),
                None => format!("the reply held no {noun} in the JSON form that was asked for"),
            };
            if attempt >= attempts {
                return Ok(Err(Refused { text, mistake }));
            }
            attempt += 1;
            self.tell(format!("the {noun} goes back to the agent: {mistake}"));
            // An agent that keeps no conversation has to be shown all of it.
            let earlier = match request.session {
                Some(_) => String::new(),
                None => format!("{question}\n\nYou replied:\n{text}\n\n"),
            };
            request.prompt = format!(
                "{earlier}That {noun} was refused:\n\n{mistake}\n\nGive the whole {noun} again, corrected."
            );
        }
    }

    /// How it ended, and how often the agent itself tried.
    async fn run(&self, request: &mut Request) -> anyhow::Result<(Outcome, u32)> {
        self.runs.set(self.runs.get() + 1);
        self.last_model.replace(request.model.clone());
        let mut launcher = self.launcher();
        launcher.env.set("SWARM_TURN", self.runs.get().to_string());
        let guest = self.guest.borrow().clone();
        let mut run = match &guest {
            Some(guest) => guest.start(&launcher.dir, request).await?,
            None => self.agent.start(&launcher, request)?,
        };
        let take = |event: &Event| {
            match event {
                Event::Session(id) if request.session.as_ref() != Some(id) => {
                    (request.session, request.spent) = (Some(id.clone()), Usage::default());
                }
                Event::Used(usage) => {
                    request.spent += *usage;
                    self.answered_at.set(Some(Timestamp::now()));
                }
                _ => {}
            }
            (self.watcher)(event);
        };
        let outcome = run.follow(self.idle, take).await;
        if let Some(model) = run.model() {
            self.last_model.replace(Some(model.into()));
        }
        if matches!(outcome, Outcome::Crashed { .. }) && run.attempts() == 0 {
            // The server itself may be at fault, so the next try does without.
            self.guest.take();
        }
        Ok((outcome, run.attempts()))
    }

    /// After what time the same model might do better, and whether to wait however often it fails.
    fn wait_for(
        &self,
        remedy: Remedy,
        outcome: &Outcome,
        situation: &Situation,
    ) -> (Option<Duration>, bool) {
        let (obstacle, until) = match remedy {
            Remedy::Retry(wait) if *outcome != Outcome::SessionLost => return (Some(wait), false),
            Remedy::Wait(obstacle, until) => (obstacle, until),
            _ => return (None, false),
        };
        let is_patient = self.patience.is_some_and(|latest| until < latest)
            && !situation.has_stand_in
            && outcome.is_sure_to_pass(obstacle);
        // The others report a limit only after their own retries, or when it lasts.
        let is_brief = obstacle == Obstacle::Outage
            || matches!(outcome, Outcome::RateLimited { .. }) && !self.agent.retries_by_itself();
        let wait = until.duration_since(situation.now).unsigned_abs();
        ((is_patient || is_brief).then_some(wait), is_patient)
    }

    /// Gives up on the request's model, for later questions too, unless it is the last.
    fn next_model(&self, request: &Request) -> Option<String> {
        let mut models = self.models.borrow_mut();
        let failed = request.model.as_ref()?;
        let next = models.iter().find(|model| *model != failed)?.clone();
        models.retain(|model| model != failed);
        Some(next)
    }
}

pub(super) fn judge(outcome: Outcome, request: &Request) -> Result<Reply, Failure> {
    let (status, reason) = match outcome {
        Outcome::Replied { text, structured } => return Ok(Reply { text, structured }),
        Outcome::RateLimited { until, message } => {
            let until = until.map(|until| format!(" until {}", text::clock(until)));
            let until = until.unwrap_or_default();
            (Status::Quota, format!("rate-limited{until}: {message}"))
        }
        Outcome::Unusable { fault, message } => match fault {
            Fault::Missing => (Status::AgentMissing, message),
            Fault::Auth => (Status::Auth, message),
            Fault::Model => (Status::ModelUnavailable, message),
            Fault::Billing => (Status::Quota, message),
            Fault::Config => (Status::Failed, message),
        },
        Outcome::SessionLost => {
            let session = request.session.as_deref().unwrap_or_default();
            let reason =
                format!("the agent cannot resume the session {session:?}\nstart a new job");
            (Status::Failed, reason)
        }
        Outcome::Crashed { message } | Outcome::Outage { message } => (Status::Failed, message),
    };
    Err(Failure { status, reason })
}
