//! Finds the personal values of one record, and the customer that they belong to.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    DetectionConfidence, PersonalDataMatch, ValueKind,
    customer::{NAME_TAGS, list_customer_tags},
    fields, find_formatted_values, identifiers,
    lexicon::{WordClass, classify_word},
    names::{self, TextAuthor},
    remove_contacts, signatures,
    tokens::{ScannedToken, get_span, split_tokens},
    value::{PersonalValue, normalize_value},
};
use crate::{
    record::{LabelMap, Record, Step},
    text::{
        fragment::{count_content_words, segment_text},
        is_prose, source,
    },
};

/// The maximum number of value keys that the store indexes per record.
const MAX_INDEXED_VALUES: usize = 32;
/// The maximum number of words in an answer that consists of an address, a date or a number.
const MAX_ANSWER_WORDS: usize = 8;

/// The origin of a text in a record.
#[derive(Clone, Copy, PartialEq)]
enum TextSource {
    /// The task or its context, written by a person.
    Request,
    /// A person's response to a reply.
    CustomerTurn,
    /// A reply to a person.
    Reply,
    /// A command or a tool call.
    Command,
    /// A log or a tool's result.
    ProgramOutput,
}

/// The personal values of one record.
#[derive(Clone, Debug, Default)]
pub(crate) struct RecordScan {
    pub(super) values: Vec<PersonalValue>,
    /// The value of the first tag that describes the customer.
    customer_tag: Option<String>,
}

impl RecordScan {
    pub(crate) fn from_record(record: &Record) -> Self {
        let customer_tag = list_customer_tags(&record.tags).next().map(|(_, value)| value);
        let mut scan = Self { values: Vec::new(), customer_tag: customer_tag.map(str::to_owned) };
        let steps = || record.actions.iter().chain(&record.correction);
        let has_reply = record.paths.is_empty() && steps().any(|step| is_reply(&step.action));
        let has_customer = customer_tag.is_some() || record.tags.contains_key("ticket") || has_reply;
        let mut add_text = |text: &str, source| scan.add_text(text, source, record, has_customer);
        [&record.task]
            .into_iter()
            .chain(&record.context)
            .for_each(|text| add_text(text, TextSource::Request));
        // The author's address in a patch, or in a repair of a build, is part of the repository.
        let is_ticket =
            record.tags.keys().any(|key| key.starts_with("customer") || key.starts_with("requester"));
        let is_scanned = |text: &str| is_ticket || !source::is_patch(text);
        for Step { action, observation } in steps() {
            let is_reply = is_reply(action);
            if is_reply || is_scanned(action) && (has_customer || !record.matched.is_log()) {
                add_text(action, if is_reply { TextSource::Reply } else { TextSource::Command });
            }
            let source = if is_reply { TextSource::CustomerTurn } else { TextSource::ProgramOutput };
            observation.iter().filter(|text| is_scanned(text)).for_each(|text| add_text(text, source));
        }
        for text in record.outcome.detail.iter().chain(&record.outcome.reason) {
            add_text(text, if is_reply(text) { TextSource::CustomerTurn } else { TextSource::ProgramOutput });
        }
        record
            .paths
            .iter()
            .chain(record.conditions.values())
            .for_each(|text| add_text(text, TextSource::ProgramOutput));
        scan.demote_products(record);
        scan.add_answers(&record.actions);
        scan.add_tags(&record.tags);
        scan
    }

