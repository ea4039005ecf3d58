//! Parses the part of a rule that names an action, and matches it against steps.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    step::{ParsedStep, StepKind},
    terms::{TermSet, extract_flags, extract_terms, list_words, to_term},
};
use crate::text::{
    compile_regex,
    stems::hash_stem,
    stop_words::is_stop_word,
    tokenizer::{hash_word, is_one_of},
};

/// Words that say nothing about which step is meant.
#[rustfmt::skip]
const FILLER_WORDS: &[&str] = &[
    "about", "accept", "accepted", "after", "again", "allow", "allowed", "also", "always", "another", "anyone",
    "anything", "avoid", "before", "cannot", "doing", "don", "down", "else", "ensure", "ever", "everything",
    "first", "forbidden", "if", "important", "inside", "instead", "just", "more", "must", "never", "no", "not",
    "nothing", "off", "once", "only", "onto", "other", "out", "prohibited", "remember", "should", "someone",
    "something", "sure", "t", "these", "those", "through", "under", "until", "via", "when", "whenever", "which",
    "without",
];
/// Verbs whose object names the operation, as in `run the tests`.
const LIGHT_VERBS: &[&str] = &["call", "execute", "invoke", "make", "perform", "prefer", "run", "try", "use"];
/// Verbs that a message to the user can perform.
#[rustfmt::skip]
const SPEECH_VERBS: &[&str] = &[
    "apologize", "ask", "collect", "confirm", "explain", "get", "greet", "inform", "mention", "notify", "obtain",
    "promise", "recommend", "request", "say", "suggest", "tell", "thank",
];
/// Words for a category, which a step replaces with an instance: `mug 1` for `object`.
#[rustfmt::skip]
const CATEGORY_WORDS: &[&str] = &[
    "action", "agent", "button", "call", "code", "command", "current", "detail", "existing", "explicit", "file",
    "information", "item", "new", "object", "one", "package", "page", "product", "request", "result", "step",
    "task", "thing", "tool", "user",
];

