//! The merge queue on real repositories, with random task graphs, edits and red combinations.

#[path = "../support/mod.rs"]
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use swarm::merge::{Integration, LeftOut, Queue};
use swarm::model::QUEUE;
use swarm::state::{DoneTask, Project};

use support::*;

/// A tree is red if it holds the folders of all the tasks on one line of `bad`.
const CHECK: &str = r#"
note checks
while read -r tasks; do
  ls -d $tasks >/dev/null 2>&1 && exit 1
done <bad
exit 0"#;

#[derive(Debug, Clone, Default)]
struct Work {
    /// Earlier tasks.
    needs: BTreeSet<usize>,
    /// The shared file that it rewrites, so that two with the same one conflict.
    rewrites: Option<usize>,
}

fn slug(task: usize) -> String {
    format!("t{task}")
}

/// A launched mission with a finished branch for each task, and no process running.
struct World {
    sb: Sandbox,
    project: Project,
    candidates: Vec<DoneTask>,
}

impl World {
    fn new(works: &[Work], red: &[BTreeSet<usize>]) -> Self {
        let sb = Sandbox::new();
        sb.hide_programs(&["tmux"]);
        let lines = red.iter().map(|tasks| {
            tasks
                .iter()
                .map(|&task| slug(task) + " ")
                .collect::<String>()
                + "\n"
        });
        sb.commit(&[
            ("bad", &lines.collect::<String>()),
            ("shared0", "\n"),
            ("shared1", "\n"),
        ]);
        sb.commit_check(CHECK);
        sb.plan([task("idle")]);
        sb.agent("idle", &["hold agent"]);
        sb.launch();
        let project = Project::of_launch(&swarm::state::Files::new(&sb.path(".git")))
            .unwrap()
            .unwrap();
        sb.swarm(&["stop"]).ok();

        let mut script = String::new();
        for (task, work) in works.iter().enumerate() {
            let slug = slug(task);
            writeln!(script, "git switch -qc worker/{slug} main").unwrap();
            for need in &work.needs {
                writeln!(script, "git merge -q -X theirs --no-edit worker/t{need}").unwrap();
            }
            writeln!(script, "git branch from/{slug}").unwrap();
            let shared = work
                .rewrites
                .map(|file| format!("shared{file}"))
                .unwrap_or_default();
            writeln!(script, "mkdir {slug}; echo {slug} | tee {slug}/file {shared}; git add -u; git add {slug}; git commit -qm {slug}").unwrap();
        }
        sb.sh(&format!("{script}git switch -q main"));
        let candidate = |(task, work): (usize, &Work)| DoneTask {
            slug: slug(task).parse().unwrap(),
            commit: project
                .repo
                .tip(&format!("worker/t{task}"))
                .unwrap()
                .unwrap(),
            from: project.repo.tip(&format!("from/t{task}")).unwrap().unwrap(),
            is_inspected: true,
            subject: None,
            pass: 1,
            needs: work
                .needs
                .iter()
                .map(|&need| slug(need).parse().unwrap())
                .collect(),
        };
        let candidates = works.iter().enumerate().map(candidate).collect();
        Self {
            sb,
            project,
            candidates,
        }
    }

    /// Lands the first `count` tasks. Returns that, and how many runs of the check it took.
    fn land(&self, count: usize) -> (Integration, usize) {
        let before = self.sb.noted("checks").len();
        let resources = self.project.resources(QUEUE, |_| {}).unwrap();
        let landing = async {
            Queue::open(&self.project, &resources)?
                .land(&self.candidates[..count], None)
                .await
        };
        let landed = swarm::process::block_on(landing).unwrap();
        (landed, self.sb.noted("checks").len() - before)
    }

    fn tasks_in(&self, revision: &str) -> BTreeSet<usize> {
        let files = self.sb.files(revision);
        files
            .iter()
            .filter_map(|file| file.strip_prefix('t')?.strip_suffix("/file")?.parse().ok())
            .collect()
    }
}

