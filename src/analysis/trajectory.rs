//! Normalizes the steps of a run, so that runs of different tasks can be compared.

use super::{action_kind, detect_step_errors, redundancy};
use crate::{
    record::{Record, Step},
    text::{
        tokenizer::{self, ActionToken},
        truncate_bytes,
    },
};

/// The number of leading bytes of an action that are normalized.
const MAX_ACTION_BYTES: usize = 240;
/// The number of leading bytes of an observation that are searched for the words of later actions.
const MAX_OBSERVATION_BYTES: usize = 1200;
/// The maximum number of distinct actions per run, which bounds the cost of comparing two runs.
const MAX_DISTINCT_STEPS: usize = 48;
/// The number of leading steps in which the frequency of an action is counted.
const MAX_FREQUENCY_SCAN_STEPS: usize = 200;

/// An action without its task entities: `take mug 1` and `take pen 2` match if each object occurred in its
/// run's task or in an earlier observation.
#[derive(Debug)]
pub(crate) struct NormalizedAction {
    /// The key of the verb or tool name.
    pub verb_key: u64,
    terms: Vec<ActionTerm>,
    /// The action is read-only.
    pub is_lookup: bool,
    /// The step is a message to the user, a thought, or empty.
    pub is_non_action: bool,
    /// One of the action's words occurs in the task.
    pub shares_task_word: bool,
}

#[derive(Debug)]
struct ActionTerm {
    key: u64,
    /// The term occurred in the task or in an earlier observation.
    from_context: bool,
    is_identifier: bool,
    is_number: bool,
}

impl NormalizedAction {
    fn from_action(action: &str) -> Self {
        let action = &*crate::text::source::to_comparable_action(action);
        let prefix = truncate_bytes(action, MAX_ACTION_BYTES);
        let mut tokens = tokenizer::split_tokens(prefix);
        let verb_key = tokens.next().map_or(0, |token| token.key);
        let to_term = |token: ActionToken| ActionTerm {
            key: token.key,
            from_context: false,
            is_identifier: token.is_identifier(prefix),
            is_number: token.is_number(),
        };
        // In a compound step (`ask, then send`), the first clause identifies the action.
        let first_clause = tokens.take_while(|token| token.text != "then");
        let terms = first_clause.filter(|token| !token.is_stop_word()).take(24).map(to_term).collect();
        Self {
            verb_key,
            terms,
            is_lookup: action_kind::is_lookup(action),
            is_non_action: action_kind::is_user_directed_message(action),
            shares_task_word: false,
        }
    }

    fn mark_numbered_objects(&mut self) {
        for index in 1..self.terms.len() {
            if self.terms[index].is_number && !self.terms[index].is_identifier {
                (self.terms[index - 1].from_context, self.terms[index].from_context) = (true, true);
            }
        }
    }

    /// Returns true if `other` has the same verb and differs only in task entities, or if both actions are
    /// long and differ in few terms.
    pub(crate) fn matches_action(&self, other: &Self) -> bool {
        if self.verb_key != other.verb_key {
            return false;
        }
        let count_unmatched = |source: &Self, other: &Self| {
            source
                .terms
                .iter()
                .filter(|term| !term.from_context && !term.is_identifier && !other.contains_key(term.key))
                .count()
        };
        let unmatched_count = count_unmatched(self, other) + count_unmatched(other, self);
        let (term_count, other_term_count) = (self.terms.len(), other.terms.len());
        unmatched_count == 0
            || term_count.min(other_term_count) >= 6 && unmatched_count * 3 <= term_count + other_term_count
    }

    /// Returns true if the verb or a term has `key`.
    pub(crate) fn contains_key(&self, key: u64) -> bool {
        self.verb_key == key || self.terms.iter().any(|term| term.key == key)
    }

    /// Returns true if the term with `key` occurred in the task or in an earlier observation.
    pub(crate) fn is_from_context(&self, key: u64) -> bool {
        self.terms.iter().any(|term| term.key == key && term.from_context)
    }

