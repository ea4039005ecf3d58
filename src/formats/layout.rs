//! Detects the format of a JSON file, and how its episodes are nested, from the first bytes of the file.

use serde::de::IgnoredAny;

use super::ImportFormat;
use crate::{
    json::{JsonByte, scan_json},
    text::truncate_middle,
};

/// The fields that identify an object as an episode of each format. If several formats match, the first one
/// is used.
const MARKER_FIELDS: [(ImportFormat, &[&str]); 6] = [
    (ImportFormat::ClaudeCode, &["parentUuid", "leafUuid", "sessionId"]),
    (ImportFormat::Chat, &["messages", "traj", "conversations"]),
    (ImportFormat::Adapt, &["problem"]),
    (ImportFormat::Scienceworld, &["taskDescription"]),
    (ImportFormat::Afresh, &["task", "run", "note"]),
    (ImportFormat::SweAgent, &["trajectory"]),
];
/// A chat message has one field of each pair: its role and its content.
const MESSAGE_FIELDS: [[&str; 2]; 2] = [["role", "from"], ["content", "value"]];
/// The maximum number of arrays and objects that may enclose an episode.
const MAX_EPISODE_DEPTH: usize = 3;

/// How the episodes are nested in a JSON file.
#[derive(Clone, Debug, Default)]
pub(super) struct JsonLayout {
    /// The opening brackets of the arrays and objects that enclose each episode, outermost first.
    pub enclosing_brackets: Vec<u8>,
    /// True if each line is one value, so that an invalid line does not affect the others.
    pub is_line_delimited: bool,
    /// True if the top-level values are the messages of a single conversation.
    pub has_bare_messages: bool,
}

/// The field names of a JSON object, and the brackets that enclose it.
struct ScannedObject<'a> {
    enclosing_brackets: Vec<u8>,
    fields: Vec<&'a [u8]>,
}

impl ScannedObject<'_> {
    fn has_any_field(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.fields.contains(&name.as_bytes()))
    }

    /// Returns the layout of the file, if this object is an episode or a message of `format`.
    fn match_layout(&self, format: ImportFormat, marker_fields: &[&str]) -> Option<JsonLayout> {
        let has_marker = match format {
            ImportFormat::Adapt => {
                self.has_any_field(marker_fields) && self.has_any_field(&["trace", "action_history"])
            }
            ImportFormat::Afresh => {
                self.has_any_field(&["task"]) || self.fields.len() == 1 && self.has_any_field(marker_fields)
            }
            ImportFormat::ClaudeCode => {
                self.has_any_field(marker_fields) && self.has_any_field(&["type", "parentUuid"])
            }
            _ => self.has_any_field(marker_fields),
        };
        if has_marker {
            return Some(JsonLayout {
                enclosing_brackets: self.enclosing_brackets.clone(),
                ..JsonLayout::default()
            });
        }
        if format != ImportFormat::Chat || !MESSAGE_FIELDS.iter().all(|pair| self.has_any_field(pair)) {
            return None;
        }
        match self.enclosing_brackets.split_last() {
            None => Some(JsonLayout { has_bare_messages: true, ..JsonLayout::default() }),
            Some((b'[', enclosing_brackets)) => {
                Some(JsonLayout { enclosing_brackets: enclosing_brackets.to_vec(), ..JsonLayout::default() })
            }
            Some(_) => None,
        }
    }
}

/// Returns the format and layout of the JSON that starts with `head`, or the reason why it contains no tasks.
pub(super) fn detect_format(head: &[u8]) -> Result<(ImportFormat, JsonLayout), String> {
    let objects = scan_objects(head);
    find_outermost_episode(head, &objects, None).ok_or_else(|| {
        let fields = objects.iter().take(1).flat_map(|object| &object.fields).take(8);
        let fields: Vec<_> =
            fields.map(|field| truncate_middle(&String::from_utf8_lossy(field), 40).into_owned()).collect();
        let field_list = if fields.is_empty() { "none".to_owned() } else { fields.join(", ") };
        format!(
            "no object has a `task` field or matches a supported episode format (fields of the first \
             object: {field_list})"
        )
    })
}

