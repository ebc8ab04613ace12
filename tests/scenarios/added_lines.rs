//! Lines that several tasks add at one place in a `shared` file cost no turn.

use crate::queue::with_each_git;
use crate::support::*;

const ADD: &str = "echo $SWARM_TASK >>NEWS; finish";

fn share_news(sb: &Sandbox) {
    sb.commit(&[("NEWS", "news\n")]);
    sb.checked_config("shared: [NEWS, '*.lock', '*.json', opaque]");
}

#[test]
fn they_are_kept_in_staging_under_a_dependant_and_on_a_base_that_moved() {
    with_each_git(|sb| {
        share_news(&sb);
        sb.plan([task("a"), task("b"), task("c").needs("a").needs("b")]);
        sb.agent("a", &[ADD]);
        sb.agent("b", &[&format!("hold b; {ADD}")]);
        sb.agent(
            "c",
            &[&format!("note saw $(xargs <NEWS | tr -d ' '); {ADD}")],
        );
        sb.stage_a_before_b();
        sb.wait().ok();
        assert_eq!(sb.noted("saw"), ["newsab"]);
        sb.swarm(&["logs", "--queue"])
            .ok()
            .says("b (combined in NEWS)");
        sb.swarm(&["report"])
            .ok()
            .says("b were combined with others' in NEWS");

        sb.commit(&[("NEWS", "news\nmine\n")]);
        let preview = sb.swarm(&["merge", "--dry-run", "--json"]).ok().json();
        assert_eq!(preview["order"], serde_json::json!(["a", "b", "c"]));
        sb.merge();
        assert_eq!(sb.read("NEWS"), "news\nmine\na\nb\nc\n");
        assert_eq!(["a", "b", "c"].map(|slug| sb.runs(slug)), [1; 3]);
    });
}

#[test]
fn they_stay_each_tasks_own_when_a_worker_or_the_user_takes_the_staged_work() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    share_news(&sb);
    let take = "git merge --no-edit -X theirs $(cat $NOTES/staged); put a/more; finish";
    sb.agent("a", &[ADD, take]);
    sb.agent("b", &[&format!("hold b; {ADD}")]);
    sb.stage_a_before_b();
    sb.wait().ok();
    sb.write(sb.notes().join("staged"), sb.rev("swarm/staging"));
    sb.swarm(&["send", "a", "More"]).ok();
    sb.wait().ok();
    sb.sh("git merge -q --squash swarm/staging; git commit -qm Mine");
    assert_eq!(sb.read("NEWS"), "news\na\nb\n");
    assert_eq!((sb.runs("a"), sb.runs("b")), (2, 1));

    let mine = sb.rev("main");
    sb.merge();
    sb.assert_all_merged();
    assert_eq!(sb.rev("main"), mine);
}

#[test]
fn the_worker_gets_what_cannot_be_kept_and_hears_of_what_was() {
    let sb = Sandbox::with_tasks(&["a", "b"]);
    share_news(&sb);
    sb.commit(&[(".gitattributes", "opaque -merge\n")]);
    sb.commit_check("test $(wc -l <NEWS) -lt 3");
    let others = "opaque x.lock x.json";
    let first = format!("echo \\\"$SWARM_TASK\\\" | tee {others}; {ADD}");
    sb.agent("a", &[&first]);
    let second = format!("git rm {others}; finish");
    sb.agent("b", &[&format!("hold b; {first}"), &second, "give_up No"]);
    sb.stage_a_before_b();
    sb.wait().exits(1);
    assert_has(&sb.prompt("b", 2), "conflicts in opaque, x.json, x.lock");
    assert_has(&sb.prompt("b", 3), "NEWS was settled by keeping both");
    assert_eq!(sb.show("swarm/staging", "NEWS"), "news\na");
}
