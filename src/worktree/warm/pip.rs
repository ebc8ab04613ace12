//! `python3 -m venv` and the `pip install` commands after it.
//!
//! A virtualenv names its own path only in its settings and its scripts, which are rewritten for
//! each worktree. The copy leaves out the project itself, which pip then installs again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::embedded::{Inspector, OwnPath};
use super::recipe::{Installer, Recipe};
use super::steps::Step;
use super::store::Entry;
use crate::shell::path_from;
use crate::store::{digest, paths_in};
use crate::text::{file_name, quote};
use crate::worktree::Worktree;

/// pip writes another kind of first line into its scripts for a longer path, or one with spaces.
const LONGEST_PATH: usize = 105;

const HARMLESS_OPTIONS: [&str; 9] = [
    "-q",
    "--quiet",
    "-U",
    "--upgrade",
    "--no-deps",
    "--require-hashes",
    "--disable-pip-version-check",
    "--no-input",
    "--prefer-binary",
];

const PROJECT_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

/// Prints which Python this is, and pip's settings.
const QUESTION: &str = r#"-c 'import sys; print(sys.executable, sys.version)' && {
cat /etc/pip.conf "${XDG_CONFIG_HOME:-$HOME/.config}/pip/pip.conf" ~/.pip/pip.conf \
"$HOME/Library/Application Support/pip/pip.conf" "${PIP_CONFIG_FILE:-/dev/null}" 2>/dev/null || true
env | sed -n '/^PIP_/p' | sort; } | cksum"#;

#[derive(Default)]
struct Pip {
    /// From the top of the worktree.
    venv: PathBuf,
    /// The `pip install` commands.
    installs: String,
    has_project: bool,
    /// The packages that are asked for in one version.
    pinned: BTreeSet<String>,
    /// The files that were read, with their digests.
    inputs: Vec<(PathBuf, Option<String>)>,
}

impl Worktree<'_> {
    /// `None` for any install that a copy might not do justice to.
    pub(super) async fn pip_recipe(&self, setup: &str, steps: &[Step]) -> Option<Recipe> {
        let (first, here) = (steps.first()?, self.real_path().ok()?);
        let words = Vec::from_iter(first.words.iter().map(String::as_str));
        let [python, "-m", "venv", name @ (".venv" | "venv")] = words.as_slice() else {
            return None;
        };
        let root = Path::new(&here).join(&first.folder);
        let venv = root.join(name).into_os_string().into_string().ok()?;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.+".contains(c);
        // pip would add to a virtualenv that is there already.
        if venv.len() > LONGEST_PATH || !venv.chars().all(is_plain) || Path::new(&venv).exists() {
            return None;
        }

        let mut pip = Pip {
            venv: Path::new(&first.folder).join(name),
            ..Pip::default()
        };
        let (mut all, mut installs) = (vec![setup.get(first.place.clone())?], Vec::new());
        for step in (steps.iter().skip(1)).take_while(|step| step.folder == first.folder) {
            let text = setup.get(step.place.clone())?;
            let words = Vec::from_iter(step.words.iter().map(String::as_str));
            let program = words.first()?.strip_prefix(&format!("{name}/bin/"));
            match (program, words.get(1..)?) {
                (Some("python"), ["-m", "pip", "install", wanted @ ..])
                | (Some("pip"), ["install", wanted @ ..]) => {
                    let is_redirected = text.split('\'').step_by(2).any(|it| it.contains('>'));
                    pip.read(&root, &root, wanted).filter(|()| !is_redirected)?;
                    installs.push(text);
                }
                _ if text == format!("echo '*' >{name}/.gitignore") => {}
                _ => break,
            }
            all.push(text);
        }
        pip.installs = installs.join(" && ");

        let question = format!("{} {QUESTION}", quote(python));
        let answer = self.run_in(&first.folder, &question).await.ok()?;
        let digests = Vec::from_iter(pip.inputs.iter().map(|(_, digest)| digest));
        Some(Recipe {
            tool: "pip",
            steps: all.len(),
            key: digest(serde_json::to_vec(&(&all, digests, answer)).ok()?).ok()?,
            tops: vec![pip.venv.clone()],
            install: all.join(" && "),
            installer: Box::new(pip),
        })
    }
}

