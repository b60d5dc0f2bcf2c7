//! The names of the communication libraries. What is known of each is in its folder in `stacks/`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::version::Version;

/// Hands the list of stacks to another macro.
macro_rules! with_stacks {
    ($then:ident) => {
        $then! {
            Ucx ucx,
            Openib openib,
            Mvapich2 mvapich2,
            Libfabric libfabric,
            Psm psm,
            Nccl nccl,
            Nvshmem nvshmem,
        }
    };
}
pub(crate) use with_stacks;

macro_rules! define_ids {
    ($($id:ident $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum StackId {
            $($id,)*
        }

        impl StackId {
            pub const ALL: &[Self] = &[$(Self::$id),*];

            pub fn name(self) -> &'static str {
                [$(stringify!($module)),*][self as usize]
            }
        }
    };
}
with_stacks!(define_ids);

/// A library that a process uses.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Stack {
    pub id: StackId,
    pub version: Option<Version>,
}
