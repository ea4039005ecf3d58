//! The `Hint` type and the tips that it consists of.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{escape, runs::ClassifiedRun};
use crate::{
    record::{Mode, Record},
    text::{
        excerpt::{ExcerptFocus, truncate_chars},
        source::is_source_code,
    },
};

/// The maximum number of characters in one line of a tip.
const MAX_LINE_CHARS: usize = 480;
/// The maximum length of a patch or script that a tip quotes. A longer one is replaced by a reference to the
/// record.
pub(super) const MAX_SOURCE_CODE_CHARS: usize = 1200;

/// The maximum number of record ids in the text of a tip.
const MAX_PRINTED_SOURCES: usize = 3;

/// The purpose of a tip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TipKind {
    /// How to do the task.
    Strategy,
    /// How to avoid a failure, or recover from a step error.
    Recovery,
    /// How to do it in fewer steps.
    Optimisation,
}

/// The importance of a tip. The highest priority sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Priority")]
pub enum TipPriority {
    /// The best-matching evidence for this task supports the tip.
    High,
    /// The tip is likely to apply.
    Medium,
    /// The tip applies only if its trigger condition holds.
    Low,
}

/// One piece of advice and the records that support it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Tip")]
pub struct HintTip {
    /// The purpose of the tip.
    pub kind: TipKind,
    /// The condition under which the tip applies.
    pub trigger: String,
    /// The actions to take, in order.
    pub steps: Vec<String>,
    /// The actions to avoid.
    pub avoid: Vec<String>,
    /// The importance of the tip.
    pub priority: TipPriority,
    /// The ids of the records that support the tip.
    pub sources: Vec<String>,
}

impl HintTip {
    pub(super) fn new(kind: TipKind, priority: TipPriority, trigger: String) -> Self {
        Self { kind, trigger, steps: Vec::new(), avoid: Vec::new(), priority, sources: Vec::new() }
    }

    pub(super) fn add_source(&mut self, id: &str) {
        if !self.sources.iter().any(|source| source == id) {
            self.sources.push(id.to_owned());
        }
    }

    /// Adds the records of `runs` to the sources.
    pub(super) fn with_sources(mut self, runs: &[&ClassifiedRun]) -> Self {
        runs.iter().for_each(|run| self.add_source(&run.record.id));
        self
    }

    fn into_escaped(mut self) -> Self {
        for step in &mut self.steps {
            *step = match is_source_code(step) && step.len() <= MAX_SOURCE_CODE_CHARS {
                true => escape::escape_delimiters(step.trim_end_matches('\n')).into_owned(),
                false => escape::escape_line(step, MAX_LINE_CHARS),
            };
        }
        for line in self.avoid.iter_mut().chain([&mut self.trigger]) {
            *line = escape::escape_line(line, MAX_LINE_CHARS);
        }
        self
    }

    fn to_text(&self, number: usize) -> String {
        let kind = match self.kind {
            TipKind::Strategy => "strategy",
            TipKind::Recovery => "recovery",
            TipKind::Optimisation => "optimisation",
        };
        let priority = match self.priority {
            TipPriority::High => "high",
            TipPriority::Medium => "medium",
            TipPriority::Low => "low",
        };
        let mut text = format!("Tip {number} ({kind}, {priority} priority)");
        if !self.sources.is_empty() {
            let ids: Vec<_> =
                self.sources.iter().take(MAX_PRINTED_SOURCES).map(|id| escape::escape_label(id)).collect();
            text += &format!(" [{}]", ids.join(", "));
        }
        if !self.trigger.is_empty() {
            text += &format!("\n  When: {}", self.trigger);
        }
        let indent = |step: &String| {
            if step.contains('\n') { escape::add_margin(&format!("\n{step}")) } else { step.clone() }
        };
        match Vec::from_iter(self.steps.iter().map(indent)).as_slice() {
            [] => {}
            [step] => text += &format!("\n  Do: {step}"),
            steps => {
                text += "\n  Do:";
                text.extend(steps.iter().zip(1..).map(|(step, number)| format!("\n    {number}. {step}")));
            }
        }
        text.extend(self.avoid.iter().map(|line| format!("\n  Avoid: {line}")));
        text + "\n"
    }
}

/// Advice for one task. It does not implement `Serialize`, `Clone` or `Display`, so that it is not stored by
/// accident.
pub struct Hint {
    mode: Mode,
    tips: Vec<HintTip>,
    /// The rendered text, already escaped.
    body: String,
    sources: Vec<String>,
}

/// The content of a hint, as returned to the caller.
pub struct HintPayload {
    /// The hint text, including its delimiters.
    pub text: String,
    /// The hint as structured data. Empty if a model replied in plain text.
    pub tips: Vec<HintTip>,
}

impl Hint {
    /// Returns the hint as text and as tips. The caller must not log or store the result.
    pub fn reveal(&self) -> HintPayload {
        HintPayload { text: self.wrap_in_block(&self.body), tips: self.tips.clone() }
    }

    /// Returns the ids of the records that the hint was built from, whether or not it cites them.
    pub(crate) fn sources(&self) -> &[String] {
        &self.sources
    }

    pub(super) fn with_sources(self, sources: &[Arc<Record>]) -> Self {
        Self { sources: sources.iter().map(|record| record.id.clone()).collect(), ..self }
    }

    /// Builds a hint from the highest-priority `tips` that fit in `char_budget` characters. The first
    /// non-empty tip is always included.
    pub(super) fn from_tips(mode: Mode, mut tips: Vec<HintTip>, char_budget: usize) -> Option<Self> {
        tips.retain(|tip| !tip.steps.is_empty() || !tip.avoid.is_empty());
        tips.sort_by_key(|tip| tip.priority);
        let mut hint = Self { mode, tips: Vec::new(), body: String::new(), sources: Vec::new() };
        for tip in tips.into_iter().map(HintTip::into_escaped) {
            let text = tip.to_text(hint.tips.len() + 1);
            if hint.tips.is_empty() || hint.body.chars().count() + text.chars().count() <= char_budget {
                hint.body += &text;
                hint.tips.push(tip);
            }
        }
        (!hint.tips.is_empty()).then_some(hint)
    }

    /// Builds a hint from a model's plain-text reply.
    pub(super) fn from_text(mode: Mode, prose: &str, char_budget: usize) -> Option<Self> {
        let body =
            format!("Advice: {}", escape::escape_excerpt(prose, char_budget, &ExcerptFocus::default()));
        prose.contains(char::is_alphanumeric).then_some(Self {
            mode,
            tips: Vec::new(),
            body,
            sources: Vec::new(),
        })
    }

    /// Returns the hint block in at most `char_budget` characters (`None` if no useful part fits), and
    /// whether it is complete.
    pub(super) fn render_within_budget(&self, char_budget: usize) -> (Option<String>, bool) {
        let Some(char_budget) = char_budget.checked_sub(self.wrap_in_block("").len()) else {
            return (None, false);
        };
        if self.body.chars().count() <= char_budget {
            return (Some(self.wrap_in_block(&self.body)), true);
        }
        let reduced = Self::from_tips(self.mode, self.tips.clone(), char_budget);
        let body = reduced.as_ref().map_or(&self.body, |hint| &hint.body);
        (
            (char_budget >= 120)
                .then(|| self.wrap_in_block(&escape::escape_delimiters(&truncate_chars(body, char_budget)))),
            false,
        )
    }

    fn wrap_in_block(&self, body: &str) -> String {
        escape::wrap_in_block("hint", &[("mode", self.mode.name())], body)
    }
}

impl fmt::Debug for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hint").field("mode", &self.mode).finish_non_exhaustive()
    }
}