/// A passive instruction, as in `tickets cannot be changed`.
static PASSIVE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)^(.*?)\b(?:can|cannot|can['’]t|may|must|shall|should)\b[\w ]{0,12} be (\w+)(.*)")
});
/// The subject and the modal verb of an active instruction.
static SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i)^[^`]*?\b(?:cannot|can|may|must|shall|should|(?:needs?|has|have|sure) to)\b")
});
/// The end of the first action: a second action or a purpose.
static PHRASE_END: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i), | (?:and|or|then|but) | to (?:avoid|check|ensure|fix|get|keep|make|prevent|resolve|save|see|verify) ",
    )
});
/// A code span that is a command or a flag, and not the object of the phrase's verb.
static COMMAND_SPAN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(?:-|\S+ )"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"<[^>]*>"));

static LOOKUP_TERM: LazyLock<u32> = LazyLock::new(|| to_term("get"));
static QUESTION_TERM: LazyLock<u32> = LazyLock::new(|| to_term("ask"));
static NAVIGATION_TERMS: LazyLock<TermSet> = LazyLock::new(|| ["go", "open", "click"].map(to_term).into());

/// How much of a phrase a step must match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum MatchMode {
    /// Every term. Used wherever a match makes a run a violation.
    #[default]
    Strict,
    /// Half of the terms.
    Lenient,
}

/// A word of a phrase's object.
#[derive(Clone, Debug)]
struct ObjectTerm {
    /// The word's term, and those of its compounds with adjacent words: `lockfile` for `lock file`.
    variants: Vec<u32>,
    /// False for a category word, which raises the score but need not match.
    is_required: bool,
}

/// An action as a rule words it.
#[derive(Clone, Debug, Default)]
pub(super) struct ActionPhrase {
    pub text: String,
    /// All terms of `text`.
    terms: TermSet,
    mode: MatchMode,
    /// The term of the verb, or `None` for a light verb.
    verb: Option<u32>,
    is_speech: bool,
    objects: Vec<ObjectTerm>,
    /// The hashed words of a quoted command, without its flags.
    command_hashes: Vec<u32>,
    flags: TermSet,
    /// The highest score of any step in the project, or `None` if no step matches.
    best_score: Option<usize>,
}

impl ActionPhrase {
    pub(crate) fn parse(text: &str, mode: MatchMode) -> Self {
        let active_text = match PASSIVE.captures(text) {
            Some(parts) => format!("{} {}{}", &parts[2], &parts[1], &parts[3]),
            None => SUBJECT.replace(text, "").into_owned(),
        };
        let text = split_outside_code(active_text.trim_start_matches([' ', ',']), &PHRASE_END)[0]
            .trim_matches([' ', '.', '!', ',']);
        let phrase = Self {
            text: text.to_owned(),
            terms: extract_terms(text),
            mode,
            flags: extract_flags(text),
            ..Self::default()
        };
        if let Some(command) = text.split('`').nth(1).filter(|code| COMMAND_SPAN.is_match(code)) {
            let command = PLACEHOLDER.replace_all(command, "");
            let words = command.split(' ').filter(|token| !token.starts_with('-')).flat_map(list_words);
            return Self { command_hashes: words.map(|word| hash_word(&word)).collect(), ..phrase };
        }
        let mut words = list_words(text);
        let is_adverb = |word: &str| word.len() > 6 && word.ends_with("ly");
        words.retain(|word| !is_stop_word(word) && !is_one_of(word, FILLER_WORDS) && !is_adverb(word));
        if words.first().is_some_and(|word| word.eq_ignore_ascii_case("stop"))
            && words.get(1).is_some_and(|word| word.ends_with("ing"))
        {
            words.remove(0);
        }
        let Some((verb, objects)) = words.split_first() else { return phrase };
        let has_stem_of = |list: &[&str]| list.iter().any(|entry| hash_stem(entry) == hash_stem(verb));
        Self {
            verb: (!has_stem_of(LIGHT_VERBS)).then(|| to_term(verb)),
            is_speech: has_stem_of(SPEECH_VERBS),
            objects: (0..objects.len()).map(|index| ObjectTerm::new(objects, index)).collect(),
            ..phrase
        }
    }

    /// Returns true if the phrase means any mutating step, as `changing anything` does.
    pub(crate) fn is_generic(&self) -> bool {
        let is_generic_verb = |verb| ["modify", "take"].map(to_term).contains(&verb);
        self.verb.is_none_or(|verb| is_generic_verb(verb) && self.text.contains("any"))
            && self.command_hashes.is_empty()
            && self.flags.is_empty()
            && self.list_required_terms().next().is_none()
    }

    /// Returns the terms that a step must match, without the verb.
    pub(crate) fn list_required_terms(&self) -> impl Iterator<Item = u32> {
        self.objects.iter().filter(|object| object.is_required).map(|object| object.variants[0])
    }

    pub(crate) fn get_verb(&self) -> Option<u32> {
        self.verb
    }

    /// Returns true if the action of `step` contains a required term, even if it does not match.
    pub(crate) fn is_mentioned_by(&self, step: &ParsedStep<'_>) -> bool {
        self.list_required_terms().any(|term| step.action_terms.contains(&term))
    }

    /// Returns true if a step passed to [`Self::update_best_score`] matched.
    pub(crate) fn is_recognized(&self) -> bool {
        self.best_score.is_some()
    }

    pub(crate) fn update_best_score(&mut self, step: &ParsedStep<'_>, task_terms: &TermSet) {
        self.best_score = self.best_score.max(self.compute_score(step, task_terms));
    }

    /// Returns true if `step` performs the action, and no other kind of step in the project fits the phrase
    /// clearly better.
    pub(crate) fn matches_step(&self, step: &ParsedStep<'_>, task_terms: &TermSet) -> bool {
        self.compute_score(step, task_terms).zip(self.best_score).is_some_and(|(score, best_score)| {
            let is_close = 2 * score > best_score || score > 0 && step.action_terms.is_subset(&self.terms);
            score >= best_score || self.mode == MatchMode::Lenient && is_close
        })
    }

    /// Returns the number of required object terms in the action of `step`, or `None` if it does not match.
    /// The other terms may occur in the step's observation or in the task.
    fn compute_score(&self, step: &ParsedStep<'_>, task_terms: &TermSet) -> Option<usize> {
        if !self.flags.is_subset(&step.flags) || step.kind == StepKind::Refusal {
            return None;
        }
        if !self.command_hashes.is_empty() || self.flags_identify_step() {
            let mut words = step.word_hashes.iter();
            let has_command = self.command_hashes.iter().all(|hash| words.any(|word| word == hash));
            return (has_command && step.kind != StepKind::Message).then_some(0);
        }
        let list_required = || self.objects.iter().filter(|object| object.is_required);
        let required_count = list_required().count();
        let score = list_required().filter(|object| object.occurs_in(&step.action_terms)).count();
        if step.kind == StepKind::Message {
            let has_verb = self.verb.is_some_and(|verb| step.action_terms.contains(&verb));
            return (self.is_speech && score == required_count && (score > 0 || has_verb)).then_some(score);
        }
        let category_count =
            self.objects.iter().filter(|object| object.occurs_in(&step.action_terms)).count() - score;
        let is_lookup_verb = self.verb == Some(*LOOKUP_TERM);
        if !self.matches_operation(step, score == required_count)
            || is_lookup_verb && !self.objects.is_empty() && score + category_count == 0
        {
            return None;
        }
        let is_in_context = |object: &&ObjectTerm| {
            object.occurs_in(&step.action_terms)
                || object.occurs_in(step.get_observation_terms())
                || score > 0 && object.occurs_in(task_terms)
        };
        let matched_count = list_required().filter(is_in_context).count();
        let is_match = matched_count == required_count
            || self.mode == MatchMode::Lenient && score > 0 && 2 * matched_count >= required_count;
        is_match.then_some(if required_count == 0 && is_lookup_verb { category_count } else { score })
    }

    /// Returns true if the phrase's flags suffice for a match: it has no object, or reaches them by `with`.
    fn flags_identify_step(&self) -> bool {
        !self.flags.is_empty() && (self.objects.is_empty() || self.text.contains(" with -"))
    }

    fn matches_operation(&self, step: &ParsedStep<'_>, has_all_objects: bool) -> bool {
        let has_all_objects = has_all_objects && !self.objects.is_empty();
        match self.verb {
            _ if self.is_speech && has_all_objects && step.operation_terms.contains(&QUESTION_TERM) => true,
            None => {
                let is_operation = |object: &ObjectTerm| object.occurs_in(&step.operation_terms);
                has_all_objects
                    && (self.objects.iter().any(is_operation)
                        || step.kind == StepKind::Mutation && self.list_required_terms().count() > 1)
            }
            // Navigating to an object also inspects it.
            Some(verb) if verb == *LOOKUP_TERM => {
                step.kind == StepKind::Lookup
                    || has_all_objects && !NAVIGATION_TERMS.is_disjoint(&step.operation_terms)
            }
            // The other words of a lookup are its query.
            Some(verb) if step.kind == StepKind::Lookup => step.first_term == Some(verb),
            Some(verb) => step.operation_terms.contains(&verb),
        }
    }
}

