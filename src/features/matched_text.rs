//! Selects the matched text of a task: the fragments that distinguish it from other tasks of its project.

use std::{cmp::Reverse, collections::HashSet};

use super::{BoilerplateSet, fingerprint::FragmentFeatures};
use crate::{
    personal_data::remove_contacts,
    record::MatchedText,
    text::{
        fragment::{FragmentSalience, TextSegmentation, segment_text},
        html, log, strip_ansi_escapes,
        tokenizer::{hash_word, split_words},
        truncate_bytes,
    },
};

/// A task on one line of at most this many bytes, without a context, is matched whole.
const MAX_SIMPLE_TASK_BYTES: usize = 200;
/// The maximum number of candidate fragments, applied separately to the task and to its context.
const MAX_CANDIDATES: usize = 64;
/// The character budget for a message, chosen to fit the embedding model's window of 256 tokens.
const MAX_MESSAGE_CHARS: usize = 900;
/// The character budget for a log. It is small because the first errors are the causes, and later ones are
/// mostly their effects.
const MAX_LOG_CHARS: usize = 400;
/// A task of at most this many words without closing punctuation is a subject line, and its context is the
/// description.
const MAX_SUBJECT_WORDS: usize = 8;
/// A task of at most this many words is matched together with its context, regardless of punctuation.
const MAX_GENERIC_WORDS: usize = 3;

/// Returns true if `task` and `context` may have parts that are irrelevant to matching.
pub(crate) fn is_composite(task: &str, context: Option<&str>) -> bool {
    context.is_some() || task.len() > MAX_SIMPLE_TASK_BYTES || task.contains('\n')
}

/// The fragments of a task and its context from which the matched text is selected, in text order.
#[derive(Debug, Default)]
pub(crate) struct TaskFragments {
    pub(super) texts: Vec<String>,
    pub(super) features: Vec<FragmentFeatures>,
}

impl TaskFragments {
    /// Segments a task and its context. Returns `None` if the task is matched whole.
    pub(crate) fn from_task(task: &str, context: Option<&str>) -> Option<Self> {
        if !is_composite(task, context) {
            return None;
        }
        let mut fragments = Self::default();
        fragments.add_text(task, 0);
        context.into_iter().for_each(|context| fragments.add_text(context, FragmentFeatures::IN_CONTEXT));
        Some(fragments)
    }

    fn add_text(&mut self, text: &str, mut flags: u8) {
        let unstyled = strip_ansi_escapes(text);
        let text = html::to_plain_text(&unstyled);
        let TextSegmentation { is_log, fragments } = segment_text(&text);
        flags |= if is_log { FragmentFeatures::IN_LOG } else { 0 };
        // Among low-salience fragments, prefer the end of a log (its cause) and the start of a message (its
        // subject).
        let mut order: Vec<_> = (0..fragments.len()).collect();
        order.sort_by_key(|&index| {
            let prefers_end = is_log && fragments[index].salience <= FragmentSalience::Background;
            (Reverse(fragments[index].salience), if prefers_end { usize::MAX - index } else { index })
        });
        let mut candidates = Vec::new();
        let mut seen_texts: HashSet<_> = self.texts.iter().cloned().collect();
        for index in order.into_iter().take(16 * MAX_CANDIDATES) {
            let (raw, salience) = (&text[fragments[index].span.clone()], fragments[index].salience);
            // Noise is a candidate only in a text that has nothing else.
            let has_better = candidates
                .first()
                .is_some_and(|(_, _, it): &(_, _, FragmentFeatures)| it.salience > salience);
            if candidates.len() == MAX_CANDIDATES || salience == FragmentSalience::Noise && has_better {
                break;
            }
            let normalized = normalize_fragment(raw, is_log || salience == FragmentSalience::Error);
            if is_selectable(&normalized, flags) && seen_texts.insert(normalized.clone()) {
                let features = FragmentFeatures::from_text(&normalized, salience, flags);
                candidates.push((index, normalized, features));
            }
        }
        candidates.sort_unstable_by_key(|(index, ..)| *index);
        for (_, text, features) in candidates {
            self.texts.push(text);
            self.features.push(features);
        }
    }

    /// Returns the selected fragments, one per line, or a prefix of `task` if none is selected.
    pub(crate) fn select_text(&self, task: &str, boilerplate: &BoilerplateSet) -> MatchedText {
        let selected = select_fragments(&self.features, boilerplate);
        let lines: Vec<_> = selected.iter().map(|&index| self.texts[index].as_str()).collect();
        let is_log = selected.iter().any(|&index| self.features[index].has_flag(FragmentFeatures::IN_LOG));
        let text = if lines.is_empty() { truncate_bytes(task, MAX_MESSAGE_CHARS) } else { &lines.join("\n") };
        MatchedText::new(text.to_owned(), is_log)
    }
}

fn normalize_fragment(raw: &str, is_program_output: bool) -> String {
    let unquoted = raw.trim_start_matches(['>', ' ', '\t']);
    let stable =
        if is_program_output { log::remove_volatile_values(unquoted) } else { remove_contacts(unquoted) };
    stable.split_whitespace().filter(|token| *token != ">").collect::<Vec<_>>().join(" ")
}

