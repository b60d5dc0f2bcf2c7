//! Passes quickly over the lines of a long log that can have no message.
//!
//! The filter keeps no list of its own. It looks for the text of every row of the catalog, and
//! drops a line only by a test that `recognise` would apply to it too.

mod keys;
mod lines;
mod search;

pub use lines::Filter;
