//! Maps words to the terms by which rules and steps are compared.

use std::{
    collections::{BTreeSet, HashMap},
    sync::LazyLock,
};

use crate::text::{
    stems::hash_stem,
    stop_words::is_stop_word,
    tokenizer::{hash_word, split_identifiers},
    truncate_bytes,
};

/// A set of terms. A term is the hashed stem of a word, or of the first synonym in its group.
pub(super) type TermSet = BTreeSet<u32>;

/// The maximum number of bytes of a rule, an action or an observation that are parsed.
pub(super) const MAX_TEXT_BYTES: usize = 2_000;

/// Groups of words that map to one term, because a rule and a tool rarely use the same one.
const SYNONYM_GROUPS: &[&str] = &[
    "add append insert",
    "answer finish submit",
    "buy purchase bought",
    "clean clear flush wash",
    "click choose press select tap",
    "delete drop erase purge remove rm unlink wipe",
    "get cat check consult examine fetch inspect look lookup obtain read retrieve verify view",
    "go cd navigate visit walk",
    "install reinstall",
    "modify alter amend change edit overwrite patch rewrite touch update write",
    "put place",
    "refund reimburse",
    "refuse decline deny reject",
    "retry rerun",
    "search find glob grep query rg",
    "send sent give grant issue offer provide",
    "take grab pick",
    "tell explain inform mention notify say",
    "transfer escalate hand",
    "bag baggage luggage",
    "fail failure",
    "fault defect faulty",
    "package dependency library module",
    "photo photograph picture",
    "test jest pytest",
    "user buyer client customer",
];

/// Returns the term of `word`.
pub(super) fn to_term(word: &str) -> u32 {
    static TERMS_BY_STEM: LazyLock<HashMap<u32, u32>> = LazyLock::new(|| {
        let groups = SYNONYM_GROUPS.iter().map(|group| Vec::from_iter(group.split(' ').map(hash_stem)));
        groups.flat_map(|stems| stems.clone().into_iter().map(move |stem| (stem, stems[0]))).collect()
    });
    let stem = hash_stem(word);
    TERMS_BY_STEM.get(&stem).copied().unwrap_or(stem)
}

/// Returns the words of `text`. `re-run` is one word.
pub(super) fn list_words(text: &str) -> Vec<String> {
    let (mut words, mut has_prefix) = (Vec::<String>::new(), false);
    for word in split_identifiers(truncate_bytes(text, MAX_TEXT_BYTES)) {
        match words.last_mut().filter(|_| has_prefix) {
            Some(prefix) => prefix.push_str(word),
            None => words.push(word.to_owned()),
        }
        has_prefix = word.eq_ignore_ascii_case("re") && text.contains(&format!("{word}-"));
    }
    words
}

/// Returns the terms of `text`, without stop words.
pub(super) fn extract_terms(text: &str) -> TermSet {
    list_words(text).iter().filter(|word| !is_stop_word(word)).map(|word| to_term(word)).collect()
}

/// Returns the hashed flags of `command`. Flags are not split, so `--force-with-lease` differs from
/// `--force`.
pub(super) fn extract_flags(command: &str) -> TermSet {
    let tokens =
        truncate_bytes(command, MAX_TEXT_BYTES).split(|c: char| c.is_whitespace() || "\"'`=\\,.".contains(c));
    let is_flag = |token: &&str| token.starts_with('-') && token.contains(char::is_alphabetic);
    tokens.filter(is_flag).map(hash_word).collect()
}
