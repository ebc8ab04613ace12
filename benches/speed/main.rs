//! Times swarm through its command line, beside plain git, worktrunk and workmux, in one run.
//!
//! ```text
//! cargo bench                         every comparison
//! cargo bench -- launch status        some of them
//! cargo bench -- wide PATH/TO/REPO    every command, on a clone of that repository
//! ```

#[path = "../../tests/support/mod.rs"]
mod support;

mod fixture;
mod landing;
mod launching;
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
    if let [mode, rest @ ..] = names.as_slice()
        && mode == "wide"
    {
        return wide::run(rest);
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
