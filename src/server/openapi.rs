//! Generates the OpenAPI document from `OPERATIONS` and their request and response types.

use schemars::{Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use super::operations::AccessResponse;
use crate::api::{ErrorBody, OPERATIONS};

pub(super) fn build_document() -> Value {
    // A type may deserialize more forms than it serializes, so request schemas are inlined and not shared.
    let mut request_generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    let response_settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut response_generator = response_settings.for_serialize().into_generator();

    let mut paths = Map::new();
    for op in OPERATIONS {
        let (request, response) = (op.schemas)(&mut request_generator, &mut response_generator);
        let mut request = request.to_value();
        let description = format!("Requires the role `{}`.", op.role);
        let summary = request.as_object_mut().and_then(|schema| schema.remove("description"));
        request["properties"]["project"] = json!({"type": ["string", "null"], "minLength": 1, "description": "Project name. Defaults to the project that `/v1/access` returns."});
        request["properties"]["id"] = json!({"description": "Any value. It is echoed in the response."});
        for (name, field) in request["properties"].as_object_mut().into_iter().flatten() {
            if matches!(name.as_str(), "task" | "run" | "text" | "by" | "note") {
                field["minLength"] = 1.into();
            }
        }
        let operation = json!({
            "operationId": op.name,
            "summary": summary,
            "description": description,
            "requestBody": {"required": request.get("required").is_some(), "content": build_json_content(request)},
            "responses": build_responses(response, &mut response_generator),
        });
        paths.insert(format!("/v1/{}", op.name), json!({ "post": operation }));
    }
    let access =
        build_responses(response_generator.subschema_for::<AccessResponse>(), &mut response_generator);
    let access = json!({"operationId": "access", "summary": "Returns the caller's role and projects.", "responses": access});
    paths.insert("/v1/access".to_owned(), json!({ "get": access }));
    let health_responses = json!({"200": {"description": "The server is healthy.", "content": build_json_content(json!({"type": "object"}))}, "503": {"description": "The store cannot be read."}});
    let health = json!({"operationId": "health", "summary": "Reports whether the server is running and can read its store.", "security": [], "responses": health_responses});
    paths.insert("/health".to_owned(), json!({ "get": health }));

    json!({
        "openapi": "3.1.0",
        "info": {"title": "afresh", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "security": [{"bearer": []}, {"header": []}, {}],
        "paths": paths,
        "components": {
            "schemas": response_generator.take_definitions(true),
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
            },
        },
    })
}

fn build_json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn build_responses(response: Schema, generator: &mut SchemaGenerator) -> Value {
    let success = json!({"type": "object", "properties": {"ok": {"const": true}}, "required": ["ok"]});
    let failure = json!({
        "type": "object",
        "properties": {"ok": {"const": false}, "error": generator.subschema_for::<ErrorBody<'_>>()},
        "required": ["ok", "error"],
    });
    json!({
        "200": {"description": "The operation succeeded.", "content": build_json_content(json!({"allOf": [success, response]}))},
        "default": {"description": "The operation failed. `error.code` identifies the cause.", "content": build_json_content(failure)},
    })
}
