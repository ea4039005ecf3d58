//! Parses model replies, which may be wrapped in code fences, surrounded by prose or truncated.

use serde_json::Value;

use super::{Hint, HintEvidence, HintTip, PromptBuilder, TipKind, TipPriority, escape};
use crate::{
    error::{Error, ErrorCause, ErrorCode, Result},
    json::{JsonByte, scan_json},
    record::{Mode, Status},
    text::{tokenizer, truncate_bytes},
};

/// The maximum number of bytes of a reply that are parsed.
const MAX_REPLY_BYTES: usize = 64_000;
/// The maximum number of tips per reply, and of lines per tip field.
const MAX_LIST_ITEMS: usize = 12;

impl PromptBuilder {
    /// Parses `reply` as JSON tips, or else as plain text. Citations of records that were not in the request
    /// are removed. Returns `None` if the reply is an empty list of tips, and an error if it is unusable.
    pub fn parse_hint_reply(&self, mode: Mode, evidence: &HintEvidence, reply: &str) -> Result<Option<Hint>> {
        let sources =
            evidence.list_sources(mode, &super::extract_tips(mode, evidence, self.contrast), self.contrast);
        let ids = sources
            .iter()
            .map(|record| &record.id)
            .chain(evidence.segments.iter().map(|segment| &segment.record));
        let citable_ids = CitableIds::new(ids);
        let reply = truncate_bytes(reply.trim(), MAX_REPLY_BYTES);
        let is_tip = |value: &Value| ["steps", "avoid"].iter().any(|key| value.get(key).is_some());
        let tip_values = find_json_values(reply).find_map(|value| match value {
            Value::Object(mut fields) if fields.contains_key("tips") => match fields.remove("tips") {
                Some(Value::Array(tips)) => Some(tips),
                other => Some(other.into_iter().collect()),
            },
            Value::Array(tips) if tips.iter().any(is_tip) => Some(tips),
            value => is_tip(&value).then(|| vec![value]),
        });
        let to_result = |hint: Option<Hint>| match hint {
            Some(hint) => Ok(Some(hint.with_sources(&sources))),
            None => Err(Error::new(ErrorCode::Model, "the model's reply contains no usable tip")
                .with_cause(ErrorCause::UnusableReply)),
        };
        if let Some(tip_values) = tip_values {
            let tips =
                tip_values.iter().take(MAX_LIST_ITEMS).map(|value| parse_tip(value, &citable_ids)).collect();
            return match tip_values.is_empty() {
                true => Ok(None),
                false => to_result(Hint::from_tips(mode, tips, self.get_hint_budget(evidence))),
            };
        }
        let is_hint_delimiter = |line: &&str| {
            ["<afresh-hint", "</afresh-hint"].iter().any(|tag| line.starts_with(tag) && line.ends_with('>'))
        };
        let prose = reply.lines().filter(|line| !is_hint_delimiter(line)).collect::<Vec<_>>().join("\n");
        let unwrapped = prose.trim_start_matches("```json").trim_start_matches(['`', ' ', '\n']);
        if unwrapped.starts_with("[]") {
            return Ok(None);
        }
        let is_malformed_json = unwrapped.starts_with('{') && unwrapped.contains("\"tips\"");
        let hint = Hint::from_text(
            mode,
            &citable_ids.remove_unknown_citations(&prose),
            self.get_hint_budget(evidence),
        );
        to_result(hint.filter(|_| !is_malformed_json))
    }