    fn add_text(&mut self, text: &str, mut source: TextSource, record: &Record, has_customer: bool) {
        let (tokens, mut findings) = (split_tokens(text), Vec::new());
        if source == TextSource::Request && (record.matched.get().is_some() || text.contains('\n')) {
            let segmentation = segment_text(text);
            let is_matched = |sentence: &str| {
                let sentence = remove_contacts(sentence);
                let first_words: Vec<_> = sentence.split_whitespace().take(8).collect();
                record.matched.get().is_none_or(|matched| matched.contains(&first_words.join(" ")))
            };
            // If no sentence of this text is in the matched text, that does not indicate which sentences
            // recur.
            let is_considered = segmentation.fragments.iter().any(|it| is_matched(&text[it.span.clone()]));
            match segmentation.is_log {
                true => source = TextSource::ProgramOutput,
                false => {
                    let is_matched = |sentence: &str| !is_considered || !has_customer || is_matched(sentence);
                    signatures::find_in_message_parts(
                        text,
                        &tokens,
                        &segmentation.fragments,
                        is_matched,
                        &mut findings,
                    );
                }
            }
        }
        let is_from_agent = matches!(source, TextSource::Reply | TextSource::Command);
        let is_message = matches!(source, TextSource::Request | TextSource::CustomerTurn | TextSource::Reply);
        let record_year = record.at.to_zoned_datetime(TimeZone::UTC).year();
        let is_from_customer = is_message && !is_from_agent;
        // An old date in a reply is assumed to be a policy date, unless it was also found in customer or tool
        // text.
        let record_year = (has_customer && is_from_customer).then_some(record_year);
        find_formatted_values(text, &tokens, is_message, record_year, &mut findings);
        fields::find_field_values(text, &tokens, &mut findings);
        // Personal values tend to co-occur, so a text with one of them is assumed to describe a person.
        let describes_person = has_customer
            || !record.matched.is_log()
                && (findings.iter().any(|it| is_message || it.kind != ValueKind::Email)
                    || self.values.iter().any(|it| {
                        it.kind == ValueKind::Name && it.confidence > DetectionConfidence::Possible
                    }));
        identifiers::find_labelled_identifiers(&tokens, &mut findings);
        if is_message || !record.matched.is_log() || has_customer {
            let author = match source {
                TextSource::Request | TextSource::CustomerTurn => TextAuthor::Customer,
                TextSource::Reply => TextAuthor::Agent,
                TextSource::Command if has_customer => TextAuthor::Agent,
                TextSource::Command | TextSource::ProgramOutput => TextAuthor::Tool,
            };
            // A subject line in title case is not a name.
            let is_title = source == TextSource::Request && tokens.iter().all(ScannedToken::is_capitalised);
            names::find_names(&tokens, author, describes_person && !is_title, &mut findings);
        }
        if describes_person {
            identifiers::find_unlabelled_identifiers(&tokens, is_message, is_from_customer, &mut findings);
        }
        for PersonalDataMatch { span, kind, confidence } in merge_overlapping(findings) {
            self.values.push(PersonalValue { text: text[span].to_owned(), kind, confidence, is_from_agent });
        }
    }

    /// Lowers the confidence of guessed names that the agent's actions use as product names.
    ///
    /// An agent writes "the" or "your" before a product, and repeats a brand in the middle of a sentence. A
    /// name with which it addresses a person has a separate finding.
    fn demote_products(&mut self, record: &Record) {
        let is_guess = |it: &&mut PersonalValue| {
            it.kind == ValueKind::Name && it.confidence == DetectionConfidence::Probable
        };
        for value in self.values.iter_mut().filter(is_guess).take(MAX_INDEXED_VALUES) {
            let is_full_name = value.text.contains(' ')
                && value.text.split(' ').all(|word| classify_word(word) > WordClass::Common);
            let mut actions =
                record.actions.iter().chain(&record.correction).map(|step| step.action.as_str());
            let is_product = actions.any(|action| {
                action.match_indices(&value.text).any(|(index, _)| {
                    !is_full_name && !value.is_from_agent || names::ends_with_determiner(&action[..index])
                })
            });
            value.confidence = if is_product { DetectionConfidence::Possible } else { value.confidence };
        }
    }

