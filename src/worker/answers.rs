//! The supervisor's answers to hooks and claims.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::desk::{Caller, Question};
use super::rules::{Breach, Rules};
use super::{Supervisor, prompt};
use crate::agent::hook::Call;
use crate::state::Phase;
use crate::text::quote;

impl Supervisor<'_> {
    /// Sets `judged` when the agent is let go, with the task's ending if it has one.
    pub(super) async fn answer(
        &self,
        question: Question,
        caller: Caller,
        judged: &RefCell<Option<Option<Phase>>>,
    ) -> Result<()> {
        let call = match question {
            Question::Hook(call) => call,
            Question::Claim(paths) => {
                let refusal = self
                    .claim(&paths)
                    .unwrap_or_else(|error| Some(format!("{error:#}")));
                caller.answer_claim(refusal.as_deref()).await;
                return Ok(());
            }
        };
        let text = match &call {
            Call::Stop { reply } => {
                let ending = match self.judge(reply).await? {
                    None => self.limit_reached()?,
                    ending => ending,
                };
                let goes_on = ending.is_none() && self.record.borrow().pause.is_none();
                judged.replace((!goes_on).then_some(ending));
                if goes_on {
                    self.start_turn(&self.workspace()?)?
                } else {
                    String::new()
                }
            }
            Call::Edit { path } => self.objection_to_edit(path)?.unwrap_or_default(),
            Call::AfterTool { .. } => {
                let messages = prompt::messages(&self.record.borrow());
                if !messages.is_empty() {
                    self.update(|record| record.messages_read = record.messages.len())?;
                }
                messages
            }
            Call::Other => String::new(),
        };
        caller.answer(&call.answer(&text)).await;
        Ok(())
    }

    /// The gate would refuse such an edit later. Saying so now saves the work that would follow it.
    fn objection_to_edit(&self, path: &Path) -> Result<Option<String>> {
        let mission = self.project.mission()?;
        let worktree = mission.worktree(self.slug.as_str());
        let path = real_path(path);
        let Ok(inside) = path.strip_prefix(&worktree) else {
            let is_others =
                path.starts_with(&mission.checkout) || path.starts_with(&mission.worktrees);
            return Ok(is_others.then(|| {
                format!(
                    "That is not your copy. Work only in {}.",
                    worktree.display()
                )
            }));
        };
        let inside = inside.to_string_lossy();
        let Some(breach) =
            Rules::new(self.project, &mission, self.task(&mission)?)?.breach(&inside)
        else {
            return Ok(None);
        };
        if self.workspace()?.git.is_ignored(&inside)? {
            return Ok(None);
        }
        let advice = match breach {
            Breach::Outside => format!(
                "If the task cannot be done without it, run: swarm claim {}",
                quote(&inside)
            ),
            _ => "Do the task without changing it. \
                  If that cannot be done, say why and declare yourself blocked."
                .into(),
        };
        Ok(Some(format!(
            "{inside} is {}, so the gate would refuse this edit, by any tool. {advice}",
            breach.describe()
        )))
    }
}

/// `path` without links and `..`, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}