    /// Returns true if the action has one to four terms, each an identifier or from context.
    pub(crate) fn has_only_references(&self) -> bool {
        (1..=4).contains(&self.terms.len())
            && self.terms.iter().all(|term| term.from_context || term.is_identifier)
    }

    /// Returns true if every term of the action is an identifier.
    pub(crate) fn has_only_identifiers(&self) -> bool {
        self.terms.iter().all(|term| term.is_identifier)
    }

    /// Returns true if the action targets a numbered object that the task does not mention, as `open drawer
    /// 2` may.
    pub(crate) fn is_incidental(&self) -> bool {
        let [object, ordinal] = self.terms.as_slice() else { return false };
        !self.shares_task_word && object.from_context && ordinal.from_context && ordinal.is_number
    }

    /// Returns true if the action only references objects that `mutating_action` does not use.
    pub(crate) fn is_probe_before(&self, mutating_action: &Self) -> bool {
        let term_keys: Vec<_> = self.terms.iter().map(|term| term.key).collect();
        let equals_terms =
            |window: &[ActionTerm]| window.iter().map(|term| term.key).eq(term_keys.iter().copied());
        self.has_only_references() && !mutating_action.terms.windows(term_keys.len()).any(equals_terms)
    }

    /// Returns true if the action may change state.
    pub(crate) fn is_mutating(&self) -> bool {
        !self.is_lookup && !self.is_non_action
    }
}

/// A list of steps with the normalized action, error flag and repeat flag of each.
#[derive(Debug)]
pub(crate) struct Trajectory<'a> {
    pub record: &'a Record,
    pub steps: &'a [Step],
    pub actions: Vec<NormalizedAction>,
    pub step_errors: Vec<bool>,
    pub repeats: Vec<bool>,
    /// The index of the first error-free step of each distinct action, in order.
    pub distinct_steps: Vec<usize>,
}

impl<'a> Trajectory<'a> {
    /// Analyzes `steps`, which are the actions or the correction of `record`.
    pub(crate) fn new(record: &'a Record, steps: &'a [Step]) -> Self {
        let mut actions: Vec<_> =
            steps.iter().map(|step| NormalizedAction::from_action(&step.action)).collect();
        // If the run consists only of unanswered messages, they are the answer and count as actions.
        let has_only_messages = actions.iter().all(|action| action.is_non_action)
            && (steps.len() == 1 || steps.iter().all(|step| step.observation.is_none()));
        let task_keys: Vec<_> = tokenizer::split_tokens(truncate_bytes(&record.task, MAX_ACTION_BYTES))
            .filter(|token| !token.is_number())
            .map(|token| token.key)
            .collect();
        for (action, step) in actions.iter_mut().zip(steps) {
            action.is_non_action = action.is_non_action && !has_only_messages
                || step.action.trim().is_empty()
                || step.is_thought();
            action.shares_task_word = task_keys.iter().any(|&key| action.contains_key(key));
        }
        let (step_errors, repeats) = (detect_step_errors(steps), redundancy::detect_repeats(steps));
        // A single error-free step is the whole answer, so none of its words is treated as an argument.
        if step_errors != [false] {
            mark_context_terms(record, steps, &mut actions);
        }
        // Without observations, a numbered object (`drawer 2`) is assumed to come from context.
        if steps.len() > 2 && steps.iter().all(|step| step.observation.is_none()) {
            actions.iter_mut().for_each(NormalizedAction::mark_numbered_objects);
        }
        let mut distinct_steps: Vec<usize> = Vec::new();
        for index in (0..steps.len()).filter(|&index| !step_errors[index] && !actions[index].is_non_action) {
            if distinct_steps.len() < MAX_DISTINCT_STEPS
                && !distinct_steps
                    .iter()
                    .any(|&earlier_index| actions[earlier_index].matches_action(&actions[index]))
            {
                distinct_steps.push(index);
            }
        }
        Self { record, steps, actions, step_errors, repeats, distinct_steps }
    }

