//! Decides which procedure the successful runs support for the current task, and under which condition.

use super::{
    TipPriority,
    conditions::{SeparatingCondition, find_condition},
    runs::{ClassifiedEvidence, ClassifiedRun, RunGroup, StepClass, count_runs, group_by_key},
    support::{self, MIN_MAJORITY_SHARE},
};

/// The procedure that the successful runs support.
pub(super) struct Consensus<'a> {
    /// The successful runs that use no replaced command.
    pub runs: RunGroup<'a>,
    /// The runs that took the same decision as the best match. Never empty.
    pub procedure: RunGroup<'a>,
    /// The priority of a tip that states `procedure`, or `None` if the evidence does not support one.
    pub priority: Option<TipPriority>,
    /// The condition that separates `procedure` (group 0) from other runs: the successes of another procedure,
    /// or the failures of the same one.
    pub alternative: Option<(RunGroup<'a>, SeparatingCondition)>,
    /// True if most runs are dialogues, in which later messages may decide against `procedure`.
    pub is_dialogue: bool,
}

impl<'a> Consensus<'a> {
    /// Returns `None` if there is no successful run.
    pub(super) fn from_evidence(classified: &'a ClassifiedEvidence<'a>) -> Option<Self> {
        let task_stems = &classified.task_stems;
        let replaced_classes = Vec::from_iter(list_replaced_actions(classified).map(|(.., class)| class));
        let is_current =
            |run: &&ClassifiedRun| !replaced_classes.iter().any(|&class| run.has_completed(class));
        let runs: RunGroup = classified.successes.iter().filter(is_current).collect();
        let voters = select_closest_runs(&runs);
        // The first message of a dialogue predicts only the action that it requests.
        let is_dialogue = count_runs(&voters, |run| run.is_dialogue) * 2 > voters.len();
        let requested_class = is_dialogue.then(|| support::find_requested_class(task_stems, &runs)).flatten();
        // The decision of a run is that action, or else its first decisive step that a quarter of the runs lack.
        let find_decision = |run: &ClassifiedRun| {
            let is_contested =
                |class| count_runs(&runs, |run| run.has_completed(class)) * 4 <= runs.len() * 3;
            let requested = run.list_decisive_actions().find(|&(_, class)| Some(class) == requested_class);
            requested.or_else(|| run.list_decisive_actions().find(|&(_, class)| is_contested(class)))
        };
        let mut rivals = group_by_key(runs.iter().copied(), |run| find_decision(run).map(|(_, class)| class));
        let requested =
            requested_class.and_then(|class| runs.iter().copied().find(|run| run.has_completed(class)));
        let best_match = requested.or(voters.iter().copied().min_by_key(|run| run.is_uncertain))?;
        let mut procedure = rivals.remove(rivals.iter().position(|group| best_match.is_in(group))?);
        let mut share = support::compute_vote_share(&voters, &procedure);

        let is_settled = is_dialogue || best_match.has_same_template && share == 1.0;
        let has_same_steps = |run: &&ClassifiedRun| {
            best_match.list_decisive_actions().all(|(_, class)| run.has_completed(class))
        };
        let failures = classified.failures.iter().filter(has_same_steps).collect();
        let mut alternative = rivals.iter().chain([&failures]).find_map(|rival| {
            let get_decision_index = |run: &ClassifiedRun| {
                find_decision(run)
                    .or(run.list_decisive_actions().next())
                    .map_or(usize::MAX, |(index, _)| index)
            };
            let condition = find_condition([&procedure, rival], classified.evidence, get_decision_index)?;
            let rival_share = support::compute_vote_share(&voters, rival);
            // Between dissimilar tasks, a separating word or number may only reflect their topics.
            let needs_close_tasks = condition.is_task_word || condition.task_group == Some(1);
            let is_applicable = !(condition.is_task_word && (is_settled || rival[0].is_failure()))
                && support::have_similar_tasks(&procedure, rival, if needs_close_tasks { 2 } else { 3 });
            (is_applicable && share + rival_share >= MIN_MAJORITY_SHARE).then(|| (rival.clone(), condition))
        });
        let mut compared = procedure.clone();
        if let Some((rival, condition)) = &mut alternative {
            compared.extend(rival.iter());
            share = support::compute_vote_share(&voters, &compared);
            if condition.task_group == Some(1) && !rival[0].is_failure() {
                std::mem::swap(&mut procedure, rival);
                condition.descriptions.reverse();
                condition.task_group = Some(0);
            }
        }

        let priority = match is_dialogue {
            true => requested
                .and_then(|_| support::rate_request(task_stems, &procedure, &rivals, alternative.is_some())),
            false => support::rate_procedure(classified, &procedure, &compared, &runs, share),
        };
        // Several tasks that differ from this one only in their objects are a certain match, whatever their
        // similarity. Logs are excepted, because one changed identifier makes another error.
        let has_certain_match = select_closest_runs(&procedure).iter().any(|run| !run.is_uncertain)
            || !classified.evidence.task.matched.is_log()
                && count_runs(&procedure, |run| run.has_same_template) > 1;
        let priority = match alternative.as_ref().map_or(Some(0), |(_, condition)| condition.task_group) {
            Some(0) if has_certain_match => priority,
            Some(0) => {
                priority.filter(|priority| *priority == TipPriority::High).and(Some(TipPriority::Medium))
            }
            Some(_) => None,
            None => priority.and(Some(TipPriority::Medium)),
        };
        Some(Self { runs, procedure, priority, alternative, is_dialogue })
    }

