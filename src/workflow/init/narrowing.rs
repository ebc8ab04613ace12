//! Notices that the planner's check runs fewer tests than the one that swarm guessed.
//!
//! The planner's check is kept, since CI may have good reason to leave tests out.

use std::time::Duration;

use anyhow::Result;

use super::commands::{Tried, trying};
use super::trial::Outcome;
use crate::detect::Detected;
use crate::spec::CONFIG_FILE;
use crate::text;
use crate::workflow::Reporter;

/// The guess may never end, as in a watch mode. It gets this on top of twice the other's time.
const EXTRA_TIME: Duration = Duration::from_mins(2);

/// A warning, if `kept` passes with fewer tests than the check of `guess`. `counts` are those of
/// the guess, if it has been tried.
pub async fn warning(
    kept: &Tried,
    guess: &Detected,
    counts: Option<(usize, usize)>,
    try_out: impl AsyncFn(&Detected) -> Result<Option<Outcome>>,
    reporter: &dyn Reporter,
) -> Option<String> {
    let Outcome::Passed {
        tests: Some(own @ 1..),
        took,
    } = kept.outcome
    else {
        return None;
    };
    let check = guess
        .check
        .as_ref()
        .filter(|_| guess.check != kept.settings.check)?;
    let (tests, failed) = match counts.filter(|_| guess.setup == kept.settings.setup) {
        Some(counts) => counts,
        None => {
            let settings = Detected {
                check: guess.check.clone(),
                ..kept.settings.clone()
            };
            reporter.step(&format!("to compare, {}", trying(&settings)));
            match tokio::time::timeout(2 * took + EXTRA_TIME, try_out(&settings)).await {
                Ok(Ok(Some(outcome))) => outcome.counts(),
                _ => {
                    return Some(format!(
                        "the check may leave tests out: it replaces `{check}`, which could not be run to its end"
                    ));
                }
            }
        }
    };
    (tests > own).then(|| {
        format!(
            "the check leaves tests out: it runs {}, but `{check}` runs {tests}, of which {failed} failed. Work that breaks the others will land. If that is not meant, correct `check` in {CONFIG_FILE}",
            text::count(own, "test")
        )
    })
}
