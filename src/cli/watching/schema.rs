use anyhow::Result;
use serde_json::Value;

use super::Context;
use crate::plan::{config_schema, plan_schema};
use crate::spec::{CONFIG_FILE, PLAN_FILE};
use crate::state::Project;
use crate::store::{digest, optional, write_atomically};
use crate::view::{say, tell};

/// Editors with the YAML language server look for this comment.
const POINTER: &str = "# yaml-language-server: $schema=";

/// Print the JSON Schema of the plan or the config, or set your editor up with both
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  swarm schema --write   editors then complete and check both files
  swarm schema plan")]
pub struct Args {
    /// The file whose schema is printed
    #[arg(required_unless_present = "write")]
    file: Option<File>,
    /// Write both into .swarm/schemas/, and add a first line to each YAML file that points there
    #[arg(long, conflicts_with = "file")]
    write: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Plan,
    Config,
}

pub fn run(context: &Context, args: &Args) -> Result<()> {
    match args.file {
        Some(File::Plan) => say(format!("{:#}", plan_schema())),
        Some(File::Config) => say(format!("{:#}", config_schema())),
        None => {
            let project = context.project()?;
            write(&project, "schemas/plan.json", &plan_schema(), PLAN_FILE)?;
            write(
                &project,
                "schemas/config.json",
                &config_schema(),
                CONFIG_FILE,
            )?;
        }
    }
    Ok(())
}

fn write(project: &Project, name: &str, schema: &Value, yaml_file: &str) -> Result<()> {
    let root = project.checkout()?;
    fs_err::create_dir_all(root.join(".swarm/schemas"))?;
    fs_err::write(root.join(".swarm").join(name), format!("{schema:#}\n"))?;
    tell(format!("wrote .swarm/{name}"));

    let yaml = optional(fs_err::read_to_string(root.join(yaml_file)))?;
    let Some(yaml) = yaml.filter(|yaml| !yaml.contains(POINTER)) else {
        return Ok(());
    };
    let pointed = format!("{POINTER}{name}\n{}", yaml.trim_start_matches('\u{feff}'));
    write_atomically(
        &fs_err::canonicalize(root.join(yaml_file))?,
        pointed.as_bytes(),
    )?;
    tell(format!("pointed {yaml_file} at it"));
    // A comment does not make a new plan, which `init` would refuse to replace.
    let spent = project.files.spent_plan();
    if spent.read()? == Some(digest(&yaml)?) {
        spent.write(&digest(&pointed)?)?;
    }
    Ok(())
}
