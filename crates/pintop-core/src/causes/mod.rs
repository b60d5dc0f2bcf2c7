//! One file or folder for each cause, with all that is particular to it. The list is in `cause.rs`.

mod table;

use crate::{
    cause::{Cause, with_causes},
    rules::Rule,
};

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
