//! Hashes a record's fragments, so that a project's boilerplate can be learned without loading the text.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{BoilerplateSet, TaskFragments, matched_text::select_fragments};
use crate::{
    record::{Record, Step},
    text::{
        fragment::{FragmentSalience, count_content_words, count_words, ends_sentence},
        source::to_comparable_action,
        tokenizer::{combine_hashes, hash_word, split_words},
    },
};

/// The features of one fragment that fragment selection and boilerplate learning use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FragmentFeatures {
    /// A hash of the fragment without its values, so that "My number is 12" and "My number is 34" share it.
    #[serde(with = "postcard::fixint::le")]
    pub template: u32,
    pub salience: FragmentSalience,
    pub char_count: u16,
    /// The number of words hashed into `template`.
    pub word_count: u8,
    pub flags: u8,
}

impl FragmentFeatures {
    /// The fragment is from the context, not from the task.
    pub(crate) const IN_CONTEXT: u8 = 1;
    /// The fragment is a line of a log.
    pub(crate) const IN_LOG: u8 = 2;
    /// The fragment has a word that is neither a stop word nor a courtesy word.
    pub(crate) const HAS_CONTENT: u8 = 4;
    /// The fragment ends with sentence punctuation.
    pub(crate) const IS_SENTENCE: u8 = 8;
    pub(crate) const IS_QUESTION: u8 = 16;
    /// The fragment is in the matched text that its record was indexed by.
    pub(crate) const IS_MATCHED: u8 = 32;

    pub(crate) fn from_text(text: &str, salience: FragmentSalience, mut flags: u8) -> Self {
        let is_sentence = ends_sentence(text);
        // In a sentence or a field, capitalised words after the first are names. In a title they are not.
        let skips_names = flags & Self::IN_LOG == 0 && (is_sentence || text.contains(':'));
        let is_value = |index: usize, word: &str| {
            let is_name = word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
            word.contains(|c: char| c.is_numeric())
                || skips_names && index > 0 && (is_name || word.len() == 1)
        };
        let template_words = split_words(text).enumerate().filter(|&(index, word)| !is_value(index, word));
        let template_words: Vec<_> = template_words.map(|(_, word)| word).collect();
        for (flag, is_set) in [
            (Self::HAS_CONTENT, count_content_words(text) > 0),
            (Self::IS_SENTENCE, is_sentence),
            (Self::IS_QUESTION, text.ends_with(['?', '？', '؟'])),
        ] {
            flags |= if is_set { flag } else { 0 };
        }
        Self {
            template: template_words.iter().map(|word| hash_word(word)).fold(0, combine_hashes),
            salience,
            char_count: text.chars().count().try_into().unwrap_or(u16::MAX),
            word_count: count_words(&template_words.join(" ")).try_into().unwrap_or(u8::MAX),
            flags,
        }
    }

    pub(crate) fn has_flag(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// The fragments of one composite task, and a signature of the steps taken for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskFingerprint {
    pub(super) fragments: Vec<FragmentFeatures>,
    pub(super) response: ResponseSignature,
}

/// A summary of a record's steps, used to decide which tasks are related.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum ResponseSignature {
    /// The hash of the procedure that was followed. Tasks that share it are related.
    Procedure(u32),
    /// The steps failed, so they show nothing about the task.
    Failed,
    /// There are no steps, so the task counts as unrelated to all others.
    Missing,
}

impl TaskFingerprint {
    /// Returns the fingerprint of a stored record, or `None` if its task is not composite.
    pub(crate) fn from_record(record: &Record) -> Option<Self> {
        TaskFragments::from_task(&record.task, record.context.as_deref()).map(|task| Self::new(&task, record))
    }

    /// Returns the fingerprint of `record`, whose task has the fragments `task`.
    pub(crate) fn new(task: &TaskFragments, record: &Record) -> Self {
        let matched_lines: HashSet<_> = record.matched.get().unwrap_or_default().lines().collect();
        let flag_matched = |(text, features): (&String, &FragmentFeatures)| {
            let flag = if matched_lines.contains(text.as_str()) { FragmentFeatures::IS_MATCHED } else { 0 };
            FragmentFeatures { flags: features.flags | flag, ..*features }
        };
        let response = match record.get_successful_steps().unwrap_or(&record.actions) {
            [] => ResponseSignature::Missing,
            _ if record.is_failure() && record.correction.is_empty() => ResponseSignature::Failed,
            steps => ResponseSignature::Procedure(steps.iter().map(hash_action).fold(0, combine_hashes)),
        };
        Self { fragments: task.texts.iter().zip(&task.features).map(flag_matched).collect(), response }
    }

    /// Returns true if selection with `boilerplate` yields different fragments than the record was indexed
    /// by.
    pub(crate) fn is_outdated(&self, boilerplate: &BoilerplateSet) -> bool {
        let matched = (0..self.fragments.len())
            .filter(|&index| self.fragments[index].has_flag(FragmentFeatures::IS_MATCHED));
        !matched.eq(select_fragments(&self.fragments, boilerplate))
    }
}

/// Returns a hash of the action of `step` without its ids and amounts.
fn hash_action(step: &Step) -> u32 {
    let action = to_comparable_action(&step.action);
    let kept_words =
        split_words(&action).filter(|word| !word.starts_with(char::is_numeric) || word.len() < 3);
    kept_words.map(hash_word).fold(0, combine_hashes)
}