    /// Returns the ids of the records that `reply` selects, in reply order. The result is empty if it selects
    /// none.
    pub fn parse_pick_reply(&self, evidence: &HintEvidence, reply: &str) -> Vec<String> {
        let citable_ids = CitableIds::new(evidence.records.iter().map(|record| &record.id));
        let reply = truncate_bytes(reply, MAX_REPLY_BYTES);
        let lists = find_json_values(reply).filter_map(|value| match value {
            Value::Object(fields) => fields.into_iter().map(|(_, value)| value).find(Value::is_array),
            value => Some(value),
        });
        let names = match lists.last() {
            Some(list) => flatten_strings(Some(&list)),
            None => tokenizer::split_tokens(reply).map(|word| word.text.to_owned()).collect(),
        };
        let mut picks: Vec<String> = Vec::new();
        for id in names.iter().filter_map(|name| citable_ids.resolve_citation(name)) {
            if !picks.contains(id) {
                picks.push(id.clone());
            }
        }
        picks
    }

    /// Returns the status after the last `verdict` in `reply` or, without that word, on its last or first
    /// line. Defaults to unknown.
    pub fn parse_judge_reply(&self, reply: &str) -> Status {
        let reply = reply.to_ascii_lowercase();
        let parse_status = |word: &str| match word {
            "success" | "succeeded" | "successful" => Some(Status::Success),
            "failure" | "failed" => Some(Status::Failure),
            _ => None,
        };
        let parse_single_word = |line: &str| {
            let mut words = tokenizer::split_tokens(line).filter(|word| !word.is_stop_word());
            words.next().filter(|_| words.next().is_none()).and_then(|word| parse_status(word.text))
        };
        let status = match reply.rsplit_once("verdict") {
            Some((_, rest)) => rest
                .trim_start_matches([':', '*', '"', ' ', '\n'])
                .split(['\n', '.', ',', '('])
                .next()
                .and_then(parse_single_word),
            None => reply
                .trim()
                .lines()
                .next_back()
                .and_then(parse_single_word)
                .or_else(|| reply.split(['\n', '.']).next().and_then(parse_single_word)),
        };
        status.unwrap_or_default()
    }
}

/// The ids of the records in a request, each with its escaped form.
struct CitableIds<'a>(Vec<(&'a String, String)>);

impl<'a> CitableIds<'a> {
    fn new(ids: impl Iterator<Item = &'a String>) -> Self {
        Self(ids.map(|id| (id, escape::escape_label(id))).collect())
    }

    fn resolve_citation(&self, citation: &str) -> Option<&'a String> {
        let cited = citation.trim();
        let unwrapped = cited.trim_matches(['[', ']']).trim_start_matches("record ");
        self.0.iter().find(|(_, escaped)| escaped == cited || escaped == unwrapped).map(|(id, _)| *id)
    }

    /// Removes citations of other records from `text`: tokens that have the shape of a citable id or follow
    /// the word `record`.
    fn remove_unknown_citations(&self, text: &str) -> String {
        let strip_digits = |id: &str| id.replace(|c: char| c.is_ascii_digit(), "");
        let is_random_id = |id: &str| id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (mut filtered, mut copied_end, mut follows_record_keyword) = (String::new(), 0, false);
        for word in tokenizer::split_tokens(text) {
            let is_citation =
                text[..word.span.start].ends_with(" [") && text[word.span.end..].starts_with([']', ',']);
            let has_similar_shape = |(id, _): &(&String, String)| match strip_digits(id) {
                stem_of_id if stem_of_id.is_empty() => is_citation && word.is_number(),
                stem_of_id => {
                    stem_of_id == strip_digits(word.text)
                        || is_citation && is_random_id(id) && id.len() == word.text.len()
                }
            };
            let is_part_of_id = self
                .0
                .iter()
                .any(|(_, escaped)| tokenizer::split_tokens(escaped).any(|part| part.text == word.text));
            if word.has_digit()
                && !is_part_of_id
                && (follows_record_keyword || self.0.iter().any(has_similar_shape))
            {
                filtered += &text[copied_end..word.span.start];
                filtered.push('\0');
                copied_end = word.span.end;
            }
            follows_record_keyword =
                word.text.eq_ignore_ascii_case("record") && text[word.span.end..].starts_with(' ');
        }
        filtered += &text[copied_end..];
        let cleanup_replacements = [
            (", \0", ""),
            ("\0, ", ""),
            (" [\0]", ""),
            (" (\0)", ""),
            ("record \0", "a record"),
            ("\0", "a record"),
        ];
        cleanup_replacements.iter().fold(filtered, |text, (from, to)| text.replace(from, to))
    }
}

