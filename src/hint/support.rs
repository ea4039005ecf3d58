//! Rates how strongly the runs of a procedure support it for the current task.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    TipPriority,
    entities::match_template,
    runs::{ClassifiedEvidence, ClassifiedRun, RunGroup, StepClass, count_runs},
};
use crate::text::{
    stems::hash_stem,
    tokenizer::{split_identifiers, split_words},
};

/// The factor by which the vote of a run decreases with each rank.
const RANK_DECAY: f64 = 0.7;
/// The factor on the vote of a correction, and the divisor of the vote of an uncertain match.
const RELIABILITY_FACTOR: f64 = 2.0;
/// The minimum share of the vote for any tip that states a procedure, and for an unconditional one.
pub(super) const MIN_MAJORITY_SHARE: f64 = 0.5;
const MIN_CONFIDENT_SHARE: f64 = 0.7;
/// The minimum share of the task's words that the supporting tasks have. It is lower for a warning, and for a
/// dialogue, whose task also names the action.
const MIN_COVERAGE: f64 = 0.6;
const MIN_PARTIAL_COVERAGE: f64 = 0.5;
/// The number of dialogues that must have made a call for a high-priority tip.
const MIN_DIALOGUE_RUNS: usize = 3;
/// The number of unanimous runs from which coverage is relative to their coverage of each other.
const MIN_UNANIMOUS_RUNS: usize = 4;

/// Returns the share of the weighted vote of `voters` that belongs to `group`.
pub(super) fn compute_vote_share(voters: &[&ClassifiedRun], group: &[&ClassifiedRun]) -> f64 {
    let (mut group_weight, mut total_weight) = (0.0, 0.0);
    for (rank, run) in (0..).zip(voters) {
        let reliability = i32::from(run.trajectory.is_correction()) - i32::from(run.is_uncertain);
        let weight = RANK_DECAY.powi(rank) * RELIABILITY_FACTOR.powi(reliability);
        total_weight += weight;
        group_weight += if run.is_in(group) { weight } else { 0.0 };
    }
    group_weight / total_weight
}

/// Returns true if a task of `group` and a task of `other_group` share at least `1 / divisor` of their words.
pub(super) fn have_similar_tasks(
    group: &[&ClassifiedRun],
    other_group: &[&ClassifiedRun],
    divisor: usize,
) -> bool {
    let is_similar =
        |a: &BTreeSet<u32>, b: &BTreeSet<u32>| a.intersection(b).count() * divisor >= a.union(b).count();
    group.iter().any(|run| other_group.iter().any(|other| is_similar(&run.task_stems, &other.task_stems)))
}

fn count_tasks(runs: &[&ClassifiedRun], stem: u32) -> usize {
    count_runs(runs, |run| run.task_stems.contains(&stem))
}

/// Returns the share of `stems` that occur in at least `min_count` tasks of `runs`.
fn compute_coverage(stems: &BTreeSet<u32>, runs: &[&ClassifiedRun], min_count: usize) -> f64 {
    stems.iter().filter(|&&stem| count_tasks(runs, stem) >= min_count).count() as f64
        / stems.len().max(1) as f64
}

/// Returns true if the task of `run` has the template of the current task, or half of its `task_stems`.
pub(super) fn is_similar_task(task_stems: &BTreeSet<u32>, run: &ClassifiedRun) -> bool {
    run.has_same_template || compute_coverage(task_stems, &[run], 1) >= MIN_PARTIAL_COVERAGE
}

