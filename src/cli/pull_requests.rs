//! The flag that `merge`, `launch` and `run` share, and what they show of its outcome.

use crate::plan::Slug;
use crate::state::{Grouping, Snapshot};
use crate::text;
use crate::view::style::{BAD, BOLD, paint};
use crate::view::{say, table, warn};

#[derive(clap::Args, Default)]
pub struct Flag {
    /// Push, and open a pull request for each task in place of a local merge. --pr=mission opens one for all
    #[arg(long, value_name = "FOR", num_args = 0..=1, require_equals = true, default_missing_value = "task", hide_possible_values = true)]
    pub pr: Option<Grouping>,
}

impl Flag {
    /// As typed, after a space.
    pub fn as_typed(&self) -> &'static str {
        match self.pr {
            None => "",
            Some(Grouping::Task) => " --pr",
            Some(Grouping::Mission) => " --pr=mission",
        }
    }
}

/// Returns whether each of `slugs` is merged, or has a pull request that is up to date.
pub fn show(snapshot: &Snapshot, slugs: &[Slug]) -> bool {
    let (pulls, merged) = (&snapshot.ledger.pulls, &snapshot.ledger.merged);
    for pull in pulls
        .all
        .iter()
        .filter(|it| it.slugs.iter().any(|slug| slugs.contains(slug)))
    {
        let tasks = text::list(&pull.slugs, 10);
        if let Some((_, address)) = &pull.opened {
            say(format!(
                "{}  {}  {address}",
                paint(BOLD, &tasks),
                pull.standing()
            ));
        }
        if let Some(problem) = &pull.problem {
            say(table::detail(
                &format!("{tasks} is not up to date"),
                BAD,
                problem,
            ));
        }
    }
    for slug in slugs
        .iter()
        .filter(|it| merged.contains_key(it) && pulls.of(it).is_none())
    {
        say(format!("{slug} is on {} already.", snapshot.mission.base));
    }
    snapshot.pull_remarks().iter().for_each(|it| warn(it));
    let is_offered = |slug| {
        snapshot
            .open_pulls()
            .any(|it| it.slugs.contains(slug) && it.opened.is_some() && it.problem.is_none())
    };
    slugs
        .iter()
        .all(|slug| merged.contains_key(slug) || is_offered(slug))
}
