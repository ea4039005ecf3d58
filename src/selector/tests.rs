//! Tests of mode selection on simulated trials.

use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus as Random};

use super::*;

const TASK_TYPE_COUNT: usize = 3;

/// A simulated project with one task per hour, each of one of several task types.
struct SimulatedProject {
    config: SelectorConfig,
    selector: ModeSelector,
    trials: Vec<Trial>,
    rng: Random,
    call_count: u32,
    /// A vector component common to all tasks, which raises every cosine as some embedders do.
    shared_component: f32,
}

impl SimulatedProject {
    fn new() -> Self {
        let (config, selector, trials) = Default::default();
        Self { config, selector, trials, rng: Random::seed_from_u64(1), call_count: 0, shared_component: 0.0 }
    }

    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(self.trials.len() as i64)
    }

    fn generate_task(&mut self, task_type: usize) -> QuantizedVector {
        let component =
            |i| self.shared_component + f32::from(i == task_type) + self.rng.random_range(-0.15..0.15);
        QuantizedVector::new(&(0..16).map(component).collect::<Vec<_>>()).unwrap()
    }

    fn assess_at(&mut self, task: &QuantizedVector, at: Timestamp) -> ModeAssessment {
        let eligible_modes = Mode::ALL
            .map(|mode| EligibleMode { mode, call_count: self.call_count * u32::from(mode != Mode::None) });
        self.selector.assess_modes(&self.config, &self.trials, task, at, &eligible_modes)
    }

    fn estimate_mode(&mut self, task_type: usize, mode: Mode) -> ModeEstimate {
        let task = self.generate_task(task_type);
        self.assess_at(&task, self.now()).modes.swap_remove(mode as usize)
    }

    fn add_trial(&mut self, task: QuantizedVector, mode: Mode, credit: f32) {
        self.trials.push(Trial { number: self.trials.len() as u64, at: self.now(), task, mode, credit });
    }

    /// Adds `count` trials that cycle through the modes, each scored by `credit(task_type, mode)`.
    fn add_round_robin_trials(&mut self, count: usize, credit: impl Fn(usize, Mode) -> f32) {
        for i in 0..count {
            let (task, mode) = (self.generate_task(i % TASK_TYPE_COUNT), Mode::ALL[i % Mode::ALL.len()]);
            self.add_trial(task, mode, credit(i % TASK_TYPE_COUNT, mode));
        }
    }

    /// Runs `count` tasks with modes chosen by the selector. Returns the fraction of the last 200 that were
    /// served their task type's entry in `best_modes`.
    fn simulate_tasks(
        &mut self,
        count: usize,
        best_modes: [Mode; TASK_TYPE_COUNT],
        success_probability: impl Fn(usize, bool) -> f64,
    ) -> f64 {
        let mut best_mode_count = 0.0;
        for i in 0..count {
            let (task_type, task) = (i % TASK_TYPE_COUNT, self.generate_task(i % TASK_TYPE_COUNT));
            let mode = self.assess_at(&task, self.now()).sample_mode(&mut self.rng);
            let is_success =
                self.rng.random_bool(success_probability(task_type, mode == best_modes[task_type]));
            self.add_trial(task, mode, f32::from(is_success));
            best_mode_count += f64::from(i + 200 >= count && mode == best_modes[task_type]);
        }
        best_mode_count / 200.0
    }
}

fn get_success_probability(_task_type: usize, is_best_mode: bool) -> f64 {
    if is_best_mode { 0.75 } else { 0.4 }
}

fn build_credit_function(best: Mode) -> impl Fn(usize, Mode) -> f32 {
    move |_, mode| if mode == best { 0.8 } else { 0.4 }
}

fn to_json(assessment: &ModeAssessment) -> String {
    serde_json::to_string(assessment).unwrap()
}

#[test]
fn assess_without_trials_gives_uniform_probabilities() {
    let mut project = SimulatedProject::new();
    for mode in Mode::ALL {
        assert!((project.estimate_mode(0, mode).probability - 0.25).abs() < 1e-4);
    }
}

