//! Replaces whole-word occurrences of a set of values with their placeholders.

use std::{borrow::Cow, collections::BTreeMap};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::{
    ValueKind,
    lexicon::{WordClass, classify_word},
    names::ends_with_determiner,
    tokens::attaches_words,
};
use crate::record::{Record, Step};

#[derive(Clone, Debug, Default)]
pub(super) struct ValueReplacer {
    matcher: Option<AhoCorasick>,
    kinds: Vec<ValueKind>,
}

impl ValueReplacer {
    pub(crate) fn new(patterns: BTreeMap<String, ValueKind>) -> Self {
        let mut builder = AhoCorasick::builder();
        // The automaton is used on a few short texts, so building it fast matters more than running it fast.
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
        let build =
            || builder.build(patterns.keys()).expect("a record is far below the automaton's size limit");
        Self { matcher: (!patterns.is_empty()).then(build), kinds: patterns.into_values().collect() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.matcher.is_none()
    }

    pub(crate) fn mask_record(&self, record: &mut Record) {
        let Record { task, context, matched, actions, correction, outcome, paths, conditions, .. } = record;
        let is_log = matched.is_log();
        if let Some(text) = matched.get_mut() {
            self.mask_matched_text(text, is_log);
        }
        let optional = [context.as_mut(), outcome.detail.as_mut(), outcome.reason.as_mut()];
        let texts = optional.into_iter().flatten().chain([task]).chain(paths).chain(conditions.values_mut());
        texts.for_each(|text| self.mask_text(text));
        self.mask_steps(actions);
        self.mask_steps(correction);
    }

    /// The matched text of a message has different line breaks than the task, so white space is collapsed.
    pub(super) fn mask_matched_text(&self, text: &mut String, is_log: bool) {
        let unwrapped = if is_log { text.clone() } else { collapse_whitespace(text) };
        if let Cow::Owned(masked) = self.replace_values(&unwrapped, true) {
            *text = masked;
        }
    }

    pub(crate) fn mask_steps(&self, steps: &mut [Step]) {
        steps
            .iter_mut()
            .flat_map(|step| step.observation.iter_mut().chain([&mut step.action]))
            .for_each(|text| self.mask_text(text));
    }

    pub(crate) fn mask_text(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.replace_values(text, false) {
            *text = masked;
        }
    }

    pub(crate) fn replace_values<'a>(&self, text: &'a str, masks_signature_anywhere: bool) -> Cow<'a, str> {
        let Some(matcher) = &self.matcher else { return Cow::Borrowed(text) };
        let is_word_character = |c: char| c.is_alphanumeric() && !attaches_words(c);
        let is_whole = |found: &aho_corasick::Match| {
            let (before, value, after) = (&text[..found.start()], &text[found.range()], &text[found.end()..]);
            let continues_before = before.ends_with(is_word_character)
                && !before.ends_with("\\n")
                && value.starts_with(is_word_character);
            let is_line = (before.is_empty() || before.ends_with('\n'))
                && (after.is_empty() || after.starts_with(['\n', '\r', ' ']));
            let continues_after = after.starts_with(is_word_character) && value.ends_with(is_word_character);
            let is_ordinary = match self.kinds[found.pattern()] {
                // A job title in a signature is an ordinary phrase anywhere else.
                ValueKind::Signature => !is_line && !masks_signature_anywhere,
                ValueKind::Name => is_common_word_in_use(before, value, after),
                _ => false,
            };
            !continues_before && !continues_after && !is_ordinary
        };
        let mut matches: Vec<_> = matcher.find_overlapping_iter(text).filter(is_whole).collect();
        if matches.is_empty() {
            return Cow::Borrowed(text);
        }
        matches.sort_by_key(|found| (found.start(), std::cmp::Reverse(found.end())));
        let (mut masked, mut copied_end, mut last_kind) = (String::new(), 0, None);
        for found in matches {
            let kind = self.kinds[found.pattern()];
            if found.start() >= copied_end {
                let gap = &text[copied_end..found.start()];
                let continues_last = last_kind == Some(kind)
                    && (gap == " " || kind == ValueKind::Signature && gap.trim().is_empty());
                masked
                    .extend((!continues_last).then_some([gap, kind.get_placeholder()]).into_iter().flatten());
                last_kind = Some(kind);
            }
            copied_end = copied_end.max(found.end());
        }
        Cow::Owned(masked + &text[copied_end..])
    }
}

/// Returns true if `word`, which is part of a name, is used as a common word between `before` and `after`, as
/// in `1 May`, `Will that do?` or `our Price Match`.
fn is_common_word_in_use(before: &str, word: &str, after: &str) -> bool {
    let previous = before.strip_suffix(' ').and_then(|text| text.rsplit(' ').next()).unwrap_or_default();
    let next = after.strip_prefix(' ').and_then(|text| text.split(' ').next()).unwrap_or_default();
    let is_before_object =
        ["the", "a", "an", "it", "that", "this", "you", "your", "i", "we"].contains(&&*next.to_lowercase());
    !word.contains(' ')
        && (previous.parse::<u8>().is_ok()
            || ends_with_determiner(before)
            || is_before_object && !before.ends_with(", ") && !previous.ends_with(char::is_alphabetic))
        && classify_word(word) == WordClass::Common
}

pub(super) fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
