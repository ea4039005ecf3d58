//! Finds the condition that separates two groups of runs: a threshold, a field's value or a word.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    HintEvidence,
    fields::{is_categorical, list_fields},
    runs::{ClassifiedRun, group_by_key, list_content_words},
};
use crate::{
    analysis::action_kind::is_lookup,
    personal_data::IdentifierMask,
    record::Record,
    text::{
        compile_regex,
        stems::hash_stem,
        stop_words::is_stop_word,
        tokenizer::{is_one_of, split_identifiers, split_words},
        truncate_bytes,
    },
};

/// The maximum expected number of conditions that would separate the groups as well by chance.
const MAX_CHANCE_SEPARATIONS: f64 = 0.11;
/// The minimum number of runs at which a condition may have one exception.
const MIN_RUNS_FOR_EXCEPTION: usize = 10;
/// The number of leading bytes of a task that are read, and the maximum length of an observation that is
/// read as a sentence.
const MAX_TEXT_BYTES: usize = 600;
const MAX_ATTRIBUTES_PER_RUN: usize = 150;
const TASK_SUBJECT: &str = "the task";

/// Matches a number (group 2), with its currency symbol (group 1) or the word after it (group 3).
static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?:([$€£¥])|^|[ (\n])([0-9]{1,4}(?:,[0-9]{3})*(?:\.[0-9]+)?)(?:[ -]?([a-zA-Zà-ÿ%€]+)|(?-u:\b))",
    )
});

#[derive(Clone, PartialEq)]
enum AttributeValue {
    Number(f64),
    Category(String),
    Word(String),
}

/// One fact that was known before a run's decision.
#[derive(Clone, PartialEq)]
struct Attribute {
    /// The subject of a sentence about the attribute, such as `the number of days`.
    subject: String,
    value: AttributeValue,
}

impl Attribute {
    /// Returns the position of the attribute's kind in the order in which the kinds are tried.
    fn get_kind_index(&self) -> usize {
        match self.value {
            AttributeValue::Number(_) => 0,
            AttributeValue::Word(_) if self.subject == TASK_SUBJECT => 1,
            AttributeValue::Category(_) => 2,
            AttributeValue::Word(_) => 3,
        }
    }

    /// Returns whether `attributes` have this value or, for a number, at most this value. Returns `None` if
    /// they lack the subject.
    fn evaluate_on(&self, attributes: &[Attribute]) -> Option<bool> {
        let mut values = attributes.iter().filter(|other| other.subject == self.subject).peekable();
        match (&self.value, &values.peek()?.value) {
            (AttributeValue::Number(limit), AttributeValue::Number(value)) => Some(value <= limit),
            (AttributeValue::Number(_), _) => None,
            _ => Some(values.any(|other| other.value == self.value)),
        }
    }
}

/// A condition that separates two groups of runs.
pub(super) struct SeparatingCondition {
    /// What held in the first group, and what held in the second.
    pub descriptions: [String; 2],
    /// The index of the group whose description the current task satisfies, if the task determines it.
    pub task_group: Option<usize>,
    /// True if the condition is a word of the task.
    pub is_task_word: bool,
}