#[test]
fn assess_new_task_type_uses_trials_of_other_types() {
    let mut project = SimulatedProject::new();
    assert!(project.simulate_tasks(400, [Mode::Strategic; TASK_TYPE_COUNT], get_success_probability) > 0.9);
    assert!(project.estimate_mode(TASK_TYPE_COUNT, Mode::Strategic).probability > 0.9);
}

#[test]
fn selector_learns_best_mode_per_task_type_on_any_cosine_scale() {
    for shared_component in [0.0, 0.7] {
        let mut project = SimulatedProject { shared_component, ..SimulatedProject::new() };
        assert!(
            project.simulate_tasks(
                700,
                [Mode::Corrective, Mode::None, Mode::Imitation],
                get_success_probability
            ) > 0.85
        );
        let task = project.generate_task(0);
        assert!(project.assess_at(&task, project.now()).varies_by_task > 0.9);
    }
}

#[test]
fn estimate_is_not_biased_by_task_difficulty() {
    let mut project = SimulatedProject::new();
    let (easy, hard) = (project.generate_task(0), project.generate_task(1));
    for i in 0..400 {
        let (is_common, is_rare) = (i % 8 != 0, i % 8 == 0);
        project.add_trial(
            easy.clone(),
            if is_common { Mode::Imitation } else { Mode::Strategic },
            0.8 + 0.1 * f32::from(is_rare),
        );
        project.add_trial(
            hard.clone(),
            if is_common { Mode::Strategic } else { Mode::Imitation },
            0.1 + 0.1 * f32::from(is_common),
        );
    }
    assert!(
        project.estimate_mode(0, Mode::Strategic).estimate
            > project.estimate_mode(0, Mode::Imitation).estimate + 0.05
    );
}

#[test]
fn selector_detects_change_point_and_switches_mode() {
    let mut project = SimulatedProject::new();
    project.simulate_tasks(800, [Mode::Imitation; TASK_TYPE_COUNT], get_success_probability);
    assert!(project.simulate_tasks(400, [Mode::Corrective; TASK_TYPE_COUNT], get_success_probability) > 0.85);
    let task = project.generate_task(0);
    assert!(project.assess_at(&task, project.now()).changed > 0.9);
}

#[test]
fn selector_finds_neglected_mode_that_improves() {
    let mut project = SimulatedProject::new();
    let mut run_tasks = |count: usize, corrective_probability: f64| {
        let run_task = |i: usize| {
            let task = project.generate_task(i % TASK_TYPE_COUNT);
            let mode = project.assess_at(&task, project.now()).sample_mode(&mut project.rng);
            let is_success =
                project.rng.random_bool([0.45, 0.55, 0.45, corrective_probability][mode as usize]);
            project.add_trial(task, mode, f32::from(is_success));
            mode
        };
        let modes = Vec::from_iter((0..count).map(run_task));
        modes.iter().rev().take(100).filter(|&&mode| mode == Mode::Corrective).count()
    };
    assert!(run_tasks(500, 0.35) < 20);
    assert!(run_tasks(1500, 0.85) > 80);
}

#[test]
fn estimates_and_regrets_match_graded_effects() {
    let mut project = SimulatedProject::new();
    let credits = [0.5, 0.62, 0.45, 0.53];
    project.add_round_robin_trials(240, |_, mode| credits[mode as usize]);
    let best_estimate = project.estimate_mode(0, Mode::Imitation).estimate;
    for (mode, credit) in Mode::ALL.into_iter().zip(credits.map(f64::from)) {
        let ModeEstimate { estimate, regret, .. } = project.estimate_mode(0, mode);
        assert!((estimate - credit).abs() < 0.02, "{mode:?}: {estimate}");
        assert!((regret - (best_estimate - estimate)).abs() < 0.01, "{mode:?}: {regret}");
    }
}