impl Pip {
    /// Takes in the `words` of a command, or of a line of a file in `folder`. `None` if they may
    /// install anything but packages from an index, and the project in `root`.
    fn read(&mut self, root: &Path, folder: &Path, words: &[&str]) -> Option<()> {
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            match word {
                "-r" | "--requirement" => self.read_file(root, &folder.join(words.next()?))?,
                "-c" | "--constraint" => {
                    // A constraint does not ask for its package.
                    let pinned = self.pinned.clone();
                    self.read_file(root, &folder.join(words.next()?))?;
                    self.pinned = pinned;
                }
                "--group" => {
                    words.next().filter(|group| !group.contains(':'))?;
                    self.add_input(&root.join("pyproject.toml"));
                }
                "-i" | "--index-url" | "--extra-index-url" => {
                    words.next().filter(|it| it.starts_with("http"))?;
                }
                "-e" | "--editable" => drop(words.clone().next().filter(|it| is_project(it))?),
                _ if is_project(word) => {
                    self.has_project = true;
                    for name in PROJECT_FILES {
                        self.add_input(&root.join(name));
                    }
                }
                _ if HARMLESS_OPTIONS.contains(&word) || word.starts_with("--hash=") => {}
                _ => self.add_requirement(word)?,
            }
        }
        Some(())
    }

    fn add_requirement(&mut self, word: &str) -> Option<()> {
        let is_file = [".whl", ".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz"]
            .iter()
            .any(|end| word.contains(end));
        if word.starts_with(['-', '.']) || word.contains(['/', '@', '$']) || is_file {
            return None;
        }
        if let Some((name, _)) = word.split_once("==").filter(|_| !word.contains('*')) {
            self.pinned.insert(normal_name(name.split('[').next()?));
        }
        Some(())
    }

    fn read_file(&mut self, root: &Path, file: &Path) -> Option<()> {
        // Files that name each other would never end.
        (self.inputs.len() < 100).then(|| self.add_input(file))?;
        let text = std::fs::read_to_string(file).ok()?.replace("\\\n", " ");
        text.lines().try_for_each(|line| {
            // After `;` come the conditions on the platform, and the hashes.
            let wanted = line.split(['#', ';']).next()?.split_whitespace();
            self.read(root, file.parent()?, &Vec::from_iter(wanted))
        })
    }

    fn add_input(&mut self, file: &Path) {
        let content = std::fs::read(file).ok().and_then(|it| digest(it).ok());
        self.inputs.push((file.into(), content));
    }

    /// The `.dist-info` folder of each installed package.
    fn packages(&self, worktree: &Path) -> Vec<PathBuf> {
        let inside = |folder: PathBuf| paths_in(&folder).unwrap_or_default();
        let pythons = inside(worktree.join(&self.venv).join("lib")).into_iter();
        let all = pythons.flat_map(|python| inside(python.join("site-packages")));
        all.filter(|it| it.extension().is_some_and(|it| it == "dist-info"))
            .collect()
    }
}

fn is_project(word: &str) -> bool {
    word == "." || word.starts_with(".[")
}

/// pip notes where a package came from unless that was an index.
fn is_projects(package: &Path) -> bool {
    package.join("direct_url.json").exists()
}

fn normal_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

