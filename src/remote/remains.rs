//! Hands in what an attempt leaves on a site that is about to be removed.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::visit::{Visit, seize};
use crate::attempt::remote::RemoteAttempt;
use crate::cleanup::{OutsideGit, omitted};
use crate::git::{Oid, StatusKind};
use crate::process::Env;
use crate::site::wire::{self, Sender};
use crate::site::{READY, Remains, SiteFolder};
use crate::worktree::Worktree;

/// `folder` is `None` if the site is gone. The mission has the commits `known`.
pub async fn send(
    folder: Option<SiteFolder>,
    (env, exe): (&Env, &Path),
    known: Vec<Oid>,
    mut pipe: impl Write,
) -> Result<()> {
    let (mut remains, mut frame, mut archive) = (Remains::default(), Vec::new(), None);
    let start = folder
        .as_ref()
        .map(|it| RemoteAttempt::stored_start(it).read());
    let (Some(folder), Some(start)) = (folder, start.transpose()?.flatten()) else {
        return Ok(write!(pipe, "{READY}{}", wire::without_commits(remains)?)?);
    };
    let _lock = seize(&folder)?;
    let (layout, slug) = (
        &start.assignment.revision.layout,
        &start.assignment.task.slug,
    );
    // A site that has closed itself still has its commits.
    if folder.is_open() {
        let visit = Visit::open(Some(folder.clone()), exe)?;
        let worktree = Worktree::new(&visit.host, &visit.resources)?;
        remains.files = save(&worktree, &layout.branch(slug))?;
        if !remains.files.is_empty() {
            let file = tempfile::tempfile_in(folder.file(""))?;
            let mut file = pack(file, worktree.path(), &remains.files)?;
            remains.archive_bytes = file.stream_position()?;
            file.rewind()?;
            archive = Some(file);
        }
    }
    let repository = folder.make_repository(env, exe)?;
    let saves = repository.repo.refs_in(&layout.saved_ref(slug.as_str()))?;
    remains.commits = saves.into_iter().map(|(_, commit)| commit).collect();
    remains.tip = repository.repo.tip(&layout.branch(slug))?;
    let commits = BTreeSet::from_iter(remains.commits.iter().chain(&remains.tip).cloned());
    let mut sender = Sender {
        pipe: &mut frame,
        repository: &repository,
        known: &mut known.into_iter().collect(),
    };
    sender.send_with(remains, &[], commits).await?;
    pipe.write_all(&[READY.as_bytes(), &frame].concat())?;
    if let Some(mut archive) = archive {
        std::io::copy(&mut archive, &mut pipe as &mut dyn Write)?;
    }
    Ok(())
}

/// Puts under refs all that can go there, and returns the rest.
fn save(worktree: &Worktree, branch: &str) -> Result<Vec<PathBuf>> {
    worktree.take_over(branch)?;
    let Some(saved) = worktree.save_turn()? else {
        return Ok(Vec::new());
    };
    worktree.keep_reflogs(branch)?;
    let mut ignored = worktree.git.status_by_folder()?;
    ignored.retain(|it| it.kind == StatusKind::Ignored);
    let outside = OutsideGit::find(worktree, worktree.copies()?, ignored)?;
    Ok([outside.set_aside, omitted(worktree, &saved)?].concat())
}

fn pack(file: std::fs::File, top: &Path, paths: &[PathBuf]) -> Result<std::fs::File> {
    let mut archive = tar::Builder::new(file);
    archive.follow_symlinks(false);
    for (path, source) in paths.iter().map(|it| (it, top.join(it))) {
        match source.is_dir() && !source.is_symlink() {
            true => archive.append_dir_all(path, source)?,
            false => archive.append_path_with_name(source, path)?,
        }
    }
    Ok(archive.into_inner()?)
}
