//! One folder for each communication library: its settings by version, its messages and its
//! formulas.

mod advice;
mod budget;
mod files;
mod library;
pub mod message;
mod names;
mod needs;

pub use advice::remedies;
pub use budget::{
    Allowance, bound_in_force, is_bounded_within, is_too_small, least_with, no_setting_helps,
    settings_within, stay_within,
};
pub use files::{is_plumbing, owner_of};
pub use library::{Library, TIGHT_CACHE, VersionIn, WITHOUT_FORK_PROTECTION};
pub use names::{Choice, Chosen, UnknownStack};
pub use needs::needs;

use crate::{model::Model, stack_id::with_stacks};
pub use crate::{
    stack_id::{Stack, StackId},
    version::Version,
};

macro_rules! define_stacks {
    ($($id:ident $module:ident,)*) => {
        $(pub mod $module;)*

        impl StackId {
            pub fn library(self) -> &'static Library {
                [$(&$module::LIBRARY),*][self as usize]
            }

            pub fn messages(self) -> &'static [message::Message] {
                [$($module::messages::MESSAGES),*][self as usize]
            }

            pub fn model(self) -> &'static Model {
                [$(&$module::model::MODEL),*][self as usize]
            }
        }
    };
}
with_stacks!(define_stacks);

pub fn libraries() -> impl Iterator<Item = &'static Library> {
    StackId::ALL.iter().map(|id| id.library())
}
