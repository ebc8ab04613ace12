//! What the agent reads on each turn, besides the brief that was rendered at launch.

use std::fmt::Write;

use anyhow::Result;

use crate::git::{Commit, Oid};
use crate::model::{Brief, DeadEnd, Layout, Record};
use crate::plan::Task;
use crate::prompt::promise::{Promise, disarm};
use crate::prompt::reply::FOR_THE_USER;
use crate::text;

/// The most commits that a new conversation is told of.
const COMMITS_SHOWN: usize = 20;

/// A fresh attempt hears of this many before it, and this much of each.
const DEAD_ENDS_SHOWN: usize = 3;
const DEAD_END_BYTES: usize = 2500;

/// The standing instructions. The user's messages are part of them, so that none is forgotten.
pub fn brief(task: &Task, brief: &Brief, record: &Record) -> Result<String> {
    let mut text = brief.prompt.clone();
    let dead_ends = Vec::from_iter(record.dead_ends_of(record.round));
    if !dead_ends.is_empty() {
        text += "\n# Earlier attempts\n\nThis task has been tried before. Learn from how that \
            ended, and do not repeat it. Your spec may have changed since.\n";
        for dead_end in dead_ends.iter().rev().take(DEAD_ENDS_SHOWN).rev() {
            write!(text, "\n{}\n", account_of(dead_end))?;
        }
    }
    if !record.messages.is_empty() {
        write!(
            text,
            "\n# Messages from the user\n\nThey come after the spec, and outrank it.\n"
        )?;
        for message in &record.messages {
            write!(text, "\n{message}\n")?;
        }
    }
    Ok(disarm(&text, &task.slug))
}

/// A short account of what was tried and why it failed.
pub fn account_of(dead_end: &DeadEnd) -> String {
    let how = match dead_end.is_blocked {
        true => "declared itself blocked",
        false => "failed",
    };
    let mut text = format!(
        "{} {how} after {}: {}",
        dead_end.worker,
        text::count(dead_end.turns as usize, "turn"),
        text::ends(&dead_end.reason, DEAD_END_BYTES)
    );
    if !dead_end.said.is_empty() && !dead_end.is_blocked {
        let said = text::ends(&dead_end.said, DEAD_END_BYTES / 2);
        text += &format!("\nIts own last account: {said}");
    }
    text
}

/// This turn's message.
pub fn turn(task: &Task, record: &Record, layout: &Layout) -> Result<String> {
    let mut text = String::new();
    if let Some(feedback) = &record.feedback {
        write!(
            text,
            "You are not done: {feedback}\n\n\
             Go to the cause. Never weaken, skip or delete a test just to get done.\n\n"
        )?;
    }
    if let Some(clash) = &record.repair {
        write!(
            text,
            "Your work passed on its own, but the merge queue cannot take it: {clash}\n\n\
             For a conflict or a failed check, run `git merge {}`, unless you just have. \
             Resolve any conflict so that both sides' intent survives, \
             and change your own work until the check passes with theirs. \
             Their work is settled: do not undo it. Then commit. \
             If the check passes for you as it is, it leans on an ignored file: \
             the merge queue has only what is committed.\n\
             For anything else, fix what it names. A git hook sees all your changes as one commit, with the \
             SUBJECT of your reply and the trailers of your commits.\n\n",
            layout.staging()
        )?;
    }
    text += &messages(record);
    if text.is_empty() && (record.turns == 0 || record.is_fresh) {
        text += "Begin. ";
    } else if text.is_empty() {
        text += "Your last turn was cut short. See `git status` and `git log` for how far you \
            got, and carry on from there.\n\n";
    }
    let (goal, promise) = (
        text::head(&task.goal, 1000),
        Promise::Complete.line(&task.slug),
    );
    write!(
        text,
        "Your task is `{}`, as your instructions set it out: {goal}\n\
         Nobody is there to answer a question. When all of it is done and committed, sum up \
         the whole task for the user, who reads only your last reply. Give a line for each \
         criterion, as `CRITERION <number>: MET - <what shows it>` or with `NOT MET`, and the line \
         `SUBJECT: <a commit subject for the whole task, in this repository's style>`. \
         Then end your reply with {promise} on a line of its own. If something that you cannot \
         fix stops you, say what, and end with {} instead. If that is a secret, an account or a \
         decision of the user's, say it on a line that starts with `{FOR_THE_USER}`.\n",
        task.slug,
        Promise::Blocked.line(&task.slug)
    )?;
    Ok(disarm(&text, &task.slug))
}

/// The messages that the agent has not been given yet.
pub fn messages(record: &Record) -> String {
    let unread = record.unread_messages().iter();
    unread
        .map(|message| format!("A message from the user:\n{message}\n\n"))
        .collect()
}

/// Where the work stands, for a conversation that takes the place of another. It quotes no output
/// of the old one, which may be what the provider rejects.
pub fn handover(commits: &[Commit], record: &Record) -> Result<String> {
    let text = "You take over this task from an earlier conversation. Its work is in the \
        worktree: see `git status` for what it has not committed.\n";
    Ok(text.to_owned() + &earlier_work(commits, record)?)
}

/// Opens an attempt that follows a dead end. `origin` is where the task's own changes begin.
pub fn fresh_start(commits: &[Commit], origin: &Oid, record: &Record) -> Result<String> {
    Ok(format!(
        "You make a fresh attempt at this task. Your instructions say why the earlier one ended. \
         Whatever work it left is in the worktree: see `git status` and `git diff {origin}`. \
         If your instructions name branches of other attempts, those hold more. Judge \
         that first. Build on it if it is sound. If not, start clean with \
         `git reset --hard {origin} && git clean -fd`, which loses nothing, since swarm has saved it.\n{}",
        earlier_work(commits, record)?
    ))
}

fn earlier_work(commits: &[Commit], record: &Record) -> Result<String> {
    let mut text = String::new();
    for commit in commits.iter().rev().take(COMMITS_SHOWN).rev() {
        let subject = text::one_line(&commit.subject, 200);
        writeln!(text, "- It committed {}: {subject}", commit.id.short())?;
    }
    for assumed in &record.assumptions {
        writeln!(text, "- It assumed: {}", text::one_line(assumed, 300))?;
    }
    Ok(text)
}
