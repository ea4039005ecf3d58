//! Splits a model reply into sections at labels such as `Thought:` and `**Action 3:**`.

/// The label of a reply section.
#[derive(Clone, Copy, PartialEq)]
pub enum SectionLabel {
    Thought,
    Action,
    Observation,
}

/// A label and the text that follows it, up to the next label.
pub struct ReplySection<'a> {
    pub label: Option<SectionLabel>,
    /// True if no word precedes the label on its line.
    pub starts_line: bool,
    pub text: &'a str,
}

impl<'a> ReplySection<'a> {
    /// Returns the lines that contain an alphanumeric character.
    pub fn lines(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.text.lines().filter(|line| line.contains(char::is_alphanumeric))
    }
}

/// Splits `reply` into sections. The first section is the text before any label, and may be empty.
pub fn split_sections(reply: &str) -> Vec<ReplySection<'_>> {
    let (mut sections, mut section_start) = (Vec::new(), 0);
    let mut current = ReplySection { label: None, starts_line: true, text: reply };
    for (colon, _) in reply.match_indices(':') {
        if let Some((start, label, starts_line)) = parse_trailing_label(&reply[..colon]) {
            sections.push(ReplySection { text: &reply[section_start..start.max(section_start)], ..current });
            section_start = colon + 1;
            current = ReplySection { label: Some(label), starts_line, text: &reply[section_start..] };
        }
    }
    sections.push(current);
    sections
}

/// If `text` ends with a label, returns its byte offset, the label, and whether it starts a line.
fn parse_trailing_label(text: &str) -> Option<(usize, SectionLabel, bool)> {
    let trimmed = text.trim_end_matches(|c: char| c.is_ascii_digit() || " *_`\"#()[]".contains(c));
    let prefix = trimmed.trim_end_matches(char::is_alphabetic);
    let name = &trimmed[prefix.len()..];
    let label = match name.to_lowercase().as_str() {
        "thought" => SectionLabel::Thought,
        "action" => SectionLabel::Action,
        "observation" => SectionLabel::Observation,
        _ => return None,
    };
    let line = prefix.rsplit('\n').next()?;
    if !line.contains(char::is_alphabetic) {
        return Some((prefix.len() - line.len(), label, true));
    }
    // In the middle of a line the word may be prose, as in "the best action: ...", or may start a quotation.
    let is_label_like = name.starts_with(char::is_uppercase)
        || line.trim_end_matches([' ', '*', '"']).ends_with(['.', ',', ';', '!', '?'])
        || line.split_whitespace().count() == 1;
    let is_quoted = line.ends_with(['"', '\'', '`', '“']) && !text.ends_with('"');
    (is_label_like && !is_quoted).then_some((prefix.len(), label, false))
}
