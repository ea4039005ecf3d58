//! Separates a model's reasoning from its answer or action. Every reasoning tag and label is defined here.

use std::sync::LazyLock;

use regex::Regex;

use super::{compile_regex, source::is_source_code};

/// The prefix that marks the action of a step as a thought.
pub(crate) const THOUGHT_PREFIX: &str = "think: ";

const OPENING_TAG: &str =
    r"(?:<(?:think|thinking|thought|reasoning)>|\[THINK\]|<\|channel\|>analysis<\|message\|>)";
const CLOSING_TAG: &str = r"(?:</(?:think|thinking|thought|reasoning)>|\[/THINK\]|<\|end\|>(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>)";
const THOUGHT_LABEL: &str = "(?:Thought|THOUGHT)(?: [0-9]+)?";
const ACTION_LABEL: &str = "(?:Act|Action|ACTION|Final Answer)(?: [0-9]+)?";
const OBSERVATION_LABEL: &str = "(?:Obs|Observation|OBSERVATION)(?: [0-9]+)?";

/// Matches reasoning blocks. A server may drop the opening tag, and a token limit may cut off the closing
/// tag. An unpaired tag inside a sentence is treated as ordinary text.
static REASONING_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(
        r"(?msx) ^[\ \t]*{OPENING_TAG}(?<opened>.*?)(?:{CLOSING_TAG}|\z)
          | {OPENING_TAG}(?<inline>.*?){CLOSING_TAG}
          | (?<unopened>^{CLOSING_TAG}|{CLOSING_TAG}\r?$|[[:alnum:]][.!]{CLOSING_TAG})
          | (?<ambiguous></think>|\[/THINK\])"
    ))
});

/// Matches the label of a ReAct section at the start of a line. It is case-sensitive, because `action:` is a
/// common key in code.
static SECTION_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(
        r"(?m)^(?:\*\*)?(?:{THOUGHT_LABEL}|{ACTION_LABEL}|{OBSERVATION_LABEL})(?:\*\*:|:\*\*|:)"
    ))
});

/// The kind of a section of ReAct text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SectionKind {
    /// `Thought:`
    Thought,
    /// `Action:` or `Final Answer:`
    Action,
    /// `Observation:`
    Observation,
}

impl SectionKind {
    /// Returns the kind of the label that `line` starts with, ignoring case and indentation.
    pub(crate) fn from_line(line: &str) -> Option<Self> {
        static LENIENT_LABEL: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(&format!(
                r"(?i-u)^[\s*]*(?:{THOUGHT_LABEL}|{ACTION_LABEL}|{OBSERVATION_LABEL})\**:"
            ))
        });
        LENIENT_LABEL.find(line).map(|label| Self::from_label(label.as_str()))
    }

    fn from_label(label: &str) -> Self {
        match label.bytes().find(u8::is_ascii_alphabetic) {
            Some(b'T' | b't') => Self::Thought,
            Some(b'O' | b'o') => Self::Observation,
            _ => Self::Action,
        }
    }
}

/// Returns the text before the first ReAct label, and the kind and body of each section.
pub(crate) fn split_sections(text: &str) -> (&str, impl Iterator<Item = (SectionKind, &str)>) {
    let mut bodies = SECTION_LABEL.split(text);
    let preamble = bodies.next().unwrap_or_default();
    (preamble, SECTION_LABEL.find_iter(text).map(|label| SectionKind::from_label(label.as_str())).zip(bodies))
}

/// Returns the byte offset of the first ReAct label in `text`.
pub(crate) fn find_first_section(text: &str) -> Option<usize> {
    SECTION_LABEL.find(text).map(|label| label.start())
}

/// Returns true if `text` contains `Thought:`, even in the middle of a line.
pub(crate) fn contains_thought_label(text: &str) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!(r"\b{THOUGHT_LABEL}:")));
    LABEL.is_match(text)
}

/// Returns true if the step `action` is a thought.
///
/// Index keys omit thoughts, so a change to this pattern requires a new version of the derived tables.
pub(crate) fn is_thought(action: &str) -> bool {
    static THOUGHT: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i-u)^[>\s*]*(?:<think(?:ing)?>|think\s*[:\[(]|(?:thought|thinking|reflection)s?(?: \d+)?[\s*]*:)",
        )
    });
    THOUGHT.is_match(action)
}

/// Returns the text of a `think[...]` action.
pub(crate) fn parse_think_action(action: &str) -> Option<&str> {
    action.strip_prefix("think[").map(|text| text.strip_suffix(']').unwrap_or(text))
}

/// Returns true if `text` starts with a tag that opens a reasoning block.
fn starts_with_reasoning_tag(text: &str) -> bool {
    static LEADING_TAG: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!(r"^\s*{OPENING_TAG}")));
    starts_with_think_tag(text) || LEADING_TAG.is_match(text)
}

