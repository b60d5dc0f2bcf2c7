//! Bytes as they were saved, collected or mailed, to plain words.

mod escapes;
mod form;
mod json;
mod lines;
pub mod tags;

pub use form::Form;
pub use lines::Text;
