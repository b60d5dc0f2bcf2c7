//! One folder for each communication library: its settings by version, its messages and its
//! formulas.

pub mod message;
mod version;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use version::Version;

use crate::{
    Cause, drivers::Driver, evidence::Evidence, finding::Remedy, launch::Environment, units::Bytes,
};

macro_rules! stacks {
    ($($id:ident $module:ident,)*) => {
        $(pub mod $module;)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum StackId {
            $($id,)*
        }

        impl StackId {
            pub const ALL: &[Self] = &[$(Self::$id),*];

            pub fn name(self) -> &'static str {
                [$(stringify!($module)),*][self as usize]
            }

            pub fn library(self) -> &'static Library {
                [$(&$module::LIBRARY),*][self as usize]
            }

            pub fn messages(self) -> &'static [message::Message] {
                [$($module::messages::MESSAGES),*][self as usize]
            }

            pub fn model(self) -> &'static crate::plan::Model {
                [$(&$module::model::MODEL),*][self as usize]
            }
        }
    };
}

stacks! {
    Ucx ucx,
    Openib openib,
    Mvapich2 mvapich2,
    Libfabric libfabric,
    Psm psm,
    Nccl nccl,
}

pub fn libraries() -> impl Iterator<Item = &'static Library> {
    StackId::ALL.iter().map(|id| id.library())
}

pub struct Library {
    pub title: &'static str,
    /// How the names of its shared objects begin.
    pub files: &'static [&'static str],
    pub version_in: Option<VersionIn>,
    /// Its variables that go into records, beside those that its model reads.
    pub settings: &'static [&'static str],
    /// The variable that bounds this version's registration cache, if it has one.
    pub cache_bound: fn(Version, Budget) -> Option<Setting>,
    /// Whether that bound counts the library's own buffer pools.
    pub cache_holds_pools: fn(Version) -> bool,
    /// What to do about its cache where no such variable is known.
    pub without_cache_bound: fn(Option<Version>, Option<Budget>) -> Vec<Remedy>,
    pub remedies: fn(Cause, Option<Version>, &Evidence) -> Vec<Remedy>,
    /// Says why, if these settings select a transport that the driver lacks.
    pub misfit: fn(&Environment, &Driver) -> Option<String>,
}

/// Where an installed library states its version.
#[derive(Clone, Copy)]
pub enum VersionIn {
    /// After `.so.` in the name of the file that begins so.
    FileName(&'static str),
    /// As a string inside the file that begins so, with one of these major versions.
    Strings(&'static str, &'static [u32]),
}

/// A library that a process uses.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Stack {
    pub id: StackId,
    pub version: Option<Version>,
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id.library().title)?;
        self.version
            .map_or(Ok(()), |version| write!(f, " {version}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a stack; write NAME or NAME@VERSION, where NAME is one of {names}", names = StackId::ALL.iter().map(|id| id.name()).collect::<Vec<_>>().join(", "))]
pub struct UnknownStack(String);

/// `ucx@1.18`
impl std::str::FromStr for Stack {
    type Err = UnknownStack;
    fn from_str(text: &str) -> Result<Self, UnknownStack> {
        let unknown = || UnknownStack(text.to_owned());
        let (name, version) = text
            .split_once('@')
            .map_or((text, None), |(name, version)| (name, Some(version)));
        let id = *StackId::ALL
            .iter()
            .find(|id| id.name().eq_ignore_ascii_case(name))
            .ok_or_else(unknown)?;
        Ok(Self {
            id,
            version: version.map(str::parse).transpose().map_err(|_| unknown())?,
        })
    }
}

/// What one rank's registration cache may keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Regions(u64),
    Bytes(Bytes),
}

impl Budget {
    /// Three quarters of a rank's share, since a cache evicts only idle regions and only once it is
    /// over.
    pub fn regions(share: u64) -> Self {
        let most = share / 4 * 3;
        let step = 10u64.pow(most.max(1).ilog10().saturating_sub(1));
        Self::Regions((most / step * step).max(1))
    }

    pub fn bytes(share: Bytes) -> Self {
        Self::Bytes(Bytes::mib(((share.0 / 4 * 3) >> 20).max(1)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
}

impl Setting {
    fn new(name: &'static str, value: impl ToString) -> Self {
        Self {
            name,
            value: value.to_string(),
        }
    }
}

pub const TIGHT_CACHE: &str = "a tight cache can slow large messages severely";
pub const WITHOUT_FORK_PROTECTION: &str = "safe on Linux 5.12 and later, or if the job never forks";

fn export(assignments: &str, cost: &str) -> Remedy {
    Remedy::user(format!("export {assignments}"), cost)
}

/// Remedies of the library that the process uses most.
pub fn remedies(cause: Cause, evidence: &Evidence) -> Vec<Remedy> {
    let Some(stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    labelled(
        *stack,
        (stack.id.library().remedies)(cause, stack.version, evidence),
    )
}

/// How to keep that library's registration cache within a budget.
pub fn bound_cache(evidence: &Evidence, budget: Option<Budget>) -> Vec<Remedy> {
    let Some(stack) = evidence.process.stacks.first() else {
        return Vec::new();
    };
    let library = stack.id.library();
    let setting = stack
        .version
        .zip(budget)
        .and_then(|(version, budget)| (library.cache_bound)(version, budget));
    let remedies = match setting {
        // Advice that has been followed already would cost another day in the queue.
        Some(setting) if evidence.process.settings.get(setting.name) == Some(&setting.value) => {
            Vec::new()
        }
        Some(Setting { name, value }) => vec![export(&format!("{name}={value}"), TIGHT_CACHE)],
        None => (library.without_cache_bound)(stack.version, budget),
    };
    labelled(*stack, remedies)
}

fn labelled(stack: Stack, remedies: Vec<Remedy>) -> Vec<Remedy> {
    remedies
        .into_iter()
        .map(|remedy| Remedy {
            cost: format!("{stack}; {}", remedy.cost),
            ..remedy
        })
        .collect()
}

/// The stack that a shared object belongs to, by its file name.
pub fn owner_of(file: &str) -> Option<StackId> {
    StackId::ALL.iter().copied().find(|id| {
        id.library()
            .files
            .iter()
            .any(|start| file.starts_with(start))
    })
}

/// Whether code is a system, verbs or communication library's. Function names tell where one is
/// linked statically.
pub fn is_plumbing(file: &str, function: Option<&str>) -> bool {
    const FILES: &str = "libc.so libc- ld-linux libpthread libdl libasan libgomp libevent libibverbs librdmacm \
        libmlx libefa librxe libsiw libirdma libbnxt_re libmthca libhfi1verbs libipathverbs libmpi. libmpi_ \
        libmpifort libmpicxx libmpich libopen-pal libopen-rte libpmix libmca_ mca_ libhcoll libucc libsharp \
        liboshmem libnvshmem memfd:pintop";
    const FUNCTIONS: &str =
        "MPI_ PMPI_ MPID MPIR_ pmpi_ ompi_ opal_ mca_ ucp_ uct_ ucs_ ofi_ ibv_ nccl";
    owner_of(file).is_some()
        || FILES
            .split_whitespace()
            .any(|start| file.starts_with(start))
        || function.is_some_and(|name| FUNCTIONS.split(' ').any(|start| name.starts_with(start)))
}
