//! Simulated projects for measuring mode selection: real task text, with a known success probability for each
//! task and mode.

use std::{array::from_fn, collections::BTreeMap, f64::consts::PI, ops::Range};

use afresh::record::Mode;
use rand::{
    RngExt,
    distr::Distribution,
    seq::{IndexedRandom, SliceRandom},
};
use statrs::distribution::Normal;

use crate::{
    datasets::{LabelledTask, list_kinds},
    random::SeededRng,
};

pub(super) const TASK_COUNT: usize = 2000;
const MODE_COUNT: usize = Mode::ALL.len();
/// One task family per mode, so that each family can have a different best mode.
pub(super) const FAMILY_COUNT: usize = MODE_COUNT;
const KINDS_PER_FAMILY: usize = 6;

/// The amount that each mode adds to the success probability.
type ModeEffects = [f64; MODE_COUNT];
/// The mode effects of each kind of task in each family.
type EffectTable = [[ModeEffects; KINDS_PER_FAMILY]; FAMILY_COUNT];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum SelectorScenario {
    OneBest,
    ByFamily,
    Shifting,
    HarmfulHints,
    SmallGaps,
    Graded,
    Drifting,
    NeglectedMode,
    LateOutcomes,
    HighBaseRate,
}

/// The scenarios in which one mode is best for a family by a fixed gap.
pub(super) const FIXED_GAP_SCENARIOS: [(SelectorScenario, &str); 5] = [
    (SelectorScenario::OneBest, "one mode is best"),
    (SelectorScenario::ByFamily, "best differs by family"),
    (SelectorScenario::Shifting, "best shifts midway"),
    (SelectorScenario::HarmfulHints, "hints hurt"),
    (SelectorScenario::SmallGaps, "small gaps"),
];

/// The scenarios whose effects are normally distributed.
pub(super) const GRADED_SCENARIOS: [(SelectorScenario, &str); 5] = [
    (SelectorScenario::Graded, "constant effects"),
    (SelectorScenario::Drifting, "gradual drift"),
    (SelectorScenario::NeglectedMode, "worst mode improves"),
    (SelectorScenario::LateOutcomes, "late or no outcomes"),
    (SelectorScenario::HighBaseRate, "high base rate"),
];

/// A task and its success probability in each mode.
pub(super) struct SimulatedTask<'a> {
    pub case: &'a LabelledTask,
    pub success_probabilities: [f64; MODE_COUNT],
    /// The task succeeds if its success probability exceeds this uniform sample, which is the same for every
    /// system.
    pub threshold: f64,
    /// The number of tasks that begin before the outcome is reported, or `None` if it never is.
    pub outcome_delay: Option<usize>,
}

/// Returns the effects of a family and kind, given the fraction of the tasks that have begun.
type EffectSchedule = Box<dyn Fn(usize, usize, f64) -> ModeEffects>;