/// Returns true if `text` starts with `<think>` or `<thinking>`, with any attributes. Unlike `<reasoning>`,
/// these are never the first element of an XML answer.
pub(crate) fn starts_with_think_tag(text: &str) -> bool {
    text.trim_start().starts_with("<think")
}

/// Removes the reasoning that precedes the action in the step `action`. Returns false if only a thought
/// remains.
pub(crate) fn strip_reasoning_from_action(action: &mut String) -> bool {
    if starts_with_reasoning(action) {
        *action = strip_reasoning(action);
    }
    if is_thought(action)
        && let Some(last_action) = find_action_after_thought(action)
    {
        *action = last_action.trim().to_owned();
    }
    !is_thought(action)
}

/// Returns the last action in a step that starts with a thought.
fn find_action_after_thought(step: &str) -> Option<&str> {
    // Unlabelled reasoning often contains a plan (`Action 1:`) or a draft (`Final Answer:`), which is not an
    // action.
    let find_labelled_action = || {
        let actions = split_sections(step).1.filter(|(kind, _)| *kind == SectionKind::Action);
        let starts_with_thought = SectionKind::from_line(step) == Some(SectionKind::Thought);
        // Further lines after the label may be more reasoning.
        actions.last().filter(|(_, body)| starts_with_thought && !body.trim().contains('\n'))
    };
    step.rsplit_once("\nAction:").map(|(_, action)| action).or_else(|| Some(find_labelled_action()?.1))
}

/// Returns `reply` without its reasoning, and the removed reasoning blocks.
pub(crate) fn split_reasoning(reply: &str) -> (String, Vec<&str>) {
    let (mut answer, mut thoughts, mut offset) = (String::new(), Vec::new(), 0);
    for captures in (reply.contains('<') || reply.contains("THINK]"))
        .then(|| REASONING_REGEX.captures_iter(reply))
        .into_iter()
        .flatten()
    {
        let full_match = captures.get_match();
        let inline = captures.name("inline").map(|group| group.as_str());
        let before = &reply[offset..full_match.start()];
        // A tag pair may be a quotation, a regular expression, or a field of an XML answer.
        let is_field = before.ends_with('>') && !full_match.as_str().starts_with("<think");
        if inline.is_some_and(|content| {
            is_field || before.ends_with(['"', '\'', '`']) || !content.contains(char::is_alphanumeric)
        }) {
            continue;
        }
        let ambiguous = captures.name("ambiguous");
        if ambiguous.is_some() && (offset > 0 || is_mention(before, &reply[full_match.end()..])) {
            continue;
        }
        let unopened = captures.name("unopened").or(ambiguous);
        let unopened = unopened.map(|group| group.start() + group.as_str().find(['<', '[']).unwrap_or(0));
        let prefix = &reply[offset..unopened.unwrap_or(full_match.start())];
        match unopened {
            Some(_) if offset == 0 => thoughts.push(prefix),
            _ => answer.push_str(prefix),
        }
        thoughts.extend(captures.name("opened").map(|group| group.as_str()).or(inline));
        offset = full_match.end();
    }
    answer.push_str(&reply[offset..]);
    // Whitespace is significant in source code. Only the line breaks that follow reasoning are removed.
    let code = if offset == 0 { &answer } else { answer.trim_start_matches(['\r', '\n']) };
    let is_code = answer.trim().contains('\n') && is_source_code(code);
    (if is_code { code } else { answer.trim() }.to_owned(), thoughts)
}

/// Returns true if a closing tag between `before` and `after` is quoted, or is a word of a sentence.
fn is_mention(before: &str, after: &str) -> bool {
    const MAX_LINE_BYTES: usize = 400;
    let line = &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_LINE_BYTES))..];
    let line = line.rsplit('\n').next().unwrap_or_default();
    let is_quoted = ['"', '`'].iter().any(|&quote| line.matches(quote).count() % 2 == 1)
        || line.ends_with('\'') && after.starts_with('\'');
    let ends_sentence = line.trim_end().ends_with(['.', '!', '?', '。', '！', '？', '…']);
    let continues_sentence = after.starts_with([',', '.', ';', ':', ')', '?', '/', '|', '\\', '\''])
        || line.ends_with(' ')
            && after.strip_prefix(' ').is_some_and(|rest| !rest.starts_with(char::is_uppercase));
    is_quoted || line.contains("<think") || !ends_sentence && continues_sentence
}

/// Returns true if the step `action` starts with reasoning. A patch or a tool call may contain the tags as
/// data.
fn starts_with_reasoning(action: &str) -> bool {
    let is_prose = |prefix: &str| {
        let first_word = prefix.split_whitespace().next().unwrap_or_default();
        !first_word.contains(['(', '{', '[', '<', '#'])
            && !["\n+", "\n@@", "```", "<<", "<think", " = "].iter().any(|marker| prefix.contains(marker))
    };
    starts_with_reasoning_tag(action)
        || action.split_once("</think>").is_some_and(|(prefix, rest)| {
            is_prose(prefix) && !is_mention(prefix, rest) && split_reasoning(action).1.len() == 1
        })
}

