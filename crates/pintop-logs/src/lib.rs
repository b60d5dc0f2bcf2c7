//! Text to evidence.
