//! Makes and inspects real git repositories.

use std::path::PathBuf;

use super::Sandbox;

impl Sandbox {
    /// A repository at `<root>/<name>` with one commit: README.md and a passing test.sh.
    pub fn new_repo(&self, name: &str) -> Sandbox {
        self.new_repo_with(name, &[])
    }

    pub fn new_repo_with(&self, name: &str, init_flags: &[&str]) -> Sandbox {
        let repo = self.at(self.root().join(name));
        repo.git(&[&["init", "-q"], init_flags].concat());
        repo.write_script("test.sh", "exit 0");
        repo.git(&["add", "test.sh"]);
        repo.commit(&[("README.md", "A project.\n")]);
        repo
    }

    /// Runs git, which must succeed, and gives its stdout without the last line break.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.command("git")
            .args(args)
            .run()
            .ok()
            .stdout
            .trim_end()
            .into()
    }

    /// Writes these files and commits them, with whatever is staged. Gives the commit.
    #[track_caller]
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.write(path, content);
            self.git(&["--literal-pathspecs", "add", "--", path]);
        }
        self.git(&["commit", "-qm", "Change files"]);
        self.rev("HEAD")
    }

    #[track_caller]
    pub fn rev(&self, revision: &str) -> String {
        self.git(&["rev-parse", "--verify", revision])
    }

    /// The text of a file at a revision, without its last line break.
    #[track_caller]
    pub fn show(&self, revision: &str, path: &str) -> String {
        self.git(&["show", &format!("{revision}:{path}")])
    }

    /// Every path in a revision's tree.
    #[track_caller]
    pub fn files(&self, revision: &str) -> Vec<String> {
        let listed = self.git(&["ls-tree", "-rz", "--name-only", revision]);
        listed.split_terminator('\0').map(String::from).collect()
    }

    #[track_caller]
    pub fn has_file(&self, revision: &str, path: &str) -> bool {
        self.files(revision).iter().any(|file| file == path)
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.command("git")
            .args(["merge-base", "--is-ancestor", older, newer])
            .run()
            .succeeded()
    }

    /// The full names of the refs below `prefix`, such as `refs/heads/worker`.
    pub fn refs(&self, prefix: &str) -> Vec<String> {
        let listed = self.git(&["for-each-ref", "--format=%(refname)", prefix]);
        listed.lines().map(String::from).collect()
    }

    /// Where swarm keeps its state.
    pub fn state_dir(&self) -> PathBuf {
        let common = self.git(&["rev-parse", "--path-format=absolute", "--git-common-dir"]);
        PathBuf::from(common).join("swarm")
    }
}
