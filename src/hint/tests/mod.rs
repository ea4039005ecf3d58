//! Tests of hint extraction, prompt building and reply parsing, and their shared fixtures.

mod advice;
mod precedents;
mod prompts;
mod replies;

use std::sync::Arc;

use super::*;
use crate::{
    analysis::tests::{build_record, parse_steps},
    record::{
        Record, Status,
        Status::{Failure, Success},
    },
};

const HINT_MODES: [Mode; 3] = [Mode::Imitation, Mode::Strategic, Mode::Corrective];

fn create_builder() -> PromptBuilder {
    create_builder_with(HintConfig::default())
}

fn create_builder_with(config: HintConfig) -> PromptBuilder {
    PromptBuilder::new(&config, Vec::new()).unwrap()
}

/// Builds evidence as the engine does, from `records` in rank order.
fn build_evidence(task: &str, records: impl IntoIterator<Item = Record>) -> HintEvidence {
    let records: Vec<_> = records.into_iter().map(Arc::new).collect();
    HintEvidence {
        task: Record { task: task.into(), ..Record::default() },
        successes: records.iter().filter(|record| record.get_successful_steps().is_some()).cloned().collect(),
        failures: records.iter().filter(|record| record.is_failure()).cloned().collect(),
        records,
        ..HintEvidence::default()
    }
}

fn exchange_success() -> Record {
    let lines = [
        "look up order 41001 => a lamp",
        "ask for a video => it flickers",
        "exchange under warranty => sent",
    ];
    build_record("case-1", "The lamp flickers after 20 days", Success, &lines)
}

fn refusal_success() -> Record {
    let lines = ["look up order 41002 => a fan", "refuse: outside the 14-day window => accepted"];
    build_record("case-2", "No longer wants the fan after 20 days", Success, &lines)
}

fn corrected_refusal() -> Record {
    let lines = ["look up order 41003 => a radio", "refuse: outside the 14-day window => a complaint"];
    let mut failure = build_record("case-3", "The radio went silent after 20 days", Failure, &lines);
    failure.correction = parse_steps(&["ask for a video", "exchange under warranty"]);
    failure
}

fn build_support_evidence() -> HintEvidence {
    build_evidence(
        "The radio flickers after 18 days",
        [exchange_success(), corrected_refusal(), refusal_success()],
    )
}
