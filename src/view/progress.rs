//! Live progress on stderr: a spinner or a bar on a terminal, and plain lines off one.

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::tell;
use crate::text;

/// It leaves no trace on a terminal when it is dropped.
pub struct Progress {
    spinner: ProgressBar,
    last: RefCell<String>,
}

fn style(bar: &str) -> ProgressStyle {
    let template = format!("{{spinner:.cyan}} {{elapsed:.dim}} {bar}{{wide_msg}}");
    ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Default for Progress {
    fn default() -> Self {
        let spinner = ProgressBar::new_spinner();
        spinner.set_style(style(""));
        spinner.enable_steady_tick(Duration::from_millis(120));
        Self {
            spinner,
            last: RefCell::default(),
        }
    }
}

impl Progress {
    /// What is going on now. Off a terminal, each change is a line.
    pub fn step(&self, what: &str) {
        let what = text::one_line(what, 200);
        if self.last.replace(what.clone()) != what && self.spinner.is_hidden() {
            tell(&what);
        }
        self.spinner.set_message(what);
    }

    /// Like [`Self::step`], for what changes too often to be worth a line.
    pub fn glimpse(&self, what: &str) {
        self.spinner.set_message(text::one_line(what, 200));
    }

    /// Adds a bar to the spinner, for work of a known size.
    pub fn measure(&self, done: usize, total: usize) {
        if self.spinner.length().is_none() {
            self.spinner.set_style(style("{bar:20.green/dim} "));
        }
        self.spinner.set_length(total as u64);
        self.spinner.set_position(done as u64);
    }

    /// A line that stays.
    pub fn line(&self, line: &str) {
        self.spinner.suspend(|| tell(line));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.spinner.finish_and_clear();
    }
}
