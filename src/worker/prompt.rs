//! What the agent reads on each turn, besides the brief that was rendered at launch.

use std::fmt::Write;

use anyhow::Result;

use crate::plan::Task;
use crate::spec::promise::{Promise, disarm};
use crate::state::{Brief, Mission, Record};
use crate::text;

/// The standing instructions. The user's messages are part of them, so that none is forgotten.
pub fn brief(task: &Task, brief: &Brief, record: &Record) -> Result<String> {
    let mut text = brief.prompt.clone();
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

/// This turn's message.
pub fn turn(task: &Task, record: &Record) -> Result<String> {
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
            Mission::STAGING
        )?;
    }
    text += &messages(record);
    if text.is_empty() && record.turns == 0 {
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
         fix stops you, say what, and end with {} instead.\n",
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
