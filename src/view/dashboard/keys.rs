//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::preview::Showing;
use super::{Dashboard, Mode};
use crate::plan::Slug;
use crate::state::State;
use crate::text;
use crate::view::polling::PollInterval;
use crate::view::style::WARN;

/// The keys with their meanings, for the help screen.
pub const HELP: [(&str, &str); 13] = [
    ("↑ ↓  j k", "choose a task; g and G: the first and the last"),
    ("n", "the next task that needs you"),
    ("/", "list only tasks whose slug or state holds a text"),
    ("d  Tab", "show its diff, or its transcript"),
    ("PgUp PgDn", "scroll that; also Ctrl-U and Ctrl-D"),
    ("s", "send it a message"),
    ("a", "take over, in the agent's own interface"),
    ("x", "stop it, keeping its work"),
    ("X", "drop it from the mission; this asks first"),
    ("r  R", "resume it, or all that is unfinished"),
    ("m  M", "merge it, or all that is done; this asks first"),
    ("?", "this help"),
    ("q", "quit; the swarm goes on"),
];

/// `None` in place of a task means all of them.
#[derive(Debug, PartialEq)]
pub enum KeyAction {
    Send(Slug, String),
    TakeOver(Slug),
    Stop(Slug),
    Drop(Slug),
    Resume(Option<Slug>),
    Merge(Option<Slug>),
    Quit,
}

impl Dashboard {
    pub fn press(&mut self, key: KeyEvent) -> Option<KeyAction> {
        self.interval = PollInterval::shortest();
        // In any other mode the notice is hidden, so it has not been read yet.
        if self.mode == Mode::Browsing {
            self.notice = None;
        }
        let is_typing = self.typed().is_some();
        let code = match (key.modifiers.contains(KeyModifiers::CONTROL), key.code) {
            (false, code) => code,
            (_, KeyCode::Char('c')) if self.mode == Mode::Browsing => return Some(KeyAction::Quit),
            (_, KeyCode::Char('c')) => KeyCode::Esc,
            (_, KeyCode::Char('h')) => KeyCode::Backspace,
            (_, KeyCode::Char('u')) if is_typing => KeyCode::Delete,
            (_, KeyCode::Char('u')) => KeyCode::PageUp,
            (_, KeyCode::Char('d')) => KeyCode::PageDown,
            _ => return None,
        };
        if let Some(typed) = self.typed() {
            match code {
                KeyCode::Char(c) => typed.push(c),
                KeyCode::Backspace => drop(typed.pop()),
                KeyCode::Delete | KeyCode::Esc => typed.clear(),
                _ => {}
            }
            if !matches!(code, KeyCode::Enter | KeyCode::Esc) {
                return None;
            }
        }
        match std::mem::replace(&mut self.mode, Mode::Browsing) {
            Mode::Browsing => self.browse(code),
            Mode::Writing(slug, text) => {
                (!text.trim().is_empty()).then_some(KeyAction::Send(slug, text))
            }
            Mode::Confirming(_, action) => {
                matches!(code, KeyCode::Char('y' | 'Y')).then_some(action)
            }
            Mode::Help | Mode::Filtering => None,
        }
    }

    /// Pasted text is never taken for keys.
    pub fn paste(&mut self, pasted: &str) {
        if let Some(typed) = self.typed() {
            typed.push_str(&text::plain(
                &pasted.replace("\r\n", "\n").replace('\r', "\n"),
            ));
        }
    }

    fn typed(&mut self) -> Option<&mut String> {
        match &mut self.mode {
            Mode::Writing(_, text) => Some(text),
            Mode::Filtering => Some(&mut self.filter),
            _ => None,
        }
    }

    fn browse(&mut self, code: KeyCode) -> Option<KeyAction> {
        let position = self.position().unwrap_or(0);
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.select(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(position + 1),
            KeyCode::Home | KeyCode::Char('g') => self.select(0),
            KeyCode::End | KeyCode::Char('G') => self.select(usize::MAX),
            KeyCode::PageUp => self.preview.turn_page(false),
            KeyCode::PageDown => self.preview.turn_page(true),
            KeyCode::Tab | KeyCode::Char('d') => {
                self.preview.showing = match self.preview.showing {
                    Showing::Transcript => Showing::Diff,
                    Showing::Diff => Showing::Transcript,
                }
            }
            KeyCode::Esc => self.filter.clear(),
            KeyCode::Char('n') => self.select_next_in_need(),
            KeyCode::Char('/') => self.mode = Mode::Filtering,
            KeyCode::Char('?') => self.mode = Mode::Help,
            KeyCode::Char('R') => {
                let question = "Launch all that is unfinished, with fresh limits?";
                self.mode = Mode::Confirming(question.into(), KeyAction::Resume(None));
            }
            KeyCode::Char('M') => return Some(KeyAction::Merge(None)),
            KeyCode::Char('q') => return Some(KeyAction::Quit),
            KeyCode::Char(key @ ('s' | 'a' | 'x' | 'X' | 'r' | 'm')) => return self.steer(key),
            _ => {}
        }
        None
    }

    fn steer(&mut self, key: char) -> Option<KeyAction> {
        let task = self.task()?;
        let (slug, state) = (task.slug.clone(), task.state);
        match key {
            _ if state == State::Merged => self.notice = Some((WARN, format!("{slug} is merged."))),
            's' => {
                let unsent = self.unsent.remove(&slug).unwrap_or_default();
                self.mode = Mode::Writing(slug, unsent);
            }
            'x' => {
                let question = format!("Stop {slug}? Its work is kept.");
                self.mode = Mode::Confirming(question, KeyAction::Stop(slug));
            }
            'X' => return Some(KeyAction::Drop(slug)),
            'a' if state == State::Working => {
                let question = format!("Take over from {slug}? That cuts its turn short.");
                self.mode = Mode::Confirming(question, KeyAction::TakeOver(slug));
            }
            'a' => return Some(KeyAction::TakeOver(slug)),
            'r' => return Some(KeyAction::Resume(Some(slug))),
            _ if task.as_done().is_some() => return Some(KeyAction::Merge(Some(slug))),
            _ => self.notice = Some((WARN, format!("{slug} is not done: it is {state}."))),
        }
        None
    }

    fn select_next_in_need(&mut self) {
        let mut slugs: Vec<&Slug> = Vec::new();
        for slug in self.board.needs.iter().flat_map(|need| &need.tasks) {
            slugs.extend((!slugs.contains(&slug)).then_some(slug));
        }
        let after = slugs
            .iter()
            .skip_while(|&&slug| Some(slug) != self.selected.as_ref());
        if let Some(&next) = after.skip(1).chain(&slugs).next() {
            self.selected = Some(next.clone());
            self.filter.clear();
        }
    }
}
