//! Times a job in the warm server beside a cold `opencode run`, against a scripted model.
//!
//! ```text
//! cargo bench --bench delegation
//! ```

#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../speed/timing.rs"]
#[expect(dead_code, reason = "the other benchmark uses the rest")]
mod timing;

use support::{Cli, Model, SWARM, Sandbox, Step};

const ROUNDS: usize = 9;

fn main() {
    let (sb, model) = (Sandbox::new(), Model::start());
    sb.use_cli(Cli::OpenCode, &model);
    model.on("", [Step::say("Fine.").forever()]);
    let time = |program: &str, args: &[&str]| {
        let asked = model.requests().len();
        let took = timing::time(sb.command(program).args(args));
        assert_eq!(model.requests().len(), asked + 1, "{program}");
        took
    };
    let warm = || time(SWARM, &["delegate", "Hello"]);
    let cold = || time("opencode", &["run", "--pure", "--title=t", "Hello"]);
    println!("The first job, which starts the server: {:.2?}", warm());
    let contenders: Vec<timing::Contender> = vec![
        ("swarm delegate, warm", Box::new(warm)),
        ("opencode run", Box::new(cold)),
    ];
    timing::compare("One job", ROUNDS, contenders);
}
