//! Growth toward a limit.
