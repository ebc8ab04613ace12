//! Path patterns: what the user may write, and which paths that means.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::OnceLock;

use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

use super::form::{Form, WILDCARDS};
use super::shape::Shape;
use super::source::bad_value;
use crate::error::Problem;

const MAX_LENGTH: usize = 1024;
const MAX_WILDCARDS: usize = 12;
const MAX_ALTERNATIVES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PathKind {
    File,
    Folder,
    Submodule,
}

/// The files of the base, which decide whether a bare name is a file or a folder.
pub trait Tree {
    fn entry(&self, path: &str) -> Option<PathKind>;
}

impl<F: Fn(&str) -> Option<PathKind>> Tree for F {
    fn entry(&self, path: &str) -> Option<PathKind> {
        self(path)
    }
}

/// The part of a pattern before any wildcard.
#[derive(Debug, Clone, Copy)]
pub struct Root<'a> {
    pub path: &'a str,
    /// False if it may be a file.
    pub is_folder: bool,
}

/// A set of paths, relative to the repository root.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pattern {
    text: String,
    /// One for each alternative of `{a,b}`.
    forms: Vec<Form>,
    #[serde(skip)]
    matchers: OnceLock<Vec<GlobMatcher>>,
    #[serde(skip)]
    shape: OnceLock<Shape>,
}

impl Pattern {
    pub fn parse(text: &str, tree: &dyn Tree) -> Result<Pattern, Problem> {
        let text = text.trim();
        check_place(text)?;
        let path = segments(text).collect::<Vec<_>>().join("/");
        // What exists is meant as it is, whatever characters it holds.
        if !path.is_empty() && tree.entry(&path).is_some() {
            return Ok(Self::of(literal_form(path, false, tree)));
        }
        let forms = alternatives(text)?.into_iter().map(|one| form(&one, tree));
        Ok(
            match <[Form; 1]>::try_from(forms.collect::<Result<Vec<_>, _>>()?) {
                Ok([form]) => Self::of(form),
                Err(forms) => Self::new(text.trim_start_matches("./").to_owned(), forms),
            },
        )
    }

    /// Exactly this path, whatever characters it holds.
    pub fn file(path: &str) -> Pattern {
        Self::of(Form::File(path.to_owned()))
    }

    fn of(form: Form) -> Self {
        let text = match &form {
            Form::Folder(path) => format!("{path}/"),
            other => other.text().to_owned(),
        };
        Self::new(text, vec![form])
    }

    fn new(text: String, forms: Vec<Form>) -> Self {
        Self {
            text,
            forms,
            matchers: OnceLock::new(),
            shape: OnceLock::new(),
        }
    }

    pub fn matches(&self, path: &str) -> bool {
        let is_below = |folder: &str| {
            path.strip_prefix(folder)
                .is_some_and(|rest| rest.starts_with('/'))
        };
        let by_name = |form: &Form| match form {
            Form::File(file) => file == path,
            Form::Folder(folder) => is_below(folder),
            Form::FileOrFolder(name) => name == path || is_below(name),
            Form::Wild(_) => false,
        };
        self.forms.iter().any(by_name) || self.matchers().iter().any(|glob| glob.is_match(path))
    }

    fn matchers(&self) -> &[GlobMatcher] {
        self.matchers.get_or_init(|| {
            let wild = self
                .forms
                .iter()
                .filter(|form| matches!(form, Form::Wild(_)));
            wild.flat_map(Form::globs)
                .map(|glob| glob.compile_matcher())
                .collect()
        })
    }

    /// Whether the pattern spells out this very file, without wildcards.
    pub fn names(&self, path: &str) -> bool {
        self.named_files().any(|name| name == path)
    }

