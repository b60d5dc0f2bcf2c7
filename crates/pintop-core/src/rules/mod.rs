//! One file for each cause: its scope, its test, its wording, its remedies and its manual entry.
//! The other files here hold what several rules share.

mod allowance;
pub(crate) mod fabric;
pub(crate) mod holdings;
mod places;
mod rule;
pub(crate) mod selection;
mod table;

pub(crate) use allowance::allowance;
pub(crate) use fabric::may_avoid_verbs;
pub use rule::{Case, Fit, Held, Rule, Scope, Verdict};
pub use selection::network_settings;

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
