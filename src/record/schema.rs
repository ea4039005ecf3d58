//! JSON schemas for the types that accept more input forms than they output.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Outcome, OutcomeSource, Status, Step};

/// Provides the JSON schema of a `Timestamp` field.
pub(crate) struct TimestampSchema;

impl JsonSchema for TimestampSchema {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        match generator.contract().is_serialize() {
            true => json_schema!({"type": "string", "examples": ["2026-09-18T10:00:00Z"]}),
            false => json_schema!({"type": "string", "anyOf": [{"format": "date-time"}, {"format": "date"}]}),
        }
    }
}

impl JsonSchema for Step {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let object_schema = json_schema!({
            "description": "One action and its observation.",
            "type": "object",
            "properties": {"action": {"type": "string"}, "observation": {"type": "string"}},
            "required": ["action"],
            "additionalProperties": false,
        });
        if generator.contract().is_serialize() {
            object_schema
        } else {
            json_schema!({"anyOf": [{"type": "string"}, object_schema]})
        }
    }
}

impl JsonSchema for Outcome {
    fn schema_name() -> Cow<'static, str> {
        "Outcome".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (status, is_output) = (generator.subschema_for::<Status>(), generator.contract().is_serialize());
        let object_schema = json_schema!({
            "description": "How a task went, and who says so.",
            "type": "object",
            "properties": {
                "status": status,
                "score": {"type": "number", "minimum": 0, "maximum": 1},
                "detail": {"type": "string"},
                "source": generator.subschema_for::<OutcomeSource>(),
                "reason": {"type": "string"},
                "retry_after": generator.subschema_for::<TimestampSchema>(),
            },
            "required": if is_output { &["status", "source"][..] } else { &["status"] },
            "additionalProperties": false,
        });
        if is_output {
            object_schema
        } else {
            json_schema!({"anyOf": [status, {"type": "boolean"}, object_schema]})
        }
    }
}