/// Returns the condition that separates `groups`, unless chance could explain it. `get_decision_index`
/// returns the index of the first step of a run whose observation came too late to decide it.
pub(super) fn find_condition(
    groups: [&[&ClassifiedRun]; 2],
    HintEvidence { task, identifier_mask, .. }: &HintEvidence,
    get_decision_index: impl Fn(&ClassifiedRun) -> usize,
) -> Option<SeparatingCondition> {
    if groups.iter().any(|runs| runs.len() < 2) {
        return None;
    }
    // Copies of a run are no additional evidence.
    let groups = groups.map(|runs| {
        let attributes =
            runs.iter().map(|run| list_run_attributes(run, get_decision_index(run), identifier_mask));
        Vec::from_iter(group_by_key(attributes, Clone::clone).into_iter().map(|mut copies| copies.remove(0)))
    });
    let candidates = group_by_key(groups.iter().flatten().flatten(), |attribute| *attribute);
    let subject_count = group_by_key(&candidates, |copies| &copies[0].subject).len();
    let (attribute, true_group) =
        (0..4).flat_map(|kind| [(kind, 0), (kind, 1)]).find_map(|(kind, exceptions)| {
            let of_kind =
                candidates.iter().map(|copies| copies[0]).filter(|item| item.get_kind_index() == kind);
            select_separator(of_kind, &groups, exceptions, subject_count)
        })?;
    let (subject, task_attributes) = (&attribute.subject, list_task_attributes(task, identifier_mask));
    let mut is_true = attribute.evaluate_on(&task_attributes);
    let mut descriptions = match &attribute.value {
        AttributeValue::Number(limit) => {
            let get_number = |attributes: &Vec<Attribute>| match attributes
                .iter()
                .find(|other| other.subject == *subject)?
                .value
            {
                AttributeValue::Number(value) => Some(value),
                _ => None,
            };
            let numbers = groups[1 - true_group].iter().filter_map(get_number);
            let next = numbers.filter(|value| value > limit).fold(f64::INFINITY, f64::min);
            let value = get_number(&task_attributes);
            // No record shows what to do between the two groups.
            is_true = is_true.filter(|_| value.is_some_and(|value| value <= *limit || value >= next));
            let suffix = value.map(|value| format!(" (this task: {value})")).unwrap_or_default();
            [format!("{subject} is at most {limit}{suffix}"), format!("{subject} is at least {next}{suffix}")]
        }
        AttributeValue::Category(value) => {
            [format!("{subject} is {value}"), format!("{subject} is not {value}")]
        }
        AttributeValue::Word(word) => {
            if subject == TASK_SUBJECT {
                is_true = Some(
                    list_content_words(task.get_matched_text())
                        .any(|other| hash_stem(other) == hash_stem(word)),
                );
            }
            [format!("{subject} mentions \"{word}\""), format!("{subject} does not mention \"{word}\"")]
        }
    };
    descriptions.rotate_left(true_group);
    Some(SeparatingCondition {
        descriptions,
        task_group: is_true.map(|is_true| if is_true { true_group } else { 1 - true_group }),
        is_task_word: subject == TASK_SUBJECT,
    })
}

/// Returns the most significant of `candidates` that separates `groups` with exactly `exception_count`
/// exceptions, and the index of the group in which it is true.
///
/// This is Fisher's exact test, corrected for the candidates whose frequency would allow such a
/// separation, but for at least `subject_count` tests.
fn select_separator<'a>(
    candidates: impl Iterator<Item = &'a Attribute>,
    groups: &[Vec<Vec<Attribute>>; 2],
    exception_count: usize,
    subject_count: usize,
) -> Option<(&'a Attribute, usize)> {
    let (mut separators, mut test_count) = (Vec::new(), 0.0);
    for candidate in candidates {
        // The number of runs of each group in which the candidate is true, and in which it is defined.
        let counts = groups.each_ref().map(|runs| {
            let results = runs.iter().filter_map(|attributes| candidate.evaluate_on(attributes));
            results
                .fold((0, 0), |(true_count, count), is_true| (true_count + usize::from(is_true), count + 1))
        });
        for true_group in [0, 1] {
            let ((hits, size), (other_hits, other_size)) = (counts[true_group], counts[1 - true_group]);
            let covers_groups =
                size * 2 > groups[true_group].len() && other_size * 2 > groups[1 - true_group].len();
            if !covers_groups
                || size.min(other_size) < 2 + exception_count
                || (hits + other_hits).abs_diff(size) > exception_count
            {
                continue;
            }
            test_count += 1.0;
            let has_enough_runs = exception_count == 0 || size + other_size >= MIN_RUNS_FOR_EXCEPTION;
            if size - hits + other_hits == exception_count && has_enough_runs {
                let probability = count_subsets(size, hits) * count_subsets(other_size, other_hits)
                    / count_subsets(size + other_size, hits + other_hits);
                separators.push((probability, candidate, true_group));
            }
        }
    }
    let (probability, attribute, true_group) = separators.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    // Candidates that separate the groups equally well, such as the words of one phrase, are one test.
    let other_test_count = test_count - (separators.len() - 1) as f64;
    (probability * other_test_count.max(subject_count as f64) <= MAX_CHANCE_SEPARATIONS)
        .then_some((attribute, *true_group))
}

