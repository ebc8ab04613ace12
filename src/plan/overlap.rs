//! Refuses a plan in which two tasks that may run side by side can write the same path.

use std::collections::HashMap;

use super::config::Config;
use super::needs::Graph;
use super::pattern::Pattern;
use super::plan_file::Written;
use super::reader::Reader;
use super::shape::Shape;
use super::slug::Slug;
use super::source::{MAX_MISTAKES_SHOWN, Mistake, Span, quoted};
use super::witness::{self, TooIntricate};

/// Files that nearly every task has a reason to touch.
const OFTEN_SHARED: &[&str] = &[
    "Cargo.toml",
    "package.json",
    "package-lock.json",
    "pnpm-lock.yaml",
    "bun.lockb",
    "pyproject.toml",
    "requirements.txt",
    "go.mod",
    "go.sum",
    "Gemfile",
    "CHANGELOG.md",
    ".gitignore",
];

/// Only a pair that overlaps but for a wildcard under `shared` or `never` takes a search.
const MAX_SEARCHES: usize = 1_000;

struct Shaped<'a> {
    pattern: &'a Pattern,
    shape: Shape,
}

fn shaped<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Vec<Shaped<'a>> {
    patterns
        .into_iter()
        .map(|pattern| Shaped {
            pattern,
            shape: Shape::of(pattern),
        })
        .collect()
}

struct Owner<'a> {
    slug: &'a Slug,
    writable: Vec<(Shaped<'a>, &'a Span)>,
    never: Vec<Shaped<'a>>,
}

type Answer = Result<Option<String>, TooIntricate>;

struct Comparer<'a> {
    shared: Vec<Shaped<'a>>,
    /// Many tasks may list the same shared folder, and one search settles them all.
    answers: HashMap<Vec<&'a Pattern>, Answer>,
}

pub(super) fn check(reader: &mut Reader, tasks: &[Written], graph: &Graph, config: &Config) {
    let is_all_shared = |pattern| {
        config
            .shared
            .iter()
            .any(|shared| shared.path.plainly_covers(pattern))
    };
    let owners: Vec<Owner> = tasks
        .iter()
        .map(|one| Owner {
            slug: &one.task.slug,
            writable: shaped(one.task.scope.writable())
                .into_iter()
                .zip(&one.writable_spans)
                .filter(|(writable, _)| !is_all_shared(writable.pattern))
                .collect(),
            never: shaped(&one.task.scope.never),
        })
        .collect();
    let mut comparer = Comparer {
        shared: shaped(config.shared.iter().map(|shared| &shared.path)),
        answers: HashMap::new(),
    };
    for (later, b) in owners.iter().enumerate() {
        for (earlier, a) in owners.iter().enumerate().take(later) {
            if !graph.are_in_sequence(earlier, later) {
                comparer.compare(reader, a, b);
            }
        }
    }
}

impl<'a> Comparer<'a> {
    fn compare(&mut self, reader: &mut Reader, a: &Owner<'a>, b: &Owner<'a>) {
        for (in_b, b_span) in &b.writable {
            if reader.mistake_count() > MAX_MISTAKES_SHOWN {
                return;
            }
            for (in_a, a_span) in &a.writable {
                if !in_a.shape.may_meet(&in_b.shape) {
                    continue;
                }
                let Some(found) = self
                    .common_path(in_a, in_b, [&a.never, &b.never])
                    .transpose()
                else {
                    continue;
                };
                let [a_text, b_text] = [in_a, in_b].map(|side| quoted(&side.pattern.to_string()));
                let mistake = match found {
                    Ok(path) => {
                        let message = format!(
                            "tasks `{}` and `{}` overlap: {a_text} and {b_text} both match {}",
                            a.slug,
                            b.slug,
                            quoted(&path)
                        );
                        Mistake::new(b_span, message).hint(remedy(&path, a.slug, b.slug))
                    }
                    Err(TooIntricate) => Mistake::new(
                        b_span,
                        format!("{a_text} and {b_text} are too intricate to compare"),
                    )
                    .hint("Use fewer wildcards in them, and in `never` and `shared`."),
                };
                reader.note(mistake.related(a_span));
                break;
            }
        }
    }

    fn common_path(&mut self, a: &Shaped<'a>, b: &Shaped<'a>, never: [&[Shaped<'a>]; 2]) -> Answer {
        let all = self.shared.iter().chain(never.into_iter().flatten());
        let relevant =
            all.filter(|other| other.shape.may_meet(&a.shape) && other.shape.may_meet(&b.shape));
        let except: Vec<&Pattern> = relevant.map(|other| other.pattern).collect();
        if except
            .iter()
            .any(|other| other.plainly_covers(a.pattern) || other.plainly_covers(b.pattern))
        {
            return Ok(None);
        }
        let question = [&[a.pattern, b.pattern], except.as_slice()].concat();
        if self.answers.len() >= MAX_SEARCHES && !self.answers.contains_key(&question) {
            return Err(TooIntricate);
        }
        let answer = self.answers.entry(question);
        answer
            .or_insert_with(|| witness::find(a.pattern, b.pattern, &except))
            .clone()
    }
}

fn remedy(path: &str, earlier: &Slug, later: &Slug) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    if OFTEN_SHARED.contains(&name) || name.ends_with(".lock") {
        return format!(
            "To let any task change it, list {} under `shared:` in .swarm/config.yaml.",
            quoted(path)
        );
    }
    format!(
        "Narrow one scope, list the common part under one task's `never`, or give `{later}` `needs: [{earlier}]`."
    )
}
