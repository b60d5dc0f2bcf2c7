//! Stacks as users name them.

use std::{fmt, str::FromStr};

use crate::{
    drivers::{self, Driver},
    model::{Error, Product},
    stack_id::{Stack, StackId},
    version::Version,
};

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id.library().title)?;
        self.version
            .map_or(Ok(()), |version| write!(f, " {version}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a stack; write NAME or NAME@VERSION, where NAME is one of {}", names.join(", "))]
pub struct UnknownStack {
    text: String,
    names: Vec<&'static str>,
}

/// `ucx@1.18`
impl FromStr for Stack {
    type Err = UnknownStack;
    fn from_str(text: &str) -> Result<Self, UnknownStack> {
        let stack = Choice::split(text).and_then(|choice| {
            let id = *StackId::ALL.iter().find(|id| id.name() == choice.name)?;
            Some(Self {
                id,
                version: choice.version,
            })
        });
        stack.ok_or_else(|| UnknownStack {
            text: text.into(),
            names: StackId::ALL.iter().map(|id| id.name()).collect(),
        })
    }
}

/// A stack, or a product that runs on one: `ucx@1.18`, `intel-mpi`, `openmpi@5`.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    name: String,
    version: Option<Version>,
}

/// The stack that a choice stands for.
#[derive(Clone, Copy, Debug)]
pub struct Chosen {
    pub stack: Stack,
    pub product: Option<Product>,
}

impl Choice {
    fn split(text: &str) -> Option<Self> {
        let mut parts = text.trim().splitn(2, '@');
        Some(Self {
            name: parts.next()?.to_ascii_lowercase(),
            version: parts.next().map(str::parse).transpose().ok()?,
        })
    }

    /// Every stack that it stands for on one driver or another.
    pub fn candidates(&self) -> impl Iterator<Item = Chosen> {
        StackId::ALL.iter().filter_map(|&id| {
            let mut products = id.model().products.iter().copied();
            let product = products.find(|product| product.names.contains(&&*self.name));
            let version = self
                .version
                .filter(|_| product.is_none_or(|it| it.shares_version));
            let stack = Stack { id, version };
            (product.is_some() || id.name() == self.name).then_some(Chosen { stack, product })
        })
    }

    /// The stack that it takes by default on this driver.
    pub fn on(&self, driver: Option<&Driver>) -> Result<Chosen, Error> {
        let driver = driver.unwrap_or(&drivers::UNKNOWN);
        let runs = |product: Product| (product.runs_on_it)(self.version, driver);
        let chosen = self
            .candidates()
            .find(|chosen| chosen.product.is_none_or(runs));
        chosen.ok_or_else(|| {
            let driver = driver.name;
            Error(format!(
                "cannot tell which stack {self} uses on {driver}; name that stack"
            ))
        })
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.version
            .map_or(Ok(()), |version| write!(f, "@{version}"))
    }
}

impl FromStr for Choice {
    type Err = UnknownStack;
    fn from_str(text: &str) -> Result<Self, UnknownStack> {
        let choice = Self::split(text).filter(|choice| choice.candidates().next().is_some());
        choice.ok_or_else(|| {
            let products = StackId::ALL.iter().flat_map(|id| id.model().products);
            let mut names: Vec<_> = products.map(|product| product.names[0]).collect();
            names.extend(StackId::ALL.iter().map(|id| id.name()));
            names.sort_unstable();
            names.dedup();
            UnknownStack {
                text: text.into(),
                names,
            }
        })
    }
}