/// Returns true if `text` has words, and is neither a single tag nor a long comma-separated list in a
/// context.
fn is_selectable(text: &str, flags: u8) -> bool {
    let hashes: Vec<_> =
        split_words(text).filter(|word| word.contains(char::is_alphabetic)).map(hash_word).collect();
    let is_inventory = || text.matches(", ").count() >= 8 && text.matches(", ").count() * 4 >= hashes.len();
    let is_tag = text.starts_with('<') && text.ends_with('>') && hashes.len() == 1;
    !(hashes.is_empty() || is_tag || flags == FragmentFeatures::IN_CONTEXT && is_inventory())
}

/// Returns the indexes of the fragments that make up the matched text, in ascending order.
pub(super) fn select_fragments(fragments: &[FragmentFeatures], boilerplate: &BoilerplateSet) -> Vec<usize> {
    let list_indexes = |in_context: bool| -> Vec<usize> {
        (0..fragments.len())
            .filter(|&index| fragments[index].has_flag(FragmentFeatures::IN_CONTEXT) == in_context)
            .collect()
    };
    let (task_indexes, context_indexes) = (list_indexes(false), list_indexes(true));
    let from_task = select_distinctive(fragments, &task_indexes, boilerplate);
    let from_context = select_distinctive(fragments, &context_indexes, boilerplate);

    let is_log_error = |&index: &usize| {
        fragments[index].has_flag(FragmentFeatures::IN_LOG)
            && fragments[index].salience >= FragmentSalience::Body
    };
    let word_count: usize = from_task.iter().map(|&index| usize::from(fragments[index].word_count)).sum();
    let is_subject =
        task_indexes.len() == 1 && !fragments[task_indexes[0]].has_flag(FragmentFeatures::IS_SENTENCE);
    let needs_context = word_count <= if is_subject { MAX_SUBJECT_WORDS } else { MAX_GENERIC_WORDS }
        || from_context.iter().any(is_log_error) && !from_task.iter().any(is_log_error);
    let mut selected = from_task;
    if needs_context {
        // A subject such as "Help" adds nothing to the description.
        selected.retain(|&index| {
            from_context.is_empty() || fragments[index].has_flag(FragmentFeatures::HAS_CONTENT)
        });
        selected.extend(from_context);
    }
    if selected.is_empty() {
        // Every fragment recurs, so the task is a standard request of the project. Select its rarest
        // fragments.
        let get_rank = |&index: &usize| {
            (
                fragments[index].salience < FragmentSalience::Body,
                boilerplate.get_task_count(&fragments[index]),
            )
        };
        let best_rank = task_indexes.iter().map(get_rank).min();
        selected = task_indexes.into_iter().filter(|index| Some(get_rank(index)) == best_rank).collect();
    }
    fit_to_budget(fragments, selected)
}

/// Returns those `indexes` whose fragments are the most salient of the ones that are not boilerplate.
fn select_distinctive(
    fragments: &[FragmentFeatures],
    indexes: &[usize],
    boilerplate: &BoilerplateSet,
) -> Vec<usize> {
    let mut distinctive = indexes.to_vec();
    distinctive.retain(|&index| boilerplate.get_task_count(&fragments[index]).is_none());
    let has_content = |salience: FragmentSalience| {
        distinctive.iter().any(|&index| {
            fragments[index].salience == salience && fragments[index].has_flag(FragmentFeatures::HAS_CONTENT)
        })
    };
    let is_log = indexes.first().is_some_and(|&index| fragments[index].has_flag(FragmentFeatures::IN_LOG));
    let selected_saliences: &[FragmentSalience] =
        match (is_log, has_content(FragmentSalience::Error), has_content(FragmentSalience::Body)) {
            (true, true, _) => &[FragmentSalience::Error, FragmentSalience::ErrorDetail],
            // The error line is boilerplate, so its location and source line distinguish the task.
            (true, false, _) if has_content(FragmentSalience::ErrorDetail) => {
                &[FragmentSalience::Body, FragmentSalience::ErrorDetail]
            }
            (_, true, _) | (_, _, true) => &[FragmentSalience::Error, FragmentSalience::Body],
            // A message with no content of its own, such as "see below", is matched by the text that it
            // quotes.
            _ => &[
                FragmentSalience::Error,
                FragmentSalience::Body,
                FragmentSalience::ErrorDetail,
                FragmentSalience::Background,
            ],
        };
    distinctive.retain(|&index| selected_saliences.contains(&fragments[index].salience));
    distinctive
}

/// Limits `selected` to the character budget, preferring errors to their detail and questions to statements.
fn fit_to_budget(fragments: &[FragmentFeatures], mut selected: Vec<usize>) -> Vec<usize> {
    let is_log = selected.iter().any(|&index| fragments[index].has_flag(FragmentFeatures::IN_LOG));
    let mut remaining_chars = if is_log { MAX_LOG_CHARS } else { MAX_MESSAGE_CHARS };
    selected.sort_by_key(|&index| {
        let fragment = &fragments[index];
        let prefers_end = fragment.has_flag(FragmentFeatures::IN_LOG)
            && fragment.salience <= FragmentSalience::Body
            && fragment.salience != FragmentSalience::ErrorDetail;
        (
            Reverse(fragment.salience),
            !fragment.has_flag(FragmentFeatures::IS_QUESTION),
            if prefers_end { usize::MAX - index } else { index },
        )
    });
    selected.retain(|&index| {
        let after = remaining_chars.checked_sub(usize::from(fragments[index].char_count));
        after.inspect(|&after| remaining_chars = after).is_some()
    });
    selected.sort_unstable();
    selected
}
