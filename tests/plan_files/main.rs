//! The plan and the config, from the text that people write to checked values or clear errors.

mod config;
mod draft;
mod edit;
mod patterns;
mod plan;
mod reference;
mod revise;
mod stack;

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use swarm::error::{Kind, Problem};
use swarm::plan::{Config, PathKind, Pattern, Plan, Source};

fn tree(path: &str) -> Option<PathKind> {
    match path {
        "src" | "docs" | "lib.d" => Some(PathKind::Folder),
        "src/app.rs" | "LICENSE" | "what?.md" => Some(PathKind::File),
        _ => None,
    }
}

fn pattern(text: &str) -> Pattern {
    Pattern::parse(text, &tree).unwrap()
}

fn config(text: &str) -> Result<Config, Problem> {
    Config::parse(&[Source::new("config.yaml", text)], &tree)
}

fn plan_with(config: &Config, text: &str) -> Result<Plan, Problem> {
    Plan::parse(&Source::new("plan.yaml", text), config, &tree)
}

fn plan(text: &str) -> Result<Plan, Problem> {
    plan_with(&Config::default(), text)
}

/// The error as the user reads it.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Problem>) -> String {
    let problem = result.unwrap_err();
    assert_eq!(problem.kind, Kind::Invalid);
    swarm::error::describe(&problem.into())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Problem>, parts: &[&str]) {
    let shown = refusal(result);
    for part in parts {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