    /// Adds the short answers to a question about a name or an address, which chat users type in any form.
    fn add_answers(&mut self, steps: &[Step]) {
        for Step { action, observation } in steps.iter().filter(|step| step.action.trim_end().ends_with('?'))
        {
            let question = split_tokens(action);
            let subject = question.iter().skip_while(|it| !it.is_one_of("your ihr ihre votre su tu uw"));
            let asks_who = question.iter().any(|it| it.is_one_of("speaking talking spreche"));
            let kind =
                subject.take(4).find_map(fields::get_field_kind).or(asks_who.then_some(ValueKind::Name));
            let (Some(kind), Some(answer)) = (kind, observation) else { continue };
            let tokens = split_tokens(answer);
            let is_ignored_word = |token: &&ScannedToken<'_>| {
                token.is_one_of("sure yes ok okay no it's its name i'm am")
                    || token.count_digits() == 0 && count_content_words(token.text) == 0
            };
            let value = &tokens[tokens.iter().take_while(is_ignored_word).count()..];
            let has_digits = value.iter().any(|token| token.count_digits() > 0);
            let is_value = match kind {
                ValueKind::Name => {
                    let is_phrase = value.len() > 1
                        && value.iter().all(|it| it.classify() == WordClass::Common)
                        && !value.iter().all(ScannedToken::is_capitalised);
                    (1..=3).contains(&value.len()) && !has_digits && !is_phrase
                }
                _ => value.len() <= MAX_ANSWER_WORDS && has_digits && !answer.contains('@'),
            };
            if is_value {
                let text = answer[get_span(value)].to_owned();
                self.values.push(PersonalValue {
                    text,
                    kind,
                    confidence: DetectionConfidence::Certain,
                    is_from_agent: false,
                });
            }
        }
    }

    /// Adds the customer's name, address or id from the tags, so that they are masked wherever the text has
    /// them.
    fn add_tags(&mut self, tags: &LabelMap) {
        for (key, value) in list_customer_tags(tags).filter(|(_, value)| value.len() >= 3) {
            let kind = match () {
                () if value.contains('@') => ValueKind::Email,
                () if value.contains(char::is_numeric) => ValueKind::Identifier,
                () if NAME_TAGS.contains(&key) || value.contains(' ') => ValueKind::Name,
                () => continue,
            };
            self.values.push(PersonalValue {
                text: value.to_owned(),
                kind,
                confidence: DetectionConfidence::Certain,
                is_from_agent: false,
            });
        }
    }

    /// Returns a hash that identifies the customer by name, e-mail address or tag, or `None` if the record
    /// has none of these.
    ///
    /// The name has priority, because one customer may be tagged in several ways, and undercounting customers
    /// is safe.
    pub(crate) fn get_customer_key(&self) -> Option<u64> {
        let name = self.values.iter().find(|value| value.kind == ValueKind::Name && value.is_certain());
        let email = self.values.iter().find(|value| value.kind == ValueKind::Email && !value.is_from_agent);
        let name_word =
            name.and_then(|name| name.text.split(' ').find(|word| classify_word(word) > WordClass::Common));
        let identity = name_word
            .or(email.map(|it| it.text.as_str()))
            .or(self.customer_tag.as_deref())
            .or(name.map(|it| it.text.as_str()))?;
        Some(xxh3_64(normalize_value(identity).as_bytes()))
    }

    /// Returns the keys to index: those of the words of the customer's name, and those of the values that
    /// count as shared if other customers have them too.
    pub(crate) fn list_value_keys(&self) -> Vec<u64> {
        let is_contact = |value: &PersonalValue| value.kind != ValueKind::Name;
        // One customer may use several names, so a contact that a customer gave is not evidence of sharing.
        let is_customers =
            |value: &&PersonalValue| value.is_certain() || is_contact(value) && !value.is_from_agent;
        let own_keys: BTreeSet<_> =
            self.values.iter().filter(is_customers).map(PersonalValue::get_key).collect();
        // A single word that may be a name is never shared. Otherwise common first names would be unmasked.
        let can_be_shared = |value: &&PersonalValue| {
            value.confidence != DetectionConfidence::Possible || value.text.contains(' ')
        };
        let keys: BTreeSet<_> =
            self.values.iter().filter(can_be_shared).map(PersonalValue::get_key).collect();
        let names = self
            .values
            .iter()
            .filter(|value| value.is_certain())
            .flat_map(PersonalValue::list_name_word_keys);
        let names = BTreeSet::from_iter(names).into_iter().take(MAX_INDEXED_VALUES / 4);
        names.chain(keys.difference(&own_keys).copied()).take(MAX_INDEXED_VALUES).collect()
    }
}

/// Returns true if `text` is prose addressed to a person rather than a command.
fn is_reply(text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default().trim_end();
    let opens_with_greeting =
        first_line.ends_with([',', '、', '，']) && !first_line.contains(['(', '{', '=']);
    let is_question =
        first_line.ends_with('?') && first_line.contains(' ') && !first_line.contains(['(', '{', '=']);
    // Commands are written in ASCII.
    let is_other_script =
        first_line.chars().filter(|c| !c.is_ascii()).count() * 2 > first_line.chars().count();
    !source::is_patch(text)
        && (is_prose(text) || opens_with_greeting || is_question || is_other_script || text.contains('。'))
}

/// Merges overlapping `findings`. Signatures, and names whose confidence is not `Probable`, are not merged.
fn merge_overlapping(mut findings: Vec<PersonalDataMatch>) -> Vec<PersonalDataMatch> {
    findings.sort_by_key(|finding| (finding.span.start, finding.kind));
    let (mut merged, mut separate) = (Vec::<PersonalDataMatch>::new(), Vec::new());
    for finding in findings {
        match merged.last_mut().filter(|last| finding.span.start < last.span.end) {
            _ if finding.kind == ValueKind::Signature
                || finding.kind == ValueKind::Name && finding.confidence != DetectionConfidence::Probable =>
            {
                separate.push(finding)
            }
            // If an identifier and a phone number have the same span, the phone number is kept.
            Some(last)
                if last.span == finding.span
                    && finding.kind == ValueKind::Identifier
                    && last.kind == ValueKind::Phone => {}
            Some(last) => {
                (last.span.end, last.kind) =
                    (last.span.end.max(finding.span.end), last.kind.min(finding.kind));
                last.confidence = last.confidence.max(finding.confidence);
            }
            None => merged.push(finding),
        }
    }
    separate.extend(merged);
    separate
}
