//! The text under which a journal records each table of the engine's configuration.
//!
//! A resume compares this text, so it must not change. Each struct is destructured, so that a new field is a
//! compile error here. Write a new field only when it differs from the behaviour before it existed.

use afresh::config::{AdmissionPolicy, HintConfig, RankingConfig, SelectorConfig};

use crate::journal::IMPLICIT_EVIDENCE_BUDGET;

pub fn format_selector(config: &SelectorConfig) -> String {
    let SelectorConfig {
        modes,
        call_penalty,
        seed,
        holdout,
        half_life_days,
        half_life_trials,
        exploration,
        floor,
    } = config;
    format!(
        "Settings {{ modes: {modes:?}, call_penalty: {call_penalty:?}, seed: {seed:?}, holdout: \
         {holdout:?}, half_life_days: {half_life_days:?}, half_life_trials: {half_life_trials:?}, \
         exploration: {exploration:?}, floor: {floor:?} }}"
    )
}

pub fn format_recall(RankingConfig { records, floor, half_life_days }: &RankingConfig) -> String {
    format!("Settings {{ records: {records}, floor: {floor:?}, half_life_days: {half_life_days:?} }}")
}

pub fn format_hint(HintConfig { budget, evidence_budget, contrast, templates }: &HintConfig) -> String {
    let evidence_field = match *evidence_budget {
        IMPLICIT_EVIDENCE_BUDGET => String::new(),
        _ => format!(" evidence_budget: {evidence_budget},"),
    };
    format!("Settings {{ budget: {budget},{evidence_field} contrast: {contrast}, templates: {templates:?} }}")
}

pub fn format_admission(AdmissionPolicy { redact, keep_thoughts }: &AdmissionPolicy) -> String {
    format!("Admission {{ redact: {redact}, keep_thoughts: {keep_thoughts} }}")
}

#[cfg(test)]
mod tests {
    use afresh::Config;
    use serde_json::Value;

    use super::*;

    #[test]
    fn released_settings_have_text_of_released_journal() {
        let journal = include_str!("../../../tests/fixtures/contracts/journal.jsonl");
        let first_line: Value = serde_json::from_str(journal.lines().next().unwrap()).unwrap();
        let (expected, config) = (&first_line["started"]["setup"]["engine"], Config::default());
        assert_eq!(expected["selector"], format_selector(&config.selector));
        assert_eq!(expected["recall"], format_recall(&RankingConfig { floor: 0.4, ..config.recall }));
        assert_eq!(expected["hint"], format_hint(&config.hint));
        assert_eq!(expected["admission"], format_admission(&config.admission));
    }

    #[test]
    fn format_hint_includes_non_default_evidence_budget() {
        assert_eq!(
            format_hint(&HintConfig { evidence_budget: 5000, ..HintConfig::default() }),
            "Settings { budget: 9000, evidence_budget: 5000, contrast: true, templates: None }"
        );
    }
}
