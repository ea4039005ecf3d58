//! Measures `audit` on rules with a model-labelled expected verdict.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{
    MeasureContext,
    imported_log::{ImportedLog, PROJECT, read_log},
};
use crate::{EvalResult, metric_table::MetricTable};

const RULE_SETS: [(&str, &str); 2] = [
    ("tuning rules", include_str!("../../audit_rules/tuning.tsv")),
    ("held-out rules", include_str!("../../audit_rules/held_out.tsv")),
];
const COLUMNS: [&str; 5] =
    ["right", "reversed", "no evidence", "unrelated: no evidence", "unrelated: given evidence"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Supported,
    Opposed,
    None,
}

#[derive(Deserialize)]
struct LabelledRule {
    log: String,
    expected: Verdict,
    rule: String,
}

pub(super) fn measure_audit(context: &MeasureContext) -> EvalResult<Option<MetricTable>> {
    let bundled_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../datasets");
    let log_paths = [
        ("airline", context.data.0.join("tau-bench/gpt-4o-airline.json")),
        ("alfworld", context.data.0.join("alfworld/reflexion-run")),
        ("webshop", context.data.0.join("webshop/react_500.log")),
        ("hotpotqa", context.data.0.join("hotpotqa/react_reflexion.txt")),
        ("ci", bundled_directory.join("ci-repair.jsonl")),
        ("desk", bundled_directory.join("returns-desk.jsonl")),
    ];
    let mut logs = Vec::new();
    for (name, path) in log_paths {
        let Some(episodes) = read_log(&path)? else { return Ok(None) };
        logs.push((name, ImportedLog::new(&episodes)?));
    }
    let mut table = MetricTable::new("Audit verdicts, rules", COLUMNS, 1);
    for (set_name, text) in RULE_SETS {
        let (rules, mut verdicts) = (parse_rules(text)?, Vec::new());
        for (log_name, log) in &logs {
            let rules: Vec<_> = rules.iter().filter(|rule| rule.log == *log_name).collect();
            let markdown: String = rules.iter().map(|rule| format!("- {}\n", rule.rule)).collect();
            let response: Value = serde_json::from_str(&log.engine.audit_rules_as_json(PROJECT, &markdown)?)?;
            for (line, rule) in (1..).zip(rules) {
                let finding =
                    response["rules"].as_array().into_iter().flatten().find(|rule| rule["line"] == line);
                verdicts.push((rule.expected, finding.map_or(Verdict::None, to_verdict)));
            }
        }
        let constant_verdicts = verdicts.iter().map(|&(expected, _)| (expected, Verdict::Supported));
        table.measure_system(&format!("{set_name}: always supported"), |_| {
            Ok(count_verdicts(constant_verdicts.clone()))
        })?;
        table.measure_system(&format!("{set_name}: afresh"), |_| {
            Ok(count_verdicts(verdicts.iter().copied()))
        })?;
    }
    Ok(Some(table))
}

fn parse_rules(text: &str) -> EvalResult<Vec<LabelledRule>> {
    let reader = csv::ReaderBuilder::new().delimiter(b'\t').quoting(false).from_reader(text.as_bytes());
    Ok(reader.into_deserialize().collect::<Result<_, _>>()?)
}

fn to_verdict(finding: &Value) -> Verdict {
    let has_concern =
        |name: &str| finding["concerns"].as_array().into_iter().flatten().any(|concern| concern == name);
    match (has_concern("no_evidence"), has_concern("often_wrong")) {
        (true, _) => Verdict::None,
        (_, true) => Verdict::Opposed,
        _ => Verdict::Supported,
    }
}

/// Counts pairs of an expected and an actual verdict into [`COLUMNS`].
fn count_verdicts(verdicts: impl Iterator<Item = (Verdict, Verdict)>) -> Vec<f64> {
    let mut counts = vec![0.0; COLUMNS.len()];
    for pair in verdicts {
        let column = match pair {
            (Verdict::None, Verdict::None) => 3,
            (Verdict::None, _) => 4,
            (_, Verdict::None) => 2,
            (expected, actual) => usize::from(expected != actual),
        };
        counts[column] += 1.0;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rule_sets_parse_and_share_no_rule() {
        let [tuning, held_out] = RULE_SETS.map(|(_, text)| parse_rules(text).unwrap());
        assert!(!held_out.is_empty());
        assert!(held_out.iter().all(|rule| tuning.iter().all(|other| other.rule != rule.rule)));
    }

    #[test]
    fn count_verdicts_separates_reversals_from_missing_evidence() {
        use Verdict::{None, Opposed, Supported};
        let pairs =
            [(Opposed, Opposed), (Opposed, Supported), (Supported, None), (Opposed, None), (None, Opposed)];
        assert_eq!(count_verdicts(pairs.into_iter()), [1.0, 1.0, 2.0, 0.0, 1.0]);
    }
}
