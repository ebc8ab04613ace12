//! Takes back what a delegated job did to a checkout's files, and nothing else.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::delegate::Backup;
use crate::error::Problem;
use crate::git::{Git, Oid, RefEdit, Saved};
use crate::state::{JobEdit, Project};
use crate::store::optional;
use crate::text;

pub struct UndoneJob {
    pub job: String,
    pub files: usize,
    /// The ref that holds the checkout as it was just before.
    pub saved: String,
    /// The folder with the files that git does not save, if the job changed any.
    backup: Option<PathBuf>,
    /// Those of them that were not put back.
    left: Vec<PathBuf>,
}

impl fmt::Display for UndoneJob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, saved, .. } = self;
        let files = text::count(self.files, "file");
        write!(
            formatter,
            "Undid job {job}: {files} back as before. What was there is saved as {saved}."
        )?;
        if !self.left.is_empty() {
            let left = text::list(self.left.iter().map(|path| path.display()), 10);
            let left = text::one_line(&left, 1000);
            write!(
                formatter,
                "\nChanged again since the job, and left so: {left}."
            )?;
        }
        if let Some(backup) = &self.backup {
            let backup = backup.display();
            write!(
                formatter,
                "\nCopies of the files that git does not save are in {backup}"
            )?;
        }
        Ok(())
    }
}

/// With `force`, it goes on where later changes would be overwritten. They are saved either way.
pub(super) fn take_back(project: &Project, edit: &JobEdit, force: bool) -> Result<UndoneJob> {
    let JobEdit { job, before, .. } = edit;
    let Some(_lock) = project.files.checkout_lock(&edit.checkout)?.try_take()? else {
        let problem = Problem::refused("a job is still writing to the checkout");
        return Err(problem.hint("swarm jobs cancel").into());
    };
    let backup = Backup::of(&project.files, edit);
    let mut undone = UndoneJob {
        job: job.clone(),
        files: 0,
        saved: edit.saved_ref("before"),
        backup: Some(backup.folder().to_owned()).filter(|folder| folder.exists()),
        left: Vec::new(),
    };
    if !edit.checkout.exists() {
        return Ok(undone);
    }
    let git = project.git.at(&edit.checkout);
    let now = git.save_but(&format!("Before undoing job {job}"), |file, _| {
        backup.covers(edit, file)
    })?;
    let after = edit.after.as_ref().unwrap_or(&now);
    // A file that is back as it was needs nothing, so an undo that was cut short can carry on.
    let mut paths = differing(&git, &before.commit, &after.commit, "ADMT")?;
    let unlike_before = differing(&git, &before.commit, &now.commit, "ADMT")?;
    paths.retain(|path| unlike_before.binary_search(path).is_ok());
    if !force {
        refuse_to_overwrite(&git, edit, &now, &paths, &backup)?;
    }
    undone.saved = edit.saved_ref(&format!("undone-{}", now.commit.short()));
    let save = RefEdit::Set(&undone.saved, &now.commit);
    git.edit_refs("save before undo", &[save])?;

    restore(&git, &before.commit, &now.commit, &paths)?;
    if now.head == before.head {
        // Whatever of the job's has been staged goes too.
        git.unstage(before.staged.as_ref().unwrap_or(&before.head), &paths)?;
    }
    let (copied, left) = backup.put_back(force)?;
    Ok(UndoneJob {
        files: paths.len() + copied,
        left,
        ..undone
    })
}

/// Makes `paths` as they are in the commit `before`. The checkout is as in `now`.
fn restore(git: &Git, before: &Oid, now: &Oid, paths: &[PathBuf]) -> Result<()> {
    let added = differing(git, before, now, "A")?;
    let missing = differing(git, before, now, "D")?;
    let is_among = |all: &[PathBuf], path: &PathBuf| all.binary_search(path).is_ok();
    // The rules first: a file that only the job's rules brought into view is not the job's.
    let is_rule = |path: &&PathBuf| path.file_name() == Some(OsStr::new(".gitignore"));
    let (rules, others): (Vec<_>, Vec<_>) = paths.iter().partition(is_rule);
    for group in [rules, others] {
        let (new, mut old): (Vec<_>, Vec<_>) =
            (group.into_iter().cloned()).partition(|path| is_among(&added, path));
        let mut ignored = git.only_ignored(&new)?;
        ignored.sort();
        for path in new.iter().filter(|path| !is_among(&ignored, path)) {
            remove(git.dir(), path)?;
        }
        // A file that is on disk but was not saved is ignored by now, and must not be overwritten.
        old.retain(|path| !is_among(&missing, path) || !git.dir().join(path).exists());
        check_out(git, before, &old)?;
    }
    Ok(())
}

fn refuse_to_overwrite(
    git: &Git,
    edit: &JobEdit,
    now: &Saved,
    paths: &[PathBuf],
    backup: &Backup,
) -> Result<()> {
    let changed = |from: &Oid, to: &Oid| -> Result<String> {
        let changed = differing(git, from, to, "ADMT")?;
        let both = paths
            .iter()
            .filter(|path| changed.binary_search(path).is_ok());
        Ok(text::list(both.map(|path| path.display()), 10))
    };
    let job = &edit.job;
    let committed = changed(&edit.before.head, &now.head)?;
    let cause = match &edit.after {
        None => match [paths, &backup.changed()?].concat() {
            none if none.is_empty() => return Ok(()),
            all => format!(
                "job {job} was killed, so its changes cannot be told from later ones: {}",
                text::list(all.iter().map(|path| path.display()), 10)
            ),
        },
        Some(_) if !committed.is_empty() => {
            format!("commits since the start of job {job} have changed {committed}")
        }
        Some(after) => match changed(&after.commit, &now.commit)? {
            edited if edited.is_empty() => return Ok(()),
            edited => format!("since job {job} ended, {edited} changed again"),
        },
    };
    let fix = "to save those files under a ref and put them back as they were before the job: \
        swarm undo --force";
    Err(Problem::refused(cause).hint(fix).into())
}

/// The sorted files whose change is one of `kinds`, in git's letters.
fn differing(git: &Git, from: &Oid, to: &Oid, kinds: &str) -> Result<Vec<PathBuf>> {
    let diff =
        git.call("diff-tree -r -z --no-renames --ignore-submodules --name-only --diff-filter");
    let mut paths = diff.arg(kinds).args([from, to]).paths()?;
    paths.sort();
    Ok(paths)
}

/// With the folders that it leaves empty.
fn remove(checkout: &Path, path: &Path) -> Result<()> {
    optional(fs_err::remove_file(checkout.join(path)))?;
    let folders = path.ancestors().skip(1);
    for folder in folders.filter(|folder| !folder.as_os_str().is_empty()) {
        let _ = fs_err::remove_dir(checkout.join(folder));
    }
    Ok(())
}

fn check_out(git: &Git, commit: &Oid, paths: &[PathBuf]) -> Result<()> {
    let files = paths.iter().map(|path| git.dir().join(path));
    let modes: Vec<_> = files
        .filter_map(|file| Some((mode(&file)?, file)))
        .collect();
    git.overwrite_from(commit, paths)?;
    // git knows only whether a file is executable, and would open a private one to everyone.
    for (was, file) in modes {
        let allowed = 0o700 | was | (was & 0o444) >> 2;
        if let Some(now) = mode(&file) {
            fs_err::set_permissions(file, PermissionsExt::from_mode(now & allowed))?;
        }
    }
    Ok(())
}

/// The permissions of a plain file.
fn mode(file: &Path) -> Option<u32> {
    let about = file.symlink_metadata().ok()?;
    about.is_file().then(|| about.mode() & 0o777)
}
