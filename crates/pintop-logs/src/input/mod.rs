//! Files, directories and archives, to streams of text.

mod error;
mod files;
mod limited;
mod unpack;

pub use error::Error;
pub use files::{files, rank_in_name};
pub use unpack::Unpacker;
