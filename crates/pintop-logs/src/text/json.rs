//! Lines that a collector or a structured logger wrote as JSON.

use pintop_core::platform::{Container, Platform};
use serde_json::{Map, Value};

/// Docker's, journald's, Google Cloud's, Loki's, structlog's, and those of most other loggers.
const MESSAGE_FIELDS: &[&str] = &[
    "log",
    "MESSAGE",
    "textPayload",
    "line",
    "event",
    "message",
    "msg",
    "text",
];
/// Where loggers put the reason for a failure.
const REASON_FIELDS: &[&str] = &["error", "err", "exception", "exc_info"];
/// How far into a line the object may begin.
const MAX_PREFIX_BYTES: usize = 120;

pub struct Unwrapped {
    /// What came before the object, and then its message, which may have several lines.
    pub text: Vec<u8>,
    pub platform: Platform,
}

/// `None` if the line is no JSON object with a message.
pub fn unwrap(line: &[u8]) -> Option<Unwrapped> {
    let line = Some(line.trim_ascii_end()).filter(|line| line.ends_with(b"}"))?;
    let open = memchr::memchr(b'{', &line[..line.len().min(MAX_PREFIX_BYTES)])?;
    let object: Map<String, Value> = serde_json::from_slice(&line[open..]).ok()?;
    let field = |names: &[&str]| {
        names
            .iter()
            .rev()
            .find_map(|name| bytes(object.get(*name)?))
    };
    let mut text = line[..open].to_vec();
    if let Some(rank) = object.get("rank").and_then(Value::as_u64) {
        text.extend(format!("[rank{rank}]: ").bytes());
    }
    text.extend(field(MESSAGE_FIELDS)?);
    if let Some(reason) = field(REASON_FIELDS) {
        text.extend(b": ".iter().chain(&reason));
    }
    let has = |name| object.contains_key(name);
    let platform = if has("kubernetes") {
        Platform::inside(Container::Kubernetes)
    } else if has("log") && has("stream") {
        Platform::inside(Container::Docker)
    } else {
        Platform::UNKNOWN
    };
    Some(Unwrapped { text, platform })
}

/// journald writes a message that has control characters as an array of bytes.
fn bytes(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.clone().into_bytes()),
        Value::Array(_) => serde_json::from_value(value.clone()).ok(),
        _ => None,
    }
}
