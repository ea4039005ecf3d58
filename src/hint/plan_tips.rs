//! Builds the tips that state a procedure: exact commands in the imitation mode, and milestones with their
//! expected results in the strategic mode.

use super::{
    HintEvidence, HintTip, TipKind, TipPriority,
    consensus::{Consensus, select_closest_runs},
    escape,
    runs::{ClassifiedRun, StepClass, count_runs, list_content_words},
    step_adapter::{MAX_ACTION_CHARS, StepAdapter},
};
use crate::{
    record::{Mode, Record},
    text::{
        stems::hash_stem,
        tokenizer::{contains_token, split_tokens},
    },
};

/// The maximum number of steps in one tip.
const MAX_TIP_STEPS: usize = 12;
/// The maximum length of an observation from which an expected result is derived.
const MAX_RESULT_BYTES: usize = 100;
/// The number of best matches whose common steps are stated if they disagree on the procedure.
const COMPARED_RUN_COUNT: usize = 6;

/// Returns the tips that `consensus` supports, in the style of `mode`.
pub(super) fn build_plan_tips(mode: Mode, consensus: &Consensus, evidence: &HintEvidence) -> Vec<HintTip> {
    let Consensus { runs, procedure, priority, alternative, is_dialogue } = consensus;
    let build_tip = |priority, trigger, group: &[&ClassifiedRun], is_selected: &dyn Fn(StepClass) -> bool| {
        let mut tip = HintTip::new(TipKind::Strategy, priority, trigger).with_sources(group);
        tip.steps = format_steps(mode, group, evidence, is_selected);
        tip
    };
    let is_decided = !consensus.list_supporters().is_empty();
    let mut tips = Vec::new();
    let compared = &runs[..runs.len().min(COMPARED_RUN_COUNT)];
    let is_common_lookup = |class: StepClass| {
        !is_decided
            && !class.is_decisive
            && count_runs(compared, |run| run.has_completed(class)) * 4 > compared.len() * 3
    };
    if !is_decided
        && compared.len() > 2
        && compared.iter().any(|run| !run.is_uncertain)
        && mode != Mode::Corrective
    {
        let trigger = "similar runs made these lookups; decide the next step from the results";
        let is_lookup = |class| {
            let is_lookup_step = |&(index, other): &(usize, _)| {
                other == class && compared[0].trajectory.actions[index].is_lookup
            };
            is_common_lookup(class) && compared[0].actions.iter().any(is_lookup_step)
        };
        tips.push(build_tip(TipPriority::Medium, trigger.to_owned(), compared, &is_lookup));
    }
    let Some(priority) = *priority else { return tips };
    let mut push_procedure = |priority, trigger, group: &[&ClassifiedRun]| {
        let mut tip = build_tip(priority, trigger, group, &|class| !is_common_lookup(class));
        // That similar runs changed nothing is advice only under a condition, or for the same task.
        let is_read_only = group.iter().all(|run| run.list_decisive_actions().next().is_none());
        let has_reply = group[0].trajectory.actions.iter().any(|action| action.is_non_action);
        if is_read_only
            && has_reply
            && (alternative.is_some() || group.iter().any(|run| run.has_same_template))
        {
            tip.steps.push("reply without changing any state".to_owned());
        }
        tips.push(tip);
    };
    match alternative {
        Some((rival, condition)) => {
            let [own, other] = &condition.descriptions;
            let prefix = if priority == TipPriority::High { "" } else { "only if " };
            push_procedure(priority, format!("{prefix}{own}; {}", format_support(procedure)), procedure);
            if !rival[0].is_failure() {
                let rival_priority = if is_decided { TipPriority::Low } else { priority };
                push_procedure(rival_priority, format!("only if {other}; {}", format_support(rival)), rival);
            }
        }
        None if *is_dialogue => {
            let counts = format!("{} of {} similar cases", procedure.len(), runs.len());
            let trigger = format!(
                "only if the user confirms the request and the lookups show that it is allowed, as in {counts}"
            );
            push_procedure(priority, trigger, procedure);
        }
        None => push_procedure(
            priority,
            format_trigger(priority, &select_closest_runs(procedure), &evidence.task),
            procedure,
        ),
    }
    tips
}

/// Formats the task of the first of `runs`, and their number, as the trigger of a tip with `priority`.
pub(super) fn format_trigger(priority: TipPriority, runs: &[&ClassifiedRun], task: &Record) -> String {
    let record = runs[0].record;
    let mut trigger = match priority {
        _ if record.task == task.task => "the same task was run before".to_owned(),
        TipPriority::High => {
            format!("the task is like \"{}\"", escape::escape_line(record.get_matched_text(), 110))
        }
        _ => format!("only if the task is like \"{}\"", escape::escape_line(record.get_matched_text(), 170)),
    };
    for (name, value) in record.conditions.iter().take(3) {
        let current_value = task.conditions.get(name).filter(|current_value| *current_value != value);
        trigger += &format!(" under {name}={value}");
        trigger.extend(current_value.map(|current_value| format!(" (now {current_value})")));
    }
    format!("{trigger}; {}", format_support(runs))
}

