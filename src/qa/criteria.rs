//! What the work is held to, and which task answers for each criterion.
//!
//! A fix's criteria are faults of the task that it fixes. They are that task's, so that it cannot
//! pass merely because its fix is unfinished.

use crate::plan::{Plan, Slug, Task};
use crate::state::FollowUps;

/// One thing that a task promises.
#[derive(Debug, Clone, PartialEq)]
pub struct Criterion {
    pub task: Slug,
    pub text: String,
}

/// The plan's acceptance criteria. A task with none is held to its goal. One that a fix repeats
/// counts once. In any other task the same words are about other work.
pub fn criteria(plan: &Plan, follow_ups: &FollowUps) -> Vec<Criterion> {
    let mut all = Vec::new();
    for task in &plan.tasks {
        let owner = owner(plan, follow_ups, &task.slug);
        for text in task.criteria() {
            let criterion = Criterion {
                task: owner.clone(),
                text: text.clone(),
            };
            if !all.contains(&criterion) {
                all.push(criterion);
            }
        }
    }
    all
}

/// The task that `slug` is a fix of, through any number of fixes, or else `slug` itself.
pub fn owner<'a>(plan: &'a Plan, follow_ups: &FollowUps, slug: &'a Slug) -> &'a Slug {
    let fixed = plan.task(slug).and_then(|it| fixed_by(it, follow_ups));
    fixed.map_or(slug, |fixed| owner(plan, follow_ups, fixed))
}

/// A fix is named after a task that it needs. The tasks that a new plan makes of a fix are fixes too.
fn fixed_by<'a>(task: &'a Task, follow_ups: &FollowUps) -> Option<&'a Slug> {
    let name = follow_ups.origin_of(&task.slug).as_str();
    let is_number = |rest: &str| {
        rest.strip_prefix('-')
            .is_some_and(|n| n.parse::<u32>().is_ok())
    };
    let is_named_after = |need: &&Slug| {
        let rest = name.strip_prefix(fix_stem(need).as_str());
        rest.is_some_and(|rest| rest.is_empty() || is_number(rest))
    };
    // By its name alone, `fix-a-2` could be for `a` or for `a-2`.
    let named = task.needs.iter().filter(is_named_after);
    named.max_by_key(|need| task.goal.starts_with(&fix_goal_opening(need)))
}

/// The name of the first fix of a task. Later ones add a number.
pub fn fix_stem(failed: &Slug) -> Slug {
    let name = failed.as_str();
    let name = name.strip_prefix("fix-").unwrap_or(name);
    Slug::from_words(&format!("fix-{name}"))
}

pub fn fix_goal_opening(failed: &Slug) -> String {
    format!("Fix what QA found wrong with {failed},")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_criteria_of_a_fix_and_of_its_parts_belong_to_the_task_that_it_fixes() {
        let task = |slug: &str, goal: &str, needs: &[&str], acceptance: &[&str]| {
            let scope = json!({ "create": [], "modify": [], "read": [], "never": [] });
            json!({ "slug": slug, "goal": goal, "scope": scope, "acceptance": acceptance,
                "needs": needs, "fixes_base": false })
        };
        let of_a = fix_goal_opening(&"a".parse().unwrap());
        let tasks = [
            task("a", "", &[], &["One"]),
            task("a-2", "", &["a"], &["One"]),
            task("b", "", &[], &["Two"]),
            task("fix-a", &of_a, &["a", "b"], &["One", "Three"]),
            task("fix-a-2", &of_a, &["a", "fix-a", "a-2"], &["Four"]),
            task("part", "A part", &["a", "b"], &["Five"]),
            task("fix-typos", "", &["a"], &["Six"]),
        ];
        let plan = from_value(json!({ "mission": "", "tasks": tasks })).unwrap();
        let split = json!({ "at": "2001-01-01T00:00:00Z", "run": 1, "slug": "fix-b",
            "origin": "fix-b", "dead_ends": [], "added": ["part"], "outcome": "changed", "account": "" });
        let follow_ups = from_value(json!({ "replans": [split] })).unwrap();
        let all = criteria(&plan, &follow_ups).into_iter();
        assert_eq!(
            Vec::from_iter(all.map(|it| format!("{} {}", it.task, it.text))).join(", "),
            "a One, a-2 One, b Two, a Three, a Four, b Five, fix-typos Six"
        );
    }
}
