//! The caches in the home folder that a failed command may have found closed by the fence.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Cause, Evidence};
use crate::fence::{self, Role};
use crate::text::file_name;
use crate::worktree::Worktree;
use crate::{shell, stack};

/// Where in the home folder a tool keeps a folder of its own name. The first that fits counts.
const STARTS: [&str; 3] = [".local/share/", ".local/state/", "."];

/// These hold logins, settings or what the user trusts, so no guess advises opening them.
const GUARDED: [&str; 15] = [
    "aws", "azure", "claude", "codex", "config", "direnv", "docker", "git", "gnupg", "kube",
    "local", "mise", "opencode", "ssh", "swarm",
];

/// How a tool speaks of a write, in lower case.
const WRITES: [&str; 5] = ["creat", "writ", "lock", "mkdir", "cache"];

impl Worktree<'_> {
    pub(super) fn closed_folders(&self, command: &str, output: &str) -> Vec<Cause> {
        let Some(fence) = self
            .command_launcher(Role::Work)
            .ok()
            .and_then(|it| it.fence)
        else {
            return Vec::new();
        };
        let home = (self.repository.env.path("HOME")).unwrap_or("/nonexistent".into());
        let output = &output.replace(" ~/", &format!(" {}/", home.display()));
        let advice = output.lines().filter(|line| fence::is_advice(line));
        let advice = Vec::from_iter(advice.map(|line| Cause::new(Evidence::Usual, line)));
        if !advice.is_empty() {
            return advice;
        }
        if let Some(hint) = fence::hint(output, &fence) {
            return vec![Cause::new(Evidence::Usual, hint)];
        }
        // Many tools do not say that a write was refused, and some not even where.
        let mut folders = BTreeSet::from_iter(written_in(&home, output));
        for program in self.unknown_programs(command) {
            folders.extend(STARTS.map(|start| format!("{start}{program}")));
        }
        folders.retain(|folder| {
            let path = home.join(folder);
            let meets = |open: &PathBuf| open.starts_with(&path) || path.starts_with(open);
            path.is_dir()
                && !self.path().starts_with(&path)
                && !fence.writable.iter().any(meets)
                && !GUARDED.contains(&file_name(folder).trim_start_matches('.'))
        });
        let evidence = Evidence::usual_unless_tests_fail(output);
        let cause = |folder| {
            let text = format!(
                "The fence keeps ~/{folder} read-only: if the command writes there, add ~/{folder} \
                 to `writable` in .swarm/config.yaml."
            );
            Cause::new(evidence, text)
        };
        folders.into_iter().map(cause).collect()
    }

    /// The programs that `command` and its scripts run, but for those whose caches the fence opens.
    fn unknown_programs(&self, command: &str) -> Vec<String> {
        let scripts = self.scripts_of(command).into_iter().map(|(_, text)| text);
        let texts = scripts.chain([command.into()]);
        let runs = texts.flat_map(|text| shell::invocations(&text));
        let is_known = |program: &str| {
            let downloads = stack::all().iter().flat_map(|it| &it.downloads);
            (downloads.flat_map(|it| &it.programs)).any(|it| file_name(it) == program)
        };
        let programs = runs.map(|run| file_name(&run.program).to_owned());
        let programs = programs.filter(|it| it.starts_with(char::is_alphanumeric));
        programs.filter(|it| !is_known(it)).collect()
    }
}

/// The tools' folders in `home` that `output` names where it speaks of a write.
fn written_in(home: &Path, output: &str) -> impl Iterator<Item = String> {
    let home = home.join("").to_string_lossy().into_owned();
    output.lines().filter_map(move |line| {
        let (_, inside) = line.split_once(&home)?;
        let words = line.split(' ').filter(|word| !word.contains('/'));
        let words = String::from_iter(words).to_lowercase();
        let start = STARTS.iter().find(|start| inside.starts_with(*start))?;
        let is_end = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
        let name = inside.strip_prefix(start)?.split(is_end).next()?;
        let name = name.trim_end_matches('.');
        (!name.is_empty() && WRITES.iter().any(|word| words.contains(word)))
            .then(|| format!("{start}{name}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_counts_only_where_the_output_speaks_of_a_write() {
        let output = "Could not create parent directory for /home/me/.sbt/boot/x.lock\n\
            cannot write to '/home/me/.local/share/zig'.\n\
            at /home/me/.rbenv/gems/writer.rb:12\n\
            cannot create /home/me/work/x";
        let found = Vec::from_iter(written_in("/home/me".as_ref(), output));
        assert_eq!(found, [".sbt", ".local/share/zig"]);
    }
}
