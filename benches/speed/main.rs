//! Times swarm through its command line, beside plain git, worktrunk and workmux, in one run.
//!
//! ```text
//! cargo bench                         every comparison but the last seven
//! cargo bench -- launch status        some of them
//! cargo bench -- wide PATH/TO/REPO    every command, on a clone of that repository
//! cargo bench -- mission [PROJECT…]   a whole mission on cargo, node, python or PATH/TO/CRATE
//! cargo bench -- night [PROJECT…]     the launch of a second mission on the same
//! cargo bench -- files FOLDER         `launch`, on a repository of the files in that folder
//! cargo bench -- growth               the cost of each task, among 100 and among 1,000
//! cargo bench -- fence                a cold build inside the fence, and outside
//! cargo bench -- remote               1,000 tasks on simulated sites, 200 at once
//! ```

#[path = "../../tests/support/mod.rs"]
mod support;

mod building;
mod fixture;
mod growing;
mod landing;
mod launching;
mod remote;
mod running;
mod timing;
mod wide;

const COMPARISONS: [(&str, fn()); 7] = [
    ("launch", launching::launch),
    ("land", landing::land),
    ("status", launching::status),
    ("hook", running::hook),
    ("handover", running::handover),
    ("spec", running::spec),
    ("footprint", running::footprint),
];

fn main() {
    let arguments = std::env::args().skip(1);
    let names: Vec<_> = arguments.filter(|name| !name.starts_with('-')).collect();
    match names.split_first() {
        Some((mode, rest)) if mode == "wide" => return wide::run(rest),
        Some((mode, rest)) if mode == "mission" => return building::mission(rest),
        Some((mode, rest)) if mode == "night" => return building::second_night(rest),
        Some((mode, [])) if mode == "growth" => return growing::run(),
        Some((mode, [])) if mode == "remote" => return remote::run(),
        Some((mode, [])) if mode == "fence" => return building::in_the_fence(),
        Some((mode, [folder])) if mode == "files" => return launching::launch_on_copy(folder),
        _ => {}
    }
    for peer in ["wt", "workmux"]
        .into_iter()
        .filter(|peer| !fixture::is_installed(peer))
    {
        println!("{peer} is not on PATH, so it is left out: cargo install worktrunk workmux");
    }
    for (name, run) in COMPARISONS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}
