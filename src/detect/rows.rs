//! Reads a project by its row in the table of stacks.

use regex_automata::meta::Regex;

use super::Component;
use super::folder::Folder;
use crate::stack::{Command, Names, Stack};
use crate::text::quote;

pub(super) fn detect(stack: &'static Stack, folder: &Folder) -> Option<Component> {
    let markers = folder.find_all(&stack.markers);
    let is_part = is_in(&stack.is_part_with, folder, markers.first()?) == Some(true);
    let choose = |commands| first_that_applies(commands, folder, &markers);
    let mut project = Component {
        name: &stack.name,
        setup: choose(&stack.setup),
        check: choose(&stack.check).filter(|_| !is_part),
        serve: choose(&stack.serve),
        manifests: manifests(stack, folder),
        covers_subfolders: stack.has_members,
        is_workspace: stack.has_members
            && (!stack.members_stand_alone || choose(&stack.member_check).is_some()),
        ..Component::default()
    };
    if let Some(lockfile) = (stack.lockfile.as_ref()).filter(|it| !folder.ignores(&it.name)) {
        let name = &lockfile.name;
        project.lockfile = Some((name, &lockfile.regenerate));
        if lockfile.is_always_written && !folder.exists(name) {
            let note = format!("every build will write {name}. Commit one, or ignore it.");
            project.notes.push(note);
        }
    }
    // In a project with members, the builds may all be further down.
    let is_missed =
        |output: &&str| !folder.ignores(output) && !folder.ignores(&format!("a/{output}"));
    let missed = Vec::from_iter(stack.outputs.iter().map(String::as_str).filter(is_missed));
    if !missed.is_empty() {
        let (missed, them) = (
            missed.join(" and "),
            if missed.len() > 1 { "them" } else { "it" },
        );
        let note = format!("add {missed} to .gitignore, or workers may commit {them}.");
        project.notes.push(note);
    }
    Some(project)
}

/// The command that tests only `member`, as it is run in `workspace`.
pub(super) fn member_check(stack: &Stack, workspace: &Folder, member: &Folder) -> Option<String> {
    let markers = workspace.find_all(&stack.markers);
    let command = first_that_applies(&stack.member_check, workspace, &markers)?;
    Some(command.replace("{member}", &quote(workspace.way_to(member)?)))
}

fn first_that_applies(commands: &[Command], folder: &Folder, markers: &[String]) -> Option<String> {
    commands.iter().find_map(|command| {
        let marker = markers.iter().find(|it| applies(command, folder, it))?;
        Some(command.run.replace("{marker}", &quote(marker)))
    })
}

fn applies(command: &Command, folder: &Folder, marker: &str) -> bool {
    let wanted = command.has.as_deref().unwrap_or(marker);
    let file = if folder.has(wanted) { wanted } else { marker };
    command.on.iter().all(|names| names.matches(marker))
        && (folder.has(wanted) || folder.has_folder(wanted))
        && is_in(&command.with, folder, file) != Some(false)
        && is_in(&command.without, folder, file) != Some(true)
        && (command.holds.iter()).all(|wanted| folder.holds(|name| is_like(wanted, name)))
}

/// Whether `file` matches `pattern`, if there is one.
fn is_in(pattern: &Option<String>, folder: &Folder, file: &str) -> Option<bool> {
    Some(
        Regex::new(pattern.as_ref()?)
            .ok()?
            .is_match(&folder.read(file)),
    )
}

/// Here a name may also have a `*` at each end.
fn is_like(wanted: &str, name: &str) -> bool {
    let middle = wanted.strip_prefix('*').and_then(|it| it.strip_suffix('*'));
    middle.map_or_else(|| Names::fits(wanted, name), |it| name.contains(it))
}

/// The patterns for those manifests that the project or its members have.
fn manifests(stack: &Stack, folder: &Folder) -> Vec<String> {
    let below = match stack.has_members {
        true => folder.folders_for(stack),
        false => Vec::new(),
    };
    let pattern = |name: &str| match below.iter().skip(1).any(|it| it.find_one(name).is_some()) {
        true => Some(format!("**/{name}")),
        false => folder.find_one(name).map(|_| name.to_owned()),
    };
    stack.manifests.iter().filter_map(pattern).collect()
}
