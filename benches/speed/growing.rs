//! What each task costs in a small mission and in the largest, side by side and in a chain.
//!
//! The processor time is that of the whole machine, since swarm's processes are not the benchmark's
//! children. So it needs Linux, and a machine that is otherwise idle.

use crate::fixture::*;
use crate::support::*;
use crate::timing::*;

const SIZES: [usize; 2] = [100, 1000];

/// Every task rewrites one file, so the project itself does not grow.
const CHAINED_AGENT: &str = r#"echo "$SWARM_TASK" >README.md && git commit -qam Work && echo "<promise>T${SWARM_TASK#t}_COMPLETE</promise>""#;

pub fn run() {
    println!("| For each task | Processor | Disk |\n|---|--:|--:|");
    for (shape, is_chain) in [("Side by side", false), ("In a chain", true)] {
        let [small, large] = SIZES.map(|tasks| {
            let (milliseconds, kilobytes) = cost(tasks, is_chain);
            println!("| {shape}, {tasks} tasks | {milliseconds:.0} ms | {kilobytes:.0} KB |");
            (milliseconds, kilobytes)
        });
        let (processor, disk) = (large.0 / small.0, large.1 / small.1);
        println!("| Ratio | {processor:.2}× | {disk:.2}× |");
    }
}

fn cost(count: usize, is_chain: bool) -> (f64, f64) {
    let (sb, slugs) = (Sandbox::new(), slugs(count));
    let tasks = slugs
        .iter()
        .enumerate()
        .map(|(place, slug)| match (is_chain, place) {
            (false, _) => task(slug),
            (true, 0) => task(slug).modify("README.md"),
            (true, _) => task(slug).modify("README.md").needs(&slugs[place - 1]),
        });
    let agent = if is_chain { CHAINED_AGENT } else { QUICK_AGENT };
    plan(&sb, "check: 'true'", agent, tasks);
    let before = busy_milliseconds();
    time(swarm(&sb, "launch"));
    time(swarm(&sb, "wait"));
    let busy = busy_milliseconds() - before;
    // The program's own copy is the same for any mission.
    let used = sb.sh("du -sck --exclude=bin . ../repo.worktrees | tail -1 | cut -f1");
    let kilobytes: f64 = used.trim().parse().unwrap();
    (busy / count as f64, kilobytes / count as f64)
}

/// The first three figures are the time of programs, of niced ones and of the kernel, in hundredths
/// of a second.
fn busy_milliseconds() -> f64 {
    let figures = fs_err::read_to_string("/proc/stat").unwrap();
    let busy = figures.split_whitespace().skip(1).take(3);
    busy.map(|it| it.parse::<f64>().unwrap() * 10.0).sum()
}
