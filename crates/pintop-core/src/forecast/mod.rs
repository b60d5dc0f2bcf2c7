//! Growth toward a limit: whether use keeps rising, and when it will arrive.

mod arrival;
mod climb;
mod history;
#[cfg(test)]
mod tests;

pub use arrival::{Forecast, forecast};
pub use history::History;
