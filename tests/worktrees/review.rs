//! Only a reviewer's last word approves a task.

use crate::support::*;

#[test]
fn an_approval_that_the_reply_goes_on_after_is_asked_for_again() {
    let approve = r#"echo '{"verdict":"approve","summary":"Fine.","findings":[],"next_steps":[]}'"#;
    let doubt = format!("{approve}; echo On second thought, it loses data. Do not merge.");
    for (second, is_approved) in [(approve, true), (&doubt, false)] {
        let sb = Sandbox::new();
        sb.config("reviewer: { agent: scripted }");
        sb.plan([task("a")]);
        sb.agent("_reviewer", &[&doubt, second]);
        sb.run_to_end();
        assert_has(&sb.prompt("_reviewer", 2), "goes on after its approval");
        assert_eq!(sb.task("a").warnings.is_empty(), is_approved);
    }
}