impl SelectorScenario {
    /// Generates `TASK_COUNT` tasks from `FAMILY_COUNT` sampled domains, one per task family. Each kind has its
    /// own base success rate.
    pub(super) fn simulate_tasks<'a>(
        self,
        domains: &'a [Vec<LabelledTask>],
        rng: &mut SeededRng,
    ) -> Vec<SimulatedTask<'a>> {
        let base_rates = if self == Self::HighBaseRate { 0.8..0.92 } else { 0.25..0.65 };
        let mut pool = Vec::new();
        for (family, domain) in domains.sample(rng, FAMILY_COUNT).enumerate() {
            let kinds: BTreeMap<_, (usize, f64)> =
                (list_kinds(domain).sample(rng, KINDS_PER_FAMILY).enumerate())
                    .map(|(index, &kind)| (kind, (index, rng.random_range(base_rates.clone()))))
                    .collect();
            pool.extend(domain.iter().filter_map(|case| Some((case, family, *kinds.get(&*case.kind)?))));
        }
        pool.shuffle(rng);
        let get_effects = self.sample_schedule(rng);
        let (missing_fraction, mean_delay) = match self {
            Self::LateOutcomes => (rng.random_range(0.2..0.6), rng.random_range(50.0..400.0)),
            _ => (0.0, 0.0),
        };
        let simulate_task = |(index, (case, family, (kind, base_rate))): (usize, (_, _, (_, f64)))| {
            let effects = get_effects(family, kind, index as f64 / TASK_COUNT as f64);
            let delay = mean_delay * sample_exponential(rng);
            SimulatedTask {
                case,
                success_probabilities: effects.map(|effect| (base_rate + effect).clamp(0.01, 0.99)),
                threshold: rng.random(),
                outcome_delay: (!rng.random_bool(missing_fraction)).then_some(delay as usize),
            }
        };
        pool.into_iter().cycle().take(TASK_COUNT).enumerate().map(simulate_task).collect()
    }

    fn sample_schedule(self, rng: &mut SeededRng) -> EffectSchedule {
        let mut best_modes: [usize; FAMILY_COUNT] = from_fn(|mode| mode);
        best_modes.shuffle(rng);
        let (best_hint_mode, shift) = (rng.random_range(1..MODE_COUNT), rng.random_range(1..MODE_COUNT));
        let mut sample_with_best = |best: usize, best_effect: f64, other_range: Range<f64>| -> ModeEffects {
            from_fn(|mode| if mode == best { best_effect } else { rng.random_range(other_range.clone()) })
        };
        let family_effects = match self {
            Self::OneBest => [sample_with_best(best_hint_mode, 0.2, -0.06..0.04); FAMILY_COUNT],
            Self::ByFamily | Self::Shifting => {
                best_modes.map(|best| sample_with_best(best, 0.2, -0.06..0.04))
            }
            Self::HarmfulHints => from_fn(|_| sample_with_best(Mode::None as usize, 0.0, -0.15..-0.03)),
            Self::SmallGaps => best_modes.map(|best| sample_with_best(best, 0.1, -0.06..0.04)),
            _ => return self.sample_graded_schedule(rng),
        };
        Box::new(move |family, _, progress| {
            let mut effects = family_effects[family];
            effects.rotate_left(if self == Self::Shifting && progress >= 0.5 { shift } else { 0 });
            effects
        })
    }

    /// Samples the scenario's parameters too, so that no single effect size, task structure or rate of change
    /// decides the result.
    fn sample_graded_schedule(self, rng: &mut SeededRng) -> EffectSchedule {
        let deviation = rng.random_range(0.06..0.12) * if self == Self::HighBaseRate { 0.5 } else { 1.0 };
        // Normalised exponential samples are uniform over all ways to divide the variance.
        let shares: [f64; 3] = from_fn(|_| sample_exponential(rng));
        let deviations = shares.map(|share| deviation * (share / shares.iter().sum::<f64>()).sqrt());
        let table = sample_normal_effects(deviations, rng);
        match self {
            Self::Drifting => {
                let (other_table, final_angle) =
                    (sample_normal_effects(deviations, rng), rng.random_range(PI / 2.0..PI));
                Box::new(move |family, kind, progress| {
                    let (sine, cosine) = (final_angle * progress).sin_cos();
                    from_fn(|mode| {
                        cosine * table[family][kind][mode] + sine * other_table[family][kind][mode]
                    })
                })
            }
            Self::NeglectedMode => {
                let sum_effects =
                    |mode: usize| table.iter().flatten().map(|effects| effects[mode]).sum::<f64>();
                let worst_mode =
                    (1..MODE_COUNT).fold(0, |a, b| if sum_effects(b) < sum_effects(a) { b } else { a });
                let [start, duration, margin] =
                    [0.3..0.6, 0.0..0.2, 0.08..0.2].map(|range| rng.random_range(range));
                Box::new(move |family, kind, progress| {
                    let mut effects = table[family][kind];
                    let improvement =
                        effects.into_iter().fold(f64::MIN, f64::max) + margin - effects[worst_mode];
                    effects[worst_mode] += improvement * ((progress - start) / duration).clamp(0.0, 1.0);
                    effects
                })
            }
            _ => Box::new(move |family, kind, _| table[family][kind]),
        }
    }
}

