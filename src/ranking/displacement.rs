//! Detects procedures that later failures and corrections have displaced.
//!
//! Verified outcomes contradict a procedure in two ways. A failure counts as far as its task is as similar to
//! the query as the procedure's precedents. A correction to a new procedure, and each use of that procedure,
//! counts on any task among those precedents, but only until the old procedure succeeds again. One correction
//! therefore decides its own task, but several are needed to displace a procedure for similar tasks.

use super::pool::{CandidatePool, PoolEntry};
use crate::{features::MINILM_THRESHOLDS, record::Status};

/// The evidence against a record's procedure.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ProcedureStatus {
    /// The total weight of the outcomes that contradict the procedure since it last succeeded.
    pub contradiction_score: f32,
    /// The index of the procedure that it was corrected to.
    pub successor: Option<usize>,
}

impl ProcedureStatus {
    pub(super) fn is_displaced(&self) -> bool {
        self.contradiction_score >= 1.0
    }

    /// Returns true if the contradiction is as strong as that of one failure after a single success.
    pub(super) fn is_overturned(&self) -> bool {
        self.contradiction_score >= 0.5
    }

    /// Returns true if the contradiction is strong enough to report.
    pub(super) fn is_contested(&self) -> bool {
        self.contradiction_score >= 0.25
    }
}

/// Returns the procedure status of each entry of `pool`.
pub(super) fn compute_statuses(pool: &CandidatePool<'_>) -> Vec<ProcedureStatus> {
    let outcomes = Vec::from_iter(list_verified_entries(pool));
    let adverse_outcomes = Vec::from_iter(
        outcomes.iter().filter(|outcome| outcome.successful_procedure != Some(outcome.attempted_procedure)),
    );
    let mut failure_rate = None;
    let mut evaluated = Vec::<(usize, ProcedureStatus)>::new();
    let mut compute_status = |entry: &PoolEntry<'_>| {
        let procedure = entry.successful_procedure?;
        adverse_outcomes
            .iter()
            .find(|outcome| outcome.index > entry.index && contradicts_procedure(pool, outcome, procedure))?;
        if let Some(&(_, status)) =
            evaluated.iter().find(|(other, _)| pool.agreements.are_identical(*other, procedure))
        {
            return Some(status);
        }
        let failure_rate = *failure_rate.get_or_insert_with(|| estimate_failure_rate(pool, &outcomes));
        let status = evaluate_procedure(pool, &outcomes, procedure, failure_rate);
        evaluated.push((procedure, status));
        Some(status)
    };
    pool.entries.iter().map(|entry| compute_status(entry).unwrap_or_default()).collect()
}

/// Returns the procedure of the latest correction on the query's own task, unless a different procedure has
/// succeeded on that task since.
pub(super) fn find_latest_correction(pool: &CandidatePool<'_>) -> Option<usize> {
    let is_same_task = |entry: &&PoolEntry<'_>| {
        entry.successful_procedure.is_some() && entry.match_score.net_score() >= MINILM_THRESHOLDS.same_task
    };
    list_verified_entries(pool).filter(is_same_task).fold(None, |correction, entry| {
        match entry.features.correction {
            Some(_) => entry.successful_procedure,
            None => correction.filter(|&procedure| pool.follows_procedure(entry, procedure)),
        }
    })
}

/// Returns the verified entries dated no later than the query, oldest first.
fn list_verified_entries<'a>(pool: &'a CandidatePool<'a>) -> impl Iterator<Item = &'a PoolEntry<'a>> {
    let is_past = |time_millis| time_millis <= pool.get_query_time();
    pool.entries.iter().filter(move |entry| entry.features.verified && entry.features.at.is_some_and(is_past))
}

/// Returns true if `outcome` attempted `procedure` and either was corrected to another one, or failed and its
/// `retry_after` time has not passed.
fn contradicts_procedure(pool: &CandidatePool<'_>, outcome: &PoolEntry<'_>, procedure: usize) -> bool {
    pool.is_interchangeable(outcome.attempted_procedure, procedure)
        && match outcome.successful_procedure {
            Some(successful) => is_closer(pool, procedure, outcome.attempted_procedure, successful),
            None => outcome.features.retry_after.is_none_or(|time| pool.get_query_time() < time),
        }
}

/// Returns true if the successful steps of `entry` are interchangeable with `procedure`, and resemble it more
/// than they resemble any of `rivals`.
fn confirms_procedure(
    pool: &CandidatePool<'_>,
    entry: &PoolEntry<'_>,
    procedure: usize,
    rivals: &[usize],
) -> bool {
    entry.successful_procedure.is_some_and(|successful| {
        pool.is_interchangeable(successful, procedure)
            && rivals.iter().all(|&rival| is_closer(pool, successful, procedure, rival))
    })
}

/// Returns true if the steps of `procedure` resemble those of `a` more than those of `b`.
fn is_closer(pool: &CandidatePool<'_>, procedure: usize, a: usize, b: usize) -> bool {
    let measure_similarity =
        |other| pool.agreements.get_similarity(procedure, other) + pool.compare_wordings(procedure, other);
    measure_similarity(a) > measure_similarity(b)
}