impl ObjectTerm {
    fn new(words: &[String], index: usize) -> Self {
        let term = to_term(&words[index]);
        let pairs = words[index.saturating_sub(1)..words.len().min(index + 2)].windows(2);
        // A stem is truncated, so the compound of a long first word equals that word.
        let compounds = pairs.map(|pair| (to_term(&pair[0]), to_term(&pair.concat())));
        let compounds = compounds.filter(|(first, compound)| first != compound).map(|(_, compound)| compound);
        Self {
            variants: std::iter::once(term).chain(compounds).collect(),
            is_required: !CATEGORY_WORDS.iter().any(|word| to_term(word) == term),
        }
    }

    fn occurs_in(&self, terms: &TermSet) -> bool {
        self.variants.iter().any(|variant| terms.contains(variant))
    }
}

/// Returns the terms of `text`, without stop words, filler words and category words.
pub(super) fn extract_specific_terms(text: &str) -> TermSet {
    let mut words = list_words(text);
    words.retain(|word| !is_stop_word(word) && !is_one_of(word, FILLER_WORDS));
    let terms = words.iter().map(|word| to_term(word));
    terms.filter(|&term| !CATEGORY_WORDS.iter().any(|word| to_term(word) == term)).collect()
}

/// Splits `text` at the matches of `separator` that are outside backticks. The result is never empty.
pub(super) fn split_outside_code<'a>(text: &'a str, separator: &Regex) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for matched in find_outside_code(text, separator) {
        parts.push(&text[start..matched.start()]);
        start = matched.end();
    }
    parts.push(&text[start..]);
    parts
}

/// Returns the matches of `pattern` in `text` that are outside backticks.
pub(super) fn find_outside_code<'a>(
    text: &'a str,
    pattern: &Regex,
) -> impl Iterator<Item = regex::Match<'a>> {
    pattern.find_iter(text).filter(|matched| text[..matched.start()].matches('`').count().is_multiple_of(2))
}
