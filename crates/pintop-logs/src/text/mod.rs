//! Bytes as they were saved, collected or mailed, to plain words.

mod escapes;
mod form;
mod json;
mod lines;
pub mod tags;

pub use escapes::{is_left_as_it_is, plain};
pub use form::Form;
pub use lines::Text;
