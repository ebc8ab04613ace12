use anyhow::Result;

use super::Context;
use crate::coordinator::launch::foresee_gaps;
use crate::error::describe;
use crate::plan::Plan;
use crate::spec::{self, Inputs};
use crate::state::Project;
use crate::text;
use crate::view::style::{BOLD, DIM, WARN, paint};
use crate::view::{self, advise, say};

/// Validate the plan and render each task's spec and prompt
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm spec        every task, into .swarm/specs/ and .swarm/prompts/
  swarm spec auth   one task. Your edits to its spec are kept")]
pub struct Args {
    /// Render only this task
    slug: Option<String>,
    /// Print the checked plan as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    let project = context.project()?;
    let inputs = Inputs::load(&project)?;
    let only = args
        .slug
        .as_ref()
        .map(|name| inputs.plan.find(name))
        .transpose()?;
    let rendered = spec::render(&project, &inputs, only.map(|task| &task.slug))?;
    let gaps = foresee_gaps(&project, &inputs)?;
    if !args.json {
        show_plan(&inputs.plan);
    }
    gaps.iter().for_each(|gap| view::warn(gap));
    if args.json {
        view::say_json(view::json::plan(
            &inputs.name,
            &inputs.plan,
            &rendered.edited,
        ));
        return Ok(());
    }
    if !rendered.edited.is_empty() {
        say(format!(
            "Your edits are kept in the specs of {}.",
            text::list(&rendered.edited, 10)
        ));
    }
    let specs = text::count(rendered.briefs.len(), "spec");
    advise(format!(
        "The plan is valid: {specs} in .swarm/specs/. Next: swarm launch"
    ));
    Ok(())
}

pub fn show_plan(plan: &Plan) {
    let column = plan.longest_slug();
    let room = view::terminal_width()
        .unwrap_or(120)
        .saturating_sub(column + 2)
        .max(20);
    for task in &plan.tasks {
        let mut scope = text::list(task.scope.writable(), 6);
        if !task.needs.is_empty() {
            scope = format!("after {}: {scope}", text::list(&task.needs, 4));
        }
        if !task.attempts.is_empty() {
            scope = format!("{} attempts, {scope}", task.attempts.len());
        }
        let slug = paint(BOLD, format!("{:column$}", task.slug.as_str()));
        let (goal, scope) = (
            text::one_line(&task.goal, room),
            text::one_line(&scope, room),
        );
        say(format!(
            "{slug}  {goal}\n{:column$}  {}",
            "",
            paint(DIM, scope)
        ));
    }
    show_open_points(plan);
}

/// What the user should see to before the work is left alone.
pub fn show_open_points(plan: &Plan) {
    for unmet in plan.unmet_requirements() {
        say(format!(
            "\n{} {}",
            paint(WARN, "Not planned:"),
            text::plain(&unmet)
        ));
    }
    for question in &plan.questions {
        say(format!("\nOpen question: {}", text::plain(question)));
    }
    if !plan.secrets.is_empty() {
        say(format!(
            "\nExport before you launch: {}",
            text::plain(&plan.secrets.join(", "))
        ));
    }
    say("");
}

/// For a plan that has just been written. What `launch` would refuse is only a warning here, since
/// the user has yet to read the plan.
pub fn warn_of_gaps(project: &Project, inputs: &Inputs) {
    let gaps = foresee_gaps(project, inputs).unwrap_or_else(|error| vec![describe(&error)]);
    gaps.iter().for_each(|gap| view::warn(gap));
}