fn parse_tip(value: &Value, citable_ids: &CitableIds) -> HintTip {
    let get_keyword =
        |key: &str| value.get(key).and_then(Value::as_str).unwrap_or_default().to_ascii_lowercase();
    let kind = match get_keyword("kind").as_str() {
        "recovery" => TipKind::Recovery,
        "optimisation" | "optimization" => TipKind::Optimisation,
        _ => TipKind::Strategy,
    };
    let priority = match get_keyword("priority").as_str() {
        "high" | "critical" => TipPriority::High,
        "low" => TipPriority::Low,
        _ => TipPriority::Medium,
    };
    let get_texts = |value: Option<&Value>| -> Vec<_> {
        flatten_strings(value)
            .iter()
            .take(MAX_LIST_ITEMS)
            .map(|line| citable_ids.remove_unknown_citations(line))
            .collect()
    };
    let mut tip = HintTip::new(kind, priority, get_texts(value.get("trigger")).join("; "));
    tip.steps = get_texts(value.get("steps").or(value.is_string().then_some(value)));
    tip.avoid = get_texts(value.get("avoid"));
    let citations = flatten_strings(value.get("sources"));
    let names = citations.iter().flat_map(|line| [line.as_str()].into_iter().chain(line.split(',')));
    names.filter_map(|name| citable_ids.resolve_citation(name)).for_each(|id| tip.add_source(id));
    tip
}

/// Returns the strings in `value`, which is expected to be a list of strings but may have any shape.
fn flatten_strings(value: Option<&Value>) -> Vec<String> {
    match value {
        Some(Value::String(text)) if !text.trim().is_empty() => vec![text.clone()],
        Some(Value::Number(number)) => vec![number.to_string()],
        Some(Value::Array(items)) => items.iter().flat_map(|item| flatten_strings(Some(item))).collect(),
        Some(Value::Object(fields)) => {
            vec![fields.values().flat_map(|item| flatten_strings(Some(item))).collect::<Vec<_>>().join(": ")]
        }
        _ => Vec::new(),
    }
}

/// Returns the JSON objects and arrays in `text`. A truncated one is closed after its last complete item.
fn find_json_values(text: &str) -> impl Iterator<Item = Value> {
    const MAX_PARSE_ATTEMPTS: usize = 64;
    let mut parsed_end = 0;
    text.match_indices(['{', '[']).take(MAX_PARSE_ATTEMPTS).filter_map(move |(start, _)| {
        if start < parsed_end {
            return None;
        }
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        let (value, length) = match stream.next()? {
            Ok(value) => (value, stream.byte_offset()),
            Err(error) if error.is_eof() => {
                (serde_json::from_str(&close_truncated_json(&text[start..])?).ok()?, text.len())
            }
            Err(_) => return None,
        };
        parsed_end = start + length;
        Some(value)
    })
}

fn close_truncated_json(json: &str) -> Option<String> {
    let (mut closing_brackets, mut last_complete) = (Vec::new(), None);
    for (offset, (byte, role)) in json.bytes().zip(scan_json(json.as_bytes())).enumerate() {
        match role {
            JsonByte::OpeningBracket => closing_brackets.push(if byte == b'{' { '}' } else { ']' }),
            JsonByte::ClosingBracket => {
                closing_brackets.pop();
                last_complete = Some((offset + 1, closing_brackets.clone()));
            }
            JsonByte::Comma => last_complete = Some((offset, closing_brackets.clone())),
            _ => {}
        }
    }
    last_complete.map(|(end, closing_brackets)| {
        json[..end].chars().chain(closing_brackets.into_iter().rev()).collect()
    })
}
