//! Reads config.yaml, personal and project, into one checked [`Config`].

use super::agents::{BUILT_IN_AGENTS, OwnAgent};
use super::config::{self, Config, Delegate, Limits, NetworkSetting, Reviewer, Shared, Worker};
use super::pattern::Tree;
use super::reader::{Fields, Reader, unplaced};
use super::source::{Mistake, Source, quoted};
use super::yaml::{self, Node, Value};
use super::{keys, runner, units};
use crate::error::Problem;

impl Config {
    /// Reads the layers, personal first and project last. Maps merge key by key; other values,
    /// lists too, are replaced.
    pub fn parse(layers: &[Source], tree: &dyn Tree) -> Result<Config, Problem> {
        let roots = layers
            .iter()
            .map(yaml::parse)
            .collect::<Result<Vec<_>, _>>()?;
        let mut config = Config::default();
        // Any layer may name an agent that another defines, so all definitions come first.
        let mut opened = Vec::new();
        for (source, root) in layers.iter().zip(&roots) {
            let mut reader = Reader::new(source, tree);
            let fields = reader.fields(root, "the config", keys::CONFIG);
            if let Some(node) = fields.get("agents") {
                read_agents(&mut reader, node, &mut config);
            }
            opened.push((reader, fields));
        }
        for (mut reader, fields) in opened {
            let mut layer = Layer {
                reader: &mut reader,
                fields,
            };
            layer.read_commands(&mut config);
            layer.read_paths(&mut config);
            layer.read_agent_choices(&mut config);
            layer.read_env(&mut config);
            layer
                .section("limits", keys::LIMITS)
                .read_limits(&mut config.limits);
            reader.finish()?;
        }
        Ok(config)
    }
}

/// One map of one file. Its methods change a setting only where the map has a value for it.
struct Layer<'r, 'a> {
    reader: &'r mut Reader<'a>,
    fields: Fields<'a>,
}