/// Estimates how often a valid procedure fails in this pool. A procedure is valid if it was not corrected and
/// succeeded again later.
fn estimate_failure_rate(pool: &CandidatePool<'_>, outcomes: &[&PoolEntry<'_>]) -> f32 {
    const PRIOR_ATTEMPT_COUNT: f32 = 5.0;
    let base_rate = pool.parameters.base_failure_rate;
    let (mut failures, mut attempts) = (PRIOR_ATTEMPT_COUNT * base_rate, PRIOR_ATTEMPT_COUNT);
    for (index, outcome) in
        outcomes.iter().enumerate().filter(|(_, entry)| entry.features.correction.is_none())
    {
        if outcomes[index + 1..]
            .iter()
            .any(|later| pool.follows_procedure(later, outcome.attempted_procedure))
        {
            failures += f32::from(outcome.successful_procedure.is_none());
            attempts += 1.0;
        }
    }
    (failures / attempts).max(base_rate)
}

/// Computes the status of `procedure` by replaying `outcomes` in chronological order.
fn evaluate_procedure(
    pool: &CandidatePool<'_>,
    outcomes: &[&PoolEntry<'_>],
    procedure: usize,
    prior_failure_rate: f32,
) -> ProcedureStatus {
    /// A weakly similar task is often of a different kind, so its correction counts much less.
    const SIMILARITY_EXPONENT: i32 = 4;
    let parameters = pool.parameters;
    let precedents =
        Vec::from_iter(pool.entries.iter().filter(|entry| confirms_procedure(pool, entry, procedure, &[])));
    let best_score = precedents.iter().map(|entry| entry.match_score.net_score()).fold(f32::MIN, f32::max);
    let compute_weight =
        |similarity: f32| ((similarity - best_score) / parameters.outcome_distance_decay).min(0.0).exp();
    // A correction shows a change if its task had a precedent. On a new kind of task, `procedure` was misapplied.
    let score_replacement = |outcome: &PoolEntry<'_>, change_index: usize| {
        let earlier = pool.entries[..change_index]
            .iter()
            .filter(|entry| entry.successful_procedure == Some(entry.attempted_procedure));
        let similarities = earlier.map(|entry| pool.tasks.get_cosine(entry.index, outcome.index));
        let similarity = similarities.fold(outcome.match_score.gross_score(), f32::max)
            - outcome.match_score.mismatch_penalty;
        parameters.correction_contradiction * similarity.max(0.0).powi(SIMILARITY_EXPONENT)
    };

    let mut history = AttemptHistory { prior_failure_rate, ..AttemptHistory::default() };
    let (mut failure_score, mut replacement_score, mut successor) = (0.0, 0.0, None);
    let (mut corrections, mut last_success_index, mut change_index) = (Vec::new(), 0, 0);
    for (index, &outcome) in outcomes.iter().enumerate() {
        let weight = || compute_weight(outcome.match_score.net_score());
        if contradicts_procedure(pool, outcome, procedure) {
            let credit =
                if outcome.features.status == Status::Failure { outcome.features.credit } else { 0.0 };
            let surprise = history.add_failure(weight(), parameters.base_failure_rate);
            failure_score += parameters.failure_contradiction * surprise * (1.0 - credit) * weight();
            let Some(correction) = outcome.successful_procedure else { continue };
            change_index = if corrections.is_empty() { outcome.index } else { change_index };
            corrections.push(correction);
            // A correction to a procedure that was already in use may only resolve a confusion between the two.
            let is_new = !outcomes[..last_success_index]
                .iter()
                .any(|earlier| pool.follows_procedure(earlier, correction));
            let is_replacement = is_new || outcome.match_score.net_score() >= MINILM_THRESHOLDS.same_task;
            if is_replacement || replacement_score == 0.0 {
                successor = Some(correction);
            }
            replacement_score += if is_replacement { score_replacement(outcome, change_index) } else { 0.0 };
        } else if pool.follows_procedure(outcome, procedure)
            // A correction often keeps the phrases of the reply that it replaces, so it is no paraphrase of one.
            || outcome.features.correction.is_none() && confirms_procedure(pool, outcome, procedure, &corrections)
        {
            history.add_success(weight());
            failure_score *= 1.0 - weight();
            (replacement_score, last_success_index) = (0.0, index);
            corrections.clear();
        } else if replacement_score > 0.0
            && successor.is_some_and(|successor| confirms_procedure(pool, outcome, successor, &[procedure]))
        {
            replacement_score += score_replacement(outcome, change_index);
        }
    }
    ProcedureStatus { contradiction_score: failure_score + replacement_score, successor }
}

/// The weighted successes and failures of a procedure on tasks similar to the query.
#[derive(Default)]
struct AttemptHistory {
    /// The failure rate assumed before any attempt.
    prior_failure_rate: f32,
    successes: f32,
    /// The failures that a success followed, which therefore count as random.
    failures: f32,
    pending_failures: f32,
}

impl AttemptHistory {
    fn add_success(&mut self, weight: f32) {
        self.successes += weight;
        self.failures += std::mem::take(&mut self.pending_failures) * weight;
    }

    /// Adds a failure and returns how much it counts, from 0 to 1: less after many successes, or if failures
    /// are more frequent than `base_failure_rate`.
    fn add_failure(&mut self, weight: f32, base_failure_rate: f32) -> f32 {
        const SUCCESS_DAMPING_EXPONENT: f32 = 0.1;
        self.pending_failures += weight;
        let failure_rate = (self.failures + self.prior_failure_rate) / (self.successes + self.failures + 1.0);
        failure_rate.log(base_failure_rate).min(1.0) / self.successes.max(1.0).powf(SUCCESS_DAMPING_EXPONENT)
    }
}
