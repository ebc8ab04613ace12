//! Live progress on stderr: a spinner or a bar on a terminal, and plain lines off one.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::{advice, tell, transcript, warn};
use crate::model::Event;
use crate::text;
use crate::workflow::Reporter;

/// The spinner appears with the first step, and leaves no trace when it is dropped.
pub struct Progress {
    spinner: ProgressBar,
    last: RefCell<String>,
    is_spinning: Cell<bool>,
}

fn style(bar: &str) -> ProgressStyle {
    let template = format!("{{spinner:.cyan}} {{elapsed:.dim}} {bar}{{wide_msg}}");
    ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            spinner: ProgressBar::new_spinner().with_style(style("")),
            last: RefCell::default(),
            is_spinning: Cell::new(false),
        }
    }
}

impl Reporter for Progress {
    fn note(&self, text: &str) {
        self.line(&advice(text::plain(text)));
    }

    fn warn(&self, text: &str) {
        self.above_the_spinner(|| warn(text));
    }

    /// Off a terminal, each change is a line.
    fn step(&self, text: &str) {
        let line = text::one_line(text, 200);
        if self.last.replace(line.clone()) != line && self.spinner.is_hidden() {
            tell(line);
        }
        self.glimpse(text);
    }

    fn event(&self, place: &str, event: &Event) {
        self.step(&format!("{place}: {}", transcript::summary(event)));
    }

    fn glimpse(&self, text: &str) {
        if !self.is_spinning.replace(true) {
            self.spinner.enable_steady_tick(Duration::from_millis(120));
        }
        self.spinner.set_message(text::one_line(text, 200));
    }
}

impl Progress {
    /// Adds a bar to the spinner, for work of a known size.
    pub fn measure(&self, done: usize, total: usize) {
        if self.spinner.length().is_none() {
            self.spinner.set_style(style("{bar:20.green/dim} "));
        }
        self.spinner.set_length(total as u64);
        self.spinner.set_position(done as u64);
    }

    /// Shows a line that stays, with its colours.
    pub fn line(&self, line: &str) {
        self.above_the_spinner(|| tell(line));
    }

    fn above_the_spinner(&self, print: impl FnOnce()) {
        match self.is_spinning.get() {
            true => self.spinner.suspend(print),
            false => print(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
