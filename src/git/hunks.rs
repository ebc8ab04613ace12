//! Compares two texts line by line.

use std::ops::Range;

use anyhow::Result;

/// The lines `old` of one text, in whose place the other has its lines `new`. Both count from 0.
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub fn hunks(old: &[u8], new: &[u8]) -> Result<Vec<Hunk>> {
    let mut options = git2::DiffOptions::new();
    // These two keep an added block in one piece, and begin it where a person would.
    options.patience(true).indent_heuristic(true);
    options.context_lines(0).force_text(true);
    let patch = git2::Patch::from_buffers(old, None, new, None, Some(&mut options))?;
    // git gives an empty range the number of the line before it.
    let range = |start: u32, count: u32| {
        let start = (start - u32::from(count > 0)) as usize;
        start..start + count as usize
    };
    let hunk = |number| {
        let (hunk, _) = patch.hunk(number)?;
        Ok(Hunk {
            old: range(hunk.old_start(), hunk.old_lines()),
            new: range(hunk.new_start(), hunk.new_lines()),
        })
    };
    (0..patch.num_hunks()).map(hunk).collect()
}
