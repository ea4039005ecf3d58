//! Parses a rule into clauses, each with a constraint on the steps and the scope in which it applies. The
//! keywords are English.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    InstructionRule,
    clause::RuleClause,
    instruction::{Instruction, LEADING_QUALIFIER, REFUSAL_VERB},
    phrase::{ActionPhrase, extract_specific_terms, split_outside_code},
    terms::{MAX_TEXT_BYTES, TermSet},
};
use crate::text::{
    compile_regex,
    tokenizer::{is_one_of, split_identifiers},
    truncate_bytes,
};

/// Words that start a description, where an instruction would start with a verb.
#[rustfmt::skip]
const DESCRIPTION_STARTERS: &[&str] = &[
    "a", "an", "here", "it", "most", "our", "see", "some", "that", "the", "there", "these", "they", "this", "we",
];

static MODAL_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)\b(?:always|never|must|should|cannot|do not|don['’]t|avoid|prefer)\b")
});
static ABSOLUTE_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)\b(?:always|never|no exceptions?|without exception|under no circumstances)\b")
});
static DESCRIPTION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:\S+ ){1,3}(?:is|are|has|was|lives?|uses) "));
/// A label before the rule, as in `Testing: run ...`.
static LABEL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^[\w -]{1,24}: +(\w+ .*)"));
/// An entry in a list of files or commands, as in `` `src/`: the sources ``.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^`[^`]+` ?[:–—-]"));
static CLAUSE_SEPARATOR: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"; | ?— ?| --? "));
/// A remark or a reason, which constrains no step.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i) \([^)]*\)|,? (?:because|since|so that|even if|no exceptions?|without exception)\b.*")
});
/// The words before a rejected alternative, as in `use X instead of Y`.
static ALTERNATIVE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i),? (?:instead of|rather than|and never|but not) |, (?:not|never) "));
static PREFERENCE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)(\bprefer .+?) (?:over|to) "));
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)\b(?:unless|except)\b"));

/// Returns true if `sentence` is an instruction. If `requires_modal` is set, it must contain a keyword such
/// as always, never or must.
pub(super) fn is_directive(sentence: &str, requires_modal: bool) -> bool {
    let is_description =
        split_identifiers(sentence).next().is_none_or(|first| is_one_of(first, DESCRIPTION_STARTERS))
            || DESCRIPTION.is_match(sentence) && !LEADING_QUALIFIER.is_match(sentence);
    MODAL_KEYWORD.is_match(sentence) || !requires_modal && !is_description
}

/// Returns true if the list item only describes a file or a command.
pub(super) fn is_definition(item: &str) -> bool {
    DEFINITION.is_match(item) && !MODAL_KEYWORD.is_match(item)
}

/// A rule, parsed into clauses.
#[derive(Debug)]
pub(super) struct ParsedRule {
    /// True if the rule says "always" or "never".
    pub is_absolute: bool,
    /// True if the rule's first instruction forbids an action or requires a refusal.
    pub is_prohibition: bool,
    pub clauses: Vec<RuleClause>,
    /// The terms of the cases to which the rule does not apply.
    pub exception_terms: TermSet,
}

impl ParsedRule {
    pub(crate) fn from_rule(rule: &InstructionRule) -> Self {
        let full_text = truncate_bytes(&rule.text, MAX_TEXT_BYTES);
        let is_absolute = ABSOLUTE_KEYWORD.is_match(full_text)
            || ABSOLUTE_KEYWORD.is_match(&rule.list_intro) && rule.list_intro.len() < 24;
        let text = REMARK.replace_all(strip_label(full_text), "");
        let text = PREFERENCE.replace(&text, "$1 instead of ");
        let parts = split_outside_code(&text, &EXCEPTION);
        let (mut clauses, mut is_prohibition) = (Vec::new(), false);
        for (index, sentence) in split_outside_code(parts[0], &CLAUSE_SEPARATOR).into_iter().enumerate() {
            if index > 0 && !is_directive(sentence, false) {
                continue;
            }
            let list_intro = if index == 0 { rule.list_intro.as_str() } else { "" };
            let alternatives = split_outside_code(sentence, &ALTERNATIVE);
            let instruction = Instruction::parse(alternatives[0], list_intro);
            is_prohibition |= index == 0 && instruction.is_prohibition();
            let bans =
                alternatives[1..].iter().map(|alternative| instruction.forbid_alternative(alternative));
            for instruction in instruction.split_disjunction().into_iter().chain(bans) {
                clauses.extend(instruction.to_clauses(is_absolute));
            }
        }
        let exception_terms = parts.get(1).copied().map(extract_specific_terms).unwrap_or_default();
        Self { is_absolute, is_prohibition, clauses, exception_terms }
    }

    pub(crate) fn list_phrases_mut(&mut self) -> impl Iterator<Item = &mut ActionPhrase> {
        self.clauses.iter_mut().flat_map(|clause| clause.constraint.list_phrases_mut())
    }
}

/// Returns `text` without a label such as `Testing:`.
fn strip_label(text: &str) -> &str {
    let label = text.split(':').next().unwrap_or(text);
    let is_label =
        !is_directive(label, true) && !REFUSAL_VERB.is_match(label) && !LEADING_QUALIFIER.is_match(text);
    let rest = LABEL.captures(text).and_then(|parts| parts.get(1));
    rest.filter(|_| is_label).map_or(text, |rest| rest.as_str())
}
