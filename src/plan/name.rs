//! Tells one mission of a repository from the others, and gives the names that follow from that.

use serde::{Deserialize, Serialize};

use super::Slug;

/// The subcommands that concern one mission.
const COMMANDS: &str = "attach clean commit diff drop init launch logs merge plan report run send \
    spec status stop test try undo wait watch";

/// The default is the mission of `.swarm/plan.yaml`, which has no name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MissionName(pub Option<Slug>);

impl MissionName {
    pub const PLANS: &str = ".swarm/plans";

    pub fn as_str(&self) -> Option<&str> {
        self.0.as_ref().map(Slug::as_str)
    }

    /// From the top of the checkout, like all these paths.
    pub fn plan_file(&self) -> String {
        match &self.0 {
            Some(_) => format!("{}.yaml", self.folder()),
            None => ".swarm/plan.yaml".into(),
        }
    }

    /// Holds `specs/` and `prompts/`.
    pub fn folder(&self) -> String {
        match &self.0 {
            Some(name) => format!("{}/{name}", Self::PLANS),
            None => ".swarm".into(),
        }
    }

    pub fn spec_file(&self, slug: impl std::fmt::Display) -> String {
        format!("{}/specs/{slug}.md", self.folder())
    }

    /// Stands before a slug in a branch or a folder. No slug holds an `@`, so none can be in its way.
    pub fn prefix(&self) -> String {
        self.0.iter().map(|name| format!("@{name}/")).collect()
    }

    pub fn branch(&self, slug: impl std::fmt::Display) -> String {
        format!("worker/{}{slug}", self.prefix())
    }

    pub fn staging(&self) -> String {
        format!("swarm/{}staging", self.prefix())
    }

    /// What selects it on a command line.
    pub fn arguments(&self) -> Vec<String> {
        (self
            .0
            .iter()
            .flat_map(|it| ["--mission".into(), it.to_string()]))
        .collect()
    }

    /// Advice is written for the mission without a name. This makes it right for this one.
    pub fn adapt(&self, advice: &str) -> String {
        let Some(name) = &self.0 else {
            return advice.into();
        };
        let mut parts = advice.split("swarm ");
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (word, rest) = part.split_at(
                part.find(|c: char| !c.is_ascii_lowercase())
                    .unwrap_or(part.len()),
            );
            let is_command = COMMANDS.split(' ').any(|it| it == word)
                && !text.ends_with("he ")
                && !rest.starts_with(" --mission");
            text += &match is_command {
                true => format!("swarm {word} --mission {name}{rest}"),
                false => format!("swarm {part}"),
            };
        }
        let text = text.replace(&Self::default().plan_file(), &self.plan_file());
        text.replace(".swarm/specs/", &format!("{}/specs/", self.folder()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_names_the_mission() {
        let name = MissionName(Some("night".parse().unwrap()));
        let advice =
            "the swarm stops: edit .swarm/plan.yaml, `swarm diff a && swarm undo`, swarm doctor";
        let adapted = "the swarm stops: edit .swarm/plans/night.yaml, \
            `swarm diff --mission night a && swarm undo --mission night`, swarm doctor";
        assert_eq!(name.adapt(advice), adapted);
        assert_eq!(name.adapt(adapted), adapted);
        assert_eq!(MissionName::default().adapt(advice), advice);
    }
}
