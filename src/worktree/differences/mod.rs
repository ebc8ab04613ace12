//! Says why a command may fail in a worktree and still pass in the user's checkout.
//!
//! Nothing runs in the checkout. Its files are compared with the worktree's, and with what the
//! command printed.

mod agent_files;
mod closed_folders;
mod complaints;
mod files;
mod outside;
mod unlisted;

use std::fmt;

use super::Worktree;
use crate::process::Ran;
use crate::results::{Reader, failing_tests};
use crate::text;

/// More would bury the first.
const MOST_TOLD: usize = 3;

/// One way in which a worktree differs from the checkout. It shows as a line that ends in the fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    text: String,
    pub evidence: Evidence,
}

/// How much speaks for a cause, from the strongest to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    /// The command or its output names it.
    Named,
    /// It often fails a command, with an error that does not name it.
    Usual,
    /// It is only a difference, and the code may well be broken.
    Weak,
}

impl Evidence {
    fn named_if(is_named: bool, otherwise: Self) -> Self {
        if is_named { Self::Named } else { otherwise }
    }

    /// A tool that got as far as a failing test hardly lacked its settings or its cache.
    fn usual_unless_tests_fail(output: &str) -> Self {
        let mut reader = Reader::default();
        for line in output.lines() {
            reader.line(line);
        }
        match failing_tests(&reader.finish()).is_empty() {
            true => Self::Usual,
            false => Self::Weak,
        }
    }
}

impl Cause {
    fn new(evidence: Evidence, text: impl AsRef<str>) -> Self {
        let text = text::plain(text.as_ref()).replace('\n', " ");
        Self { text, evidence }
    }

    /// The first few of `causes` on one line.
    pub fn tell(causes: &[Self]) -> String {
        Vec::from_iter(causes.iter().take(MOST_TOLD).map(|it| &*it.text)).join(" ")
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl Worktree<'_> {
    /// The causes of a `setup` or a check that has just `failed` here, the likeliest first. Weak
    /// ones are listed only if there is no other. It is empty if no difference is known.
    pub fn differences_from_checkout(&self, failed: &Ran) -> Vec<Cause> {
        let (command, output) = (failed.command.trim_start_matches("setup: "), &failed.output);
        let mut causes = self.differences_outside(command, output);
        // The failure itself matters more than an error in the search for its cause.
        causes.extend(
            self.unlisted_differences(command, output)
                .unwrap_or_default(),
        );
        // The fence's own hint would repeat these, or advise opening a tool's list of trusted files.
        if !causes.iter().any(|it| it.evidence == Evidence::Named) {
            causes.extend(self.closed_folders(command, output));
        }
        let in_files = self.differences_in_files(command, output);
        causes.extend(in_files.unwrap_or_default());
        causes.sort_by_key(|cause| cause.evidence);
        if causes.iter().any(|it| it.evidence != Evidence::Weak) {
            causes.retain(|it| it.evidence != Evidence::Weak);
        }
        causes
    }
}
