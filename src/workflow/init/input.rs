//! What the user gives `init` to plan: their own words, and a document, a task list or a folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::error::Problem;
use crate::forge::IssueSelection;
use crate::state::Project;
use crate::task_list::{self, TaskList};
use crate::text::{self, quote, quote_path};

const MAX_FILE_SIZE: ByteSize = ByteSize::mib(32);
const MAX_OPEN_ITEMS: usize = 2000;

/// What spec-kit and OpenSpec, Task Master and ralph call their lists.
const LIST_NAMES: [&str; 3] = ["tasks.md", "tasks.json", "prd.json"];
const DOCUMENT_EXTENSIONS: [&str; 7] = ["md", "markdown", "txt", "rst", "json", "yaml", "yml"];
const FOLDER_DEPTH: usize = 4;

pub struct MissionInput {
    pub words: String,
    pub document: Option<Document>,
}

pub struct Document {
    /// `None` for stdin.
    pub path: Option<PathBuf>,
    /// The other documents of its folder.
    pub beside: Vec<PathBuf>,
    pub content: Content,
    /// Anyone may have written it.
    pub is_of_issues: bool,
}

pub enum Content {
    Prose(String),
    /// JSON or YAML in which swarm knows no list.
    Data(String),
    List(TaskList),
    /// A folder that holds no list.
    Folder,
}

impl MissionInput {
    /// `from` is relative to `dir`, and `-` is stdin.
    pub fn read(words: &str, dir: &Path, from: Option<&Path>) -> Result<Self> {
        let document = from
            .map(|from| Document::read(words, dir, from))
            .transpose()?;
        let is_blank =
            |it: &Document| matches!(&it.content, Content::Prose(text) if text.is_empty());
        Ok(Self {
            words: words.trim().replace("\r\n", "\n"),
            document: document.filter(|it| !is_blank(it)),
        })
    }

    /// The issues that `from` names, unless that is a file. `--from 12 13` leaves 13 in `words`.
    pub fn issues_named(words: &str, dir: &Path, from: &Path) -> Option<Vec<IssueSelection>> {
        let named = IssueSelection::parse(from.to_str()?).filter(|_| !dir.join(from).exists())?;
        Some(
            named
                .into_iter()
                .chain(IssueSelection::parse(words).into_iter().flatten())
                .collect(),
        )
    }

    pub fn of_issues(words: &str, project: &Project, issues: &[IssueSelection]) -> Result<Self> {
        let words = if IssueSelection::parse(words).is_some() {
            ""
        } else {
            words
        };
        Ok(Self {
            words: words.trim().into(),
            document: Some(Document {
                path: None,
                beside: Vec::new(),
                content: Content::List(super::issues::read(project, issues)?),
                is_of_issues: true,
            }),
        })
    }

    pub fn is_of_issues(&self) -> bool {
        self.document.as_ref().is_some_and(|it| it.is_of_issues)
    }

    pub fn list(&self) -> Option<&TaskList> {
        match &self.document.as_ref()?.content {
            Content::List(list) => Some(list),
            _ => None,
        }
    }

    /// What the user should know of how their list was read.
    pub fn summary(&self) -> Option<String> {
        let list = self.list()?;
        if self.is_of_issues() {
            let new = text::count(list.open.len(), "issue");
            return Some(match list.closed {
                0 => format!("there is work in {new}"),
                taken => {
                    format!("there is work in {new}, besides {taken} that swarm has taken before")
                }
            });
        }
        let mut summary = format!("the list has {}", text::count(list.open.len(), "open item"));
        if let Some((name, _)) = &list.chosen {
            summary += &format!(" under the tag {name}");
        }
        if list.closed > 0 {
            summary += &format!(", and {} that are left out as done or put off", list.closed);
        }
        if let Some((_, others)) = &list.chosen {
            let others = text::list(others, 8);
            summary += &format!(". For another tag, give its name as the mission: {others}");
        }
        Some(summary)
    }
}

impl Document {
    fn read(words: &str, dir: &Path, from: &Path) -> Result<Self> {
        let (path, content) = if from == Path::new("-") {
            (None, content_of("/dev/stdin".as_ref(), words)?)
        } else {
            let missing = |_| Problem::invalid(format!("there is no file {}", from.display()));
            let path = dir.join(from);
            path.metadata().map_err(missing)?;
            // The shell's `<(…)` names a pipe, which nobody can read again.
            match path
                .canonicalize()
                .ok()
                .filter(|it| it.is_dir() || it.is_file())
            {
                Some(folder) if folder.is_dir() => read_folder(folder, from, words)?,
                file => (file, content_of(&path, words)?),
            }
        };
        if let Content::List(list) = &content {
            refuse_if_unfit(list, from)?;
        }
        let folder = match &content {
            Content::Folder => path.as_deref(),
            // The top of a project or of a home folder holds much that is of no concern.
            _ => (path.as_deref().and_then(Path::parent))
                .filter(|it| matches!(content, Content::List(_)) && !it.join(".git").exists()),
        };
        let mut beside = folder.map(documents_in).unwrap_or_default();
        beside.retain(|other| Some(other) != path.as_ref());
        Ok(Self {
            path,
            beside,
            content,
            is_of_issues: false,
        })
    }
}

