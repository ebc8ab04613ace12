//! Keeps schemas/ and the manual true.

use std::path::Path;

use serde_json::Value;
use swarm::plan::{Config, config_schema, plan_schema};

use crate::{config, plan, plan_with};

const PLANS: &str = include_str!("../../docs/plans.md");
const CONFIGURATION: &str = include_str!("../../docs/configuration.md");

#[test]
fn the_committed_schemas_are_current() {
    for (name, schema) in [
        ("plan.json", plan_schema()),
        ("config.json", config_schema()),
    ] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("schemas")
            .join(name);
        let current = format!("{schema:#}\n");
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            std::fs::write(&path, &current).unwrap();
        }
        let committed = std::fs::read_to_string(&path).unwrap();
        assert!(
            committed == current,
            "{name} is stale: run `INSTA_UPDATE=always cargo test --test plan_files`"
        );
    }
}

fn keys(schema: &Value) -> Vec<&String> {
    let own = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys());
    let parts = schema
        .as_object()
        .into_iter()
        .flat_map(|object| object.values());
    own.chain(
        parts
            .chain(schema.as_array().into_iter().flatten())
            .flat_map(keys),
    )
    .collect()
}

#[test]
fn the_manual_names_every_key() {
    for (page, schema) in [(PLANS, plan_schema()), (CONFIGURATION, config_schema())] {
        assert!(keys(&schema).len() > 15);
        for key in keys(&schema) {
            assert!(
                page.contains(&format!("`{key}`")),
                "{key} is not in the manual"
            );
        }
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    let examples = |page: &'static str| {
        page.split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
    };
    assert_eq!(
        examples(PLANS)
            .inspect(|text| drop(plan(text).unwrap()))
            .count(),
        1
    );
    assert_eq!(
        examples(CONFIGURATION)
            .inspect(|text| drop(config(text).unwrap()))
            .count(),
        3
    );
}

#[test]
fn the_manual_gives_the_real_default_limits() {
    let (_, table) = CONFIGURATION.split_once("| Key under `limits`").unwrap();
    let rows = table
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let setting = |row: &str| {
        format!(
            "  {}\n",
            row.replace('`', "")
                .split('|')
                .skip(1)
                .take(2)
                .map(str::trim)
                .collect::<Vec<_>>()
                .join(": ")
        )
    };
    let text = format!("limits:\n{}", rows.map(setting).collect::<String>());
    assert!(text.contains("idle: 15m"));
    assert_eq!(config(&text).unwrap(), Config::default());
}

#[test]
fn every_plan_and_config_among_the_examples_is_valid() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let (mut plans, mut configs) = (0, 0);
    for entry in walkdir::WalkDir::new(examples) {
        let path = entry.unwrap().into_path();
        let text = |path: &Path| fs_err::read_to_string(path).unwrap();
        let is_agent = path.parent().unwrap().ends_with("agents")
            && path.extension().is_some_and(|it| it == "yaml");
        let problem = if path.ends_with("plan.yaml") {
            plans += 1;
            let beside = fs_err::read_to_string(path.with_file_name("config.yaml"));
            let config = beside.map_or_else(|_| Config::default(), |it| config(&it).unwrap());
            plan_with(&config, &text(&path)).err()
        } else if is_agent || path.ends_with("config.yaml") {
            configs += 1;
            config(&text(&path)).err()
        } else {
            None
        };
        assert!(problem.is_none(), "{path:?}: {problem:?}");
    }
    assert!(plans >= 3 && configs >= 4);
}
