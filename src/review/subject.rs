//! The change that a reviewer is shown: a diff within limits, and a list of what did not fit.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::agent::RunRequest;
use crate::error::Problem;
use crate::git::{Git, Oid, Repo};
use crate::prompt::Templates;
use crate::text;

const DIFF_BYTES: usize = 200_000;
const FILE_BYTES: usize = 40_000;
/// A file with more changed lines than this is not even read.
const FILE_LINES: usize = 20_000;
const MOST_FILES: usize = 300;
const FILES_PER_NEW_FOLDER: usize = 30;
const MOST_NAMED: usize = 20;

const UNREADABLE: &str = "unreadable";
const OVER_THE_LIMIT: &str = "over the limit of the whole diff";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Subject {
    /// Such as "the uncommitted changes".
    pub what: String,
    diff: String,
    files: usize,
    /// Each a path, with the reason in brackets.
    left_out: Vec<String>,
}

impl Subject {
    /// What is staged, changed or untracked. It writes nothing to the repository.
    pub fn uncommitted(git: &Git) -> Result<Self> {
        let from = match Repo::open(git.dir())?.resolve("HEAD")? {
            Some(head) => head,
            None => git.call("hash-object -t tree /dev/null").oid()?,
        };
        // `diff-index` also lists a file of which only the time has changed.
        let dirty: BTreeSet<_> = git.status()?.into_iter().map(|it| it.path).collect();
        let (what, is_dirty) = ("the uncommitted changes", |path: &str| dirty.contains(path));
        let mut subject = Self::tracked(what, git, "diff-index", &[&from], is_dirty)?;
        let untracked = || git.call("ls-files -z --others --exclude-standard");
        let entries = untracked().args(["--directory", "--no-empty-directory"]);
        for entry in entries.fields()? {
            let files = match entry.ends_with('/') {
                true => untracked().args(["--", &literal(&entry)]).fields()?,
                false => vec![entry.clone()],
            };
            for path in files.iter().take(FILES_PER_NEW_FOLDER) {
                subject.add_untracked(git, path)?;
            }
            if let more @ 1.. = files.len().saturating_sub(FILES_PER_NEW_FOLDER) {
                subject.leave_out(&entry, &text::count(more, "more untracked file"));
            }
        }
        Ok(subject)
    }

    /// The commits of `HEAD` since it parted from `base`.
    pub fn branch(git: &Git, base: &str) -> Result<Self> {
        let fork = git.call("merge-base --end-of-options").args([base, "HEAD"]);
        let fork = fork.oid().map_err(|_| {
            Problem::invalid(format!(
                "{base:?} is no commit that shares history with HEAD"
            ))
            .hint("give --base one of these: git branch --all")
        })?;
        let what = format!("the commits since {base}");
        Self::between(&what, git, &fork, &git.head()?)
    }

    pub fn between(what: &str, git: &Git, from: &Oid, to: &Oid) -> Result<Self> {
        Self::tracked(what, git, "diff-tree -r", &[from, to], |_| true)
    }

    fn tracked(
        what: &str,
        git: &Git,
        command: &'static str,
        ends: &[&Oid],
        has_changed: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut subject = Self {
            what: what.into(),
            ..Self::default()
        };
        let git = git.with_setting("core.quotePath", "false");
        let diff = |options: [&str; 2]| git.call(command).arg("-M").args(options).args(ends);
        let changes = diff(["-z", "--numstat"]).file_changes()?.into_iter();
        let mut files = Vec::from_iter(changes.map(|file| {
            let lines: Option<usize> = [file.added, file.removed].into_iter().sum();
            (
                lines,
                Vec::from_iter(file.renamed_from.into_iter().chain([file.path])),
            )
        }));
        // Small ones first, so that generated files cannot crowd out the rest.
        files.sort();
        for (lines, paths) in files {
            let path = paths.last().map(String::as_str).unwrap_or_default();
            match lines {
                None if has_changed(path) => subject.leave_out(path, "binary"),
                None => {}
                // git would find no file of that name, and print an empty diff.
                Some(_) if paths.concat().contains(char::REPLACEMENT_CHARACTER) => {
                    subject.leave_out(path, "its name is not UTF-8");
                }
                Some(lines @ FILE_LINES..) => {
                    subject.leave_out(path, &text::count(lines, "changed line"));
                }
                Some(_) => subject.add(path, || {
                    let paths = paths.iter().map(|path| literal(path));
                    diff(["-p", "-U5"]).arg("--").args(paths).text()
                })?,
            }
        }
        Ok(subject)
    }

