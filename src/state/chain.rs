//! The commits that the merge queue has made on top of the base.

use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::plan::Slug;

/// Merge commits on top of a commit of the base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    pub base: Oid,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub slug: Slug,
    pub commit: Oid,
    pub merge: Oid,
}

impl Chain {
    pub fn tip(&self) -> &Oid {
        self.after(self.steps.len())
    }

    /// The steps on top of `base`, if that is this chain's own base or one of its merges.
    pub fn steps_after(&self, base: &Oid) -> Option<&[Step]> {
        let start = (0..=self.steps.len()).find(|&count| self.after(count) == base)?;
        self.steps.get(start..)
    }

    /// The commit that holds the first `count` steps.
    pub fn after(&self, count: usize) -> &Oid {
        let last = count.checked_sub(1).and_then(|index| self.steps.get(index));
        last.map_or(&self.base, |step| &step.merge)
    }
}
