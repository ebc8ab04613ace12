//! What happened, in order. The pane, `status`, the dashboard and the report are views of this.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agent::{self, Edit};
use crate::secrets::Secrets;
use crate::text;

/// The most of one text that is kept.
const TEXT_BYTES: usize = 8000;

/// Far more than anyone reads. Chatter beyond it is counted, not kept.
const CHATTER_BYTES_PER_SECOND: usize = 1_000_000;
const EVENT_OVERHEAD: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Timestamp,
    pub kind: EventKind,
    /// Safe to print, and free of secrets. The first line sums it up.
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    // The agent's chatter.
    Said,
    Tool,
    ToolFailed,
    Notice,

    // Milestones that begin a stretch of time.
    Preparing,
    Turn,
    Checking,
    /// For a place to run a check, or for a site.
    Waiting,
    Paused,

    // Other milestones.
    Refused,
    Crashed,
    Flaky,
    Claim,
    Message,
    Repair,
    /// A fresh attempt, or a new plan.
    Rescue,
    /// Among competing attempts.
    Chosen,
    Staged,
    Merged,

    // Endings.
    Done,
    Blocked,
    Failed,
    Stopped,
}

impl Event {
    /// `text` holds no secret.
    pub fn now(kind: EventKind, text: &str) -> Self {
        Self {
            at: Timestamp::now(),
            kind,
            text: text::plain(text),
            edit: None,
        }
    }

    /// An event from another machine is not trusted to be safe to print.
    pub fn made_plain(self) -> Self {
        let plain = |text: &str| text::plain(&text::head(text, TEXT_BYTES * 2));
        Self {
            text: plain(&self.text),
            edit: self.edit.map(|Edit { old, new }| Edit {
                old: plain(&old),
                new: plain(&new),
            }),
            ..self
        }
    }
}

impl EventKind {
    pub fn is_milestone(self) -> bool {
        !matches!(
            self,
            Self::Said | Self::Tool | Self::ToolFailed | Self::Notice
        )
    }
}

/// Makes the events of one task, of the queue or of a job fit to be stored and shown.
pub struct Recorder {
    secrets: Rc<RefCell<Secrets>>,
    sink: Box<dyn Fn(&Event)>,
    /// When the current second began, and the bytes of chatter since.
    chatter: Cell<(Instant, usize)>,
    skipped: Cell<usize>,
}

impl Recorder {
    pub fn new(secrets: Rc<RefCell<Secrets>>, sink: impl Fn(&Event) + 'static) -> Self {
        Self {
            secrets,
            sink: Box::new(sink),
            chatter: Cell::new((Instant::now(), 0)),
            skipped: Cell::new(0),
        }
    }

    /// `value` with each of its texts as it may be stored and shown.
    pub fn clean_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        let mut json = serde_json::to_value(value)?;
        let mut pending = vec![&mut json];
        while let Some(part) = pending.pop() {
            match part {
                serde_json::Value::String(text) => *text = self.clean(text),
                serde_json::Value::Array(items) => pending.extend(items),
                serde_json::Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
        Ok(serde_json::from_value(json)?)
    }

    /// `text` as it may be stored and shown.
    pub fn clean(&self, text: &str) -> String {
        let hidden = self.secrets.borrow().hide(&text::plain(text));
        text::head(&hidden, TEXT_BYTES).into_owned()
    }

    pub fn note(&self, kind: EventKind, text: impl AsRef<str>) {
        self.note_edit(kind, text.as_ref(), None);
    }

    /// An event that another machine has recorded.
    pub fn pass_on(&self, event: &Event) {
        self.write(event.kind, &event.text, event.edit.as_ref());
    }

    /// What an agent says and does. Its other events leave no line.
    pub fn note_agent(&self, event: &agent::Event) {
        use agent::Event::{Ended, Notice, Quota, Session, Text, Tool, ToolFailed, Used};
        match event {
            Text(text) => self.note(EventKind::Said, text),
            Tool { name, detail, edit } => {
                self.note_edit(EventKind::Tool, &format!("{name} {detail}"), edit.as_ref());
            }
            ToolFailed(text) => self.note(EventKind::ToolFailed, text),
            // A git that is started by its full path says this at a commit, which is still made.
            Notice(text) if text.contains("packed-refs.lock") => {}
            Notice(text) => self.note(EventKind::Notice, text),
            Session(_) | Used(_) | Quota(_) | Ended(_) => {}
        }
    }

    fn note_edit(&self, kind: EventKind, text: &str, edit: Option<&Edit>) {
        if kind.is_milestone() {
            // A file that the user has corrected is copied again before a turn or a check.
            self.secrets.borrow_mut().refresh();
        } else if !self.has_room_for(text) {
            self.skipped.set(self.skipped.get() + 1);
            return;
        }
        if self.skipped.get() > 0 {
            let lines = text::count(self.skipped.take(), "line");
            self.write(
                EventKind::Notice,
                &format!("{lines} skipped: too much output"),
                None,
            );
        }
        self.write(kind, text, edit);
    }

    fn has_room_for(&self, text: &str) -> bool {
        let (mut since, mut bytes) = self.chatter.get();
        if since.elapsed() >= Duration::from_secs(1) {
            (since, bytes) = (Instant::now(), 0);
        }
        self.chatter
            .set((since, bytes.saturating_add(text.len() + EVENT_OVERHEAD)));
        bytes < CHATTER_BYTES_PER_SECOND
    }

    fn write(&self, kind: EventKind, text: &str, edit: Option<&Edit>) {
        (self.sink)(&Event {
            edit: edit.map(|edit| Edit {
                old: self.clean(&edit.old),
                new: self.clean(&edit.new),
            }),
            ..Event::now(kind, &self.clean(text))
        });
    }
}
