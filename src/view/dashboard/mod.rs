//! `swarm watch`: what is on the screen, and what each key means. The caller carries out actions.

mod board;
mod counts;
mod draw;
mod keys;
mod preview;

use std::collections::BTreeMap;

use anyhow::Result;

pub use keys::KeyAction;

use super::attention::Urgency;
use super::polling::PollInterval;
use super::style::Styled;
use crate::plan::Slug;
use crate::state::{Project, State, TaskStatus};
use board::{Board, Row};
use counts::FileCounts;
use preview::{Preview, Showing};

pub struct Dashboard {
    board: Board,
    counts: FileCounts,
    preview: Preview,
    /// The task whose lines the preview holds, and which lines.
    previewed: Option<(Option<Slug>, Showing)>,
    selected: Option<Slug>,
    filter: String,
    mode: Mode,
    /// Messages that were refused. `s` starts from them.
    unsent: BTreeMap<Slug, String>,
    /// The first row on the screen, and how many fit.
    top: usize,
    room: usize,
    /// This is shown in place of the keys, until the next one is pressed.
    pub notice: Option<Styled>,
    interval: PollInterval,
}

#[derive(Debug, PartialEq)]
enum Mode {
    Browsing,
    Help,
    Filtering,
    Writing(Slug, String),
    /// A question, and what a yes does.
    Confirming(String, KeyAction),
}

impl Dashboard {
    /// The dashboard opens on a task that is stuck, or else on one at work.
    pub fn open(project: &Project) -> Result<Self> {
        let board = Board::read(project)?;
        let tasks = &board.snapshot.tasks;
        let stuck = board
            .needs
            .iter()
            .filter(|need| need.urgency != Urgency::Ready);
        let working = tasks.iter().filter(|task| task.state == State::Working);
        let others = working.chain(tasks).map(|task| &task.slug);
        let selected = stuck
            .flat_map(|need| &need.tasks)
            .chain(others)
            .next()
            .cloned();
        Ok(Self {
            board,
            selected,
            counts: FileCounts::default(),
            preview: Preview::default(),
            previewed: None,
            filter: String::new(),
            mode: Mode::Browsing,
            unsent: BTreeMap::new(),
            top: 0,
            room: 0,
            notice: None,
            interval: PollInterval::shortest(),
        })
    }

    /// A command of the user's has ended, and may have changed anything.
    pub fn expire(&mut self) {
        self.board.expire();
        if let Some(slug) = &self.selected {
            self.counts.forget(slug);
        }
    }

    /// How long to wait for the next look.
    pub fn pause(&self) -> std::time::Duration {
        self.interval.length(self.board.snapshot.tasks.len())
    }

    pub fn keep_unsent(&mut self, slug: Slug, text: String) {
        self.unsent.insert(slug, text);
    }

    /// Catches up with the swarm, and says whether the screen has to be drawn again.
    pub fn refresh(&mut self, project: &Project) -> Result<bool> {
        let passes = self.task().map_or(0, |task| task.record.passed.len());
        let read_at = self.board.snapshot.at;
        let has_news = self.board.refresh(project)?;
        if has_news {
            self.interval = PollInterval::shortest();
        }
        let on_screen = self.listed().skip(self.top).take(self.room);
        let on_screen: Vec<_> = on_screen.map(|(task, _)| task.slug.clone()).collect();
        let counted = self
            .counts
            .refresh(project, &self.board, &on_screen, self.selected.as_ref());
        let is_outdated = match self.preview.showing {
            Showing::Transcript => has_news,
            Showing::Diff => self.task().is_some_and(|task| {
                counted.contains(&task.slug) || task.record.passed.len() != passes
            }),
        };
        // Text does not move under someone who is reading it.
        if is_outdated && !self.preview.is_scrolled() {
            self.previewed = None;
        }
        // The clocks of tasks at work run on.
        let snapshot = &self.board.snapshot;
        Ok(snapshot.at != read_at || !counted.is_empty() || snapshot.is_running())
    }

    /// Has the selection name a listed task, and the preview show it.
    fn follow_selection(&mut self, project: &Project) {
        if self.position().is_none() {
            self.select(0);
        }
        let wanted = Some((self.selected.clone(), self.preview.showing));
        if self.previewed != wanted {
            let snapshot = &self.board.snapshot;
            let task = self.selected.as_ref().and_then(|slug| snapshot.task(slug));
            self.preview.rewind();
            self.preview.load(project, snapshot, task);
            self.previewed = wanted;
        }
    }

    /// The tasks whose slug or state holds the filter.
    fn listed(&self) -> impl Iterator<Item = (&TaskStatus, &Row)> {
        self.board.tasks().filter(|(task, _)| {
            task.slug.as_str().contains(&self.filter)
                || task.state.to_string().contains(&self.filter)
        })
    }

    fn position(&self) -> Option<usize> {
        self.listed()
            .position(|(task, _)| Some(&task.slug) == self.selected.as_ref())
    }

    /// Past the end, the last one.
    fn select(&mut self, position: usize) {
        let task = self.listed().take(position.saturating_add(1)).last();
        self.selected = task.map(|(task, _)| task.slug.clone());
    }

    fn task(&self) -> Option<&TaskStatus> {
        self.board.snapshot.task(self.selected.as_ref()?)
    }
}
