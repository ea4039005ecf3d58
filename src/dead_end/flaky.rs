//! Distinguishes a flaky failure from a step that has stopped working.

use super::{
    decision::contradicts_failure,
    occurrence::{StepOccurrence, StepResult},
};

/// The number of consecutive successes on a task that outweigh one unexplained failure.
const MIN_SUCCESS_STREAK: usize = 2;

/// The index in `failures` of the only one on the caller's task, if nothing explains it and the step had
/// succeeded on that task at least [`MIN_SUCCESS_STREAK`] times since its previous failure.
pub(super) fn find_isolated_failure(
    failures: &[&StepOccurrence<'_>],
    occurrences: &[StepOccurrence<'_>],
) -> Option<usize> {
    let mut same_task_failures = failures.iter().enumerate().filter(|(_, failure)| failure.same_task);
    let (index, failure) = same_task_failures.next()?;
    if same_task_failures.next().is_some() || failure.is_explained() {
        return None;
    }
    let earlier = || occurrences.iter().filter(|other| other.same_task && failure.is_later_than(other));
    let previous_failure =
        earlier().filter(|other| other.is_failure()).max_by_key(|other| other.similar.order_key());
    // An error after another preceding step can be due to the order of the steps.
    let is_comparable = |other: &StepOccurrence<'_>| {
        failure.result == StepResult::CausedFailure || other.same_previous_step >= failure.same_previous_step
    };
    let streak = earlier().filter(|other| {
        contradicts_failure(other, failure)
            && is_comparable(other)
            && previous_failure.is_none_or(|previous| other.is_later_than(previous))
    });
    (streak.count() >= MIN_SUCCESS_STREAK).then_some(index)
}
