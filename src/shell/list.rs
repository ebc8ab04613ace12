//! A list of commands. It is stored and shown as the one command `( a ) && ( b )`, which means the
//! same to a shell, and is taken apart again to be run.

use super::scan::Parser;

/// Ends the output of a list that has failed, with the number of the entry.
const FAILED: &str = "swarm: the list failed at command ";

/// One command that runs each of `commands` as in a shell of its own, up to the first that fails.
pub fn joined(commands: &[String]) -> Option<String> {
    let apart = |command: &String| match command.contains(['\n', '#']) || command.ends_with('\\') {
        true => format!("(\n{command}\n)"),
        false => format!("( {command} )"),
    };
    match commands {
        [] | [_] => commands.first().cloned(),
        _ => Some(Vec::from_iter(commands.iter().map(apart)).join(" && ")),
    }
}

/// The commands that were [`joined`], with the space around them. Any other is its only entry.
pub fn entries(command: &str) -> Vec<&str> {
    let of_list = || {
        let program = Parser::new(command).program().ok()?;
        let commands = program.first()?.pipelines.iter();
        let groups = commands.map(|pipeline| pipeline.commands.first()?.group);
        let groups: Vec<_> = groups.collect::<Option<_>>()?;
        if groups.len() < 2 || groups.join(" && ") != command {
            return None;
        }
        let insides = (groups.into_iter()).map(|it| it.strip_prefix('(')?.strip_suffix(')'));
        insides.collect()
    };
    of_list().unwrap_or_else(|| vec![command])
}

/// The index of the entry at which a list failed, from its output.
pub fn failed_entry(output: &str) -> Option<usize> {
    let number = output.rsplit_once(FAILED)?.1.lines().next()?;
    number.parse::<usize>().ok()?.checked_sub(1)
}

/// A script that runs what `rewrite` makes of each entry of `command`.
pub(super) fn script(command: &str, rewrite: impl Fn(&str) -> String) -> String {
    let entries = entries(command);
    if entries.len() == 1 {
        return rewrite(command);
    }
    // Before `&&`, an entry's `set -e` would have no effect.
    let run = |(entry, number): (&str, usize)| {
        let fail = format!("echo '{FAILED}{number}'; exit $swarm_status");
        let script = rewrite(entry);
        format!("( {script}); swarm_status=$?; [ $swarm_status = 0 ] || {{ {fail}; }}; ")
    };
    entries.into_iter().zip(1..).map(run).collect()
}
