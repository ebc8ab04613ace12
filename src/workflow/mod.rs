//! What the commands decide. A command in `cli` parses its arguments, calls one of these and prints.

pub mod clean;
pub mod commit;
pub mod doctor;
pub mod drop;
mod grants;
pub mod init;
pub mod launch;
pub mod merge;
pub mod missions;
pub mod plan;
mod planner;
pub mod run;
mod unlaunched;

use crate::model::Event;

/// Shows the user how a workflow is going.
pub trait Reporter {
    /// Shows a line that stays.
    fn note(&self, text: &str);

    fn warn(&self, text: &str);

    /// Shows what is going on now.
    fn step(&self, text: &str);

    /// Shows `event` as the step that is going on at `place`.
    fn event(&self, place: &str, event: &Event);

    /// Like [`Self::step`], for what changes too often to be worth a line of its own.
    fn glimpse(&self, text: &str);
}