/// Samples each effect as a sum of three normal terms: one for all tasks, one for the family and one for the
/// kind. `deviations` has their standard deviations, in that order.
fn sample_normal_effects(deviations: [f64; 3], rng: &mut SeededRng) -> EffectTable {
    let mut add_term = |effects: ModeEffects, deviation: f64| {
        effects.map(|effect| effect + deviation * Distribution::<f64>::sample(&Normal::standard(), rng))
    };
    let shared_effects = add_term([0.0; MODE_COUNT], deviations[0]);
    from_fn(|_| {
        let family_effects = add_term(shared_effects, deviations[1]);
        from_fn(|_| add_term(family_effects, deviations[2]))
    })
}

/// Samples the exponential distribution with mean 1.
fn sample_exponential(rng: &mut SeededRng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::SeedableRng;
    use statrs::statistics::Statistics;

    use super::*;

    /// Returns `get_value` of each task of `scenario`, with one kind of task in each family.
    fn map_tasks<T>(scenario: SelectorScenario, get_value: impl Fn(&SimulatedTask<'_>) -> T) -> Vec<T> {
        let domains = ["a", "b", "c", "d", "e"].map(|name| vec![LabelledTask::from_intent(name, name)]);
        scenario.simulate_tasks(&domains, &mut SeededRng::seed_from_u64(0)).iter().map(get_value).collect()
    }

    /// Returns the pairs of task family and best mode in the first and in the last tenth of the tasks.
    fn find_best_modes(scenario: SelectorScenario) -> [BTreeSet<(String, usize)>; 2] {
        let pairs = map_tasks(scenario, |task| {
            let mode = (0..MODE_COUNT)
                .max_by(|&a, &b| task.success_probabilities[a].total_cmp(&task.success_probabilities[b]));
            (task.case.kind.clone(), mode.unwrap())
        });
        [0, TASK_COUNT * 9 / 10].map(|start| pairs[start..][..TASK_COUNT / 10].iter().cloned().collect())
    }

    fn collect_modes(pairs: &BTreeSet<(String, usize)>) -> BTreeSet<usize> {
        pairs.iter().map(|&(_, mode)| mode).collect()
    }

    #[test]
    fn fixed_gap_scenarios_have_expected_best_modes() {
        for (scenario, name) in FIXED_GAP_SCENARIOS {
            let [first, last] = find_best_modes(scenario);
            let modes = collect_modes(&first);
            match scenario {
                SelectorScenario::OneBest => assert!(modes.len() == 1 && !modes.contains(&0)),
                SelectorScenario::HarmfulHints => assert_eq!(modes, [0].into()),
                _ => assert_eq!(modes.len(), FAMILY_COUNT, "{name}"),
            }
            let is_shifting = scenario == SelectorScenario::Shifting;
            assert!(if is_shifting { first.is_disjoint(&last) } else { first == last }, "{name}");
        }
    }

    #[test]
    fn drifting_scenario_changes_best_modes_gradually() {
        let [first, last] = find_best_modes(SelectorScenario::Drifting);
        assert_ne!(first, last);
        let tasks = map_tasks(SelectorScenario::Drifting, |task| task.success_probabilities[0]);
        assert!(tasks.iter().zip(&tasks[FAMILY_COUNT..]).all(|(a, b)| (a - b).abs() < 0.01));
    }

    #[test]
    fn neglected_mode_becomes_best_in_every_family() {
        let [first, last] =
            find_best_modes(SelectorScenario::NeglectedMode).map(|pairs| collect_modes(&pairs));
        assert!(last.len() == 1 && first != last, "{first:?}, then {last:?}");
    }

    #[test]
    fn only_late_outcomes_scenario_delays_and_omits_outcomes() {
        for (scenario, name) in FIXED_GAP_SCENARIOS.into_iter().chain(GRADED_SCENARIOS) {
            let delays = map_tasks(scenario, |task| task.outcome_delay);
            let is_late = scenario == SelectorScenario::LateOutcomes;
            assert_eq!(delays.contains(&None), is_late, "{name}");
            assert_eq!(delays.iter().flatten().any(|&delay| delay > 0), is_late, "{name}");
        }
    }

    #[test]
    fn high_base_rate_scenario_mostly_succeeds() {
        assert!(
            map_tasks(SelectorScenario::HighBaseRate, |task| task.success_probabilities.mean()).mean() > 0.75
        );
    }
}