impl<'a> Layer<'_, 'a> {
    fn section(&mut self, name: &str, keys: &[keys::Key]) -> Layer<'_, 'a> {
        let fields = self
            .fields
            .get(name)
            .map(|node| self.reader.fields(node, &format!("`{name}`"), keys));
        Layer {
            reader: self.reader,
            fields: fields.unwrap_or_default(),
        }
    }

    fn set<T>(
        &mut self,
        name: &str,
        setting: &mut T,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) {
        if let Some(value) = self
            .fields
            .get(name)
            .and_then(|node| self.reader.parsed(node, parse))
        {
            *setting = value;
        }
    }

    /// `""` takes back what an earlier layer set.
    fn set_optional<T>(
        &mut self,
        name: &str,
        setting: &mut Option<T>,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) {
        if let Some(node) = self.fields.get(name) {
            *setting = self.reader.parsed(node, parse);
        }
    }

    fn set_list<T>(
        &mut self,
        name: &str,
        setting: &mut Vec<T>,
        read: impl FnMut(&mut Reader<'a>, &Node) -> Option<T>,
    ) {
        if let Some(node) = self.fields.get(name) {
            *setting = unplaced(self.reader.list(Some(node), read));
        }
    }

    fn read_commands(&mut self, config: &mut Config) {
        for (name, setting) in [
            ("check", &mut config.check),
            ("merge_check", &mut config.merge_check),
            ("setup", &mut config.setup),
        ] {
            if let Some(node) = self.fields.get(name) {
                *setting = self.reader.commands(node);
            }
        }
        self.set_optional("teardown", &mut config.teardown, text);
        self.set_optional("serve", &mut config.serve, text);
        self.set_optional("notify", &mut config.notify, text);
        if let Some(node) = self.fields.get("runner") {
            config.runner = runner::read(self.reader, node);
        }
    }

    fn read_paths(&mut self, config: &mut Config) {
        if let Some(node) = self.fields.get("secrets") {
            config.secrets = unplaced(self.reader.names(Some(node), units::variable_name));
        }
        self.set_list("copy", &mut config.copy, Reader::pattern);
        self.set_list("protect", &mut config.protect, Reader::pattern);
        self.set_list("shared", &mut config.shared, read_shared);
        self.set_list("tests", &mut config.tests, Reader::pattern);
        self.set_list("writable", &mut config.writable, Reader::text);
        self.set_list("readable", &mut config.readable, |reader, node| {
            reader.parsed(node, units::place)
        });
        self.set("fence", &mut config.fence, units::flag);
        if let Some(node) = self.fields.get("network") {
            config.network = match &node.value {
                Value::Text { text, .. } if text.trim().eq_ignore_ascii_case("open") => {
                    NetworkSetting::Open
                }
                _ => NetworkSetting::Hosts(unplaced(self.reader.names(Some(node), units::host))),
            };
        }
    }

    fn read_agent_choices(&mut self, config: &mut Config) {
        let earlier = config.clone();
        let known = |name: &str| earlier.known_agent(name);
        let mut agent = config.agent.clone();
        self.set("agent", &mut agent, known);
        config.choose_agent(agent);
        self.set_optional("model", &mut config.model, text);
        if let Some(node) = self.fields.get("fallback") {
            config.fallback = unplaced(self.reader.names(Some(node), known));
        }
        if let Some(node) = self.fields.get("reviewer") {
            let reviewer = read_reviewer(self.reader, node, &earlier);
            config.reviewer = reviewer.unwrap_or(Reviewer::SameAgent);
        }
        self.set("rescue", &mut config.rescue, units::flag);
        self.set("qa", &mut config.qa, units::flag);
        if let Some(node) = self.fields.get("escalate") {
            let is_off = matches!(&node.value, Value::Text { text, .. } if units::flag(text).is_ok_and(|on| !on));
            config.escalate = match is_off {
                true => None,
                false => read_worker(self.reader, node, "`escalate`", &earlier),
            };
        }
        self.section("delegate", keys::DELEGATE)
            .read_delegate(&mut config.delegate, &earlier);
    }

    fn read_delegate(&mut self, delegate: &mut Delegate, config: &Config) {
        self.set_optional("agent", &mut delegate.agent, |name| {
            config.known_agent(name)
        });
        self.set_optional("default_tier", &mut delegate.default_tier, str::parse);
        self.set_optional("default_model", &mut delegate.default_model, text);
        self.set_optional("timeout", &mut delegate.timeout, units::time_limit);
        self.set_optional(
            "digest_warn_chars",
            &mut delegate.digest_warn_chars,
            units::count,
        );
        let section = self.section("tiers", keys::TIERS);
        let tiers = &mut delegate.tiers;
        for (name, models) in [
            ("flash", &mut tiers.flash),
            ("code", &mut tiers.code),
            ("pro", &mut tiers.pro),
        ] {
            if let Some(node) = section.fields.get(name) {
                *models = unplaced(section.reader.names(Some(node), text));
            }
        }
    }

    fn read_limits(&mut self, limits: &mut Limits) {
        self.set("parallel", &mut limits.parallel, units::count);
        self.set("turns", &mut limits.turns, units::count);
        self.set("stuck_turns", &mut limits.stuck_turns, units::count);
        self.set("qa_rounds", &mut limits.qa_rounds, units::count);
        self.set("idle", &mut limits.idle, units::time_limit);
        self.set("task_time", &mut limits.task_time, units::time_limit);
        self.set("free_disk", &mut limits.free_disk, units::size);
        self.set_optional("check_time", &mut limits.check_time, units::time_limit);
        self.set_optional("checks", &mut limits.checks, units::count);
        self.set_optional("spend", &mut limits.spend, units::dollars);
        self.set_optional("reserve", &mut limits.reserve, units::percentage);
        self.set_optional("until", &mut limits.until, units::parse_time_of_day);
    }

    fn read_env(&mut self, config: &mut Config) {
        let Some(node) = self.fields.get("env") else {
            return;
        };
        for field in self.reader.entries(node, "`env`") {
            let name = self.reader.parsed(field.key, units::variable_name);
            let template = self.reader.exact_text(field.value).unwrap_or_default();
            if let Err(problem) = config::fill(&template, "", 0, "") {
                self.reader.note(Mistake::of(&field.value.span, problem));
            }
            config.env.extend(name.map(|name| (name, template)));
        }
    }
}

fn text(text: &str) -> Result<String, Problem> {
    Ok(text.to_owned())
}

