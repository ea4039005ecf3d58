//! Splits one instruction of a rule into its grammatical parts, and converts them to clauses.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    clause::{Constraint, RuleClause, RuleCondition},
    phrase::{
        ActionPhrase,
        MatchMode::{Lenient, Strict},
        extract_specific_terms, find_outside_code, split_outside_code,
    },
    quantity::NumericLimit,
    terms::{TermSet, to_term},
};
use crate::text::{
    compile_regex,
    tokenizer::{is_one_of, split_identifiers},
};

/// The words of a ban on repetition that do not name the repeated operation.
const REPETITION_WORDS: &[&str] =
    &["argument", "fail", "identical", "invalid", "rejected", "repeat", "retry", "row", "same", "twice"];

/// A list introduction that makes its items prohibitions, as in `Never:` or `Don'ts`.
static PROHIBITION_INTRO: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)(?:^|to |you must |should )(?:never|avoid|do not|not|don['’]ts?)(?: do)?(?: this| these)?:?$",
    )
});
/// A double negative that requires an action, as in `Don't forget to ...`. The first negative may be in the
/// list introduction.
static REMINDER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)(?:^|(never|not|n['’]t) )(?:forget|hesitate|fail|neglect) to "));
pub(super) static LEADING_QUALIFIER: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)^(if|when|whenever|for|after|before|on|once|in case of)\b([^,:]+)[,:](.*)")
});
static QUALIFIER_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i) (?:if and only if|if|when|whenever|after|before|prior to|until|without|that|which) ")
});
static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)(?:\b(?:avoid|cannot|no|not|nothing|never|forbidden|prohibited)|n['’]t|^stop \w+ing)(?:\s|$|[.,])",
    )
});
pub(super) static REFUSAL_VERB: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)\b(?:(?:declin|refus)(?:e|ing)|(?:deny|reject)(?:ing)?|be (?:declined|denied|refused|rejected))\b",
    )
});
static ONLY: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)\bonly\b"));
/// The words that require an action before every other, unlike `the first result`.
static FIRST: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)\bfirst(?:, always)?\W*$|^\W*first\b|(?:always|must|should) first\b")
});
static START_WITH: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?i)\b(?:start|begin) (?:by|with) "));
/// The words that position an action without naming it.
static POSITION: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)\b(?:start|begin|finish|end) (?:by|with) "));
static DISJUNCTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r",? n?or "));
static REPETITION: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)\brepeat|\bthe same\b|\btwice\b|\bidentical\b|\bretry\w* (?:an? |the )?(?:fail|invalid|rejected)",
    )
});
static FAILURE_WORD: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)\b(?:error|fail|invalid|no effect|nothing|rejected|work)"));

/// One instruction of a rule, split into its grammatical parts.
#[derive(Clone)]
pub(super) struct Instruction {
    action: String,
    is_negated: bool,
    is_refusal: bool,
    /// True if the action is allowed "only" within the qualifier or the limit.
    is_restriction: bool,
    /// The lowercase word that introduces `qualifier`, such as `if` or `before`.
    keyword: String,
    qualifier: String,
    limit: Option<NumericLimit>,
    /// The terms of the whole instruction.
    terms: TermSet,
}

impl Instruction {
    pub(crate) fn parse(sentence: &str, list_intro: &str) -> Self {
        let (mut text, limit) = (sentence.to_owned(), NumericLimit::find_limit(sentence));
        if let Some((_, range)) = &limit {
            text.replace_range(range.clone(), "");
        }
        let split_leading = |text| LEADING_QUALIFIER.captures(text).map(|parts| parts.extract::<3>().1);
        let split_trailing = || {
            let keyword = find_outside_code(&text, &QUALIFIER_KEYWORD).next()?;
            Some([keyword.as_str(), &text[keyword.end()..], &text[..keyword.start()]])
        };
        let [keyword, qualifier, action] = split_leading(&text)
            .or_else(split_trailing)
            .or_else(|| split_leading(list_intro).map(|[keyword, qualifier, _]| [keyword, qualifier, &text]))
            .unwrap_or(["", "", &text]);

        let is_forbidden_by_intro = PROHIBITION_INTRO.is_match(list_intro);
        let reminder =
            REMINDER.captures(action).filter(|matched| is_forbidden_by_intro != matched.get(1).is_some());
        let is_forbidden_by_intro = is_forbidden_by_intro && reminder.is_none();
        let action = reminder.map_or(action, |matched| &action[matched.get_match().end()..]);
        let has_match = |pattern| find_outside_code(action, pattern).next().is_some();
        let mut terms = extract_specific_terms(sentence);
        terms.remove(&to_term("refuse"));
        Self {
            action: REFUSAL_VERB.replace(action, "").into_owned(),
            is_negated: is_forbidden_by_intro || has_match(&NEGATION),
            is_refusal: has_match(&REFUSAL_VERB),
            is_restriction: has_match(&ONLY),
            keyword: keyword.trim().to_lowercase(),
            qualifier: qualifier.trim().to_owned(),
            limit: limit.map(|(limit, _)| limit),
            terms,
        }
    }

    /// Returns true if the instruction forbids an action or requires a refusal.
    pub(crate) fn is_prohibition(&self) -> bool {
        self.is_negated || self.is_refusal
    }

