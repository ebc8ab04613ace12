//! What the rest of the team does on GitHub, and what a test can see there.

use serde_json::{Value, json};

use super::state::{Item, State, now, user_json};
use super::{GitHub, MAIN, Merge, OWNER, Pull};

impl GitHub {
    /// Its author is `reporter`, a stranger unless `user` says otherwise.
    pub fn issue(&self, title: &str, body: &str, labels: &[&str]) -> u64 {
        let mut state = self.state();
        let issue = state.add("reporter", title, body);
        issue.labels = labels.iter().map(|&label| label.into()).collect();
        issue.number
    }

    pub fn is_issue_open(&self, number: u64) -> bool {
        self.state().item(number).is_open()
    }

    /// Gives the closed ones too, with the oldest first.
    pub fn pulls(&self) -> Vec<Pull> {
        let view = |item: &Item| {
            let change = item.change.clone()?;
            Some(Pull {
                number: item.number,
                title: item.title.clone(),
                body: item.body.clone(),
                head: change.head,
                head_sha: change.head_sha,
                base: change.base,
                draft: change.draft,
                is_open: item.is_open(),
                is_merged: change.merged,
            })
        };
        self.state().items.iter().filter_map(view).collect()
    }

    /// Gives the newest pull request whose branch has this in its name.
    pub fn pull_of(&self, part: &str) -> Option<Pull> {
        self.pulls().into_iter().rfind(|it| it.head.contains(part))
    }

    pub fn edit_body(&self, number: u64, text: &str) {
        self.state().edit(number).body = text.into();
    }

    pub fn edit_base(&self, number: u64, branch: &str) {
        self.state().edit(number).change_mut().base = branch.into();
    }

    /// Makes a collaborator: `admin`, `maintain`, `write`, `triage` or `read`. `none` unmakes one.
    pub fn user(&self, login: &str, permission: &str) {
        let role = (permission != "none").then(|| permission.into());
        self.state().roles.insert(login.into(), role);
    }

    pub fn comment(&self, number: u64, login: &str, text: &str) {
        let mut state = self.state();
        let mut comment = state.remark(number, login, text, "issuecomment-");
        comment["created_at"] = json!(now());
        comment["updated_at"] = json!(now());
        state.edit(number).comments.push(comment);
    }

    /// `state` is `APPROVED`, `CHANGES_REQUESTED`, `COMMENTED` or `DISMISSED`.
    pub fn review(&self, number: u64, login: &str, state: &str, text: &str) {
        self.state().review(number, login, state, text);
    }

    /// As on GitHub, the comment comes with a review that has no text.
    pub fn review_comment(&self, number: u64, login: &str, path: &str, line: usize, text: &str) {
        let mut state = self.state();
        let sha = state.item(number).change().head_sha.clone();
        let file = state.team.git(&["show", &format!("{sha}:{path}")]);
        let added: String = file.lines().take(line).flat_map(|it| ["\n+", it]).collect();
        let mut comment = state.remark(number, login, text, "discussion_r");
        comment["pull_request_review_id"] = state.review(number, login, "COMMENTED", "");
        comment["path"] = json!(path);
        comment["line"] = json!(line);
        comment["original_line"] = json!(line);
        comment["diff_hunk"] = json!(format!("@@ -0,0 +1,{} @@{added}", file.lines().count()));
        comment["commit_id"] = json!(sha);
        comment["created_at"] = json!(now());
        comment["updated_at"] = json!(now());
        state.edit(number).review_comments.push(comment);
    }

    /// Keeps the head branch, and gives the new tip of the base.
    #[track_caller]
    pub fn merge(&self, number: u64, how: Merge) -> String {
        let mut state = self.state();
        let (pull, change) = (state.item(number), state.item(number).change());
        assert!(
            pull.is_open() && !change.draft,
            "#{number} is closed or a draft"
        );
        let message = format!("{} (#{number})", pull.title);
        let sha = state
            .team
            .merge(&change.base, &change.head_sha, how, &message);
        state.mark_merged(number, &sha);
        sha
    }

    /// The button "Update branch", which merges the base into the pull request's branch.
    pub fn update_branch(&self, number: u64) {
        let state = self.state();
        let change = state.item(number).change();
        (state.team).merge(&change.head, &change.base_sha, Merge::Commit, "Update");
    }

    /// Pull requests onto a merged branch move to its base. Any others that need it are closed.
    pub fn delete_branch(&self, name: &str) {
        let mut state = self.state();
        let changes = state.items.iter().filter_map(|it| it.change.clone());
        let mut merged = changes.filter(|it| it.merged && it.source.owner == OWNER);
        if let Some(merged) = merged.rfind(|it| it.head == name) {
            for (number, change) in state.open_changes() {
                if change.base == name {
                    state.edit(number).change_mut().base = merged.base.clone();
                }
            }
        }
        let home = state.fork.as_ref().unwrap_or(&state.team);
        home.git(&["branch", "-D", name]);
    }

    pub fn close(&self, number: u64) {
        self.state().edit(number).close();
    }

    /// Commits on a branch that exists. That is the fork's if it has one, but `main` is the team's.
    pub fn push_as_someone(&self, branch: &str, path: &str, content: &str) -> String {
        let state = self.state();
        let fork = state
            .fork
            .as_ref()
            .filter(|it| branch != MAIN && it.branches().contains_key(branch));
        fork.unwrap_or(&state.team).commit(branch, path, content)
    }

    /// Runs git in the bare repository of `team/app`.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.state().team.git(args)
    }
}

impl State {
    /// Gives the fields that comments and reviews share.
    fn remark(&mut self, number: u64, login: &str, text: &str, anchor: &str) -> Value {
        self.roles.entry(login.into()).or_default();
        let id = self.new_id();
        json!({
            "id": id,
            "html_url": format!("{}#{anchor}{id}", self.item(number).url()),
            "user": user_json(login),
            "author_association": self.association(login),
            "body": text,
        })
    }

    /// Gives the review's id.
    fn review(&mut self, number: u64, login: &str, state: &str, text: &str) -> Value {
        let mut review = self.remark(number, login, text, "pullrequestreview-");
        review["state"] = json!(state);
        review["commit_id"] = json!(self.item(number).change().head_sha);
        review["submitted_at"] = json!(now());
        let id = review["id"].clone();
        self.edit(number).reviews.push(review);
        id
    }
}
