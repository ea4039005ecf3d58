//! Extracts weighted features of a list of steps, which describe the procedure independently of its
//! arguments.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::NgramSet;
use crate::{
    record::Step,
    text::{
        is_prose,
        source::to_comparable_action,
        tokenizer::{combine_hashes, hash_word, split_words},
        truncate_bytes,
    },
};

const MAX_FEATURES: usize = 64;
const MAX_NGRAMS: usize = 192;
/// N-grams are taken from this many leading bytes of each of this many steps.
const MAX_NGRAM_STEP_BYTES: usize = 600;
const MAX_NGRAM_STEPS: usize = 8;
const MAX_WORDS_PER_STEP: usize = 64;
/// The weight of an argument in a one-step list, relative to 1 for a word that the step introduces. It is
/// lower in a longer list, which is described by its verbs.
const ARGUMENT_WEIGHT: f32 = 0.3;
/// A verb used in more distinct steps than this indicates a search or a routine, and has a lower weight.
const MAX_FULL_WEIGHT_VERB_USES: f32 = 2.0;
/// The maximum combined weight of a step's words, relative to 1 for a verb.
const MAX_STEP_WORDS_WEIGHT: f32 = 2.0;
/// Features with a lower weight do not distinguish the variants of a task.
const MIN_MAIN_FEATURE_WEIGHT: u8 = 96;

/// The features of a list of steps: each verb, whether it was repeated, and the words used with it.
///
/// A step's verb is its first word. A later word is an argument, with a low weight, if it occurred in the
/// task, an earlier step or an earlier observation. Long numbers are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ProcedureFeatures {
    /// Feature hashes in ascending order, each with a weight from 1 to 255.
    pub features: Vec<(u32, u8)>,
    /// The character n-grams of the actions.
    pub ngrams: NgramSet,
    /// True if most actions are sentences, which can be reworded without changing the procedure.
    pub is_prose: bool,
}

impl ProcedureFeatures {
    pub(super) fn from_steps(task: &str, steps: &[Step]) -> Self {
        let mut seen_words: HashSet<u32> = split_words(task).map(hash_word).collect();
        let mut seen_steps = HashSet::new();
        let mut verb_counts = HashMap::<u32, f32>::new();
        let mut word_weights = HashMap::<(u32, u32), f32>::new();
        let steps: Vec<_> = steps.iter().filter(|step| !step.is_thought()).collect();
        let argument_weight = ARGUMENT_WEIGHT / (steps.len() as f32).sqrt();
        let excerpts =
            steps.iter().take(MAX_NGRAM_STEPS).map(|step| truncate_bytes(&step.action, MAX_NGRAM_STEP_BYTES));
        let ngrams = NgramSet::from_text(&Vec::from_iter(excerpts).join("\n"), MAX_NGRAMS);
        let is_prose = 2 * steps.iter().filter(|step| is_prose(&step.action)).count() > steps.len();
        for step in steps {
            let action = to_comparable_action(&step.action);
            let mut step_words = split_words(&action).take(MAX_WORDS_PER_STEP);
            let Some(verb) = step_words.next().map(hash_word) else { continue };
            let mut later_words: Vec<_> =
                step_words.map(|word| (hash_word(word), is_long_number(word))).collect();
            if seen_steps.insert(later_words.iter().map(|&(word, _)| word).fold(verb, combine_hashes)) {
                later_words.sort_unstable();
                later_words.dedup();
                *verb_counts.entry(verb).or_default() += 1.0;
                let word_scale = (MAX_STEP_WORDS_WEIGHT / later_words.len() as f32).min(1.0).sqrt();
                for (word, _) in later_words.into_iter().filter(|&(_, is_number)| !is_number) {
                    let weight = if seen_words.insert(word) { 1.0 } else { argument_weight };
                    *word_weights.entry((verb, word)).or_default() += word_scale * weight;
                }
            }
            seen_words.extend(step.observation.iter().flat_map(|text| split_words(text)).map(hash_word));
        }
        let verb_weight = |use_count: f32| (MAX_FULL_WEIGHT_VERB_USES / use_count).min(1.0);
        let verbs = verb_counts.iter().map(|(&verb, &use_count)| (verb, verb_weight(use_count)));
        let repeats = verb_counts
            .iter()
            .filter(|&(_, &use_count)| use_count > 1.0)
            .map(|(&verb, &use_count)| (combine_hashes(verb, verb), verb_weight(use_count)));
        let word_weights = word_weights
            .iter()
            .map(|(&(verb, word), sum)| (combine_hashes(verb, word), sum / verb_counts[&verb]));
        let mut features: Vec<_> = verbs
            .chain(repeats)
            .chain(word_weights)
            .map(|(hash, weight)| (hash, (weight * 255.0).ceil() as u8))
            .collect();
        features.sort_unstable_by_key(|&(hash, weight)| (u8::MAX - weight, hash));
        features.truncate(MAX_FEATURES);
        features.sort_unstable();
        features.dedup_by_key(|&mut (hash, _)| hash);
        Self { features, ngrams, is_prose }
    }

    /// Returns true if a step may have `verb`. A list of `MAX_FEATURES` features may have been truncated, so
    /// it always matches.
    pub(super) fn may_contain_verb(&self, verb: u32) -> bool {
        self.features.len() >= MAX_FEATURES
            || self.features.binary_search_by_key(&verb, |&(hash, _)| hash).is_ok()
    }

    /// Returns a hash of the features with a weight of at least `MIN_MAIN_FEATURE_WEIGHT`.
    pub(super) fn hash_main_features(&self) -> u32 {
        self.features
            .iter()
            .filter(|&&(_, weight)| weight >= MIN_MAIN_FEATURE_WEIGHT)
            .map(|&(hash, _)| hash)
            .fold(0, combine_hashes)
    }
}

/// Returns true if `word` has four or more digits, like an id or an amount and unlike a queue or team number.
/// `ActionToken::is_identifier` is too broad here: it also accepts labels such as `TIER2`.
fn is_long_number(word: &str) -> bool {
    word.bytes().filter(u8::is_ascii_digit).count() >= 4
}
