//! Reads, opens and changes pull requests.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Api;
use super::api::encoded;

#[derive(Deserialize)]
pub struct RemotePull {
    pub number: u64,
    node_id: String,
    pub html_url: String,
    state: String,
    #[serde(default)]
    pub draft: bool,
    merged_at: Option<String>,
    pub merge_commit_sha: Option<String>,
    pub body: Option<String>,
    pub head: End,
    pub base: End,
    updated_at: String,
    /// A list leaves these two out.
    #[serde(default)]
    comments: u64,
    #[serde(default)]
    review_comments: u64,
}

#[derive(Deserialize)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
}

#[derive(Serialize)]
pub struct NewPull {
    pub title: String,
    pub body: String,
    /// `OWNER:BRANCH`.
    pub head: String,
    /// GitHub needs it where one owner has both the repository and the fork.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_repo: Option<String>,
    pub base: String,
    pub draft: bool,
}

impl RemotePull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }

    /// It changes with each comment and review, so those need not be asked for otherwise.
    pub fn stamp(&self) -> String {
        format!(
            "{} {} {}",
            self.updated_at, self.comments, self.review_comments
        )
    }
}

impl Api {
    pub fn pull(&self, number: u64) -> Result<RemotePull> {
        self.get(&format!("/pulls/{number}"))
    }

    /// The latest from `head`, which is `OWNER:BRANCH`.
    pub fn pull_from(&self, head: &str) -> Result<Option<RemotePull>> {
        let all = self.list(&format!("/pulls?state=all&head={}", encoded(head)), None)?;
        Ok(all.into_iter().max_by_key(|it: &RemotePull| it.number))
    }

    pub fn open_pull(&self, new: &NewPull) -> Result<RemotePull> {
        self.call("POST", &self.path("/pulls"), Some(json!(new)))
    }

    /// Changes nothing that is so already.
    pub fn edit_pull(&self, pull: &RemotePull, base: &str, body: &str) -> Result<()> {
        let mut changes = serde_json::Map::new();
        for (key, old, new) in [
            ("base", Some(&*pull.base.branch), base),
            ("body", pull.body.as_deref(), body),
        ] {
            changes.extend((old != Some(new)).then(|| (key.into(), new.into())));
        }
        if !changes.is_empty() {
            let path = self.path(&format!("/pulls/{}", pull.number));
            self.call::<Value>("PATCH", &path, Some(changes.into()))?;
        }
        Ok(())
    }

    /// Only GraphQL can do this.
    pub fn set_draft(&self, pull: &RemotePull, is_draft: bool) -> Result<()> {
        let mutation = match is_draft {
            _ if pull.draft == is_draft => return Ok(()),
            true => "convertPullRequestToDraft",
            false => "markPullRequestReadyForReview",
        };
        let query = format!(
            "mutation($id: ID!) {{ {mutation}(input: {{ pullRequestId: $id }}) {{ clientMutationId }} }}"
        );
        let request = json!({ "query": query, "variables": { "id": pull.node_id } });
        let answer: Value = self.call("POST", "graphql", Some(request))?;
        match answer["errors"][0]["message"].as_str() {
            Some(why) => anyhow::bail!("GitHub does not change the draft: {why}"),
            None => Ok(()),
        }
    }
}
