//! The outcome of a task and its source.

use std::fmt;

use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, value},
};

use super::{enum_parse, time};

/// Whether a task succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Status {
    /// The task succeeded.
    Success,
    /// The task failed.
    Failure,
    /// No outcome has been reported.
    #[default]
    Unknown,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 3] = [Self::Success, Self::Failure, Self::Unknown];

    /// Returns the name used in input and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Unknown => "unknown",
        }
    }
}

enum_parse::impl_enum_names!(Status, "outcome", "Status");

impl From<bool> for Status {
    fn from(succeeded: bool) -> Self {
        if succeeded { Self::Success } else { Self::Failure }
    }
}

/// Who reported an outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum OutcomeSource {
    /// A person.
    Human,
    /// A check, a test or the environment.
    #[default]
    Verifier,
    /// A model. Only the status of its outcome is stored.
    #[serde(rename = "self")]
    SelfJudged,
}

impl OutcomeSource {
    /// Every source.
    pub const ALL: [Self; 3] = [Self::Human, Self::Verifier, Self::SelfJudged];

    /// Returns the name used in input and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Verifier => "verifier",
            Self::SelfJudged => "self",
        }
    }
}

enum_parse::impl_enum_names!(OutcomeSource, "source", "Source");

/// The result of a task. In input it may also be a status string or a boolean.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Outcome {
    /// Whether the task succeeded.
    pub status: Status,
    /// Partial credit, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// What the verifier or the person reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Who reported the outcome.
    pub source: OutcomeSource,
    /// The reason for a failure, as stated by a person or a verifier.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The time after which the failed steps may be retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Timestamp>,
}

impl Outcome {
    /// Returns true if a person or a verifier reported a success or a failure.
    pub fn is_verified(&self) -> bool {
        self.status != Status::Unknown && self.source != OutcomeSource::SelfJudged
    }

    /// The detail and the reason.
    pub(crate) fn list_texts(&self) -> impl Iterator<Item = &String> {
        self.detail.iter().chain(&self.reason)
    }

    /// The credit earned, from 0 to 1, if the outcome is known.
    pub fn credit(&self) -> Option<f64> {
        match self.status {
            Status::Success => Some(self.score.unwrap_or(1.0)),
            Status::Failure => Some(self.score.unwrap_or(0.0)),
            Status::Unknown => None,
        }
    }
}

impl From<Status> for Outcome {
    fn from(status: Status) -> Self {
        Self { status, ..Self::default() }
    }
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct OutcomeObject {
            status: Status,
            score: Option<f64>,
            detail: Option<String>,
            source: Option<OutcomeSource>,
            reason: Option<String>,
            #[serde(default, deserialize_with = "time::deserialize_optional_time")]
            retry_after: Option<Timestamp>,
        }
        struct OutcomeVisitor;
        impl<'de> de::Visitor<'de> for OutcomeVisitor {
            type Value = Outcome;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    r#"an outcome: "success", "failure", "unknown", a boolean, or an object with `status`"#,
                )
            }

            fn visit_unit<E>(self) -> Result<Outcome, E> {
                Ok(Outcome::default())
            }

            fn visit_bool<E>(self, succeeded: bool) -> Result<Outcome, E> {
                Ok(Status::from(succeeded).into())
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Outcome, E> {
                name.parse::<Status>().map(Outcome::from).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Outcome, A::Error> {
                let OutcomeObject { status, score, detail, source, reason, retry_after } =
                    OutcomeObject::deserialize(value::MapAccessDeserializer::new(map))?;
                Ok(Outcome { status, score, detail, source: source.unwrap_or_default(), reason, retry_after })
            }
        }
        deserializer.deserialize_any(OutcomeVisitor)
    }
}
