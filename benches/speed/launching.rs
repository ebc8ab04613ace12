//! Starting eight agents, and asking what they are doing.

use std::cell::RefCell;
use std::time::Duration;

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

const WORKERS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Swarm,
    Git,
    Worktrunk,
    Workmux,
}

impl Tool {
    fn installed() -> impl Iterator<Item = (&'static str, Tool)> {
        let all = [
            ("swarm", Tool::Swarm),
            ("git loop", Tool::Git),
            ("worktrunk", Tool::Worktrunk),
            ("workmux", Tool::Workmux),
        ];
        all.into_iter().filter(|(_, tool)| match tool {
            Tool::Worktrunk => is_installed("wt"),
            Tool::Workmux => is_installed("workmux"),
            _ => true,
        })
    }

    /// Until every agent runs, each in a worktree and a tmux pane of its own. The other tools get
    /// a tmux server that is running already.
    fn launch(self, sb: &Sandbox) -> Duration {
        sb.write_script(sb.bin().join("agent"), IDLE_AGENT);
        let each = |line: &str| {
            shell(
                sb,
                &format!("for t in {}; do {line}; done", slugs(WORKERS).join(" ")),
            )
        };
        if self != Tool::Swarm {
            sb.tmux(&["new-session", "-d", "-s", "bench"]).ok();
            let server = sb.tmux(&["display", "-p", "#{socket_path},#{pid},0"]);
            sb.set_env("TMUX", server.stdout.trim());
        }
        let command = match self {
            Tool::Swarm => {
                plan(
                    sb,
                    "",
                    IDLE_AGENT,
                    slugs(WORKERS).iter().map(|slug| task(slug)),
                );
                swarm(sb, "launch")
            }
            Tool::Git => each(
                "git worktree add -q -b $t ../repo.$t; tmux new-window -d -c $PWD/../repo.$t agent",
            ),
            Tool::Worktrunk => {
                each("wt switch --create $t; tmux new-window -d -c $PWD/../repo.$t agent")
            }
            Tool::Workmux => {
                sb.write(
                    sb.home().join(".config/workmux/config.yaml"),
                    format!(
                        "nerdfont: false\npanes:\n  - command: {}\n",
                        sb.bin().join("agent").display()
                    ),
                );
                each("workmux add --background $t")
            }
        };
        stopwatch(|| {
            time(command);
            spin_until(|| agents_up(sb) == WORKERS);
        })
    }
}

pub fn launch() {
    launch_on(&repository(FILES, BYTES_A_FILE));
}

/// On a repository that holds the files in `folder`.
pub fn launch_on_copy(folder: &str) {
    let sb = Sandbox::new();
    sb.command("cp").args(["-R", folder, "src"]).run().ok();
    sb.sh("git add -A && git -c gc.auto=0 commit -qm Files && git gc -q");
    launch_on(&sb);
}

fn launch_on(source: &Sandbox) {
    let files = source.files("HEAD").len();
    let first_statuses = RefCell::new([Vec::new(), Vec::new()]);
    let mut contenders: Vec<Contender> = Vec::new();
    for (name, tool) in Tool::installed() {
        let first_statuses = &first_statuses;
        contenders.push((
            name,
            Box::new(move || {
                let sb = clone_of(&source.dir);
                let took = tool.launch(&sb);
                if let Some(worktree) = ["../repo.worktrees/t8", "../repo.t8"].get(tool as usize) {
                    first_statuses.borrow_mut()[tool as usize]
                        .push(time(sb.at(worktree).command("git").arg("status")));
                }
                took
            }),
        ));
    }
    let at_once = |line: &'static str| -> Box<dyn FnMut() -> Duration> {
        let source = source.dir.clone();
        Box::new(move || {
            time(shell(
                &clone_of(&source),
                &format!(
                    "for t in $(seq {WORKERS}); do {line} & all+=($!); done
                    for one in ${{all[@]}}; do wait $one; done"
                ),
            ))
        })
    };
    contenders.push((
        "floor: 8 git checkouts at once",
        at_once("git checkout-index --all --prefix=../$t/"),
    ));
    contenders.push(("floor: 8 plain copies at once", at_once("cp -r src ../$t")));
    compare(
        &format!("launch until {WORKERS} agents run, {files} files"),
        7,
        contenders,
    );

    let [ours, gits] = first_statuses.into_inner().map(median);
    compare(
        "a worker's first git status",
        1,
        vec![
            ("swarm", Box::new(|| ours)),
            ("git worktree add", Box::new(|| gits)),
        ],
    );
}

pub fn status() {
    let (usual, large) = (repository(FILES, BYTES_A_FILE), repository(FILES * 25, 200));
    let running = |tool: Tool,
                   source: &Sandbox,
                   command: &'static [&'static str]|
     -> Box<dyn FnMut() -> Duration> {
        let sb = clone_of(&source.dir);
        tool.launch(&sb);
        Box::new(move || time(sb.command(command[0]).args(&command[1..])))
    };
    let mut contenders = vec![
        ("swarm", running(Tool::Swarm, &usual, &[SWARM, "status"])),
        (
            "swarm, 25 times the files",
            running(Tool::Swarm, &large, &[SWARM, "status"]),
        ),
    ];
    for (name, tool) in Tool::installed() {
        match tool {
            Tool::Worktrunk => contenders.push((name, running(tool, &usual, &["wt", "list"]))),
            Tool::Workmux => contenders.push((name, running(tool, &usual, &["workmux", "list"]))),
            _ => {}
        }
    }
    usual.sh("sync");
    compare(&format!("status of {WORKERS} workers"), 41, contenders);
}
