//! What `init` tells the user of the project's commands.

use crate::detect::Detected;
use crate::plan::Config;
use crate::spec::CONFIG_FILE;
use crate::workflow::Reporter;

/// What the user should see of a new config.
#[derive(Default)]
pub struct Settled {
    pub setup: Option<String>,
    pub check: Option<String>,
    /// How the commands did, if that was well.
    pub success: Option<String>,
    pub warnings: Vec<String>,
}

impl Settled {
    pub(super) fn of(settings: &Detected, config: &Config) -> Self {
        let mut warnings = Vec::new();
        if config.check.is_none() && config.merge_check.is_none() {
            let cause = match settings.names.is_empty() {
                true => "swarm knows none of this project's tools",
                false => "no tests were found",
            };
            warnings.push(format!(
                "the project has no check, since {cause}. Code that no check covers is unverified, and will not land by itself. If there are tests, set `check` in {CONFIG_FILE}"
            ));
        }
        let (setup, check) = (config.setup.clone(), config.check.clone());
        Self {
            setup,
            check,
            warnings,
            success: None,
        }
    }
}

/// `init` leaves a config that exists as it is, and says what it would have done otherwise.
pub(super) fn beside_a_config(
    config: &Config,
    detected: &Detected,
    reporter: &dyn Reporter,
) -> Settled {
    if let Some(setting) = &detected.agent_setting {
        let name = &config.agent;
        reporter.note(&format!(
            "to have {name} do the tasks too, add `agent: {name}` and `{setting}` to {CONFIG_FILE}"
        ));
    }
    let is_for_another = |check: &String| {
        let package = detected
            .package
            .as_deref()
            .map(|it| it.trim_end_matches('/'));
        check.starts_with("(cd ") && package.is_some_and(|it| !check.contains(it))
    };
    let warning = match (
        config.check.as_ref().or(config.merge_check.as_ref()),
        &detected.check,
    ) {
        (None, Some(check)) => Some(format!(
            "{CONFIG_FILE} has no `check`, but the project has tests. To run them, add `check: {check}`"
        )),
        (None, None) => {
            return Settled {
                setup: None,
                ..Settled::of(detected, config)
            };
        }
        (Some(own), Some(check)) if is_for_another(own) => Some(format!(
            "the `check` in {CONFIG_FILE} is for another package. This one is tested by `{check}`"
        )),
        _ => None,
    };
    Settled {
        warnings: Vec::from_iter(warning),
        ..Settled::default()
    }
}

pub(super) fn report_stack(detected: &Detected, reporter: &dyn Reporter) {
    if !detected.names.is_empty() {
        let check = match &detected.check {
            Some(check) => format!("the check is `{check}`"),
            None => "it has no check yet".into(),
        };
        reporter.note(&format!("found {}; {check}", detected.names.join(", ")));
    }
    if let Some(package) = &detected.package {
        reporter.note(&format!(
            "the commands cover only {package}. For the whole repository, delete {CONFIG_FILE} and run `swarm init` at its top"
        ));
    }
    if !detected.copy.is_empty() {
        reporter.note(&format!(
            "each worktree gets a copy of {}, which agents can read. To prevent that, change `copy` in {CONFIG_FILE}",
            detected.copy.join(", ")
        ));
    }
    detected.notes.iter().for_each(|note| reporter.warn(note));
}
