use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::Context;
use crate::agent::{Agent, Usage, import_session, transcript};
use crate::delegate::{Ending, Job, Kind, Status};
use crate::error::Problem;
use crate::process::Secrets;
use crate::text;
use crate::view::{say, tell, warn};

/// Turn a Claude Code conversation into an OpenCode session
///
/// No model is asked. It prints the session's id.
#[derive(clap::Args)]
pub struct Args {
    /// A transcript (.jsonl) or a session's id [default: the session that runs this command, or
    /// else this folder's newest]
    source: Option<String>,
    /// The model to go on with [default: OpenCode's own]
    #[arg(short, long)]
    model: Option<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let Context { env, dir, .. } = context;
    let file = source(context, args.source.clone().or(context.claude_session()))?;
    let mut transcript = transcript::read(&file)?;
    // The conversation is on its way to another provider.
    let secrets = Secrets::within(env, &[]);
    for message in &mut transcript.messages {
        message.text = secrets.hide(&message.text);
    }
    let Some(first) = transcript.messages.first() else {
        let cause = format!("{} holds no Claude Code conversation", file.display());
        return Err(Problem::invalid(cause).into());
    };
    let title = format!("From Claude Code: {}", text::one_line(&first.text, 60));
    let (session, model) =
        import_session(env, dir, &title, &transcript.messages, args.model.clone())?;
    let job = context.jobs()?.add(Job {
        id: String::new(),
        kind: Kind::Transfer,
        title,
        dir: dir.clone(),
        agent: Agent::OpenCode.name().into(),
        model: Some(model),
        session: Some(session.clone()),
        usage: Usage::default(),
        spent: Usage::default(),
        started: Timestamp::now(),
        parent: context.claude_session(),
        ending: Some(Ending {
            status: Status::Done,
            answer: session.clone(),
            ..Ending::default()
        }),
    })?;
    say(&session);
    if transcript.left_out > 0 {
        let older = text::count(transcript.left_out, "older message");
        warn(&format!(
            "the conversation is long, so {older} did not go with it"
        ));
    }
    tell(format!(
        "Transferred {}. To go on:\n  opencode --session {session}\n  swarm delegate -s {} \"your task\"",
        text::count(transcript.messages.len(), "message"),
        job.id
    ));
    Ok(())
}

fn source(context: &Context, named: Option<String>) -> Result<PathBuf, Problem> {
    let file = named.as_ref().map(|name| context.dir.join(name));
    let find = || transcript::find(&context.env, &context.dir, named.as_deref());
    file.filter(|file| file.is_file())
        .or_else(find)
        .ok_or_else(|| {
            let what = named.map_or("this folder".into(), |name| format!("{name:?}"));
            Problem::invalid(format!("there is no Claude Code transcript for {what}"))
                .hint("name a .jsonl file below ~/.claude/projects: swarm transfer FILE")
        })
}