    /// Returns the ban on the rejected `alternative` of this instruction.
    pub(crate) fn forbid_alternative(&self, alternative: &str) -> Self {
        let action = format!("{} {alternative}", self.get_elided_verb(alternative));
        Self { action, is_negated: true, ..self.clone() }
    }

    /// Splits a ban on `A or B` into one ban for each. In `never edit or delete X`, both verbs take the object.
    pub(crate) fn split_disjunction(&self) -> Vec<Self> {
        let parts = split_outside_code(&self.action, &DISJUNCTION);
        let ([first, second], true) = (&parts[..], self.is_negated) else { return vec![self.clone()] };
        let actions = match second.split_once(' ').filter(|_| extract_specific_terms(first).len() == 1) {
            Some((_, object)) => [format!("{first} {object}"), second.to_string()],
            None if extract_specific_terms(first).len() == 1 => [first.to_string(), second.to_string()],
            // In `never edit X or Y`, both objects take the verb.
            None => [first.to_string(), format!("{} {second}", self.get_elided_verb(second))],
        };
        actions.map(|action| Self { action, ..self.clone() }).into()
    }

    /// Returns the verb that a rejected `alternative` shares with this instruction, as in `use X, not Y`. It
    /// is empty if the alternative starts with a gerund.
    fn get_elided_verb(&self, alternative: &str) -> String {
        let has_verb = split_identifiers(alternative).next().is_some_and(|word| word.ends_with("ing"));
        let mut words =
            split_identifiers(&self.action).filter(|word| !extract_specific_terms(word).is_empty());
        words.next().filter(|_| !has_verb).unwrap_or_default().to_owned()
    }

    pub(crate) fn to_clauses(&self, is_absolute: bool) -> Vec<RuleClause> {
        let parse_action = |mode| ActionPhrase::parse(&POSITION.replace(&self.action, ""), mode);
        let parse_qualifier = |mode| ActionPhrase::parse(&self.qualifier, mode);
        let is_sequence = is_one_of(&self.keyword, &["before", "prior to", "after", "until", "without"]);
        // A single word beside a limit only names the quantity, as in `if it was bought over 14 days ago`.
        let min_term_count = 1 + usize::from(self.limit.is_some());
        let condition = Some(RuleCondition::new(&self.qualifier, NEGATION.is_match(&self.qualifier)))
            .filter(|condition| !is_sequence && condition.terms.len() >= min_term_count);
        let build_clause = |constraint, limit| RuleClause { constraint, condition: condition.clone(), limit };
        let build_ban = |limit| {
            let action = parse_action(Strict);
            build_clause(Constraint::Forbid { action, refusal_terms: self.terms.clone() }, limit)
        };
        let is_ban = self.is_negated != self.is_refusal;
        let constraint = match (is_ban, self.keyword.as_str()) {
            _ if self.is_negated && self.is_refusal => {
                Constraint::ForbidRefusal { refusal_terms: self.terms.clone() }
            }
            (true, _) if self.limit.is_some_and(|limit| limit.get_max_repetitions().is_some()) => {
                let max_count = self.limit.and_then(NumericLimit::get_max_repetitions).unwrap_or_default();
                return vec![build_clause(
                    Constraint::Limit { action: parse_action(Strict), max_count },
                    None,
                )];
            }
            (true, _) if REPETITION.is_match(&self.action) => {
                let is_after_error = FAILURE_WORD.is_match(&format!("{} {}", self.action, self.qualifier));
                let action = parse_action(Strict);
                let mut terms = action.get_verb().into_iter().chain(action.list_required_terms());
                let verb = terms.find(|&term| REPETITION_WORDS.iter().all(|word| to_term(word) != term));
                let constraint = Constraint::ForbidRepetition { verb, is_after_error };
                return vec![RuleClause { constraint, condition: None, limit: None }];
            }
            (true, "before" | "prior to" | "until" | "without") | (false, "after")
                if is_ban || self.is_restriction =>
            {
                Constraint::Precede { action: parse_qualifier(Lenient), trigger: parse_action(Strict) }
            }
            (true, "after") => {
                Constraint::ForbidAfter { action: parse_action(Strict), trigger: parse_qualifier(Strict) }
            }
            (true, _) => return vec![build_ban(self.limit)],
            (false, "after") => {
                Constraint::Follow { action: parse_action(Lenient), trigger: parse_qualifier(Strict) }
            }
            (false, "before" | "prior to") if !parse_qualifier(Strict).is_generic() => {
                Constraint::Precede { action: parse_action(Lenient), trigger: parse_qualifier(Strict) }
            }
            (false, keyword)
                if matches!(keyword, "before" | "prior to")
                    || FIRST.is_match(&self.action)
                    || START_WITH.is_match(&self.action) =>
            {
                Constraint::First { action: parse_action(Lenient), is_universal: is_absolute }
            }
            (false, _) => {
                Constraint::Require { action: parse_action(Lenient), is_optional: self.is_restriction }
            }
        };
        // `Only within 14 days` also forbids the action outside the limit.
        let complement = self.limit.filter(|_| self.is_restriction).map(NumericLimit::to_complement);
        let complement_ban = complement.map(|limit| build_ban(Some(limit)));
        std::iter::once(build_clause(constraint, self.limit)).chain(complement_ban).collect()
    }
}
