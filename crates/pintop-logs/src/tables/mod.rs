//! The messages of everything that is not one of the stacks. Those have their tables in
//! pintop-core.

mod faults;
mod general;
mod kernel;
mod launchers;
mod libraries;
mod marks;
mod pasted;
mod settings;

use pintop_core::stacks::message::Message;

/// Where two errors begin at one place the longer text wins, and then the earlier table.
pub static ALL: &[&[Message]] = &[
    marks::MESSAGES,
    kernel::MESSAGES,
    launchers::MESSAGES,
    libraries::MESSAGES,
    faults::MESSAGES,
    general::MESSAGES,
    pasted::MESSAGES,
    settings::MESSAGES,
];
