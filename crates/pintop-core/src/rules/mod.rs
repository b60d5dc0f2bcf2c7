//! One file for each cause: its scope, its test, its wording, its remedies and its manual entry.
//! The other files here hold what several rules share.

mod fabric;
pub(crate) mod holdings;
mod places;
mod rule;
mod selection;
mod table;

pub use rule::{Case, Fit, Held, Rule, Scope, Verdict};

use crate::cause::{Cause, with_causes};

macro_rules! define_rules {
    ($($cause:ident $id:literal $module:ident,)*) => {
        $(pub mod $module;)*

        impl Cause {
            pub fn rule(self) -> &'static Rule {
                [$(&$module::RULE),*][self as usize]
            }
        }
    };
}
with_causes!(define_rules);