/// Returns `output` without its reasoning, ending in a line break.
pub(crate) fn strip_reasoning_from_output(output: &str) -> String {
    let answer = strip_reasoning(output);
    if answer.ends_with('\n') { answer } else { answer + "\n" }
}

/// Returns `reply` without its reasoning.
pub(crate) fn strip_reasoning(reply: &str) -> String {
    split_reasoning(reply).0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kinds of text from which reasoning is removed.
    #[derive(Clone, Copy, PartialEq)]
    enum StripScope {
        Reply,
        Step,
        Both,
    }
    use StripScope::{Both, Reply, Step};

    /// Each case is an input, the scope in which it is stripped, and the expected result. Outside that scope
    /// the input is unchanged. An empty result means that the step is dropped.
    const CASES: &[(&str, StripScope, &str)] = &[
        ("<think>hm.</think>\nyes", Both, "yes"),
        ("<think>hm.", Both, ""),
        ("hm.\n</think>yes", Both, "yes"),
        ("hm.</think>\nyes", Both, "yes"),
        ("hm.</think>yes", Both, "yes"),
        ("<thought>hm.</thought>yes", Both, "yes"),
        ("<reasoning>hm.</reasoning>yes", Both, "yes"),
        ("[THINK]hm.[/THINK]yes", Both, "yes"),
        (
            "<|channel|>analysis<|message|>hm.<|end|><|start|>assistant<|channel|>final<|message|>yes",
            Both,
            "yes",
        ),
        ("<thinking>a</thinking><thinking>b</thinking>\nls", Both, "ls"),
        ("Is it covered?</think>Refund", Both, "Refund"),
        ("应该退款。</think>退款", Both, "退款"),
        ("It is covered. </think> refund it", Both, "refund it"),
        ("so a refund it is</think>Refund", Both, "Refund"),
        // Later in a step, a tag may be data.
        ("yes\n<think>hm.", Reply, "yes"),
        ("hm.\r\n</thinking>\r\nyes", Reply, "yes"),
        ("Sure.<reasoning>hm.</reasoning> Refund", Reply, "Sure. Refund"),
        ("好的。<think>hm.</think>答案", Reply, "好的。答案"),
        ("It is 42 <thinking>hm.</thinking>", Reply, "It is 42"),
        // In a reply, labels are left to the step parser.
        ("think: hm.", Step, ""),
        ("> think[hm.]", Step, ""),
        ("Reflections: hm.", Step, ""),
        ("think: hm.\nFinal Answer: 42", Step, ""),
        ("Thought: hm.\nFinal Answer: 42\nWait, that is wrong.", Step, ""),
        ("<thinking mode=\"x\">a\n</thinking>\nls", Both, "ls"),
        ("think: hm.\nAction: look", Step, "look"),
        ("Thought: hm.\nAction: look", Step, "look"),
        ("Thought 1: hm.\nAction 1: look\nThought 2: hm.", Step, "look"),
        ("**Thought:** hm.\n**Action:** look", Step, "look"),
        ("Thought: hm.\nFinal Answer: 42", Step, "42"),
    ];

    const TEXTS_WITHOUT_REASONING: &[&str] = &[
        "think about it",
        "1. Strip the closing </think> tag\n2. Add a <reasoning> element",
        "<result><score>4</score><reasoning>Good answer.</reasoning></result>",
        "Remove <think>...</think> and `<think>text</think>`",
        "reply.split('</think>')[1] drops everything up to </think>, as `</think>` ends it",
        "Strip the <think> tag, then trim the reply.",
        r#"re.sub(r"<think>.*?</think>", "", reply)"#,
    ];

    #[test]
    fn reasoning_is_stripped_from_replies_and_steps() {
        let unchanged_cases = TEXTS_WITHOUT_REASONING.iter().map(|&text| (text, Both, text));
        for (text, scope, expected) in CASES.iter().copied().chain(unchanged_cases) {
            let (answer, thoughts) = split_reasoning(text);
            assert_eq!(answer, if scope == Step { text } else { expected }, "reply {text:?}");
            if scope != Step && text.contains("hm.") {
                assert_eq!(thoughts.concat().trim(), "hm.", "thoughts of {text:?}");
            }
            let mut action = text.to_owned();
            if !strip_reasoning_from_action(&mut action) {
                action.clear();
            }
            assert_eq!(action, if scope == Reply { text } else { expected }, "step {text:?}");
        }
    }

    #[test]
    fn strip_reasoning_keeps_source_code_whitespace() {
        for code in ["    x = 1\n    return x\n", "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n-a\n+b\n \n"] {
            assert_eq!(strip_reasoning(code), code);
            assert_eq!(strip_reasoning_from_output(&format!("<think>hm.</think>\n\n{code}")), code);
        }
    }
}