impl Installer for Pip {
    fn portable_files(&self, inspector: &Inspector, _: &[PathBuf]) -> Result<Vec<Entry>> {
        let (worktree, mut own) = (Path::new(&inspector.origin), BTreeSet::new());
        for package in self.packages(worktree).iter().filter(|it| is_projects(it)) {
            let site = package.strip_prefix(worktree)?.with_file_name("");
            for line in fs_err::read_to_string(package.join("RECORD"))?.lines() {
                // Each line is a path, a hash and a size.
                let path = line.rsplitn(3, ',').last().unwrap_or_default();
                own.extend(path_from(&site.to_string_lossy(), path.trim_matches('"')));
            }
        }
        let mut entries = Vec::new();
        for entry in WalkDir::new(inspector.whole(&self.venv)) {
            let entry = entry?;
            let path = entry.path().strip_prefix(worktree)?;
            let name = path.to_string_lossy();
            // A folder that only held the project's files could be imported as a package.
            let has_files = entry.file_type().is_dir() && !paths_in(entry.path())?.is_empty();
            let own_path = match file_name(&name) {
                _ if has_files || own.contains(&*name) => continue,
                // Python puts the file's present path into the code that it loads.
                it if it.ends_with(".pyc") => OwnPath::Unused,
                "pyvenv.cfg" => OwnPath::Replaced,
                _ if path.parent() == Some(&self.venv.join("bin")) => OwnPath::Replaced,
                _ => OwnPath::Forbidden,
            };
            entries.push(inspector.entry(path, own_path)?);
        }
        Ok(entries)
    }

    fn is_pinned(&self, worktree: &Path) -> bool {
        let time = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
        // `venv` writes this script after the packages that come with Python.
        let made = time(&worktree.join(&self.venv).join("bin/activate"));
        self.packages(worktree).iter().all(|package| {
            let name = package.to_string_lossy();
            let name = normal_name(file_name(&name).split('-').next().unwrap_or_default());
            name == "pip"
                || self.pinned.contains(&name)
                || is_projects(package)
                || time(package).is_some_and(|installed| Some(installed) <= made)
        })
    }

    /// A build backend can take the dependencies from any file, or compute them.
    fn required(&self, worktree: &Path) -> Vec<String> {
        let mut required = BTreeSet::new();
        for package in self.packages(worktree).iter().filter(|it| is_projects(it)) {
            let text = std::fs::read_to_string(package.join("METADATA")).unwrap_or_default();
            let lines = text.lines().filter(|it| it.starts_with("Requires-Dist:"));
            required.extend(lines.map(String::from));
        }
        Vec::from_iter(required)
    }

    fn rest(&self, _: &Path, is_copy: bool) -> Option<String> {
        (is_copy && self.has_project).then(|| self.installs.clone())
    }

    fn is_rest_exact(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a virtualenv with `some_lib` is pinned, or `None` if it gets no copy at all.
    fn is_pinned_by(requirements: &str) -> Option<bool> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let package = root.join(".venv/lib/python3/site-packages/some_lib-1.dist-info");
        fs_err::create_dir_all(package).unwrap();
        fs_err::write(root.join("all.txt"), requirements).unwrap();
        fs_err::write(root.join("more.txt"), "Some-Lib==1").unwrap();
        let mut pip = Pip {
            venv: ".venv".into(),
            ..Pip::default()
        };
        pip.read(root, root, &["-r", "all.txt"])?;
        Some(pip.is_pinned(root))
    }

    #[test]
    fn only_packages_from_an_index_are_copied_and_only_pinned_ones_last() {
        for (requirements, expected) in [
            ("some.lib[x]==1 \\\n --hash=sha256:a # via b", Some(true)),
            ("-r more.txt\n-e .", Some(true)),
            ("some-lib>=1", Some(false)),
            ("some-lib==1.*", Some(false)),
            ("other==1", Some(false)),
            ("-c more.txt", Some(false)),
            ("-e ./vendor/lib", None),
            ("-e vendor", None),
            ("some_lib-1-py3-none-any.whl", None),
            ("some-lib @ git+https://example.com/lib", None),
            ("-f wheels", None),
            ("-r all.txt", None),
        ] {
            assert_eq!(is_pinned_by(requirements), expected, "{requirements}");
        }
    }
}
