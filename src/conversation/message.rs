//! Reads the role and the text of a chat message, in the shape of any supported provider.

use serde_json::Value;

use crate::json::{get_field, get_string};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MessageRole {
    User,
    Agent,
    ToolCall,
    ToolResult,
    Other,
}

pub(crate) fn get_role(message: &Value) -> MessageRole {
    match get_string(get_field(message, &["role", "from", "type"])).to_lowercase().as_str() {
        "user" | "human" | "customer" => MessageRole::User,
        "assistant" | "gpt" | "chatgpt" | "ai" | "agent" | "model" | "bot" => MessageRole::Agent,
        "function_call" | "tool_call" => MessageRole::ToolCall,
        "tool"
        | "function"
        | "observation"
        | "environment"
        | "function_response"
        | "function_call_output"
        | "tool_response" => MessageRole::ToolResult,
        _ => MessageRole::Other,
    }
}

pub(crate) fn get_content(message: &Value) -> &Value {
    get_field(message, &["content", "value", "output"])
}

/// Returns the text of a message's `content`, which is a string, a part or an array of parts. Media data is
/// omitted.
pub(crate) fn extract_text(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        Value::Null => String::new(),
        part if is_media_part(part) => String::new(),
        part if is_text_part(part) => get_string(&part["text"]).to_owned(),
        other => other.to_string(),
    }
}

fn is_text_part(part: &Value) -> bool {
    matches!(get_string(&part["type"]), "text" | "input_text" | "output_text") && part["text"].is_string()
}

/// Returns true if `part` carries an image, audio, video or a file, in the shape of any supported provider.
fn is_media_part(part: &Value) -> bool {
    const PAYLOAD_PATHS: [&str; 11] = [
        "/source/data",
        "/source/url",
        "/file/file_data",
        "/file_data",
        "/input_audio/data",
        "/inline_data/data",
        "/inlineData/data",
        "/image/source",
        "/document/source",
        "/video/source",
        "/resource/blob",
    ];
    let part_type = get_string(&part["type"]);
    let has_inline_data = !get_field(part, &["data", "image", "base64"]).is_null();
    matches!(part_type, "image_url" | "input_image" | "video_url" | "audio_url")
        || matches!(part_type, "image" | "audio" | "file" | "media") && has_inline_data
        || PAYLOAD_PATHS.iter().any(|path| part.pointer(path).is_some())
            && (!part_type.is_empty() || part.as_object().is_some_and(|fields| fields.len() == 1))
}
