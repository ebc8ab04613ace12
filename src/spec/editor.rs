//! Lets an editor complete and check the plan and the config, with no network.

use std::path::Path;

use anyhow::Result;

use super::{CONFIG_FILE, write_if_changed};
use crate::plan::{MissionName, config_schema, plan_schema};

/// Editors with the YAML language server look for this comment.
const POINTER: &str = "# yaml-language-server: $schema=";

/// Writes this version's schemas into `.swarm/schemas/`.
pub fn write_schemas(root: &Path) -> Result<()> {
    let folder = root.join(".swarm/schemas");
    // Committed copies would change with each teammate's version of swarm.
    write_if_changed(&folder.join(".gitignore"), "*\n")?;
    for (name, schema) in [
        ("plan.json", plan_schema()),
        ("config.json", config_schema()),
    ] {
        write_if_changed(&folder.join(name), &format!("{schema:#}\n"))?;
    }
    Ok(())
}

/// `yaml`, the text of the plan or the config `file`, with a line that names its schema.
pub fn pointed(file: &str, yaml: &str) -> String {
    if yaml.contains(POINTER) {
        return yaml.into();
    }
    let schema = if file == CONFIG_FILE {
        "config"
    } else {
        "plan"
    };
    let up = if file.starts_with(MissionName::PLANS) {
        "../"
    } else {
        ""
    };
    let yaml = yaml.trim_start_matches('\u{feff}');
    format!("{POINTER}{up}schemas/{schema}.json\n{yaml}")
}
