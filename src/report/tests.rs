//! Tests of the coverage of the report's confidence intervals, on simulated runs.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::record::{Record, Run};

const MODE_GAINS: [f64; 4] = [0.05, 0.2, 0.1, 0.0];

/// Simulates an adaptive greedy policy on tasks that become easier while the holdout rate changes, so that
/// unweighted means are biased. Returns the report and the true lift.
fn simulate_runs(seed: u64, run_count: usize, floor: f64, holdout: f64) -> (ReportResponse, f64) {
    let (mut rng, mut builder) = (StdRng::seed_from_u64(seed), ReportBuilder::default());
    let (mut mode_counts, mut lift) = ([(1.0, 2.0); 4], 0.0);
    let template_run: Run = serde_json::from_value(serde_json::json!({
        "id": "r", "project": "p", "at": "2026-01-01T00:00:00Z", "task": "t", "mode": "none",
        "chosen": "selector", "probabilities": {}, "shown": [], "usage": {"calls": 1},
    }))
    .unwrap();
    for i in 0..run_count {
        let is_second_half = i >= run_count / 2;
        let (base_success_rate, holdout) = if is_second_half { (0.6, holdout / 2.0) } else { (0.2, holdout) };
        let best_mode = (0..4)
            .max_by(|&a, &b| {
                f64::total_cmp(&(mode_counts[a].0 / mode_counts[a].1), &(mode_counts[b].0 / mode_counts[b].1))
            })
            .unwrap();
        let probabilities: [f64; 4] =
            std::array::from_fn(|m| if m == best_mode { 1.0 - 3.0 * floor } else { floor });
        let sampled_mode = if rng.random_bool(4.0 * floor) { rng.random_range(0..4) } else { best_mode };
        lift +=
            probabilities.iter().zip(MODE_GAINS).map(|(probability, gain)| probability * gain).sum::<f64>()
                / run_count as f64;
        let is_held_out = rng.random_bool(holdout);
        let succeeded =
            rng.random_bool(base_success_rate + if is_held_out { 0.0 } else { MODE_GAINS[sampled_mode] });
        let mut run = Run { holdout, chosen: ModeSource::Holdout, ..template_run.clone() };
        if !is_held_out {
            mode_counts[sampled_mode] = (
                mode_counts[sampled_mode].0 + f64::from(u8::from(succeeded)),
                mode_counts[sampled_mode].1 + 1.0,
            );
            (run.mode, run.chosen) = (Mode::ALL[sampled_mode], ModeSource::Selector);
            run.probabilities = Mode::ALL.into_iter().zip(probabilities).collect();
        }
        let record = Record { outcome: Status::from(succeeded).into(), ..Record::default() };
        builder.add_entry(&EntryMetadata::from_run_and_record(Some(&run), Some(&record)).unwrap());
    }
    (builder.build_report(), lift)
}

fn interval_contains(result: &EstimateResult, true_value: f64) -> Option<bool> {
    let EstimateResult::Estimated(IntervalEstimate { low, high, .. }) = result else { return None };
    Some((*low..=*high).contains(&true_value))
}

fn assert_coverage(hits: &[bool], min_count: usize, max_coverage: f64) {
    let coverage = hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64;
    assert!(
        hits.len() >= min_count && (0.93..=max_coverage).contains(&coverage),
        "{coverage} of {}",
        hits.len()
    );
}

#[test]
fn lift_interval_has_nominal_coverage() {
    let reports = (0..500).map(|seed| simulate_runs(seed, 600, 0.05, 0.2));
    assert_coverage(
        &reports.filter_map(|(report, lift)| interval_contains(&report.lift, lift)).collect::<Vec<_>>(),
        490,
        0.98,
    );
}

#[test]
fn fixed_mode_intervals_have_nominal_coverage() {
    // With very uneven probabilities, most estimates are unavailable and the rest are conservative.
    for (floor, min_count, max_coverage) in [(0.08, 1100, 0.99), (0.002, 100, 1.0)] {
        let reports: Vec<_> = (0..300).map(|seed| simulate_runs(seed, 800, floor, 0.0).0).collect();
        let hits = reports.iter().flat_map(|report| {
            report
                .fixed_modes
                .values()
                .zip(MODE_GAINS)
                .filter_map(|(result, gain)| interval_contains(result, 0.4 + gain))
        });
        assert_coverage(&hits.collect::<Vec<_>>(), min_count, max_coverage);
    }
}

#[test]
fn report_with_insufficient_data_gives_reason_instead_of_estimate() {
    let get_reason = |result: &EstimateResult| match result {
        EstimateResult::Unavailable { refused: reason } => reason.clone(),
        EstimateResult::Estimated(estimate) => panic!("{estimate:?}"),
    };
    assert!(get_reason(&simulate_runs(0, 100, 0.1, 0.1).0.lift).contains("too little data"));
    let (report, _) = simulate_runs(0, 100, 0.1, 0.0);
    assert!(get_reason(&report.lift).contains("selector.holdout"));
    assert!(get_reason(&report.fixed_modes[&Mode::Corrective]).contains("selector.floor"));
    assert_eq!((report.total.judged, report.total.calls), (100, 100));
}
