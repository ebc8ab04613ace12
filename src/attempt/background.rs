//! Tells an agent that what it left running was ended. Otherwise it would wait for that for ever.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::agent::Event;
use crate::process::leftovers::{self, Leftovers};
use crate::process::{Launcher, Owner};
use crate::text;
use crate::worktree::Worktree;

const ADVICE: &str = "Whatever still runs in the background when your turn ends may be ended \
    then. Run builds and tests in the foreground, and start a server again when you need it.\n\n";

fn file(worktree: &Worktree) -> Leftovers {
    let folder = worktree.repository.folders.task_dir(worktree.name);
    Leftovers(folder.join("leftovers"))
}

/// The first lines of a run's prompt.
pub(super) fn notice(worktree: &Worktree) -> String {
    match file(worktree).take() {
        None => String::new(),
        Some(names) if names.is_empty() => ADVICE.into(),
        Some(names) => format!(
            "Your background processes were ended with your last turn, and did not finish: {}. \
             {ADVICE}",
            worktree.recorder.clean(&text::list(names, 10))
        ),
    }
}

/// The keeper sees what outlives an agent. This sees what an agent ends by itself as it exits.
pub(super) struct Watch {
    owner: Owner,
    file: Leftovers,
    seen: RefCell<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The agent's own processes, which ran when it named its conversation.
    own: Option<BTreeMap<u32, String>>,
    has_used_a_tool: bool,
    /// What else ran when the agent last spoke after a tool.
    left: Vec<String>,
}

impl Watch {
    pub fn new(worktree: &Worktree, launcher: &mut Launcher) -> Self {
        let file = file(worktree);
        launcher.env.set(Leftovers::VARIABLE, &file.0);
        Self {
            owner: worktree.owner(),
            seen: RefCell::default(),
            file,
        }
    }

    pub fn take(&self, event: &Event) {
        let seen = &mut *self.seen.borrow_mut();
        match (event, &seen.own) {
            (Event::Session(_), None) => seen.own = Some(self.owner.programs()),
            (Event::Tool { .. }, _) => (seen.has_used_a_tool, seen.left) = (true, Vec::new()),
            (Event::Text(_), Some(own)) if std::mem::take(&mut seen.has_used_a_tool) => {
                let mut running = self.owner.programs();
                running.retain(|pid, _| !own.contains_key(pid));
                seen.left = running.into_values().collect();
            }
            _ => {}
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Ok(file) = self.file.open() {
            leftovers::add(&file, self.seen.take().left);
        }
    }
}
