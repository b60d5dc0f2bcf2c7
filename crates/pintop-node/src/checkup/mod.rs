//! checkup
