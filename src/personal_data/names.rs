//! Detects people's names by position (after a greeting, a title or an introduction) or by word rarity.

use std::ops::Range;

use super::{
    DetectionConfidence, PersonalDataMatch, ValueKind,
    addresses::extend_over_house_number,
    fields::NAME_FIELDS,
    lexicon::WordClass,
    tokens::{ScannedToken, get_span, has_line_break},
};
use crate::text::{courtesy::is_courtesy_word, fragment::count_content_words};

pub(super) const MAX_NAME_WORDS: usize = 5;
const TITLES: &str = "mr mrs ms miss mx dr prof herr herrn frau mme mlle monsieur madame sr sra srta señor \
                      señora sig signor signora dhr mevrouw meneer pan pani";
/// Words that directly precede the name in a self-introduction.
const INTRODUCTIONS: &str = "i'm i’m llamo m'appelle m’appelle heiße heisse chiamo chamo heet heter hedder nazywam się adım зовут \
     اسمي שמי नाम ชื่อ";
const NAME_NOUNS: &str = "name nom nombre nome naam namn navn imię";
const CALENDAR_WORDS: &str = "monday tuesday wednesday thursday friday saturday sunday january february \
                              march july september october november december";
const RELATIVES: &str = "wife husband partner son daughter mother father mum mom dad sister brother friend";
const THING_NOUNS: &str = "product app file company brand model project";
const COPULAS: &str = "is ist est es è é är er of lautet";
/// Lower-case words inside a name.
const PARTICLES: &str = "van von de der den del della da di du la le bin al el dos ten ter";
/// Words that precede a product or an organisation, and rarely a person's name.
pub(super) const DETERMINERS: &str = "the a an my our your their this that these new der die das dem ein \
                                      eine einen einem mein meine meinen meinem meiner ihre unser unsere le \
                                      la les un une mon ma mes votre el los las una mi mis su il lo mio mia \
                                      het een mijn";
/// Honorifics that follow a name in Japanese, Chinese and Korean.
const NAME_SUFFIXES: [&str; 7] = ["様", "さん", "と申します", "先生", "女士", "고객님", "님"];
const NAME_PREFIXES: [&str; 2] = ["我叫", "我的名字是"];

/// The author of a text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TextAuthor {
    Customer,
    Agent,
    Tool,
}

/// Returns the token range of each run of capitalised words that may be a name, without titles and common
/// words.
pub(super) fn list_name_runs(tokens: &[ScannedToken<'_>]) -> Vec<Range<usize>> {
    let is_name_word = |token: &ScannedToken<'_>| {
        token.is_capitalised()
            && !token.is_one_of(TITLES)
            && !token.is_one_of(CALENDAR_WORDS)
            && (token.is_one_of("will may") && !token.starts_sentence()
                || count_content_words(token.text) > 0)
    };
    let (mut runs, mut index) = (Vec::new(), 0);
    while index < tokens.len() {
        let mut end = index + usize::from(is_name_word(&tokens[index]));
        while end > index {
            let is_infix = |token: &&ScannedToken<'_>| {
                token.is_one_of(PARTICLES)
                    || token.text.len() == 1
                        && token.text != "I"
                        && token.text.starts_with(char::is_uppercase)
            };
            let next = end
                + tokens[end..]
                    .iter()
                    .take(2)
                    .take_while(|token| token.before == " " && is_infix(token))
                    .count();
            match tokens.get(next) {
                Some(word)
                    if is_name_word(word)
                        && (word.before == " "
                            || word.before == ". " && tokens[next - 1].text.len() == 1) =>
                {
                    end = next + 1
                }
                _ => break,
            }
        }
        runs.extend((end > index).then_some(index..end));
        index = end.max(index + 1);
    }
    runs
}