/// Returns the priority of `procedure` for the current task. `compared` is `procedure` and the runs
/// from which a condition separates it, and has `share` of the vote of `runs`.
pub(super) fn rate_procedure(
    ClassifiedEvidence { task_stems, successes, failures, .. }: &ClassifiedEvidence,
    procedure: &[&ClassifiedRun],
    compared: &[&ClassifiedRun],
    runs: &[&ClassifiedRun],
    share: f64,
) -> Option<TipPriority> {
    let mut coverage = compute_coverage(task_stems, compared, 1);
    // If tasks with few common words all had one procedure, it does not depend on their words.
    if procedure.len() == runs.len() && runs.len() >= MIN_UNANIMOUS_RUNS {
        let mutual_coverage = runs.iter().map(|run| compute_coverage(&run.task_stems, runs, 2)).sum::<f64>();
        coverage /= (mutual_coverage / runs.len() as f64).max(f64::EPSILON);
    }
    let has_template = |run: &ClassifiedRun| {
        let mut others = successes.iter().chain(failures).filter(|other| other.task_stems != run.task_stems);
        others.any(|other| match_template(&run.trajectory, other.record).is_some())
    };
    let lacks_verb = || {
        list_action_names(procedure[0]).any(|(_, name)| lacks_requested_verb(task_stems, procedure, &name))
    };
    let is_confident = share >= MIN_CONFIDENT_SHARE;
    // A paraphrase has few of the records' words, so several confident matches need less coverage for a tip.
    let is_paraphrase = is_confident && count_runs(procedure, |run| !run.is_uncertain) > 1;
    let min_coverage = if is_paraphrase { MIN_COVERAGE / 2.0 } else { MIN_COVERAGE };
    let is_high = match () {
        () if share < MIN_MAJORITY_SHARE => return None,
        () if procedure.iter().any(|run| run.has_same_template) => is_confident,
        () if coverage < min_coverage || lacks_verb() => return None,
        // If the tasks follow templates, one additional word may make this another kind of task.
        () if count_runs(procedure, has_template) * 2 > procedure.len() => {
            return (compute_coverage(task_stems, compared, 1) == 1.0).then_some(TipPriority::Medium);
        }
        () => is_confident && procedure.len() > 1 && coverage >= MIN_COVERAGE,
    };
    Some(if is_high { TipPriority::High } else { TipPriority::Medium })
}

/// Returns the priority of the requested `procedure` of a dialogue, if it outnumbers the `rivals`. A rival that
/// its own task did not request, such as a refusal, counts half.
pub(super) fn rate_request(
    task_stems: &BTreeSet<u32>,
    procedure: &[&ClassifiedRun],
    rivals: &[RunGroup],
    has_condition: bool,
) -> Option<TipPriority> {
    let get_weight =
        |run: &&ClassifiedRun| if find_requested_class(&run.task_stems, &[run]).is_some() { 2 } else { 1 };
    let has_majority = procedure.len() * 2 >= rivals.iter().flatten().map(get_weight).sum();
    let is_covered = compute_coverage(task_stems, procedure, 1) >= MIN_PARTIAL_COVERAGE;
    let priority = if procedure.len() >= MIN_DIALOGUE_RUNS { TipPriority::High } else { TipPriority::Medium };
    (is_covered && procedure.len() > 1 && (has_majority || has_condition)).then_some(priority)
}

/// Returns the class of each decisive action of `run`, and the stems of its name: `cancel` and `order` for
/// `cancel_order(…)`.
fn list_action_names(run: &ClassifiedRun) -> impl Iterator<Item = (StepClass, Vec<u32>)> {
    run.list_decisive_actions().map(|(index, class)| {
        let name = split_words(&run.trajectory.steps[index].action).next().unwrap_or_default();
        (class, split_identifiers(name).map(hash_stem).collect())
    })
}

/// Returns the most frequent action of `runs` whose name shares a word with `task_stems` and with half of the
/// tasks that took it.
pub(super) fn find_requested_class(task_stems: &BTreeSet<u32>, runs: &[&ClassifiedRun]) -> Option<StepClass> {
    let requested = runs.iter().flat_map(|run| list_action_names(run)).filter_map(|(class, name)| {
        let group = Vec::from_iter(runs.iter().copied().filter(|run| run.has_completed(class)));
        let is_named = |stems: &BTreeSet<u32>| name.iter().any(|stem| stems.contains(stem));
        let is_requested = is_named(task_stems)
            && count_runs(&group, |run| is_named(&run.task_stems)) * 2 >= group.len()
            && !lacks_requested_verb(task_stems, &group, &name);
        is_requested.then_some((class, group.len()))
    });
    requested.min_by_key(|&(_, run_count)| Reverse(run_count)).map(|(class, _)| class)
}

/// Returns true if half of the tasks of `runs` have the verb of the action `name`, and `task_stems` does not.
fn lacks_requested_verb(task_stems: &BTreeSet<u32>, runs: &[&ClassifiedRun], name: &[u32]) -> bool {
    name.first().is_some_and(|verb| !task_stems.contains(verb) && count_tasks(runs, *verb) * 2 >= runs.len())
}
