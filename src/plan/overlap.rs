//! Refuses a plan in which two tasks that may run side by side can write the same path.

use std::collections::HashMap;

use super::common_path::{self, Effort, TooIntricate};
use super::config::Config;
use super::needs::{Graph, PlacedTask};
use super::pattern::Pattern;

use super::reader::Reader;
use super::slug::Slug;
use super::source::{MAX_MISTAKES_SHOWN, Mistake, quoted};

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

struct Comparer<'a> {
    shared: Vec<&'a Pattern>,
    /// Whether all that a pattern matches is shared. That settles every pair that it is in.
    all_shared: HashMap<&'a Pattern, bool>,
    effort: Effort,
}

pub(super) fn check(reader: &mut Reader, tasks: &[PlacedTask], graph: &Graph, config: &Config) {
    let mut comparer = Comparer {
        shared: config.shared.iter().map(|shared| &shared.path).collect(),
        all_shared: HashMap::new(),
        effort: Effort::default(),
    };
    for (later, b) in tasks.iter().enumerate() {
        for (earlier, a) in tasks.iter().enumerate().take(later) {
            if reader.mistake_count() > MAX_MISTAKES_SHOWN {
                return;
            }
            if !graph.are_in_sequence(earlier, later)
                && let Err(too_intricate) = comparer.compare(reader, a, b)
            {
                return reader.note(too_intricate);
            }
        }
    }
}

impl<'a> Comparer<'a> {
    /// Notes the overlaps of two tasks. After an error, no more can be compared.
    fn compare(
        &mut self,
        reader: &mut Reader,
        a: &'a PlacedTask,
        b: &'a PlacedTask,
    ) -> Result<(), Mistake> {
        let (a_slug, b_slug) = (&a.task.slug, &b.task.slug);
        for (in_b, b_span) in b.writable() {
            for (in_a, a_span) in a.writable().filter(|(in_a, _)| in_a.may_meet(in_b)) {
                let both = || {
                    let [a_text, b_text] = [in_a, in_b].map(|side| quoted(&side.to_string()));
                    format!("{a_text} and {b_text}")
                };
                let too_intricate = |TooIntricate| {
                    Mistake::new(b_span, format!("{} are too intricate to compare", both()))
                        .related(a_span)
                        .hint(
                            "Leave what is `shared` out of the scopes, \
                             and use fewer wildcards in them and in `never`.",
                        )
                };
                let never = a.task.scope.never.iter().chain(&b.task.scope.never);
                if let Some(path) = self.clash(in_a, in_b, never).map_err(too_intricate)? {
                    let (own, example) = (quoted(&in_a.to_string()), quoted(&path));
                    let how = match in_a == in_b {
                        true if own == example => format!("both may write {own}"),
                        true => format!("both may write {own}, such as {example}"),
                        false => format!("{} both match {example}", both()),
                    };
                    let message = format!("tasks `{a_slug}` and `{b_slug}` overlap: {how}");
                    let mistake = Mistake::new(b_span, message).related(a_span);
                    reader.note(mistake.hint(remedy(&path, a_slug, b_slug)));
                    break;
                }
            }
        }
        Ok(())
    }

    /// A path that both match, and that is neither shared nor under `never`.
    fn clash(
        &mut self,
        a: &'a Pattern,
        b: &'a Pattern,
        never: impl Iterator<Item = &'a Pattern>,
    ) -> Result<Option<String>, TooIntricate> {
        if self.is_all_shared(a) || self.is_all_shared(b) {
            return Ok(None);
        }
        let except: Vec<_> = self.shared.iter().copied().chain(never).collect();
        common_path::find(a, b, &except, &mut self.effort)
    }

    fn is_all_shared(&mut self, pattern: &'a Pattern) -> bool {
        *self.all_shared.entry(pattern).or_insert_with(|| {
            let unshared = common_path::find(pattern, pattern, &self.shared, &mut self.effort);
            matches!(unshared, Ok(None))
        })
    }
}

fn remedy(path: &str, earlier: &Slug, later: &Slug) -> String {
    let name = crate::text::file_name(path);
    if OFTEN_SHARED.contains(&name) || name.ends_with(".lock") {
        return format!(
            "To let any task change it, list {} under `shared:` in the plan, \
             or in .swarm/config.yaml for every mission.",
            quoted(path)
        );
    }
    format!(
        "Narrow one scope, list the common part under one task's `never`, or give `{later}` `needs: [{earlier}]`. \
         If both only add lines to it, list {} under `shared:` in the plan.",
        quoted(path)
    )
}
