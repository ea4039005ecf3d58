//! Reads an episode's outcome from its reward, its status fields or its observations.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::fields::parse_number;
use crate::{
    json::{get_field, get_string},
    record::{Outcome, Status, Step},
    text::compile_regex,
};

/// Converts a `reward` for which 1 means success. A reward above 1 uses another scale, so its outcome is
/// unknown.
pub(super) fn reward_to_outcome(reward: f64) -> Outcome {
    const TOLERANCE: f64 = 1e-6;
    if reward > 1.0 + TOLERANCE {
        return Outcome::default();
    }
    Outcome { score: Some(reward.clamp(0.0, 1.0)), ..Status::from(reward > 1.0 - TOLERANCE).into() }
}

/// Reads the outcome from the success flag, status and reward fields of `episode`.
pub(super) fn parse_outcome(episode: &Value) -> Outcome {
    let reward = parse_number(&episode["reward"]).or(parse_number(&episode["reward_info"]["reward"]));
    let flag = get_field(episode, &["success", "is_success", "resolved", "won"]);
    let string_flag = get_string(flag).to_lowercase().parse::<bool>().ok().map(f64::from);
    let status =
        get_string(&episode["status"]).parse().ok().and_then(|status: Status| Outcome::from(status).credit());
    match parse_number(flag).or(string_flag).or(status) {
        Some(flag) if flag == 0.0 || flag == 1.0 => {
            let score =
                reward.or(parse_number(&episode["score"])).filter(|score| (0.0..=1.0).contains(score));
            Outcome { score, ..Status::from(flag == 1.0).into() }
        }
        _ => reward.map(reward_to_outcome).unwrap_or_default(),
    }
}

/// Returns the outcome in the last observation that reports one.
pub(super) fn parse_observed_outcome(steps: &[Step]) -> Option<Outcome> {
    static REWARD: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?:Your score \(min 0\.0, max 1\.0\):?|^Episode finished, reward =)(?: \[SEP\])? ([\d.]+|True|False)",
        )
    });
    steps.iter().rev().filter_map(|step| step.observation.as_deref()).find_map(
        |observation| match observation {
            "Answer is CORRECT" => Some(reward_to_outcome(1.0)),
            "Answer is INCORRECT" => Some(reward_to_outcome(0.0)),
            _ => parse_reward(&REWARD.captures(observation)?[1]),
        },
    )
}

/// Parses a reward as Python prints it: `True`, `False` or a number.
pub(super) fn parse_reward(text: &str) -> Option<Outcome> {
    match text {
        "True" | "False" => Some(reward_to_outcome(f64::from(text == "True"))),
        number => number.parse().ok().map(reward_to_outcome),
    }
}