#[test]
fn assessment_ignores_future_dated_trial() {
    let mut project = SimulatedProject::new();
    project.add_round_robin_trials(20, build_credit_function(Mode::Imitation));
    let (task, now) = (project.generate_task(0), project.now());
    let expected = to_json(&project.assess_at(&task, now));
    project.trials.push(Trial { number: 20, at: Timestamp::MAX, ..project.trials[0].clone() });
    assert_eq!(to_json(&project.assess_at(&task, now)), expected);
}

#[test]
fn incremental_update_equals_refit() {
    let mut project = SimulatedProject::new();
    project.add_round_robin_trials(520, build_credit_function(Mode::Imitation));
    let task = project.generate_task(0);
    project.assess_at(&task, project.now());
    project.add_round_robin_trials(100, build_credit_function(Mode::Strategic));
    let updated = to_json(&project.assess_at(&task, project.now()));
    project.selector = ModeSelector::default();
    assert_eq!(to_json(&project.assess_at(&task, project.now())), updated);
}

#[test]
fn selector_with_ineffective_hints_mostly_chooses_none() {
    let mut project = SimulatedProject { call_count: 1, ..SimulatedProject::new() };
    assert!(project.simulate_tasks(1200, [Mode::None; TASK_TYPE_COUNT], |_, _| 0.6) > 0.5);
}

#[test]
fn selector_chooses_hint_only_if_gain_exceeds_call_penalty() {
    let mut project = SimulatedProject { call_count: 2, ..SimulatedProject::new() };
    assert!(project.simulate_tasks(500, [Mode::Strategic; TASK_TYPE_COUNT], get_success_probability) > 0.9);
    project.config.call_penalty = 0.4;
    assert!(project.estimate_mode(0, Mode::None).probability > 0.9);
}

#[test]
fn credible_interval_with_partial_scores_contains_true_mean() {
    let mut project = SimulatedProject::new();
    project.add_round_robin_trials(240, build_credit_function(Mode::Corrective));
    let ModeEstimate { low, high, probability, .. } = project.estimate_mode(1, Mode::Corrective);
    assert!(0.6 < low && low < 0.8 && 0.8 < high && high < 1.0, "{low} to {high}");
    assert!(probability > 0.99);
    assert!((project.estimate_mode(1, Mode::None).probability - project.config.floor).abs() < 1e-6);
}

#[test]
fn assessment_after_idle_period_is_unchanged() {
    let mut project = SimulatedProject::new();
    project.add_round_robin_trials(60, build_credit_function(Mode::Imitation));
    let (task, now) = (project.generate_task(0), project.now());
    let later = project.assess_at(&task, now + SignedDuration::from_hours(100_000));
    assert_eq!(to_json(&later), to_json(&project.assess_at(&task, now)));
}

#[test]
fn late_outcome_is_weighted_by_run_start_time() {
    let mut project = SimulatedProject::new();
    (project.config.half_life_days, project.config.half_life_trials) = (1.0, 40.0);
    project.add_round_robin_trials(240, build_credit_function(Mode::Imitation));
    project.add_round_robin_trials(240, build_credit_function(Mode::Strategic));
    project.trials.rotate_left(240);
    project.trials.iter_mut().zip(0..).for_each(|(trial, number)| trial.number = number);
    assert!(project.estimate_mode(0, Mode::Strategic).probability > 0.9);
}

#[test]
fn sample_mode_matches_assessed_probabilities() {
    let mut project = SimulatedProject::new();
    project.config.floor = 0.1;
    project.add_round_robin_trials(120, build_credit_function(Mode::Strategic));
    let task = project.generate_task(0);
    let assessment = project.assess_at(&task, project.now());
    for estimate in &assessment.modes {
        let sample_count =
            (0..10_000).filter(|_| assessment.sample_mode(&mut project.rng) == estimate.mode).count();
        assert!((sample_count as f64 / 10_000.0 - estimate.probability).abs() < 0.02);
    }
}

