//! The parent of a traced job.