/// Finds the names that a title, an introduction or a greeting marks.
///
/// If `guesses_names` is true, other capitalised words are reported too, with a lower confidence that depends
/// on their rarity in the lexicon.
pub(super) fn find_names(
    tokens: &[ScannedToken<'_>],
    author: TextAuthor,
    guesses_names: bool,
    findings: &mut Vec<PersonalDataMatch>,
) {
    for run in list_name_runs(tokens).into_iter().filter(|run| run.len() <= MAX_NAME_WORDS) {
        if author != TextAuthor::Tool && has_name_context(tokens, run.clone(), author, guesses_names) {
            findings.push(PersonalDataMatch::new_certain(get_span(&tokens[run]), ValueKind::Name));
        } else if tokens[run.end - 1].after.trim_start_matches('"') == " <"
            && tokens.get(run.end).is_some_and(|mailbox| mailbox.after.starts_with(['@', '+']))
        {
            findings.push(PersonalDataMatch::new_probable(get_span(&tokens[run]), ValueKind::Name));
        } else if guesses_names {
            findings.extend(guess_name(tokens, run, author));
        }
    }
    if author != TextAuthor::Tool {
        find_uncapitalised_names(tokens, author, findings);
    }
    find_names_beside_honorifics(tokens, findings);
}

fn ends_clause(token: &ScannedToken<'_>) -> bool {
    token.after.trim_start_matches(' ').starts_with([',', '!', '.', '?', '\r', ':'])
        || token.after.is_empty()
        || has_line_break(token.after)
}

/// Returns true if the words before `index` introduce a person, as "my name is" and "surname" do.
fn follows_introduction(tokens: &[ScannedToken<'_>], index: usize) -> bool {
    match &tokens[..index] {
        [.., word] if word.is_one_of(INTRODUCTIONS) || word.is_one_of(NAME_FIELDS) => word.after == " ",
        [.., relative] if relative.is_one_of(RELATIVES) => relative.after == " ",
        [.., owner, noun, _] if owner.is_one_of(THING_NOUNS) && noun.is_one_of(NAME_NOUNS) => false,
        [.., noun, verb] if verb.is_one_of(COPULAS) => {
            noun.is_one_of(NAME_NOUNS) || noun.is_one_of(NAME_FIELDS)
        }
        [.., verb, article] => verb.is_one_of("sou é") && article.is_one_of("a o"),
        _ => false,
    }
}

fn follows_greeting(tokens: &[ScannedToken<'_>], index: usize) -> bool {
    let is_near_line_start = tokens[..=index].iter().rev().take(5).any(ScannedToken::starts_line);
    tokens[..index].last().is_some_and(|greeting| {
        is_near_line_start
            && greeting.after == " "
            && is_courtesy_word(greeting.text)
            && !greeting.is_one_of("see please contact subject re help")
    })
}

/// Returns true if the position of the capitalised words at `run` shows that they are a person's name.
fn has_name_context(
    tokens: &[ScannedToken<'_>],
    run: Range<usize>,
    author: TextAuthor,
    has_customer: bool,
) -> bool {
    let last = &tokens[run.end - 1];
    let particle_count =
        tokens[..run.start].iter().rev().take(2).take_while(|it| it.is_one_of(PARTICLES)).count();
    let start = run.start - particle_count;
    match &tokens[..start] {
        [.., title] if title.is_one_of(TITLES) && title.is_capitalised() => {
            matches!(title.after, " " | ". " | ".")
        }
        [.., kind, noun] if kind.is_one_of("maiden first last") && noun.is_one_of("name") => {
            noun.after == " "
        }
        _ if follows_introduction(tokens, start) => author == TextAuthor::Customer,
        [.., subject, verb] if subject.is_one_of("this i ich je") && verb.is_one_of("is am bin suis") => {
            author == TextAuthor::Customer
                && (run.len() > 1 || subject.text != "I" && has_customer && ends_clause(last))
        }
        // "Dear Ann," and "Thank you, Ann."
        _ if follows_greeting(tokens, start) => ends_clause(last),
        [.., previous] if previous.after == ", " && ends_clause(last) => {
            author == TextAuthor::Agent && is_vocative(tokens, run.start)
        }
        // "Ann, thanks for asking."
        [] if last.after == ", " => {
            let is_courtesy =
                |it: &ScannedToken<'_>| is_courtesy_word(it.text) && !it.is_one_of("please see");
            author == TextAuthor::Agent
                && tokens[run.end..].iter().take(2).any(is_courtesy)
                && !last.text.ends_with("ly")
                && !last.is_one_of("okay ok sure")
        }
        _ => false,
    }
}

/// Classifies the capitalised words at `run` as a name or a street. The confidence depends on their rarity.
fn guess_name(
    tokens: &[ScannedToken<'_>],
    mut run: Range<usize>,
    author: TextAuthor,
) -> Option<PersonalDataMatch> {
    let last = &tokens[run.end - 1];
    let follows_determiner =
        tokens[..run.start].last().is_some_and(|it| it.after == " " && it.is_one_of(DETERMINERS));
    if follows_determiner || tokens[run.start].is_one_of(DETERMINERS) {
        return None;
    }
    let is_vocative = author == TextAuthor::Agent && run.end <= 4 && last.after.starts_with([',', '!']);
    if is_vocative && has_line_break(last.after) && run.end > 1 {
        // The first word of a salutation is its greeting, in any language.
        return Some(PersonalDataMatch::new_certain(
            get_span(&tokens[run.start.max(1)..run.end]),
            ValueKind::Name,
        ));
    }
    if is_vocative && run.end > 1 && last.classify() == WordClass::Unknown {
        run.start = run.end
            - tokens[run.clone()].iter().rev().take_while(|it| it.classify() > WordClass::Common).count();
    }
    // In "Refund Ann Lee" the first word is not part of the name, and in "Ann Lee called" it is.
    let first = &tokens[run.start];
    let is_whole_line =
        author == TextAuthor::Customer && run.len() > 1 && first.starts_line() && has_line_break(last.after);
    let is_adverb = first.text.len() > 8 && first.text.ends_with("ly");
    let is_opener = first.starts_sentence() && (is_adverb || first.classify() == WordClass::Common);
    run.start += usize::from(is_opener && !is_whole_line);
    run.start += tokens[run.clone()].iter().take_while(|word| !word.is_capitalised()).count();
    let words = &tokens[run.clone()];
    let classes: Vec<_> =
        words.iter().filter(|word| word.is_capitalised()).map(ScannedToken::classify).collect();
    let (lowest, highest) = (*classes.iter().min()?, *classes.iter().max()?);
    let is_sign_off =
        run.end == tokens.len() && words[0].before.contains([',', '-', '\n']) && !last.after.contains('?');
    let street = extend_over_house_number(tokens, run.clone());
    let is_rare = match (author, words) {
        (TextAuthor::Customer, [_]) if is_sign_off && last.after.trim().is_empty() => {
            highest >= WordClass::Proper
        }
        // One rare word is a brand more often than a name, unless a house number makes it a street.
        (TextAuthor::Customer, [_]) => highest == WordClass::Unknown && street.is_some(),
        (TextAuthor::Customer, _) => highest >= WordClass::Proper || lowest == WordClass::Ambiguous,
        (_, [_]) => is_vocative && run.start > 0 && highest == WordClass::Unknown,
        // A number after the words makes them a product's name.
        _ if last.after == " " && tokens.get(run.end).is_some_and(|next| next.count_digits() > 0) => false,
        _ => lowest > WordClass::Common && highest >= WordClass::Proper,
    };
    Some(match street.filter(|_| is_rare && author == TextAuthor::Customer) {
        Some(street) => PersonalDataMatch::new_probable(get_span(&tokens[street]), ValueKind::Address),
        None if is_rare => PersonalDataMatch::new_probable(get_span(words), ValueKind::Name),
        None => PersonalDataMatch {
            span: get_span(words),
            kind: ValueKind::Name,
            confidence: DetectionConfidence::Possible,
        },
    })
}

/// Finds names that are all in one letter case, or in a script without letter case.
fn find_uncapitalised_names(
    tokens: &[ScannedToken<'_>],
    author: TextAuthor,
    findings: &mut Vec<PersonalDataMatch>,
) {
    let is_rare_word = |word: &ScannedToken<'_>| {
        !word.is_capitalised()
            && word.text.chars().all(|c| c.is_alphabetic() || "'’-".contains(c))
            && !word.is_one_of(CALENDAR_WORDS)
            && word.classify() > WordClass::Common
            && count_content_words(word.text) > 0
    };
    for index in (0..tokens.len()).filter(|&index| !tokens[index].is_capitalised()) {
        let previous = tokens[..index].last().filter(|it| it.after == " ");
        let follows_word =
            |words| author == TextAuthor::Customer && previous.is_some_and(|it| it.is_one_of(words));
        let is_introduced = author == TextAuthor::Customer && follows_introduction(tokens, index);
        let has_weak_cue = follows_word("is its it's it’s am im i'm i’m") || follows_word(TITLES);
        let is_answer = author == TextAuthor::Customer && index == 0 && tokens.len() <= MAX_NAME_WORDS;
        if !is_introduced && !has_weak_cue && !is_answer && !follows_greeting(tokens, index) {
            continue;
        }
        let is_continued = |(offset, word): &(usize, &ScannedToken<'_>)| {
            (*offset == 0 || word.before == " ") && is_rare_word(word)
        };
        let words = &tokens
            [index..index + tokens[index..].iter().take(3).enumerate().take_while(is_continued).count()];
        let highest = words.iter().map(ScannedToken::classify).max().unwrap_or(WordClass::Common);
        let is_name = match words {
            _ if highest < WordClass::Proper => false,
            // "I'm unsatisfied" also has one rare word, so a known proper noun is required.
            [_] if follows_word("i'm i’m") => highest == WordClass::Proper,
            [word] => {
                is_introduced || !has_weak_cue && !is_answer && ends_clause(word) && word.text.len() > 2
            }
            [first, last] if is_answer => ends_clause(last) && first.text.starts_with(char::is_lowercase),
            _ => is_introduced || has_weak_cue,
        };
        findings.extend(is_name.then(|| PersonalDataMatch::new_probable(get_span(words), ValueKind::Name)));
    }
}

/// Returns true if the clause before `index` starts its sentence and is a courtesy phrase or at most two
/// words, as in "Thanks for waiting, Ann."
fn is_vocative(tokens: &[ScannedToken<'_>], index: usize) -> bool {
    let Some(length) = tokens[..index].iter().rev().take(8).position(ScannedToken::starts_sentence) else {
        return false;
    };
    let clause = &tokens[index - 1 - length..index];
    let has_list = clause[1..].iter().any(|token| token.is_capitalised() || token.before.contains(','));
    !has_list
        && (clause.len() <= 2
            || clause.iter().any(|token| is_courtesy_word(token.text) && !token.is_one_of("please see")))
}

/// Finds the names in Japanese, Chinese and Korean, where an honorific or a verb is attached to them.
fn find_names_beside_honorifics(tokens: &[ScannedToken<'_>], findings: &mut Vec<PersonalDataMatch>) {
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !token.text.is_ascii()) {
        let before_suffix =
            NAME_SUFFIXES.iter().find_map(|suffix| token.text.find(suffix)).map(|end| match end {
                0 if index > 0 && token.before == " " => (tokens[index - 1].start, tokens[index - 1].text),
                _ => (token.start, &token.text[..end]),
            });
        let after_prefix = || {
            let name = NAME_PREFIXES.iter().find_map(|prefix| token.text.strip_prefix(prefix))?;
            Some((token.end() - name.len(), name))
        };
        let name = before_suffix.or_else(after_prefix).filter(|(_, name)| {
            (1..=5).contains(&name.chars().count())
                && !name.ends_with(['客', '皆', '仕', '同'])
                && !["고객", "안녕하세요"].contains(name)
        });
        findings.extend(
            name.map(|(start, name)| {
                PersonalDataMatch::new_certain(start..start + name.len(), ValueKind::Name)
            }),
        );
    }
}

pub(super) fn ends_with_determiner(text: &str) -> bool {
    let last_word = text.strip_suffix(' ').and_then(|text| text.rsplit([' ', '\n']).next());
    last_word
        .is_some_and(|text| ScannedToken { text, start: 0, before: "", after: "" }.is_one_of(DETERMINERS))
}
