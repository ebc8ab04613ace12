//! The differences that come from where a worktree lies.

use std::path::Path;

use super::complaints::lacks;
use super::{Cause, Evidence};
use crate::fence;
use crate::text::{file_name, quote_path};
use crate::worktree::Worktree;
use crate::worktree::surroundings::siblings::{Obstacle, Sibling};

/// What mise and direnv say of a config that they do not trust, and how the user trusts it.
const UNTRUSTED: [(&str, &str, &str); 2] = [
    ("mise", "not trusted", "mise trust"),
    ("direnv", "is blocked", "direnv allow"),
];

/// The file of a member, the file of its workspace, and the text that makes that a workspace.
const WORKSPACES: [(&str, &str, &str); 4] = [
    ("Cargo.toml", "Cargo.toml", "[workspace"),
    ("package.json", "pnpm-workspace.yaml", "packages"),
    ("package.json", "package.json", "\"workspaces\""),
    ("pyproject.toml", "pyproject.toml", "[tool.uv.workspace"),
];

/// What those tools say of a member that they find without its workspace.
const WITHOUT_WORKSPACE: [&str; 5] = [
    "workspace root",
    "workspace:",
    "catalog:",
    "workspace member",
    "in the workspace",
];

const NO_MEMBER_OF_CARGOS: &str = "believes it's in a workspace when it's not";

impl Worktree<'_> {
    pub(super) fn differences_outside(&self, command: &str, output: &str) -> Vec<Cause> {
        let tracked = self.checkouts_git().tracked_paths().unwrap_or_default();
        let siblings = self.siblings(&tracked, &self.with_paths_from_the_root(output));
        let siblings = siblings.iter().filter_map(|it| match it.is_reached() {
            true => write_to_sibling(it, output),
            false => Some(self.sibling_out_of_reach(it, command, output)),
        });
        (siblings.chain(self.workspace_above(output)))
            .chain(untrusted_config(output))
            .collect()
    }

    /// `output`, and again each line that misses something, as if the root had asked for it. An
    /// import is reported by its absolute path, or by its way from a file at any depth.
    fn with_paths_from_the_root(&self, output: &str) -> String {
        let beside = format!("{}/", self.revision.layout.worktrees.display());
        let mut all = output.to_owned();
        for line in output.lines().filter(|it| lacks(&it.to_lowercase())) {
            // TAP prints an error as a comment.
            let line = line.trim_start_matches(['#', ' ']).replace("file://", "");
            let line = line.replace(&*self.path().to_string_lossy(), "");
            let mut line = line.replace(&beside, "../");
            all.extend(["\n", &line]);
            while line.contains("../../") {
                line = line.replacen("../../", "../", 1);
            }
            all.extend(["\n", &line]);
        }
        all
    }

    fn sibling_out_of_reach(&self, sibling: &Sibling, command: &str, output: &str) -> Cause {
        let (path, sought) = (sibling.path.to_string_lossy(), &sibling.sought);
        let fix = match self.obstacle_to(sibling) {
            Some(Obstacle::LeadsToTheCheckout) => {
                "it leads back into your checkout, so use a path that stays in the repository"
                    .into()
            }
            Some(Obstacle::NameOfATask) => format!(
                "there it is the worktree of the task {}, so rename that task",
                file_name(&path)
            ),
            _ if sought.symlink_metadata().is_ok() => {
                format!("{} is in the way, so move that", sought.display())
            }
            Some(Obstacle::TooFarUp) => format!(
                "run `ln -s {} {}`",
                quote_path(&sibling.real),
                quote_path(sought)
            ),
            None => format!(
                "swarm links it if `setup` in .swarm/config.yaml names it, as in `test -e {}`",
                quote_path(&sibling.path)
            ),
        };
        let is_named = [&path, &sought.to_string_lossy()]
            .iter()
            .any(|name| output.contains(&***name) || command.contains(&***name));
        let source = &sibling.named_in;
        let text = format!("A worktree does not reach {path}, which {source} names: {fix}.");
        Cause::new(Evidence::named_if(is_named, Evidence::Usual), text)
    }

    fn workspace_above(&self, output: &str) -> Option<Cause> {
        let layout = &self.revision.layout;
        let workspace_in = |folder: &Path| {
            let kinds = WORKSPACES.iter();
            let mut kinds = kinds.filter(|(member, ..)| layout.checkout.join(member).exists());
            kinds.find_map(|(_, name, sign)| {
                let file = folder.join(name);
                let text = std::fs::read_to_string(&file).ok()?;
                text.contains(sign).then_some(file)
            })
        };
        let file = layout.checkout.ancestors().skip(1).find_map(workspace_in)?;
        let (is_named, fix) = match layout.worktrees.strip_prefix(file.parent()?) {
            Ok(inside) if output.contains(NO_MEMBER_OF_CARGOS) => {
                let inside = toml::Value::from(inside.to_string_lossy().as_ref());
                let fix = format!("add {inside} to `exclude` under its [workspace]");
                (true, fix)
            }
            _ => (
                WITHOUT_WORKSPACE.iter().any(|sign| output.contains(sign)),
                "have the project build without it, or run swarm in a repository that holds the \
                 whole workspace"
                    .into(),
            ),
        };
        let file = file.display();
        let text = format!("A worktree is no member of the workspace in {file}: {fix}.");
        Some(Cause::new(
            Evidence::named_if(is_named, Evidence::Weak),
            text,
        ))
    }
}

/// Some tools build a dependency in its own folder, and may name a file there by its name alone.
fn write_to_sibling(sibling: &Sibling, output: &str) -> Option<Cause> {
    let path = sibling.path.to_string_lossy();
    let denials = Vec::from_iter(output.lines().filter(|line| fence::is_denial(line)));
    let is_named = denials.iter().any(|line| line.contains(&*path));
    (is_named || denials.iter().any(|line| !line.contains('/'))).then(|| {
        let text = format!(
            "The fence keeps {path} read-only: if the command writes there, and all workers may, \
             add {path} to `writable` in .swarm/config.yaml."
        );
        Cause::new(Evidence::named_if(is_named, Evidence::Usual), text)
    })
}

fn untrusted_config(output: &str) -> Option<Cause> {
    let (tool, _, command) = UNTRUSTED.iter().find(|(tool, sign, _)| {
        (output.lines()).any(|line| line.contains(tool) && line.contains(sign))
    })?;
    let text = format!(
        "In a worktree, {tool} trusts only a config that it trusts in your checkout: commit any \
         change to that file, and run `{command}` in its folder."
    );
    Some(Cause::new(Evidence::Named, text))
}