/// Returns the layout of the JSON that starts with `head`, for an explicitly given `format`.
pub(super) fn detect_layout(head: &[u8], format: ImportFormat) -> JsonLayout {
    find_outermost_episode(head, &scan_objects(head), Some(format)).map(|(_, layout)| layout).unwrap_or_else(
        || {
            let is_array = head.trim_ascii_start().starts_with(b"[");
            let enclosing_brackets = if is_array { b"[".to_vec() } else { Vec::new() };
            JsonLayout {
                enclosing_brackets,
                is_line_delimited: !is_array && is_json_lines(head),
                has_bare_messages: false,
            }
        },
    )
}

/// Returns the format and layout of the least nested episode in `objects`, or of the first of several at that
/// depth.
fn find_outermost_episode(
    head: &[u8],
    objects: &[ScannedObject<'_>],
    required_format: Option<ImportFormat>,
) -> Option<(ImportFormat, JsonLayout)> {
    let episodes = objects.iter().filter_map(|object| {
        let mut formats = MARKER_FIELDS
            .iter()
            .filter(|(format, _)| required_format.is_none_or(|required_format| required_format == *format));
        Some((
            object.enclosing_brackets.len(),
            formats.find_map(|&(format, marker_fields)| {
                Some((format, object.match_layout(format, marker_fields)?))
            })?,
        ))
    });
    let (_, (format, layout)) = episodes.min_by_key(|(depth, _)| *depth)?;
    Some((
        format,
        JsonLayout {
            is_line_delimited: layout.enclosing_brackets.is_empty() && is_json_lines(head),
            ..layout
        },
    ))
}

/// Returns true if the first value in `head` occupies one line or, if it is invalid, any line is a complete
/// value.
fn is_json_lines(head: &[u8]) -> bool {
    let is_complete_value = |line: &[u8]| {
        let line = line.trim_ascii_end();
        let value = line.strip_suffix(b",").unwrap_or(line);
        matches!(line, [b'{' | b'[', ..]) && serde_json::from_slice::<IgnoredAny>(value).is_ok()
    };
    let head = head.trim_ascii();
    let mut values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => !head[..values.byte_offset()].contains(&b'\n'),
        Some(Err(error)) if error.is_eof() => !head.contains(&b'\n'),
        _ => !head.contains(&b'\n') || head.split(|&byte| byte == b'\n').any(is_complete_value),
    }
}

/// Returns the objects in `head` down to `MAX_EPISODE_DEPTH`, in order of their start. Tolerates invalid and
/// truncated JSON.
fn scan_objects(head: &[u8]) -> Vec<ScannedObject<'_>> {
    let mut objects: Vec<ScannedObject<'_>> = Vec::new();
    // Each open bracket, with the index of its object in `objects`.
    let mut open_brackets: Vec<(u8, Option<usize>)> = Vec::new();
    let (mut string_start, mut follows_field_name) = (0, false);
    for (offset, role) in scan_json(head).enumerate() {
        match role {
            JsonByte::StringStart => (string_start, follows_field_name) = (offset + 1, false),
            JsonByte::StringEnd => {
                follows_field_name = head[offset + 1..].trim_ascii_start().starts_with(b":");
                if follows_field_name && let Some((_, Some(index))) = open_brackets.last() {
                    objects[*index].fields.push(&head[string_start..offset]);
                }
            }
            JsonByte::OpeningBracket => {
                let is_field_value = std::mem::take(&mut follows_field_name);
                if !is_field_value
                    && head[..=offset].ends_with(b"\n{")
                    && matches!(open_brackets.last(), Some((b'{', _)))
                {
                    open_brackets.clear(); // The previous line was invalid.
                }
                let is_candidate = head[offset] == b'{' && open_brackets.len() <= MAX_EPISODE_DEPTH;
                let object_index = is_candidate.then_some(objects.len());
                if is_candidate {
                    let enclosing_brackets = open_brackets.iter().map(|(bracket, _)| *bracket).collect();
                    objects.push(ScannedObject { enclosing_brackets, fields: Vec::new() });
                }
                open_brackets.push((head[offset], object_index));
            }
            JsonByte::ClosingBracket => {
                open_brackets.pop();
                follows_field_name = false;
            }
            JsonByte::Comma | JsonByte::Other => {}
        }
    }
    objects
}