fn refuse_if_unfit(list: &TaskList, from: &Path) -> Result<(), Problem> {
    let name = from.display();
    match (list.open.len(), &list.chosen) {
        (0, Some((tag, others))) => {
            let other = quote(others.first().unwrap_or(tag));
            let cause = format!("the tag {tag} of {name} has no open item");
            Err(Problem::invalid(cause).hint(format!(
                "name another as the mission: {other} --from {}",
                quote_path(from)
            )))
        }
        (0, None) => {
            Err(Problem::invalid(format!("{name} has no open item"))
                .hint("untick what is still to do"))
        }
        (..=MAX_OPEN_ITEMS, _) => Ok(()),
        _ => Err(
            Problem::invalid(format!("{name} has more than {MAX_OPEN_ITEMS} open items"))
                .hint("give swarm a part of it at a time"),
        ),
    }
}

/// The one list in `folder` that has open items, or else the folder itself.
fn read_folder(folder: PathBuf, from: &Path, words: &str) -> Result<(Option<PathBuf>, Content)> {
    let documents = documents_in(&folder);
    if documents.is_empty() {
        let cause = format!(
            "{} holds no Markdown, text, JSON or YAML file",
            from.display()
        );
        return Err(Problem::invalid(cause).into());
    }
    let mut lists = Vec::new();
    for path in documents.iter().filter(|path| is_named_as_a_list(path)) {
        if let Content::List(list) = content_of(path, words)? {
            lists.push((path, list));
        }
    }
    if lists.iter().any(|(_, list)| !list.open.is_empty()) {
        lists.retain(|(_, list)| !list.open.is_empty());
        if lists.len() > 1 {
            let shown =
                |path: &Path| quote_path(&from.join(path.strip_prefix(&folder).unwrap_or(path)));
            let names = text::list(lists.iter().map(|(path, _)| shown(path)), 10);
            let cause = format!("{} holds several lists with open items", from.display());
            return Err(Problem::invalid(cause)
                .hint(format!("give --from one of {names}"))
                .into());
        }
    }
    Ok(match lists.pop() {
        Some((path, list)) => (Some(path.clone()), Content::List(list)),
        None => (Some(folder), Content::Folder),
    })
}

/// The nearest first.
fn documents_in(folder: &Path) -> Vec<PathBuf> {
    const MAX_ENTRIES: usize = 20_000;
    let walk = WalkDir::new(folder)
        .min_depth(1)
        .max_depth(FOLDER_DEPTH)
        .sort_by_file_name();
    let is_foreign =
        |name: &str| name.starts_with('.') || ["archive", "node_modules"].contains(&name);
    let entries = walk
        .into_iter()
        .filter_entry(|it| !is_foreign(&it.file_name().to_string_lossy()));
    let is_document = |path: &PathBuf| has_extension(path, &DOCUMENT_EXTENSIONS) && path.is_file();
    let paths = entries.flatten().take(MAX_ENTRIES).map(|it| it.into_path());
    let mut documents = Vec::from_iter(paths.filter(is_document));
    documents.sort_by_key(|path| path.iter().count());
    documents
}

fn is_named_as_a_list(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    LIST_NAMES.iter().any(|it| name.eq_ignore_ascii_case(it))
}

fn has_extension(path: &Path, any: &[&str]) -> bool {
    (path.extension()).is_some_and(|own| any.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

fn content_of(path: &Path, words: &str) -> Result<Content> {
    let (name, text) = (path.display(), read_text(path)?);
    let text = text
        .trim_start_matches('\u{feff}')
        .trim()
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let is_json = has_extension(path, &["json", "jsonc"]);
    if is_json || text.starts_with(['{', '[']) {
        match jsonc_parser::parse_to_serde_value::<Value>(&text, &Default::default()) {
            Ok(value) if is_json || value.is_object() || value[0].is_object() => {
                let current = current_tag(path).unwrap_or_default();
                let list = task_list::from_json(&value, &[words.trim(), &current]);
                return Ok(list.map_or(Content::Data(text), Content::List));
            }
            Err(error) if is_json => {
                return Err(Problem::invalid(format!("{name} is not valid JSON: {error}")).into());
            }
            _ => {}
        }
    }
    if has_extension(path, &["yaml", "yml"]) {
        let values = serde_saphyr::from_multiple::<Value>(&text).map_err(|error| {
            Problem::invalid(format!("{name} is not valid YAML: {error}"))
                .hint("correct it, or to have it read as plain text, give it the ending .txt")
        })?;
        let list = match values.as_slice() {
            [value] => task_list::from_json(value, &[words.trim()]),
            _ => None,
        };
        return Ok(list.map_or(Content::Data(text), Content::List));
    }
    let list = task_list::from_markdown(&text).filter(|list| is_the_work(list, path));
    Ok(list.map_or(Content::Prose(text), Content::List))
}

/// A PRD may have boxes too, for its criteria or its approvals, but its prose is the mission.
fn is_the_work(list: &TaskList, path: &Path) -> bool {
    let most_prose = if list.has_ids { 50 } else { 25 };
    (list.has_ids || list.closed > 0)
        && (list.percent_prose <= most_prose || is_named_as_a_list(path))
}

/// The tag that the user has switched Task Master to.
fn current_tag(list: &Path) -> Option<String> {
    let state = fs_err::read(list.parent()?.with_file_name("state.json")).ok()?;
    let state: Value = serde_json::from_slice(&state).ok()?;
    Some(state.get("currentTag")?.as_str()?.into())
}

fn read_text(path: &Path) -> Result<String, Problem> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let file = std::fs::File::open(path);
    file.and_then(|it| it.take(MAX_FILE_SIZE.as_u64() + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::invalid(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_SIZE.as_u64() {
        let cause = format!("{name} is larger than the limit of {MAX_FILE_SIZE}");
        return Err(Problem::invalid(cause).hint("give swarm a part of it at a time"));
    }
    String::from_utf8(bytes).map_err(|error| {
        Problem::invalid(format!("{name} is not UTF-8 text: {error}")).hint("save it as UTF-8")
    })
}
