//! Values that the flags of several commands take.

use std::time::Duration;

/// A flag's time: `90s`, `2m`, or plain seconds.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(|| humantime::parse_duration(text), Ok)
}
