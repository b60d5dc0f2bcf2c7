//! Stacks as users name them.

use std::{fmt, str::FromStr};

use crate::{
    model::{Error, Flavour},
    stack_id::{Stack, StackId},
};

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
impl FromStr for Stack {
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

/// A stack as a user names it: `ucx@1.18`, `intel-mpi`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub stack: Stack,
    pub flavour: Option<Flavour>,
}

impl FromStr for Choice {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text
            .split('@')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let flavours = || {
            StackId::ALL
                .iter()
                .flat_map(|id| id.model().flavours.iter().map(move |f| (*id, *f)))
        };
        // A product's version is not its stack's.
        if let Some((id, flavour)) =
            flavours().find(|(_, flavour)| flavour.names.contains(&name.as_str()))
        {
            return Ok(Self {
                stack: Stack { id, version: None },
                flavour: Some(flavour),
            });
        }
        let others: Vec<&str> = flavours().map(|(_, flavour)| flavour.names[0]).collect();
        let stack = text.parse().map_err(|error| {
            Error(format!(
                "{error}, {}; Open MPI is ucx from 4.0 on InfiniBand, and openib before",
                others.join(", ")
            ))
        })?;
        Ok(Self {
            stack,
            flavour: None,
        })
    }
}