pub(super) fn format_support(runs: &[&ClassifiedRun]) -> String {
    let labels = [
        (runs.iter().any(|run| !run.record.correction.is_empty()), ", with a person's correction"),
        (runs.iter().all(|run| run.is_self_judged()), ", self-judged"),
        (runs.iter().all(|run| run.is_uncertain), ", uncertain match"),
    ];
    let labels: String = labels.into_iter().filter_map(|(applies, label)| applies.then_some(label)).collect();
    match runs.len() {
        1 => format!("based on one record{labels}"),
        count => format!("{count} records agree{labels}"),
    }
}

/// Formats the steps that most of the closest runs of `group` took, and whose class `is_selected`.
pub(super) fn format_steps(
    mode: Mode,
    group: &[&ClassifiedRun],
    evidence: &HintEvidence,
    is_selected: &dyn Fn(StepClass) -> bool,
) -> Vec<String> {
    let supporters = select_closest_runs(group);
    let is_agreed = |class: StepClass| {
        // A correction omits the lookups, so it does not count against one.
        let is_missing = |run: &ClassifiedRun| {
            !run.has_completed(class) && (class.is_decisive || !run.trajectory.is_correction())
        };
        count_runs(&supporters, is_missing) * 2 < supporters.len()
    };
    let count_disputed =
        |run: &ClassifiedRun| run.list_decisive_actions().filter(|&(_, class)| !is_agreed(class)).count();
    let is_best_correction =
        |run: &ClassifiedRun| run.trajectory.is_correction() && std::ptr::eq(run, supporters[0]);
    // A run in which a word of either task also named something else would be adapted wrongly.
    let count_parameter_uses = |run: &ClassifiedRun| {
        let words = run
            .list_decisive_actions()
            .flat_map(|(index, _)| list_content_words(&run.trajectory.steps[index].action));
        let is_adapted = run.has_same_template && run.record.task != evidence.task.task;
        words
            .filter(|word| {
                is_adapted && (run.task_stems.contains(&hash_stem(word)) || evidence.task.task.contains(word))
            })
            .count()
    };
    let get_cost = |run: &&&ClassifiedRun| {
        (run.is_uncertain, !is_best_correction(run), count_disputed(run) > 0, count_parameter_uses(run))
    };
    let Some(run) = supporters.iter().min_by_key(get_cost) else { return Vec::new() };
    let adapter = StepAdapter::new(&run.trajectory, group, evidence);
    let mut lines = Vec::new();
    for reusable in adapter.select_reusable_steps() {
        let Some(&(index, class)) = run.actions.iter().find(|(index, _)| *index == reusable.step_index)
        else {
            continue;
        };
        let is_milestone =
            class.is_decisive || mode == Mode::Strategic && run.trajectory.actions[index].is_lookup;
        if !is_selected(class)
            || !is_agreed(class) && !is_best_correction(run)
            || mode != Mode::Imitation && !is_milestone
        {
            continue;
        }
        let mut line = adapter.adapt_action(index, MAX_ACTION_CHARS);
        // A compound tool name identifies the step. A generic tool, such as `bash`, needs its arguments.
        if mode != Mode::Imitation
            && let Some((tool, _)) = line.split_once("({")
            && tool.contains('_')
            && !tool.contains(' ')
            && line.contains('<')
        {
            line = tool.to_owned();
        }
        if mode == Mode::Strategic {
            line.extend(
                find_expected_result(run, index, class, group).map(|result| format!(" (expect: {result})")),
            );
        } else if reusable.probe_count > 0
            && !lines.iter().any(|line: &String| line.ends_with("until found)"))
        {
            line += " (try others until found)";
        }
        lines.push(line);
    }
    lines.dedup();
    let is_incomplete = count_disputed(run) > 0 && !is_best_correction(run) && !lines.is_empty();
    if lines.len() > MAX_TIP_STEPS
        || is_incomplete && run.list_decisive_actions().any(|(_, class)| is_selected(class))
    {
        lines.truncate(MAX_TIP_STEPS - 1);
        lines.push(format!("(incomplete: see record {} for further steps)", run.record.id));
    }
    lines
}

/// Returns the observation of step `index` of `run`, reduced to the words that most runs of `group` on other
/// tasks also observed for `class`.
fn find_expected_result(
    run: &ClassifiedRun,
    index: usize,
    class: StepClass,
    group: &[&ClassifiedRun],
) -> Option<String> {
    let observation =
        run.trajectory.steps[index].observation.as_deref().filter(|text| text.len() <= MAX_RESULT_BYTES)?;
    let references =
        Vec::from_iter(group.iter().copied().filter(|other| other.record.task != run.record.task));
    let is_observed = |other: &ClassifiedRun, key| {
        let steps = other.list_completed_actions().filter(|&(_, other_class)| other_class == class);
        steps
            .filter_map(|(index, _)| other.trajectory.steps[index].observation.as_deref())
            .any(|text| contains_token(text, key))
    };
    let is_argument = |key| run.trajectory.actions[index].is_from_context(key);
    let mut words: Vec<_> = split_tokens(observation)
        .map(|token| {
            let is_common =
                count_runs(&references, |other| is_observed(other, token.key)) * 2 > references.len();
            if is_common && !is_argument(token.key) { token.text } else { "…" }
        })
        .collect();
    words.dedup();
    (words.iter().filter(|word| **word != "…").count() * 2 > words.len()).then(|| words.join(" "))
}