    /// Returns the trajectory of the successful steps of `record`, or `None` if it has none.
    pub(crate) fn from_successful_steps(record: &'a Record) -> Option<Self> {
        record.get_successful_steps().filter(|steps| !steps.is_empty()).map(|steps| Self::new(record, steps))
    }

    /// Returns true if `steps` is the record's correction.
    pub(crate) fn is_correction(&self) -> bool {
        std::ptr::eq(self.steps, self.record.correction.as_slice())
    }

    /// Returns the index of the first distinct step that matches `target`.
    pub(crate) fn find_action(&self, target: &NormalizedAction) -> Option<usize> {
        self.distinct_steps.iter().copied().find(|&index| self.actions[index].matches_action(target))
    }

    /// Returns true if `action` occurs three or more times, as in a search.
    pub(crate) fn is_routine(&self, action: &NormalizedAction) -> bool {
        self.actions
            .iter()
            .take(MAX_FREQUENCY_SCAN_STEPS)
            .filter(|other| other.matches_action(action))
            .nth(2)
            .is_some()
    }

    /// Returns the distinct steps that change state, or all distinct steps if none does.
    pub(crate) fn list_mutating_steps(&self) -> Vec<usize> {
        let mutating_steps: Vec<_> = self
            .distinct_steps
            .iter()
            .copied()
            .filter(|&index| self.actions[index].is_mutating() && !self.actions[index].is_incidental())
            .collect();
        if mutating_steps.is_empty() { self.distinct_steps.clone() } else { mutating_steps }
    }

    /// Returns true if the two runs share enough mutating steps and there is no position at which each has a
    /// step that the other lacks.
    pub(crate) fn has_same_procedure(&self, other: &Trajectory) -> bool {
        let (own_steps, other_steps) = (self.list_mutating_steps(), other.list_mutating_steps());
        if own_steps.is_empty() && other_steps.is_empty() {
            return true;
        }
        // The position of a step that the other run lacks is the number of shared steps before it.
        let find_branch_points = |source: &Trajectory, mutating_steps: &[usize], other: &Trajectory| {
            let (mut shared_count, mut positions) = (0, Vec::new());
            for &index in mutating_steps {
                match other.find_action(&source.actions[index]) {
                    Some(_) => shared_count += 1,
                    None => positions.push(shared_count),
                }
            }
            (shared_count, positions)
        };
        let (shared_count, branch_points) = find_branch_points(self, &own_steps, other);
        let (other_shared_count, other_branch_points) = find_branch_points(other, &other_steps, self);
        shared_count.min(other_shared_count) > 0
            && shared_count * 3 >= own_steps.len().max(other_steps.len())
            && !branch_points.iter().any(|branch_point| other_branch_points.contains(branch_point))
    }
}

/// Sets `from_context` on each term that occurs in the task, context or paths of `record`, or in an earlier
/// observation.
fn mark_context_terms(record: &Record, steps: &[Step], actions: &mut [NormalizedAction]) {
    let mut keys: Vec<u64> = actions.iter().flat_map(|action| &action.terms).map(|term| term.key).collect();
    keys.sort_unstable();
    keys.dedup();
    let mut seen = vec![false; keys.len()];
    let mark_seen = |text: &str, max_bytes: usize, seen: &mut [bool]| {
        for token in tokenizer::split_tokens(truncate_bytes(text, max_bytes)) {
            if let Ok(index) = keys.binary_search(&token.key) {
                seen[index] = true;
            }
        }
    };
    for text in [&record.task].into_iter().chain(&record.context).chain(&record.paths) {
        mark_seen(text, 4 * MAX_OBSERVATION_BYTES, &mut seen);
    }
    for (step, action) in steps.iter().zip(actions) {
        for term in &mut action.terms {
            term.from_context = keys.binary_search(&term.key).is_ok_and(|index| seen[index]);
        }
        mark_seen(step.observation.as_deref().unwrap_or_default(), MAX_OBSERVATION_BYTES, &mut seen);
    }
}
