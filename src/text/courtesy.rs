//! Detects courtesy formulas and legal disclaimers with fixed word lists, for projects that have too few
//! records to learn their own boilerplate.

use std::{collections::HashSet, sync::LazyLock};

use super::{fragment::count_words, stop_words::is_stop_word};

/// The vocabulary of greetings, apologies, thanks and requests for attention.
const COURTESY_WORDS: &str = "hi hello hey bye goodbye dear greetings morning afternoon evening sir madam \
                              team support everyone hope hoping trust finds well good great lovely nice day \
                              week weekend today monday friday sorry apologies apologise apologize bother \
                              trouble inconvenience thank thanks appreciate appreciated grateful advance \
                              patience regards sincerely cheers kind kindly best wishes faithfully please \
                              help assistance assist advise glad happy delighted pleased loyal friendly \
                              valued customer service staff care years contacting reaching touch reach \
                              contact hear hearing forward look looking looked reply response hesitate \
                              questions further else anything simply message email mail writing urgent asap \
                              soon possible fyi see below above attached update news subject re fwd fw sent \
                              iphone hallo guten tag morgen liebe lieber sehr geehrte geehrter damen herren \
                              danke dank vielen voraus bitte hilfe grüße grüßen freundlichen bonjour \
                              bonsoir madame monsieur merci avance cordialement aide hola buenos buenas \
                              días tardes estimado estimados gracias antemano saludos saludo ayuda favor \
                              buongiorno grazie saluti olá obrigado prie prions veuillez agréer d'agréer \
                              salutations distinguées distingués sentiments l'expression meilleures \
                              atentamente cordiali distinti atenciosamente cumprimentos groet groeten \
                              vriendelijke ciao salve gentile caro cara querido querida salut cher chère \
                              prezado prezada beste hoi geachte bedankt hej hei tack cześć witam dzień \
                              dobry merhaba sayın привет здравствуйте спасибо уважаемый уважаемая";

/// Words that count as neither courtesy nor content, in addition to the stop words.
const NEUTRAL_WORDS: &str = "it's yes yeah no i im i'm i've i'd i'll we we're we've you you're your yours \
                             our us me my am been being had has have having do did does will would could \
                             should can may might very so much many really always again also there here \
                             while about what any let know free feel don't just need time long all whom \
                             concern get getting back as if und im für ihre mit et de d'avance pour votre y \
                             por su muchas je vous nous mes nos";

/// Words that a sender uses to delegate a forwarded message.
const REFERRAL_WORDS: &str = "take handle deal pick sort check follow answer respond forward forwarding \
                              forwarded passing over one out up someone somebody anyone case ticket request \
                              following came got received thoughts ideas chance tomorrow";

const LEGAL_TERMS: [&str; 20] = [
    "confiden",
    "privileg",
    "addressee",
    "intended",
    "recipient",
    "liabil",
    "prohibit",
    "virus",
    "in error",
    "notify the sender",
    "disclos",
    "vertraulich",
    "irrtümlich",
    "empfänger",
    "adressat",
    "unbefugt",
    "destinat",
    "interdit",
    "prohibid",
    "por error",
];
/// The minimum number of `LEGAL_TERMS` in a disclaimer. Two can also occur in a request, such as one about a
/// payment to an unintended recipient.
const MIN_LEGAL_TERMS: usize = 3;

static COURTESY: LazyLock<HashSet<&str>> = LazyLock::new(|| COURTESY_WORDS.split(' ').collect());

pub(crate) fn is_courtesy_word(word: &str) -> bool {
    COURTESY.contains(word.to_lowercase().as_str())
}

/// The total, courtesy and content word counts of a text.
#[derive(Default)]
pub(super) struct WordCounts {
    total: usize,
    courtesy: usize,
    pub content: usize,
}

impl WordCounts {
    pub(crate) fn from_text(text: &str) -> Self {
        static NEUTRAL: LazyLock<HashSet<&str>> = LazyLock::new(|| NEUTRAL_WORDS.split(' ').collect());
        let (lowercase, mut counts) = (text.to_lowercase().replace('’', "'"), Self::default());
        for word in
            lowercase.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty())
        {
            counts.total += 1;
            if COURTESY.contains(word) {
                counts.courtesy += 1;
            } else if !NEUTRAL.contains(word) && !is_stop_word(word) {
                counts.content += count_words(word).max(1);
            }
        }
        counts
    }
}

/// Returns true if `sentence` has courtesy words and almost no content words. Returns false for "Sorry, but
/// my card was declined".
pub(super) fn is_formula(sentence: &str) -> bool {
    let WordCounts { total, courtesy, content } = WordCounts::from_text(sentence);
    courtesy > 0 && content * 4 <= courtesy && content * 7 <= total
}

/// Returns true if `sentence` only delegates a message, as in "Sam, can you take care of this one?".
pub(super) fn is_referral(sentence: &str) -> bool {
    let is_referral_word = |word: &str| REFERRAL_WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let is_address = |(address, _): &(&str, &str)| {
        count_words(address) <= 3 && WordCounts::from_text(address).content <= 1
    };
    let request = sentence.split_once(", ").filter(is_address).map_or(sentence, |(_, request)| request);
    let mut words = request.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.clone().any(is_referral_word)
        && words.all(|word| is_referral_word(word) || WordCounts::from_text(word).content == 0)
}

pub(super) fn is_disclaimer(paragraph: &str) -> bool {
    let lowercase = paragraph.to_lowercase();
    LEGAL_TERMS.iter().filter(|term| lowercase.contains(*term)).count() >= MIN_LEGAL_TERMS
}
