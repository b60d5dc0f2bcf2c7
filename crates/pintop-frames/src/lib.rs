//! A process's memory to named call stacks.
//!
//! [`unwind`] finds the return addresses in a copy of a stack, [`symbols`] names them, and
//! [`python`] reads an interpreter's own frames. [`live`] gets the stacks of a running process.

pub mod debug_files;
mod fortran;
pub mod live;
pub mod memory;
pub mod python;
mod signed;
pub mod symbols;
pub mod unwind;
mod vm_read;