fn works() -> impl Strategy<Value = Vec<Work>> {
    let work = (
        vec(0..12usize, 0..3),
        proptest::option::weighted(0.3, 0..2usize),
    );
    vec(work, 2..9).prop_map(|works| {
        let earlier = |(task, (needs, rewrites)): (usize, (Vec<usize>, _))| Work {
            needs: needs.into_iter().filter(|&need| need < task).collect(),
            rewrites,
        };
        works.into_iter().enumerate().map(earlier).collect()
    })
}

proptest! {
    #![proptest_config(Config { cases: 10, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn the_base_moves_only_to_green_trees_and_no_commit_is_lost(
        works in works(),
        red in vec(proptest::collection::btree_set(0..7usize, 1..3), 0..4),
        first_batch in 1..8usize,
    ) {
        let world = World::new(&works, &red);
        let sb = &world.sb;
        let mut merges = BTreeMap::new();
        for count in [first_batch.min(works.len()), works.len()] {
            // The user works on meanwhile.
            let users = sb.commit(&[(&format!("user{}", sb.rev("main")), "")]);
            let (landed, _) = world.land(count);
            let on_main = world.tasks_in("main");
            prop_assert!(sb.is_ancestor(&users, "main"));
            prop_assert_eq!(sb.git(&["status", "--porcelain", "--untracked-files=no"]), "");
            for step in &landed.chain.steps {
                prop_assert!(merges.insert(step.slug.clone(), step.made.clone()).is_none(), "merged twice");
                prop_assert!(!sb.is_ancestor(step.commit.as_str(), "main"));
            }
            for (task, candidate) in world.candidates.iter().enumerate().take(count) {
                prop_assert_eq!(sb.rev(&format!("worker/{}", candidate.slug)), candidate.commit.as_str());
                prop_assert_eq!(on_main.contains(&task), merges.contains_key(&candidate.slug));
                let is_at_fault = match landed.left_out.get(&candidate.slug) {
                    None | Some(LeftOut::AlreadyMerged) => {
                        prop_assert!(on_main.contains(&task) && works[task].needs.is_subset(&on_main));
                        continue;
                    }
                    Some(LeftOut::HeldBy(need)) => candidate.needs.contains(need) && !merges.contains_key(need),
                    Some(LeftOut::Clashed(why)) if why.starts_with("conflicts") => why.contains("shared"),
                    Some(LeftOut::Clashed(_)) => red.iter().any(|tasks| {
                        tasks.contains(&task) && tasks.iter().all(|other| *other == task || on_main.contains(other))
                    }),
                };
                prop_assert!(is_at_fault, "t{} is left out for nothing: {:?}", task, landed.left_out);
            }
        }
        for position in sb.git(&["reflog", "--format=%H", "main"]).lines() {
            let tasks = world.tasks_in(position);
            prop_assert!(!red.iter().any(|bad| bad.is_subset(&tasks)), "main was red with {:?}", tasks);
        }
        prop_assert_eq!(sb.git(&["rev-list", "--merges", "main"]), "");
        prop_assert!(!sb.try_sh("git grep '^<<<<<<<' main").succeeded());
    }
}

#[test]
fn sixteen_green_tasks_cost_one_check() {
    let world = World::new(&vec![Work::default(); 16], &[]);
    world.sb.commit(&[("moved", "")]);
    let (landed, checks) = world.land(16);
    assert_eq!((landed.chain.steps.len(), checks), (16, 1));
}

#[test]
fn one_bad_task_among_sixteen_costs_at_most_ten_checks_wherever_it_is() {
    for bad in [0, 5, 10, 15] {
        let world = World::new(&vec![Work::default(); 16], &[[bad].into()]);
        world.sb.commit(&[("moved", "")]);
        let (landed, checks) = world.land(16);
        assert_eq!(
            landed
                .left_out
                .keys()
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
            [slug(bad)]
        );
        assert_eq!(landed.chain.steps.len(), 15);
        assert!(checks <= 10, "{checks} checks for t{bad}");
    }
}