    fn add_untracked(&mut self, git: &Git, path: &str) -> Result<()> {
        match fs_err::symlink_metadata(git.dir().join(path)) {
            Err(_) => self.leave_out(path, UNREADABLE),
            Ok(about) if about.is_dir() => self.leave_out(path, "a repository of its own"),
            // git would look inside one that leads to a folder.
            Ok(about) if about.is_symlink() => self.add(path, || {
                let target = fs_err::read_link(git.dir().join(path))?;
                Ok(format!("new symbolic link {path} -> {}", target.display()))
            })?,
            Ok(about) if about.len() > DIFF_BYTES as u64 => {
                self.leave_out(path, &bytesize::ByteSize(about.len()).to_string());
            }
            Ok(about) if !about.is_file() || fs_err::File::open(git.dir().join(path)).is_err() => {
                self.leave_out(path, UNREADABLE);
            }
            Ok(_) => self.add(path, || {
                let git = git.with_setting("core.quotePath", "false");
                let diff =
                    git.call("diff --no-index --no-color --no-ext-diff --no-textconv -- /dev/null");
                // git exits with 1, since the two files differ.
                let output = diff.arg(Path::new(".").join(path)).output()?;
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            })?,
        }
        Ok(())
    }

    fn add(&mut self, path: &str, patch: impl FnOnce() -> Result<String>) -> Result<()> {
        if may_hold_secrets(path) {
            self.leave_out(path, "may hold secrets");
            return Ok(());
        }
        if self.files >= MOST_FILES || self.diff.len() >= DIFF_BYTES {
            self.leave_out(path, OVER_THE_LIMIT);
            return Ok(());
        }
        let patch = patch()?;
        if patch.contains("\nBinary files ") {
            self.leave_out(path, "binary");
            return Ok(());
        }
        let room = FILE_BYTES.min(DIFF_BYTES - self.diff.len());
        if patch.len() > room {
            self.leave_out(path, "all but the start of its diff");
        }
        if !patch.is_empty() {
            self.diff += &format!("{}\n", text::head(patch.trim_end_matches('\n'), room));
            self.files += 1;
        }
        Ok(())
    }

    fn leave_out(&mut self, path: &str, why: &str) {
        self.left_out
            .push(format!("{} ({why})", text::one_line(path, 200)));
    }

    pub fn is_empty(&self) -> bool {
        self.files == 0 && self.left_out.is_empty()
    }

    /// The diff, with a word on all that is left out of it.
    pub fn diff_within(&self, bytes: usize) -> String {
        let mut shown = text::head(&self.diff, bytes).into_owned();
        if self.diff.len() > bytes {
            shown += "\n[The rest of the diff is left out.]";
        }
        if !self.left_out.is_empty() {
            shown += &format!("\n[Left out: {}]", text::list(&self.left_out, MOST_NAMED));
        }
        shown
    }

    /// What the user should hear along with the verdict.
    pub fn warnings(&self) -> Vec<String> {
        let left_out = text::list(&self.left_out, MOST_NAMED);
        let warning = format!("left out of the diff that the reviewer was shown: {left_out}");
        Vec::from_iter((!left_out.is_empty()).then_some(warning))
    }

    /// `purpose` is what the change is meant to do. It and `focus` may be empty.
    pub fn request(
        &self,
        templates: &Templates,
        adversarial: bool,
        focus: &str,
        purpose: &str,
    ) -> Result<RunRequest> {
        let values = json!({
            "what": self.what,
            "diff": self.diff,
            "left_out": text::list(&self.left_out, MOST_FILES),
            "adversarial": adversarial,
            "focus": focus,
            "purpose": purpose,
        });
        Ok(RunRequest {
            brief: templates.render("reviewer.md", &values)?,
            prompt: templates.render("review.md", &values)?,
            schema: Some(super::schema()),
            ..RunRequest::default()
        })
    }
}

/// The names that OpenCode does not read either.
fn may_hold_secrets(path: &str) -> bool {
    let name = text::file_name(path);
    name.ends_with(".env") || name.contains(".env.") && !name.ends_with(".example")
}

fn literal(path: &str) -> String {
    format!(":(literal){path}")
}
