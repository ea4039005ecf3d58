//! Extracts the rules from a Markdown file such as CLAUDE.md or AGENTS.md.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::parse::{is_definition, is_directive};

/// One instruction of a rules file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct InstructionRule {
    /// The one-based line on which the rule starts.
    pub line: usize,
    /// The text without markup, except for the backticks around code.
    pub text: String,
    /// The heading or the sentence ending in a colon that introduces the rule's list. Empty if there is none.
    pub list_intro: String,
}

/// The kind of Markdown block that contains a text.
#[derive(Clone, Copy, PartialEq)]
enum BlockKind {
    Heading,
    Item,
    Prose,
}

/// Returns every list item, and every sentence or heading that is a directive. Code blocks, tables, comments
/// and front matter are skipped, except that a rule ending in a colon is extended with the first command of
/// its code block.
pub(crate) fn extract_rules(markdown: &str) -> Vec<InstructionRule> {
    let newline_offsets: Vec<_> = markdown.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut extractor = RuleExtractor::default();
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for (event, span) in Parser::new_ext(markdown, options).into_offset_iter() {
        extractor.handle_event(event, newline_offsets.partition_point(|&offset| offset < span.start) + 1);
    }
    extractor.rules.retain(|rule| !rule.text.ends_with(':'));
    extractor.rules
}

#[derive(Default)]
struct RuleExtractor {
    rules: Vec<InstructionRule>,
    text: String,
    /// The byte offset and the source line of each fragment of `text`.
    fragment_lines: Vec<(usize, usize)>,
    /// The last heading, or the last text that ended in a colon.
    list_intro: String,
    /// The introduction of each open list.
    list_intros: Vec<String>,
    in_code: bool,
    is_skipping: bool,
}

impl RuleExtractor {
    fn handle_event(&mut self, event: Event<'_>, line: usize) {
        let enclosing_block = if self.list_intros.is_empty() { BlockKind::Prose } else { BlockKind::Item };
        match event {
            Event::Start(Tag::Table(_) | Tag::MetadataBlock(_)) => self.is_skipping = true,
            Event::End(TagEnd::Table | TagEnd::MetadataBlock(_)) => self.is_skipping = false,
            _ if self.is_skipping => {}
            Event::Start(Tag::List(_)) => {
                self.finish_block(enclosing_block);
                self.list_intros.push(std::mem::take(&mut self.list_intro));
            }
            Event::End(TagEnd::List(_)) => {
                self.list_intros.pop();
                self.list_intro.clear();
            }
            Event::Start(Tag::CodeBlock(_)) => {
                self.finish_block(enclosing_block);
                self.in_code = true;
            }
            Event::End(TagEnd::CodeBlock) => self.in_code = false,
            Event::Text(code) if self.in_code => {
                let command =
                    code.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
                if let (Some(rule), Some(command)) = (self.rules.last_mut(), command)
                    && rule.text.ends_with(':')
                    && std::mem::take(&mut self.list_intro).ends_with(&rule.text)
                {
                    rule.text += &format!(" `{command}`");
                }
            }
            Event::End(TagEnd::Heading(_)) => self.finish_block(BlockKind::Heading),
            Event::End(TagEnd::Paragraph | TagEnd::Item) => self.finish_block(enclosing_block),
            Event::Text(text) => self.push_text(&text, line),
            Event::Code(code) => self.push_text(&format!("`{code}`"), line),
            Event::SoftBreak | Event::HardBreak => self.text.push('\n'),
            _ => {}
        }
    }

    fn push_text(&mut self, text: &str, line: usize) {
        self.fragment_lines.push((self.text.len(), line));
        self.text += text;
    }

    fn finish_block(&mut self, block: BlockKind) {
        let (text, fragment_lines) =
            (std::mem::take(&mut self.text), std::mem::take(&mut self.fragment_lines));
        if text.trim().is_empty() {
            return;
        }
        let list_intro =
            self.list_intros.last().filter(|_| block == BlockKind::Item).cloned().unwrap_or_default();
        for (offset, sentence) in split_sentences(&text) {
            let words: Vec<_> = sentence.split_whitespace().collect();
            let is_rule = match block {
                BlockKind::Item if offset == 0 => !words.is_empty() && !is_definition(sentence),
                BlockKind::Heading => words.len() > 2 && is_directive(sentence, true),
                _ => words.len() > 1 && is_directive(sentence, false),
            };
            let fragment_index =
                fragment_lines.partition_point(|&(start, _)| start <= offset).saturating_sub(1);
            if let Some(&(_, line)) = fragment_lines.get(fragment_index).filter(|_| is_rule) {
                self.rules.push(InstructionRule {
                    line,
                    text: words.join(" "),
                    list_intro: list_intro.clone(),
                });
            }
        }
        let introduces_list = block == BlockKind::Heading || text.trim_end().ends_with(':');
        let last_sentence =
            split_sentences(&text).pop().filter(|_| introduces_list).map(|(_, sentence)| sentence);
        self.list_intro = last_sentence.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    }
}

/// Returns each sentence with its byte offset. A sentence ends at terminal punctuation or a line break that
/// precedes a capital letter.
fn split_sentences(text: &str) -> Vec<(usize, &str)> {
    let (mut sentences, mut start, mut in_code) = (Vec::new(), 0, false);
    for (offset, c) in text.char_indices() {
        in_code ^= c == '`';
        let is_boundary = c == '\n' || c == ' ' && text[..offset].ends_with(['.', '!', '?']);
        let is_abbreviation =
            || ["e.g.", "i.e.", "vs."].iter().any(|abbreviation| text[..offset].ends_with(abbreviation));
        if is_boundary && !in_code && text[offset + 1..].starts_with(char::is_uppercase) && !is_abbreviation()
        {
            sentences.push((start, &text[start..offset]));
            start = offset + 1;
        }
    }
    sentences.push((start, &text[start..]));
    sentences
}
