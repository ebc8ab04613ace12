//! What people have written on a pull request, and whether they may give orders.

use anyhow::Result;
use serde::Deserialize;

use super::api::encoded;
use super::{Api, Failure};

#[derive(Deserialize)]
pub struct Comment {
    id: u64,
    /// Ids are unique only within a kind.
    #[serde(skip)]
    kind: &'static str,
    user: Option<User>,
    #[serde(default)]
    author_association: String,
    body: Option<String>,
    #[serde(default)]
    pub html_url: String,
    /// A review's.
    state: Option<String>,
    pub path: Option<String>,
    pub line: Option<u64>,
    pub diff_hunk: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct User {
    pub login: String,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Comment {
    pub fn key(&self) -> String {
        format!("{} {}", self.kind, self.id)
    }

    pub fn author(&self) -> &str {
        self.user.as_ref().map_or("", |it| &it.login)
    }

    pub fn text(&self) -> &str {
        self.body.as_deref().unwrap_or_default().trim()
    }

    /// Whether its author has any tie to the repository. That is less than write access.
    pub(super) fn is_by_a_member(&self) -> bool {
        ["OWNER", "MEMBER", "COLLABORATOR"].contains(&&*self.author_association)
    }
}

impl Api {
    /// Those that may ask for something, which an approval or an unsent review does not.
    pub fn comments(&self, pull: u64) -> Result<Vec<Comment>> {
        let mut all = Vec::new();
        for (kind, path) in [
            ("review", format!("/pulls/{pull}/reviews")),
            ("line", format!("/pulls/{pull}/comments")),
            ("comment", format!("/issues/{pull}/comments")),
        ] {
            let comments: Vec<Comment> = self.list(&path, None)?;
            all.extend(comments.into_iter().map(|it| Comment { kind, ..it }));
        }
        let asks = |it: &Comment| {
            matches!(
                it.state.as_deref(),
                None | Some("COMMENTED" | "CHANGES_REQUESTED")
            )
        };
        all.retain(|it| asks(it) && !it.text().is_empty() && it.user.is_some());
        Ok(all)
    }

    /// GitHub tells only someone who can push who else can. For any other user, just the
    /// repository's owner and they themselves count.
    pub fn has_write_access(&self, comment: &Comment) -> Result<bool> {
        let author = comment.author();
        match self.get(&format!("/collaborators/{}/permission", encoded(author))) {
            Ok(Permission { permission }) => Ok(["admin", "write"].contains(&&*permission)),
            Err(error) if Failure::status_of(&error) == Some(404) => Ok(false),
            Err(error) if Failure::status_of(&error) == Some(403) => {
                let is_user = || {
                    self.call("GET", "user", None)
                        .is_ok_and(|it: User| it.login == author)
                };
                Ok(comment.author_association == "OWNER" || is_user())
            }
            Err(error) => Err(error),
        }
    }
}
