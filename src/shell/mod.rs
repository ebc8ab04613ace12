//! Shell commands from the config: how they run, and a rough reading of the programs and scripts
//! that they start.

mod list;
mod meaning;
mod scan;
mod strict;
mod syntax;
#[cfg(test)]
mod tests;

pub use list::{entries, failed_entry, joined};
pub use strict::{strict, strict_check, syntax_error};

/// Words that only lead up to the real program.
const WRAPPERS: [&str; 13] = [
    "!", "{", "do", "elif", "else", "env", "exec", "if", "nice", "then", "time", "timeout", "while",
];

/// Programs whose first argument is a script.
const INTERPRETERS: [&str; 8] = [
    "bun", "deno", "node", "perl", "php", "python", "python3", "ruby",
];
const SHELLS: [&str; 5] = [".", "bash", "dash", "sh", "source"];

const OPERATORS: &str = ";&|()\n";

const BUILT_INS: [&str; 19] = [
    ".", ":", "[", "[[", "case", "cd", "command", "eval", "exit", "export", "for", "read", "set",
    "source", "trap", "ulimit", "umask", "unset", "until",
];

/// One program with its arguments.
#[derive(Debug, PartialEq)]
pub struct Invocation {
    /// Where the `cd` commands before it lead, from the repository's root.
    pub folder: String,
    pub program: String,
    pub arguments: Vec<String>,
}

impl Invocation {
    /// The file that it runs directly, as in `./test.sh` or `bash -o pipefail test.sh`.
    pub fn script(&self, is_file: impl Fn(&str) -> bool) -> Option<String> {
        let existing = |word: &String| path_from(&self.folder, word).filter(|path| is_file(path));
        let name = self.program.rsplit('/').next()?;
        if !INTERPRETERS.contains(&name) && !SHELLS.contains(&name) {
            return existing(&self.program).filter(|_| self.program.contains('/'));
        }
        // After these comes a module or the program itself, so a file among the rest is data.
        let is_inline = |word: &str| ["-m", "-c", "-e"].contains(&word) && !SHELLS.contains(&name);
        let arguments = self.arguments.iter();
        arguments
            .take_while(|word| !is_inline(word))
            .find_map(existing)
    }
}

pub fn invocations(command: &str) -> Vec<Invocation> {
    invocations_in(String::new(), command)
}

fn invocations_in(mut folder: String, command: &str) -> Vec<Invocation> {
    let mut found = Vec::new();
    // A `cd` lasts only to the end of its subshell.
    let (mut outer_folders, mut last_operator) = (Vec::new(), "");
    for (part, operator) in split(command) {
        match std::mem::replace(&mut last_operator, operator) {
            "(" => outer_folders.push(folder.clone()),
            ")" => folder = outer_folders.pop().unwrap_or(folder),
            _ => {}
        }
        let is_lead_in = |word: &String| {
            WRAPPERS.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let mut words = shlex::split(part)
            .into_iter()
            .flatten()
            .filter(|word| !word.is_empty())
            .skip_while(is_lead_in);
        let Some(program) = words.next() else {
            continue;
        };
        let arguments: Vec<_> = words.collect();
        match (program.as_str(), arguments.as_slice()) {
            ("cd", [to]) => folder = path_from(&folder, to).unwrap_or_default(),
            ("sh" | "bash", [flag, inner, ..]) if flag.starts_with('-') && flag.ends_with('c') => {
                found.extend(invocations_in(folder.clone(), inner))
            }
            _ => found.push(Invocation {
                folder: folder.clone(),
                program,
                arguments,
            }),
        }
    }
    found
}

/// The program that `command` starts with, if that is plain to see.
pub fn first_program(command: &str) -> Option<String> {
    let word = shlex::split(split(command).next()?.0)?.into_iter().next()?;
    let is_plain = word
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./+".contains(c));
    let is_syntax = WRAPPERS.contains(&word.as_str()) || BUILT_INS.contains(&word.as_str());
    (is_plain && !is_syntax).then_some(word)
}

/// The shell for commands from the config, up to its `-c`.
///
/// Lines from CI are written for bash, and dash would skip an `if [[ … ]]` and pass. With these
/// options bash also runs what was written for dash.
pub fn interpreter(bash: Option<&str>) -> Vec<&str> {
    let is_dash = std::fs::canonicalize("/bin/sh").is_ok_and(|it| it.ends_with("dash"));
    match bash.filter(|_| is_dash) {
        Some(bash) => vec![bash, "--posix", "-O", "xpg_echo", "-c"],
        None => vec!["/bin/sh", "-c"],
    }
}

/// Cuts at each operator that is not quoted, escaped or in a comment, and gives that too.
fn split(command: &str) -> impl Iterator<Item = (&str, &str)> {
    // What ends the quote or the comment that is open.
    let (mut closer, mut is_escaped, mut last) = (None, false, ' ');
    let parts = command.split(move |c| {
        let starts_a_word = std::mem::replace(&mut last, c).is_whitespace();
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        match (closer, c) {
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => closer = Some(c),
            (None, '#') if starts_a_word => closer = Some('\n'),
            (Some(end), _) if end == c => closer = None,
            _ => {}
        }
        closer.is_none() && OPERATORS.contains(c)
    });
    let mut end = 0;
    parts.map(move |part| {
        end += part.len() + 1;
        (part, command.get(end - 1..end).unwrap_or_default())
    })
}

/// `path` as seen from the repository's root. `None` if it leads outside.
pub fn path_from(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}