#[test]
fn assess_random_trials_gives_valid_cache_independent_probabilities() {
    for seed in 0..12 {
        let mut rng = Random::seed_from_u64(seed);
        let half_life = [1e-9, 20.0, f64::INFINITY][rng.random_range(0..3)];
        let config = SelectorConfig {
            call_penalty: [0.0, 0.02, 1.0][rng.random_range(0..3)],
            exploration: [0.01, 0.1, 10.0][rng.random_range(0..3)],
            half_life_days: half_life,
            half_life_trials: half_life,
            ..SelectorConfig::default()
        };
        config.validate().unwrap();
        let dimension = [1, 2, 24, 384][seed as usize % 4];
        let tasks: Vec<_> = (0..[1, 5, 90][seed as usize % 3])
            .map(|_| {
                QuantizedVector::from_codes((0..dimension).map(|_| rng.random_range(-127..=127)).collect())
            })
            .collect();
        let (mut cached_selector, mut trials, mut number) = (ModeSelector::default(), Vec::<Trial>::new(), 0);
        let (batch_size, window) = if seed == 2 { (400, MAX_WINDOW_TRIALS) } else { (8, 60) };
        for round in 0..30 {
            let mut sample_task = || tasks[rng.random_range(0..tasks.len())].clone();
            let (task, new_tasks) =
                (sample_task(), (0..round % 3 * batch_size).map(|_| sample_task()).collect::<Vec<_>>());
            for task in new_tasks {
                number += rng.random_range(1..3);
                let at = Timestamp::from_second(number as i64 * 3600 - rng.random_range(0..90_000)).unwrap();
                let credit = [f32::from(round % 8 < 4), rng.random(), f32::NAN][rng.random_range(0..20) / 9];
                trials.push(Trial { number, at, task, mode: Mode::ALL[rng.random_range(0..4)], credit });
            }
            trials.drain(..trials.len().saturating_sub(window));
            if !trials.is_empty() {
                let index = rng.random_range(0..trials.len());
                match round % 4 {
                    0 => drop(trials.remove(index)),
                    1 => trials[index].task = task.clone(),
                    _ => trials[index].credit = rng.random(),
                }
            }
            let modes = Mode::ALL.into_iter().skip(rng.random_range(0..4));
            let eligible_modes: Vec<_> =
                modes.map(|mode| EligibleMode { mode, call_count: rng.random_range(0..3) }).collect();
            let at = [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX][rng.random_range(0..3)];
            let assessment = cached_selector.assess_modes(&config, &trials, &task, at, &eligible_modes);
            let text = to_json(&assessment);
            assert_eq!(
                text,
                to_json(&ModeSelector::default().assess_modes(&config, &trials, &task, at, &eligible_modes))
            );
            assert!(!text.contains("null"), "a number is not finite: {text}");
            assert!((assessment.modes.iter().map(|s| s.probability).sum::<f64>() - 1.0).abs() < 1e-9);
            for estimate in &assessment.modes {
                assert!(estimate.probability >= config.floor);
                assert!(estimate.low <= estimate.estimate && estimate.estimate <= estimate.high);
            }
        }
    }
}

#[test]
fn sample_mode_without_eligible_modes_returns_none() {
    let mut project = SimulatedProject::new();
    let (task, now) = (project.generate_task(0), project.now());
    let assessment = project.selector.assess_modes(&project.config, &[], &task, now, &[]);
    assert_eq!(assessment.sample_mode(&mut project.rng), Mode::None);
}

#[test]
fn validate_invalid_value_names_its_key() {
    assert_eq!(SelectorConfig::default().validate(), Ok(()));
    for line in [
        "modes = []",
        r#"modes = ["none", "none"]"#,
        "call_penalty = -0.1",
        "holdout = 1.0",
        "half_life_days = 0.0",
        "half_life_trials = nan",
        "exploration = 0.0",
        "floor = 0.3",
    ] {
        let message = toml::from_str::<SelectorConfig>(line).unwrap().validate().unwrap_err();
        assert!(message.contains(line.split(' ').next().unwrap()), "{message}");
    }
}
