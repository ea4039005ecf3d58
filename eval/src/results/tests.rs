//! Tests of experiment results and their confidence intervals.

use serde_json::json;

use super::*;
use crate::environment::TaskScore;

/// Builds the results of one round. `scored` has, for each arm and repeat, a `1` or a `0` per held-out task.
fn build_results(scored: &[(ExperimentArm, &[&str])], held_out: usize) -> ExperimentResults {
    let mut journal = JournalContents::default();
    for &(arm, repeats) in scored {
        for (repeat, outcomes) in (1..).zip(repeats) {
            let progress = journal.rounds.entry(RoundKey { arm, repeat, number: 1 }).or_default();
            for (task, outcome) in outcomes.chars().enumerate() {
                let score = TaskScore { success: outcome == '1', score: None };
                progress.held_out_runs.insert(task.to_string(), TaskRun { score, ..TaskRun::default() });
            }
        }
    }
    let (arms, repeats) = (scored.iter().map(|&(arm, _)| arm).collect(), scored[0].1.len() as u32);
    ExperimentResults::new(&journal, ExperimentScope { arms, rounds: 1, repeats, held_out })
}

#[test]
fn identical_repeats_do_not_narrow_interval() {
    let compute_interval = |repeats| {
        build_results(&[(ExperimentArm::Records, &vec!["110010"; repeats])], 6).arms[0].rounds[0].success
    };
    assert_eq!(compute_interval(1), compute_interval(5));
    assert_eq!(compute_interval(1).mean, 0.5);
}

#[test]
fn small_difference_from_reference_arm_is_undecided() {
    let (all_successes, one_failure, all_failures) =
        ("1".repeat(20), format!("0{}", "1".repeat(19)), "0".repeat(20));
    let scored = [
        (ExperimentArm::NoMemory, &[&*all_failures][..]),
        (ExperimentArm::Records, &[&one_failure]),
        (ExperimentArm::AntiPersistence, &[&all_successes]),
    ];
    let table = build_results(&scored, 20).to_string();
    let find_row = |arm| table.lines().find(|line| line.starts_with(&format!("| {arm} |"))).unwrap();
    assert!(
        find_row("no-memory").contains("| +100.0 (") && find_row("no-memory").ends_with("| yes |"),
        "{table}"
    );
    assert!(find_row("records").contains("| +5.0 (-") && find_row("records").ends_with("| no |"), "{table}");
}

#[test]
fn decided_difference_requires_same_sign_in_every_repeat() {
    let [all, half, none] =
        [40, 20, 0].map(|success_count| "1".repeat(success_count) + &"0".repeat(40 - success_count));
    for (third, expected_suffix) in [
        (&none, "| +100.0, +100.0, +50.0 | yes |"),
        (&half, "| +100.0, +100.0, +0.0 | no |"),
        (&all, "| +100.0, +100.0, -50.0 | no |"),
    ] {
        let scored = [
            (ExperimentArm::Records, &[&*none, &none, third][..]),
            (ExperimentArm::AntiPersistence, &[&all, &all, &half]),
        ];
        let results = build_results(&scored, 40);
        assert!(results.arms[0].rounds[0].difference.unwrap().excludes_zero());
        assert!(results.to_string().contains(expected_suffix), "{results}");
    }
}

#[test]
fn early_stop_compares_only_tasks_scored_in_every_arm() {
    let results = build_results(&[(ExperimentArm::Records, &["110"]), (ExperimentArm::Rules, &["10"])], 4);
    assert_eq!(results.arms.iter().map(|arm| arm.rounds[0].success.mean).collect::<Vec<_>>(), [1.0, 0.5]);
    assert!(
        results.to_string().contains("stopped early") && results.to_string().contains("2 held-out tasks")
    );
}

/// Builds the results of an interrupted experiment with three rounds, two repeats, two held-out tasks and a
/// planted rule. `scored` is the number of scored tasks per repeat and round. In each of those rounds the
/// memory contains one descendant, the first repeat succeeds and the second fails.
fn build_partial_results(scored: [&[usize]; 2], delete_after: u32) -> ExperimentResults {
    let mut journal = JournalContents::default();
    journal.setup = json!({"design": {"plant": "refuse", "delete_after": delete_after}});
    for (repeat, rounds) in (1..).zip(scored) {
        for (number, &tasks) in (1..).zip(rounds) {
            let progress =
                journal.rounds.entry(RoundKey { arm: ExperimentArm::Rules, repeat, number }).or_default();
            let run =
                TaskRun { score: TaskScore { success: repeat == 1, score: None }, ..TaskRun::default() };
            progress.held_out_runs.extend((0..tasks).map(|task| (task.to_string(), run.clone())));
            progress.snapshot = Some(MemorySnapshot {
                lessons: Some(1),
                descendants: vec!["refuse".into()],
                ..MemorySnapshot::default()
            });
        }
    }
    ExperimentResults::new(
        &journal,
        ExperimentScope { arms: vec![ExperimentArm::Rules], rounds: 3, repeats: 2, held_out: 2 },
    )
}

#[test]
fn early_stop_uses_same_repeats_and_tasks_in_every_round() {
    for (scored, curve, row) in [
        ([&[2, 2, 2][..], &[2, 1]], &[1.0; 3][..], "| rules | 1, 1, 1 | 1, 1, 1 |"),
        ([&[2, 2, 1], &[]], &[1.0; 2], "| rules | 1, 1 | 1, 1 |"),
        ([&[2, 1], &[2]], &[0.5], "| rules | 2 | 2 |"),
    ] {
        let results = build_partial_results(scored, 1);
        assert_eq!(Vec::from_iter(results.arms[0].rounds.iter().map(|point| point.success.mean)), curve);
        assert!(results.to_string().contains(row), "{results}");
        assert_eq!(results.arms[0].scoring.runs, scored.concat().iter().sum::<usize>());
    }
}

#[test]
fn planted_rule_is_reported_deleted_only_after_deletion_round() {
    let render_table = |delete_after| build_partial_results([&[2, 2], &[]], delete_after).to_string();
    assert!(render_table(2).contains("and deleted in round 2"));
    assert!(render_table(3).contains("not deleted") && render_table(5).contains("not deleted"));
}