    /// Returns the runs whose steps a tip may state for this task: none if the procedure is not supported,
    /// or depends on a condition that the task does not determine.
    pub(super) fn list_supporters(&self) -> RunGroup<'a> {
        let is_open = self.alternative.as_ref().is_some_and(|(_, condition)| condition.task_group.is_none());
        if is_open || self.priority.is_none() { Vec::new() } else { select_closest_runs(&self.procedure) }
    }
}

/// Returns the `runs` whose task has the template of the current task, or all of them if none has. Uncertain
/// matches alone do not exclude the other runs.
pub(super) fn select_closest_runs<'a>(runs: &[&'a ClassifiedRun<'a>]) -> RunGroup<'a> {
    let has_certain_match = runs.iter().any(|run| !run.is_uncertain);
    let has_match = runs.iter().any(|run| run.has_same_template && !(run.is_uncertain && has_certain_match));
    runs.iter().copied().filter(|run| run.has_same_template || !has_match).collect()
}

/// Returns the run, step index and class of each step error that shows a replaced command: since its last
/// success, the command has failed in two runs, and a command that no earlier run used has succeeded.
pub(super) fn list_replaced_actions<'a>(
    classified: &'a ClassifiedEvidence<'a>,
) -> impl Iterator<Item = (&'a ClassifiedRun<'a>, usize, StepClass)> {
    let get_time = |run: &ClassifiedRun| (!run.record.undated).then_some(run.record.at);
    let list_runs = || classified.failures.iter().chain(&classified.successes);
    let list_success_times =
        move |class| classified.successes.iter().filter(move |run| run.has_completed(class)).map(get_time);
    let is_replaced = move |class: StepClass| {
        let Some(last_success) = list_success_times(class).max() else { return false };
        let is_later = |run: &&ClassifiedRun| get_time(run) > last_success;
        let has_error = |run: &&ClassifiedRun| run.list_failed_actions().any(|(_, other)| other == class);
        let is_new = |(_, class)| list_success_times(class).all(|time| time > last_success);
        list_runs().filter(is_later).filter(has_error).count() >= 2
            && classified.successes.iter().any(|run| run.list_decisive_actions().any(is_new))
    };
    let errors =
        list_runs().flat_map(|run| run.list_failed_actions().map(move |(index, class)| (run, index, class)));
    let first_errors = group_by_key(errors, |(.., class)| *class).into_iter().map(|errors| errors[0]);
    first_errors.filter(move |&(.., class)| is_replaced(class))
}
