//! The test of `check --pairs --bandwidth`: which pairs are timed, and which of them count as slow.
//!
//! A sweep times many pairs at once, so a low figure may be congestion or a busy node. It only makes
//! a suspect, which is then timed again on a quiet fabric, in turn with a sound pair.

pub mod figures;
pub mod inquiry;
pub mod schedule;
pub mod summary;
