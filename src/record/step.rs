//! Defines `Step`, an action and its observation.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, SeqAccess, value},
};

use crate::text::reasoning;

/// An action and its observation. In input it may also be a plain string.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Step {
    /// The command, tool call or message.
    pub action: String,
    /// The result of the action, if one was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation: Option<String>,
}

impl Step {
    /// Creates a step with no observation.
    pub fn new(action: impl Into<String>) -> Self {
        Self { action: action.into(), observation: None }
    }

    /// Creates a step with an observation.
    pub fn with_observation(action: impl Into<String>, observation: impl Into<String>) -> Self {
        Self { action: action.into(), observation: Some(observation.into()) }
    }

    /// The action and the observation.
    pub(crate) fn list_texts(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.action).chain(&self.observation)
    }

    /// Returns the leading spaces and tabs of the action, at most 64. They are significant in source code.
    pub(crate) fn indent(&self) -> &str {
        &self.action[..self.action.bytes().take(64).take_while(|byte| b" \t".contains(byte)).count()]
    }

    /// Returns true if the step is agent reasoning (`think: ...`) rather than an action.
    pub(crate) fn is_thought(&self) -> bool {
        reasoning::is_thought(&self.action)
    }
}

impl<'de> Deserialize<'de> for Step {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct StepObject {
            action: String,
            observation: Option<String>,
        }
        struct StepListVisitor;
        impl<'de> de::Visitor<'de> for StepListVisitor {
            type Value = Step;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a step: a string, or an object with `action` and `observation`")
            }

            fn visit_str<E>(self, action: &str) -> Result<Step, E> {
                Ok(Step::new(action))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Step, A::Error> {
                let StepObject { action, observation } =
                    StepObject::deserialize(value::MapAccessDeserializer::new(map))?;
                Ok(Step { action, observation })
            }
        }
        deserializer.deserialize_any(StepListVisitor)
    }
}

/// Deserializes a list of steps, where null means that the steps are unknown.
pub(crate) fn deserialize_optional_steps<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<Step>>, D::Error> {
    #[derive(Deserialize)]
    struct StepList(#[serde(deserialize_with = "deserialize_steps")] Vec<Step>);
    Ok(Option::<StepList>::deserialize(deserializer)?.map(|list| list.0))
}

/// Deserializes a list of steps. A single string is a list of one step, and null is an empty list.
pub(crate) fn deserialize_steps<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Step>, D::Error> {
    struct StepListVisitor;
    impl<'de> de::Visitor<'de> for StepListVisitor {
        type Value = Vec<Step>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of steps")
        }

        fn visit_unit<E>(self) -> Result<Vec<Step>, E> {
            Ok(Vec::new())
        }

        fn visit_str<E>(self, action: &str) -> Result<Vec<Step>, E> {
            Ok(vec![Step::new(action)])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<Step>, A::Error> {
            let mut steps = Vec::new();
            while let Some(step) = sequence.next_element()? {
                steps.push(step);
            }
            Ok(steps)
        }
    }
    deserializer.deserialize_any(StepListVisitor)
}
