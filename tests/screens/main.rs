//! What a person sees and can do while a swarm runs, through real terminals.

#[path = "../support/mod.rs"]
mod support;

mod attach;
mod dashboard;
mod generated_output;
mod logs_and_diff;
mod panes;
mod reference;
mod report;
mod sample_missions;
mod sending;
mod status_of_failures;

/// Compares with a snapshot, without what differs from run to run.
#[track_caller]
fn assert_screen(name: &str, screen: &str) {
    let filters = vec![
        (r"\b[0-9a-f]{7,40}\b", "[commit]"),
        (r"\d\d:\d\d:\d\d", "[clock]"),
        (r" +(\d+m)?[\d.]+[sm]\b +", " [time] "),
    ];
    insta::with_settings!({ filters => filters, omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, screen);
    });
}
