//! `NAME=VALUE` on the command line.

use std::str::FromStr;

use anyhow::{Context, Result};

#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl FromStr for Assignment {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> Result<Self> {
        let parts = text
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = parts.context("write NAME=VALUE")?;
        Ok(Self {
            name: name.trim().to_owned(),
            value: value.to_owned(),
        })
    }
}
