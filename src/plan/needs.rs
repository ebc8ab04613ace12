//! Which task needs which: unique slugs, known needs, no cycles, and the order of work.

use std::collections::{BTreeSet, HashMap};

use super::pattern::Pattern;
use super::reader::{Placed, Reader};
use super::slug::Slug;
use super::source::{Mistake, Span};
use super::task::{Task, no_such_task};

/// A task with the places of those parts that are checked against other tasks.
pub(super) struct PlacedTask {
    /// Its `needs` are filled in by [`Graph`].
    pub task: Task,
    pub slug_span: Span,
    pub needs: Vec<Placed<Slug>>,
    /// One for each writable pattern of the task's scope, in their order.
    pub writable_spans: Vec<Span>,
}

impl PlacedTask {
    pub fn writable(&self) -> impl Iterator<Item = (&Pattern, &Span)> {
        self.task.scope.writable().zip(&self.writable_spans)
    }
}

/// Tasks are known by their position in the file.
#[derive(Default)]
pub(super) struct Graph {
    /// For each task, its position in the order of work.
    rank: HashMap<usize, usize>,
    /// For each task, a flag for each task that it needs, directly or not.
    all_needs: HashMap<usize, Vec<bool>>,
}

impl Graph {
    /// Fills in each task's needs. Gives `None` after noting a mistake.
    pub fn resolve(reader: &mut Reader, tasks: &mut [PlacedTask]) -> Option<Graph> {
        let before = reader.mistake_count();
        check_slugs(reader, tasks);
        let direct = direct_needs(reader, tasks);
        let mut graph = Self::default();
        for task in 0..direct.len() {
            if let Err(cycle) = graph.place(task, &direct, &mut Vec::new()) {
                reader.note(describe_cycle(&cycle, tasks));
                return None;
            }
        }
        let slugs: Vec<_> = tasks.iter().map(|one| one.task.slug.clone()).collect();
        for (one, needs) in tasks.iter_mut().zip(&direct) {
            one.task.needs = needs
                .iter()
                .filter_map(|&need| slugs.get(need).cloned())
                .collect();
            for attempt in &mut one.task.attempts {
                attempt.needs.clone_from(&one.task.needs);
            }
        }
        (reader.mistake_count() == before).then_some(graph)
    }

    /// The error is a cycle: each task needs the next, and the last needs the first.
    fn place(
        &mut self,
        task: usize,
        direct: &[BTreeSet<usize>],
        trail: &mut Vec<usize>,
    ) -> Result<(), Vec<usize>> {
        if self.rank.contains_key(&task) {
            return Ok(());
        }
        if let Some(start) = trail.iter().position(|&earlier| earlier == task) {
            return Err(trail.split_off(start));
        }
        trail.push(task);
        let mut all = vec![false; direct.len()];
        for &need in direct.get(task).into_iter().flatten() {
            self.place(need, direct, trail)?;
            let inherited = self.all_needs.get(&need).into_iter().flatten();
            for (index, (flag, inherited)) in all.iter_mut().zip(inherited).enumerate() {
                *flag |= *inherited || index == need;
            }
        }
        trail.pop();
        self.all_needs.insert(task, all);
        self.rank.insert(task, self.rank.len());
        Ok(())
    }

    /// Whether one of the two always starts from the other's work.
    pub fn are_in_sequence(&self, a: usize, b: usize) -> bool {
        let needs = |task, need: usize| {
            self.all_needs.get(&task).and_then(|all| all.get(need)) == Some(&true)
        };
        needs(a, b) || needs(b, a)
    }

    pub fn in_order(&self, tasks: Vec<PlacedTask>) -> Vec<Task> {
        let mut numbered: Vec<_> = tasks.into_iter().map(|one| one.task).enumerate().collect();
        numbered.sort_by_key(|(index, _)| self.rank.get(index));
        numbered.into_iter().map(|(_, task)| task).collect()
    }
}

/// Slugs that differ only in case would share a folder on some systems, and a promise on all.
fn check_slugs(reader: &mut Reader, tasks: &[PlacedTask]) {
    let mut by_stem = HashMap::new();
    for one in tasks {
        let Some(first) = by_stem.insert(one.task.slug.promise_stem(), one) else {
            continue;
        };
        let (a, b) = (&first.task.slug, &one.task.slug);
        let message = if a == b {
            format!("two tasks have the slug `{a}`")
        } else {
            format!("the slugs `{a}` and `{b}` differ only in case, or in `-` and `_`")
        };
        reader.note(
            Mistake::new(&one.slug_span, message)
                .related(&first.slug_span)
                .hint("Rename one of them."),
        );
    }
}

fn direct_needs(reader: &mut Reader, tasks: &[PlacedTask]) -> Vec<BTreeSet<usize>> {
    let positions: HashMap<_, _> = tasks
        .iter()
        .enumerate()
        .map(|(index, one)| (&one.task.slug, index))
        .collect();
    let mut fixers = tasks
        .iter()
        .enumerate()
        .filter(|(_, one)| one.task.fixes_base);
    let fixer = fixers.next();
    if let Some(((_, first), (_, second))) = fixer.zip(fixers.next()) {
        let mistake = Mistake::new(&second.slug_span, "only one task can have `fixes_base`");
        reader.note(
            mistake
                .related(&first.slug_span)
                .hint("Join the two: the first to finish must make the check pass."),
        );
    }
    let mut direct = Vec::new();
    for one in tasks {
        let fixer = fixer.filter(|_| !one.task.fixes_base);
        let mut needs: BTreeSet<usize> = fixer.map(|(index, _)| index).into_iter().collect();
        for need in &one.needs {
            match positions.get(&need.value) {
                Some(_) if one.task.fixes_base => {
                    let mistake = Mistake::new(
                        &need.span,
                        "a task with `fixes_base` runs first, so it can need no other",
                    );
                    reader.note(mistake.hint("Remove its `needs`."));
                }
                Some(&index) => drop(needs.insert(index)),
                None if reader.has_enough() => {}
                None => {
                    let slugs = tasks.iter().map(|other| &other.task.slug);
                    reader.note(Mistake::of(
                        &need.span,
                        no_such_task(need.value.as_str(), slugs),
                    ));
                }
            }
        }
        direct.push(needs);
    }
    direct
}

fn describe_cycle(cycle: &[usize], tasks: &[PlacedTask]) -> Mistake {
    let members: Vec<&PlacedTask> = cycle
        .iter()
        .chain(cycle.first())
        .filter_map(|&index| tasks.get(index))
        .collect();
    let span = match members.as_slice() {
        [first, second, ..] => first
            .needs
            .iter()
            .find(|need| need.value == second.task.slug)
            .map(|need| need.span.clone()),
        _ => None,
    };
    let slugs: Vec<String> = members
        .iter()
        .map(|one| format!("`{}`", one.task.slug))
        .collect();
    Mistake::new(
        &span.unwrap_or_default(),
        format!("the needs form a cycle: {}", slugs.join(" needs ")),
    )
    .hint(
        "Remove one of these needs, or move what the tasks have in common into a task of its own.",
    )
}
