use std::io::Read;

use anyhow::Result;

use super::Context;
use crate::coordinator::steer::{self, Sent};
use crate::view::advise;
use crate::view::progress::Progress;
use crate::workflow::launch::report_remarks;

/// Far above the longest message, which `steer::send` refuses in its own words.
const MOST_INPUT: u64 = 1 << 20;

/// Send a message to a worker
///
/// Claude Code gets it after its next tool call, and other agents with their next turn. A task is
/// not done while a message is unread, and a message puts a task that has ended back to work.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm send auth \"Use argon2, not bcrypt\"
  swarm send auth - < review.md")]
pub struct Args {
    /// The task
    slug: String,
    /// The message, or - to read it from stdin
    #[arg(required = true, allow_hyphen_values = true)]
    text: Vec<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let slug = project.slug(&args.slug)?;
    let mut text = args.text.join(" ");
    if text == "-" {
        let mut input = Vec::new();
        std::io::stdin().take(MOST_INPUT).read_to_end(&mut input)?;
        text = String::from_utf8_lossy(&input).trim_end().into();
    }
    let delivery = steer::send(&project, &slug, &text, |remarks| {
        report_remarks(remarks, &Progress::default())
    })?;
    advise(match delivery {
        Sent::Queued => format!("Sent to {slug}. To follow: swarm logs {slug} -f"),
        Sent::Woke => {
            format!("Sent to {slug}, which goes back to work. To follow: swarm logs {slug} -f")
        }
        Sent::AtNextLaunch => {
            format!("Kept for {slug}, which cannot start until: swarm launch {slug}")
        }
    });
    Ok(())
}