/// Returns the binomial coefficient.
fn count_subsets(set_size: usize, subset_size: usize) -> f64 {
    (0..subset_size).map(|index| (set_size - index) as f64 / (index + 1) as f64).product()
}

/// Returns the attributes of the task of `run`, then those of its observations before `decision_index`,
/// latest first.
fn list_run_attributes(run: &ClassifiedRun, decision_index: usize, mask: &IdentifierMask) -> Vec<Attribute> {
    let mut attributes = list_task_attributes(run.record, mask);
    // A correction has no observations, so those of the corrected run's lookups are read.
    let is_correction = run.trajectory.is_correction();
    for (index, step) in run.record.actions.iter().enumerate().take(MAX_ATTRIBUTES_PER_RUN).rev() {
        let is_read = is_lookup(&step.action) && (is_correction || index < decision_index);
        let Some(observation) = step.observation.as_deref().filter(|_| is_read) else { continue };
        let field_start = attributes.len();
        // A field with several values belongs to the items of a list, and does not describe the run.
        let fields = group_by_key(list_fields(observation).take(MAX_ATTRIBUTES_PER_RUN), |&(name, _)| name);
        let single_valued = fields.iter().filter(|copies| copies.iter().all(|field| *field == copies[0]));
        attributes.extend(single_valued.filter_map(|copies| to_field_attribute(copies[0], mask)));
        if attributes.len() == field_start && observation.len() <= MAX_TEXT_BYTES {
            let verb = split_words(&step.action).next().unwrap_or_default();
            attributes.extend(list_text_attributes(
                observation,
                &format!("the result of the `{verb}` step"),
                mask,
            ));
        }
    }
    attributes.truncate(MAX_ATTRIBUTES_PER_RUN);
    attributes
}

fn list_task_attributes(task: &Record, mask: &IdentifierMask) -> Vec<Attribute> {
    let conditions = task.conditions.iter().map(|(name, value)| Attribute {
        subject: format!("the condition `{name}`"),
        value: AttributeValue::Category(value.clone()),
    });
    let text = truncate_bytes(task.get_matched_text(), MAX_TEXT_BYTES);
    let fields = [text].into_iter().chain(task.context.as_deref()).flat_map(list_fields);
    let fields =
        fields.filter(|_| !task.matched.is_log()).filter_map(|field| to_field_attribute(field, mask));
    conditions.chain(list_text_attributes(text, TASK_SUBJECT, mask)).chain(fields).collect()
}

fn to_field_attribute((name, value): (&str, &str), mask: &IdentifierMask) -> Option<Attribute> {
    if mask.contains(value) {
        return None;
    }
    let is_identifier = split_identifiers(name).any(|part| is_one_of(part, &["id", "number", "no"]));
    let value = match value.parse::<f64>() {
        Ok(number) if number.is_finite() && !is_identifier => AttributeValue::Number(number),
        _ if is_categorical(value) => AttributeValue::Category(value.to_owned()),
        _ => return None,
    };
    Some(Attribute { subject: format!("`{name}`"), value })
}

/// Returns the quantities and the words of `text`. `subject` names the text. Identifiers in `mask` are
/// skipped, because the mask would not recognise them in lower case or as a number.
fn list_text_attributes(text: &str, subject: &str, mask: &IdentifierMask) -> Vec<Attribute> {
    let quantities =
        QUANTITY.captures_iter(text).filter(|captures| !mask.contains(&captures[2])).filter_map(|captures| {
            let subject = match (captures.get(1), captures.get(3)) {
                (Some(currency), _) => format!("the amount in {}", currency.as_str()),
                (_, unit) => {
                    let unit =
                        unit.map(|unit| unit.as_str().to_lowercase()).filter(|unit| !is_stop_word(unit))?;
                    let is_singular = &captures[2] == "1" && unit.len() > 2 && !unit.ends_with('s');
                    format!("the number of {unit}{}", if is_singular { "s" } else { "" })
                }
            };
            Some(Attribute {
                subject,
                value: AttributeValue::Number(captures[2].replace(',', "").parse().ok()?),
            })
        });
    let to_attribute = |word: &str| Attribute {
        subject: subject.to_owned(),
        value: AttributeValue::Word(word.to_lowercase()),
    };
    quantities.chain(list_content_words(text).filter(|word| !mask.contains(word)).map(to_attribute)).collect()
}
