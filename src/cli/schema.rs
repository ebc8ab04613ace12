use anyhow::Result;

use super::Context;
use crate::plan::{config_schema, plan_schema};
use crate::spec::{CONFIG_FILE, editor};
use crate::state::Project;
use crate::store::{digest, optional, rewrite};
use crate::view::{say, tell};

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
            editor::write_schemas(project.checkout()?)?;
            tell("wrote .swarm/schemas/");
            point_at_schema(&project, &project.plan_file())?;
            point_at_schema(&project, CONFIG_FILE)?;
        }
    }
    Ok(())
}

fn point_at_schema(project: &Project, file: &str) -> Result<()> {
    let path = project.checkout()?.join(file);
    let Some(yaml) = optional(fs_err::read_to_string(&path))? else {
        return Ok(());
    };
    let pointed = editor::pointed(file, &yaml);
    if pointed == yaml {
        return Ok(());
    }
    rewrite(&path, pointed.as_bytes())?;
    tell(format!("pointed {file} at its schema"));
    // A comment does not make a new plan, which `init` would refuse to replace.
    let spent = project.files.spent_plan();
    if spent.read()? == Some(digest(&yaml)?) {
        spent.write(&digest(&pointed)?)?;
    }
    Ok(())
}
