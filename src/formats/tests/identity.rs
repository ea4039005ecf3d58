//! Tests of the ids that imported episodes are assigned.

use std::collections::HashSet;

use super::{ImportResult, create_directory, read_fixture};

fn import_ids(text: &str) -> Vec<String> {
    ImportResult::from_bytes("a", text, &[]).ids()
}

fn count_distinct(ids: impl IntoIterator<Item = String>) -> usize {
    ids.into_iter().collect::<HashSet<_>>().len()
}

fn build_failure_log(tasks: &[&str]) -> String {
    let episode = |(number, task)| {
        format!(
            "Environment #{number}:\nHere is the task:\nYour task is to: {task}\n> wait\nOK\nSTATUS: FAIL\n"
        )
    };
    tasks.iter().enumerate().map(episode).collect()
}

#[test]
fn ids_match_pinned_values() {
    assert_eq!(import_ids(r#"{"task": "Kettle leaks"}"#), ["i-05e87dca1c93a4fefecc"]);
    assert_eq!(import_ids(&read_fixture("tickets.csv"))[0], "i-20ef36cc0bc2d888fa03");
    assert_eq!(import_ids(&read_fixture("reflexion.log"))[0], "i-02c3be92b0064861bcfa");
}

#[test]
fn renamed_or_appended_file_keeps_ids() {
    for name in ["reflexion.log", "react-webshop.log", "hotpotqa.txt", "sharegpt.jsonl", "adapt.json"] {
        let once = ImportResult::from_bytes(name, read_fixture(name), &[]).ids();
        let twice = import_ids(&read_fixture(name).repeat(2));
        assert_eq!(twice[..once.len()], once, "{name}");
        assert_eq!(count_distinct(twice), once.len() * 2, "{name}");
    }
}

#[test]
fn incomplete_episode_is_rejected_without_changing_earlier_ids() {
    let log = read_fixture("react-webshop.log");
    let partial_import =
        ImportResult::from_bytes("a", &log[..log.find("Observation: Invalid").unwrap()], &[]);
    partial_import.assert_rejected(&["26: this episode is incomplete"]);
    assert_eq!(partial_import.ids(), import_ids(&log)[..1]);
}

#[test]
fn claude_code_request_with_more_steps_keeps_id() {
    let log = read_fixture("claude-code.jsonl");
    assert_eq!(import_ids(&log.split_inclusive('\n').take(7).collect::<String>()), import_ids(&log)[..1]);
}

#[test]
fn later_trials_with_same_prefix_get_distinct_ids() {
    let trial = |tasks| format!("Environment #9: Success\n{}ACCURACY: 0.5\n", build_failure_log(tasks));
    let (one, other) = (trial(&["dig", "sow", "reap"]), trial(&["dig", "sow", "weed"]));
    let separate_ids = [import_ids(&one), import_ids(&other)].concat();
    assert_eq!(import_ids(&(one + &other)), separate_ids);
    assert_eq!(count_distinct(separate_ids), 6);
}

#[test]
fn first_trial_with_more_episodes_keeps_ids() {
    assert_eq!(
        import_ids(&build_failure_log(&["dig"])),
        import_ids(&build_failure_log(&["dig", "sow"]))[..1]
    );
}

#[test]
fn identical_logs_get_distinct_ids_only_in_numbered_series() {
    let log = build_failure_log(&["dig"]);
    let directory =
        create_directory(&["trial_1.log", "trial_2.log", "backup.log"].map(|name| (name, log.as_bytes())));
    assert_eq!(count_distinct(ImportResult::from_paths(&[directory.path().into()], &[]).ids()), 2);
    let paths = ["trial_1.log", "trial_2.log", "trial_2.log"].map(|name| directory.path().join(name));
    assert_eq!(count_distinct(ImportResult::from_paths(&paths, &[]).ids()), 2);
}

#[test]
fn same_line_in_different_log_gets_distinct_id() {
    let log = |first: &str| import_ids(&format!("{{\"task\": \"{first}\"}}\n{{\"task\": \"same\"}}\n"));
    assert_eq!(count_distinct([log("one"), log("other")].concat()), 4);
}

#[test]
fn sorted_or_extended_table_keeps_ids() {
    let before = import_ids("task,reply\ndig,no\nsow,yes\ndig,no\n");
    let after = import_ids("reply;task;clerk\nyes;reap;x\nyes;sow;x\nno;dig;x\nno;dig;x\n");
    assert_eq!(count_distinct(before.clone()), 3);
    assert_eq!(count_distinct([before, after].concat()), 4);
}

#[test]
fn ticket_id_depends_on_number_and_task_not_status() {
    let open = import_ids("id,task,status\n1,dig,open\n");
    assert_eq!(open, import_ids("id,task,status\n1,dig,solved\n"));
    assert_ne!(open, import_ids("id,task,status\n1,sow,open\n"));
}

#[test]
fn ticket_without_seconds_keeps_id() {
    assert_eq!(
        import_ids("id,task,date\n7,dig,2026-03-14 10:00:37\n"),
        import_ids("id,task,date\n7,dig,3/14/2026 10:00\n")
    );
}

#[test]
fn date_order_does_not_change_id() {
    let ids =
        |order| ImportResult::from_bytes("a", "task,date\ndig,01/02/2026\n", &["--date-order", order]).ids();
    assert_eq!(ids("dmy"), ids("mdy"));
}

#[test]
fn closing_ticket_or_mapping_tag_keeps_id() {
    let ticket = |row| {
        ImportResult::from_bytes("a.csv", format!("id,subject,resolution,status,closed at\n{row}\n"), &[])
            .ids()
    };
    assert_eq!(ticket("1,Kettle leaks,,open,"), ticket("1,Kettle leaks,exchange,solved,2026-01-05"));
    let row = |flags| ImportResult::from_bytes("a.csv", "task,team\nKettle leaks,north\n", flags).ids();
    assert_eq!(row(&[]), row(&["--map", "tag.team=team"]));
}

#[test]
fn dated_chat_has_same_id_across_files() {
    let chat =
        |day| format!(r#"{{"timestamp":"2026-01-0{day}","messages":[{{"role":"user","content":"Hi"}}]}}"#);
    let ids = |days: [u8; 2]| ImportResult::from_bytes("a.jsonl", days.map(chat).join("\n"), &[]).ids();
    assert_eq!(ids([1, 2])[1], ids([2, 3])[0]);
}
