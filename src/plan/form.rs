//! One alternative of a path pattern, with no braces left in it.

use globset::{Glob, GlobBuilder};
use serde::{Deserialize, Serialize};

pub(super) const WILDCARDS: [char; 2] = ['*', '?'];

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Form {
    File(String),
    /// All below this path.
    Folder(String),
    /// A new name without an extension, which may become either. Or a submodule, which is both.
    FileOrFolder(String),
    /// Holds `*`, `?` or a whole segment of `**`. All else is literal.
    Wild(String),
}

impl Form {
    pub fn text(&self) -> &str {
        let (Form::File(text) | Form::Folder(text) | Form::FileOrFolder(text) | Form::Wild(text)) =
            self;
        text
    }

    pub fn plainly_covers(&self, other: &Form) -> bool {
        self == other || self.covers_by_start(other) || self.covers_by_end(other)
    }

    /// As `**/*.md` covers `docs/*/index.md`, and `**/go.mod` covers `tools/*/go.mod`.
    fn covers_by_end(&self, other: &Form) -> bool {
        let (Form::Wild(glob), Form::Wild(text) | Form::File(text)) = (self, other) else {
            return false;
        };
        let ending = glob
            .strip_prefix("**/*")
            .or_else(|| glob.strip_prefix("**"));
        ending.is_some_and(|ending| !ending.contains(WILDCARDS) && text.ends_with(ending))
    }

    /// As `docs/` covers `docs/*.md`.
    fn covers_by_start(&self, other: &Form) -> bool {
        let folder = match self {
            Form::File(_) => None,
            Form::Folder(path) | Form::FileOrFolder(path) => Some(path.as_str()),
            Form::Wild(glob) => glob.strip_suffix("/**"),
        };
        let rest = folder
            .filter(|folder| !folder.contains(WILDCARDS))
            .and_then(|folder| other.text().strip_prefix(folder));
        rest.is_some_and(|rest| {
            rest.starts_with('/') || rest.is_empty() && matches!(other, Form::Folder(_))
        })
    }

    /// Globs that together match the same paths.
    pub fn globs(&self) -> Vec<Glob> {
        let mut glob = String::new();
        for c in self.text().chars() {
            let is_wildcard = WILDCARDS.contains(&c) && matches!(self, Form::Wild(_));
            if "*?[]{}\\".contains(c) && !is_wildcard {
                glob.push('\\');
            }
            glob.push(c);
        }
        let below = format!("{glob}/**");
        let texts = match self {
            Form::File(_) | Form::Wild(_) => vec![glob],
            Form::Folder(_) => vec![below],
            Form::FileOrFolder(_) => vec![glob, below],
        };
        // With every bracket and brace escaped, globset has nothing left to refuse.
        let build = |text: &String| {
            GlobBuilder::new(text)
                .literal_separator(true)
                .backslash_escape(true)
                .build()
                .ok()
        };
        texts.iter().filter_map(build).collect()
    }
}
