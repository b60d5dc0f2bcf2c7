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

/// The same, above zero.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    duration(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("write a time above zero, like 30s or 5m")
}

pub fn launcher(command: &str) -> Result<String, &'static str> {
    if command.trim().is_empty() {
        Err("name a launcher, such as 'srun -N 4'")
    } else {
        Ok(command.into())
    }
}
