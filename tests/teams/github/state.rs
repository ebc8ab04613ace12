//! What the stand-in knows, and how a push changes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::checks::Checks;
use super::repository::Repository;
use super::{HOST, MAIN, ME, OWNER};

pub struct State {
    pub team: Repository,
    pub fork: Option<Repository>,
    /// A user without a role is a stranger, who can read the repository because it is public.
    pub roles: BTreeMap<String, Option<String>>,
    /// Issues and pull requests share their numbers.
    pub items: Vec<Item>,
    pub checks: Checks,
    last_id: u64,
}

/// An issue, which is a pull request too if it has a `change`.
#[derive(Default)]
pub struct Item {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub created_at: String,
    pub updated_at: String,
    pub closed_at: Option<String>,
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub review_comments: Vec<Value>,
    pub change: Option<Change>,
}

/// Its commits follow the branches only while the pull request is open.
#[derive(Clone)]
pub struct Change {
    pub source: Repository,
    pub head: String,
    pub head_sha: String,
    pub base: String,
    pub base_sha: String,
    pub draft: bool,
    pub merged: bool,
    /// This is a test merge until the pull request is merged.
    pub merge_sha: Option<String>,
}

/// A pull request as a test sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub head: String,
    pub head_sha: String,
    pub base: String,
    pub draft: bool,
    pub is_open: bool,
    pub is_merged: bool,
}

/// GitHub's times are in whole seconds.
pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub fn user_json(login: &str) -> Value {
    let kind = match login {
        OWNER => "Organization",
        _ if login.ends_with("[bot]") => "Bot",
        _ => "User",
    };
    json!({ "login": login, "type": kind })
}

impl State {
    pub fn new(team: Repository) -> Self {
        Self {
            team,
            fork: None,
            roles: [(ME.into(), Some("write".into()))].into(),
            items: Vec::new(),
            checks: Checks::default(),
            // GitHub's ids do not fit in 32 bits.
            last_id: 5_000_000_000,
        }
    }

    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add(&mut self, author: &str, title: &str, body: &str) -> &mut Item {
        self.roles.entry(author.into()).or_default();
        self.items.push(Item {
            number: self.items.len() as u64 + 1,
            author: author.into(),
            title: title.into(),
            body: body.into(),
            created_at: now(),
            updated_at: now(),
            ..Item::default()
        });
        self.items.last_mut().unwrap()
    }

    pub fn item(&self, number: u64) -> &Item {
        &self.items[number as usize - 1]
    }

    /// Marks the item as updated.
    pub fn edit(&mut self, number: u64) -> &mut Item {
        let item = &mut self.items[number as usize - 1];
        item.updated_at = now();
        item
    }

    pub fn repository(&self, owner: &str) -> Option<&Repository> {
        self.fork
            .iter()
            .chain([&self.team])
            .find(|it| it.owner == owner)
    }

    pub fn role(&self, login: &str) -> Option<&str> {
        self.roles.get(login)?.as_deref()
    }

    pub fn can_push(&self, login: &str) -> bool {
        matches!(self.role(login), Some("admin" | "maintain" | "write"))
    }

    /// Someone who may only read can be a collaborator too.
    pub fn association(&self, login: &str) -> &'static str {
        self.role(login).map_or("NONE", |_| "COLLABORATOR")
    }

    pub fn open_changes(&self) -> Vec<(u64, Change)> {
        let open = self.items.iter().filter(|item| item.is_open());
        open.filter_map(|item| Some((item.number, item.change.clone()?)))
            .collect()
    }

    /// Brings the open pull requests up to date with their branches.
    pub fn notice_pushes(&mut self) {
        let changes = self.open_changes();
        if changes.is_empty() {
            return;
        }
        let repositories = self.fork.iter().chain([&self.team]);
        let tips: BTreeMap<_, _> = repositories.map(|it| (it.owner, it.branches())).collect();
        for (number, old) in changes {
            match (
                tips[old.source.owner].get(&old.head),
                tips[OWNER].get(&old.base),
            ) {
                (Some(head), Some(base)) => self.follow(number, old, head, base),
                _ => self.edit(number).close(),
            }
        }
    }

    fn follow(&mut self, number: u64, old: Change, head: &str, base: &str) {
        let was_pushed = head != old.head_sha;
        if was_pushed {
            self.team
                .fetch(&old.source.dir, head, &format!("refs/pull/{number}/head"));
            self.edit(number);
        } else if base == old.base_sha {
            return;
        }
        let change = self.items[number as usize - 1].change_mut();
        change.head_sha = head.into();
        change.base_sha = base.into();
        if !self.team.is_ancestor(head, base) {
            change.merge_sha = self.team.test_merge(base, head);
        } else if self.team.is_ancestor(head, &old.base_sha) {
            // The branch has been reset, and has nothing left to offer.
            self.edit(number).close();
        } else {
            // Its commits have reached the base by another way, which counts as a merge.
            self.mark_merged(number, head);
        }
    }

    pub fn mark_merged(&mut self, number: u64, sha: &str) {
        let pull = self.edit(number);
        pull.close();
        let change = pull.change_mut();
        change.merged = true;
        change.merge_sha = Some(sha.into());
        if change.base == MAIN {
            let body = pull.body.clone();
            for issue in &mut self.items {
                if issue.change.is_none() && issue.is_closed_by(&body) {
                    issue.close();
                }
            }
        }
    }
}

impl Item {
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }

    pub fn state(&self) -> &'static str {
        if self.is_open() { "open" } else { "closed" }
    }

    pub fn close(&mut self) {
        self.updated_at = now();
        self.closed_at.get_or_insert_with(now);
    }

    pub fn change(&self) -> &Change {
        self.change.as_ref().expect("it should be a pull request")
    }

    pub fn change_mut(&mut self) -> &mut Change {
        self.change.as_mut().expect("it should be a pull request")
    }

    pub fn url(&self) -> String {
        let kind = self.change.as_ref().map_or("issues", |_| "pull");
        format!("http://{HOST}/{OWNER}/app/{kind}/{}", self.number)
    }

    /// Gives what comes before each place where `text` names this item.
    pub fn mentions<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let number = self.number;
        let mut found = Vec::new();
        for name in [
            format!("#{number}"),
            format!("{OWNER}/app#{number}"),
            self.url(),
        ] {
            for (start, _) in text.match_indices(&name) {
                let (before, after) = (&text[..start], &text[start + name.len()..]);
                if !before.ends_with(char::is_alphanumeric)
                    && !after.starts_with(char::is_alphanumeric)
                {
                    found.push(before);
                }
            }
        }
        found
    }

    fn is_closed_by(&self, text: &str) -> bool {
        let keywords = "close closes closed fix fixes fixed resolve resolves resolved";
        self.mentions(text).iter().any(|before| {
            let mut words = before
                .trim_end_matches([' ', ':'])
                .rsplit(|c: char| !c.is_alphanumeric());
            let last = words.next().unwrap_or_default();
            keywords
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(last))
        })
    }
}
