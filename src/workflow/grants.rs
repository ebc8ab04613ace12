//! What a planner may not hand out once it has read a stranger's text.
//!
//! A pull request can run with the repository's secrets before anyone has read it, so the files that
//! configure CI are worth as much as a secret. Only a scope that names a protected file opens it.

use anyhow::{Result, ensure};

use crate::gate::ProtectedFiles;
use crate::plan::{Commands, Config, PathKind, Pattern, Plan, Proposal, Tree};
use crate::text;

/// Takes back secrets, protected files, and commands that would run with the user's logins. The
/// error tells the planner what to correct.
pub fn take_back(proposal: &mut Proposal, config: &Config, tree: &dyn Tree) -> Result<()> {
    let mut questions = Vec::new();
    let secrets = text::list(std::mem::take(&mut proposal.secrets), 20);
    if !secrets.is_empty() {
        questions.push(format!(
            "May the workers have {secrets}? If so, list that under `secrets`."
        ));
    }
    let protected = protected_files(config, tree);
    let is_protected = |text: &mut String| !protected_in(text, &protected, tree).is_empty();
    for task in &mut proposal.tasks {
        let (slug, scope) = (&task.slug, &mut task.scope);
        let lists = [&mut scope.create, &mut scope.modify].into_iter();
        let taken = Vec::from_iter(lists.flat_map(|it| it.extract_if(.., is_protected)));
        if taken.is_empty() {
            continue;
        }
        let taken = text::list(taken, 20);
        ensure!(
            !scope.create.is_empty() || !scope.modify.is_empty(),
            "{taken} is protected, and only the user can open it to a task: leave {slug} out, and say why under `questions`"
        );
        questions.push(format!(
            "May {slug} change {taken}, which is protected? If so, name each file in its scope."
        ));
    }
    if !questions.is_empty() {
        proposal.questions.get_or_insert_default().extend(questions);
    }
    for shared in &mut proposal.shared {
        shared.regenerate = None;
    }
    proposal.commands = Commands::default();
    Ok(())
}

/// A revision of `plan` opens only the protected files that the plan or the user's `instruction` names.
pub fn refuse_new_files(
    proposal: &Proposal,
    (plan, instruction): (&Plan, &str),
    config: &Config,
    tree: &dyn Tree,
) -> Result<()> {
    let protected = protected_files(config, tree);
    let known = plan.tasks.iter().flat_map(|it| it.scope.writable());
    let known = known.flat_map(|it| protected_in(&it.to_string(), &protected, tree));
    let known = Vec::from_iter(known);
    let scopes = proposal.tasks.iter().map(|it| &it.scope);
    let patterns = scopes.flat_map(|it| it.create.iter().chain(&it.modify));
    for path in patterns.flat_map(|it| protected_in(it, &protected, tree)) {
        ensure!(
            known.contains(&path) || instruction.contains(&path),
            "{path} is protected, and only the user can open it to a task: leave it out, and ask under `questions`"
        );
    }
    Ok(())
}

fn protected_files<'a>(config: &'a Config, tree: &dyn Tree) -> ProtectedFiles<'a> {
    let checks = config.check.iter().chain(&config.merge_check);
    let is_tracked = |path: &str| tree.entry(path) == Some(PathKind::File);
    ProtectedFiles::new(config, checks.map(String::as_str), is_tracked)
}

/// The protected paths that `pattern` spells out. Folders count, since the base may have a file there.
fn protected_in(pattern: &str, protected: &ProtectedFiles, tree: &dyn Tree) -> Vec<String> {
    let pattern = Pattern::parse(pattern, tree);
    let paths = pattern.iter().flat_map(Pattern::roots).map(|it| it.path);
    paths
        .filter(|it| protected.has(it))
        .map(Into::into)
        .collect()
}
