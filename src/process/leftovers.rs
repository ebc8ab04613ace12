//! Remembers which programs an agent left running, so that its next run can be told of their end.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

/// git tidies up in the background after a commit, and the others are swarm's own.
const UNREMARKABLE: [&str; 3] = ["git", "swarm", "swarm-hook"];

/// A file with a program's name on each line. Arguments are left out, since they may hold secrets.
pub struct Leftovers(pub PathBuf);

impl Leftovers {
    /// Names the file to a job's keeper.
    pub const VARIABLE: &str = "SWARM_LEFTOVERS";

    /// For [`add`]. Once open, it can be written from inside a fence.
    pub fn open(&self) -> io::Result<File> {
        File::options().create(true).append(true).open(&self.0)
    }

    /// The names since the last call. `None` if there has never been any.
    pub fn take(&self) -> Option<BTreeSet<String>> {
        let text = std::fs::read_to_string(&self.0)
            .ok()
            .filter(|it| !it.is_empty())?;
        let _ = std::fs::write(&self.0, "\n");
        Some(
            text.lines()
                .filter(|it| !it.is_empty())
                .map(Into::into)
                .collect(),
        )
    }
}

/// A failure here only costs the agent a hint.
pub fn add(mut file: &File, names: impl IntoIterator<Item = String>) {
    for name in names
        .into_iter()
        .filter(|it| !UNREMARKABLE.contains(&&**it))
    {
        let _ = writeln!(file, "{}", crate::text::one_line(&name, 40));
    }
}
