//! Writes the files of `.swarm/`, and overwrites none of the user's.

use anyhow::Result;
use serde_json::json;

use super::{Draft, Init, mission};
use crate::detect::Detected;
use crate::plan::{self, Config, Pattern};
use crate::prompt::Templates;
use crate::spec::{CONFIG_FILE, CONTEXT_FILE, base_tree, editor, last_plan};
use crate::store::{digest, optional, rewrite, write_if_changed};

impl Init<'_> {
    pub(super) fn write(
        &self,
        draft: Draft,
        config: &Config,
        templates: &Templates,
    ) -> Result<Written> {
        let (project, root) = (self.project, self.project.checkout()?);
        let Draft {
            mut proposal,
            settings,
        } = draft;
        let tree = base_tree(project, project.repo.resolve("HEAD")?);
        // The plan takes what the config and AGENT.md do not, since those are never overwritten.
        proposal.shared.retain(|file| {
            let path = Pattern::parse(&file.path, &tree).ok();
            !(config.shared.iter()).any(|shared| Some(&shared.path) == path.as_ref())
        });
        let notes = match root.join(CONTEXT_FILE).exists() || self.input.is_of_issues() {
            true => String::new(),
            false => std::mem::take(&mut proposal.context),
        };
        let parts = self.input.match_items(&mut proposal);
        let mission = self.input.mission(root, &proposal);
        let plan = match self.no_plan {
            true => plan::skeleton(&mission),
            false => proposal.to_yaml(&mission),
        };
        let plan = editor::pointed(&project.plan_file(), &plan);
        let files = lasting_files(&settings, config, &notes, templates)?;

        // The planner may have taken minutes.
        last_plan::require_spent(project)?;
        if let Some(archive) = last_plan::set_aside(project)? {
            let note = format!("the last plan is now in {}", archive.display());
            self.reporter.note(&note);
        }
        editor::write_schemas(root)?;
        for (name, text) in files.iter().chain([&(&*project.plan_file(), plan.clone())]) {
            if !root.join(name).exists() {
                write_if_changed(&root.join(name), text)?;
                self.reporter.note(&format!("wrote {name}"));
            }
        }
        if self.no_plan {
            project.files.spent_plan().write(&digest(&plan)?)?;
        }
        (project.files.planned_from()).write(&self.input.digest_with(root, &mission)?)?;
        (project.files.planned_in()).write(&self.started_in()?.to_string_lossy().into())?;
        mission::add_to_specs(project, self.input, &parts)?;
        Ok(Written { files, notes })
    }

    /// Puts corrected commands into the files that the user has not edited meanwhile.
    pub(super) fn replace(
        &self,
        written: &Written,
        settings: &Detected,
        config: &Config,
        templates: &Templates,
    ) -> Result<()> {
        let files = lasting_files(settings, config, &written.notes, templates)?;
        for ((name, new), (_, old)) in files.iter().zip(&written.files) {
            let path = self.project.checkout()?.join(name);
            if optional(fs_err::read(&path))?.as_deref() == Some(old.as_bytes()) {
                rewrite(&path, new.as_bytes())?;
            } else if *name == CONFIG_FILE {
                let warning = format!(
                    "you have edited {name} meanwhile, so it lacks the corrected commands below"
                );
                self.reporter.warn(&warning);
            }
        }
        Ok(())
    }
}

pub(super) struct Written {
    files: [(&'static str, String); 2],
    /// The planner's, in AGENT.md.
    notes: String,
}

/// The names and texts of the config and AGENT.md.
fn lasting_files(
    settings: &Detected,
    config: &Config,
    notes: &str,
    templates: &Templates,
) -> Result<[(&'static str, String); 2]> {
    let about = json!({ "stack": settings.names, "check": config.check, "notes": notes.trim() });
    Ok([
        (
            CONFIG_FILE,
            editor::pointed(CONFIG_FILE, &settings.config_yaml()),
        ),
        (CONTEXT_FILE, templates.render("AGENT.md", &about)?),
    ])
}