    /// Each path that it [names](Self::names).
    pub fn named_files(&self) -> impl Iterator<Item = &str> {
        self.forms.iter().filter_map(|form| match form {
            Form::File(name) | Form::FileOrFolder(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The file or folder, if the pattern has no wildcards.
    pub fn literal(&self) -> Option<&str> {
        match self.forms.as_slice() {
            [Form::File(path) | Form::Folder(path) | Form::FileOrFolder(path)] => Some(path),
            _ => None,
        }
    }

    /// Whether its [roots](Self::roots) hold all of its matches.
    pub fn is_rooted(&self) -> bool {
        self.roots().count() == self.forms.len()
    }

    /// For each alternative, the file or folder that holds all of its matches. One that can match
    /// anywhere, such as `**/*.md`, has none.
    pub fn roots(&self) -> impl Iterator<Item = Root<'_>> {
        self.forms.iter().filter_map(|form| {
            let path = match form {
                Form::Wild(glob) => glob.split(WILDCARDS).next()?.rsplit_once('/')?.0,
                literal => literal.text(),
            };
            let is_folder = matches!(form, Form::Folder(_) | Form::Wild(_));
            Some(Root { path, is_folder })
        })
    }

    /// A quick test. If it says no, no path matches both.
    pub(super) fn may_meet(&self, other: &Pattern) -> bool {
        self.shape().may_meet(other.shape())
    }

    fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| Shape::of(&self.forms))
    }

    /// Its bytes, with the alternatives written out.
    pub(super) fn size(&self) -> usize {
        self.forms.iter().map(|form| form.text().len()).sum()
    }

    /// Whether it is plain, without a search, that this matches all that `other` does.
    pub(super) fn plainly_covers(&self, other: &Pattern) -> bool {
        let covered = |form: &Form| self.forms.iter().any(|own| own.plainly_covers(form));
        other.forms.iter().all(covered)
    }

    pub(super) fn forms(&self) -> &[Form] {
        &self.forms
    }
}

fn segments(text: &str) -> impl Iterator<Item = &str> {
    text.split('/')
        .filter(|segment| !matches!(*segment, "" | "."))
}

fn check_place(text: &str) -> Result<(), Problem> {
    const FROM_THE_ROOT: &str = "Write paths from the repository root, such as `src/app.rs`.";
    let (why, hint) = if text.is_empty() {
        ("is an empty pattern".into(), FROM_THE_ROOT)
    } else if text.len() > MAX_LENGTH {
        (
            format!("is longer than the limit of {MAX_LENGTH} bytes"),
            "Name its folder instead.",
        )
    } else if text.starts_with('/') || matches!(text.as_bytes(), [_, b':', b'/' | b'\\', ..]) {
        ("is an absolute path".into(), FROM_THE_ROOT)
    } else if text.starts_with("~/")
        || text.starts_with("$HOME/")
        || segments(text).any(|segment| segment == "..")
    {
        ("leads outside the repository".into(), FROM_THE_ROOT)
    } else if segments(text).any(|segment| segment.eq_ignore_ascii_case(".git")) {
        (
            "is inside git's own folder".into(),
            "Leave it out: no task can change it.",
        )
    } else {
        return Ok(());
    };
    Err(bad_value(text, &why, hint))
}

/// Refuses what could be a file's name, but far more likely is a slip.
fn check_spelling(text: &str) -> Result<(), Problem> {
    let (why, hint) = if text.contains('\\') {
        (
            "holds a backslash",
            "Separate folders with `/`. Brackets need no escape.",
        )
    } else if text.starts_with('!') {
        (
            "starts with `!`, but patterns cannot be negated",
            "List what a task must leave alone under `never`.",
        )
    } else if text.contains(char::is_control) || looks_like_several(text) {
        (
            "looks like several patterns, or one with a remark",
            "Write a list with one pattern in each entry. For a space in a name, write `?`.",
        )
    } else if text.starts_with(['“', '‘', '`']) {
        (
            "is in quotes that YAML does not know",
            "Use straight quotes: \"src/**\"",
        )
    } else {
        return Ok(());
    };
    Err(bad_value(text, why, hint))
}

/// `docs/User guide.md` is one path. `a.rs,b.rs`, `src/ tests/` and `a, b` are not.
fn looks_like_several(text: &str) -> bool {
    let ends_a_pattern = |word: &str| {
        let extension = Path::new(word)
            .extension()
            .and_then(|extension| extension.to_str());
        word.ends_with(['/', ';'])
            || word.ends_with("**")
            || extension.is_some_and(|extension| extension.starts_with(char::is_lowercase))
    };
    text.contains(", ") || text.split([' ', ',']).rev().skip(1).any(ends_a_pattern)
}

/// Writes out each `{a,b}`. As in a shell, braces without a comma are literal.
fn alternatives(text: &str) -> Result<Vec<String>, Problem> {
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(next) = pending.pop() {
        match innermost_choice(&next) {
            Some((before, choices, after)) => {
                pending.extend(
                    choices
                        .rsplit(',')
                        .map(|choice| format!("{before}{}{after}", choice.trim())),
                );
            }
            None => done.push(next),
        }
        if done.len() + pending.len() > MAX_ALTERNATIVES {
            let why = format!("has more than {MAX_ALTERNATIVES} alternatives");
            return Err(bad_value(text, &why, "Use `*`, or several patterns."));
        }
    }
    Ok(done)
}

fn innermost_choice(text: &str) -> Option<(&str, &str, &str)> {
    text.rmatch_indices('{').find_map(|(at, _)| {
        let (before, rest) = text.split_at(at);
        let (choices, after) = rest.strip_prefix('{')?.split_once('}')?;
        choices.contains(',').then_some((before, choices, after))
    })
}

fn form(text: &str, tree: &dyn Tree) -> Result<Form, Problem> {
    check_place(text)?;
    check_spelling(text)?;
    let is_folder = text.ends_with('/') || text.ends_with("/.");
    let mut parts: Vec<String> = Vec::new();
    for segment in segments(text) {
        match segment.strip_prefix("**") {
            Some("") => parts.push("**".into()),
            // `src/**.rs` plainly means every such file below `src`.
            Some(rest) if !rest.starts_with('*') && !rest.contains("**") => {
                parts.extend(["**".into(), format!("*{rest}")])
            }
            _ if segment.contains("**") => {
                return Err(bad_value(
                    text,
                    "has `**` inside a name",
                    "Write `*` for part of a name, and `/**/` to cross folders.",
                ));
            }
            _ => parts.push(segment.into()),
        }
    }
    if !parts.is_empty() && !text.contains(WILDCARDS) {
        return Ok(literal_form(parts.join("/"), is_folder, tree));
    }
    if is_folder || parts.is_empty() {
        parts.push("**".into());
    }
    parts.dedup_by(|a, b| a == "**" && b == "**");
    let glob = parts.join("/");
    if let Some(folder) = glob.strip_suffix("/**")
        && tree.entry(folder) == Some(PathKind::Submodule)
    {
        return Ok(literal_form(folder.into(), true, tree));
    }
    if glob.replace("**", "*").matches(WILDCARDS).count() > MAX_WILDCARDS {
        return Err(bad_value(
            text,
            &format!("has more than {MAX_WILDCARDS} wildcards"),
            "Use a simpler pattern.",
        ));
    }
    Ok(Form::Wild(glob))
}

fn literal_form(path: String, is_folder: bool, tree: &dyn Tree) -> Form {
    match tree.entry(&path) {
        Some(PathKind::File) => Form::File(path),
        Some(PathKind::Folder) => Form::Folder(path),
        // To git, a change in a submodule is a change to this very path.
        Some(PathKind::Submodule) => Form::FileOrFolder(path),
        None if is_folder => Form::Folder(path),
        None if Path::new(&path).extension().is_some() => Form::File(path),
        None => Form::FileOrFolder(path),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.forms == other.forms
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.forms.hash(state);
    }
}
