use std::process::ExitCode;

use super::{Context, exit_code};
use crate::error::Problem;
use crate::text;
use crate::view::style::{BAD, GOOD, HINT, WARN, paint};
use crate::view::{indent, say};
use crate::workflow::doctor::{Importance, examine};

const MARGIN: &str = "            ";

/// Check git, tmux, the agents, the fence, the plugin, the config and the disk
///
/// Each problem comes with its fix. No model is called. Exits 1 if something would keep a swarm
/// from running here.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(context: &Context) -> ExitCode {
    let mut problems = 0;
    let Context {
        dir,
        env,
        exe,
        mission,
    } = context;
    examine(dir, env, exe, mission, &mut |name, importance, found| {
        let (style, sign, text) = match (&found, importance) {
            (Ok(text), _) => (GOOD, "✓", text.clone()),
            (Err(error), Importance::Optional) => (WARN, "-", format!("{error:#}")),
            (Err(error), Importance::Required) => (BAD, "✗", format!("{error:#}")),
        };
        problems += usize::from(found.is_err() && importance == Importance::Required);
        let (sign, text) = (paint(style, sign), indent(&text::plain(&text), MARGIN));
        say(format!("{sign} {name:9} {}", text.trim_start()));
        if let Some(fix) = (found.as_ref().err()).and_then(|e| Problem::within(e)?.hint.as_ref()) {
            say(format!(
                "{MARGIN}{} {}",
                paint(HINT, "fix:"),
                text::plain(fix)
            ));
        }
    });
    say(match problems {
        0 => "\nA swarm can run here.".into(),
        count => format!(
            "\n{} to fix before a swarm can run.",
            text::count(count, "problem")
        ),
    });
    exit_code(problems == 0)
}