pub(super) fn read_shared(reader: &mut Reader, node: &Node) -> Option<Shared> {
    if !matches!(node.value, Value::Map(_)) {
        return Some(Shared {
            path: reader.pattern(node)?,
            regenerate: None,
        });
    }
    let fields = reader.fields(node, "an entry of `shared`", keys::SHARED);
    let regenerate = fields.get("regenerate").and_then(|node| reader.text(node));
    Some(Shared {
        path: reader.pattern(fields.get("path")?)?,
        regenerate,
    })
}

fn read_reviewer(reader: &mut Reader, node: &Node, config: &Config) -> Option<Reviewer> {
    let (agent, model) = match &node.value {
        Value::Map(_) => {
            let fields = reader.fields(node, "`reviewer`", keys::REVIEWER);
            (
                fields.get("agent")?,
                fields.get("model").and_then(|node| reader.text(node)),
            )
        }
        Value::Text { text, .. } => match units::flag(text) {
            Ok(true) => return Some(Reviewer::SameAgent),
            Ok(false) => return Some(Reviewer::Off),
            Err(_) => (node, None),
        },
        _ => (node, None),
    };
    let agent = reader.parsed(agent, |name| config.known_agent(name))?;
    Some(Reviewer::Named { agent, model })
}

/// An agent's name, or a map with an agent, a model or both.
pub(super) fn read_worker(
    reader: &mut Reader,
    node: &Node,
    what: &str,
    config: &Config,
) -> Option<Worker> {
    let known = |name: &str| config.known_agent(name);
    if !matches!(node.value, Value::Map(_)) {
        let agent = Some(reader.parsed(node, known)?);
        return Some(Worker { agent, model: None });
    }
    let fields = reader.fields(node, what, keys::WORKER);
    Some(Worker {
        agent: (fields.get("agent")).and_then(|node| reader.parsed(node, known)),
        model: fields.get("model").and_then(|node| reader.text(node)),
    })
}

fn read_agents(reader: &mut Reader, node: &Node, config: &mut Config) {
    for field in reader.entries(node, "`agents`") {
        if BUILT_IN_AGENTS.contains(&field.name) {
            let message = format!("`{}` is a built-in agent", field.name);
            let hint = format!("Give yours another name, such as `my-{}`.", field.name);
            reader.refuse(field.key, &message, &hint);
            continue;
        }
        let (before, name) = (reader.mistake_count(), quoted(field.name));
        let (command, acp) = match field.value.value {
            Value::Map(_) => {
                let fields = reader.fields(field.value, "an agent", keys::AGENT);
                (fields.get("command"), fields.get("acp"))
            }
            _ => (Some(field.value), None),
        };
        if command.is_some() && acp.is_some() {
            let message = format!("the agent {name} has both `command` and `acp`");
            reader.refuse(field.key, &message, "Keep one of them.");
        }
        let words = acp
            .or(command)
            .and_then(|node| read_command(reader, node))
            .unwrap_or_default();
        if words.first().is_none_or(String::is_empty) && reader.mistake_count() == before {
            let hint =
                "Give it one, such as `acp: [gemini, --acp]` or `command: [./my-agent, --yes]`.";
            reader.refuse(field.key, &format!("the agent {name} has no command"), hint);
        }
        let agent = match acp {
            Some(_) => OwnAgent::Acp { acp: words },
            None => OwnAgent::Command(words),
        };
        config.agents.insert(field.name.to_owned(), agent);
    }
}

fn read_command(reader: &mut Reader, node: &Node) -> Option<Vec<String>> {
    if matches!(node.value, Value::List(_)) {
        return Some(unplaced(reader.list(Some(node), Reader::exact_text)));
    }
    reader.parsed(node, |line| {
        let words = shlex::split(line).ok_or_else(|| {
            Problem::invalid("this command has an unclosed quote")
                .hint("Close it, or write the words as a list.")
        })?;
        let operators = ["|", "&&", "||", ";", ">", ">>", "<", "2>&1"];
        if words.iter().any(|word| operators.contains(&word.as_str())) {
            return Err(Problem::invalid(
                "this command needs a shell, and an agent's command gets none",
            )
            .hint("Write it as `[sh, -c, \"…\"]`."));
        }
        Ok(words)
    })
}
