use std::time::Duration;

use jiff::civil::time;
use swarm::plan::{Config, OwnAgent, Source, Tier, parse_duration};

use crate::{assert_refused, config, tree};

#[test]
fn an_empty_config_is_the_default() {
    for text in [
        "",
        "# nothing\n",
        "---\n",
        "check:\nlimits:\n  idle:\ncopy:\nenv:\n",
        "{}",
    ] {
        assert_eq!(config(text).unwrap(), Config::default(), "{text:?}");
    }
}

#[test]
fn short_forms_are_read_and_survive_freezing() {
    let config = config(
        "\
check: true
fence: no
shared:
  - '*.lock'
  - { path: Cargo.lock, regenerate: cargo metadata }
agent: mine
agents:
  mine: { command: ./agent --say 'a b' }
  other: [./other, 1.0, '']
reviewer: codex
delegate: { default_tier: pro, tiers: { pro: a/b } }
limits: { spend: $7.50, free-disk: 2 GB, idle: 10 minutes }
",
    )
    .unwrap();
    assert_eq!(
        (config.check.as_deref(), config.fence),
        (Some("true"), false)
    );
    assert!(config.is_shared("yarn.lock") && !config.is_shared("a/yarn.lock"));
    assert_eq!(config.regenerator("Cargo.lock"), Some("cargo metadata"));
    let command = |words: [&str; 3]| OwnAgent::Command(words.map(Into::into).into());
    assert_eq!(config.agents["mine"], command(["./agent", "--say", "a b"]));
    assert_eq!(config.agents["other"], command(["./other", "1.0", ""]));
    assert_eq!(config.reviewer.named_agent().unwrap(), "codex");
    assert_eq!(config.delegate.default_tier, Some(Tier::Pro));
    assert_eq!(config.delegate.tiers.models(Tier::Pro), ["a/b"]);
    assert_eq!(
        (config.limits.spend, config.limits.free_disk),
        (Some(7.5), 2_000_000_000)
    );
    assert_eq!(config.limits.idle, Duration::from_secs(600));
    let frozen = serde_json::to_string(&config).unwrap();
    assert_eq!(serde_json::from_str::<Config>(&frozen).unwrap(), config);
}

#[test]
fn the_project_overrides_personal_settings_key_by_key() {
    let personal = "agent: codex\nmodel: big\nnotify: ping\ncheck: a\nfallback: theirs\nagents: { mine: a }\nlimits: { turns: 5, parallel: 2 }";
    let project = "agent: mine\nnotify: ''\ncheck:\nagents: { theirs: b }\nlimits: { parallel: 4 }";
    let layers = [
        Source::new("personal", personal),
        Source::new("project", project),
    ];
    let config = Config::parse(&layers, &tree).unwrap();
    assert_eq!((config.agent.as_str(), config.model), ("mine", None));
    assert_eq!((config.notify, config.check.as_deref()), (None, Some("a")));
    assert_eq!(config.fallback, ["theirs"]);
    assert_eq!((config.limits.turns, config.limits.parallel), (5, 4));
}

#[test]
fn checks_and_setup_take_a_list_of_commands() {
    let lists =
        config("check: [lint, cd web && test]\nmerge_check: []\nsetup:\n  - install").unwrap();
    assert_eq!(
        lists.check.as_deref(),
        Some("( lint ) && ( cd web && test )")
    );
    assert_eq!(
        (lists.merge_check, lists.setup.as_deref()),
        (None, Some("install"))
    );
    assert!(config("check: ['a) || (b', c]").is_err());
}

#[test]
fn variables_are_filled_in_for_a_worktree() {
    let config =
        config("env:\n  A: db_{{id}}:{{ port + 1 }}/{{ task }}\n  B: 010\n  C: '{#{%'\n  D:\n")
            .unwrap();
    let filled = config.env_for("auth", 4000, "x1");
    let filled: Vec<_> = filled
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(filled, ["A=db_x1:4001/auth", "B=010", "C={#{%", "D="]);
}

#[test]
fn times_and_durations_are_read_as_typed() {
    for (text, hour, minute) in [
        ("7:00", 7, 0),
        ("'07:05'", 7, 5),
        ("19:30:00", 19, 30),
        ("7am", 7, 0),
        ("7:30 PM", 19, 30),
        ("12am", 0, 0),
    ] {
        let until = config(&format!("limits:\n  until: {text}"))
            .unwrap()
            .limits
            .until;
        assert_eq!(until, Some(time(hour, minute, 0, 0)), "{text}");
    }
    for (text, seconds) in [
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("2d", 172_800),
        ("15 Min", 900),
        ("45", 45),
        ("0", 0),
    ] {
        assert_eq!(
            parse_duration(text).unwrap(),
            Duration::from_secs(seconds),
            "{text}"
        );
    }
    for text in ["", "-5", "-5m", "soon", "1e300", "NaN", "1 month", "9999d"] {
        assert_refused(parse_duration(text), &["90s, 15m"]);
    }
}

#[test]
fn a_mistake_points_at_its_line_and_says_the_fix() {
    for (line, fix) in [
        ("chekc: a", "Did you mean `check`?"),
        ("parallel: 2", "belongs under `limits`"),
        ("limits: { idle: 15 }", "Write 15s, 15m or 15h."),
        ("limits: { idle: 0s }", "Every wait has a limit"),
        ("limits: { parallel: 0 }", "from 1 to"),
        ("limits: { until: 7 }", "07:00"),
        ("limits: { until: '25:00' }", "07:00"),
        ("limits: { spend: '1,000' }", "25 or 7.50"),
        ("limits: { reserve: 0.2 }", "like 20%"),
        ("limits: { reserve: 100% }", "below 100%"),
        ("limits: { reserve: -5% }", "from 0%"),
        ("limits: { reserve: nan% }", "like 20%"),
        ("limits: { free_disk: 500 }", "500MB"),
        (
            "agent: gemini",
            "agents: { gemini: { acp: [gemini, --acp] } }",
        ),
        ("agents: { a: { acp: [] } }", "no command"),
        ("agents: { a: { acp: b, command: c } }", "Keep one"),
        ("network: [10.0.0.0/33]", "is not a host"),
        ("network: false", "write `network: open`"),
        ("readable: [$HOME/.aws]", "no variable or wildcard"),
        ("agent: aider", "Use one of: claude, opencode, codex."),
        ("agents: { claude: ./mine }", "built-in"),
        ("agents: { a: { command: [] } }", "no command"),
        ("agents: { a: b | c }", "sh, -c"),
        ("env: { A: 'x{{ prot }}' }", "{{ port }}"),
        ("env: { A: {{ port }} }", "in quotes"),
        ("env: { a b: c }", "API_KEY"),
        ("copy: ../.env", "outside the repository"),
    ] {
        assert_refused(
            config(&format!("setup: a\n{line}\n")),
            &["config.yaml:2:", fix],
        );
    }
}

#[test]
fn an_acp_agent_is_stored_apart_from_a_command() {
    let config = config("agents: { a: { acp: gemini --acp }, b: [./b, --yes] }").unwrap();
    let stored = serde_json::to_value(&config).unwrap();
    assert_eq!(
        stored["agents"],
        serde_json::json!({ "a": { "acp": ["gemini", "--acp"] }, "b": ["./b", "--yes"] })
    );
    assert_eq!(config, serde_json::from_value(stored).unwrap());
}
