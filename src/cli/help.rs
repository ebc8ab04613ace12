//! Lists the commands by job in `swarm --help`. clap itself has only one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &str); 6] = [
    ("In the evening", "init plan spec launch run"),
    (
        "In the morning",
        "status report diff try test merge drop commit clean undo",
    ),
    ("While it runs", "watch logs send attach wait stop missions"),
    (
        "Single jobs for a cheaper model",
        "delegate review jobs models transfer",
    ),
    ("Setting up", "demo doctor install schema completions man"),
    ("For agents", "claim"),
];

pub fn with_groups(command: Command) -> Command {
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = write!(template, "\n{header}{title}:{header:#}\n");
        for name in names.split(' ') {
            let about = command.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(template, "  {literal}{name:<12}{literal:#} {about}");
        }
    }
    let _ = write!(
        template,
        "\n{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let command = crate::cli::Cli::command();
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown = Vec::from_iter(shown.map(Command::get_name));
        let mut listed = Vec::from_iter(GROUPS.iter().flat_map(|it| it.1.split(' ')));
        shown.sort();
        listed.sort();
        assert_eq!(listed, shown);
    }
}
