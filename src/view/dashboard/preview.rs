//! The lower half of the dashboard: one task's transcript or diff.

use anyhow::Result;

use crate::error::describe;
use crate::state::{Project, Snapshot, TaskStatus};
use crate::text;
use crate::view::changes::{Changes, readable_lines};
use crate::view::style::{BAD, DIM, PLAIN, Styled};
use crate::view::transcript;

const TRANSCRIPT_BYTES: u64 = 128 << 10;
const DIFF_LINES: usize = 5000;
const DIFF_LINE_BYTES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Showing {
    #[default]
    Transcript,
    Diff,
}

#[derive(Default)]
pub struct Preview {
    pub showing: Showing,
    lines: Vec<Styled>,
    /// Screen lines from where it opens: a transcript at its end, and a diff at its start.
    distance: usize,
    height: usize,
}

impl Preview {
    pub fn load(&mut self, project: &Project, snapshot: &Snapshot, task: Option<&TaskStatus>) {
        let lines = task.map(|task| match self.showing {
            Showing::Transcript => transcript_lines(project, snapshot, task),
            Showing::Diff => diff(project, snapshot, task),
        });
        self.lines = lines.transpose().map_or_else(
            |error| vec![(BAD, text::one_line(&describe(&error), 500))],
            Option::unwrap_or_default,
        );
    }

    pub fn is_scrolled(&self) -> bool {
        self.distance > 0
    }

    pub fn rewind(&mut self) {
        self.distance = 0;
    }

    pub fn turn_page(&mut self, down: bool) {
        let page = self.height.saturating_sub(1).max(1);
        self.distance = match down == (self.showing == Showing::Diff) {
            true => self.distance + page,
            false => self.distance.saturating_sub(page),
        };
    }

    /// What fits on the screen. Only that much is wrapped.
    pub fn window(&mut self, width: usize, height: usize) -> Vec<Styled> {
        let wrapped = |(style, line): &Styled| {
            let line = line.replace('\t', "    ");
            let pieces = textwrap::wrap(&line, width).into_iter();
            Vec::from_iter(pieces.map(|piece| (*style, piece.into_owned())))
        };
        let (lines, reach) = (self.lines.iter(), self.distance + height);
        let mut seen: Vec<_> = match self.showing {
            Showing::Diff => lines.flat_map(wrapped).take(reach).collect(),
            Showing::Transcript => lines.flat_map(wrapped).rev().take(reach).collect(),
        };
        (self.distance, self.height) = (seen.len().saturating_sub(height), height);
        seen.drain(..self.distance);
        if self.showing == Showing::Transcript {
            seen.reverse();
        }
        seen
    }
}

/// The transcript, or the goal of a task that has not begun.
fn transcript_lines(
    project: &Project,
    snapshot: &Snapshot,
    task: &TaskStatus,
) -> Result<Vec<Styled>> {
    let events = project
        .files
        .transcript(task.slug.as_str())
        .tail(TRANSCRIPT_BYTES)?;
    let mut lines: Vec<_> = events.iter().flat_map(transcript::lines).collect();
    if let (true, Some(planned)) = (lines.is_empty(), snapshot.mission.plan.task(&task.slug)) {
        lines.push((DIM, "Not started. Its goal:".into()));
        lines.extend(
            text::plain(&planned.goal)
                .lines()
                .map(|line| (PLAIN, line.into())),
        );
    }
    Ok(lines)
}

fn diff(project: &Project, snapshot: &Snapshot, task: &TaskStatus) -> Result<Vec<Styled>> {
    let patch = match Changes::of(project, snapshot, task)? {
        Some(changes) => changes.patch(&project.git, &changes.with_uncommitted()?)?,
        None => Vec::new(),
    };
    let patch = project.secrets()?.hide(&String::from_utf8_lossy(&patch));
    let mut all = readable_lines(patch.as_bytes());
    let lines = all.by_ref().take(DIFF_LINES);
    let lines = lines.map(|(part, line)| (part.style(), text::head(&line, DIFF_LINE_BYTES).into()));
    let mut lines: Vec<_> = lines.collect();
    lines.extend(all.next().map(|_| {
        (
            DIM,
            crate::view::advice(format!("For the rest: swarm diff {}", task.slug)),
        )
    }));
    lines.extend(patch.is_empty().then(|| (DIM, "No changes yet.".into())));
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lines_are_wrapped_by_columns_and_keep_their_margin() {
        let lines = ["\tone two", "日本語日本語", ""];
        let mut preview = Preview {
            lines: lines.map(|line| (PLAIN, line.into())).into(),
            ..Preview::default()
        };
        let shown = preview.window(9, 9).into_iter().map(|(_, line)| line);
        assert_eq!(
            Vec::from_iter(shown),
            ["    one", "two", "日本語日", "本語", ""]
        );
    }

    #[test]
    fn a_transcript_opens_at_its_end_and_scrolls_no_further_than_its_start() {
        let mut preview = Preview {
            lines: ["a", "b", "c", "d"].map(|line| (PLAIN, line.into())).into(),
            ..Preview::default()
        };
        let shown = |preview: &mut Preview| -> String {
            preview
                .window(10, 3)
                .into_iter()
                .map(|(_, line)| line)
                .collect()
        };
        assert_eq!(shown(&mut preview), "bcd");
        (0..9).for_each(|_| preview.turn_page(false));
        assert_eq!(shown(&mut preview), "abc");
        preview.turn_page(true);
        assert_eq!(shown(&mut preview), "bcd");
    }
}
