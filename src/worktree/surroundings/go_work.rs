//! A `go.work` outside the worktree lists the checkout's modules, and Go refuses any other folder.
//! So each worktree gets its own version of that file.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::normalized;
use crate::process::Env;
use crate::store::write_if_changed;
use crate::worktree::Worktree;

const NAME: &str = "go.work";

impl Worktree<'_> {
    pub(super) fn pass_on_go_work(&self, env: &mut Env) -> Result<Option<PathBuf>> {
        let checkout = &self.revision.layout.checkout;
        let in_use = match env.get("GOWORK").filter(|it| *it != "auto") {
            _ if self.revision.config.env.contains_key("GOWORK") => None,
            Some(named) => Some(PathBuf::from(named)).filter(|it| it.is_absolute()),
            // Go finds the checkout's own, if that is committed or copied.
            None => (checkout.ancestors().map(|folder| folder.join(NAME)))
                .find(|file| file.is_file())
                .filter(|file| !file.starts_with(checkout)),
        };
        let Some(file) = in_use.and_then(|file| file.canonicalize().ok()) else {
            return Ok(None);
        };
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let Some(text) = moved(&text, file.parent().unwrap_or(&file), checkout, self.path()) else {
            return Ok(None);
        };
        let folder = self.repository.folders.task_dir(self.name).join("go");
        write_if_changed(&folder.join(NAME), &text)?;
        // Go adds to the sums beside the file, and a fence opens only what exists.
        let sums = folder.join(NAME).with_added_extension("sum");
        if !sums.exists() {
            let known = std::fs::read(file.with_added_extension("sum"));
            fs_err::write(&sums, known.unwrap_or_default())?;
        }
        env.set("GOWORK", folder.join(NAME));
        Ok(Some(sums))
    }
}

/// The `text` of a go.work in `folder` with absolute paths, and `worktree` in the place of
/// `checkout`. `None` if it names nothing in the checkout.
fn moved(text: &str, folder: &Path, checkout: &Path, worktree: &Path) -> Option<String> {
    let (mut lines, mut is_in_uses, mut names_the_checkout) = (Vec::new(), false, false);
    for line in text.lines() {
        let line = line.split("//").next().unwrap_or_default().trim();
        let used = line.strip_prefix("use").map(str::trim_start);
        let (start, path) = match (used, line.split_once("=>")) {
            _ if line == ")" || used == Some("(") => {
                is_in_uses = line != ")";
                (String::new(), "")
            }
            _ if is_in_uses => (String::new(), line),
            (_, Some((old, new))) => (format!("{old}=> "), new.trim()),
            (Some(path), _) => ("use ".into(), path.trim_matches(['(', ')']).trim()),
            _ => (String::new(), ""),
        };
        let path = path.trim_matches(['"', '`']);
        // What replaces a module may be another module.
        if path.is_empty() || line.contains("=>") && !path.starts_with(['.', '/']) {
            lines.push(line.to_owned());
            continue;
        }
        let mut path = normalized(&folder.join(path));
        let real = path.canonicalize().unwrap_or(path.clone());
        if let Ok(inside) = real.strip_prefix(checkout) {
            (path, names_the_checkout) = (normalized(&worktree.join(inside)), true);
            // This commit may be older than the module.
            if !path.join("go.mod").exists() {
                continue;
            }
        }
        let quoted = serde_json::Value::from(path.to_string_lossy());
        lines.push(format!("{start}{quoted}"));
    }
    names_the_checkout.then(|| lines.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_modules_of_the_checkout_move() {
        let tree = tempfile::tempdir().unwrap();
        fs_err::write(tree.path().join("go.mod"), "").unwrap();
        let moved = |text| moved(text, "/all".as_ref(), "/all/app".as_ref(), tree.path());
        let text = "go 1.22\nuse (\n\t./app // ours\n\t./app/new\n\t\"my lib\"\n)\nuse ../far\n\
            replace (\n\tuser/a => ./a\n\tx/b v1.0.0 => y/b v1.1.0\n)\n";
        let expected = format!(
            "go 1.22\nuse (\n\"{}\"\n\"/all/my lib\"\n)\nuse \"/far\"\n\
             replace (\nuser/a => \"/all/a\"\nx/b v1.0.0 => y/b v1.1.0\n)\n",
            tree.path().display()
        );
        assert_eq!(moved(text), Some(expected));
        assert_eq!(moved("use ./other\n"), None);
    }
}
