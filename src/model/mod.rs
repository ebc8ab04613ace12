//! The values that a mission and its attempts share. Nothing here reads or writes a file.

mod event;
mod flake;
mod layout;
mod record;
mod revision;

pub use event::{Event, EventKind, Recorder};
pub use flake::{Flake, Symptom};
pub use layout::{FOLLOW_UP, Layout, QA, QUEUE, TASK_TRAILER};
pub use record::{Budget, BuiltOn, Conversation, DeadEnd, Phase, RateLimit, Record, Verdict};
pub use revision::{BaseRun, Brief, Revision, spend_reason};
